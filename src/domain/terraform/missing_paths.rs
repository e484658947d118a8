//! Submodules and LFS files that a checkout lacks, and the error for a root that may read one of them.

use super::Root;
use crate::domain::base::{Repo, RepoPath};

/// The error lists this many paths, and counts the rest.
const MAX_LISTED: usize = 5;

#[derive(Clone, Debug, PartialEq)]
pub struct MissingPath {
    /// The path relative to the top of the checkout.
    pub path: RepoPath,
    pub cause: MissingReason,
}

/// Why a path is missing. Each `error` field holds the message from git or from a server.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum MissingReason {
    #[error("is a submodule with no URL in .gitmodules. Add its path and url there, or remove it with git rm.")]
    Undeclared,
    #[error(
        "is a submodule whose URL is a local path, or has a transport that is not allowed. Give it an https, ssh or \
         relative URL in .gitmodules."
    )]
    ForbiddenUrl,
    #[error(
        "is a submodule that could not be fetched without credentials ({error}). It gets the bot's token only if the \
         default branch's .gitmodules lists {repo}. Merge that entry first, or ask the operator to add the \
         repository to --submodule-allowlist."
    )]
    Unlisted { repo: Repo, error: String },
    #[error(
        "is a submodule that could not be fetched ({error}). Push its pinned commit to {repo}, and give the bot read \
         access there."
    )]
    Refused { repo: Repo, error: String },
    #[error(
        "is a submodule that could not be fetched from {url} ({error}). That host gets no credentials. Check that the \
         pinned commit is public there, or mirror the repository on this forge, and comment /plan."
    )]
    Unreachable { url: String, error: String },
    #[error("is a submodule past the limit of {limit} in one checkout. Use fewer submodules.")]
    TooMany { limit: usize },
    #[error(
        "is a submodule that git could not check out ({error}). Comment /plan to try again, or pin another commit."
    )]
    Unwritable { error: String },
    #[error(
        "is in Git LFS, and its content could not be fetched ({error}). Upload it with git lfs push --all, check that \
         the bot may read it, and comment /plan."
    )]
    LfsObject { error: String },
    #[error("is in Git LFS through an extension, which the bot does not run. Commit it without the extension.")]
    LfsExtension,
}

/// The error for a `root` that may read one of the `missing` paths, and so must not run. Returns `None` if the root can
/// read none of them.
pub fn missing_inputs_message(root: &Root, missing: &[MissingPath]) -> Option<String> {
    let readable: Vec<_> = missing.iter().filter(|missing| root.may_read(&missing.path)).collect();
    if readable.is_empty() {
        return None;
    }
    let mut lines = vec!["The checkout lacks files that this root may read.".to_owned()];
    lines.extend(readable.iter().take(MAX_LISTED).map(|MissingPath { path, cause }| format!("{path} {cause}")));
    if readable.len() > MAX_LISTED {
        lines.push(format!("{} more could not be fetched either.", readable.len() - MAX_LISTED));
    }
    Some(lines.join("\n"))
}
