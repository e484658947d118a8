//! Runs the pre-workflow and post-workflow hooks of `repos.yaml`. A pre-workflow hook may write `atlantis.yaml`.

use std::{path::PathBuf, sync::Arc, time::Duration};

use super::Checkouts;
use crate::{
    config::{self, LiveConfig},
    domain::{
        command::{CommandName, Invocation},
        pull::PullRequest,
        records::{PostHookInput, Unplannable},
        terraform::{Hook, HookResult, HookTime, Source, Variables},
    },
    engine::{Workdir, run_hooks, variables},
    fault::{Failure, Fault, split},
    system::child::ChildEnv,
};

pub struct Hooks {
    pub config: LiveConfig,
    pub checkouts: Arc<Checkouts>,
    pub env: ChildEnv,
    pub timeout: Duration,
}

/// A tree's configuration after its pre-workflow hooks.
pub(super) struct TreeConfig {
    /// The content of `atlantis.yaml`, if the tree has one.
    pub file: Option<Vec<u8>>,
    /// Whether the hooks have changed any other file, in which case each run must repeat them.
    pub made_other_files: bool,
    pub hooks: HookResult,
}

impl Hooks {
    /// A hook that is limited to plans also runs before an apply, because the apply needs the same configuration.
    pub(super) fn pre_hooks(&self, pull: &PullRequest, invocation: &Invocation) -> Vec<Hook> {
        self.configured(pull, HookTime::Before, &[CommandName::Plan, invocation.command])
    }

    fn configured(&self, pull: &PullRequest, time: HookTime, commands: &[CommandName]) -> Vec<Hook> {
        self.config.current().for_repo(&pull.id.repo).hooks(time, commands).into_iter().cloned().collect()
    }

    /// Runs the pre-workflow hooks in a temporary checkout of `source`, to learn what they write.
    pub(super) async fn generate_config(
        &self,
        pull: &PullRequest,
        invocation: &Invocation,
        source: &Source,
    ) -> Result<TreeConfig, Failure<Unplannable>> {
        let (folder, checkout) = self.checkouts.temporary(pull, source).await?;
        let workdir = &folder.workdir;
        let ran = self.run_pre_hooks(pull, invocation, workdir).await;
        let hooks = ran.map_err(|failure| failure.map_user(|text| Unplannable::HookFailed { text }))?;
        let path = workdir
            .checkout()
            .join(self.config.current().for_repo(&pull.id.repo).file().segments().collect::<PathBuf>());
        let read = || workdir.sandbox().inside(|| config::read_file(&path).map_err(std::io::Error::other));
        let file = workdir.is_checked_out_file(&path).then(read).transpose();
        let changes = checkout.changes().await?;
        let made_other_files = changes.has_deletions || changes.written.iter().any(|written| *written != path);
        folder.release().await;
        Ok(TreeConfig { file: file.map_err(Fault::broken)?, made_other_files, hooks })
    }

    /// A failed hook is an error only if the server requires hooks to pass. The error leaves out the hook's output,
    /// because nothing marks the secrets in it.
    pub async fn run_pre_hooks(
        &self,
        pull: &PullRequest,
        invocation: &Invocation,
        workdir: &Workdir,
    ) -> Result<HookResult, Failure> {
        let variables = variables::for_pull(&self.config.current().repo_names.in_current_repo(pull), invocation);
        let Err(output) = split(self.run(pull, &self.pre_hooks(pull, invocation), workdir, variables).await)? else {
            return Ok(HookResult::Passed);
        };
        tracing::warn!(output, "a pre-workflow hook failed");
        if self.config.current().planning.hooks_must_pass {
            let text = "A pre-workflow hook has failed, and its output is in the server's log.";
            return Err(Failure::User(text.to_owned()));
        }
        Ok(HookResult::Failed)
    }

    /// Runs the post-workflow hooks in a temporary checkout.
    pub async fn run_post_hooks(&self, input: &PostHookInput) -> Result<(), Failure> {
        let PostHookInput { pull, invocation, has_errors, source, .. } = input;
        let (folder, _) = self.checkouts.temporary(pull, source).await?;
        let mut variables = variables::for_pull(&self.config.current().repo_names.in_current_repo(pull), invocation);
        variables.insert("COMMAND_HAS_ERRORS".to_owned(), has_errors.to_string());
        let hooks = self.configured(pull, HookTime::After, &[invocation.command]);
        let ran = self.run(pull, &hooks, &folder.workdir, variables).await;
        folder.release().await;
        ran
    }

    /// The user's error is the output of the hook that failed.
    async fn run(
        &self,
        pull: &PullRequest,
        hooks: &[Hook],
        workdir: &Workdir,
        mut variables: Variables,
    ) -> Result<(), Failure> {
        variables.extend(self.checkouts.module_credentials(&pull.id.repo).await?);
        match tokio::time::timeout(self.timeout, run_hooks(&self.env, hooks, workdir, &variables)).await {
            Ok(ran) => ran,
            Err(_) => Err(Failure::User("The hook ran longer than --plan-timeout, and was stopped.".to_owned())),
        }
    }
}
