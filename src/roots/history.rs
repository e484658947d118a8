//! What a range of the default branch's commits has done to each root.

use std::collections::{BTreeMap, BTreeSet};

use super::{Diff, Index, projects};
use crate::domain::{
    base::{RepoPath, Tree, covering_paths},
    decide::{RootHistory, RootOrigin},
    records::{BranchMark, InventoryEntry},
    terraform::{RootId, is_documentation, is_hidden},
};

/// One commit on the branch's first-parent line, with the files that it has changed there.
pub struct BranchCommit {
    pub mark: BranchMark,
    pub files: Tree,
}

/// The roots that `commits` have added, changed or deleted on the way from `before` to `after`.
/// `unlisted` are the inventory's entries of roots that the branch does not list.
pub fn root_histories(
    before: &Index,
    after: &Index,
    commits: &[BranchCommit],
    unlisted: &[InventoryEntry],
    atlantis_yaml: RepoPath,
) -> BTreeMap<RootId, RootHistory> {
    let diff = Diff::between(before, after, atlantis_yaml.clone());
    let workspaces = unlisted.iter().filter(|entry| entry.is_applied_but_unlisted()).map(|entry| &entry.root);
    let has_lost_its_code = |root: &&RootId| before.has_dir_of(root) && !after.has_dir_of(root);
    let gone =
        before.roots.difference(&after.roots).chain(unlisted.iter().map(|entry| &entry.root).filter(has_lost_its_code));
    let gone: BTreeSet<_> = gone.filter(|root| !after.may_have(root)).collect();
    let by_state: BTreeMap<_, _> =
        gone.iter().filter_map(|root| Some((before.state(root)?.key()?.clone(), *root))).collect();

    let origin = |root: &RootId| {
        let state = after.state(root);
        let former = match &state {
            Some(state) => state.key().and_then(|state| by_state.get(state)),
            None => gone.iter().find(|old| old.dir == root.dir && old.workspace == root.workspace),
        };
        match former {
            _ if before.may_have(root) => RootOrigin::NotMoved,
            Some(former) => RootOrigin::MovedFrom(Box::new((*former).clone())),
            None => RootOrigin::MayHaveMoved,
        }
    };
    let matters = |file: &&RepoPath| **file != atlantis_yaml;
    let files: Vec<_> =
        commits.iter().map(|commit| covering_paths(commit.files.0.keys().filter(matters).cloned().collect())).collect();
    let is_only_unlisted = |root: &RootId| after.has_dir_of(root) && after.roots_in(&root.dir).next().is_none();
    let ending = |root: &RootId| if is_only_unlisted(root) { RootHistory::Unlisted } else { RootHistory::Deleted };
    let mut histories: BTreeMap<_, _> = gone.iter().map(|root| ((*root).clone(), ending(root))).collect();
    for root in diff.candidates(after).into_iter().chain(workspaces.filter(|root| after.takes_workspace(root))) {
        let is_listed = after.roots.contains(root);
        let is_new = is_listed && !before.roots.contains(root);
        let mut owed = commits_changing(root, [before, after], commits);
        if diff.changes_project(root) || (is_new && owed.is_empty()) {
            // A hook can change the projects too, and then no commit has changed the file.
            let of_projects = commits.iter().rposition(|commit| commit.files.0.contains_key(&atlantis_yaml));
            owed.extend(of_projects.or(commits.len().checked_sub(1)));
        }
        let changes: Vec<_> =
            owed.into_iter().map(|index| (commits[index].mark.clone(), files[index].clone())).collect();
        if !changes.is_empty() {
            let rules_root = is_listed.then(|| after.rules_root(root));
            histories.insert(root.clone(), RootHistory::Present { rules_root, changes, origin: origin(root) });
        }
    }
    histories
}

/// The indexes of the `commits` that change an input of `root`. A file that `when_modified` leaves out counts too, since
/// the root's next apply carries its change all the same.
fn commits_changing(root: &RootId, indexes: [&Index; 2], commits: &[BranchCommit]) -> BTreeSet<usize> {
    let inputs: Vec<_> =
        indexes.iter().filter(|index| index.analysis(root).is_some()).map(|index| index.inputs(root)).collect();
    let patterns = indexes[1].when_modified(root);
    let changes_root = |files: &Tree| {
        inputs.iter().any(|inputs| !inputs.among(files).is_empty())
            || !projects::selected(patterns, |dir| files.under(dir)).is_empty()
    };
    (0..commits.len()).filter(|index| changes_root(&commits[*index].files)).collect()
}

impl Index {
    /// Every root that the code alone shows to exist, each with the same `changes`.
    pub fn listed_roots(&self, changes: &[(BranchMark, BTreeSet<RepoPath>)]) -> BTreeMap<RootId, RootHistory> {
        let certain = self.roots.iter().filter(|root| !self.condition(root).depends_on_the_backend());
        let listed = |root| RootHistory::Present {
            rules_root: Some(self.rules_root(root)),
            changes: changes.to_vec(),
            origin: RootOrigin::NotMoved,
        };
        certain.map(|root| (root.clone(), listed(root))).collect()
    }

    /// Whether the tree has the root, or would have it if its workspace were in use.
    pub fn may_have(&self, root: &RootId) -> bool {
        self.roots.contains(root) || self.takes_workspace(root)
    }

    /// Whether one of the inputs of `root` is at or below a path. An open root may read what no root is known to.
    pub fn reads(&self, root: &RootId) -> impl Fn(&RepoPath) -> bool + use<'_> {
        let inputs = self.inputs(root);
        let is_unclaimed = |path: &RepoPath| {
            !is_documentation(path) && !is_hidden(path) && self.roots_near([path].into_iter()).is_empty()
        };
        move |path| inputs.include(path) || (inputs.open.is_some() && is_unclaimed(path))
    }
}
