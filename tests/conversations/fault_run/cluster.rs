//! Three replicas with a disk each, and the faults that they meet one after another.

use std::{
    collections::BTreeMap,
    fs, io,
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use strum::VariantArray;

use super::STALL_TIMEOUT;
use crate::support::{Bot, Fault, GitHub, LostAnswer, Relay, World, fail_over, required_env, run};

pub const LEASE: Duration = Duration::from_secs(6);
const BETWEEN_FAULTS: Duration = Duration::from_secs(3);
const REPLICAS: [&str; 3] = ["one", "two", "three"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, VariantArray)]
pub enum Failure {
    WebhooksAreLost,
    MachineDies,
    ReplicaFreezes,
    DatabaseRestarts,
    ServerDies,
    ForgeFails,
    ForgeLosesAReply,
    DatabaseFailsOver,
    RepositoryHangs,
    MirrorsAreDeleted,
    DatabaseGoesSilent,
    FetchHangs,
    DiskFills,
    TokenLosesAccess,
    MirrorsAreEmptied,
    CommentsAreRefused,
}

pub struct Cluster<'a> {
    world: &'a World,
    database: &'a Relay,
    replicas: Vec<Bot>,
    random: fastrand::Rng,
    /// The current failure, the replica that it affects, and the time when it ends.
    current: Option<(Failure, usize, Instant)>,
    calm_since: Instant,
    pub failures: BTreeMap<Failure, usize>,
    /// The number of webhooks for each HTTP status that they got.
    pub webhooks: BTreeMap<u16, usize>,
    pub lost_webhooks: usize,
    /// This comes after the replicas, which must stop before their disks go.
    disks: Vec<Disk>,
}

/// A small file system, so that it can be filled.
struct Disk(PathBuf);

