//! Which roots a tree has, what each reads, and which of them a change affects. Nothing here runs any code.

mod changes;
mod confinement;
mod facts;
mod json;
mod layers;
mod links;
mod modules;
mod named_paths;
mod projects;
mod protected;
mod reader;
mod recipes;
mod states;
mod survey;
mod term;
mod terragrunt;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, OnceLock},
};

use self::{
    links::Links,
    modules::{Module, Modules},
    recipes::VersionFiles,
    states::ValueFiles,
    terragrunt::Units,
};
pub use self::{
    protected::Protected,
    reader::{Parsed, Reader, SIZE_LIMIT},
    states::Surroundings,
    survey::Trees,
};
use crate::domain::{
    args::PlanArgs,
    manifest::{Manifest, Project},
    path::RepoPath,
    plan::Digest,
    root::{Fate, Root, RootId, Source, Workspace},
    selector::Selector,
    state::StateKey,
    tree::Tree,
};

/// Code in these folders is there to be called or tested, not applied.
const LIBRARY_FOLDERS: [&str; 8] =
    ["modules", "module", "examples", "example", "test", "tests", "testdata", "fixtures"];

/// The Terraform code of one tree.
pub struct Index {
    tree: Arc<Tree>,
    links: Links,
    modules: Modules,
    units: Units,
    manifest: Manifest,
    projects: BTreeMap<RootId, Project>,
    /// The directories that look like roots, listed or not.
    root_dirs: BTreeSet<RepoPath>,
    roots: BTreeSet<RootId>,
    surroundings: Arc<Surroundings>,
    value_files: ValueFiles,
    version_files: VersionFiles,
    /// Of the files that any root may read.
    common_files: OnceLock<Digest>,
    writers: OnceLock<Writers>,
    /// By the workspaces that were searched.
    protected: Mutex<BTreeMap<BTreeSet<Workspace>, Arc<Writers>>>,
}

/// The roots that have each state.
type Writers = BTreeMap<StateKey, Vec<RootId>>;

/// An index, with one of the commits that have its tree.
#[derive(Clone)]
pub struct Snapshot {
    pub source: Source,
    pub index: Arc<Index>,
}

impl std::ops::Deref for Snapshot {
    type Target = Index;

    fn deref(&self) -> &Index {
        &self.index
    }
}

impl Index {
    pub fn build(
        tree: Arc<Tree>,
        manifest: Manifest,
        surroundings: Arc<Surroundings>,
        reader: &mut Reader<'_>,
    ) -> std::io::Result<Self> {
        let links = Links::read(&tree, reader)?;
        let projects = projects::present(&manifest, &tree, &links);
        let units = terragrunt::read(&tree, &links, &surroundings.variables, reader)?;
        let modules = Modules::read(&tree, &links, projects.keys().map(|id| &id.dir), &units, reader)?;
        let version_files = recipes::read_version_files(&tree, &links, reader)?;

        let (listed, found): (BTreeSet<_>, _) =
            (projects.keys().map(|id| &id.dir).collect(), root_dirs(&modules, &units));
        let discovered =
            found.difference(&listed).map(|dir| RootId::at((*dir).clone())).filter(|id| manifest.discovers(id));
        let roots = discovered.chain(projects.keys().cloned()).collect();
        let root_dirs = found.union(&listed).map(|dir| (*dir).clone()).collect();
        let value_files = ValueFiles::new();
        let mut index = Self {
            tree,
            links,
            modules,
            units,
            manifest,
            projects,
            root_dirs,
            roots,
            surroundings,
            value_files,
            version_files,
            common_files: OnceLock::new(),
            writers: OnceLock::new(),
            protected: Mutex::default(),
        };
        index.value_files = index.read_value_files(reader)?;
        Ok(index)
    }

