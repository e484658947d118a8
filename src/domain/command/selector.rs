//! Selectors: the `-d`, `-p`, `-w` and `-e` flags with which a command names its roots.

use std::fmt;

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use crate::domain::{
    base::{EnvName, InvalidName, RepoPath},
    terraform::{RootId, Workspace},
};

/// The roots that a command is for. A selector with no field set selects every root.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredSelector", into = "StoredSelector")]
pub struct Selector {
    pub dir: Option<NamePattern<RepoPath>>,
    pub workspace: Option<Workspace>,
    pub project: Option<NamePattern<String>>,
    pub environment: Option<EnvName>,
}

/// A name as it was typed, which may also be a pattern.
#[derive(Clone, Debug)]
pub struct NamePattern<T> {
    pub typed: T,
    pattern: Option<Regex>,
}

impl<T: PartialEq> PartialEq for NamePattern<T> {
    fn eq(&self, other: &Self) -> bool {
        self.typed == other.typed && self.is_pattern() == other.is_pattern()
    }
}

impl<T> NamePattern<T> {
    pub fn exactly(typed: T) -> Self {
        Self { typed, pattern: None }
    }

    pub fn is_pattern(&self) -> bool {
        self.pattern.is_some()
    }
}

impl<T: PartialEq + std::borrow::Borrow<str>> NamePattern<T> {
    pub fn matches(&self, name: &T) -> bool {
        self.typed == *name || self.pattern.as_ref().is_some_and(|pattern| pattern.is_match(name.borrow().as_bytes()))
    }
}

impl NamePattern<RepoPath> {
    /// A path that is not a valid glob is matched literally, because it may still be a folder's name.
    pub fn glob(typed: RepoPath) -> Self {
        let glob = if typed.is_glob() { typed.to_glob() } else { None };
        Self { pattern: glob.and_then(|glob| Regex::new(glob.regex()).ok()), typed }
    }
}

impl NamePattern<String> {
    pub fn regex(typed: &str) -> Result<Self, InvalidName> {
        let is_regex = typed.contains(|c: char| !c.is_ascii_alphanumeric() && !"-_.~/".contains(c));
        let pattern = is_regex.then(|| Regex::new(&format!("^(?:{typed})$"))).transpose();
        Ok(Self { pattern: pattern.map_err(|_| InvalidName::new(typed, "a regex"))?, typed: typed.to_owned() })
    }
}

impl Selector {
    pub fn is_everything(&self) -> bool {
        *self == Self::default()
    }

    pub fn has_dir_or_project(&self) -> bool {
        self.dir.is_some() || self.project.is_some()
    }

    /// Whether the selector has an exact directory or project name, as opposed to a pattern.
    pub fn names_a_root(&self) -> bool {
        self.dir.iter().any(|dir| !dir.is_pattern()) || self.project.iter().any(|name| !name.is_pattern())
    }

    /// Whether `root` matches every flag except `-e`.
    pub fn matches_id(&self, root: &RootId) -> bool {
        self.dir.as_ref().is_none_or(|dir| dir.matches(&root.dir))
            && self.workspace.as_ref().is_none_or(|workspace| *workspace == root.workspace)
            && self.project.as_ref().is_none_or(|project| root.name.as_ref().is_some_and(|name| project.matches(name)))
    }

    pub fn matches(&self, root: &RootId, environment: Option<&EnvName>) -> bool {
        let is_in = |name: &EnvName| environment.is_some_and(|own| own.is(name));
        self.matches_id(root) && self.environment.as_ref().is_none_or(is_in)
    }

    /// Whether a `-p` regex starts with one of the `allowed_regexp_prefixes`. An empty list allows every regex.
    pub fn has_allowed_prefix(&self, prefixes: &[String]) -> bool {
        let regex = self.project.as_ref().filter(|name| name.is_pattern() && !prefixes.is_empty());
        regex.is_none_or(|regex| prefixes.iter().any(|prefix| regex.typed.starts_with(prefix)))
    }
}

/// A selector as it was typed.
#[derive(Serialize, Deserialize)]
struct StoredSelector {
    dir: Option<RepoPath>,
    workspace: Option<Workspace>,
    project: Option<String>,
    project_is_regex: bool,
    environment: Option<EnvName>,
}

impl From<Selector> for StoredSelector {
    fn from(Selector { dir, workspace, project, environment }: Selector) -> Self {
        let project_is_regex = project.as_ref().is_some_and(NamePattern::is_pattern);
        Self {
            dir: dir.map(|dir| dir.typed),
            workspace,
            project: project.map(|name| name.typed),
            project_is_regex,
            environment,
        }
    }
}

impl TryFrom<StoredSelector> for Selector {
    type Error = InvalidName;

    fn try_from(stored: StoredSelector) -> Result<Self, InvalidName> {
        let StoredSelector { dir, workspace, project, project_is_regex, environment } = stored;
        let pattern =
            |name: String| if project_is_regex { NamePattern::regex(&name) } else { Ok(NamePattern::exactly(name)) };
        Ok(Self { dir: dir.map(NamePattern::glob), workspace, project: project.map(pattern).transpose()?, environment })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flags = [
            self.dir.as_ref().map(|dir| format!("-d {}", dir.typed)),
            self.project.as_ref().map(|name| format!("-p {}", name.typed)),
            self.workspace.as_ref().map(|workspace| format!("-w {workspace}")),
            self.environment.as_ref().map(|name| format!("-e {name}")),
        ];
        flags.into_iter().flatten().collect::<Vec<_>>().join(" ").fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SelectorFlag {
    Dir,
    Project,
    Workspace,
    Environment,
}

impl SelectorFlag {
    pub fn spellings(self) -> [&'static str; 2] {
        match self {
            Self::Dir => ["-d", "--dir"],
            Self::Project => ["-p", "--project"],
            Self::Workspace => ["-w", "--workspace"],
            Self::Environment => ["-e", "--environment"],
        }
    }
}
