//! Stand-ins for `lookup/` and `roots/`: what the bot reads of the forge and of git.

use std::collections::BTreeMap;

use super::{
    bot::Bot,
    code::{Code, File, ModelRoot, NET, NEW_STAGE, OLD_STAGE},
    world::World,
};
use crate::domain::{
    base::{BranchPosition, Digest, RepoPath},
    decide::{
        AffectedRoots, FreshnessInputs, PromotionFacts, RootHistory, RootOrigin, UnchangedPlan, carried_changes,
        inventory_changes, owed_earlier, unchanged_plans, with_protected_alias,
    },
    pull::{Access, PullRequest, PullState, ReviewFacts},
    records::{BranchMark, Interest, InventoryKey, RootEntry, RootLine, ShownPlan, SubjectState},
    samples::{self, at, login},
    terraform::{BaseRelation, InputScope, Plan, Root, RootChange, RootId, Source, StateKey},
};

/// The trees of one pull request.
pub struct ModelTrees {
    source: Source,
    pub planned: Code,
    change: Code,
    /// The default branch's commit without the change.
    before: usize,
}

pub fn access(name: &str) -> Access {
    if name == "visitor" { Access::NoWrite } else { Access::Write }
}

pub fn review_facts(world: &World, number: u64) -> ReviewFacts {
    let reviews = world.pulls[&number].reviews.iter().map(|(review, _)| review.clone()).collect();
    let access = ["author", "reviewer", "sre-one", "sre-two", "visitor"].map(|name| (login(name), access(name))).into();
    ReviewFacts { reviews, access, ..ReviewFacts::default() }
}

fn position(index: usize) -> BranchPosition {
    BranchPosition::default().after(index)
}

impl Bot {
    pub fn follow_default_branch(&mut self, world: &World) {
        let (store, repo) = (&mut self.store, samples::pull_id(0).repo);
        let (mark, tip) = (store.mark, world.main.len() - 1);
        if mark == tip {
            return;
        }
        let tree = &world.tip().tree;
        let has_moved = tree.has_moved_stage && !world.main[mark].tree.has_moved_stage;
        let mut roots: BTreeMap<_, _> =
            has_moved.then(|| (samples::root_id(OLD_STAGE.dir), RootHistory::Deleted)).into_iter().collect();
        let former = store
            .inventory
            .iter()
            .filter(|(root, _)| roots.contains_key(root))
            .map(|(root, entry)| (root.clone(), entry.clone()))
            .collect();
        for root in tree.roots() {
            let of_commit = |index: usize| {
                let commit = &world.main[index];
                (
                    BranchMark { commit: commit.id.clone(), position: position(index) },
                    commit.change.files.keys().map(|file| file.path()).collect(),
                )
            };
            let changes: Vec<_> = (mark + 1..=tip)
                .filter(|index| tree.is_owed(&world.main[*index].change, root))
                .map(of_commit)
                .collect();
            let origin = match root == NEW_STAGE && has_moved {
                false => RootOrigin::NotMoved,
                true if world.setup.shows_stage_state => RootOrigin::MovedFrom(samples::root_id(OLD_STAGE.dir).into()),
                true => RootOrigin::MayHaveMoved,
            };
            let id = samples::root_id(root.dir);
            roots.insert(id.clone(), RootHistory::Present { rules_root: Some(id.into()), changes, origin });
        }
        for (root, change) in inventory_changes(roots, &former, &store.config, &repo) {
            change.apply_to(&mut store.inventory, &repo, &root);
        }
        store.mark = tip;
        store.announce(&Interest::in_base(&repo, &samples::pull(0).base), None);
    }

    pub fn trees(&mut self, world: &World, pull: &PullRequest) -> ModelTrees {
        self.follow_default_branch(world);
        let tip = world.tip().id.clone();
        let (source, before) = match &pull.state {
            PullState::Merged { commit: Some(commit) } => (Source::Commit(tip), world.position_of(commit) - 1),
            _ => (Source::Merge { head: pull.head.clone(), base: tip }, world.main.len() - 1),
        };
        ModelTrees { planned: world.code_at(&source), change: world.commits[&pull.head].clone(), source, before }
    }

