//! Running the engine through Terragrunt, and catching plans that rest on its mock outputs.

use std::{collections::BTreeMap, path::PathBuf};

use serde::de::IgnoredAny;

use super::{Session, StepError};
use crate::domain::{path::RepoPath, state::Variables, workflow::Driver};

/// Terragrunt's warning that it has made up the outputs of a dependency.
pub(super) const MOCK_OUTPUTS: &str = "mock outputs provided";

pub(super) fn on_mock_outputs() -> StepError {
    StepError::Failed(format!(
        "The plan was made on {MOCK_OUTPUTS} by Terragrunt, so it cannot be applied. Apply its dependencies first."
    ))
}

/// After an error of the engine, Terragrunt repeats it with the whole command line.
pub(super) fn without_echo(errors: &str) -> &str {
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
    /// The program for the built-in steps, and what it must be told.
    pub(super) fn driver(&self) -> Result<(PathBuf, Variables), StepError> {
        if self.root.recipe.driver == Driver::Plangate {
            return Ok((self.engine.program.clone(), Variables::new()));
        }
        let missing = || {
            StepError::Failed(
                "This is a Terragrunt unit, and there is no terragrunt on the server's PATH. Install it.".to_owned(),
            )
        };
        let switches =
            ["TG_TF_FORWARD_STDOUT", "TG_NO_COLOR", "TG_NON_INTERACTIVE"].map(|name| (name, "true".to_owned()));
        let settings = [
            ("TG_TF_PATH", self.engine.program.display().to_string()),
            ("TG_LOG_LEVEL", "warn".to_owned()),
            ("TG_LOG_FORMAT", "bare".to_owned()),
        ];
        let variables = switches.into_iter().chain(settings).map(|(name, value)| (name.to_owned(), value));
        Ok((self.toolbox.env.find("terragrunt").ok_or_else(missing)?, variables.collect()))
    }

    /// Makes the directory of a unit that a stack generates. For any other root this does nothing.
    pub async fn generate_stack(&self) -> Result<(), StepError> {
        let Driver::Terragrunt { stack: Some(stack), .. } = &self.root.recipe.driver else { return Ok(()) };
        let (mut generate, dir) = (self.driven(&["stack", "generate"])?, self.workdir.checkout().join(stack.as_str()));
        // Terragrunt would lay the new units over committed ones, which may be out of date.
        _ = self.workdir.fence().inside(|| std::fs::remove_dir_all(dir.join(".terragrunt-stack")));
        generate.current_dir(&dir).env("PWD", &dir).envs(&self.module_login);
        self.step(generate, self.workdir.transcript()?).await
    }

    /// Terragrunt gives no warning where it fills in only the outputs that a state lacks, so each dependency is asked.
    pub(super) async fn refuse_mocks(&self) -> Result<(), StepError> {
        let Driver::Terragrunt { mocked, .. } = &self.root.recipe.driver else { return Ok(()) };
        for (dependency, outputs) in mocked {
            match self.outputs_of(dependency).await {
                Ok(real) if outputs.iter().all(|name| real.contains_key(name)) => {}
                Ok(_) => return Err(on_mock_outputs()),
                // A script may give Terragrunt credentials that nothing else has. Then its warning is all there is.
                Err(StepError::Failed(_)) if !self.root.recipe.workflow.has_the_plan_step() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn outputs_of(&self, unit: &RepoPath) -> Result<BTreeMap<String, IgnoredAny>, StepError> {
        let (mut output, said) = (self.driven(&["output", "-json"])?, self.workdir.scratch("outputs.json"));
        let dir = self.workdir.checkout().join(unit.as_str());
        output.current_dir(&dir).env("PWD", &dir).envs(&self.module_login);
        self.step(self.in_workspace(output, &self.workspace_in_use())?, self.workdir.create(&said)?).await?;
        // What `init` and the unit's hooks print comes before and after it.
        let said = format!("\n{}", std::io::read_to_string(self.workdir.open(&said)?)?);
        let outputs = said
            .rfind("\n{")
            .and_then(|start| serde_json::Deserializer::from_str(&said[start..]).into_iter().next()?.ok());
        outputs.ok_or_else(|| {
            StepError::Failed(format!(
                "The outputs of {unit} cannot be read. Check that `terragrunt output -json` works there."
            ))
        })
    }
}
