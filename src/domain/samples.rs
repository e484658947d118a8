//! Ready-made values for tests.

use jiff::Timestamp;
use proptest::test_runner::{Config, RngSeed};

use super::{
    args::PlanArgs,
    ids::PlanId,
    inputs::InputScope,
    names::{Login, Number, PullId, Sha},
    plan::{Action, Digest, Distribution, EngineVersion, Plan},
    policy::Policy,
    pull::{Origin, PullRequest, PullState},
    root::{Fate, Presence, Root, RootId, Source},
    state::{StateHome, StateKey},
};

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

pub fn login(name: &str) -> Login {
    name.parse().unwrap()
}

pub fn sha(digit: char) -> Sha {
    digit.to_string().repeat(40).parse().unwrap()
}

pub fn root_id(dir: &str) -> RootId {
    RootId::at(dir.parse().unwrap())
}

pub fn root(dir: &str) -> Root {
    Root {
        id: root_id(dir),
        source: Source::Commit(sha('a')),
        inputs: Digest::of(["inputs"]),
        fate: Fate::Changed,
        state: Some(state(dir)),
        twin: None,
        reads: Vec::new(),
        readers: Vec::new(),
        below: Default::default(),
        order: 0,
        fed_by: Vec::new(),
        recipe: Default::default(),
        requirements: Default::default(),
        input_scope: InputScope::Open,
        presence: Presence::Always,
        plain_backend: None,
        planned_workspace: None,
        partial_checkout: None,
    }
}

pub fn state(name: &str) -> StateHome {
    StateHome::Backend(StateKey(Digest::of([name])))
}

pub fn pull_id(number: u64) -> PullId {
    PullId { repo: "forge.test/acme/infra".parse().unwrap(), number: Number::Pull(number) }
}

pub fn pull(number: u64) -> PullRequest {
    PullRequest {
        id: pull_id(number),
        author: login("author"),
        state: PullState::Open,
        origin: Origin::SameRepo,
        head: sha('a'),
        base: "main".parse().unwrap(),
        default_branch: "main".parse().unwrap(),
        labels: Vec::new(),
        details: Default::default(),
    }
}

/// Plans with equal `changes` have the same changes.
pub fn plan(id: i64, changes: &str) -> Plan {
    Plan {
        id: PlanId(id),
        head: sha('a'),
        source: Source::Commit(sha('a')),
        inputs: Digest::of(["inputs"]),
        args: PlanArgs::default(),
        engine: EngineVersion { distribution: Distribution::OpenTofu, version: semver::Version::new(1, 11, 5) },
        state: state("state"),
        tally: Some([(Action::Add, 1)].into_iter().collect()),
        destroyed: Vec::new(),
        digest: Some(Digest::of([id.to_string()])),
        fingerprint: Some(Digest::of([changes])),
        gist: Some(Digest::of([changes])),
        workdir: format!("/data/work/{id}").into(),
        made_at: at(0),
    }
}

pub fn policy() -> Policy {
    policy_of("")
}

pub fn policy_of(repos_yaml: &str) -> Policy {
    crate::config::parse_repos("repos.yaml", repos_yaml.as_bytes()).unwrap().into_offline_policy()
}
