//! `/skip`: lets a pull request merge with a root or an unclaimed file unapplied, on record.

use super::{Commenter, ReplyOrRefusal};
use crate::domain::{
    base::{Login, RepoPath},
    command::Selector,
    decide::SubjectTx,
    pull::PullRequest,
    records::{AuditEvent, Reply, RootEntry, RootStatus, SkipReach, Withdrawal},
    rules::Rules,
    terraform::{Resolution, Root, RootChange, RootId},
};

impl SubjectTx {
    pub(super) fn skip(&mut self, pull: &PullRequest, commenter: &Commenter<'_>, asked: &Selector) -> ReplyOrRefusal {
        let selected = self.selected(asked);
        let files = self.blocking_files_named_by(asked, &selected);
        if selected.is_empty() && files.is_empty() {
            return Err(self.no_such_root(asked));
        }
        let is_skippable = |entry: &&RootEntry| !entry.is_done() && !matches!(entry.status, RootStatus::Applying(_));
        let roots: Vec<Root> = selected.into_iter().filter(is_skippable).map(|entry| entry.root.clone()).collect();
        let of_files = files.iter().map(|file| self.queue_tx.config.rules_of_file(&pull.id.repo, file));
        commenter.require_approver(roots.iter().map(|root| self.rules(root)).chain(of_files))?;
        let later: Vec<_> =
            roots.iter().flat_map(|root| self.queue_tx.config.rules_after(&pull.id.repo, root)).collect();
        require_later_approver(pull, commenter, &later)?;
        files.iter().for_each(|file| self.skip_file(pull, file, commenter.login));
        for root in &roots {
            self.queue_tx.withdraw(&pull.id, &Withdrawal::Skipped, |run| run.root.id == root.id);
            self.set_status(&root.id, RootStatus::Skipped);
            self.record_skip(root);
            let pushes_up_to = root.base.tip.clone().filter(|_| root.change == RootChange::Named);
            self.queue_tx.audit(
                &pull.id,
                root,
                Some(commenter.login),
                AuditEvent::Skipped { commit: pull.head.clone(), pushes_up_to },
            );
        }
        self.plan_deferred();
        self.forget_fulfilled_requests();
        let reach = SkipReach {
            is_merged: pull.is_merged(),
            later: later.iter().filter_map(|rules| rules.environment().cloned()).collect(),
            covers_pushes: roots.iter().any(|root| root.change == RootChange::Named),
        };
        Ok(Reply::Skipped {
            reach,
            roots: roots.into_iter().map(|root| root.id).collect(),
            files,
            awaited: self.subject.blocking_files(),
        })
    }

    /// `-d` names a file by its path or a glob, or by a folder above it if that folder is not a root's directory.
    fn blocking_files_named_by(&self, asked: &Selector, roots: &[&RootEntry]) -> Vec<RepoPath> {
        let Some(path) = &asked.dir else { return Vec::new() };
        let mut files = self.subject.blocking_files();
        files.retain(|file| path.matches(file) || (roots.is_empty() && file.is_within(&path.typed)));
        files
    }

    fn skip_file(&mut self, pull: &PullRequest, file: &RepoPath, by: &Login) {
        self.subject.header.resolutions.insert(file.clone(), Resolution::Skipped);
        let rules = self.queue_tx.config.rules_of_file(&pull.id.repo, file);
        let event = AuditEvent::Skipped { commit: pull.head.clone(), pushes_up_to: None };
        self.queue_tx.audit_under(&rules, &pull.id, Some(&RootId::at(file.clone())), Some(by), event);
    }
}

/// A skip lets the change into the `later` environments, so it takes one of their approvers.
fn require_later_approver(pull: &PullRequest, commenter: &Commenter<'_>, later: &[Rules]) -> Result<(), Reply> {
    match later.first() {
        Some(rules) if *commenter.login == pull.author => {
            Err(Reply::AuthorMayNotSkip { later: rules.environment().cloned(), approvers: rules.approvers().to_vec() })
        }
        _ => commenter.require_approver(later.iter().cloned()),
    }
}
