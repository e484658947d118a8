//! The rules that keep a pull request from weakening the protection of a root.
//!
//! A pull request can edit everything that describes a root. So a root that points at a protected state takes the rules
//! of that state's root ([`with_protected_alias`]), and a protected root is run as the default branch says
//! ([`TrustedSettings`]). The `roots` module reads the inputs of both from the trees.

use std::{collections::BTreeMap, sync::Arc};

use crate::domain::{
    base::{Digest, Repo},
    records::{InventoryEntry, Unplannable},
    rules::ServerConfig,
    terraform::{
        AtlantisYaml, InputScope, Project, Root, RootChange, RootId, RootSetup, RulesRoot, StateKey, StateLocation,
        Workflow,
    },
};

/// A root of a tree that the pull request cannot change, such as the default branch.
pub struct TrustedRoot {
    pub rules_root: RulesRoot,
    /// The root's state, if its code tells.
    pub state: Option<StateLocation>,
    /// The same root in each other workspace that a command may ask for, with its state there.
    pub in_other_workspaces: Vec<(RootId, Option<StateLocation>)>,
    /// All of the tree's roots in the same directory.
    pub roots_in_dir: Vec<RootId>,
}

/// The protected roots of one trusted tree.
#[derive(Default)]
pub struct ProtectedRoots {
    by_state: BTreeMap<StateKey, Vec<RulesRoot>>,
    by_name: Vec<ProtectedByName>,
    /// The roots whose code does not tell their state.
    pub unlocated: Vec<RootId>,
}

/// A root that is protected only because of its name or a values file, both of which a pull request can change.
struct ProtectedByName {
    rules_root: RulesRoot,
    /// The trusted tree's roots in the same directory. Set only if the code does not tell the root's state, since any
    /// new root in that directory and workspace may then have the same state.
    roots_in_dir: Option<Vec<RootId>>,
}

impl ProtectedByName {
    fn may_be(&self, root: &RootId) -> bool {
        let own = &self.rules_root.id;
        let is_in_same_place = own.dir == root.dir && own.workspace == root.workspace;
        own == root || (is_in_same_place && self.roots_in_dir.as_ref().is_some_and(|known| !known.contains(root)))
    }
}

impl ProtectedRoots {
    pub fn among(roots: impl IntoIterator<Item = TrustedRoot>, config: &ServerConfig, repo: &Repo) -> Self {
        let mut found = Self::default();
        let is_protected = |rules_root: &RulesRoot| config.rules_of(repo, rules_root).is_protected();
        for TrustedRoot { rules_root, state, in_other_workspaces, roots_in_dir } in roots {
            let by_id = RulesRoot::from(rules_root.id.clone());
            let rules_root = if rules_root == by_id || is_protected(&by_id) { by_id } else { rules_root };
            if state.is_none() && is_protected(&rules_root) {
                found.unlocated.push(rules_root.id.clone());
            }
            // A backend without workspaces has the same state under every workspace name.
            let others = in_other_workspaces.into_iter().filter(|(_, other)| *other != state);
            let others = others.map(|(id, other)| (RulesRoot::from(id), other));
            for (owner, location) in [(rules_root.clone(), state.clone())].into_iter().chain(others) {
                if let Some(StateLocation::Backend(key)) = location
                    && is_protected(&owner)
                {
                    found.by_state.entry(key).or_insert_with(|| Vec::with_capacity(1)).push(owner);
                }
            }
            let unnamed = RulesRoot::from(RootId { name: None, ..rules_root.id.clone() });
            if rules_root != unnamed && is_protected(&rules_root) && !is_protected(&unnamed) {
                let is_state_unknown = state.as_ref().and_then(StateLocation::key).is_none();
                let roots_in_dir = is_state_unknown.then_some(roots_in_dir);
                found.by_name.push(ProtectedByName { rules_root, roots_in_dir });
            }
        }
        // A map that is collected from sorted entries takes half the memory.
        Self { by_state: found.by_state.into_iter().collect(), ..found }
    }

    /// The protected roots among `entries`, with the states that the engine has reported for them.
    pub fn in_inventory(entries: &[InventoryEntry], config: &ServerConfig) -> Self {
        let mut found = Self::default();
        // A root that has only taken another's rules passes none on, or they would outlast that other root.
        let protected =
            entries.iter().filter(|entry| entry.rules_root.id == entry.root && entry.rules(config).is_protected());
        for (entry, state) in
            protected.filter(|entry| entry.is_on_default_branch).filter_map(|entry| Some((entry, entry.state_key()?)))
        {
            found.by_state.entry(state.clone()).or_default().push(entry.rules_root.clone());
        }
        found
    }
}

