//! Running `show -json` without starting the providers.
//!
//! `show` needs only the providers' schemas, but for a large provider it takes seconds to load them: the engine hashes
//! the package, starts it, and decodes thousands of resource types. So [`record`] asks each package of the provider
//! store for its schema once, and [`serve`] answers in its place, with only the types that the plan names. The JSON is
//! the same. `plan` and `apply` always talk to the real providers.

mod grpc;
mod record;
mod recording;
mod serve;
mod types;

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, SystemTime},
};

use tokio::process::Command;

pub use self::{
    record::record_schema,
    serve::{RecordedProvider, show_with_schemas},
};
use super::{
    Session,
    calls::context::{Context, Subcommand},
    install::providers::ProviderStore,
};
use crate::{fault::Failure, system::child::ProcessGroup};

/// With this variable the engine connects to providers that are running already.
const REATTACH: &str = "TF_REATTACH_PROVIDERS";
const RECORDING_TIMEOUT: Duration = Duration::from_secs(60);
/// A provider that gives no schema without its variables must not delay every plan.
const RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

impl Session<'_> {
    /// Writes the plan's JSON to `json`. Returns `false` if that is still to be done, with the real providers.
    pub(super) async fn show_with_recorded_schemas(&self, context: &Context, json: &Path) -> Result<bool, Failure> {
        let (Some(store), Some(plangate), None) =
            (self.provider_store(), &self.engine_tools.engines.shim, context.variable(REATTACH))
        else {
            return Ok(false);
        };
        let mut providers = Vec::new();
        for locked in self.locked_providers(context) {
            let Some(package) = store.package_at(&locked.path_in(&context.data_dir().join("providers"))) else {
                continue;
            };
            match self.recording_of(&package, store, plangate).await {
                Ok(recording) => providers.push(RecordedProvider { source: locked.source, recording }),
                Err(error) => tracing::warn!(%error, provider = locked.source, "cannot record a provider's schema"),
            }
        }
        if providers.is_empty() {
            return Ok(false);
        }
        let mut command = context.bare_command(plangate);
        command.arg("show-with-schemas").arg(self.workdir.plan_file());
        command.args(providers.iter().map(RecordedProvider::to_string)).arg("--").arg(&context.engine.program);
        command.args(Subcommand::ShowJson.with_values(&context.values, &context.engine.version));
        let has_succeeded = self.workdir.run(command, self.workdir.create(json)?).await?.code == Some(0);
        if !has_succeeded {
            // The recordings may be damaged. The engine's error can quote secrets, so it is not logged.
            tracing::warn!("`show` has failed with the recorded schemas, and is run again with the providers");
            providers.iter().for_each(|provider| _ = fs::remove_file(&provider.recording));
        }
        Ok(has_succeeded)
    }

    /// Returns the file with the schema of `package`, and records it first if there is none.
    async fn recording_of(&self, package: &Path, store: &ProviderStore, plangate: &Path) -> io::Result<PathBuf> {
        let recording = package.with_extension("schema");
        // The time of the last use keeps the recording in the store.
        if File::open(&recording).and_then(|file| file.set_modified(SystemTime::now())).is_ok() {
            return Ok(recording);
        }
        let failed = package.with_extension("no-schema");
        if failed
            .metadata()
            .and_then(|mark| mark.modified())
            .is_ok_and(|at| at.elapsed().is_ok_and(|age| age < RETRY_AFTER))
        {
            return Err(io::Error::other("an earlier recording has failed, and is tried again after a day"));
        }
        // Every repository shares the recording, so the provider gets no variable and no folder of this run.
        let folder = tempfile::tempdir_in(&store.dir)?;
        let output = tempfile::NamedTempFile::new_in(&store.dir)?;
        let mut command = Command::new(plangate);
        command.arg("record-schema").arg(package).current_dir(&folder).env_clear();
        command.stdin(Stdio::null()).stdout(output.reopen()?).stderr(Stdio::null());
        let sandbox = self.workdir.sandbox().clone().with_writable(folder.path().to_owned());
        let recorded = ProcessGroup::run(command, &sandbox);
        if !matches!(tokio::time::timeout(RECORDING_TIMEOUT, recorded).await, Ok(Ok(status)) if status.success()) {
            File::create(failed)?;
            return Err(io::Error::other("the provider has not given its schema"));
        }
        output.persist(&recording)?;
        Ok(recording)
    }
}
