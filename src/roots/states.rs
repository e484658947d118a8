//! The state that a root writes and those that it reads, as far as its code tells.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::Arc,
};

use super::{
    Index, Reader,
    facts::{Straying, Values},
    modules::Module,
    term::{Scope, Term, Terms},
};
use crate::domain::{
    path::RepoPath,
    root::{RootId, Workspace},
    state::{Backend, Setting, StateHome, StateKey, Variables},
    tree::File,
    workflow::{EngineStep, expand, flag_values},
};

/// What the server adds to the code.
#[derive(Clone, Default)]
pub struct Surroundings {
    pub(super) variables: Variables,
    /// Each `-backend-config`: a `name=value`, or a file's path from the root.
    backend_config: Vec<String>,
    /// The `TF_VAR_*`.
    inputs: Terms,
}

/// The files of values that the roots load, by path.
pub type ValueFiles = BTreeMap<RepoPath, ValueFile>;

pub struct ValueFile {
    values: Arc<Values>,
    pub straying: Straying,
}

impl Surroundings {
    pub fn new(variables: Variables) -> Self {
        let init_args = variables.get("TF_CLI_ARGS_init").and_then(|args| shlex::split(args)).unwrap_or_default();
        let inputs = variables
            .iter()
            .filter_map(|(name, value)| Some((name.strip_prefix("TF_VAR_")?.to_owned(), Term::Text(value.clone()))));
        Self { backend_config: flag_values(&init_args, "backend-config"), inputs: inputs.collect(), variables }
    }
}

impl Index {
    pub(super) fn read_value_files(&self, reader: &mut Reader<'_>) -> io::Result<ValueFiles> {
        let mut files = ValueFiles::new();
        for root in &self.roots {
            for path in self.variable_files(root).into_iter().chain(self.backend_files(root)) {
                if let Some(File { blob, .. }) = self.links.open(&self.tree, &path) {
                    let (values, straying) =
                        (reader.values(&path, blob)?, reader.facts(&path, blob)?.declarations.straying);
                    files.insert(path, ValueFile { values, straying });
                }
            }
        }
        Ok(files)
    }

    /// The values of a flag in the root's workflow. `None` for one that takes a variable from elsewhere.
    fn workflow_values(&self, root: &RootId, step: EngineStep, flag: &str) -> impl Iterator<Item = Option<String>> {
        let value = move |name: &str| match name {
            "WORKSPACE" => Some(root.workspace.to_string()),
            "REPO_REL_DIR" => Some(root.dir.to_string()),
            "PROJECT_NAME" => Some(root.name.clone().unwrap_or_default()),
            _ => self.surroundings.variables.get(name).cloned(),
        };
        self.configured_recipe(root).workflow.values_of(step, flag).into_iter().map(move |text| expand(&text, value))
    }

    pub(super) fn backend_config(&self, root: &RootId) -> impl Iterator<Item = Option<String>> {
        self.surroundings.backend_config.iter().cloned().map(Some).chain(self.workflow_values(
            root,
            EngineStep::Init,
            "backend-config",
        ))
    }

    pub(super) fn backend_files(&self, root: &RootId) -> Vec<RepoPath> {
        self.backend_config(root)
            .flatten()
            .filter(|given| !given.contains('='))
            .filter_map(|file| root.dir.join(&file))
            .collect()
    }

    /// In the order in which they override each other.
    pub(super) fn variable_files(&self, root: &RootId) -> Vec<RepoPath> {
        let own = self.modules.get(&root.dir).into_iter().flat_map(|module| &module.files);
        let named = |is_one: fn(&str) -> bool| {
            own.clone().filter(move |file| {
                file.as_str().contains(".tfvars")
                    && is_one(file.file_name().trim_end_matches(".json"))
                    && file.folders().next() == Some(root.dir.as_str())
            })
        };
        let by_itself =
            named(|name| name == "terraform.tfvars").chain(named(|name| name.ends_with(".auto.tfvars"))).cloned();
        let given = [format!("env/{}.tfvars", root.workspace)]
            .into_iter()
            .chain(self.workflow_values(root, EngineStep::Plan, "var-file").flatten());
        by_itself.chain(given.filter_map(|file| root.dir.join(&file))).collect()
    }

