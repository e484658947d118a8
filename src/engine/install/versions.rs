//! Finding the engine that a root asks for among the installed engines, or else downloading it.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
};

use anyhow::{Context, bail};
use semver::Version;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, OnceCell};

use crate::{
    domain::{
        base::VersionConstraint,
        terraform::{Distribution, EngineRequirement, EngineVersion, Workflow},
    },
    engine::Releases,
    system::{child::ChildEnv, sandbox::Sandbox},
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Engine {
    pub(in crate::engine) program: PathBuf,
    pub version: EngineVersion,
}

pub struct Engines {
    env: ChildEnv,
    sandbox: Sandbox,
    default: EngineRequirement,
    /// The folder for downloaded engines.
    pub(in crate::engine) bin: PathBuf,
    /// The path of plangate itself, which serves as the shim. It is read at the start, because the system no longer
    /// gives the path once an upgrade has replaced the file.
    pub(in crate::engine) shim: Option<PathBuf>,
    /// `None` if downloads are turned off.
    releases: Option<Releases>,
    /// Each requirement is searched only once, and no search waits for another's download.
    found: Mutex<HashMap<Wanted, Arc<OnceCell<Engine>>>>,
}

type Wanted = (Distribution, Option<VersionConstraint>);

impl Engines {
    pub fn new(
        env: ChildEnv,
        sandbox: Sandbox,
        default: EngineRequirement,
        bin: PathBuf,
        releases: Option<Releases>,
    ) -> Self {
        let on_the_path = Distribution::ALL.into_iter().find(|kind| env.find(kind.program()).is_some());
        let default = EngineRequirement { distribution: default.distribution.or(on_the_path), ..default };
        Self { env, sandbox, default, bin, shim: std::env::current_exe().ok(), releases, found: Mutex::default() }
    }

    /// The error is a message for the user.
    pub async fn get(&self, requirement: &EngineRequirement) -> Result<Engine, String> {
        self.find(requirement.resolve(&self.default)).await
    }

    /// Returns the engines that a root's steps can call, by name. Atlantis's scripts call
    /// `terraform$ATLANTIS_TERRAFORM_VERSION`, and a Terragrunt that a script runs may choose the other distribution.
    pub(in crate::engine) async fn callable_engines(
        &self,
        own: &Engine,
        workflow: &Workflow,
    ) -> BTreeMap<String, Engine> {
        let names = [own.version.file_name(), own.version.distribution.program().to_owned()];
        let mut callable = BTreeMap::from(names.map(|name| (name, own.clone())));
        let other = Distribution::ALL.into_iter().find(|kind| *kind != own.version.distribution);
        if let Some(other) = other
            && workflow.has_scripts()
        {
            callable.extend(self.find((other, None)).await.map(|engine| (other.program().to_owned(), engine)));
        }
        callable
    }

    async fn find(&self, wanted: Wanted) -> Result<Engine, String> {
        let mut found = self.found.lock().await;
        // A downloaded engine may have been deleted since it was found.
        found.retain(|_, slot| slot.get().is_none_or(|engine| has_content(&engine.program)));
        let slot = found.entry(wanted.clone()).or_default().clone();
        drop(found);
        let engine = slot.get_or_try_init(|| self.search(wanted)).await;
        engine.cloned().map_err(|cause| format!("{cause:#}"))
    }

    async fn search(&self, (distribution, constraint): Wanted) -> anyhow::Result<Engine> {
        let name = distribution.program();
        let plain = self.probe(distribution).await;
        let Some(constraint) = constraint else {
            return plain.with_context(|| {
                format!("there is no {name} on the server's PATH: install terraform or tofu, or name a version")
            });
        };
        let fits = |engine: &Engine| constraint.admits(&engine.version.version);
        let newest = || self.installed(distribution).filter(fits).max_by_key(|engine| engine.version.version.clone());
        match (plain.filter(fits).or_else(newest), &self.releases) {
            (Some(engine), _) => Ok(engine),
            (None, Some(releases)) => self.download(releases, distribution, &constraint).await.with_context(|| {
                format!(
                    "{name} {constraint} is not installed and cannot be downloaded; install it, or ask for another \
                     version"
                )
            }),
            (None, None) => {
                let version = constraint.exact().map_or("<version>".to_owned(), Version::to_string);
                bail!(
                    "no {name} {constraint} is on the server's PATH, and downloads are off: install it as \
                     {name}{version}, or ask for another version"
                )
            }
        }
    }

    /// Finds plain `terraform` or `tofu` on `PATH`, and asks it for its version.
    async fn probe(&self, distribution: Distribution) -> Option<Engine> {
        let program = self.env.find(distribution.program())?;
        let mut command = self.env.command(&program);
        command.arg("version").env("CHECKPOINT_DISABLE", "1").stdout(Stdio::piped()).stderr(Stdio::null());
        let output = crate::system::child::spawn(&mut command, &self.sandbox).ok()?.wait_with_output().await.ok()?;
        let version = String::from_utf8_lossy(&output.stdout)
            .split_whitespace()
            .find_map(|word| word.strip_prefix('v')?.parse().ok())?;
        Some(Engine { program, version: EngineVersion { distribution, version } })
    }

    /// Lists the engines that have their version in their name, such as `terraform1.9.8`.
    fn installed(&self, distribution: Distribution) -> impl Iterator<Item = Engine> {
        let dirs = self.env.path().chain([self.bin.clone()]);
        dirs.filter_map(|dir| dir.read_dir().ok()).flatten().flatten().filter_map(move |file| {
            let version: Version = file.file_name().to_str()?.strip_prefix(distribution.program())?.parse().ok()?;
            let program = which::which(file.path()).ok().filter(|program| has_content(program))?;
            Some(Engine { program, version: EngineVersion { distribution, version } })
        })
    }

    async fn download(
        &self,
        releases: &Releases,
        distribution: Distribution,
        constraint: &VersionConstraint,
    ) -> anyhow::Result<Engine> {
        let offered = match constraint.exact() {
            Some(version) => vec![version.clone()],
            None => releases.list(distribution).await?,
        };
        let version = offered
            .into_iter()
            .filter(|version| constraint.admits(version))
            .max()
            .context("no release matches the constraint")?;
        let version = EngineVersion { distribution, version };
        let program = self.bin.join(version.file_name());
        releases.install(&version, &program).await?;
        tracing::info!(engine = %version, "downloaded an engine");
        Ok(Engine { program, version })
    }
}

/// A power loss can leave a downloaded engine empty.
fn has_content(program: &Path) -> bool {
    program.metadata().is_ok_and(|file| file.len() > 0)
}