    /// In any workspace, and under any name.
    fn roots_in(&self, dir: &RepoPath) -> impl Iterator<Item = &RootId> + use<'_> {
        let first = RootId { dir: dir.clone(), workspace: Workspace::first(), name: None };
        self.roots.range(first.clone()..).take_while(move |root| root.dir == first.dir)
    }

    fn projects_in(&self, dir: &RepoPath) -> impl Iterator<Item = &Project> + use<'_> {
        self.roots_in(dir).filter_map(|root| self.projects.get(root))
    }

    /// What stands for another tree's root here, where it may have another name or none.
    fn in_place_of(&self, other: &RootId) -> Vec<RootId> {
        let alike: Vec<_> =
            self.roots_in(&other.dir).filter(|root| root.workspace == other.workspace).cloned().collect();
        match alike.len() {
            0 => self.has_root(other).then(|| other.clone()).into_iter().collect(),
            _ if alike.contains(other) => vec![other.clone()],
            _ => alike,
        }
    }

    /// The roots that `asked` names beside the `affected` ones: another directory, or another workspace of theirs.
    fn named_by(&self, asked: &Selector, affected: &BTreeSet<RootId>) -> BTreeSet<RootId> {
        let dirs: Vec<&RepoPath> = match (&asked.project, &asked.dir) {
            (Some(_), _) => Vec::new(),
            (None, Some(dirs)) if dirs.is_pattern() => {
                self.roots.iter().map(|id| &id.dir).filter(|dir| dirs.matches(dir)).collect()
            }
            (None, Some(dir)) => vec![&dir.typed],
            (None, None) => affected.iter().map(|id| &id.dir).filter(|_| asked.workspace.is_some()).collect(),
        };
        let unlisted =
            dirs.into_iter().filter(|dir| self.projects_in(dir).next().is_none() && self.manifest.admits_unlisted(dir));
        let unlisted = unlisted
            .map(|dir| RootId { workspace: asked.workspace.clone().unwrap_or_default(), ..RootId::at(dir.clone()) });
        let listed = self.projects.keys().filter(|id| asked.has_dir_or_project() && asked.fits(id)).cloned();
        listed.chain(unlisted).filter(|id| !affected.contains(id)).collect()
    }

    fn digest_of<'a>(&self, files: impl IntoIterator<Item = &'a RepoPath>) -> Digest {
        let files = files.into_iter().filter_map(|path| self.tree.0.get_key_value(path));
        Digest::of(files.map(|(path, file)| format!("{path}\0{:?}\0{}", file.kind, file.blob.0)))
    }

    /// In any workspace.
    fn has_root(&self, root: &RootId) -> bool {
        self.root_dirs.contains(&root.dir)
    }
}

impl Snapshot {
    /// Any directory with code in it can be planned, when someone names it.
    pub fn root(&self, id: &RootId, args: &PlanArgs) -> Option<Root> {
        // A directory that is listed, but not under this name or workspace, must not shed its project's rules.
        let is_open = self.projects.contains_key(id) || self.projects_in(&id.dir).next().is_none();
        is_open.then(|| self.root_listed_or_not(id, args))?
    }

    fn root_listed_or_not(&self, id: &RootId, args: &PlanArgs) -> Option<Root> {
        self.modules.get(&id.dir)?;
        let project = self.projects.get(id);
        let mut read = self.reads(id);
        read.extend(args.files().filter_map(|file| id.dir.join(file)).flat_map(|file| self.files_at(&file)));
        let patterns = project.and_then(|project| project.when_modified.as_deref()).unwrap_or_default();
        read.extend(projects::selected(patterns, |dir| self.tree.under(dir)));
        let recipe = self.recipe(id, &read);
        Some(Root {
            confinement: self.confinement(id, &recipe, &read).filter(|_| args.in_full().is_empty()),
            id: id.clone(),
            source: self.source.clone(),
            inputs: self.digest_of(read.iter().copied()),
            fate: Fate::Changed,
            state: self.state(id),
            twin: None,
            reads: self.states_read(id),
            readers: Vec::new(),
            below: BTreeSet::new(),
            order: project.map_or(0, |project| project.order),
            fed_by: self.units.get(&id.dir).into_iter().flat_map(|unit| unit.fed_by.keys().cloned()).collect(),
            recipe,
            requirements: project.map(|project| project.requirements.clone()).unwrap_or_default(),
        })
    }
}

fn root_dirs<'a>(modules: &'a Modules, units: &Units) -> BTreeSet<&'a RepoPath> {
    let used: BTreeSet<_> = modules.iter().flat_map(|(_, module)| module.calls.iter().chain(&module.borrows)).collect();
    // A unit's module often has an empty backend for Terragrunt to fill in.
    let sources: BTreeSet<_> = units.values().filter_map(|unit| unit.source.as_ref()).collect();
    let is_root = |(dir, module): &(&RepoPath, &Module)| {
        let in_library =
            dir.segments().any(|name| LIBRARY_FOLDERS.iter().any(|folder| folder.eq_ignore_ascii_case(name)));
        let has_a_state = module.declarations.backend.is_some() && !sources.contains(dir);
        units.contains_key(*dir) || has_a_state || !(used.contains(dir) || in_library)
    };
    modules.iter().filter(is_root).map(|(dir, _)| dir).collect()
}

#[cfg(test)]
mod tests;
