//! Running the tools that judge a root's code or its plan.

mod formats;
mod policies;
mod settings;

use std::{
    io::Read,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
};

use tokio::process::Command;

use self::formats::{Reading, Unplaced};
pub use self::policies::PolicyRun;
use super::{Session, StepError, context::Subcommand, custom, lines::without_colours, secrets::Redactor};
use crate::domain::{
    checks::{BuiltIn, Check, Finding, Mode, Outcome, Subject, Tool},
    path::RepoPath,
    text::clip,
    workflow::{EngineStep, Step},
};

const LARGEST_REPORT: u64 = 64 << 20;
const LONGEST_MESSAGE: usize = 1000;
const LONGEST_OUTPUT: usize = 4000;

/// A session in which checks run, with the base branch beside the pull request's checkout.
pub struct Bench<'a> {
    session: Session<'a>,
    base: PathBuf,
    /// The files in which the two checkouts differ.
    changed: Vec<PathBuf>,
    is_initialized: bool,
    redactor: Arc<Redactor>,
}

/// What a tool has printed, and how it ended.
struct Printed {
    output: String,
    errors: String,
    code: Option<i32>,
}

impl<'a> Bench<'a> {
    pub async fn new(mut session: Session<'a>, base: PathBuf, changed: Vec<PathBuf>) -> Result<Self, StepError> {
        let redactor = learn_secrets(&mut session).await?;
        Ok(Self { session, base, changed, is_initialized: false, redactor })
    }

    /// Has the engine write the restored plan's JSON anew, so that it is that of the very file that would be applied.
    pub async fn read_plan(&mut self) -> Result<(), StepError> {
        let none = || {
            StepError::Failed(
                "There is no plan in JSON to judge. Have the workflow write $PLANFILE, with Terraform 0.12 or later."
                    .to_owned(),
            )
        };
        let shown = self.session.show(&self.session.context()?).await;
        self.session.masking_failure(shown).await?.map(drop).ok_or_else(none)
    }

    pub async fn run(&mut self, check: &Check) -> Result<Outcome, StepError> {
        self.session.workdir.tell(&format!("Checking with {}", check.name));
        let reading = match &check.tool {
            Tool::BuiltIn(tool) => {
                self.take_settings(*tool, check.mode)?;
                self.run_built_in(*tool, check).await?
            }
            Tool::Sarif(script) => {
                let mut command = self.session.command(&script.shell);
                command.args(custom::arguments(script)).env("BASE_DIR", &self.base);
                self.read(command, &[0, 1, 2], formats::sarif).await?
            }
            Tool::PolicySet(_) => {
                return Ok(Outcome::Broken("A policy set runs in the workflow's policy_check stage.".to_owned()));
            }
        };
        Ok(self.outcome(reading))
    }

