//! Environments: named sets of roots, with rules for who approves, when, and in what order.

use std::{fmt, sync::Arc};

use globset::GlobSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    calendar::Calendar,
    checks::Check,
    credentials::PhaseCredentials,
    drift::Vigil,
    guards::Guard,
    names::{BadName, Login, checked_name, is_segment},
    policy::Covers,
    root::{Governor, Workspace},
};

/// The usual names. The first spelling of each is the one that the bot uses.
const USUAL: [&[&str]; 3] = [&["dev", "development", "develop", "devel"], &["stage", "staging", "stg"], PROD];
const PROD: &[&str] = &["prod", "production", "prd"];
/// The folder below one of these names an environment.
const PARENTS: [&str; 3] = ["live", "envs", "environments"];

checked_name!(EnvName, "an environment's name", |text| {
    (!text.trim().is_empty() && !text.contains(char::is_control)).then(|| text.trim().to_lowercase())
});

impl EnvName {
    /// One word for all spellings of a usual name.
    pub fn key(&self) -> &str {
        usual(&self.0).unwrap_or(&self.0)
    }

    pub fn is(&self, other: &Self) -> bool {
        self.key() == other.key()
    }

    pub fn is_usual(&self) -> bool {
        usual(&self.0).is_some()
    }

    pub fn is_prod(&self) -> bool {
        self.key() == "prod"
    }
}

fn usual(word: &str) -> Option<&'static str> {
    let spellings = USUAL.iter().find(|spellings| spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(word)));
    spellings.map(|spellings| spellings[0])
}

/// The environments that a root's name, workspace, path and values files suggest, best guess first.
pub fn suggested(governor: &Governor) -> Vec<EnvName> {
    let Governor { id, values_files, .. } = governor;
    let names =
        id.name.as_deref().into_iter().chain(governor.workspaces().map(Workspace::as_str)).chain(id.dir.segments());
    let names: Vec<&str> = names.chain(values_files.iter().flat_map(|file| file.split('/'))).collect();
    let whole = names.iter().filter_map(|name| usual(name));
    let parts = names.iter().flat_map(|name| {
        let words = name.split(['-', '_', '.', ' ', '/']);
        // `non-prod` and `pre-prod` are not prod, and `non-pci-prod` is.
        let is_cancelled = |before: &str| ["non", "pre"].iter().any(|prefix| prefix.eq_ignore_ascii_case(before));
        let with_the_word_before = [""].into_iter().chain(words.clone()).zip(words);
        with_the_word_before.filter(move |(before, _)| !is_cancelled(before)).filter_map(|(_, word)| usual(word))
    });
    let mut below_a_parent =
        id.dir.segments().skip_while(|name| !PARENTS.iter().any(|parent| parent.eq_ignore_ascii_case(name)));
    whole.chain(parts).chain(below_a_parent.nth(1)).filter_map(|name| name.parse().ok()).collect()
}

/// The names that make a workspace protected, or may.
pub fn protected_workspaces(listed: &[Arc<Environment>]) -> impl Iterator<Item = Workspace> {
    let protected = || listed.iter().filter(|environment| environment.protected);
    let names = PROD.iter().copied().chain(protected().map(|environment| environment.name.as_str()));
    names
        .filter_map(|name| name.parse().ok())
        .chain(protected().flat_map(|environment| environment.members.workspaces.clone()))
}

#[derive(Debug)]
pub struct Environment {
    pub name: EnvName,
    pub members: Members,
    pub protected: bool,
    pub approval: Approval,
    pub trigger: Trigger,
    pub queueing: Queueing,
    /// The pull request's roots in these environments are applied first.
    pub after: Vec<EnvName>,
    pub calendar: Calendar,
    pub credentials: PhaseCredentials,
    pub checks: Vec<Check>,
    pub guards: Vec<Guard>,
    pub drift: Option<Vigil>,
}

#[derive(Debug, Default)]
pub struct Members {
    pub dirs: GlobSet,
    pub workspaces: Vec<Workspace>,
    pub projects: GlobSet,
}

/// What is not set here follows from `apply_requirements` and from being protected.
#[derive(Debug, Default)]
pub struct Approval {
    pub count: Option<usize>,
    pub approvers: Vec<Approver>,
    pub covers: Option<Covers>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    #[default]
    Comment,
    AfterMerge,
    OnMerge,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Queueing {
    /// A named group spans repositories.
    pub group: Option<String>,
    pub mode: ProcessMode,
    pub exclusive: Exclusive,
    pub parallel_plans: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(extend("enum" = ["oldest_first", "newest_first", "unordered", "newest_ready_first"]))]
pub enum ProcessMode {
    #[default]
    #[serde(alias = "unordered")]
    OldestFirst,
    #[serde(alias = "newest_ready_first")]
    NewestFirst,
}

/// What an apply has to itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Exclusive {
    #[default]
    Group,
    State,
}

impl Environment {
    /// One that `repos.yaml` does not mention.
    pub fn by_default(name: EnvName) -> Self {
        Self {
            protected: name.is_prod(),
            name,
            members: Members::default(),
            approval: Approval::default(),
            trigger: Trigger::default(),
            queueing: Queueing::default(),
            after: Vec::new(),
            calendar: Calendar::default(),
            credentials: PhaseCredentials::default(),
            checks: Vec::new(),
            guards: Vec::new(),
            drift: None,
        }
    }
}

impl Members {
    pub fn include(&self, governor: &Governor) -> bool {
        let root = &governor.id;
        let is_listed =
            |own: &Workspace| self.workspaces.iter().any(|listed| listed.as_str().eq_ignore_ascii_case(own.as_str()));
        // With the slash, `live/prod/**` takes in `live/prod` itself.
        let in_dirs = self.dirs.is_match(root.dir.as_str()) || self.dirs.is_match(format!("{}/", root.dir));
        in_dirs
            || root.name.as_ref().is_some_and(|name| self.projects.is_match(name))
            || governor.workspaces().any(is_listed)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub enum Approver {
    Person(Login),
    Team(Team),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Team {
    pub org: String,
    pub name: String,
}

impl Approver {
    pub fn team(&self) -> Option<&Team> {
        match self {
            Self::Team(team) => Some(team),
            Self::Person(_) => None,
        }
    }
}

impl TryFrom<String> for Approver {
    type Error = BadName;

    fn try_from(text: String) -> Result<Self, BadName> {
        let name = text.trim().trim_start_matches('@').to_ascii_lowercase();
        let approver = match name.split_once('/') {
            Some((org, name)) if is_segment(org, "") && is_segment(name, "") => {
                Some(Self::Team(Team { org: org.to_owned(), name: name.to_owned() }))
            }
            _ => name.parse().ok().map(Self::Person),
        };
        approver.ok_or_else(|| BadName::new(&text, "a login or a team, as in @acme/sre"))
    }
}

impl From<Approver> for String {
    fn from(approver: Approver) -> Self {
        approver.to_string()
    }
}

impl fmt::Display for Approver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Person(login) => login.fmt(f),
            Self::Team(Team { org, name }) => write!(f, "@{org}/{name}"),
        }
    }
}
