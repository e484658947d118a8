//! Planning each root by hand in a plain clone, with no help from plangate.

use std::{path::Path, process::Command};

use super::repository::{Root, Tool};
use crate::support::{Engine, WorkingCopy, isolated};

/// The text of a plan, or the error output of the command that failed.
pub type Plan = Result<String, String>;

/// Each branch is cloned to the same place, since a plan may show an absolute path.
pub fn plans(roots: &[Root], copy: &WorkingCopy, branch: &str, home: &Path) -> Vec<Plan> {
    let clone = home.join("plain");
    copy.git(&["clone", "--branch", branch, ".", clone.to_str().unwrap()]);
    let plans = roots.iter().map(|root| plan(root, &clone, home)).collect();
    std::fs::remove_dir_all(clone).unwrap();
    plans
}

fn plan(root: &Root, clone: &Path, home: &Path) -> Plan {
    let run = |program: &str, dir: &str, args: &[&str], flags: &[String]| {
        let mut command = offline(program, home);
        command.current_dir(clone.join(dir)).envs(root.variables.clone()).args(args).args(flags);
        let output = command.output().unwrap_or_else(|error| panic!("cannot start {program} in {dir}: {error}"));
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    };
    let program = if root.tool == Tool::Tofu { "tofu" } else { "terragrunt" };
    match &root.tool {
        Tool::Tofu => _ = run(program, &root.dir, &["init", "-reconfigure", "-no-color"], &root.init_flags)?,
        Tool::Terragrunt => {}
        Tool::Stack(dir) => _ = run(program, dir, &["stack", "generate"], &[])?,
    }
    let printed = run(program, &root.dir, &["plan", "-input=false", "-no-color"], &root.plan_flags)?;
    // Terragrunt runs `init` first, and what that prints is no part of the plan.
    let start = printed.find("OpenTofu will perform").ok_or_else(|| format!("nothing is planned:\n{printed}"))?;
    Ok(printed[start..].to_owned())
}

/// A program that sees none of this machine's settings and looks for no update.
fn offline(program: &str, home: &Path) -> Command {
    let mut command = isolated(program, home);
    command.env("TG_TF_PATH", Engine::Tofu.program());
    command.envs(["TG_TF_FORWARD_STDOUT", "TG_NO_COLOR", "TG_NON_INTERACTIVE"].map(|name| (name, "true")));
    command
}
