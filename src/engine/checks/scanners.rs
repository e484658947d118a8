//! Running tflint, trivy and checkov, which evaluate the root's code by themselves.

use std::{path::Path, process::Stdio};

use tokio::process::Command;

use super::{
    CheckRunner,
    formats::{self, ToolReport},
    planned_code::PlannedCode,
    settings,
};
use crate::{
    domain::{
        rules::{BuiltInTool, CheckMode},
        terraform::without_json,
    },
    fault::Failure,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scanner {
    Tflint,
    Trivy,
    Checkov,
}

impl Scanner {
    fn tool(self) -> BuiltInTool {
        match self {
            Self::Tflint => BuiltInTool::Tflint,
            Self::Trivy => BuiltInTool::Trivy,
            Self::Checkov => BuiltInTool::Checkov,
        }
    }

    fn args(self) -> &'static [&'static str] {
        match self {
            Self::Tflint => &["--format=json"],
            Self::Trivy => &[
                "config",
                "--format=json",
                "--quiet",
                "--skip-check-update",
                "--skip-version-check",
                "--disable-telemetry",
                ".",
            ],
            Self::Checkov => {
                &["--directory=.", "--framework=terraform", "--output=json", "--quiet", "--compact", "--skip-download"]
            }
        }
    }

    fn values_flag(self) -> &'static str {
        if self == Self::Trivy { "--tf-vars" } else { "--var-file" }
    }
}

impl CheckRunner<'_> {
    pub(super) async fn scan(
        &mut self,
        scanner: Scanner,
        mode: CheckMode,
        args: &[String],
    ) -> Result<ToolReport, Failure> {
        if scanner != Scanner::Trivy && self.has_tofu_files() {
            return Ok(ToolReport::Inconclusive(
                "This scanner cannot read .tofu files. Rename them to .tf, or use trivy.",
            ));
        }
        let workdir = self.session.workdir;
        let dir = self.prepare_engine_dir().await?;
        let source = if mode == CheckMode::Block { &self.base } else { &workdir.checkout() };
        workdir
            .sandbox()
            .inside(|| settings::link_settings_files(scanner.tool(), source, &self.session.root.id.dir, &dir))?;
        if scanner == Scanner::Tflint {
            // This downloads only the plugins that are not installed yet.
            let mut install = self.scanner_command(scanner, &["--init"], &dir)?;
            install.args(args);
            workdir.step(install, Stdio::null()).await?;
        }
        let Some(code) = &self.planned_code else { return self.run_scanner(scanner, args, &dir).await };
        let mut found = Vec::new();
        // The planned code is also scanned alone, since a file that the plan lacks could hide a finding.
        for configuration in code.configurations() {
            code.write(workdir, configuration)?;
            match self.run_scanner(scanner, args, &dir).await? {
                ToolReport::Findings(more) => {
                    found.extend(more.into_iter().map(|finding| finding.with_absolute_path(&dir)))
                }
                other => return Ok(other),
            }
        }
        Ok(ToolReport::Findings(found))
    }

    async fn run_scanner(&self, scanner: Scanner, args: &[String], dir: &Path) -> Result<ToolReport, Failure> {
        let mut command = self.scanner_command(scanner, scanner.args(), dir)?;
        for file in self.write_values(dir)? {
            command.arg(scanner.values_flag()).arg(file);
        }
        command.args(args);
        match scanner {
            Scanner::Tflint => self.run_and_parse(command, &[0, 2], formats::tflint).await,
            Scanner::Trivy => self.run_and_parse(command, &[0, 1], formats::trivy).await,
            Scanner::Checkov => self.run_and_parse(command, &[0, 1], formats::checkov).await,
        }
    }

    fn scanner_command(&self, scanner: Scanner, args: &[&str], dir: &Path) -> Result<Command, Failure> {
        let mut command = self.tool(&scanner.tool().to_string(), args)?;
        command.current_dir(dir).env("PWD", dir).env("TRIVY_CACHE_DIR", self.session.workdir.create_tmpdir()?);
        command.envs([self.workspace_variable()?]);
        Ok(command)
    }

    fn has_tofu_files(&self) -> bool {
        let is_for_tofu = |name: &str| without_json(name).ends_with(".tofu");
        let mut files = self.local_dirs().filter_map(|dir| dir.read_dir().ok()).flatten().flatten();
        files.any(|file| is_for_tofu(&file.file_name().to_string_lossy()))
            || self.planned_code.iter().flat_map(PlannedCode::local_file_names).any(is_for_tofu)
    }
}
