//! Many pull requests through three replicas, while everything fails in turn. `scripts/fault-run` runs it.
//!
//! People here never ask twice. So an acknowledged webhook that got lost would leave its pull request without an answer.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Bot, Fault, Forge, World, provided, root};

const ENVIRONMENTS: usize = 10;
const OPEN_AT_ONCE: usize = 20;
const BETWEEN_FAULTS: Duration = Duration::from_secs(3);
const LEASE: Duration = Duration::from_secs(6);
/// Without any pull request getting further.
const PATIENCE: Duration = Duration::from_secs(120);

/// Stands in for the cloud. The kernel's lock knows of an overlap, whatever has been killed.
const DEPLOY: &str = r#"
exec 9>"$WORLD/lock-$(echo "$1" | cut -d/ -f2)"
flock --nonblock 9 || echo "$1" >>"$WORLD/overlaps"
echo "$1" >>"$WORLD/journal"
sleep 0.5
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Mishap {
    MachineDies,
    ReplicaFreezes,
    DatabaseRestarts,
    ServerDies,
    ForgeFails,
    ForgeLosesAReply,
}

const MISHAPS: [Mishap; 6] = {
    use Mishap::*;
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
    /// With the replica that it has struck, and when it ends.
    current: Option<(Mishap, usize, Instant)>,
    calm_since: Instant,
    mishaps: BTreeMap<Mishap, usize>,
    /// By the status of their answer.
    webhooks: BTreeMap<u16, usize>,
}

#[test]
#[ignore = "it takes minutes, and a database of its own: run scripts/fault-run"]
fn nothing_is_lost_repeated_or_overlapping() {
    let (wanted, started) = (provided("PLANGATE_FAULT_PULLS").parse::<usize>().unwrap(), Instant::now());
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
                .map(|pull| (pull.number, pull.stage, cluster.said(pull)))
                .collect::<Vec<_>>()
        };
        assert!(progress_at.elapsed() < PATIENCE, "no final answer: {:#?}", stuck());
        cluster.make_trouble();
        std::thread::sleep(Duration::from_millis(100));
    }

    let journal = world.journal();
    let applied: BTreeSet<_> = journal.iter().collect();
    let reported = pulls.iter().filter(|pull| pull.stage == Stage::Applied);
    let untrue = reported.clone().filter(|pull| !applied.contains(&pull.dir)).count();
    let (repeated, overlapping) = (journal.len() - applied.len(), world.read("overlaps").lines().count());
    let doubled =
        pulls.iter().filter(|pull| cluster.said(pull).iter().filter(|said| said.contains("### ")).count() > 2);
    println!("{wanted} pull requests in {ENVIRONMENTS} environments, {} s", started.elapsed().as_secs());
    println!("faults: {:?}\nwebhooks by answer: {:?}", cluster.mishaps, cluster.webhooks);
    println!(
        "final answers: {} applied, {} interrupted or stopped",
        reported.clone().count(),
        wanted - reported.count()
    );
    println!("applies: {repeated} repeated, {overlapping} overlapping, {untrue} reported and not made");
    println!("pull requests with a comment twice: {}", doubled.count());
    assert_eq!((repeated, overlapping, untrue), (0, 0, 0));
    assert_eq!(
        cluster.mishaps.len(),
        MISHAPS.len(),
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
            random: fastrand::Rng::with_seed(provided("PLANGATE_FAULT_SEED").parse().unwrap()),
            current: None,
            calm_since: Instant::now() - BETWEEN_FAULTS,
            mishaps: BTreeMap::new(),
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

    /// Does what the pull request's author would, if the bot has had its say.
    fn next_stage(&mut self, pull: &Pull) -> Option<Stage> {
        let forge = &self.world.forge;
        let has_said = |words: &str| self.said(pull).iter().any(|said| said.contains(words));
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
            Stage::AskedToApply if is("apply", "failure") && has_said("was interrupted") && self.is_quiet(pull) => {
                ("/resume", Stage::AskedToResume)
            }
            Stage::AskedToApply if is("apply", "failure") && has_said("could not be started") => {
                return Some(Stage::NotApplied);
            }
            Stage::AskedToResume if has_said("Applies go on") || has_said("No group") => {
                return Some(Stage::NotApplied);
            }
            _ => return None,
        };
        self.announce(|| forge.comment(pull.number, "author", command));
        Some(stage)
    }

    /// The first step after an interrupted apply: making sure that the engine no longer runs.
    fn is_quiet(&self, pull: &Pull) -> bool {
        let lock = self.world.path(format!("lock-{}", pull.dir.split('/').nth(1).unwrap()));
        std::fs::File::create(lock).unwrap().try_lock().is_ok()
    }

    fn said(&self, pull: &Pull) -> Vec<String> {
        self.world
            .forge
            .comments(pull.number)
            .into_iter()
            .filter(|comment| comment.by == "bot")
            .map(|comment| comment.body)
            .collect()
    }

    /// Delivers the webhook about `action` to any replica that is up, and again only if that refuses it.
    fn announce<T>(&mut self, action: impl FnOnce() -> T) -> T {
        let result = self.world.forge.without_webhooks(action);
        let deadline = Instant::now() + PATIENCE;
        loop {
            let is_up = |index: &usize| self.current.is_none_or(|(_, struck, _)| struck != *index);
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

    fn make_trouble(&mut self) {
        if let Some((mishap, struck, _)) = self.current.take_if(|(.., ends)| *ends <= Instant::now()) {
            match mishap {
                Mishap::MachineDies | Mishap::ServerDies => self.replicas[struck].restart(),
                Mishap::ReplicaFreezes => self.replicas[struck].signal(Signal::CONT),
                Mishap::ForgeFails | Mishap::ForgeLosesAReply => self.world.forge.recover(),
                Mishap::DatabaseRestarts => {}
            }
            self.calm_since = Instant::now();
        }
        if self.current.is_none() && self.calm_since.elapsed() >= BETWEEN_FAULTS {
            let mishap = MISHAPS[self.mishaps.values().sum::<usize>() % MISHAPS.len()];
            let struck = self.random.usize(..self.replicas.len());
            let lasts = self.strike(mishap, struck);
            *self.mishaps.entry(mishap).or_default() += 1;
            self.current = Some((mishap, struck, Instant::now() + lasts));
        }
    }

    /// Returns how long it lasts.
    fn strike(&mut self, mishap: Mishap, struck: usize) -> Duration {
        match mishap {
            Mishap::MachineDies => self.replicas[struck].crash_with_children(),
            Mishap::ServerDies => self.replicas[struck].crash(),
            Mishap::ReplicaFreezes => self.replicas[struck].signal(Signal::STOP),
            Mishap::ForgeFails => self.world.forge.inject(Fault::Outage),
            Mishap::ForgeLosesAReply => self.world.forge.inject(Fault::LostReply),
            Mishap::DatabaseRestarts => {
                // As in a power cut, with no checkpoint. The script starts it again.
                let about = std::fs::read_to_string(provided("PLANGATE_FAULT_POSTMASTER")).unwrap();
                kill_process(Pid::from_raw(about.lines().next().unwrap().parse().unwrap()).unwrap(), Signal::QUIT)
                    .unwrap();
            }
        }
        match mishap {
            Mishap::ReplicaFreezes => 2 * LEASE,
            // A server that starts while the database is away gives up.
            Mishap::DatabaseRestarts => Duration::from_secs(6),
            _ => Duration::from_secs(2),
        }
    }
}
