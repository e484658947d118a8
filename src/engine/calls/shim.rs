//! The shim: plangate itself, started under the engine's name when a step or Terragrunt calls the engine.
//!
//! Only the shim can see in which directory the engine runs, and with which variables and workspace. The shim records
//! these for the server, makes sure that a saved plan is applied once and with its original inputs, and then executes
//! the real engine.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    os::unix::{fs::symlink, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, ExitCode, ExitStatus, Stdio},
};

use anyhow::{Context as _, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    context::{Context, Subcommand, WORKSPACE},
    record::{CALLS_DIR, CallKind, EngineCall},
    replay::SavedContext,
};
use crate::{
    domain::{
        base::Digest,
        terraform::{Distribution, Variables, flag_values},
    },
    engine::{
        Workdir,
        inputs::{
            modules,
            root_values::{AUTO_LOADED_AT_THE_PLAN, ValuesFile, auto_loaded_names},
            values,
        },
        install::versions::Engine,
    },
};

const SETTINGS: &str = "shim.json";
/// With this variable set, the plan for `$PLANFILE` leaves its errors in [`PLAN_ERRORS`] and its detailed exit code in
/// [`PLAN_EXIT_CODE`]. Both files lie among the records of calls.
pub const RECORD_PLAN_RESULT: &str = "PLANGATE_RECORD_PLAN_RESULT";
pub const PLAN_ERRORS: &str = "plan.errors";
pub const PLAN_EXIT_CODE: &str = "plan.exit-code";

#[derive(Serialize, Deserialize)]
pub struct Settings {
    /// The real engine behind each name.
    pub engines: BTreeMap<String, Engine>,
    /// Only an apply stage has a saved plan.
    pub saved_plan: Option<SavedPlan>,
}

/// The reviewed plan, as it was when the stage began.
#[derive(Serialize, Deserialize)]
pub struct SavedPlan {
    pub file: PathBuf,
    /// `None` if the workflow has made no plan file.
    pub digest: Option<Digest>,
    /// The digest of the installed modules, if a step could fetch them again. The plan file holds the modules' code,
    /// but not their scripts.
    pub modules: Option<Digest>,
    pub replay: SavedContext,
}

/// One call that the shim is passing on to the engine.
struct Shim {
    /// The path of the call's record, without an extension.
    record: PathBuf,
    command: Command,
    /// The flags that come before the subcommand.
    global_args: Vec<OsString>,
    args: Vec<OsString>,
    context: Context,
}

impl Workdir {
    /// The folder of the shims, which comes first on the steps' `PATH`.
    pub(in crate::engine) fn shims(&self) -> PathBuf {
        self.scratch("bin")
    }

    /// Links each engine's name to `this_program`.
    pub(in crate::engine) fn install_shims(&self, this_program: &Path, settings: &Settings) -> io::Result<()> {
        self.sandbox().inside(|| {
            _ = fs::remove_dir_all(self.shims());
            fs::create_dir_all(self.shims())?;
            fs::create_dir_all(self.scratch(CALLS_DIR))?;
            settings.engines.keys().try_for_each(|name| symlink(this_program, self.shims().join(name)))
        })?;
        self.write_json(&self.shims().join(SETTINGS), settings)
    }
}

/// Whether this program was started under an engine's name.
pub fn is_called_as_an_engine() -> bool {
    let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let is_a_version = |rest: &str| rest.is_empty() || rest.parse::<semver::Version>().is_ok();
    Distribution::ALL.iter().any(|kind| name.strip_prefix(kind.program()).is_some_and(is_a_version))
}

