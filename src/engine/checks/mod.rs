//! Running the tools that check a root's code or its plan.
//!
//! [`CheckRunner`] runs each check, and [`formats`] parses the tool's output. [`preparation`], [`planned_code`] and
//! [`configuration`] give [`scanners`] the code and the values of the plan itself, and [`settings`] keeps a pull
//! request from configuring its own checks. [`policies`] runs conftest's policy sets.

mod configuration;
mod formats;
mod planned_code;
mod policies;
mod preparation;
mod scanners;
mod settings;

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::process::Command;

use self::{
    formats::{RawFinding, ToolReport},
    planned_code::PlannedCode,
    scanners::Scanner,
};
use super::{
    Session,
    calls::context::{Context, Subcommand},
    inputs::root_values::RootValues,
    output::lines::without_colours,
    secrets::Redactor,
    steps::custom,
};
use crate::{
    domain::{
        base::{RepoPath, truncate_middle},
        rules::{BuiltInTool, Check, CheckOutcome, CheckTool, Finding},
        terraform::Driver,
    },
    fault::Failure,
};

pub use self::policies::PolicyRun;

const MAX_REPORT_BYTES: u64 = 64 << 20;
const MAX_MESSAGE_BYTES: usize = 1000;
const MAX_OUTPUT_BYTES: usize = 4000;

/// Runs the checks of one root. `base` is a checkout of the base branch, beside the pull request's checkout.
pub struct CheckRunner<'a> {
    session: Session<'a>,
    base: PathBuf,
    /// The files in which the two checkouts differ.
    changed: Vec<PathBuf>,
    /// The directory in which `init` has run, if it has. Under Terragrunt this is a copy of the unit and its source.
    initialized_dir: Option<PathBuf>,
    planned_values: Option<RootValues>,
    planned_code: Option<PlannedCode>,
    redactor: Arc<Redactor>,
}

/// What a tool has printed, and how it ended.
struct ToolOutput {
    output: String,
    errors: String,
    code: Option<i32>,
}

impl ToolOutput {
    /// Returns `report` if it agrees with the tool's exit code. A tool has crashed if its exit code is not in `codes`,
    /// or if it fails without a finding.
    fn as_report(&self, report: Option<ToolReport>, codes: &[i32]) -> Result<ToolReport, Failure> {
        let Self { output, errors, code } = self;
        let is_valid = |report: &ToolReport| match report {
            ToolReport::Findings(found) if found.is_empty() => *code == Some(0),
            _ => code.is_some_and(|code| codes.contains(&code)),
        };
        let unread = || {
            format!("The tool's output is not a valid report.\n{output}\n{errors}\n{}", custom::describe_exit(*code))
                .replace("\n\n", "\n")
        };
        report.filter(is_valid).ok_or_else(|| Failure::User(unread()))
    }
}

impl<'a> CheckRunner<'a> {
    pub async fn new(mut session: Session<'a>, base: PathBuf, changed: Vec<PathBuf>) -> Result<Self, Failure> {
        let redactor = session.updated_redactor().await?;
        Ok(Self { session, base, changed, initialized_dir: None, planned_values: None, planned_code: None, redactor })
    }

    /// Has the engine write the restored plan's JSON again, so that the JSON describes the very file that would be
    /// applied.
    pub async fn read_plan(&mut self) -> Result<(), Failure> {
        let none = || {
            Failure::User(
                "There is no JSON plan to check. Have the workflow write $PLANFILE, with Terraform 0.12 or later."
                    .to_owned(),
            )
        };
        let shown = self.session.show(&self.session.context()?).await;
        self.session.redact_failure(shown).await?.map(drop).ok_or_else(none)
    }

