//! A run's credentials: those that its environment gives its phase, with tokens that stay fresh while it runs.

use std::convert::Infallible;

use jiff::Timestamp;

use crate::{
    app::App,
    domain::{
        base::Stage,
        records::Run,
        rules::{CredentialEnv, Credentials, RunIdentity},
        terraform::Root,
    },
    engine::{Secrets, Workdir},
    fault::Fault,
    system::child::ChildEnv,
};

pub struct RunCredentials<'a> {
    app: &'a App,
    pub workdir: &'a Workdir,
    identity: RunIdentity,
    credentials: Credentials,
}

impl<'a> RunCredentials<'a> {
    pub fn new(app: &'a App, run: &Run, root: &Root, phase: Stage, workdir: &'a Workdir) -> Self {
        let rules = app.config.rules(&run.subject().repo, root);
        let identity = RunIdentity {
            repository: run.subject().repo.clone(),
            environment: rules.environment().cloned(),
            stage: phase,
            directory: root.id.dir.clone(),
            workspace: root.id.workspace.clone(),
            commit: run.request.head.clone(),
            pull_request: run.subject().number.pull_number(),
            run: run.id,
        };
        Self { app, workdir, identity, credentials: rules.credentials(phase) }
    }

    /// Writes its files, closes the server's own for the same clouds, and returns the run's environment.
    pub fn install(&self) -> Result<ChildEnv, Fault> {
        let mut env = self.env();
        for (name, source) in &self.credentials.secrets {
            // Only a server without this phase among its duties starts without them.
            env.set(std::env::var(source.as_str()).iter().map(|value| (name.as_str(), value)));
        }
        self.workdir.withhold_credentials(&self.credentials.clouds());
        self.write_files()?;
        Ok(self
            .app
            .engine_tools
            .env
            .changed(env.variables.iter().map(|(name, value)| (name.as_str(), value.as_deref()))))
    }

    /// What to mask in output.
    pub fn secrets(&self) -> Secrets {
        self.credentials.secrets.values().filter_map(|source| std::env::var(source.as_str()).ok()).collect()
    }

    /// Keeps the tokens fresh while `work` goes on.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        tokio::select! {
            result = work => result,
            never = self.renew() => match never {},
        }
    }

    async fn renew(&self) -> Infallible {
        let Some(issuer) = &self.app.issuer else { return std::future::pending().await };
        loop {
            tokio::time::sleep(issuer.lifetime / 3).await;
            if let Err(fault) = self.write_files() {
                tracing::warn!(%fault, "cannot renew the run's tokens");
            }
        }
    }

    pub fn write_files(&self) -> Result<(), Fault> {
        let Some(issuer) = &self.app.issuer else { return Ok(()) };
        let CredentialEnv { tokens, mut files, .. } = self.env();
        for (name, audience) in tokens {
            files.push((name, issuer.token(&self.identity, &audience, Timestamp::now())?));
        }
        Ok(files
            .iter()
            .try_for_each(|(name, text)| self.workdir.write(&self.workdir.scratch(name), text.as_bytes()))?)
    }

    fn env(&self) -> CredentialEnv {
        self.credentials.env(&self.identity, self.app.issuer.as_ref().map(|_| self.workdir.path()))
    }
}
