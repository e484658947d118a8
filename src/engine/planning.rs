//! A workflow's plan stage.

use std::{
    io,
    io::{BufReader, Write},
    path::{Path, PathBuf},
};

use super::{
    Session, StepError, Workdir,
    capture::Capture,
    plan_json::{Drift, PlanJson, Reading},
    replay::Replay,
    session::LOCK_FILE,
    terragrunt::{MOCK_OUTPUTS, on_mock_outputs},
};
use crate::{
    domain::{
        args::PlanArgs,
        highlights::Clues,
        outline::Outline,
        plan::{Action, Change, DigestKey, Tally},
        root::Fate,
        state::{StateHome, Variables},
        workflow::{EngineStep, Step},
    },
    fault::blocking,
};

pub struct Planned {
    /// `None` when there is nothing to do.
    pub tally: Option<Tally>,
    /// `None` where the engine gives no JSON.
    pub changes: Option<Vec<Change>>,
    pub refreshed: Vec<String>,
    pub outline: Outline,
    pub clues: Clues,
    pub state: StateHome,
    pub lock_file: Vec<u8>,
}

/// What the built-in `plan` step has found, and with which arguments.
struct Verdict {
    has_changes: bool,
    args: Vec<String>,
}

/// How a plan stage has ended.
enum Stage {
    /// With a verdict, if it has the built-in `plan` step.
    Done(Option<Verdict>),
    UnusedWorkspace,
}

impl Session<'_> {
    /// Leaves the plan file, if the workflow makes one, in the work directory. `None` if the root turns out to be none,
    /// because its workspace is not in use.
    pub async fn plan(&mut self, args: &PlanArgs, key: &DigestKey) -> Result<Option<Planned>, StepError> {
        if !self.dir().is_dir() {
            return Err(StepError::Failed(format!(
                "There is no directory {}. Mend the project's dir, or remove the project.",
                self.root.id.dir
            )));
        }
        self.check_files(args)?;
        let lent = self.stock_providers(self.locked_providers()).await;
        let planned = match args.edit() {
            Some(edit) => self.preview(edit, args, key).await,
            None => self.plan_changes(args, key).await,
        };
        self.keep_providers(lent).await;
        planned
    }

    pub(super) async fn plan_changes(
        &mut self,
        args: &PlanArgs,
        key: &DigestKey,
    ) -> Result<Option<Planned>, StepError> {
        let log = self.workdir.scratch("plan.log");
        let (capture, pipe) = Capture::start_showing(self.workdir.create(&log)?, self.workdir.progress_watcher()?)?;
        let stage = self.run_stage(args, pipe).await;
        blocking(|| capture.finish()).await?;
        let Stage::Done(verdict) = stage? else { return Ok(None) };
        self.refuse_mocks().await?;

        let drift = if args.only_refreshes() { Drift::IsTheChange } else { Drift::Ignored };
        let workspace = self.workspace_in_use();
        let json = self.show().await?;
        let (workdir, key, variables) = (self.workdir.clone(), key.clone(), self.all_variables());
        let plan_args = verdict.as_ref().map_or(args.words().to_vec(), |verdict| verdict.args.clone());
        let replay = Replay::new(workspace.clone(), &plan_args);
        let reading = blocking(move || read_plan(&workdir, json.as_deref(), &key, drift, replay, &variables)).await?;
        let has_json = reading.is_some();
        let Reading { changes, refreshed, secrets, mut clues } = reading.unwrap_or_default();
        if clues.fills_an_empty_state && workspace.is_default() {
            // The plan is right with or without this hint, and not every role may list the workspaces.
            clues.other_workspaces =
                self.other_workspaces().await.unwrap_or_default().iter().map(ToString::to_string).collect();
        }
        let (workdir, secrets) = (self.workdir.clone(), [secrets, self.secrets.clone()].concat());
        let outline = blocking(move || workdir.transcribe(workdir.open(&log)?, &secrets)).await?;
        let changes = has_json.then_some(changes);
        let (found, tally) = match &changes {
            Some(changes) => (!changes.is_empty(), Tally::of(changes)),
            None => {
                let text = outline.text();
                (!text.lines().any(|line| line.starts_with("No changes.")) || text.contains("Plan: "), tally_in(&text))
            }
        };
        // Arguments can talk a root out of its changes, so such a plan must pass the gate even if it has none.
        let tally = (verdict.map_or(found, |verdict| verdict.has_changes) || args.steers()).then_some(tally);
        Ok(Some(Planned {
            tally,
            changes,
            refreshed,
            outline,
            clues,
            state: self.state_home(&workspace)?,
            lock_file: self.lock_file(),
        }))
    }

    pub(super) fn lock_file(&self) -> Vec<u8> {
        self.workdir.read(&self.engine_dir().join(LOCK_FILE)).unwrap_or_default()
    }

    async fn run_stage(&mut self, args: &PlanArgs, shown: io::PipeWriter) -> Result<Stage, StepError> {
        let (mut verdict, mut was_spared_init, root) = (None, false, self.root);
        if root.fate == Fate::Removed {
            // This reaches a plan that a script runs, too.
            let given = self.all_variables().remove("TF_CLI_ARGS_plan").unwrap_or_default();
            self.variables.insert("TF_CLI_ARGS_plan".to_owned(), format!("{given} -destroy"));
        }
        for step in &root.recipe.workflow.plan {
            match step {
                Step::Engine(EngineStep::Init, extra) => was_spared_init = self.init_if_needed(extra).await?,
                Step::Engine(EngineStep::Plan, _) if !self.uses_its_workspace().await? => {
                    return Ok(Stage::UnusedWorkspace);
                }
                Step::Engine(EngineStep::Plan, extra) => {
                    verdict = Some(match self.plan_step(extra, args, &shown).await {
                        Err(StepError::Failed(text))
                            if was_spared_init && [" init", "provider"].iter().any(|word| text.contains(word)) =>
                        {
                            self.workdir.fence().inside(|| std::fs::remove_dir_all(self.dir().join(".terraform")))?;
                            self.init_anew(&[]).await?;
                            self.plan_step(extra, args, &shown).await?
                        }
                        planned => planned?,
                    })
                }
                Step::Engine(..) => _ = self.show().await?,
                Step::Custom(step) => {
                    let (output, text) = self.custom(step).await?;
                    if output.contains(MOCK_OUTPUTS) {
                        return Err(on_mock_outputs());
                    }
                    let mut shown = shown.try_clone()?;
                    blocking(move || writeln!(shown, "\n{text}\n")).await?;
                }
            }
        }
        Ok(Stage::Done(verdict))
    }

    async fn plan_step(&self, extra: &[String], args: &PlanArgs, shown: &io::PipeWriter) -> Result<Verdict, StepError> {
        self.select_workspace().await?;
        let args: Vec<_> =
            self.own_variables().into_iter().chain(self.expand(extra)).chain(args.words().iter().cloned()).collect();
        // Without the state's lock, a plan that is killed leaves none behind.
        let mut plan = self.driven(&["plan", "-input=false", "-no-color", "-detailed-exitcode"])?;
        plan.args(&args).args(["-lock=false", "-out"]).arg(self.workdir.plan_file());
        let ended = self.run(self.in_workspace(plan, &self.root.id.workspace)?, shown.try_clone()?).await?;
        match ended.code {
            _ if ended.errors.text.contains(MOCK_OUTPUTS) => Err(on_mock_outputs()),
            Some(code @ (0 | 2)) if !ended.errors.has_error => {
                Ok(Verdict { has_changes: code == 2, args: self.with_saved_files(&args)? })
            }
            _ => Err(ended.failure()),
        }
    }

    /// Writes the plan's JSON. A plan that a script made may be missing, or another engine's, and then there is none.
    pub(super) async fn show(&self) -> Result<Option<PathBuf>, StepError> {
        let (json, is_ours) = (self.workdir.show_file(), self.root.recipe.workflow.has_the_plan_step());
        if !self.engine.version.is_at_least(0, 12) || !(is_ours || self.workdir.plan_file().exists()) {
            return Ok(None);
        }
        let mut show = self.engine(&["show", "-json"]);
        show.arg(self.workdir.plan_file());
        match self.step(self.in_workspace(show, &self.workspace_in_use())?, self.workdir.create(&json)?).await {
            Err(StepError::Failed(_)) if !is_ours => Ok(None),
            shown => shown.map(|()| Some(json)),
        }
    }

    /// The engine quotes a file that it cannot parse, so a comment may name only files of the repository.
    fn check_files(&self, args: &PlanArgs) -> Result<(), StepError> {
        match args.files().find(|file| !self.workdir.has_checked_out(&self.dir().join(file))) {
            Some(file) => Err(StepError::Failed(format!(
                "There is no file {file} in the repository. Give its path from {}.",
                self.root.id.dir
            ))),
            None => Ok(()),
        }
    }
}

