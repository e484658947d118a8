//! Evaluates all of one root's code, to learn which files it reads and where its state is.

mod arguments;
mod backend;
mod blocks;
mod declarations;
mod engine_inputs;
mod mocks;
mod module;
mod stack;
mod terragrunt;
mod unit;

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use self::{engine_inputs::EngineInputs, module::Code};
use super::{
    eval::{ANY_WORKSPACE, Evaluator, Files, Fingerprints, Inputs, UNKNOWN, Value},
    reader::Reader,
};
use crate::domain::{
    base::RepoPath,
    terraform::{Backend, OutputNames, RootId, Variables, Workflow},
};

pub use self::{
    backend::{RemoteState, in_workspace},
    stack::{STACK_FILE, Stack, StackUnit},
    unit::{UNIT_FILES, Unit},
};

/// Everything that an analysis depends on, apart from the tree and the server's variables.
#[derive(Clone, PartialEq)]
pub struct Target {
    pub root: RootId,
    /// If true, the analysis is valid for any workspace, and the workspace in `root` is ignored.
    pub is_for_any_workspace: bool,
    pub workflow: Arc<Workflow>,
    pub stack_unit: Option<StackUnit>,
}

pub struct Analysis {
    pub target: Target,
    pub inputs: Inputs,
    /// The root's backend, or `None` if only the engine can tell.
    pub backend: Option<Backend>,
    /// The workspace that the engine gets, where [`ANY_WORKSPACE`] stands for the root's own. `None` if a program
    /// chooses it.
    pub workspace: Option<String>,
    pub remote_states: Vec<RemoteState>,
    pub parameters: ParameterNames,
    /// Set if the root is a Terragrunt unit.
    pub unit: Option<Unit>,
    /// Whether `init` reads nothing but the root's `backend` block and its local modules.
    pub has_plain_init: bool,
    /// Whether a variable has neither a default nor a value.
    pub lacks_values: bool,
    pub depends_on_workspace: bool,
    fingerprints: Fingerprints,
}

/// The names of the SSM parameters that a root reads and writes. [`ANY_WORKSPACE`] stands for the root's workspace.
#[derive(Default)]
pub struct ParameterNames {
    pub read: BTreeSet<String>,
    pub written: BTreeSet<String>,
}

/// The state that the modules of one root share while they are evaluated, and what they find apart from inputs.
struct RootEvaluation<'a> {
    engine_inputs: &'a EngineInputs<'a>,
    /// The directories where the engine runs. Terragrunt runs it in a copy of the unit's source, with the unit's own
    /// files on top.
    dirs: Vec<RepoPath>,
    /// The `TF_WORKSPACE` that a unit's `extra_arguments` set.
    unit_workspace: Option<Value>,
    backend: RefCell<Option<(String, Value)>>,
    remote_states: RefCell<Vec<RemoteState>>,
    /// The outputs that are read from each `terraform_remote_state`, by its name.
    outputs_read: RefCell<BTreeMap<String, OutputNames>>,
    parameters: RefCell<ParameterNames>,
    has_remote_modules: Cell<bool>,
    lacks_values: Cell<bool>,
}

impl RootEvaluation<'_> {
    /// The value of `terraform.workspace`. If a variable overrides the root's workspace, the files of both are inputs.
    fn workspace(&self) -> Value {
        let own = Value::text(self.engine_inputs.workspace());
        let set = self.unit_workspace.clone().or_else(|| self.engine_inputs.variable("TF_WORKSPACE").map(Value::text));
        set.map_or(own.clone(), |set| set.with_untaken([own]))
    }
}

impl Analysis {
    pub fn of(target: Target, server: &Variables, reader: &Reader<'_>) -> Self {
        let evaluator = &mut Evaluator::new(Files::new(reader), target.root.dir.clone());
        let engine_inputs = EngineInputs::of(&target, server, evaluator);
        let mut config = unit::read(&target, &engine_inputs, evaluator);
        let code = match &mut config {
            Some(config) => config.code(evaluator),
            None => Code::in_dirs(std::slice::from_ref(&target.root.dir), evaluator),
        };
        let shared = RootEvaluation {
            engine_inputs: &engine_inputs,
            dirs: code.base_dirs(),
            unit_workspace: config.as_ref().and_then(|config| config.extra_arguments().workspace),
            backend: RefCell::default(),
            remote_states: RefCell::default(),
            outputs_read: RefCell::default(),
            parameters: RefCell::default(),
            has_remote_modules: Cell::new(false),
            lacks_values: Cell::new(false),
        };
        let arguments = arguments::Arguments::of(&engine_inputs, config.as_ref(), &code, evaluator);
        module::evaluate_root(&code, &arguments.values, &shared, evaluator);

        let declared = shared.backend.take();
        let has_plain_init = config.is_none()
            && declared.is_some()
            && arguments.backend_config.is_empty()
            && !shared.has_remote_modules.get();
        let backend = match (config.as_ref().and_then(unit::Config::remote_state), declared) {
            (Some((kind, settings)), _) => backend::of(&kind, &settings),
            (None, Some((kind, settings))) => backend::configured(&kind, settings, &arguments.backend_config),
            (None, None) => (config.is_none() && code.is_complete()).then(Backend::default),
        };
        let workspace = match (&shared.unit_workspace, engine_inputs.step_workspace()) {
            (Some(set), _) => set.partial_text().map(|name| name.to_string()),
            (None, set) => Some(set.unwrap_or(ANY_WORKSPACE).to_owned()),
        };
        let outputs_read = shared.outputs_read.take();
        let remote_states = shared.remote_states.take().into_iter().map(|state| state.with_outputs(&outputs_read));
        let remote_states = remote_states.collect();
        let lacks_values = shared.lacks_values.get();
        let parameters = shared.parameters.take();
        let unit = config.map(|config| config.unit(evaluator));
        let depends_on_workspace = engine_inputs.was_workspace_read();
        Self {
            inputs: std::mem::take(&mut evaluator.inputs),
            fingerprints: evaluator.files.fingerprints(),
            target,
            backend,
            workspace: workspace.filter(|name| !name.contains(UNKNOWN)),
            remote_states,
            parameters,
            unit,
            has_plain_init,
            lacks_values,
            depends_on_workspace,
        }
    }

    /// Whether analysing `target` in the reader's tree would give the same result again.
    pub fn is_valid_for(&self, target: &Target, reader: &Reader<'_>) -> bool {
        self.target == *target && self.fingerprints.are_same_in(reader)
    }
}
