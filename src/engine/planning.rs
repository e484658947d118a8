//! A workflow's plan stage.

use std::{
    fs::File,
    io::{self, BufReader, Write},
    path::{Path, PathBuf},
};

use super::{
    Session, StepError, Workdir,
    capture::Capture,
    excerpt::Excerpt,
    plan_json::{Drift, PlanJson, Reading},
    replay::Replay,
    session::LOCK_FILE,
};
use crate::{
    domain::{
        args::PlanArgs,
        plan::{Action, Change, DigestKey, Tally},
        root::Fate,
        state::{StateHome, Variables},
        workflow::{EngineStep, Step},
    },
    fault::blocking,
};

/// Terragrunt's warning that it has made up the outputs of a dependency.
const MOCK_OUTPUTS: &str = "mock outputs provided";

pub struct Planned {
    /// `None` when there is nothing to do.
    pub tally: Option<Tally>,
    /// `None` where the engine gives no JSON.
    pub changes: Option<Vec<Change>>,
    pub text: String,
    pub state: StateHome,
    pub lock_file: Vec<u8>,
}

/// What the built-in `plan` step has found, and with which arguments.
struct Verdict {
    has_changes: bool,
    args: Vec<String>,
}

impl Session<'_> {
    /// Leaves the plan file, if the workflow makes one, in the work directory.
    pub async fn plan(&mut self, args: &PlanArgs, key: &DigestKey) -> Result<Planned, StepError> {
        self.check_files(args)?;
        let log = self.workdir.scratch("plan.log");
        let (capture, pipe) = Capture::start(&log)?;
        let verdict = self.run_stage(args, pipe).await;
        blocking(|| capture.finish()).await?;
        let verdict = verdict?;

        let drift = if args.only_refreshes() { Drift::IsTheChange } else { Drift::Ignored };
        let workspace = self.workspace_in_use(verdict.is_some());
        let json = self.show(verdict.is_some()).await?;
        let (workdir, key, variables) = (self.workdir.clone(), key.clone(), self.all_variables());
        let plan_args = verdict.as_ref().map_or(args.words().to_vec(), |verdict| verdict.args.clone());
        let replay = Replay::new(workspace.clone(), &plan_args);
        let reading = blocking(move || read_plan(&workdir, json.as_deref(), &key, drift, replay, &variables)).await?;
        let (changes, secrets) =
            reading.map_or((None, Vec::new()), |Reading { changes, secrets }| (Some(changes), secrets));
        let Excerpt { text, .. } = blocking(move || Excerpt::of_file(&log, &secrets)).await?;

        let (found, tally) = match &changes {
            Some(changes) => (
                !changes.is_empty(),
                changes.iter().flat_map(|change| &change.actions).map(|action| (*action, 1)).collect(),
            ),
            None => {
                (!text.lines().any(|line| line.starts_with("No changes.")) || text.contains("Plan: "), tally_in(&text))
            }
        };
        // Arguments can talk a root out of its changes, so such a plan must pass the gate even if it has none.
        let tally = (verdict.map_or(found, |verdict| verdict.has_changes) || args.steers()).then_some(tally);
        let lock_file = tokio::fs::read(self.engine_dir().join(LOCK_FILE)).await.unwrap_or_default();
        Ok(Planned { tally, changes, text, state: self.state_home(&workspace)?, lock_file })
    }

    async fn run_stage(&mut self, args: &PlanArgs, shown: io::PipeWriter) -> Result<Option<Verdict>, StepError> {
        let (mut verdict, root) = (None, self.root);
        if root.fate == Fate::Removed {
            // This reaches a plan that a script runs, too.
            let given = self.all_variables().remove("TF_CLI_ARGS_plan").unwrap_or_default();
            self.variables.insert("TF_CLI_ARGS_plan".to_owned(), format!("{given} -destroy"));
        }
        for step in &root.recipe.workflow.plan {
            match step {
                Step::Engine(EngineStep::Init, extra) => self.init(extra).await?,
                Step::Engine(EngineStep::Plan, extra) => verdict = Some(self.plan_step(extra, args, &shown).await?),
                Step::Engine(..) => _ = self.show(true).await?,
                Step::Custom(step) => {
                    let (output, text) = self.custom(step).await?;
                    if output.contains(MOCK_OUTPUTS) {
                        return Err(StepError::Failed(format!(
                            "The plan was made on {MOCK_OUTPUTS} by Terragrunt, so it cannot be applied. Apply its dependencies first."
                        )));
                    }
                    let mut shown = shown.try_clone()?;
                    blocking(move || writeln!(shown, "{text}")).await?;
                }
            }
        }
        Ok(verdict)
    }

    async fn plan_step(&self, extra: &[String], args: &PlanArgs, shown: &io::PipeWriter) -> Result<Verdict, StepError> {
        self.select_workspace().await?;
        let own_file = format!("env/{}.tfvars", self.root.id.workspace);
        let own_file = self.dir().join(&own_file).is_file().then(|| format!("-var-file={own_file}"));
        let args: Vec<_> = own_file.into_iter().chain(self.expand(extra)).chain(args.words().iter().cloned()).collect();
        // Without the state's lock, a plan that is killed leaves none behind.
        let mut plan = self.engine(&["plan", "-input=false", "-no-color", "-detailed-exitcode"]);
        plan.args(&args).args(["-lock=false", "-out"]).arg(self.workdir.plan_file());
        let ended = self.run(self.in_workspace(plan, &self.root.id.workspace)?, shown.try_clone()?).await?;
        match ended.code {
            Some(code @ (0 | 2)) if !ended.errors.has_error => Ok(Verdict { has_changes: code == 2, args }),
            _ => Err(ended.failure()),
        }
    }

    /// Writes the plan's JSON. A plan that a script made may be missing, or another engine's, and then there is none.
    async fn show(&self, is_ours: bool) -> Result<Option<PathBuf>, StepError> {
        let json = self.workdir.show_file();
        if !is_ours && !self.workdir.plan_file().exists() {
            return Ok(None);
        }
        let mut show = self.engine(&["show", "-json"]);
        show.arg(self.workdir.plan_file()).current_dir(self.engine_dir());
        match self.step(self.in_workspace(show, &self.workspace_in_use(is_ours))?, File::create(&json)?).await {
            Err(StepError::Failed(_)) if !is_ours => Ok(None),
            shown => shown.map(|()| Some(json)),
        }
    }

    /// The engine quotes a file that it cannot parse, so a comment may name only files of the repository.
    fn check_files(&self, args: &PlanArgs) -> Result<(), StepError> {
        let checkout = self.workdir.checkout();
        let is_inside = |file: &&str| {
            self.dir().join(file).canonicalize().is_ok_and(|real| real.starts_with(&checkout) && real.is_file())
        };
        match args.files().find(|file| !is_inside(file)) {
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
        .map(|json| io::Result::Ok(serde_json::from_reader::<_, PlanJson>(BufReader::new(File::open(json)?))?))
        .transpose()?;
    let reading = plan.as_ref().map(|plan| plan.read(key, drift)).transpose()?;
    replay.remember(plan.iter().flat_map(PlanJson::variable_names), variables);
    replay.save(workdir)?;
    std::fs::write(
        workdir.secrets_file(),
        serde_json::to_vec(&reading.as_ref().map_or(&[][..], |reading| &reading.secrets))?,
    )?;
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
