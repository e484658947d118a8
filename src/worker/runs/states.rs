//! Compares the state that a plan has shown with the states of the base branch and of other roots. Where neither the
//! code nor the inventory tells one of those, the engine is asked with an `init` of that code.

use tokio::sync::OnceCell;

use super::{Runner, context::RunContext};
use crate::{
    domain::{
        base::Stage,
        decide::{changes_owed, may_duplicate_resources, recorded_elsewhere},
        pull::PullRequest,
        records::{Claim, InventoryChange, InventoryEntry, SubjectState, Unplannable},
        terraform::{
            BaseState, EngineReport, KnownState, MergedChange, Root, RootChange, RootCondition, RulesRoot,
            StateContent, StateFinding, StateKey, StateLocation,
        },
    },
    engine::LocatedState,
    fault::{Failure, Fault, split},
    render::{self, Spelling},
    roots::{PossibleOwner, Trees},
};

/// A planned root, with what its state means for it.
pub(super) struct ComparedRoot {
    pub root: Root,
    pub base_state: Option<StateKey>,
    pub owed: Vec<MergedChange>,
}

/// The engine's answer about a root that is not being planned. `Ok(None)` means that its workspace is not in use.
type Answer = Result<Option<LocatedState>, String>;

/// One comparison. Most need nothing of git or the engine, so everything is fetched when it is first needed.
struct Comparison<'a> {
    runner: &'a Runner,
    claim: &'a Claim,
    subject: &'a SubjectState,
    pull: &'a PullRequest,
    report: &'a EngineReport,
    trees: OnceCell<Trees>,
    in_base: OnceCell<Answer>,
}

impl Runner {
    pub(super) async fn compare_states(
        &self,
        context: &RunContext<'_>,
        report: &EngineReport,
        has_changes: bool,
    ) -> Result<ComparedRoot, Failure> {
        let subject = &self.store.subject(context.claim.run.subject()).await?;
        let pull = &subject
            .pull_for_run(&context.claim.run)
            .ok_or_else(|| Fault::broken("the run's pull request is not in the database"))?;
        let comparison = Comparison {
            runner: self,
            claim: context.claim,
            subject,
            pull,
            report,
            trees: OnceCell::new(),
            in_base: OnceCell::new(),
        };
        let mut root = context.root.planned_at(report.clone());
        if root.id.former_state.as_ref().is_some_and(|former| Some(former) != root.state_key()) {
            return Err(Failure::User("The code that was applied no longer leads to this root's former state. Destroy what that state has by hand, and skip the root.".to_owned()));
        }
        if root.state != context.root.state {
            root = self.fetcher.fetch(pull).await?.with_protected_alias(root).await?;
        }
        if root.base.has_unlocated_protected_roots && !self.config.current().rules(&pull.id.repo, &root).is_protected()
        {
            root.protected_alias = comparison.protected_owner(&root).await?;
        }
        let entry = self.store.inventory_entries(&pull.id.repo, [&root.id]).await?.remove(&root.id);
        let finding = match root.change {
            RootChange::Removed if has_changes => comparison.new_owner(&root).await?,
            _ if may_duplicate_resources(&root, has_changes) => {
                comparison.resources_elsewhere(&root, entry.as_ref()).await?
            }
            _ => None,
        };
        root.reported.iter_mut().for_each(|reported| reported.finding.clone_from(&finding));
        let applied = subject.entries.get(&root.id).and_then(|entry| entry.applied_root.as_ref());
        let has_left_a_state = applied.is_some_and(|applied| applied.state != root.state);
        let base_state = if has_left_a_state { comparison.base_state(&root).await? } else { None };
        let owed = entry.filter(|_| has_changes).map(|entry| changes_owed(&root, &entry)).unwrap_or_default();
        Ok(ComparedRoot { root, base_state, owed })
    }
}

