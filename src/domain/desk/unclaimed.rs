//! Telling a pull request of its unclaimed files, and what `/plan -d` and `/skip` do about them.

use super::Desk;
use crate::domain::{
    audit::{Deed, Record},
    board::Effect,
    command::Scope,
    docket::Entry,
    inputs::InputScope,
    names::Login,
    path::RepoPath,
    pull::PullRequest,
    report::Reply,
    root::{Fate, Root, RootId},
    selector::Selector,
    unclaimed::Resolution,
};

impl Desk {
    /// Says what is unclaimed in a comment of its own, if anything is.
    pub(super) fn tell_of_unclaimed(&mut self) {
        let unclaimed = self.docket.unclaimed();
        if !unclaimed.is_empty() {
            self.reply(Reply::Unclaimed(unclaimed.into()));
        }
    }

    /// Whoever names a root says that the awaited files are that root's. A `-var-file` that names some says it of those.
    pub(super) fn resolve_by_planning(&mut self, scope: &Scope, chosen: &[Root]) {
        if !scope.roots.has_dir_or_project() || scope.args.edit().is_some() {
            return;
        }
        let is_for = |file: &RepoPath, root: &Root| match scope.args.files().next() {
            Some(_) => scope.args.files().any(|given| root.id.dir.join(given).as_ref() == Some(file)),
            None => self.may_be_for(file, root),
        };
        let resolve = |file: RepoPath| {
            let roots = chosen.iter().filter(|root| is_for(&file, root));
            Some((
                file.clone(),
                Resolution::Planned(roots.min_by_key(|root| root.presence.depends_on_the_backend())?.id.clone()),
            ))
        };
        let resolved: Vec<_> = self.docket.awaited_files().into_iter().filter_map(resolve).collect();
        self.docket.cover.resolutions.extend(resolved);
    }

    /// Planning an affected root again says nothing of a file that it is known not to read. And a root elsewhere must not
    /// free a file that only some people may skip.
    fn may_be_for(&self, file: &RepoPath, root: &Root) -> bool {
        let rules = self.board.policy.rules_of_file(&self.docket.pull.repo, file);
        let is_guarded = rules.is_protected() || !rules.approvers().is_empty();
        (root.fate == Fate::Named || root.input_scope == InputScope::Open)
            && (!is_guarded || rules.environment().is_some_and(|name| self.rules(root).is_in(name)))
    }

    /// `-d` names a file by its path or a glob, or by a folder above it where that is no root's directory.
    pub(super) fn awaited_files_named_by(&self, asked: &Selector, roots: &[&Entry]) -> Vec<RepoPath> {
        let Some(path) = &asked.dir else { return Vec::new() };
        let mut files = self.docket.awaited_files();
        files.retain(|file| path.matches(file) || (roots.is_empty() && file.is_within(&path.typed)));
        files
    }

    pub(super) fn skip_file(&mut self, pull: &PullRequest, file: &RepoPath, by: &Login) {
        self.docket.cover.resolutions.insert(file.clone(), Resolution::Skipped);
        let (rules, deed) =
            (self.board.policy.rules_of_file(&pull.id.repo, file), Deed::Skipped { commit: pull.head.clone() });
        let record = Record::new(self.board.now, &pull.id, &RootId::at(file.clone()), &rules, Some(by), deed);
        self.board.emit(Effect::Audit(Box::new(record)));
    }
}