    async fn run_built_in(&mut self, tool: BuiltIn, check: &Check) -> Result<Reading, StepError> {
        let (json, temporary) = (self.session.workdir.show_file(), self.session.workdir.temporary_files()?);
        if matches!(tool, BuiltIn::Validate | BuiltIn::Test) {
            self.initialize().await?;
        }
        if matches!(tool, BuiltIn::Tflint | BuiltIn::Checkov) && self.has_tofu_files() {
            return Ok(Reading::Nonsense("It cannot read .tofu files. Rename them to .tf, or use trivy."));
        }
        let (session, args) = (&self.session, self.session.expand(&check.args));
        let mut command = match tool {
            BuiltIn::Fmt => return self.format(&args).await,
            BuiltIn::Validate => session.context()?.command(Subcommand::Validate),
            BuiltIn::Test => session.context()?.command(Subcommand::Test),
            BuiltIn::Tflint => self.tool("tflint", &["--format=json"])?,
            BuiltIn::Trivy => self.tool(
                "trivy",
                &[
                    "config",
                    "--format=json",
                    "--quiet",
                    "--skip-check-update",
                    "--skip-version-check",
                    "--disable-telemetry",
                    ".",
                ],
            )?,
            BuiltIn::Checkov => self.tool(
                "checkov",
                &[
                    "--directory",
                    ".",
                    "--framework",
                    "terraform",
                    "--output",
                    "json",
                    "--quiet",
                    "--compact",
                    "--skip-download",
                ],
            )?,
            BuiltIn::Conftest => self.tool("conftest", &["test", "--output=json", "--all-namespaces"])?,
            BuiltIn::Infracost => self.tool("infracost", &["breakdown", "--format=json", "--no-color", "--path"])?,
        };
        if check.subject() == Subject::Plan {
            command.arg(json).current_dir(&self.base).env("PWD", &self.base);
        }
        command.args(args).env("TRIVY_CACHE_DIR", temporary);
        match tool {
            BuiltIn::Validate | BuiltIn::Fmt => self.read(command, &[0, 1], formats::validate).await,
            BuiltIn::Test => self.read(command, &[0, 1], formats::test).await,
            BuiltIn::Tflint => self.read(command, &[0, 2], formats::tflint).await,
            BuiltIn::Trivy => self.read(command, &[0, 1], formats::trivy).await,
            BuiltIn::Checkov => self.read(command, &[0, 1], formats::checkov).await,
            BuiltIn::Conftest => self.read(command, &[0, 1, 2], formats::conftest).await,
            BuiltIn::Infracost => self.read(command, &[0], formats::infracost).await,
        }
    }

    fn has_tofu_files(&self) -> bool {
        let (root, checkout) = (self.session.root, self.session.workdir.checkout());
        let dirs = [&root.id.dir].into_iter().chain(&root.recipe.modules);
        let mut files = dirs.filter_map(|dir| checkout.join(dir.as_str()).read_dir().ok()).flatten().flatten();
        files.any(|file| file.file_name().to_string_lossy().trim_end_matches(".json").ends_with(".tofu"))
    }

    /// In the root and in each of its local modules.
    async fn format(&self, args: &[String]) -> Result<Reading, StepError> {
        let (root, mut unformatted) = (self.session.root, Vec::new());
        for dir in [&root.id.dir].into_iter().chain(&root.recipe.modules) {
            let mut command = self.session.own_context().command(Subcommand::Fmt);
            command.args(args).arg(self.session.workdir.checkout().join(dir.as_str()));
            match self.read(command, &[0, 3], formats::fmt).await? {
                Reading::Findings(found) => unformatted.extend(found),
                other => return Ok(other),
            }
        }
        Ok(Reading::Findings(unformatted))
    }

    /// As for a plan, but without the backend.
    async fn initialize(&mut self) -> Result<(), StepError> {
        if !self.is_initialized {
            let (root, session) = (self.session.root, &mut self.session);
            let steps = &root.recipe.workflow.plan;
            session.stock_providers(session.locked_providers(&session.own_context())).await;
            let before = steps.iter().position(|step| step.is(EngineStep::Init)).unwrap_or_default();
            for step in &steps[..before] {
                if let Step::Custom(step) = step {
                    session.custom(step).await?;
                }
            }
            let mut init = session.init_command()?;
            init.arg("-backend=false");
            let initialized = session.workdir.step(init, Stdio::null()).await;
            // The steps may have set variables, and `init` has fetched the modules.
            self.redactor = learn_secrets(session).await?;
            initialized?;
            self.is_initialized = true;
        }
        Ok(())
    }

    fn tool(&self, name: &str, args: &[&str]) -> Result<Command, StepError> {
        let own = self.session.toolbox.engines.bin.join(name);
        let program = self.session.toolbox.env.find(name).or(own.is_file().then_some(own));
        let program = program.ok_or_else(|| {
            StepError::Failed(format!("There is no {name} on the server's PATH. Have an operator install it."))
        })?;
        let mut command = self.session.command(program);
        command.args(args).envs([("INFRACOST_SKIP_UPDATE_CHECK", "true"), ("CKV_SKIP_PACKAGE_UPDATE_CHECK", "true")]);
        Ok(command)
    }

