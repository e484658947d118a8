//! Checks whether someone may give a command, by the server's team allowlist or its `team_authz` script.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use crate::{
    config::LiveConfig,
    domain::{
        base::{Login, Repo},
        command::{Permission, TeamGrant, TeamRule, teams_with},
        decide::{AffectedRoots, AuthzRequest, EventContext, Pushers},
        pull::PullRequest,
        records::SubjectState,
        terraform::Variables,
    },
    engine::{Workdir, run_authz_script, variables},
    fault::Fault,
    forge::Forges,
    lookup::Checkouts,
    system::child::ChildEnv,
};

const SCRIPT_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Authorizer {
    pub config: LiveConfig,
    pub forges: Arc<Forges>,
    pub checkouts: Arc<Checkouts>,
    pub env: ChildEnv,
}

/// The `team_authz` script, with the arguments and variables of one request.
pub(super) struct AuthzScript<'a> {
    authorizer: &'a Authorizer,
    script: String,
    args: Vec<String>,
    variables: Variables,
}

impl Authorizer {
    /// Records in `context` each request that is denied. This must come before anything runs for the event.
    ///
    /// If a script decides, this returns the script of the last request, which is the command's if there is a command.
    pub(super) async fn check(
        &self,
        context: &mut EventContext<'_>,
        subject: &SubjectState,
        pushers: Option<&Pushers>,
    ) -> Result<Option<AuthzScript<'_>>, Fault> {
        let config = self.config.current();
        let commands = &config.commands;
        let mut last_script = None;
        for request in context.authz_requests(subject, pushers, &config) {
            let is_granted = match &commands.teams {
                // A bot cannot be in a team, so the list of allowed bots decides.
                TeamRule::Listed(_) if commands.allows_bot(&request.by, Some(request.permission)) => true,
                TeamRule::Listed(grants) => {
                    self.is_granted_by_team(&subject.id.repo, &request.by, request.permission, grants).await?
                }
                TeamRule::Script(script) => {
                    let script = last_script.insert(self.script_for(script, context.pull, &request).await?);
                    script.passes(&self.checkouts.reservations.reserve_temporary().await?.workdir, &[]).await?
                }
            };
            if !is_granted {
                tracing::info!(by = %request.by, permission = %request.permission, "no team has the permission");
                context.deny(request, Vec::new());
            }
        }
        Ok(last_script)
    }

    /// Whether the team allowlist lets `by` pass. A script is run only for a real command, so it refuses nobody here.
    pub async fn passes_the_allowlist(&self, repo: &Repo, by: &Login, permission: Permission) -> Result<bool, Fault> {
        match &self.config.current().commands.teams {
            TeamRule::Listed(grants) => self.is_granted_by_team(repo, by, permission, grants).await,
            TeamRule::Script(_) => Ok(true),
        }
    }

    async fn is_granted_by_team(
        &self,
        repo: &Repo,
        by: &Login,
        permission: Permission,
        grants: &BTreeMap<String, Vec<TeamGrant>>,
    ) -> Result<bool, Fault> {
        let config = self.config.current();
        let (current, names) = (config.repo_names.current(repo), config.forge_of(repo).team_names);
        let listed = grants.get(repo.host()).and_then(|grants| teams_with(grants, permission, &current, names));
        let Some(teams) = listed else {
            return Ok(true);
        };
        for team in &teams {
            if self.forges.of(repo)?.is_member(team, by).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn script_for<'a>(
        &'a self,
        script: &str,
        pull: &PullRequest,
        request: &AuthzRequest,
    ) -> Result<AuthzScript<'a>, Fault> {
        let repo = &pull.id.repo;
        let command = request.permission.to_string();
        let teams = self.forges.of(repo)?.teams_of(repo, &request.by).await?;
        let teams = teams.iter().map(|team| team.path().to_owned());
        let pull = &self.config.current().repo_names.in_current_repo(pull);
        let args = [command.clone(), pull.id.repo.full_name().to_owned()].into_iter().chain(teams).collect();
        let mut variables = variables::for_pull(pull, &request.invocation);
        variables.insert("COMMAND_NAME".to_owned(), command);
        Ok(AuthzScript { authorizer: self, script: script.to_owned(), args, variables })
    }
}

impl AuthzScript<'_> {
    /// Runs the script again for each of the command's roots, once those are known.
    pub async fn check_roots(
        &self,
        context: &mut EventContext<'_>,
        subject: &SubjectState,
        roots: Option<&AffectedRoots>,
    ) -> Result<(), Fault> {
        let Authorizer { config, checkouts, .. } = self.authorizer;
        let Some(request) = context.command_authz_request() else { return Ok(()) };
        let mut denied = Vec::new();
        let mut folders = HashMap::new();
        for root in context.targets(subject, roots, &config.current()) {
            if !folders.contains_key(&root.source) {
                let (folder, _) = checkouts.temporary(context.pull, &root.source).await?;
                folders.insert(&root.source, folder);
            }
            let workdir = &folders[&root.source].workdir;
            let checkout = workdir.checkout().display().to_string();
            let root_variables = [
                ("REPO_ROOT", checkout.as_str()),
                ("REPO_REL_PATH", root.id.dir.as_str()),
                ("WORKSPACE", root.id.workspace.as_str()),
                ("PROJECT_NAME", root.id.name.as_deref().unwrap_or_default()),
            ];
            if !self.passes(workdir, &root_variables).await? {
                denied.push(root.id.clone());
            }
        }
        if !denied.is_empty() {
            context.deny(request, denied);
        }
        Ok(())
    }

    async fn passes(&self, workdir: &Workdir, root_variables: &[(&str, &str)]) -> Result<bool, Fault> {
        let mut variables = self.variables.clone();
        variables.extend(root_variables.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())));
        let verdict = run_authz_script(&self.authorizer.env, &self.script, &self.args, &variables, workdir);
        Ok(tokio::time::timeout(SCRIPT_TIMEOUT, verdict).await.unwrap_or(Ok(false))?)
    }
}
