//! A workflow's plan stage.

use std::{
    io::{self, BufReader, Write},
    path::PathBuf,
};

use super::terragrunt::mock_outputs_failure;
use crate::{
    domain::{
        base::DigestKey,
        terraform::{
            Change, ChangeCounts, Driver, EngineReport, EngineStep, ExternalCode, Outline, OutputNames, PlanArgs,
            PlanHints, RootChange, Step,
        },
    },
    engine::{
        Session,
        calls::{
            context::{Context, Subcommand, WORKSPACE},
            record::{CALLS_DIR, EngineCall},
            replay::{ExpectedSecrets, OuterEnvironments, SavedContext},
            shim::{PLAN_ERRORS, PLAN_EXIT_CODE, RECORD_PLAN_RESULT},
        },
        inputs::{
            modules,
            root_values::{PlannedVariables, RootValues},
        },
        output::{
            capture::Capture,
            errors,
            excerpt::Excerpt,
            plan_json::{Drift, ParsedPlan, PlanJson},
            plan_text::{counts_in, lists_changes, says_it_has_changes},
        },
        session::encrypted_step_failure,
    },
    fault::{Failure, blocking},
};

pub struct Planned {
    /// `None` if the plan has nothing to apply.
    pub counts: Option<ChangeCounts>,
    /// `None` if the engine gives no JSON for the plan.
    pub changes: Option<Vec<Change>>,
    /// True if the JSON has a part that plangate does not know, so `changes` may be incomplete.
    pub has_unknown_parts: bool,
    pub refreshed: Vec<String>,
    pub outline: Outline,
    pub hints: PlanHints,
    pub report: EngineReport,
    pub external_code: ExternalCode,
    pub data_dir: PathBuf,
}

/// What the built-in `plan` step has found. Both fields are `None` for a stage without that step.
#[derive(Default)]
struct PlanStepResult {
    has_changes: Option<bool>,
    /// This is recorded before the step, because a plan can write into a module's folder, and differently each time.
    external_code: Option<ExternalCode>,
}

