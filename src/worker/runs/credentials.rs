//! Gives a run the credentials that its environment has for its stage, and renews their tokens while it runs.

use std::convert::Infallible;

use jiff::Timestamp;

use crate::{
    credentials::issuer::Issuer,
    domain::{
        base::Stage,
        records::Run,
        rules::{CredentialEnv, Credentials, RunIdentity, ServerConfig},
        terraform::Root,
    },
    engine::{Secrets, Workdir},
    fault::Fault,
    system::child::ChildEnv,
};

pub struct RunCredentials<'a> {
    issuer: Option<&'a Issuer>,
    workdir: &'a Workdir,
    identity: RunIdentity,
    credentials: Credentials,
}

impl<'a> RunCredentials<'a> {
    pub fn new(
        config: &ServerConfig,
        issuer: Option<&'a Issuer>,
        run: &Run,
        root: &Root,
        stage: Stage,
        workdir: &'a Workdir,
    ) -> Self {
        let rules = config.rules(&run.subject().repo, root);
        let identity = RunIdentity {
            repository: config.repo_names.current(&run.subject().repo),
            environment: rules.environment().cloned(),
            stage,
            directory: root.id.dir.clone(),
            workspace: root.id.workspace.clone(),
            commit: run.request.head.clone(),
            pull_request: run.subject().number.pull_number(),
            run: run.id,
        };
        Self { issuer, workdir, identity, credentials: rules.credentials(stage) }
    }

    /// Writes the credential files, and hides the server's own credentials for the same clouds. Returns `server_env`
    /// with the run's variables.
    pub fn install(&self, server_env: &ChildEnv) -> Result<ChildEnv, Fault> {
        let mut env = self.env();
        for (name, source) in &self.credentials.secrets {
            // At its start the server has checked that these variables are set, for each stage that its role handles.
            env.set(std::env::var(source.as_str()).iter().map(|value| (name.as_str(), value)));
        }
        self.workdir.withhold_credentials(&self.credentials.clouds());
        self.write_files()?;
        Ok(server_env.changed(env.variables.iter().map(|(name, value)| (name.as_str(), value.as_deref()))))
    }

    /// Returns the values to redact from the run's output.
    pub fn secrets(&self) -> Secrets {
        self.credentials.secrets.values().filter_map(|source| std::env::var(source.as_str()).ok()).collect()
    }

    /// Keeps the tokens fresh while `work` goes on.
    pub async fn renew_during<T>(&self, work: impl Future<Output = T>) -> T {
        tokio::select! {
            result = work => result,
            never = self.renew() => match never {},
        }
    }

    async fn renew(&self) -> Infallible {
        let Some(issuer) = self.issuer else { return std::future::pending().await };
        loop {
            tokio::time::sleep(issuer.lifetime / 3).await;
            if let Err(fault) = self.write_files() {
                tracing::warn!(%fault, "cannot renew the run's tokens");
            }
        }
    }

    pub fn write_files(&self) -> Result<(), Fault> {
        let Some(issuer) = self.issuer else { return Ok(()) };
        let CredentialEnv { tokens, mut files, .. } = self.env();
        for (name, audience) in tokens {
            files.push((name, issuer.token(&self.identity, &audience, Timestamp::now())?));
        }
        for (name, text) in &files {
            self.workdir.write(&self.workdir.scratch(name), text.as_bytes())?;
        }
        Ok(())
    }

    fn env(&self) -> CredentialEnv {
        self.credentials.env(&self.identity, self.issuer.map(|_| self.workdir.path()))
    }
}