impl Comparison<'_> {
    /// The protected root that has the state of `root`, among those whose state nothing but the engine can tell.
    async fn protected_owner(&self, root: &Root) -> Result<Option<RulesRoot>, Failure> {
        let is_unchanged =
            root.base.is_default_branch_code || root.base.state == BaseState::At(self.report.location.clone());
        if is_unchanged || root.state_key().is_none() {
            return Ok(None);
        }
        let backend = (&self.report.backend, &self.report.workspace);
        let mut unknown = None;
        for owner in self.trees().await?.possible_protected_owners(
            &root.id,
            backend,
            &self.runner.config.current(),
            &self.pull.id.repo,
        ) {
            match self.ask_engine(&owner).await? {
                Ok(Some(located)) if located.location == self.report.location => return Ok(Some(owner.rules_root())),
                Ok(_) => {}
                Err(_) => unknown = unknown.or(Some(owner.rules_root())),
            }
        }
        // Without an answer, a state that the pull request newly points at may be that root's, unless it is empty.
        let may_be_taken = unknown.is_some() && self.report.state.content != StateContent::Empty;
        let is_taken = may_be_taken && self.base_state(root).await?.as_ref() != root.state_key();
        Ok(unknown.filter(|_| is_taken))
    }

    /// Looks for a directory that still uses the state of the `deleted` root.
    async fn new_owner(&self, deleted: &Root) -> Result<Option<StateFinding>, Failure> {
        let backend = (&self.report.backend, &self.report.workspace);
        let new_owners =
            self.trees().await?.possible_new_owners(deleted, backend, self.subject, &self.runner.config.current());
        let mut finding = None;
        for new_owner in new_owners.map_err(|why| unplannable(&why))? {
            let new_owner = match new_owner {
                PossibleOwner::Known(new_owner) => return Ok(Some(StateFinding::MovedTo(new_owner))),
                PossibleOwner::ToAsk(new_owner) => new_owner,
            };
            match self.ask_engine(&new_owner).await? {
                Ok(Some(located)) if located.location == self.report.location => {
                    return Ok(Some(StateFinding::MovedTo(new_owner.id)));
                }
                Ok(_) => {}
                // A root that the pull request leaves as it is must not keep others from being deleted by being broken.
                Err(_) if new_owner.base.is_default_branch_code => {}
                Err(_) => finding = Some(StateFinding::MayHaveMovedTo(new_owner.id)),
            }
        }
        Ok(finding)
    }

    async fn resources_elsewhere(
        &self,
        root: &Root,
        entry: Option<&InventoryEntry>,
    ) -> Result<Option<StateFinding>, Failure> {
        if let Some(address) = entry.and_then(|entry| recorded_elsewhere(root, entry)) {
            return Ok(Some(StateFinding::ResourcesAreAt(Some(address.to_owned()))));
        }
        if root.base.is_default_branch_code || root.base.state == BaseState::At(self.report.location.clone()) {
            return Ok(None);
        }
        Ok(match self.in_base(root).await? {
            Ok(Some(former)) if former.location != self.report.location && former.content != StateContent::Empty => {
                Some(StateFinding::ResourcesAreAt(Some(former.address.clone())))
            }
            Ok(_) => None,
            Err(_) => Some(StateFinding::ResourcesAreAt(None)),
        })
    }

    /// The state that `root` has without the pull request's change, if it has one and that can be found out.
    async fn base_state(&self, root: &Root) -> Result<Option<StateKey>, Failure> {
        let location = match &root.base.state {
            BaseState::NoSuchRoot => None,
            BaseState::At(location) => Some(location),
            BaseState::Unknown => self.in_base(root).await?.iter().flatten().next().map(|former| &former.location),
        };
        Ok(location.and_then(StateLocation::key).cloned())
    }

    async fn in_base(&self, root: &Root) -> Result<&Answer, Failure> {
        let ask = async || {
            let former = self.trees().await?.root_in_base(&root.id, &self.runner.config.current(), &self.pull.id.repo);
            match former.map_err(|why| unplannable(&why))? {
                Some(former) => Ok::<_, Failure>(self.ask_engine(&former).await?),
                None => Ok(Ok(None)),
            }
        };
        self.in_base.get_or_try_init(ask).await
    }

    /// The inventory keeps an answer about the default branch's code, so that the engine is asked only once.
    async fn ask_engine(&self, root: &Root) -> Result<Answer, Fault> {
        let Runner { artifacts, reservations, sessions, store, .. } = self.runner;
        // With this condition, `init` creates no workspace.
        let root = &Root { condition: RootCondition::WhileWorkspaceExists, ..root.clone() };
        let folder = reservations.reserve_temporary().await?;
        let context = sessions.context(self.claim, root, Stage::Plan, &folder.workdir);
        let locate = async { context.set_up().await?.1.locate_state(&artifacts.keys.current().for_digests()).await };
        let answer = split(context.credentials.renew_during(Box::pin(locate)).await.map_err(Failure::show_if_broken));
        drop(context);
        folder.release().await;
        match &answer {
            Ok(Ok(Some(LocatedState { location: location @ StateLocation::Backend(key), address, .. })))
                if root.base.is_default_branch_code =>
            {
                let is_beyond_code = root.state.as_ref() != Some(location);
                let (reads, parameters) = (root.reads.clone(), root.parameters.clone());
                let state =
                    KnownState { key: key.clone(), address: address.clone(), reads, parameters, is_beyond_code };
                store
                    .change_inventory(&self.pull.id.repo, &[(root.id.clone(), InventoryChange::Located(state))])
                    .await?;
            }
            Ok(Err(cause)) => {
                tracing::warn!(root = %root.id, cause, "the engine cannot tell where this root's state is")
            }
            _ => {}
        }
        answer
    }

    async fn trees(&self) -> Result<&Trees, Failure> {
        let index = async || {
            let strategy = self.subject.kind().checkout_strategy(&self.runner.config.current());
            let trees = self.runner.fetcher.fetch(self.pull).await?.trees(strategy, &self.claim.run.invocation()).await;
            split(trees)?.map_err(|why| unplannable(&why))
        };
        self.trees.get_or_try_init(index).await
    }
}

fn unplannable(why: &Unplannable) -> Failure {
    Failure::User(render::unplannable(why, Spelling::default()))
}