    pub async fn run(&mut self, check: &Check) -> Result<CheckOutcome, Failure> {
        self.session.workdir.append_to_log(&format!("Checking with {}", check.name));
        let report = match &check.tool {
            CheckTool::BuiltIn(tool) => self.run_built_in(*tool, check).await?,
            CheckTool::Sarif(script) => {
                let dir = match self.prepare_engine_dir().await {
                    // If the plan has failed, `init` often fails too, and the script may not need `init`.
                    Err(Failure::User(_)) if self.planned_code.is_none() => self.session.dir(),
                    prepared => prepared?,
                };
                self.write_values(&dir)?;
                let mut command = self.session.command(&script.shell);
                // A unit that a stack generates exists only in the planned code.
                if let Some(code) = &self.planned_code
                    && self.is_generated_by_a_stack()
                {
                    let unit = code.checkout.join(self.session.root.id.dir.as_str());
                    command.current_dir(&unit).env("PWD", &unit).env("DIR", &unit);
                }
                command.args(custom::arguments(script)).env("BASE_DIR", &self.base);
                command.env("VALUES_DIR", self.values_dir());
                self.run_and_parse(command, &[0, 1, 2], formats::sarif).await?
            }
            CheckTool::PolicySet(_) => {
                return Ok(CheckOutcome::Broken("A policy set runs in the workflow's policy_check stage.".to_owned()));
            }
        };
        Ok(self.outcome(report))
    }

    async fn run_built_in(&mut self, tool: BuiltInTool, check: &Check) -> Result<ToolReport, Failure> {
        let args = self.session.expand(&check.args);
        match tool {
            BuiltInTool::Fmt => self.check_formatting(&args).await,
            BuiltInTool::Validate => self.run_engine(Subcommand::Validate, &args, formats::validate).await,
            BuiltInTool::Test => self.run_engine(Subcommand::Test, &args, formats::test).await,
            BuiltInTool::Tflint => self.scan(Scanner::Tflint, check.mode, &args).await,
            BuiltInTool::Trivy => self.scan(Scanner::Trivy, check.mode, &args).await,
            BuiltInTool::Checkov => self.scan(Scanner::Checkov, check.mode, &args).await,
            BuiltInTool::Conftest => {
                self.conftest(self.tool("conftest", &["test", "--all-namespaces"])?, &self.base, &args).await
            }
            BuiltInTool::Infracost => self.estimate_cost(&args).await,
        }
    }

    async fn run_engine(
        &mut self,
        subcommand: Subcommand,
        args: &[String],
        parse: fn(&str) -> Option<ToolReport>,
    ) -> Result<ToolReport, Failure> {
        self.initialize().await?;
        let mut command = self.session.context()?.command(subcommand);
        command.args(args);
        let printed = self.run_tool(command).await?;
        printed
            .as_report(parse(&printed.output).filter(|report| printed.code == Some(0) || report.has_error()), &[0, 1])
    }

    async fn estimate_cost(&self, args: &[String]) -> Result<ToolReport, Failure> {
        let mut command = self.tool("infracost", &["breakdown", "--format=json", "--no-color", "--path"])?;
        command.arg(self.session.workdir.show_file()).args(args).current_dir(&self.base).env("PWD", &self.base);
        self.run_and_parse(command, &[0], formats::infracost).await.map_err(|error| match error {
            Failure::User(text) => Failure::User(format!(
                "{text}\nThis check needs Infracost 0.10, since 2.0 cannot price a plan's JSON. If `infracost --version` \
                 shows another, have an operator install 0.10."
            )),
            fault => fault,
        })
    }

    /// Returns the directories of the root and of its local modules.
    fn local_dirs(&self) -> impl Iterator<Item = PathBuf> {
        let root = self.session.root;
        let checkout = self.session.workdir.checkout();
        [&root.id.dir].into_iter().chain(&root.setup.modules).map(move |dir| checkout.join(dir.as_str()))
    }

    fn is_generated_by_a_stack(&self) -> bool {
        matches!(self.session.root.setup.driver, Driver::Terragrunt { stack: Some(_), .. })
    }

    async fn check_formatting(&self, args: &[String]) -> Result<ToolReport, Failure> {
        let mut unformatted = Vec::new();
        // A unit that a stack generates has no committed code of its own.
        for dir in self.local_dirs().skip(usize::from(self.is_generated_by_a_stack())) {
            let context = Context { dir, ..self.session.default_context() };
            let mut command = context.command(Subcommand::Fmt);
            command.args(args).arg(&context.dir);
            match self.run_and_parse(command, &[0, 3], formats::fmt).await? {
                ToolReport::Findings(found) => {
                    unformatted.extend(found.into_iter().map(|found| found.with_absolute_path(&context.dir)))
                }
                other => return Ok(other),
            }
        }
        Ok(ToolReport::Findings(unformatted))
    }