impl Disk {
    fn mount(dir: PathBuf) -> Self {
        fs::create_dir(&dir).unwrap();
        run(Command::new("mount").args(["-t", "tmpfs", "-o", "size=64m,mode=700", "tmpfs"]).arg(&dir));
        Self(dir)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

impl<'a> Cluster<'a> {
    pub fn new(world: &'a World, database: &'a Relay) -> Self {
        world.stop_bot();
        Self {
            world,
            database,
            disks: REPLICAS.map(|name| Disk::mount(world.path("data").join(name))).into(),
            replicas: REPLICAS.map(|name| world.start_machine(name)).into(),
            random: fastrand::Rng::with_seed(required_env("PLANGATE_FAULT_SEED").parse().unwrap()),
            current: None,
            calm_since: Instant::now() + BETWEEN_FAULTS,
            failures: BTreeMap::new(),
            webhooks: BTreeMap::new(),
            lost_webhooks: 0,
        }
    }

    pub fn has_had_every_failure(&self) -> bool {
        self.failures.len() == Failure::VARIANTS.len()
    }

    pub fn awaits_a_webhook_to_lose(&self) -> bool {
        matches!(self.current, Some((Failure::WebhooksAreLost, ..)))
            && self.lost_webhooks < 2 * self.failures[&Failure::WebhooksAreLost]
    }

    /// Like [`Self::announce`], for an event that a poll can find. Its webhook may be lost.
    pub fn announce_or_lose<T>(&mut self, forge: &GitHub, action: impl FnOnce() -> T) -> T {
        if matches!(self.current, Some((Failure::WebhooksAreLost, ..))) {
            self.lost_webhooks += 1;
            return forge.without_webhooks(action);
        }
        self.announce(forge, action)
    }

    /// Delivers the webhook about `action` to any replica that is up, and retries only if that replica refuses it.
    pub fn announce<T>(&mut self, forge: &GitHub, action: impl FnOnce() -> T) -> T {
        let result = forge.without_webhooks(action);
        let deadline = Instant::now() + STALL_TIMEOUT;
        loop {
            let is_up = |index: &usize| self.current.is_none_or(|(_, replica_index, _)| replica_index != *index);
            let up: Vec<_> = (0..self.replicas.len()).filter(is_up).collect();
            let url = self.replicas[self.random.choice(up).unwrap()].url();
            let status = forge.last_webhook().send(&format!("{url}/events")).status;
            *self.webhooks.entry(status).or_default() += 1;
            if status == 200 {
                return result;
            }
            assert!(status == 503 && Instant::now() < deadline, "a webhook got {status}");
            self.end_failure_if_due();
        }
    }

    pub fn start_failure_if_due(&mut self) {
        if self.current.is_none() && self.calm_since.elapsed() >= BETWEEN_FAULTS {
            let failure = Failure::VARIANTS[self.failures.values().sum::<usize>() % Failure::VARIANTS.len()];
            let replica_index = self.random.usize(..self.replicas.len());
            self.start_failure(failure, replica_index);
            *self.failures.entry(failure).or_default() += 1;
            self.current = Some((failure, replica_index, Instant::now() + failure.duration()));
        }
    }

    pub fn end_failure_if_due(&mut self) {
        let Some((failure, index, _)) = self.current.take_if(|(.., ends)| *ends <= Instant::now()) else { return };
        match failure {
            Failure::MachineDies | Failure::ServerDies => self.replicas[index].restart(),
            Failure::ReplicaFreezes => self.replicas[index].signal(Signal::CONT),
            Failure::DatabaseFailsOver => fail_over(&self.database.url, &self.world.path(""), false),
            Failure::DiskFills => fs::remove_file(self.disks[index].0.join("ballast")).unwrap(),
            _ => self.world.forge.recover(),
        }
        self.calm_since = Instant::now();
    }

    fn start_failure(&mut self, failure: Failure, index: usize) {
        let (forge, disk) = (&self.world.forge, &self.disks[index].0);
        match failure {
            Failure::WebhooksAreLost => {}
            Failure::MachineDies => self.replicas[index].crash_with_children(),
            Failure::ServerDies => self.replicas[index].crash(),
            Failure::ReplicaFreezes => self.replicas[index].signal(Signal::STOP),
            Failure::ForgeFails => forge.inject(Fault::Outage),
            Failure::ForgeLosesAReply => forge.inject(Fault::LostReply),
            Failure::RepositoryHangs => forge.inject(Fault::Hang("/acme/second")),
            Failure::FetchHangs => forge.inject(Fault::HangOnce("/info/refs")),
            Failure::TokenLosesAccess => forge.inject(Fault::NoAccess),
            Failure::CommentsAreRefused => forge.inject(Fault::Firewall("<!-- plangate")),
            Failure::DatabaseFailsOver => fail_over(&self.database.url, &self.world.path(""), true),
            Failure::DatabaseGoesSilent => self.database.lose(LostAnswer::InSilence("apply_finished")),
            Failure::DatabaseRestarts => {
                // PostgreSQL stops with no checkpoint, as in a power cut. The script starts it again.
                let about = fs::read_to_string(required_env("PLANGATE_FAULT_POSTMASTER")).unwrap();
                kill_process(Pid::from_raw(about.lines().next().unwrap().parse().unwrap()).unwrap(), Signal::QUIT)
                    .unwrap();
            }
            Failure::DiskFills => {
                _ = io::copy(&mut io::repeat(1), &mut fs::File::create(disk.join("ballast")).unwrap())
            }
            // The replica goes on working meanwhile, so any of these steps may find its file gone.
            Failure::MirrorsAreDeleted => _ = fs::remove_dir_all(disk.join("mirrors")),
            Failure::MirrorsAreEmptied => {
                let files = walkdir::WalkDir::new(disk.join("mirrors")).into_iter().flatten();
                for file in files
                    .filter(|file| file.file_type().is_file() && file.path().to_str().unwrap().contains("/objects/"))
                {
                    _ = fs::remove_file(file.path()).and_then(|()| fs::write(file.path(), ""));
                }
            }
        }
    }
}

impl Failure {
    fn duration(self) -> Duration {
        match self {
            Self::ReplicaFreezes | Self::TokenLosesAccess => 2 * LEASE,
            // A server that starts while the database is down exits, so the next fault must not come too early.
            Self::DatabaseRestarts => Duration::from_secs(6),
            Self::WebhooksAreLost | Self::RepositoryHangs | Self::FetchHangs | Self::DiskFills => {
                Duration::from_secs(6)
            }
            _ => Duration::from_secs(2),
        }
    }
}
