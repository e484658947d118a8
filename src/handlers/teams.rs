//! Asking the server's rule for teams whether someone may give a command.

use std::{collections::HashMap, time::Duration};

use crate::{
    app::App,
    domain::{
        base::Repo,
        command::{TeamGrant, TeamRule, teams_with},
        decide::{AffectedRoots, AuthzRequest, EventContext},
        pull::PullRequest,
        records::SubjectState,
        terraform::Variables,
    },
    engine::{Workdir, run_authz_script, variables},
    fault::Fault,
    git::Reuse,
};

const DEADLINE: Duration = Duration::from_secs(60);

/// One petition before `team_authz`.
pub struct Hearing<'a> {
    app: &'a App,
    script: &'a str,
    args: Vec<String>,
    variables: Variables,
}

/// Before anything runs for the occasion. Returns the last hearing, which is the command's if there is one.
pub async fn screen<'a>(
    app: &'a App,
    context: &mut EventContext<'_>,
    subject: &SubjectState,
) -> Result<Option<Hearing<'a>>, Fault> {
    let mut last = None;
    for authz_request in context.authz_requests(subject, &app.config) {
        let is_granted = match &app.config.commands.teams {
            TeamRule::AnyWriter => true,
            // A bot cannot be in a team, so its own list decides.
            TeamRule::Listed(_)
                if app.config.commands.allows_bot(&authz_request.by, Some(authz_request.permission)) =>
            {
                true
            }
            TeamRule::Listed(grants) => is_in_one(app, &subject.id.repo, &authz_request, grants).await?,
            TeamRule::Script(script) => {
                let hearing = last.insert(Hearing::new(app, script, context.pull, &authz_request).await?);
                hearing.passes(&app.temporary_folder().await?.workdir, &[]).await?
            }
        };
        if !is_granted {
            tracing::info!(by = %authz_request.by, permission = %authz_request.permission, "no team has the permission");
            context.deny(authz_request, Vec::new());
        }
    }
    Ok(last)
}

async fn is_in_one(app: &App, repo: &Repo, authz_request: &AuthzRequest, grants: &[TeamGrant]) -> Result<bool, Fault> {
    let Some(teams) = teams_with(grants, authz_request.permission, repo) else { return Ok(true) };
    for team in &teams {
        if app.forges.of(repo)?.is_member(team, &authz_request.by).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

impl<'a> Hearing<'a> {
    async fn new(
        app: &'a App,
        script: &'a str,
        pull: &PullRequest,
        authz_request: &AuthzRequest,
    ) -> Result<Self, Fault> {
        let (repo, command) = (&pull.id.repo, authz_request.permission.to_string());
        let teams = app.forges.of(repo)?.teams_of(repo, &authz_request.by).await?;
        let teams = teams.iter().map(|team| format!("{}/{}", team.org, team.name));
        let args = [command.clone(), repo.full_name().to_owned()].into_iter().chain(teams).collect();
        let mut variables = variables::for_pull(pull, &authz_request.invocation);
        variables.insert("COMMAND_NAME".to_owned(), command);
        Ok(Self { app, script, args, variables })
    }

    /// Once the command's roots are known, the script is asked about each.
    pub async fn screen_roots(
        &self,
        context: &mut EventContext<'_>,
        subject: &SubjectState,
        survey: Option<&AffectedRoots>,
    ) -> Result<(), Fault> {
        let (app, Some(authz_request)) = (self.app, context.command_authz_request()) else { return Ok(()) };
        let (mut denied, mut checkouts) = (Vec::new(), HashMap::new());
        for root in context.targets(subject, survey, &app.config) {
            if !checkouts.contains_key(&root.source) {
                let folder = app.temporary_folder().await?;
                let workdir = &folder.workdir;
                app.check_out(context.pull, &root.source, workdir, &workdir.checkout(), Reuse::Allowed).await?;
                checkouts.insert(&root.source, folder);
            }
            let workdir = &checkouts[&root.source].workdir;
            let checkout = workdir.checkout().display().to_string();
            let about = [
                ("REPO_ROOT", checkout.as_str()),
                ("REPO_REL_PATH", root.id.dir.as_str()),
                ("WORKSPACE", root.id.workspace.as_str()),
                ("PROJECT_NAME", root.id.name.as_deref().unwrap_or_default()),
            ];
            if !self.passes(workdir, &about).await? {
                denied.push(root.id.clone());
            }
        }
        if !denied.is_empty() {
            context.deny(authz_request, denied);
        }
        Ok(())
    }

    async fn passes(&self, workdir: &Workdir, about: &[(&str, &str)]) -> Result<bool, Fault> {
        let mut variables = self.variables.clone();
        variables.extend(about.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())));

        let verdict = run_authz_script(&self.app.engine_tools.env, self.script, &self.args, &variables, workdir);
        Ok(tokio::time::timeout(DEADLINE, verdict).await.unwrap_or(Ok(false))?)
    }
}
