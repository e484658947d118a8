//! `init`, `plan` and `show`.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader},
    path::Path,
};

use super::{
    Session, StepError, Workdir,
    capture::Capture,
    excerpt::Excerpt,
    plan_json::{Drift, PlanJson, Reading},
    session::LOCK_FILE,
};
use crate::{
    domain::{
        args::PlanArgs,
        plan::{Change, DigestKey, Tally},
        root::Fate,
        state::{StateHome, Variables},
    },
    fault::blocking,
};

/// The `TF_VAR_*` of each variable in the plan, as it was then: set or not.
pub(super) type PlannedEnvironment = BTreeMap<String, Option<String>>;

pub struct Planned {
    /// `None` when there is nothing to do.
    pub tally: Option<Tally>,
    pub changes: Vec<Change>,
    pub text: String,
    pub state: StateHome,
    pub lock_file: Vec<u8>,
}

impl Session<'_> {
    /// Leaves the plan file in the work directory.
    pub async fn plan(&self, args: &PlanArgs, key: &DigestKey) -> Result<Planned, StepError> {
        self.check_files(args)?;
        let state = self.init().await?;

        // Without the state's lock, a plan that is killed leaves none behind.
        let mut plan = self.engine(&["plan", "-input=false", "-no-color", "-lock=false", "-detailed-exitcode"]);
        plan.args((self.root.fate == Fate::Removed).then_some("-destroy"))
            .args(args.words())
            .arg("-out")
            .arg(self.workdir.plan_file());
        let log = self.workdir.scratch("plan.log");
        let (capture, pipe) = Capture::start(&log)?;
        let ended = self.run(self.in_workspace(plan)?, pipe).await?;
        blocking(|| capture.finish()).await?;
        let has_changes = match ended.code {
            Some(code @ (0 | 2)) if !ended.errors.has_error => code == 2,
            _ => return Err(ended.failure()),
        };

        let json = self.workdir.scratch("plan.json");
        let mut show = self.engine(&["show", "-json"]);
        show.arg(self.workdir.plan_file());
        self.step(self.in_workspace(show)?, File::create(&json)?).await?;
        let (workdir, key, variables) = (self.workdir.clone(), key.clone(), self.engine.env.variables());
        let drift = if args.only_refreshes() { Drift::IsTheChange } else { Drift::Ignored };
        let reading = blocking(move || read_plan(&workdir, &json, &key, drift, &variables)).await?;
        let Reading { changes, secrets } = reading;
        let excerpt = blocking(move || Excerpt::of_file(&log, &secrets)).await?;
        // Arguments can talk a root out of its changes, so such a plan must pass the gate even if it has none.
        let actions = changes.iter().flat_map(|change| &change.actions);
        let tally = (has_changes || args.steers()).then(|| actions.map(|action| (*action, 1)).collect());
        let lock_file = tokio::fs::read(self.dir().join(LOCK_FILE)).await.unwrap_or_default();
        Ok(Planned { tally, changes, text: excerpt.text, state, lock_file })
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
    json: &Path,
    key: &DigestKey,
    drift: Drift,
    variables: &Variables,
) -> io::Result<Reading> {
    let plan: PlanJson = serde_json::from_reader(BufReader::new(File::open(json)?))?;
    let reading = plan.read(key, drift)?;
    let names = plan.variable_names().map(|name| format!("TF_VAR_{name}"));
    let settings: PlannedEnvironment = names.map(|name| (name.clone(), variables.get(&name).cloned())).collect();
    std::fs::write(workdir.variables_file(), serde_json::to_vec(&settings)?)?;
    std::fs::write(workdir.secrets_file(), serde_json::to_vec(&reading.secrets)?)?;
    Ok(reading)
}