/// Reads the plan, and saves beside it what its apply will need.
fn read_plan(
    workdir: &Workdir,
    json: Option<&Path>,
    key: &DigestKey,
    drift: Drift,
    mut replay: Replay,
    variables: &Variables,
) -> io::Result<Option<Reading>> {
    let plan = json
        .map(|json| io::Result::Ok(serde_json::from_reader::<_, PlanJson>(BufReader::new(workdir.open(json)?))?))
        .transpose()?;
    let reading = plan.as_ref().map(|plan| plan.read(key, drift)).transpose()?;
    replay.remember(plan.iter().flat_map(PlanJson::variable_names), variables);
    replay.save(workdir, reading.as_ref().map_or(&[], |reading| &reading.secrets))?;
    Ok(reading)
}

/// From `Plan: 1 to add, 0 to change, 2 to destroy.`
fn tally_in(text: &str) -> Tally {
    let parts = text.lines().filter_map(|line| Some(line.split_once("Plan: ")?.1)).flat_map(|line| line.split(", "));
    let count = |part: &str| {
        let (number, verb) = part.trim_end_matches('.').split_once(" to ")?;
        let verbs = [
            ("add", Action::Add),
            ("change", Action::Change),
            ("destroy", Action::Destroy),
            ("import", Action::Import),
        ];
        Some((verbs.iter().find(|(word, _)| *word == verb)?.1, number.parse::<u32>().ok()? as usize))
    };
    parts.filter_map(count).collect()
}
