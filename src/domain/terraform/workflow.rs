//! Workflows: the steps that make a plan, and those that apply it.

use serde::{Deserialize, Serialize};

use super::{StateEdit, Workspace, expand_variables, flag_values};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workflow {
    pub plan: Vec<Step>,
    pub apply: Vec<Step>,
    pub import: Vec<Step>,
    pub state_rm: Vec<Step>,
    pub policy_check: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// A built-in step, with its `extra_args`.
    Engine(EngineStep, Vec<String>),
    Custom(CustomStep),
    /// The stored form of a step that may contain secret values. It stays encrypted in a record whose key the server no
    /// longer has.
    Encrypted(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EngineStep {
    Init,
    Plan,
    Show,
    PolicyCheck,
    Apply,
    Import,
    StateRm,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CustomStep {
    Run(Script, Vec<OutputFilter>),
    SetVariable {
        name: String,
        value: String,
    },
    /// The script prints the value.
    ComputeVariable {
        name: String,
        script: Script,
    },
    /// The script prints `A=1,B="x,y"`. Unless hidden, the comment lists the names.
    ComputeVariables(Script, Vec<OutputFilter>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Script {
    pub shell: String,
    pub shell_args: Vec<String>,
    pub command: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputFilter {
    /// Hides the output unless the step fails.
    Hide,
    StripRefreshing,
    /// A `filter_regex`. Only the first two groups of each match are kept.
    Redact(String),
}

impl Step {
    pub fn is(&self, wanted: EngineStep) -> bool {
        matches!(self, Self::Engine(step, _) if *step == wanted)
    }

    /// Whether this is an `env` or a `multienv` step.
    pub fn sets_variables(&self) -> bool {
        matches!(self, Self::Custom(step) if !matches!(step, CustomStep::Run(..)))
    }

    /// Whether the step's text may contain the value of one of the root's variables, or the encryption key of its
    /// state.
    pub fn may_contain_values(&self) -> bool {
        let has_marker = |text: &String| {
            text.ends_with("-var")
                || ["TF_VAR_", "TF_ENCRYPTION", "-var=", "-var "].iter().any(|marker| text.contains(marker))
        };
        let texts = match self {
            Self::Engine(_, args) => args.iter().collect(),
            Self::Custom(CustomStep::SetVariable { name, value }) => vec![name, value],
            Self::Custom(CustomStep::ComputeVariable { name, script }) => vec![name, &script.command],
            Self::Custom(step) => step.script().map(|script| &script.command).into_iter().collect(),
            Self::Encrypted(_) => Vec::new(),
        };
        texts.into_iter().any(has_marker)
    }

    pub fn script(&self) -> Option<&Script> {
        if let Self::Custom(step) = self { step.script() } else { None }
    }
}

impl Script {
    /// Whether the script is a single command of the engine or Terragrunt, so that nothing else can have run before it.
    pub fn runs_only_the_engine(&self) -> bool {
        let command = self.command.trim().replace("\\\n", " ");
        let is_one_command = !command.contains([';', '&', '|', '\n', '`', '(', '>']);
        is_one_command
            && ["terraform", "tofu", "terragrunt"]
                .iter()
                .any(|name| command.starts_with(name) && command[name.len()..].starts_with([' ', '$']))
    }
}

impl CustomStep {
    pub fn script(&self) -> Option<&Script> {
        match self {
            Self::Run(script, _) | Self::ComputeVariable { script, .. } | Self::ComputeVariables(script, _) => {
                Some(script)
            }
            Self::SetVariable { .. } => None,
        }
    }
}

impl Default for Workflow {
    fn default() -> Self {
        let step = |step| Step::Engine(step, Vec::new());
        Self {
            plan: vec![step(EngineStep::Init), step(EngineStep::Plan)],
            apply: vec![step(EngineStep::Apply)],
            import: vec![step(EngineStep::Init), step(EngineStep::Import)],
            state_rm: vec![step(EngineStep::Init), step(EngineStep::StateRm)],
            policy_check: vec![step(EngineStep::Show), step(EngineStep::PolicyCheck)],
        }
    }
}

impl Workflow {
    /// The plan stage as far as its `init`, and the steps after that which may still choose the workspace.
    pub fn steps_to_set_up_backend(&self) -> Option<&[Step]> {
        let init = self.plan.iter().position(|step| step.is(EngineStep::Init))?;
        let later = self.plan[init + 1..].iter().take_while(|step| step.sets_variables());
        Some(&self.plan[..=init + later.count()])
    }

    /// The steps of all stages.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        [&self.plan, &self.apply, &self.import, &self.state_rm, &self.policy_check].into_iter().flatten()
    }

    pub fn steps_mut(&mut self) -> impl Iterator<Item = &mut Step> {
        [&mut self.plan, &mut self.apply, &mut self.import, &mut self.state_rm, &mut self.policy_check]
            .into_iter()
            .flatten()
    }

    pub fn is_encrypted(&self) -> bool {
        self.steps().any(|step| matches!(step, Step::Encrypted(_)))
    }

    /// The stage that applies a plan, or the stage of the `edit` if there is one.
    fn stage_for(&self, edit: Option<&StateEdit>) -> &[Step] {
        match edit {
            None => &self.apply,
            Some(StateEdit::Import { .. }) => &self.import,
            Some(StateEdit::Remove(_) | StateEdit::Move { .. }) => &self.state_rm,
        }
    }

    /// The steps that connect to the state which `edit` would change. Returns `None` if the edit's stage lacks the
    /// edit's built-in step.
    pub fn steps_to_preview(&self, edit: &StateEdit) -> Option<Vec<Step>> {
        let own = self.steps_before(edit)?;
        // If the workflow does not customize this stage, the edit must still use the backend and the workspace of its
        // plans.
        let setup = self.plan.iter().take_while(|step| !step.is(EngineStep::Plan));
        let setup: Vec<_> = setup.filter(|step| step.sets_variables() || step.is(EngineStep::Init)).cloned().collect();
        let is_the_default = own == [Step::Engine(EngineStep::Init, Vec::new())];
        Some(if is_the_default && setup.iter().any(|step| step.is(EngineStep::Init)) { setup } else { own.to_vec() })
    }

    /// The steps before the edit's built-in step.
    fn steps_before(&self, edit: &StateEdit) -> Option<&[Step]> {
        let stage = self.stage_for(Some(edit));
        stage.iter().position(|step| step.is(edit.step())).map(|position| &stage[..position])
    }

    /// The steps that apply a plan or a state edit. An edit's steps before its built-in step already ran for the
    /// preview. Of those, only the steps that set variables run again, because variables are not stored.
    pub fn steps_to_apply(&self, edit: Option<&StateEdit>) -> impl Iterator<Item = &Step> {
        let stage = self.stage_for(edit);
        let previewed = edit.and_then(|edit| self.steps_before(edit)).map_or(0, <[Step]>::len);
        // What a team has put after `state_rm` is meant for a removal.
        let end = if let Some(StateEdit::Move { .. }) = edit { stage.len().min(previewed + 1) } else { stage.len() };
        stage[..previewed].iter().filter(|step| step.sets_variables()).chain(&stage[previewed..end])
    }

    /// Whether the plan file is made by the built-in step, and so by the root's engine.
    pub fn has_the_plan_step(&self) -> bool {
        self.plan.iter().any(|step| step.is(EngineStep::Plan))
    }

    /// Whether the apply stage clearly makes a new plan instead of using the plan file. A script file that the stage
    /// calls is not inspected.
    pub fn ignores_plan_file(&self) -> bool {
        let a_script_contains = |words: &str| {
            self.apply
                .iter()
                .any(|step| matches!(step, Step::Custom(CustomStep::Run(script, _)) if script.command.contains(words)))
        };
        a_script_contains("-auto-approve")
            && !a_script_contains("PLANFILE")
            && !self.apply.iter().any(|step| step.is(EngineStep::Apply))
    }

    pub fn has_scripts(&self) -> bool {
        let mut steps = [&self.plan, &self.apply, &self.import, &self.state_rm].into_iter().flatten();
        steps.any(|step| step.script().is_some())
    }

    /// The value from the plan stage's last `env` step that sets `variable` to fixed text.
    fn value_of(&self, variable: &str) -> Option<&String> {
        self.plan.iter().rev().find_map(|step| match step {
            Step::Custom(CustomStep::SetVariable { name, value }) if name == variable => Some(value),
            _ => None,
        })
    }

    pub fn workspace(&self) -> Option<Workspace> {
        self.value_of("TF_WORKSPACE")?.parse().ok()
    }

    /// The paths that the plan stage passes as `-var-file`, with the variables of its `env` steps expanded.
    pub fn values_files(&self) -> Vec<String> {
        let variable = |name: &str| Some(self.value_of(name).cloned().unwrap_or_default());
        let files = self.plan.iter().flat_map(|step| match step {
            Step::Engine(EngineStep::Plan, args) => flag_values(args, "var-file"),
            Step::Custom(CustomStep::Run(script, _)) if script.command.contains("-var-file") => {
                flag_values(&shlex::split(&script.command).unwrap_or_default(), "var-file")
            }
            _ => Vec::new(),
        });
        files.filter_map(|file| expand_variables(&file, variable)).collect()
    }
}
