//! Running the engine through Terragrunt, and refusing plans that rest on Terragrunt's mock outputs.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use tokio::process::Command;

use crate::{
    domain::{
        base::RepoPath,
        terraform::{Driver, MockPath, Variables},
    },
    engine::{
        Session,
        calls::{
            context::WORKSPACE,
            record::{CallKind, EngineCall},
        },
        output::printed_json::{self, Printed},
        secrets::Outputs,
    },
    fault::Failure,
};

/// This message and those of [`merged_mock_failure`] must contain "mock outputs". `PlanFailure::from_text` looks for
/// these words, so that the root can wait for its dependencies.
pub fn mock_outputs_failure() -> Failure {
    Failure::User("The plan was made on mock outputs provided by Terragrunt, so it cannot be applied. Apply its dependencies first.".to_owned())
}

fn merged_mock_failure(path: &MockPath, dependency: &str) -> Failure {
    Failure::User(if path.is_for_any_key() {
        format!(
            "Terragrunt may have merged mock outputs into {path} of {dependency}, and the code does not tell which, so \
             the plan cannot be applied. Write mock_outputs as plain values, or take single keys from the outputs."
        )
    } else {
        format!(
            "The plan was made on mock outputs: {dependency} has no {path}, so it cannot be applied. Apply that \
             dependency first, or remove the mock."
        )
    })
}

/// Whether `dir` is the directory `unit`, or Terragrunt's copy of it.
pub fn is_in_unit(dir: &Path, unit: &Path) -> bool {
    let copied = dir.ancestors().filter(|above| above.ends_with(".terragrunt-cache")).last();
    let original = copied.and_then(Path::parent).unwrap_or(dir);
    original.canonicalize().is_ok_and(|real| unit.canonicalize().is_ok_and(|unit| real == unit))
}

/// Removes the end of Terragrunt's stderr, where it repeats the engine's error with the whole command line.
pub fn without_echo(errors: &str) -> &str {
    let Some((before, _)) =
        errors.split_once("\n* Failed to execute \"").filter(|(before, _)| before.contains("Error: "))
    else {
        return errors;
    };
    before
        .trim_end()
        .rsplit_once('\n')
        .filter(|(_, last)| last.ends_with("occurred:"))
        .map_or(before, |(rest, _)| rest)
        .trim_end()
}

