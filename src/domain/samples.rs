//! Ready-made values for tests.

use jiff::Timestamp;
use proptest::test_runner::{Config, RngSeed};

use super::{
    base::{Digest, Login, PlanId, Sha, SubjectId, SubjectNumber},
    pull::{PullOrigin, PullRequest, PullState},
    rules::ServerConfig,
    terraform::{
        Action, ChangesDigest, Distribution, EngineVersion, InputScope, Plan, PlanArgs, PlanFile, PlanSummary, Root,
        RootChange, RootCondition, RootId, Source, StateKey, StateLocation,
    },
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
        change: RootChange::Changed,
        state: Some(state(dir)),
        protected_alias: None,
        reads: Vec::new(),
        parameters: Default::default(),
        reported: None,
        base: Default::default(),
        readers: Vec::new(),
        below: Default::default(),
        order: 0,
        dependency_units: Vec::new(),
        setup: Default::default(),
        requirements: Default::default(),
        input_scope: InputScope::Open,
        condition: RootCondition::Always,
        init_cache_key: None,
        planned_workspace: None,
        partial_checkout: None,
    }
}

pub fn state(name: &str) -> StateLocation {
    StateLocation::Backend(StateKey(Digest::of([name])))
}

pub fn pull_id(number: u64) -> SubjectId {
    SubjectId { repo: "forge.test/acme/infra".parse().unwrap(), number: SubjectNumber::Pull(number) }
}

pub fn pull(number: u64) -> PullRequest {
    PullRequest {
        id: pull_id(number),
        author: login("author"),
        state: PullState::Open,
        origin: PullOrigin::SameRepo,
        head: sha('a'),
        base: "main".parse().unwrap(),
        default_branch: "main".parse().unwrap(),
        labels: Vec::new(),
        merge_base: None,
        pipeline: None,
        updated_at: None,
        details: Default::default(),
    }
}

/// Two plans with equal `changes` get the same fingerprint.
pub fn plan(id: i64, changes: &str) -> Plan {
    Plan {
        id: PlanId(id),
        head: sha('a'),
        source: Source::Commit(sha('a')),
        inputs: Digest::of(["inputs"]),
        args: PlanArgs::default(),
        engine: EngineVersion { distribution: Distribution::OpenTofu, version: semver::Version::new(1, 11, 5) },
        state: state("state"),
        summary: PlanSummary::Changes([(Action::Add, 1)].into_iter().collect()),
        destroyed: Vec::new(),
        file: PlanFile::Saved(Digest::of([id.to_string()])),
        fingerprint: ChangesDigest::Known(Digest::of([changes])),
        changes_digest: ChangesDigest::Known(Digest::of([changes])),
        workdir: format!("/data/work/{id}").into(),
        heads: Vec::new(),
        is_program_free: false,
        dependencies: None,
        made_at: at(0),
    }
}

pub fn config() -> ServerConfig {
    config_of("")
}

pub fn config_of(repos_yaml: &str) -> ServerConfig {
    crate::config::parse_repos("repos.yaml", repos_yaml.as_bytes()).unwrap().into_offline_config()
}