    /// A tool that ends with none of `codes` has crashed. So has one that fails without a finding.
    async fn read(
        &self,
        command: Command,
        codes: &[i32],
        parse: fn(&str) -> Option<Reading>,
    ) -> Result<Reading, StepError> {
        let Printed { output, errors, code } = self.print(command).await?;
        let is_sound = |reading: &Reading| match reading {
            Reading::Findings(found) if found.is_empty() => code == Some(0),
            _ => code.is_some_and(|code| codes.contains(&code)),
        };
        let unread = || {
            format!("Its output cannot be read.\n{output}\n{errors}\n{}", custom::ending(code)).replace("\n\n", "\n")
        };
        parse(&output).filter(is_sound).ok_or_else(|| StepError::Failed(unread()))
    }

    async fn print(&self, command: Command) -> Result<Printed, StepError> {
        let (workdir, mut bytes) = (self.session.workdir, Vec::new());
        let path = workdir.scratch("check.out");
        let ended = workdir.run(command, workdir.create(&path)?).await?;
        workdir.open(&path)?.take(LARGEST_REPORT).read_to_end(&mut bytes)?;
        Ok(Printed {
            output: String::from_utf8_lossy(&bytes).into_owned(),
            errors: ended.errors.text,
            code: ended.code,
        })
    }

    fn outcome(&self, reading: Reading) -> Outcome {
        let place = |Unplaced { finding, file }| {
            let file = file.and_then(|file: String| self.in_the_repository(Path::new(&file)));
            let masked = self.redactor.masks.mask(&without_colours(&finding.message));
            let message = clip(&masked, LONGEST_MESSAGE).into_owned();
            let in_full = if finding.in_full.is_empty() { finding.message } else { finding.in_full };
            let resource =
                finding.resource.as_ref().map(|address| self.redactor.masks.mask_address(address).into_owned());
            Finding { resource, line: finding.line.filter(|_| file.is_some()), file, message, in_full, ..finding }
        };
        match reading {
            Reading::Findings(found) => Outcome::Found(found.into_iter().map(place).collect()),
            Reading::Cost(cost) => Outcome::Priced(cost),
            Reading::Nonsense(why) => Outcome::Broken(why.to_owned()),
        }
    }

    /// A failure, fit to be shown.
    pub fn broken(&self, text: &str) -> Outcome {
        let masked = self.redactor.excerpt(text.as_bytes()).unwrap_or_default();
        Outcome::Broken(clip(masked.trim(), LONGEST_OUTPUT).into_owned())
    }

    /// `None` for a file that was downloaded or generated, since there is nothing to link to.
    fn in_the_repository(&self, file: &Path) -> Option<RepoPath> {
        let (real, checkout) = (self.session.dir().join(file).canonicalize().ok()?, self.session.workdir.checkout());
        let path: RepoPath = real.strip_prefix(checkout).ok()?.to_str()?.parse().ok()?;
        let is_fetched = path.segments().any(|name| matches!(name, ".terraform" | ".terragrunt-cache"));
        (!is_fetched).then_some(path)
    }

    fn take_settings(&self, tool: BuiltIn, mode: Mode) -> std::io::Result<()> {
        let (workdir, checkout) = (self.session.workdir, self.session.workdir.checkout());
        let source = if mode == Mode::Block { &self.base } else { &checkout };
        workdir.fence().inside(|| {
            settings::bring_files(tool, source, &checkout, &self.session.root.id.dir)?;
            let judged = self.changed.iter().filter(|_| mode == Mode::Block);
            judged
                .into_iter()
                .try_for_each(|file| settings::disarm_new_comments(tool, &self.base.join(file), &checkout.join(file)))
        })
    }
}

/// A stored plan has brought its secrets. Without one, they are those that the code marks.
async fn learn_secrets(session: &mut Session<'_>) -> Result<Arc<Redactor>, StepError> {
    if session.replay.is_none() {
        session.collect_secrets(None).await?;
    }
    Ok(session.redactor().await?)
}