/// Gives `root` the rules of a protected root if it points at that root's state, or may be that root under another name
/// or with other values. `protected` has one item for each trusted tree, and the first match wins.
pub fn with_protected_alias(root: Root, protected: &[Arc<ProtectedRoots>]) -> Root {
    let own = RulesRoot::of(&root.id, &root.setup.workflow);
    let by_state = protected.iter().filter_map(|roots| roots.by_state.get(root.state_key()?)).flatten();
    let by_name = protected.iter().flat_map(|roots| &roots.by_name).filter(|named| named.may_be(&root.id));
    let owners: Vec<_> = by_name.map(|named| &named.rules_root).chain(by_state).collect();
    let is_protected_itself =
        owners.iter().any(|owner| owner.id == own.id && (owner.is_only_an_id() || **owner == own));
    let protected_alias = if is_protected_itself { None } else { owners.first().map(|owner| (*owner).clone()) };
    Root { protected_alias, ..root }
}

/// What the default branch says about the directory and workspace of one root.
pub struct TrustedSettings<'a> {
    pub atlantis_yaml: &'a AtlantisYaml,
    /// The default branch's projects in that directory and workspace.
    pub projects: Vec<&'a Project>,
    /// The subset of `projects` that the pull request no longer lists.
    pub unlisted_projects: Vec<&'a Project>,
    /// The setup of each root of the default branch that this root may be, under the same name or another.
    pub setups: Vec<RootSetup>,
    /// Whether the default branch has a root in that directory, in any workspace.
    pub has_dir: bool,
    /// Whether this is a project of the default branch that the pull request no longer has as a root.
    pub is_unlisted: bool,
    /// Whether the pull request targets the default branch, whose code a removed root is then planned with.
    pub base_is_default: bool,
}

