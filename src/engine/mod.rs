//! Running `tofu` or `terraform`.

mod applying;
mod backend;
mod capture;
mod excerpt;
mod init;
mod plan_json;
mod planning;
mod session;
mod supervisor;
mod workdir;

use std::path::PathBuf;

use anyhow::{Context, bail};

pub use self::{
    applying::{await_apply, interrupt_apply},
    session::{Session, StepError},
    supervisor::supervise,
    workdir::{Workdir, Workdirs},
};
use crate::{
    child::ChildEnv,
    domain::plan::{Distribution, EngineVersion},
};

pub struct Engine {
    program: PathBuf,
    pub version: EngineVersion,
    env: ChildEnv,
}

impl Engine {
    /// The `wanted` engine on `PATH`, or else whichever is there.
    pub async fn find(env: ChildEnv, wanted: Option<Distribution>) -> anyhow::Result<Self> {
        let candidates = wanted.map_or(vec![Distribution::Terraform, Distribution::OpenTofu], |wanted| vec![wanted]);
        let on_path = |distribution: &Distribution| {
            Some((*distribution, which::which_in(distribution.program(), env.get("PATH"), "/").ok()?))
        };
        let Some((distribution, program)) = candidates.iter().find_map(on_path) else {
            let names: Vec<_> = candidates.iter().map(|distribution| distribution.program()).collect();
            bail!("there is no {} on PATH: install it, or change --default-tf-distribution", names.join(" or "));
        };
        let cannot_run = || format!("cannot learn the version of {}", program.display());
        let said = env
            .command(&program)
            .arg("version")
            .env("CHECKPOINT_DISABLE", "1")
            .output()
            .await
            .with_context(cannot_run)?;
        let version = String::from_utf8_lossy(&said.stdout)
            .split_whitespace()
            .find_map(|word| word.strip_prefix('v')?.parse().ok());
        Ok(Self { version: EngineVersion { distribution, version: version.with_context(cannot_run)? }, program, env })
    }
}