    /// `None` if only the engine can tell.
    pub(super) fn state(&self, root: &RootId) -> Option<StateHome> {
        if let Some(unit) = self.units.get(&root.dir) {
            return unit.backend.as_ref()?.home(&root.workspace, &self.surroundings.variables);
        }
        let module = self.modules.get(&root.dir)?;
        let Some((kind, settings)) = module.declarations.backend.as_deref() else {
            return module.has_code.then_some(StateHome::Checkout);
        };
        let scope = self.scope(root, module);
        let mut settings = scope.flatten(settings);
        for given in self.backend_config(root) {
            let given = given?;
            match given.split_once('=') {
                Some((name, value)) => _ = settings.insert(name.to_owned(), Setting::Text(value.to_owned())),
                None => settings.extend(
                    self.value_files
                        .get(&root.dir.join(&given)?)
                        .map(|file| scope.flatten(&file.values.given))
                        .unwrap_or_default(),
                ),
            }
        }
        Backend { kind: kind.clone(), settings }.home(&root.workspace, &self.surroundings.variables)
    }

    pub(super) fn states_read(&self, root: &RootId) -> Vec<StateKey> {
        self.outputs_read(root).into_keys().collect()
    }

    pub(super) fn outputs_read(&self, root: &RootId) -> BTreeMap<StateKey, BTreeSet<String>> {
        let mut states: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (dir, module) in self
            .modules
            .reached_from(&root.dir)
            .into_iter()
            .filter(|(_, module)| !module.declarations.remote_states.is_empty())
        {
            // A called module's variables come from its caller, so only its literal settings are known.
            let own = Scope { variables: Vec::new(), locals: &module.values.locals, workspace: &root.workspace };
            let scope = if *dir == root.dir { self.scope(root, module) } else { own };
            for (name, arguments) in &module.declarations.remote_states {
                let outputs = module
                    .declarations
                    .outputs_read
                    .iter()
                    .filter(|(source, _)| source == name)
                    .map(|(_, output)| output.clone());
                self.remote_state(arguments, &scope)
                    .into_iter()
                    .for_each(|state| states.entry(state).or_default().extend(outputs.clone()));
            }
        }
        states
    }

    /// For each state, the roots that read it and the outputs that they name.
    pub(super) fn readers(&self) -> BTreeMap<StateKey, Vec<(RootId, BTreeSet<String>)>> {
        let mut readers: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for root in &self.roots {
            for (state, outputs) in self.outputs_read(root) {
                readers.entry(state).or_default().push((root.clone(), outputs));
            }
        }
        readers
    }

    fn remote_state<'a>(&self, arguments: &'a Terms, scope: &Scope<'a>) -> Option<StateKey> {
        let settings = arguments.get("config").map_or(Some(BTreeMap::new()), |config| scope.settings(config))?;
        let workspace =
            arguments.get("workspace").map_or(Some(Workspace::default()), |name| scope.text(name)?.parse().ok())?;
        let backend = Backend { kind: scope.text(arguments.get("backend")?)?, settings };
        backend.home(&workspace, &self.surroundings.variables)?.key().cloned()
    }

    pub(super) fn scope<'a>(&'a self, root: &'a RootId, module: &'a Module) -> Scope<'a> {
        let files = if module.declarations.need_values() { self.variable_files(root) } else { Vec::new() };
        let files = files.into_iter().rev().filter_map(|file| Some(&self.value_files.get(&file)?.values.given));
        let variables = files.chain([&self.surroundings.inputs, &module.values.defaults]).collect();
        Scope { variables, locals: &module.values.locals, workspace: &root.workspace }
    }
}