impl TrustedSettings<'_> {
    /// Replaces the settings of `root` that a pull request may not choose: the policy checks of every root, and the
    /// workflow of a protected root, which also keeps its requirements. The resulting setup then counts as an input.
    ///
    /// `trusted_inputs` digests the planned tree's version of the files that the default branch has the root read.
    pub fn enforce(
        &self,
        mut root: Root,
        config: &ServerConfig,
        repo: &Repo,
        trusted_inputs: impl FnOnce() -> Digest,
    ) -> Result<Root, Unplannable> {
        let is_removed = root.change == RootChange::Removed;
        let is_trusted_already = is_removed && self.base_is_default;
        if (self.is_unlisted || config.rules(repo, &root).is_protected()) && !is_trusted_already {
            let workflow = self.workflow_for(&root)?;
            if workflow != root.setup.workflow {
                // The code was evaluated with the pull request's workflow, and the trusted one may name other files.
                root.inputs = Digest::of([root.inputs.as_str(), trusted_inputs().as_str()]);
                root.input_scope = InputScope::Open;
                root.init_cache_key = None;
            }
            root.setup.workflow = workflow;
            root.setup.own_workflow = None;
            root.requirements =
                self.projects.iter().fold(root.requirements, |all, project| all.and(&project.requirements));
        }
        if config.policies.enabled {
            self.enforce_policy_checks(&mut root.setup);
        }
        if !is_removed {
            // `needs_hooks` depends on the command, since an apply can have hooks of its own.
            let setup = RootSetup { needs_hooks: false, ..root.setup.clone() };
            root.inputs = Digest::of([root.inputs.as_str(), &serde_json::to_string(&setup).unwrap_or_default()]);
        }
        Ok(root)
    }

    /// A protected root's workflow comes from the default branch or from the server.
    fn workflow_for(&self, root: &Root) -> Result<Arc<Workflow>, Unplannable> {
        let same = self.projects.iter().find(|project| project.id == root.id);
        // If exactly one project has left the list, this root is taken to be that project under a new name.
        let renamed = if let [project] = &self.unlisted_projects[..] { Some(project) } else { None };
        if let Some(project) = same.or(renamed) {
            return Ok(project.setup.workflow.clone());
        }
        let Some(name) = &root.setup.own_workflow else { return Ok(root.setup.workflow.clone()) };
        let reviewed = self.atlantis_yaml.workflows.get(name).cloned();
        reviewed.ok_or_else(|| Unplannable::UnreviewedWorkflow { root: root.id.clone(), workflow: name.clone() })
    }

    /// The default branch decides whether and how policies check a root. A new project gets the server's settings.
    fn enforce_policy_checks(&self, setup: &mut RootSetup) {
        let strictness = |setup: &&RootSetup| {
            (setup.policy_check.is_on != Some(false), setup.policy_check.is_on, setup.policy_check.is_custom)
        };
        let trusted = self.setups.iter().max_by_key(strictness).unwrap_or(&self.atlantis_yaml.setup);
        let is_new_with_server_workflow = setup.own_workflow.is_none() && !self.has_dir;
        setup.policy_check = trusted.policy_check;
        if !is_new_with_server_workflow && setup.workflow.policy_check != trusted.workflow.policy_check {
            Arc::make_mut(&mut setup.workflow).policy_check = trusted.workflow.policy_check.clone();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{samples, terraform::PolicyCheckSettings};

    /// Parses `dir` or `name: dir`.
    fn id(text: &str) -> RootId {
        let (name, dir) = text.split_once(": ").map_or((None, text), |(name, dir)| (Some(name.to_owned()), dir));
        RootId { name, ..samples::root_id(dir) }
    }

    #[test]
    fn a_root_that_may_have_a_protected_state_takes_the_rules_of_its_owner() {
        let trusted = [("live/prod/app", Some("prod")), ("live/dev/app", Some("dev")), ("prod: db", None)];
        let trusted = trusted.map(|(root, state)| TrustedRoot {
            rules_root: id(root).into(),
            state: state.map(samples::state),
            in_other_workspaces: Vec::new(),
            roots_in_dir: vec![id(root), id("dev: db")],
        });
        let protected = [ProtectedRoots::among(trusted, &samples::config(), &samples::pull_id(1).repo).into()];
        for (name, state, alias) in [
            ("live/prod/app", "prod", None),
            ("tools/copy", "prod", Some("live/prod/app")),
            ("tools/copy", "dev", None),
            ("prod: db", "other", None),
            ("renamed: db", "other", Some("prod: db")),
            ("dev: db", "other", None),
        ] {
            let root = Root { id: id(name), ..samples::root(state) };
            let found = with_protected_alias(root, &protected).protected_alias;
            assert_eq!(found, alias.map(|alias| id(alias).into()), "{name} with the state {state}");
        }
    }

    #[test]
    fn a_protected_root_is_run_as_the_default_branch_says() {
        let mut config = samples::config();
        config.policies.enabled = true;
        let atlantis_yaml = AtlantisYaml::default();
        let edited = RootSetup {
            workflow: Workflow { apply: Vec::new(), ..Workflow::default() }.into(),
            own_workflow: Some("edited".to_owned()),
            policy_check: PolicyCheckSettings { is_on: Some(false), is_custom: None },
            ..RootSetup::default()
        };
        for (name, listed, expected) in [
            ("live/dev/app", Some("live/dev/app"), "the pull request's workflow"),
            ("live/prod/app", Some("live/prod/app"), "the default branch's workflow"),
            ("new: live/prod/app", Some("old: live/prod/app"), "the default branch's workflow"),
            ("live/prod/app", None, "refused"),
        ] {
            let project = listed.map(|listed| Project {
                id: id(listed),
                setup: RootSetup::default(),
                autoplan: true,
                when_modified: None,
                requirements: Default::default(),
                order: 0,
                depends_on: Vec::new(),
            });
            let settings = TrustedSettings {
                is_unlisted: false,
                atlantis_yaml: &atlantis_yaml,
                projects: project.iter().collect(),
                unlisted_projects: project.iter().filter(|project| project.id != id(name)).collect(),
                setups: Vec::new(),
                has_dir: listed.is_some(),
                base_is_default: true,
            };
            let root = Root { id: id(name), setup: edited.clone(), ..samples::root("state") };
            let found = match settings.enforce(root, &config, &samples::pull_id(1).repo, || Digest::of(["files"])) {
                Ok(root) if root.setup.policy_check.is_on == Some(false) => "no policy checks",
                Ok(root) if root.setup.workflow == edited.workflow => "the pull request's workflow",
                Ok(_) => "the default branch's workflow",
                Err(_) => "refused",
            };
            assert_eq!(found, expected, "{name}");
        }
    }
}
