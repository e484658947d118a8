//! The environments that `plangate init` proposes for a repository's roots.

use std::collections::{BTreeMap, BTreeSet};

use super::environment_of;
use crate::domain::{
    base::{EnvName, RepoPath},
    terraform::{RootId, RulesRoot, Workspace},
};

/// The environments that a change usually passes, from first to last.
const USUAL_ORDER: [&str; 9] = ["dev", "test", "testing", "qa", "stage", "uat", "preprod", "pre-prod", "prod"];
/// Names that the server does not take for environments by itself. `test` is not among them, because a folder of that
/// name usually holds a module's tests.
const FURTHER_NAMES: [&str; 7] = ["sandbox", "qa", "uat", "preprod", "pre-prod", "nonprod", "non-prod"];

pub struct ProposedEnvironment {
    pub name: EnvName,
    pub members: BTreeSet<Member>,
}

/// One item of an environment's `dirs`, `workspaces` or `projects`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Member {
    /// A directory with everything below it.
    Tree(RepoPath),
    Dir(RepoPath),
    Workspace(Workspace),
    Project(String),
}

/// The environments of `roots`, in the order that a change usually takes. No member of one matches a root of another.
pub fn propose_environments(roots: &[RulesRoot]) -> Vec<ProposedEnvironment> {
    let mut matched = BTreeMap::<_, BTreeSet<Option<EnvName>>>::new();
    for root in roots {
        let name = guess(root);
        for member in members_matching(root) {
            matched.entry(member.key()).or_default().insert(name.clone());
        }
    }
    let mut environments = BTreeMap::<EnvName, BTreeSet<Member>>::new();
    for (root, name) in roots.iter().filter_map(|root| Some((root, guess(root)?))) {
        let fits = |member: &Member| member.may_stand_for(&name) && matched[&member.key()].len() == 1;
        // A root that no member can single out needs none, because the server then goes by the root's names.
        let member = members_matching(root).find(fits);
        environments.entry(name).or_default().extend(member);
    }
    let mut proposed: Vec<_> =
        environments.into_iter().map(|(name, members)| ProposedEnvironment { name, members }).collect();
    proposed.sort_by_key(|environment| usual_place(&environment.name));
    proposed
}

/// Those of `proposed` that have a usual place. Others, such as `sandbox` or a region, wait for nothing.
pub fn usual_order(proposed: &[ProposedEnvironment]) -> Vec<EnvName> {
    proposed.iter().map(|environment| environment.name.clone()).filter(|name| usual_place(name).is_some()).collect()
}

fn usual_place(name: &EnvName) -> Option<usize> {
    USUAL_ORDER.iter().position(|usual| *usual == name.key())
}

fn guess(root: &RulesRoot) -> Option<EnvName> {
    let by_a_further_name = || {
        let workspaces = root.workspaces().map(Workspace::as_str);
        let mut names = root.id.name.as_deref().into_iter().chain(workspaces).chain(root.id.dir.segments());
        names.find(|name| FURTHER_NAMES.contains(&name.to_lowercase().as_str()))?.parse().ok()
    };
    environment_of(root, &[]).map(|environment| environment.name.clone()).or_else(by_a_further_name)
}

/// The members that match `root`, with the widest first.
fn members_matching(root: &RulesRoot) -> impl Iterator<Item = Member> {
    let trees: Vec<_> = root.id.dir.clone().ancestors().map(Member::Tree).collect();
    (trees.into_iter().rev())
        .chain(root.workspaces().cloned().map(Member::Workspace))
        .chain(root.id.name.clone().map(Member::Project))
        .chain([Member::Dir(root.id.dir.clone())])
}

impl Member {
    /// Equal for members that match the same roots, since the server ignores their letter case.
    fn key(&self) -> (&'static str, String) {
        let (kind, text) = match self {
            Self::Tree(dir) => ("tree", dir.as_str()),
            Self::Dir(dir) => ("dir", dir.as_str()),
            Self::Workspace(workspace) => ("workspace", workspace.as_str()),
            Self::Project(name) => ("project", name.as_str()),
        };
        (kind, text.to_lowercase())
    }

    /// A tree or a workspace also matches roots that are added later, so its own name must suggest the environment.
    fn may_stand_for(&self, name: &EnvName) -> bool {
        let alone = match self {
            Self::Tree(dir) => RootId::at(dir.clone()),
            Self::Workspace(workspace) => RootId { workspace: workspace.clone(), ..RootId::at(RepoPath::top()) },
            Self::Dir(_) | Self::Project(_) => return true,
        };
        guess(&alone.into()).as_ref() == Some(name)
    }
}
