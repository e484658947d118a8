//! How messages spell the bot's commands and refer to pull requests, which differs by server and by forge.

use std::collections::BTreeSet;

use super::markdown::code;
use crate::domain::{
    base::{EnvName, Repo, SubjectNumber, SubjectRef},
    command::CommandName,
    pull::{ForgeKind, ForgeTerms},
    rules::{Group, ServerConfig},
    terraform::RootId,
};

/// Every command that a message suggests is built here, and every reference to a pull request.
#[derive(Clone, Copy)]
pub struct Spelling<'a> {
    /// The value of `--executable-name`.
    own_name: Option<&'a str>,
    /// The repository in which the message is read. It is `None` for the API, whose token is for all repositories.
    repo: Option<&'a Repo>,
    /// The other repositories that the reader may see. Anyone may read a comment, so there it is `None`.
    readable: Option<&'a BTreeSet<Repo>>,
    pub terms: ForgeTerms,
    next_request: NextRequest,
    /// The root that the message is about, if only an apply command that names it applies it.
    named_root: Option<&'a RootId>,
}

/// How an apply is asked for again once its obstacle is gone.
#[derive(Clone, Copy, PartialEq)]
enum NextRequest {
    Apply,
    SameCommand,
    ByItself,
}

impl Default for Spelling<'_> {
    fn default() -> Self {
        Self {
            own_name: None,
            repo: None,
            readable: None,
            terms: ForgeKind::UNKNOWN.terms,
            next_request: NextRequest::Apply,
            named_root: None,
        }
    }
}

impl<'a> Spelling<'a> {
    /// The spelling for messages in `repo`.
    pub fn new(config: &'a ServerConfig, repo: &'a Repo) -> Self {
        let own_name = config.commands.bot_name.own_name.as_deref();
        Self { own_name, repo: Some(repo), terms: config.forge_of(repo).terms, ..Self::default() }
    }

    /// The spelling for a page, whose reader is known to see these repositories.
    pub fn for_reader_of(self, readable: &'a BTreeSet<Repo>) -> Self {
        Self { readable: Some(readable), ..self }
    }

    pub fn is_for_a_page(self) -> bool {
        self.readable.is_some()
    }

    pub fn for_emergency(self) -> Self {
        Self { next_request: NextRequest::SameCommand, ..self }
    }

    /// The spelling for a message about `root`, in which the apply command names that root.
    pub fn for_named_root(self, root: &'a RootId) -> Self {
        Self { named_root: Some(root), ..self }
    }

    pub fn is_for_standing_request(self) -> bool {
        self.next_request == NextRequest::ByItself
    }

    pub fn for_standing_request(self) -> Self {
        Self { next_request: NextRequest::ByItself, ..self }
    }

    /// Returns the sentence that says how the apply starts once an obstacle is gone.
    pub fn then_apply(self) -> String {
        match self.next_request {
            NextRequest::Apply => format!("Then comment {}.", self.code(CommandName::Apply)),
            NextRequest::SameCommand => "Then give the command again.".to_owned(),
            NextRequest::ByItself => "The apply then starts by itself.".to_owned(),
        }
    }

    /// Returns the command without Markdown: `/plan`, or `NAME plan` where a slash would not reach this server.
    pub fn plain(self, command: CommandName) -> String {
        let word = command.word();
        match self.own_name {
            Some(name) => format!("{name} {word}"),
            None if self.terms.reserved_commands.contains(&word) => format!("plangate {word}"),
            None => format!("/{word}"),
        }
    }

    /// Returns the command as a code span.
    pub fn code(self, command: CommandName) -> String {
        match self.named_root {
            Some(root) if command == CommandName::Apply => self.with_args(command, &root_flags(root)),
            _ => code(self.plain(command)),
        }
    }

    /// Returns the command and its arguments as one code span.
    pub fn with_args(self, command: CommandName, args: &str) -> String {
        code(format!("{} {args}", self.plain(command)))
    }

    /// Returns `#12` or `!12`, for a pull request of the same repository.
    pub fn pull(self, number: u64) -> String {
        format!("{}{number}", self.terms.pull_sigil)
    }

    pub fn subject(self, subject: &SubjectRef) -> String {
        match (subject.number, &subject.repo) {
            (SubjectNumber::ApiRequest(_), _) => "an API request".to_owned(),
            (SubjectNumber::DriftMonitor(_), _) => "a drift scan".to_owned(),
            (SubjectNumber::Pull(number), None) => self.pull(number),
            (SubjectNumber::Pull(number), Some(repo)) if self.may_name(repo) => {
                code(format!("{}{}", repo.full_name(), self.pull(number)))
            }
            (SubjectNumber::Pull(_), Some(_)) => format!("another repository's {}", self.terms.pull_request),
        }
    }

    /// Returns the root of `owner`, unless its name would tell of a repository that the reader may not see.
    pub fn root_of<'r>(self, owner: &SubjectRef, root: &'r RootId) -> Option<&'r RootId> {
        owner.repo.as_ref().is_none_or(|repo| self.may_name(repo)).then_some(root)
    }

    /// Returns the group as a code span. One that has no name of its own is called after an environment or a root.
    pub fn group(self, group: &Group) -> String {
        match group {
            Group::Environment(repo, _) | Group::Root(repo, _) if !self.may_name(repo) => {
                "another repository's queue".to_owned()
            }
            _ => code(group),
        }
    }

    fn may_name(self, repo: &Repo) -> bool {
        self.repo.is_none_or(|own| own == repo) || self.readable.is_some_and(|readable| readable.contains(repo))
    }
}

/// Returns the flags that select `root` in a command.
pub fn root_flags(root: &RootId) -> String {
    let dir = dir_flag(root.dir.as_str());
    match &root.name {
        // `-p` alone is not enough: roots that are named after their values files share names across directories.
        Some(name) => format!("{dir} -p {}", shlex::try_quote(name).unwrap_or_default()),
        None if root.workspace.is_default() => dir,
        None => format!("{dir} -w {}", root.workspace),
    }
}

pub fn dir_flag(path: &str) -> String {
    format!("-d {}", shlex::try_quote(path).unwrap_or_default())
}

pub fn environment_flag(name: &EnvName) -> String {
    format!("-e {}", shlex::try_quote(name.as_str()).unwrap_or_default())
}
