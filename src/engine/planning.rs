//! `init`, `plan` and `show`.

use std::{
    fs::File,
    io::{self, BufReader},
    path::Path,
};

use super::{
    Session, StepError, Workdir, backend,
    excerpt::Excerpt,
    plan_json::PlanJson,
    session::{LOCK_FILE, failure},
};
use crate::{
    domain::{
        args::PlanArgs,
        plan::{Change, DigestKey, Tally},
        state::StateHome,
    },
    fault::blocking,
};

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
        self.step(self.engine(&["init", "-input=false", "-no-color"]), None).await?;
        self.select_workspace().await?;
        let state = self.state_home()?;

        // Without the state's lock, a plan that is killed leaves none behind.
        let mut plan = self.engine(&["plan", "-input=false", "-no-color", "-lock=false", "-detailed-exitcode"]);
        plan.args(args.words()).arg("-out").arg(self.workdir.plan_file());
        let log = self.workdir.scratch("plan.log");
        let has_changes = match self.run(self.in_workspace(plan)?, &log, None).await? {
            Some(code @ (0 | 2)) => code == 2,
            code => return Err(failure(log, code).await),
        };

        let json = self.workdir.scratch("plan.json");
        let mut show = self.engine(&["show", "-json"]);
        show.arg(self.workdir.plan_file());
        self.step(self.in_workspace(show)?, Some(&json)).await?;
        let (workdir, key) = (self.workdir.clone(), key.clone());
        let (changes, excerpt) = blocking(move || digest_plan(&workdir, &json, &log, &key)).await?;
        if excerpt.has_error {
            return Err(StepError::Failed(excerpt.text));
        }
        let tally =
            has_changes.then(|| changes.iter().flat_map(|change| &change.actions).map(|action| (*action, 1)).collect());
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
                self.root.dir
            ))),
            None => Ok(()),
        }
    }

    async fn select_workspace(&self) -> Result<(), StepError> {
        if self.root.workspace.is_default() {
            return Ok(());
        }
        let workspace = |verb| self.engine(&["workspace", verb, "-no-color", self.root.workspace.as_str()]);
        match self.step(workspace("select"), None).await {
            Err(StepError::Failed(said)) if said.contains("doesn't exist") => self.step(workspace("new"), None).await,
            selected => selected,
        }
    }

    fn state_home(&self) -> Result<StateHome, StepError> {
        let backend = backend::recorded(&self.dir())?;
        backend.home(&self.root.workspace, &self.engine.env.variables()).ok_or_else(|| {
            StepError::Failed(format!(
                "The {} backend's settings do not say where the state is. Complete them.",
                backend.kind
            ))
        })
    }
}

/// Reads the plan, and saves beside it what its apply will need.
fn digest_plan(workdir: &Workdir, json: &Path, log: &Path, key: &DigestKey) -> io::Result<(Vec<Change>, Excerpt)> {
    let plan: PlanJson = serde_json::from_reader(BufReader::new(File::open(json)?))?;
    let reading = plan.read(key)?;
    std::fs::write(workdir.variables_file(), serde_json::to_vec(&plan.variables())?)?;
    std::fs::write(workdir.secrets_file(), serde_json::to_vec(&reading.secrets)?)?;
    Ok((reading.changes, Excerpt::of_file(log, &reading.secrets)?))
}