/// Records the call, and replaces this process with the engine. This returns only on an error, or if the shim had to
/// run the engine as a child to copy its output.
pub fn run_shim() -> anyhow::Result<ExitCode> {
    let link = which::which(std::env::args_os().next().unwrap_or_default())?;
    let shims = link.parent().context("the engine's name has no directory")?;
    let settings = fs::read(shims.join(SETTINGS))
        .context("plangate was started under an engine's name, which works only in a run's steps")?;
    let Settings { mut engines, saved_plan } = serde_json::from_slice(&settings)?;
    let engine = link.file_name().and_then(|name| engines.remove(name.to_str()?)).context("there is no such engine")?;
    let mut shim = Shim::new(engine, shims)?;
    let words: Vec<_> = shim.args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect();
    let Some((subcommand, args)) = words.split_first() else { return shim.exec_engine() };
    let args = [&values::implied_args(subcommand, &shim.context.variables), args].concat();
    shim.context.values = values::in_args(&args);
    let kind = match subcommand.as_str() {
        "init" => CallKind::Init,
        "plan" => CallKind::Plan { file: flag_values(&args, "out").pop().map(|file| shim.resolve(&file)), args },
        "apply" => shim.prepare_apply(&args, saved_plan)?,
        "destroy" | "import" | "refresh" => CallKind::Write,
        "output" if args.iter().any(|arg| arg == "-json") => return shim.copy_outputs(),
        _ => return shim.exec_engine(),
    };
    let plan_file = shim.context.variable("PLANFILE").map(|file| shim.resolve(file));
    let makes_the_plan = matches!(&kind, CallKind::Plan { file, .. } if file.is_some() && *file == plan_file);
    shim.write_record(kind).context("cannot record the call of the engine")?;
    if makes_the_plan {
        shim.copy_auto_loaded().context("cannot read the root's values files")?;
        if shim.context.variable(RECORD_PLAN_RESULT).is_some() {
            return shim.record_plan_result();
        }
    }
    shim.exec_engine()
}