impl Session<'_> {
    /// Returns the program that runs the built-in steps, and the variables that it needs.
    pub(in crate::engine) fn driver(&self) -> Result<(PathBuf, Variables), Failure> {
        let shim = self.workdir.shims().join(self.engine.version.distribution.program());
        if self.root.setup.driver == Driver::Plangate {
            return Ok((shim, Variables::new()));
        }
        let missing = || {
            Failure::User(
                "This is a Terragrunt unit, and there is no terragrunt on the server's PATH. Install it.".to_owned(),
            )
        };
        let switches =
            ["TG_TF_FORWARD_STDOUT", "TG_NO_COLOR", "TG_NON_INTERACTIVE"].map(|name| (name, "true".to_owned()));
        let settings = [
            ("TG_TF_PATH", shim.display().to_string()),
            ("TG_LOG_LEVEL", "warn".to_owned()),
            ("TG_LOG_FORMAT", "bare".to_owned()),
        ];
        let variables = switches.into_iter().chain(settings).map(|(name, value)| (name.to_owned(), value));
        Ok((self.engine_tools.env.find("terragrunt").ok_or_else(missing)?, variables.collect()))
    }

    /// Builds a command for the engine, or for Terragrunt if the root is a unit.
    pub(in crate::engine) fn driver_command(&self) -> Result<Command, Failure> {
        let (program, variables) = self.driver()?;
        let mut command = self.command(program);
        command.envs(variables);
        Ok(command)
    }

    /// Makes the directory of a unit that a stack generates. For any other root this does nothing.
    pub async fn generate_stack(&mut self) -> Result<(), Failure> {
        let Driver::Terragrunt { stack: Some(stack), .. } = &self.root.setup.driver else { return Ok(()) };
        let mut generate = self.driver_command()?;
        let dir = self.workdir.checkout().join(stack.as_str());
        // Committed units are removed first. They may be out of date, and Terragrunt would merge the new units into
        // them.
        _ = self.workdir.sandbox().inside(|| std::fs::remove_dir_all(dir.join(".terragrunt-stack")));
        generate.args(["stack", "generate"]).current_dir(&dir).env("PWD", &dir).envs(&self.module_login);
        let generated = self.workdir.step(generate, self.workdir.setup_log()?).await;
        self.redact_failure(generated).await
    }

    /// Fails if a mock has filled in an output that a dependency lacks. Terragrunt gives no warning when it merges
    /// mocks into a state's outputs, so this reads the real outputs.
    pub(in crate::engine) async fn refuse_mocks(&self) -> Result<(), Failure> {
        let Driver::Terragrunt { mocked, mocked_elsewhere, .. } = &self.root.setup.driver else { return Ok(()) };
        for (dependency, paths) in mocked {
            let real = self.outputs_of(dependency).await?.values();
            if let Some(path) = paths.iter().find(|path| path.is_missing_from(&real)) {
                return Err(merged_mock_failure(path, dependency.as_str()));
            }
        }
        if mocked_elsewhere.is_empty() {
            return Ok(());
        }
        let known: Vec<_> =
            self.root.dependency_units.iter().map(|dir| self.workdir.checkout().join(dir.as_str())).collect();
        let others = self.recorded_outputs(|call| !known.iter().any(|unit| is_in_unit(&call.context.dir, unit)))?;
        let others: Vec<_> = others.iter().map(Outputs::values).collect();
        match mocked_elsewhere.iter().find(|path| others.iter().all(|real| path.is_missing_from(real))) {
            Some(path) => Err(merged_mock_failure(path, "a dependency")),
            None => Ok(()),
        }
    }

    /// Returns the outputs of `unit` that Terragrunt has read for the plan. If no engine call has recorded them, this
    /// runs `terragrunt output`.
    pub(in crate::engine) async fn outputs_of(&self, unit: &RepoPath) -> Result<Outputs, Failure> {
        let dir = self.workdir.checkout().join(unit.as_str());
        let read = || io::Result::Ok(self.recorded_outputs(|call| is_in_unit(&call.context.dir, &dir))?.pop());
        if let Some(outputs) = read()? {
            return Ok(outputs);
        }
        let mut output = self.driver_command()?;
        output.args(["output", "-json"]).current_dir(&dir).env("PWD", &dir).envs(&self.module_login);
        output.envs(self.context()?.variable(WORKSPACE).map(|name| (WORKSPACE, name)));
        self.workdir.output_of(output).await?;
        read()?.ok_or_else(|| {
            Failure::User(format!(
                "The outputs of {unit} cannot be read. Check that `terragrunt output -json` works there."
            ))
        })
    }

    fn recorded_outputs(&self, is_wanted: impl Fn(&EngineCall) -> bool) -> io::Result<Vec<Outputs>> {
        let calls = self.workdir.engine_calls()?.into_iter().filter(is_wanted);
        let files = calls.filter_map(|call| if let CallKind::Outputs { file } = call.kind { Some(file) } else { None });
        let files = files.map(|file| self.workdir.open(&file)).collect::<io::Result<Vec<_>>>()?;
        Ok(files.into_iter().filter_map(parse_outputs).collect())
    }
}

/// Returns `None` if a script has asked for a single output, because that comes without its name and its sensitivity.
pub fn parse_outputs(printed: File) -> Option<Outputs> {
    if let Printed::Json(outputs) = printed_json::read(printed, "`output -json`").ok()? { Some(outputs) } else { None }
}