impl Session<'_> {
    /// Runs the plan stage, and leaves the plan file in the run's folder if the workflow makes one. Returns `None` if
    /// the root turns out not to exist, because its workspace is not in use.
    pub async fn plan(&mut self, args: &PlanArgs, key: &DigestKey) -> Result<Option<Planned>, Failure> {
        if !self.dir().is_dir() {
            return Err(Failure::User(format!(
                "There is no directory {}. Correct the project's dir, or remove the project.",
                self.root.id.dir
            )));
        }
        self.check_files(args)?;
        self.comment_args = args.words().to_vec();
        self.workdir.clear_engine_calls()?;
        self.fill_provider_cache(self.locked_providers(&self.default_context())).await;
        let planned = match args.edit() {
            Some(edit) => self.preview(edit, args, key).await,
            None => self.plan_changes(args, key).await,
        };
        let planned = self.redact_failure(planned.map_err(with_advice)).await;
        self.store_new_providers().await;
        planned
    }

    pub(in crate::engine) async fn plan_changes(
        &mut self,
        args: &PlanArgs,
        key: &DigestKey,
    ) -> Result<Option<Planned>, Failure> {
        let log = self.workdir.scratch("plan.log");
        let (capture, pipe) = Capture::start_watching(self.workdir.create(&log)?, self.workdir.progress_watcher()?)?;
        let result = self.run_stage(args, pipe).await;
        blocking(|| capture.finish()).await?;
        let Some(result) = result? else { return Ok(None) };
        self.refuse_several_plans()?;
        self.refuse_mocks().await?;

        let context = self.context()?;
        let drift = if args.is_refresh_only() { Drift::IsTheChange } else { Drift::Ignored };
        let owned_key = key.clone();
        let json = self.show(&context).await?.map(|json| self.workdir.open(&json)).transpose()?;
        let read = move || json.map(|json| PlanJson::parse(json)?.read(&owned_key, drift)).transpose();
        let (parsed, marked) = blocking(read).await?.unzip();
        // A failed plan can look like a success: a pipe swallows the engine's exit code, and the engine saves a failed
        // plan too.
        let is_missing = !self.workdir.plan_file().exists() && !self.workdir.calls_for_the_plan_file()?.is_empty();
        if is_missing || parsed.as_ref().is_some_and(|parsed| parsed.has_failed) {
            let log = BufReader::new(self.workdir.open(&log)?);
            let output = blocking(move || Excerpt::unredacted(log)).await?.text;
            return Err(Failure::User(format!("{output}\nThe engine has left no complete plan in $PLANFILE.")));
        }
        let prints_state_values = parsed.as_ref().is_some_and(ParsedPlan::prints_state_values);
        let coverage = self.collect_secrets(marked).await?;
        let coverage =
            if prints_state_values { coverage.max(self.collect_former_secrets(&context).await) } else { coverage };
        let redactor = self.redactor().await?;
        let workdir = self.workdir.clone();
        let shared = redactor.clone();
        let outline = blocking(move || workdir.transcribe(workdir.open(&log)?, &shared, coverage)).await?;

        let has_json = parsed.is_some();
        let found = parsed.as_ref().map(|parsed| parsed.has_changes);
        let ParsedPlan { changes, refreshed, mut hints, variables, has_unknown_parts, expected, mut state, .. } =
            parsed.unwrap_or_default().redacted(&redactor);
        self.save_for_the_apply(&context, &variables.keys().cloned().collect::<Vec<_>>(), expected)?;
        self.save_for_the_checks(&context, variables)?;
        let has_changes = match result.has_changes.or(found) {
            Some(false) if result.has_changes.is_none() && lists_changes(&outline) => {
                return Err(several_plans_failure());
            }
            Some(verdict) => verdict,
            None => says_it_has_changes(&outline.text()),
        };
        if hints.fills_an_empty_state && context.workspace(self.workdir)?.is_default() {
            // The plan is right with or without this hint, and not every role may list the workspaces.
            let others = self.other_workspaces(&context).await.unwrap_or_default();
            hints.other_workspaces = others.iter().map(ToString::to_string).collect();
        }
        if has_changes && !has_json {
            state.changed_outputs.outputs = OutputNames::any();
        }
        let counts = if has_json { ChangeCounts::of(&changes) } else { counts_in(&outline.text()) };
        let external_code = match result.external_code {
            Some(before) => ExternalCode { lock_file: context.lock_file(self.workdir), ..before },
            None => self.external_code(&context).await?,
        };
        Ok(Some(Planned {
            // Arguments can hide a root's changes, so a plan with such arguments must pass the gate even if it has no
            // changes.
            counts: (has_changes || args.overrides_code()).then_some(counts),
            changes: has_json.then_some(changes),
            has_unknown_parts,
            refreshed,
            outline,
            hints,
            report: self.report_state(&context, state, key).await?,
            external_code,
            data_dir: context.data_dir(),
        }))
    }

    /// Saves the plan's context and secrets, which the checks read too. `variables` has the names of the plan's
    /// variables.
    pub(in crate::engine) fn save_for_the_apply(
        &self,
        context: &Context,
        variables: &[String],
        expected: ExpectedSecrets,
    ) -> Result<(), Failure> {
        let outer = OuterEnvironments { server: self.env.variables(), stage: self.all_variables() };
        SavedContext::of(self.workdir, context, variables, expected, &outer)?.save(self.workdir)?;
        Ok(self.secrets.save(self.workdir)?)
    }

    pub(in crate::engine) fn save_for_the_checks(
        &self,
        context: &Context,
        planned: PlannedVariables,
    ) -> io::Result<()> {
        let mut values = RootValues::of(self.workdir, context, &self.env.variables())?;
        values.planned = planned;
        values.save(self.workdir)
    }

    pub(in crate::engine) async fn external_code(&self, context: &Context) -> io::Result<ExternalCode> {
        let sandbox = self.workdir.sandbox().clone();
        let copy = context.clone();
        let unit = self.dir();
        let modules = blocking(move || sandbox.inside(|| modules::digest(&copy, &unit))).await?;
        Ok(ExternalCode { lock_file: context.lock_file(self.workdir), modules })
    }

    /// Returns `None` if the root's workspace is not in use.
    async fn run_stage(&mut self, args: &PlanArgs, shown: io::PipeWriter) -> Result<Option<PlanStepResult>, Failure> {
        let mut result = PlanStepResult::default();
        let mut used_init_cache = false;
        let root = self.root;
        if root.change == RootChange::Removed {
            // Unlike an argument, the variable also reaches a plan that a script runs.
            let given = self.all_variables().remove("TF_CLI_ARGS_plan").unwrap_or_default();
            self.variables.insert("TF_CLI_ARGS_plan".to_owned(), format!("{given} -destroy"));
        }
        for step in &root.setup.workflow.plan {
            match step {
                Step::Engine(EngineStep::Init, extra) => used_init_cache = self.init_if_needed(extra).await?,
                Step::Engine(EngineStep::Plan, extra) => {
                    if !self.uses_its_workspace(&self.context_in_the_workspace()?).await? {
                        return Ok(None);
                    }
                    result = match self.plan_step(extra, args, &shown).await {
                        Err(Failure::User(stderr)) if used_init_cache && errors::may_need_init(&stderr) => {
                            self.workdir.sandbox().inside(|| std::fs::remove_dir_all(self.dir().join(".terraform")))?;
                            self.workdir.clear_engine_calls()?;
                            self.init_and_cache(&[]).await?;
                            self.plan_step(extra, args, &shown).await?
                        }
                        planned => planned?,
                    }
                }
                Step::Encrypted(_) => return Err(encrypted_step_failure()),
                Step::Engine(..) => _ = self.show(&self.context()?).await?,
                Step::Custom(step) => {
                    let (output, text) = self.custom(step).await?;
                    if errors::warns_of_mock_outputs(&output) {
                        return Err(mock_outputs_failure());
                    }
                    let mut shown = shown.try_clone()?;
                    blocking(move || writeln!(shown, "\n{text}\n")).await?;
                }
            }
        }
        Ok(Some(result))
    }

    async fn plan_step(
        &self,
        extra: &[String],
        args: &PlanArgs,
        shown: &io::PipeWriter,
    ) -> Result<PlanStepResult, Failure> {
        let context = self.context_in_the_workspace()?;
        let external_code = if context.data_dir().exists() { Some(self.external_code(&context).await?) } else { None };
        self.select_workspace(&context)?;
        let mut plan = self.driver_command()?;
        plan.args(["plan", "-input=false", "-no-color"]);
        let is_a_unit = self.root.setup.driver != Driver::Plangate;
        // Terragrunt also passes on a hook's exit code, so its code 2 need not mean that the plan has changes.
        if is_a_unit {
            plan.env(RECORD_PLAN_RESULT, "true");
        } else {
            plan.arg("-detailed-exitcode");
        }
        plan.args(self.values_before_the_plan_step()).args(self.expand(extra)).args(args.words());
        // The plan does not lock the state, so that a killed plan leaves no lock behind.
        plan.args(["-lock=false", "-out"]).arg(self.workdir.plan_file());
        plan.env_remove(WORKSPACE).envs(context.variable(WORKSPACE).map(|name| (WORKSPACE, name)));
        let ended = self.workdir.run(plan, shown.try_clone()?).await?;
        // Terragrunt mixes the output of its hooks with the engine's errors, so the shim has saved the errors
        // separately.
        let has_error = match self.workdir.open(&self.workdir.scratch(CALLS_DIR).join(PLAN_ERRORS)) {
            Ok(file) => blocking(move || Excerpt::unredacted(BufReader::new(file))).await?.has_error,
            Err(_) => ended.errors.has_error,
        };
        let code = match ended.code {
            Some(0) if is_a_unit => match self.workdir.read(&self.workdir.scratch(CALLS_DIR).join(PLAN_EXIT_CODE)) {
                Ok(recorded) => String::from_utf8_lossy(&recorded).parse().ok(),
                // Terragrunt has not called the shim, so only the plan file can show whether there are changes.
                Err(_) if !has_error && !errors::warns_of_mock_outputs(&ended.errors.text) => {
                    return Ok(PlanStepResult { has_changes: None, external_code });
                }
                Err(_) => None,
            },
            _ if is_a_unit => None,
            code => code,
        };
        match code {
            _ if errors::warns_of_mock_outputs(&ended.errors.text) => Err(mock_outputs_failure()),
            Some(code @ (0 | 2)) if !has_error => Ok(PlanStepResult { has_changes: Some(code == 2), external_code }),
            _ => Err(ended.failure()),
        }
    }

    /// Fails if different plans were saved to `$PLANFILE`. An identical call is only a retry, and is allowed.
    fn refuse_several_plans(&self) -> Result<(), Failure> {
        let calls = self.workdir.calls_for_the_plan_file()?;
        let is_repeated =
            |pair: &[EngineCall]| pair[0].kind == pair[1].kind && pair[0].context.has_the_values_of(&pair[1].context);
        if calls.windows(2).all(is_repeated) { Ok(()) } else { Err(several_plans_failure()) }
    }

    /// Writes the plan's JSON, and returns its path. Returns `None` if the engine is too old, or if a script's plan is
    /// missing or was made by another engine.
    pub(in crate::engine) async fn show(&self, context: &Context) -> Result<Option<PathBuf>, Failure> {
        let json = self.workdir.show_file();
        let is_ours = self.root.setup.workflow.has_the_plan_step();
        if !context.engine.version.is_at_least(0, 12) || !(is_ours || self.workdir.plan_file().exists()) {
            return Ok(None);
        }
        if self.show_with_recorded_schemas(context, &json).await? {
            return Ok(Some(json));
        }
        let mut show = context.command(Subcommand::ShowJson);
        show.arg(self.workdir.plan_file());
        match self.workdir.step(show, self.workdir.create(&json)?).await {
            Err(Failure::User(_)) if !is_ours => Ok(None),
            shown => shown.map(|()| Some(json)),
        }
    }

    /// A comment may name only files of the repository, because the engine quotes a file that it cannot parse.
    fn check_files(&self, args: &PlanArgs) -> Result<(), Failure> {
        match args.files().find(|file| !self.workdir.is_checked_out_file(&self.dir().join(file))) {
            Some(file) => Err(Failure::User(format!(
                "There is no file {file} in the repository. Give its path from {}.",
                self.root.id.dir
            ))),
            None => Ok(()),
        }
    }
}

fn several_plans_failure() -> Failure {
    Failure::User(
        "The workflow's steps made several plans, and $PLANFILE holds only one of them. Make each unit a project of \
         its own, or give each plan a file of its own."
            .to_owned(),
    )
}

fn with_advice(error: Failure) -> Failure {
    match error {
        Failure::User(text) if errors::is_remote_execution(&text) => Failure::User(format!(
            "{text}\n\nThis workspace runs in HCP Terraform, which gives plangate no plan to show and apply. Switch it \
             to local execution: in the workspace's Settings, under General, set Execution Mode to Local. Its state \
             stays where it is, and its variables must then come from the repository or the server."
        )),
        Failure::User(text) if errors::is_denied_state_write(&text) => Failure::User(format!(
            "{text}\n\nThe backend writes an empty state for a new workspace, and a plan's credentials may not do that. \
             Create it once with credentials that may write: run the engine's `init` and `workspace new NAME` in this \
             root. Then plan again."
        )),
        other => other,
    }
}
