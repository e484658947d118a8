//! Many pull requests through three replicas, while each part fails in turn. `scripts/fault-run` runs this test.
//!
//! The simulated people never repeat a command. So if an acknowledged webhook were lost, its pull request would get no
//! answer.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Bot, Fault, Forge, World, required_env, root};

const ENVIRONMENTS: usize = 10;
const OPEN_AT_ONCE: usize = 20;
const BETWEEN_FAULTS: Duration = Duration::from_secs(3);
const LEASE: Duration = Duration::from_secs(6);
/// The test fails if no pull request makes progress for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);

/// This script stands in for the cloud. Its file lock detects overlapping applies, whichever processes have been
/// killed.
const DEPLOY: &str = r#"
exec 9>"$WORLD/lock-$(echo "$1" | cut -d/ -f2)"
flock --nonblock 9 || echo "$1" >>"$WORLD/overlaps"
echo "$1" >>"$WORLD/journal"
sleep 0.5
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Failure {
    MachineDies,
    ReplicaFreezes,
    DatabaseRestarts,
    ServerDies,
    ForgeFails,
    ForgeLosesAReply,
}

const FAILURES: [Failure; 6] = {
    use Failure::*;
    [MachineDies, ReplicaFreezes, DatabaseRestarts, ServerDies, ForgeFails, ForgeLosesAReply]
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Opened,
    AskedToApply,
    AskedToResume,
    Applied,
    NotApplied,
}

struct Pull {
    number: u64,
    dir: String,
    head: String,
    stage: Stage,
}

struct Cluster<'a> {
    world: &'a World,
    replicas: Vec<Bot>,
    random: fastrand::Rng,
    /// The current failure, the replica that it affects, and the time when it ends.
    current: Option<(Failure, usize, Instant)>,
    calm_since: Instant,
    failures: BTreeMap<Failure, usize>,
    /// The number of webhooks for each HTTP status that they got.
    webhooks: BTreeMap<u16, usize>,
}

#[test]
#[ignore = "it takes minutes, and a database of its own: run scripts/fault-run"]
fn nothing_is_lost_repeated_or_overlapping() {
    let (wanted, started) = (required_env("PLANGATE_FAULT_PULLS").parse::<usize>().unwrap(), Instant::now());
    let builder = World::builder().for_replicas().repos("repos: [{id: /.*/, apply_requirements: []}]");
    let world = builder.flag(format!("--lease-time={}s", LEASE.as_secs())).flag("--parallel-pool-size=2").start();
    std::fs::write(world.path("deploy"), DEPLOY.replace("$WORLD", world.path("").to_str().unwrap())).unwrap();
    let mut cluster = Cluster::new(&world);

    let (mut pulls, mut progress_at) = (Vec::<Pull>::new(), Instant::now());
    loop {
        let open = pulls.iter().filter(|pull| pull.stage < Stage::Applied).count();
        if pulls.len() < wanted && open < OPEN_AT_ONCE {
            pulls.push(cluster.open(pulls.len()));
        } else if open == 0 {
            break;
        }
        for pull in &mut pulls {
            if let Some(stage) = cluster.next_stage(pull) {
                (pull.stage, progress_at) = (stage, Instant::now());
            }
        }
        let stuck = || {
            pulls
                .iter()
                .filter(|pull| pull.stage < Stage::Applied)
                .map(|pull| (pull.number, pull.stage, cluster.bot_comments(pull)))
                .collect::<Vec<_>>()
        };
        assert!(progress_at.elapsed() < STALL_TIMEOUT, "no final answer: {:#?}", stuck());
        cluster.advance_failures();
        std::thread::sleep(Duration::from_millis(100));
    }

    let journal = world.journal();
    let applied: BTreeSet<_> = journal.iter().collect();
    let reported = pulls.iter().filter(|pull| pull.stage == Stage::Applied);
    let untrue = reported.clone().filter(|pull| !applied.contains(&pull.dir)).count();
    let (repeated, overlapping) = (journal.len() - applied.len(), world.read("overlaps").lines().count());
    let doubled = pulls.iter().filter(|pull| {
        cluster.bot_comments(pull).iter().filter(|bot_comments| bot_comments.contains("### ")).count() > 2
    });
    println!("{wanted} pull requests in {ENVIRONMENTS} environments, {} s", started.elapsed().as_secs());
    println!("faults: {:?}\nwebhooks by answer: {:?}", cluster.failures, cluster.webhooks);
    println!(
        "final answers: {} applied, {} interrupted or stopped",
        reported.clone().count(),
        wanted - reported.count()
    );
    println!("applies: {repeated} repeated, {overlapping} overlapping, {untrue} reported and not made");
    println!("pull requests with a comment twice: {}", doubled.count());
    assert_eq!((repeated, overlapping, untrue), (0, 0, 0));
    assert_eq!(
        cluster.failures.len(),
        FAILURES.len(),
        "the run was too short for every fault: ask for more pull requests"
    );
}

impl<'a> Cluster<'a> {
    fn new(world: &'a World) -> Self {
        world.bot().terminate();
        world.wait_for_bot_to_exit();
        Self {
            world,
            replicas: ["one", "two", "three"].map(|name| world.start_machine(name)).into(),
            random: fastrand::Rng::with_seed(required_env("PLANGATE_FAULT_SEED").parse().unwrap()),
            current: None,
            calm_since: Instant::now() - BETWEEN_FAULTS,
            failures: BTreeMap::new(),
            webhooks: BTreeMap::new(),
        }
    }

