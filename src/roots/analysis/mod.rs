//! Going through all of one root's code with the evaluator, to learn what it reads and where its state is.

mod arguments;
mod backend;
mod blocks;
mod declarations;
mod mocks;
mod module;
mod run;
mod stack;
mod terragrunt;
mod unit;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    sync::Arc,
};

use self::{module::Code, run::Run};
use super::{
    eval::{ANY_WORKSPACE, Evaluator, Files, Inputs, Observations, UNKNOWN, Value},
    reader::Reader,
};
use crate::domain::{
    base::RepoPath,
    terraform::{Backend, RootId, Variables, Workflow},
};

pub use self::{
    backend::{RemoteState, in_workspace},
    stack::{STACK_FILE, Stack, StackUnit},
    unit::{UNIT_FILES, Unit},
};

/// All that an analysis depends on, beside the tree and the server's variables.
#[derive(Clone, PartialEq)]
pub struct Subject {
    pub root: RootId,
    /// If true, the analysis holds for any workspace, and the root's own means nothing.
    pub is_for_any_workspace: bool,
    pub workflow: Arc<Workflow>,
    pub stack_unit: Option<StackUnit>,
}

pub struct Analysis {
    pub subject: Subject,
    pub inputs: Inputs,
    /// `None` if only the engine can tell.
    pub backend: Option<Backend>,
    /// The workspace that the engine gets, where [`ANY_WORKSPACE`] stands for the root's own. `None` if a program
    /// chooses it.
    pub workspace: Option<String>,
    pub remote_states: Vec<RemoteState>,
    /// Set if the root is a Terragrunt unit.
    pub unit: Option<Unit>,
    /// Whether `init` reads nothing but the root's `backend` block and its local modules.
    pub has_a_plain_init: bool,
    /// Whether a variable has neither a default nor a value.
    pub lacks_values: bool,
    pub depends_on_the_workspace: bool,
    observations: Observations,
}

/// What the modules of one root share while they are evaluated, and what they find beside its inputs.
struct Shared<'a> {
    run: &'a Run<'a>,
    /// Where the engine runs. Terragrunt runs it in a copy of the unit's source, with the unit's own files laid over.
    dirs: Vec<RepoPath>,
    /// The `TF_WORKSPACE` that a unit's `extra_arguments` set.
    workspace_of_the_unit: Option<Value>,
    backend: RefCell<Option<(String, Value)>>,
    remote_states: RefCell<Vec<RemoteState>>,
    /// The name of a `terraform_remote_state`, and an output that is read from it.
    outputs_read: RefCell<BTreeSet<(String, String)>>,
    has_remote_modules: Cell<bool>,
    lacks_values: Cell<bool>,
}

impl Shared<'_> {
    /// `terraform.workspace`. Where a variable overrides the root's own, the files of both count.
    fn workspace(&self) -> Value {
        let own = Value::text(self.run.workspace());
        let set = self.workspace_of_the_unit.clone().or_else(|| self.run.variable("TF_WORKSPACE").map(Value::text));
        set.map_or(own.clone(), |set| set.beside([own]))
    }
}

impl Analysis {
    pub fn of(subject: Subject, server: &Variables, reader: &Reader<'_>) -> Self {
        let evaluator = &mut Evaluator::new(Files::new(reader), subject.root.dir.clone());
        let run = Run::of(&subject, server, evaluator);
        let mut config = unit::read(&subject, &run, evaluator);
        let code = match &mut config {
            Some(config) => config.code(evaluator),
            None => Code::in_dirs(std::slice::from_ref(&subject.root.dir), evaluator),
        };
        let shared = Shared {
            run: &run,
            dirs: code.starts_of_paths(),
            workspace_of_the_unit: config.as_ref().and_then(|config| config.extra_arguments().workspace),
            backend: RefCell::default(),
            remote_states: RefCell::default(),
            outputs_read: RefCell::default(),
            has_remote_modules: Cell::new(false),
            lacks_values: Cell::new(false),
        };
        let arguments = arguments::Arguments::of(&run, config.as_ref(), &code, evaluator);
        module::evaluate_root(&code, &arguments.values, &shared, evaluator);

        let declared = shared.backend.take();
        let has_a_plain_init = config.is_none()
            && declared.is_some()
            && arguments.backend_config.is_empty()
            && !shared.has_remote_modules.get();
        let backend = match (config.as_ref().and_then(unit::Config::remote_state), declared) {
            (Some((kind, settings)), _) => backend::of(&kind, &settings),
            (None, Some((kind, settings))) => backend::configured(&kind, settings, &arguments.backend_config),
            (None, None) => (config.is_none() && code.is_complete()).then(Backend::default),
        };
        let workspace = match (&shared.workspace_of_the_unit, run.workspace_of_the_steps()) {
            (Some(set), _) => set.partial_text().map(|name| name.to_string()),
            (None, set) => Some(set.unwrap_or(ANY_WORKSPACE).to_owned()),
        };
        let outputs_read = shared.outputs_read.take();
        let remote_states = shared.remote_states.take().into_iter().map(|state| state.with_outputs(&outputs_read));
        let (remote_states, lacks_values) = (remote_states.collect(), shared.lacks_values.get());
        let (unit, depends_on_the_workspace) =
            (config.map(|config| config.unit(evaluator)), run.has_told_the_workspace());
        Self {
            inputs: std::mem::take(&mut evaluator.inputs),
            observations: evaluator.files.observations(),
            subject,
            backend,
            workspace: workspace.filter(|name| !name.contains(UNKNOWN)),
            remote_states,
            unit,
            has_a_plain_init,
            lacks_values,
            depends_on_the_workspace,
        }
    }

    /// Whether analysing `subject` in the reader's tree would give the same again.
    pub fn holds_for(&self, subject: &Subject, reader: &Reader<'_>) -> bool {
        self.subject == *subject && self.observations.hold_for(reader)
    }
}