    fn tool(&self, name: &str, args: &[&str]) -> Result<Command, Failure> {
        let own = self.session.engine_tools.engines.bin.join(name);
        let program = self.session.engine_tools.env.find(name).or(own.is_file().then_some(own));
        let program = program.ok_or_else(|| {
            Failure::User(format!("There is no {name} on the server's PATH. Have an operator install it."))
        })?;
        let mut command = self.session.command(program);
        command.args(args).envs([("INFRACOST_SKIP_UPDATE_CHECK", "true"), ("CKV_SKIP_PACKAGE_UPDATE_CHECK", "true")]);
        Ok(command)
    }

    async fn run_and_parse(
        &self,
        command: Command,
        codes: &[i32],
        parse: fn(&str) -> Option<ToolReport>,
    ) -> Result<ToolReport, Failure> {
        let printed = self.run_tool(command).await?;
        printed.as_report(parse(&printed.output), codes)
    }

    async fn run_tool(&self, command: Command) -> Result<ToolOutput, Failure> {
        let workdir = self.session.workdir;
        let mut bytes = Vec::new();
        let path = workdir.scratch("check.out");
        let ended = workdir.run(command, workdir.create(&path)?).await?;
        workdir.open(&path)?.take(MAX_REPORT_BYTES).read_to_end(&mut bytes)?;
        Ok(ToolOutput {
            output: String::from_utf8_lossy(&bytes).into_owned(),
            errors: ended.errors.text,
            code: ended.code,
        })
    }

    fn outcome(&self, report: ToolReport) -> CheckOutcome {
        let place = |RawFinding { finding, file }| {
            let file = file.and_then(|file: String| self.in_the_repository(Path::new(&file)));
            let redacted = self.redactor.matcher.redact(&without_colours(&finding.message));
            let message = truncate_middle(&redacted, MAX_MESSAGE_BYTES).into_owned();
            let in_full = if finding.full_message.is_empty() { finding.message } else { finding.full_message };
            let resource =
                finding.resource.as_ref().map(|address| self.redactor.matcher.redact_address(address).into_owned());
            Finding {
                resource,
                line: if file.is_some() { finding.line } else { None },
                file,
                message,
                full_message: in_full,
                ..finding
            }
        };
        match report {
            ToolReport::Findings(found) => CheckOutcome::Found(found.into_iter().map(place).collect()),
            ToolReport::Cost(cost) => CheckOutcome::Priced(cost),
            ToolReport::Inconclusive(why) => CheckOutcome::Broken(why.to_owned()),
        }
    }

    /// Returns the outcome of a check that could not run, with `text` redacted and truncated.
    pub fn broken_outcome(&self, text: &str) -> CheckOutcome {
        let redacted = self.redactor.excerpt(text.as_bytes()).unwrap_or_default();
        CheckOutcome::Broken(truncate_middle(redacted.trim(), MAX_OUTPUT_BYTES).into_owned())
    }

    /// Returns the path in the repository of a file that a tool has named. A downloaded or generated file has none,
    /// because there is nothing to link to.
    fn in_the_repository(&self, given: &Path) -> Option<RepoPath> {
        let checked_out = |path: PathBuf| {
            let real = path.canonicalize().ok()?;
            let path: RepoPath = real.strip_prefix(self.session.workdir.checkout()).ok()?.to_str()?.parse().ok()?;
            let is_fetched = path.segments().any(|name| matches!(name, ".terraform" | ".terragrunt-cache"));
            (!is_fetched).then_some(path)
        };
        let file = self.session.dir().join(given);
        match &self.planned_code {
            Some(code) if file.starts_with(&code.checkout) => {
                checked_out(self.session.workdir.checkout().join(code.original_of(&file)?.as_str()))
            }
            _ => checked_out(file.clone()).or_else(|| checked_out(self.original_of(given)?)),
        }
    }

    /// Finds the file, in the unit or a local source, from which Terragrunt has copied `file`.
    fn original_of(&self, file: &Path) -> Option<PathBuf> {
        let copy = self.initialized_dir.as_ref()?;
        let workdir = self.session.workdir;
        let name = file.strip_prefix(copy).unwrap_or(file);
        let content = workdir.read(&copy.join(file)).ok()?;
        self.local_dirs().map(|dir| dir.join(name)).find(|file| workdir.read(file).is_ok_and(|own| own == content))
    }
}
