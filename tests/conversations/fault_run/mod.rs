//! Many pull requests of two repositories through three replicas, while each part fails in turn. `scripts/fault-run`
//! runs this test.
//!
//! The simulated people never repeat a command, and nobody restarts a server that has not died. So each pull request
//! reaches its final state only if the servers lose nothing, and heal by themselves.

mod cluster;

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use serde_json::Value;

use self::cluster::{Cluster, LEASE};
use crate::support::{Forge, GitHub, Relay, WorkingCopy, World, new_database, required_env, root};

const ENVIRONMENTS: usize = 10;
const OPEN_AT_ONCE: usize = 20;
/// The test fails if a pull request stays at one stage for this long. That allows for a poll, and some faults in a row.
const STALL_TIMEOUT: Duration = Duration::from_secs(240);

/// This script stands in for the cloud. Its file lock detects overlapping applies, whichever processes have been
/// killed.
const DEPLOY: &str = r#"
exec 9>"$WORLD/lock-$(echo "$1" | cut -d/ -f2)"
flock --nonblock 9 || echo "$1" >>"$WORLD/overlaps"
echo "$1" >>"$WORLD/journal"
sleep 0.5
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Opened,
    AskedToApply,
    AskedToResume,
    Applied,
    NotApplied,
}

struct Pull<'a> {
    forge: &'a GitHub,
    number: u64,
    dir: String,
    head: String,
    stage: Stage,
    since: Instant,
}