    pub fn affected_roots(&self, world: &World, trees: &ModelTrees, subject: &SubjectState) -> AffectedRoots {
        let ModelTrees { planned, change, before, .. } = trees;
        let is_affected = |root: &&ModelRoot| {
            !planned.changed_inputs(change, root).is_empty()
                || (*root == NET && change.files.contains_key(&File::Untraced))
        };
        let mut found = AffectedRoots {
            affected: planned.roots().filter(is_affected).map(|root| self.root(world, trees, root)).collect(),
            base_tip: Some(world.tip().id.clone()),
            ..AffectedRoots::default()
        };
        let before = &world.main[*before];
        let applied = subject.entries.get(&samples::root_id(OLD_STAGE.dir)).and_then(RootEntry::as_applied);
        let in_base = (change.has_moved_stage && !before.tree.has_moved_stage)
            .then(|| Root { source: Source::Commit(before.id.clone()), ..self.root(world, trees, OLD_STAGE) });
        match applied.or(in_base).filter(|_| planned.has_moved_stage) {
            Some(deleted) if world.setup.shows_stage_state => found.moved.push(deleted.id),
            Some(deleted) => found.affected.push(Root { change: RootChange::Removed, reported: None, ..deleted }),
            None => {}
        }
        found
    }

    pub fn root(&self, world: &World, trees: &ModelTrees, model: &ModelRoot) -> Root {
        let digest = |files: &[File]| {
            Digest::of([format!("{:?}", files.iter().map(|file| trees.planned.files.get(file)).collect::<Vec<_>>())])
        };
        let inputs = trees.planned.inputs(model.state);
        let is_shown = model.state != "stage" || world.setup.shows_stage_state;
        let root = Root {
            source: trees.source.clone(),
            inputs: digest(&inputs),
            input_scope: InputScope::known(inputs.into_iter().map(File::path).collect(), digest(&[File::Untraced])),
            state: is_shown.then(|| samples::state(model.state)),
            below: model.on.map(samples::root_id).into_iter().collect(),
            base: BaseRelation {
                tip: Some(world.tip().id.clone()),
                position: Some(position(world.main.len() - 1)),
                changed_inputs: Some(trees.planned.changed_inputs(&trees.change, model)),
                is_default_branch_code: matches!(trees.source, Source::Commit(_)),
                ..BaseRelation::default()
            },
            ..samples::root(model.dir)
        };
        with_protected_alias(root, std::slice::from_ref(&self.protected))
    }

    pub fn promotion_facts(&self, trees: &ModelTrees, subject: &SubjectState, roots: &[&Root]) -> PromotionFacts {
        let store = &self.store;
        let owed =
            owed_earlier(store.roots_with(&InventoryKey::Owed).cloned().collect(), roots, subject, &store.config);
        let carried_by = |root: &&Root| {
            let reads = |path: &RepoPath| {
                trees.planned.inputs(ModelRoot::of(&root.id).state).iter().any(|file| file.path() == *path)
            };
            (root.id.clone(), Some(carried_changes(store.inventory.get(&root.id), position(store.mark), &owed, reads)))
        };
        PromotionFacts { carried: roots.iter().map(carried_by).collect(), owed, outdated: Vec::new() }
    }

    pub fn freshness_inputs<'a>(
        &self,
        world: &World,
        plan: &'a Plan,
        planned_root: &'a Root,
        current_root: &'a Root,
    ) -> FreshnessInputs<'a> {
        FreshnessInputs {
            now: at(world.clock),
            planned_root,
            current_root,
            state_written: plan.state.key().and_then(|state| self.store.writes.get(state)).map(|write| write.at),
            outputs_changed: None,
            engine: &plan.engine,
            workdir: plan.workdir.clone(),
        }
    }

    pub fn standing_plans(
        &self,
        world: &World,
        subject: &SubjectState,
        roots: &AffectedRoots,
    ) -> BTreeMap<RootId, ShownPlan> {
        let mut standing = BTreeMap::new();
        for unchanged in unchanged_plans(subject, roots, &self.store.config) {
            let UnchangedPlan { plan, report, planned_root, current_root } = unchanged;
            let below = current_root.below.iter().map(|lower| StateKey::of_unit(&subject.id.repo, &lower.dir));
            let lower_layer_written =
                below.filter_map(|state| self.store.writes.get(&state)).map(|write| write.at).max();
            if unchanged.stands(&self.freshness_inputs(world, plan, planned_root, current_root), lower_layer_written)
                && let Some(RootLine::Planned(shown)) = self.store.reports[&report].1.lines.get(&current_root.id)
            {
                standing.insert(current_root.id.clone(), (**shown).clone());
            }
        }
        standing
    }
}