    fn open(&mut self, index: usize) -> Pull {
        let (world, dir) = (self.world, format!("live/e{}/root{index}", index % ENVIRONMENTS));
        let (number, head) = self.announce(|| {
            let pr = world.open(root(&dir, "v1"));
            (pr.number, pr.head())
        });
        Pull { number, dir, head, stage: Stage::Opened }
    }

    /// Does what the pull request's author would do next, if the bot has answered.
    fn next_stage(&mut self, pull: &Pull) -> Option<Stage> {
        let forge = &self.world.forge;
        let has_said = |words: &str| self.bot_comments(pull).iter().any(|bot_comments| bot_comments.contains(words));
        let statuses = (pull.stage < Stage::Applied).then(|| forge.statuses(&pull.head))?;
        let is = |stage: &str, state: &str| {
            statuses.iter().any(|status| status.context.ends_with(stage) && status.state == state)
        };
        let (command, stage) = match pull.stage {
            Stage::Opened if is("plan", "success") && has_said("terraform_data.service") => {
                ("/apply", Stage::AskedToApply)
            }
            Stage::Opened => return None,
            _ if is("apply", "success") && has_said("Applied: 1 added") => return Some(Stage::Applied),
            Stage::AskedToApply
                if is("apply", "failure") && has_said("was interrupted") && self.engine_has_stopped(pull) =>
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
        self.announce(|| forge.comment(pull.number, "author", command));
        Some(stage)
    }

    /// Whether the engine has stopped, which is the first thing to check after an interrupted apply.
    fn engine_has_stopped(&self, pull: &Pull) -> bool {
        let lock = self.world.path(format!("lock-{}", pull.dir.split('/').nth(1).unwrap()));
        std::fs::File::create(lock).unwrap().try_lock().is_ok()
    }

    fn bot_comments(&self, pull: &Pull) -> Vec<String> {
        self.world
            .forge
            .comments(pull.number)
            .into_iter()
            .filter(|comment| comment.by == "bot")
            .map(|comment| comment.body)
            .collect()
    }

    /// Delivers the webhook about `action` to any replica that is up, and retries only if that replica refuses it.
    fn announce<T>(&mut self, action: impl FnOnce() -> T) -> T {
        let result = self.world.forge.without_webhooks(action);
        let deadline = Instant::now() + STALL_TIMEOUT;
        loop {
            let is_up = |index: &usize| self.current.is_none_or(|(_, replica_index, _)| replica_index != *index);
            let up: Vec<_> = (0..self.replicas.len()).filter(is_up).collect();
            let url = self.replicas[self.random.choice(up).unwrap()].url();
            let status = self.world.forge.last_webhook().send(&format!("{url}/events")).status;
            *self.webhooks.entry(status).or_default() += 1;
            if status == 200 {
                return result;
            }
            assert!(status == 503 && Instant::now() < deadline, "a webhook got {status}");
        }
    }

    fn advance_failures(&mut self) {
        if let Some((failure, replica_index, _)) = self.current.take_if(|(.., ends)| *ends <= Instant::now()) {
            match failure {
                Failure::MachineDies | Failure::ServerDies => self.replicas[replica_index].restart(),
                Failure::ReplicaFreezes => self.replicas[replica_index].signal(Signal::CONT),
                Failure::ForgeFails | Failure::ForgeLosesAReply => self.world.forge.recover(),
                Failure::DatabaseRestarts => {}
            }
            self.calm_since = Instant::now();
        }
        if self.current.is_none() && self.calm_since.elapsed() >= BETWEEN_FAULTS {
            let failure = FAILURES[self.failures.values().sum::<usize>() % FAILURES.len()];
            let replica_index = self.random.usize(..self.replicas.len());
            let lasts = self.start_failure(failure, replica_index);
            *self.failures.entry(failure).or_default() += 1;
            self.current = Some((failure, replica_index, Instant::now() + lasts));
        }
    }

    /// Starts the failure, and returns how long it lasts.
    fn start_failure(&mut self, failure: Failure, replica_index: usize) -> Duration {
        match failure {
            Failure::MachineDies => self.replicas[replica_index].crash_with_children(),
            Failure::ServerDies => self.replicas[replica_index].crash(),
            Failure::ReplicaFreezes => self.replicas[replica_index].signal(Signal::STOP),
            Failure::ForgeFails => self.world.forge.inject(Fault::Outage),
            Failure::ForgeLosesAReply => self.world.forge.inject(Fault::LostReply),
            Failure::DatabaseRestarts => {
                // PostgreSQL stops with no checkpoint, as in a power cut. The script starts it again.
                let about = std::fs::read_to_string(required_env("PLANGATE_FAULT_POSTMASTER")).unwrap();
                kill_process(Pid::from_raw(about.lines().next().unwrap().parse().unwrap()).unwrap(), Signal::QUIT)
                    .unwrap();
            }
        }
        match failure {
            Failure::ReplicaFreezes => 2 * LEASE,
            // A server that starts while the database is down exits.
            Failure::DatabaseRestarts => Duration::from_secs(6),
            _ => Duration::from_secs(2),
        }
    }
}
