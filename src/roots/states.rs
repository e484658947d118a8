//! The state that a root writes and those that it reads, as far as its code tells.

use std::{collections::BTreeMap, io};

use super::{
    Index, Reader,
    modules::{Module, Modules},
    term::{Scope, Term, Terms},
};
use crate::domain::{
    path::RepoPath,
    root::{RootId, Workspace},
    state::{Backend, Setting, StateHome, StateKey, Variables},
    tree::Tree,
};

/// What the server adds to the code.
#[derive(Clone, Default)]
pub struct Surroundings {
    variables: Variables,
    /// Each `-backend-config`: a `name=value`, or a file's path from the root.
    backend_config: Vec<String>,
    /// The `TF_VAR_*`.
    inputs: Terms,
}

/// The files of values that the roots load, by path.
pub type ValueFiles = BTreeMap<RepoPath, Terms>;

impl Surroundings {
    pub fn new(variables: Variables) -> Self {
        let init_args = variables.get("TF_CLI_ARGS_init").and_then(|args| shlex::split(args)).unwrap_or_default();
        let inputs = variables
            .iter()
            .filter_map(|(name, value)| Some((name.strip_prefix("TF_VAR_")?.to_owned(), Term::Text(value.clone()))));
        Self { backend_config: backend_config(&init_args), inputs: inputs.collect(), variables }
    }

    pub(super) fn backend_files(&self, root: &RepoPath) -> impl Iterator<Item = RepoPath> {
        self.backend_config.iter().filter(|given| !given.contains('=')).filter_map(|file| root.join(file))
    }

    pub(super) fn read_value_files(
        &self,
        tree: &Tree,
        modules: &Modules,
        reader: &mut Reader<'_>,
    ) -> io::Result<ValueFiles> {
        let mut files = ValueFiles::new();
        for (dir, module) in modules.iter().filter(|(_, module)| module.declarations.backend.is_some()) {
            for path in variable_files(dir, module).cloned().chain(self.backend_files(dir)) {
                files.insert(path.clone(), modules.facts(tree, &path, reader)?.values.clone());
            }
        }
        Ok(files)
    }
}

fn backend_config(init_args: &[String]) -> Vec<String> {
    let mut words = init_args.iter();
    let mut found = Vec::new();
    while let Some(word) = words.next() {
        match word.trim_start_matches('-').strip_prefix("backend-config") {
            Some("") => found.extend(words.next().cloned()),
            Some(rest) => found.extend(rest.strip_prefix('=').map(str::to_owned)),
            None => {}
        }
    }
    found
}

/// Those that the engine loads by itself, in the order in which they override each other.
fn variable_files<'a>(dir: &'a RepoPath, module: &'a Module) -> impl DoubleEndedIterator<Item = &'a RepoPath> {
    let named = move |is_one: fn(&str) -> bool| {
        module.files.iter().filter(move |file| {
            is_one(file.file_name().trim_end_matches(".json")) && file.parent().as_ref() == Some(dir)
        })
    };
    named(|name| name == "terraform.tfvars").chain(named(|name| name.ends_with(".auto.tfvars")))
}

impl Index {
    /// `None` if only the engine can tell.
    pub(super) fn state(&self, root: &RootId) -> Option<StateHome> {
        let module = self.modules.get(&root.dir)?;
        let Some((kind, settings)) = &module.declarations.backend else { return Some(StateHome::Checkout) };
        let scope = self.scope(root, module);
        let mut settings = scope.flatten(settings);
        for given in &self.surroundings.backend_config {
            match given.split_once('=') {
                Some((name, value)) => _ = settings.insert(name.to_owned(), Setting::Text(value.to_owned())),
                None => settings.extend(scope.flatten(self.value_files.get(&root.dir.join(given)?)?)),
            }
        }
        Backend { kind: kind.clone(), settings }.home(&root.workspace, &self.surroundings.variables)
    }

    pub(super) fn states_read(&self, root: &RootId) -> Vec<StateKey> {
        let mut states = Vec::new();
        for (dir, module) in self.modules.reached_from(&root.dir) {
            // A called module's variables come from its caller, so only its literal settings are known.
            let own = Scope { variables: Vec::new(), locals: &module.declarations.locals, workspace: &root.workspace };
            let scope = if *dir == root.dir { self.scope(root, module) } else { own };
            states.extend(
                module.declarations.remote_states.iter().filter_map(|arguments| self.remote_state(arguments, &scope)),
            );
        }
        states.sort();
        states.dedup();
        states
    }

    fn remote_state<'a>(&self, arguments: &'a Terms, scope: &Scope<'a>) -> Option<StateKey> {
        let settings = arguments.get("config").map_or(Some(BTreeMap::new()), |config| scope.settings(config))?;
        let workspace =
            arguments.get("workspace").map_or(Some(Workspace::default()), |name| scope.text(name)?.parse().ok())?;
        let backend = Backend { kind: scope.text(arguments.get("backend")?)?, settings };
        backend.home(&workspace, &self.surroundings.variables)?.key().cloned()
    }

    fn scope<'a>(&'a self, root: &'a RootId, module: &'a Module) -> Scope<'a> {
        let files = variable_files(&root.dir, module).rev().filter_map(|file| self.value_files.get(file));
        let variables = files.chain([&self.surroundings.inputs, &module.declarations.defaults]).collect();
        Scope { variables, locals: &module.declarations.locals, workspace: &root.workspace }
    }
}
