//! Telling a pull request of its unclaimed files, and what `/plan -d` and `/skip` do about them.

use super::Desk;
use crate::domain::{
    audit::{Deed, Record},
    board::Effect,
    command::Scope,
    docket::Entry,
    names::Login,
    path::RepoPath,
    pull::PullRequest,
    report::Reply,
    root::{Root, RootId},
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
        let root = chosen.iter().min_by_key(|root| root.presence.depends_on_the_backend());
        let Some(root) = root.filter(|_| scope.roots.has_dir_or_project() && scope.args.edit().is_none()) else {
            return;
        };
        let mut files = self.docket.awaited_files();
        let given: Vec<_> = scope.args.files().filter_map(|file| root.id.dir.join(file)).collect();
        if !given.is_empty() {
            files.retain(|file| given.contains(file));
        }
        self.docket
            .cover
            .resolutions
            .extend(files.into_iter().map(|file| (file, Resolution::Planned(root.id.clone()))));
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