impl Shim {
    fn new(engine: Engine, shims: &Path) -> anyhow::Result<Self> {
        let mut global_args: Vec<_> = std::env::args_os().skip(1).collect();
        let subcommand = global_args.iter().position(|arg| !arg.as_encoded_bytes().starts_with(b"-"));
        let args = global_args.split_off(subcommand.unwrap_or(global_args.len()));
        let chdir = global_args.iter().find_map(|arg| arg.to_str()?.strip_prefix("-chdir="));
        let dir = working_directory()?.join(chdir.unwrap_or_default()).components().collect();
        let lossy = |text: OsString| text.to_string_lossy().into_owned();
        let variables: Variables = std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value))).collect();
        // The name starts with the time, so that a run's records sort in the order of its calls.
        let name = format!("{:020}-{}", Timestamp::now().as_nanosecond(), std::process::id());
        let mut shim = Self {
            record: shims.with_file_name(CALLS_DIR).join(name),
            command: Command::new(&engine.program),
            global_args,
            args,
            context: Context { engine, dir, variables, values: Vec::new() },
        };
        // The real engine may be a wrapper that looks for the engine on PATH, and it must not find the shim again.
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::split_paths(&path).filter(|dir| dir != shims).chain([shims.to_owned()]);
        shim.set("PATH", Some(&lossy(std::env::join_paths(path)?)));
        Ok(shim)
    }

    fn set(&mut self, name: &str, value: Option<&str>) {
        match value {
            Some(value) => self.command.env(name, value),
            None => self.command.env_remove(name),
        };
        self.context = self.context.clone().with_variable(name, value.map(str::to_owned));
    }

    /// Makes the path absolute. The file need not exist yet, so only the symlinks in its folder's path are followed.
    fn resolve(&self, file: &str) -> PathBuf {
        let path = self.context.dir.join(file);
        let real = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        real().unwrap_or(path)
    }

    /// Restores the reviewed plan's inputs, and refuses a plan that was changed or applied before. The engine alone
    /// would accept a plan again if the first apply has not raised the state's serial.
    fn prepare_apply(&mut self, args: &[String], saved_plan: Option<SavedPlan>) -> anyhow::Result<CallKind> {
        let follows_a_flag = args.iter().nth_back(1).is_some_and(|flag| flag.ends_with("-var-file"));
        let Some(file) = args.last().map(|file| self.resolve(file)).filter(|file| file.is_file() && !follows_a_flag)
        else {
            return Ok(CallKind::Write);
        };
        let digest = crate::artifacts::sha256(File::open(&file)?)?;
        let mut applied_key = Digest::of([digest.as_str(), &self.context.dir.to_string_lossy()]);
        if let Some(saved) = saved_plan.filter(|saved| saved.file.canonicalize().is_ok_and(|saved| saved == file)) {
            let replay = saved.replay;
            for (name, value) in replay.changes_to(&self.context.variables) {
                self.set(&name, value.as_deref());
            }
            if saved.digest.is_some_and(|reviewed| reviewed != digest) {
                bail!("a step has replaced the reviewed plan in $PLANFILE: take that step out of the apply stage")
            }
            if saved.modules.is_some() && saved.modules != modules::digest_of_installed(&self.context)? {
                bail!(
                    "a step has changed the modules that the plan was made with: take `init -upgrade` out of the apply stage"
                )
            }
            let given = Subcommand::ApplySavedPlan.accepted(&replay.args, &self.context.engine.version);
            let before_the_file = self.args.len() - 1;
            self.args.splice(before_the_file..before_the_file, given.iter().map(OsString::from));
            self.context.values.extend(replay.args);
            applied_key = digest;
        }
        match File::create_new(self.record.with_file_name(format!("{}.applied", applied_key.as_str()))) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                bail!("this plan has been given to the engine before, and an apply is never repeated: comment /plan")
            }
            created => created?,
        };
        Ok(CallKind::Write)
    }

    /// Runs `output -json` and keeps a copy. Terragrunt reads a dependency's outputs this way, in a folder that it
    /// removes at once.
    fn copy_outputs(mut self) -> anyhow::Result<ExitCode> {
        let command = self.command.args(&self.global_args).args(&self.args);
        let ended = command.stdin(Stdio::inherit()).stderr(Stdio::inherit()).output()?;
        if ended.status.success() {
            let file = self.record.with_extension("outputs");
            fs::write(&file, &ended.stdout)?;
            self.write_record(CallKind::Outputs { file })?;
        }
        io::stdout().write_all(&ended.stdout)?;
        Ok(exit_code(ended.status))
    }

    /// Runs the plan, and saves its errors and exit code. A retry replaces both files, so only the last attempt counts.
    /// The shim exits with 0 for a plan with changes, so that any other code from Terragrunt means a failure.
    fn record_plan_result(mut self) -> anyhow::Result<ExitCode> {
        self.args.insert(1, "-detailed-exitcode".into());
        let mut copy = File::create(self.record.with_file_name(PLAN_ERRORS))?;
        let mut engine = self.command.args(&self.global_args).args(&self.args).stderr(Stdio::piped()).spawn()?;
        for line in engine.stderr.take().into_iter().flat_map(|errors| BufReader::new(errors).split(b'\n')) {
            let line = [&line?[..], b"\n"].concat();
            copy.write_all(&line)?;
            io::stderr().write_all(&line)?;
        }
        let status = engine.wait()?;
        fs::write(self.record.with_file_name(PLAN_EXIT_CODE), status.code().unwrap_or(1).to_string())?;
        Ok(if status.code() == Some(2) { ExitCode::SUCCESS } else { exit_code(status) })
    }

    fn copy_auto_loaded(&self) -> io::Result<()> {
        let dir = &self.context.dir;
        let files = ValuesFile::read_all(dir, auto_loaded_names(dir), |file| fs::read(file))?;
        fs::write(self.record.with_file_name(AUTO_LOADED_AT_THE_PLAN), serde_json::to_vec(&files)?)
    }

    /// The record names copies of the values files, because a later step may remove the files. A pipe is skipped, so
    /// that the engine can still read it.
    fn write_record(&self, kind: CallKind) -> io::Result<()> {
        let mut context = Context { values: Vec::new(), ..self.context.clone() };
        // The selected workspace is recorded now, because a later step may select another.
        if context.variable(WORKSPACE).is_none() && kind != CallKind::Init {
            let selected = fs::read_to_string(context.selection_file()).unwrap_or_else(|_| "default".to_owned());
            context = context.with_variable(WORKSPACE, Some(selected.trim().to_owned()));
        }
        for value in &self.context.values {
            match values::file_of(value) {
                Some(file) if context.dir.join(file).is_file() => {
                    // The copy is named by its content, so that two calls with the same values have equal records.
                    let content = fs::read(context.dir.join(file))?;
                    let copy = self.record.with_file_name(values::name_of_copy(Digest::of([&content]).as_str(), file));
                    fs::write(&copy, content)?;
                    context.values.push(values::of_file(copy.display()));
                }
                Some(_) => {}
                None => context.values.push(value.clone()),
            }
        }
        EngineCall { context, kind }.write(&self.record)
    }

    fn exec_engine(mut self) -> anyhow::Result<ExitCode> {
        let error = self.command.args(&self.global_args).args(&self.args).exec();
        Err(error).with_context(|| format!("cannot start {}", self.context.engine.program.display()))
    }
}

fn exit_code(status: ExitStatus) -> ExitCode {
    status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}

/// Prefers `PWD` if it leads to the current directory, as the engine does. So a path through a symlink stays the same
/// in later commands.
fn working_directory() -> io::Result<PathBuf> {
    let real = std::env::current_dir()?;
    let given = std::env::var_os("PWD").map(PathBuf::from).filter(|given| given.is_absolute());
    Ok(given.filter(|given| given.canonicalize().is_ok_and(|given| given == real)).unwrap_or(real))
}