#[test]
#[ignore = "it takes minutes, and a database of its own: run scripts/fault-run"]
fn nothing_is_lost_repeated_overlapping_or_stuck() {
    let (wanted, started) = (required_env("PLANGATE_FAULT_PULLS").parse::<usize>().unwrap(), Instant::now());
    let database = Relay::to(&new_database(&std::env::temp_dir()));
    let builder = World::builder().for_replicas().without_approvals();
    let builder =
        builder.env("PLANGATE_DATABASE_URL", &database.url).env("PLANGATE_REPO_ALLOWLIST", "127.0.0.1/acme/*");
    let world = builder.flag(format!("--lease-time={}s", LEASE.as_secs())).flag("--parallel-pool-size=2").start();
    std::fs::write(world.path("deploy"), DEPLOY.replace("$WORLD", world.path("").to_str().unwrap())).unwrap();
    let (second, second_copy) = world.second_repository();
    let repositories = [(&world.forge, world.working_copy()), (&second, &second_copy)];
    let mut cluster = Cluster::new(&world, &database);

    let (mut pulls, mut longest_wait) = (Vec::<Pull<'_>>::new(), Duration::ZERO);
    loop {
        let open = pulls.iter().filter(|pull| pull.stage < Stage::Applied).count();
        let needs_more = pulls.len() < wanted || !cluster.has_had_every_failure();
        // A lost webhook needs an opening, which must not wait until another pull request is done.
        if needs_more && (open < OPEN_AT_ONCE || cluster.awaits_a_webhook_to_lose()) {
            pulls.push(Pull::open(&mut cluster, repositories[pulls.len() % 2], pulls.len()));
        } else if open == 0 {
            break;
        }
        for pull in pulls.iter_mut().filter(|pull| pull.stage < Stage::Applied) {
            longest_wait = longest_wait.max(pull.since.elapsed());
            assert!(
                longest_wait < STALL_TIMEOUT,
                "{} is stuck at {:?}: {:#?}",
                pull.dir,
                pull.stage,
                pull.bot_comments()
            );
            if let Some(stage) = pull.next_stage(&world, &mut cluster) {
                (pull.stage, pull.since) = (stage, Instant::now());
            }
        }
        cluster.end_failure_if_due();
        if needs_more {
            cluster.start_failure_if_due();
        }
        std::thread::sleep(Duration::from_millis(100));
    }

    println!("{} pull requests in {ENVIRONMENTS} environments, {} s", pulls.len(), started.elapsed().as_secs());
    println!("faults: {:?}", cluster.failures);
    println!("webhooks by answer: {:?}, and {} lost", cluster.webhooks, cluster.lost_webhooks);
    println!("longest wait for an answer: {} s", longest_wait.as_secs());
    check_results(&world, &pulls);
}

fn check_results(world: &World, pulls: &[Pull<'_>]) {
    let journal = world.journal();
    let applied: BTreeSet<_> = journal.iter().collect();
    let reported = pulls.iter().filter(|pull| pull.stage == Stage::Applied);
    let untrue = reported.clone().filter(|pull| !applied.contains(&pull.dir)).count();
    let (repeated, overlapping) = (journal.len() - applied.len(), world.read("overlaps").lines().count());
    let has_a_comment_twice =
        |pull: &&Pull<'_>| pull.bot_comments().iter().filter(|text| text.contains("### ")).count() > 2;
    let doubled = pulls.iter().filter(has_a_comment_twice).count();
    let records = world.run_cli(&["audit"]);
    let records = records.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let ends: Vec<_> = records
        .filter(|record| record["event"] == "apply_finished")
        .map(|end| format!("{} {}", end["run"], end["result"]))
        .collect();
    let audited_twice = ends.len() - BTreeSet::from_iter(&ends).len();
    let applies = reported.count();
    println!("final answers: {applies} applied, {} interrupted or stopped", pulls.len() - applies);
    println!("applies: {repeated} repeated, {overlapping} overlapping, {untrue} reported and not made");
    println!("twice: {doubled} comments, {audited_twice} audit records");
    world.assert_trail_verifies();
    assert!(ends.len() >= applies);
    assert_eq!([repeated, overlapping, untrue, doubled, audited_twice], [0; 5]);
}

impl<'a> Pull<'a> {
    /// Each environment belongs to one of the two repositories.
    fn open(cluster: &mut Cluster<'_>, (forge, copy): (&'a GitHub, &WorkingCopy), index: usize) -> Self {
        let (dir, branch) = (format!("live/e{}/root{index}", index % ENVIRONMENTS), format!("change-{index}"));
        forge.without_webhooks(|| copy.push(forge, "author", &branch, &root(&dir, "v1")));
        let number = cluster.announce_or_lose(forge, || forge.open(&branch, "main"));
        Self { forge, number, dir, head: copy.tip(&branch), stage: Stage::Opened, since: Instant::now() }
    }

    /// Does what the pull request's author would do next, if the bot has answered.
    fn next_stage(&self, world: &World, cluster: &mut Cluster<'_>) -> Option<Stage> {
        let has_said = |words: &str| self.bot_comments().iter().any(|text| text.contains(words));
        let statuses = self.forge.statuses(&self.head);
        let is = |stage: &str, state: &str| {
            statuses.iter().any(|status| status.context.ends_with(stage) && status.state == state)
        };
        let (command, stage) = match self.stage {
            Stage::Opened if is("plan", "success") && has_said("terraform_data.service") => {
                ("/apply", Stage::AskedToApply)
            }
            Stage::Opened => return None,
            _ if is("apply", "success") && has_said("Applied: 1 added") => return Some(Stage::Applied),
            Stage::AskedToApply
                if is("apply", "failure") && has_said("was interrupted") && self.engine_has_stopped(world) =>
            {
                ("/resume", Stage::AskedToResume)
            }
            Stage::AskedToApply if is("apply", "failure") && has_said("could not be started") => {
                return Some(Stage::NotApplied);
            }
            Stage::AskedToResume if has_said("Applies are resumed") || has_said("No group") => {
                return Some(Stage::NotApplied);
            }
            _ => return None,
        };
        cluster.announce(self.forge, || self.forge.comment(self.number, "author", command));
        Some(stage)
    }

    /// Whether the engine has stopped, which is the first thing to check after an interrupted apply.
    fn engine_has_stopped(&self, world: &World) -> bool {
        let lock = world.path(format!("lock-{}", self.dir.split('/').nth(1).unwrap()));
        std::fs::File::create(lock).unwrap().try_lock().is_ok()
    }

    fn bot_comments(&self) -> Vec<String> {
        let comments = self.forge.comments(self.number).into_iter();
        comments.filter(|comment| comment.by == "bot").map(|comment| comment.body).collect()
    }
}
