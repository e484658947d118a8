//! `/plan`, and `import`, `state rm` and `state mv`, which are planned in the same way.

use crate::domain::{
    base::{Login, RepoPath},
    command::PlanScope,
    decide::{AffectedRoots, SubjectTx, rounds::RoundCause},
    pull::{PullRequest, ReviewFacts},
    records::{Reply, RequestEnd, Unplannable},
    terraform::{InputScope, Resolution, Root, RootChange},
};

impl SubjectTx {
    pub(super) fn plan(
        &mut self,
        pull: &PullRequest,
        found: &AffectedRoots,
        review_facts: &ReviewFacts,
        by: &Login,
        scope: &PlanScope,
    ) {
        let PlanScope { roots: asked, args } = scope;
        self.undo_skips(asked);
        if scope.is_full_round() {
            self.drop_unaffected(found);
            self.subject.header.resolutions.clear();
        }
        let named = if self.queue_tx.config.commands.only_affected { &[][..] } else { &found.named };
        let known = found.affected.iter().chain(named);
        let chosen: Vec<_> =
            known.filter(|root| asked.matches(&root.id, self.rules(root).environment())).cloned().collect();
        let limit = self.queue_tx.config.planning.max_roots;
        match chosen.len() {
            0 if asked.is_everything() && self.subject.kind().drift_monitor().is_some() => {
                self.reply(Reply::NothingDrifted)
            }
            0 if asked.is_everything() && !self.subject.unclaimed().is_empty() => self.report_unclaimed(),
            0 if asked.is_everything() => self.reply(Reply::NothingAffected),
            0 => self.reply(self.no_such_root(asked)),
            2.. if args.edit().is_some() => {
                self.reply(Reply::SeveralRoots(chosen.into_iter().map(|root| root.id).collect()))
            }
            2.. if !asked.has_allowed_prefix(&found.preferences.regexp_prefixes) => {
                self.reply(Reply::RegexTooWide(found.preferences.regexp_prefixes.clone()))
            }
            count if count > limit => self.reply(Reply::Unplannable(Unplannable::TooManyRoots { found: count, limit })),
            _ => {
                self.end_standing_requests(RequestEnd::Command, None);
                self.resolve_by_planning(scope, &chosen);
                self.start_round(
                    pull,
                    RoundCause::Command(by),
                    args,
                    self.with_plan_obstacles(pull, found, review_facts, chosen),
                )
            }
        }
    }

    /// Naming a root in `/plan` declares that the blocking unclaimed files belong to that root. If the command has a
    /// `-var-file`, it declares that only of the files that it names.
    fn resolve_by_planning(&mut self, scope: &PlanScope, chosen: &[Root]) {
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
                Resolution::Planned(roots.min_by_key(|root| root.condition.depends_on_the_backend())?.id.clone()),
            ))
        };
        let resolved: Vec<_> = self.subject.blocking_files().into_iter().filter_map(resolve).collect();
        self.subject.header.resolutions.extend(resolved);
    }

    /// Whether planning `root` can resolve the unclaimed `file`. An affected root with known inputs cannot, because it
    /// does not read the file. Nor can a root of another environment, if only some people may skip the file.
    fn may_be_for(&self, file: &RepoPath, root: &Root) -> bool {
        let rules = self.queue_tx.config.rules_of_file(&self.subject.id.repo, file);
        let is_guarded = rules.is_protected() || !rules.approvers().is_empty();
        (root.change == RootChange::Named || root.input_scope == InputScope::Open)
            && (!is_guarded || rules.environment().is_some_and(|name| self.rules(root).is_in(name)))
    }
}
