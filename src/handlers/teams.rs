//! Asking the server's rule for teams whether someone may give a command.

use std::{collections::HashMap, time::Duration};

use crate::{
    app::App,
    domain::{
        desk::{Occasion, Petition, Survey},
        docket::Docket,
        permission::{TeamRule, teams_with},
        pull::PullRequest,
        state::Variables,
    },
    engine::{Workdir, passes, variables},
    fault::Fault,
};

const DEADLINE: Duration = Duration::from_secs(60);

/// One petition before `team_authz`.
struct Hearing<'a> {
    app: &'a App,
    script: &'a str,
    args: Vec<String>,
    variables: Variables,
}

/// Before anything runs for the occasion.
pub async fn screen(app: &App, occasion: &mut Occasion<'_>, docket: &Docket) -> Result<(), Fault> {
    for petition in occasion.petitions(docket, &app.policy) {
        if !is_granted(app, occasion.pull, &petition).await? {
            tracing::info!(by = %petition.by, permission = %petition.permission, "no team has the permission");
            occasion.deny(petition, Vec::new());
        }
    }
    Ok(())
}

/// Once its roots are known, a script is asked about each.
pub async fn screen_roots(
    app: &App,
    occasion: &mut Occasion<'_>,
    docket: &Docket,
    survey: Option<&Survey>,
) -> Result<(), Fault> {
    let (TeamRule::Script(script), Some(petition)) = (&app.policy.commands.teams, occasion.command_petition()) else {
        return Ok(());
    };
    let hearing = Hearing::new(app, script, occasion.pull, &petition).await?;
    let (mut denied, mut checkouts) = (Vec::new(), HashMap::new());
    for root in occasion.targets(docket, survey, &app.policy) {
        if !checkouts.contains_key(&root.source) {
            let (removed_when_dropped, workdir) = app.temporary_workdir(&docket.pull.repo)?;
            app.check_out(&docket.pull.repo, &root.source, &workdir).await?;
            checkouts.insert(&root.source, (removed_when_dropped, workdir));
        }
        let workdir = &checkouts[&root.source].1;
        let checkout = workdir.checkout().display().to_string();
        let about = [
            ("REPO_ROOT", checkout.as_str()),
            ("REPO_REL_PATH", root.id.dir.as_str()),
            ("WORKSPACE", root.id.workspace.as_str()),
            ("PROJECT_NAME", root.id.name.as_deref().unwrap_or_default()),
        ];
        if !hearing.passes(workdir, &about).await? {
            denied.push(root.id.clone());
        }
    }
    if !denied.is_empty() {
        occasion.deny(petition, denied);
    }
    Ok(())
}

async fn is_granted(app: &App, pull: &PullRequest, petition: &Petition) -> Result<bool, Fault> {
    let teams = match &app.policy.commands.teams {
        TeamRule::AnyWriter => None,
        TeamRule::Listed(grants) => teams_with(grants, petition.permission, &pull.id.repo),
        TeamRule::Script(script) => {
            let (_removed_when_dropped, workdir) = app.temporary_workdir(&pull.id.repo)?;
            return Hearing::new(app, script, pull, petition).await?.passes(&workdir, &[]).await;
        }
    };
    let Some(teams) = teams else { return Ok(true) };
    for team in &teams {
        if app.forges.of(&pull.id.repo)?.is_member(team, &petition.by).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

impl<'a> Hearing<'a> {
    async fn new(app: &'a App, script: &'a str, pull: &PullRequest, petition: &Petition) -> Result<Self, Fault> {
        let (repo, command) = (&pull.id.repo, petition.permission.to_string());
        let teams = app.forges.of(repo)?.teams_of(repo, &petition.by).await?;
        let teams = teams.iter().map(|team| format!("{}/{}", team.org, team.name));
        let args = [command.clone(), repo.full_name().to_owned()].into_iter().chain(teams).collect();
        let mut variables = variables::of_the_pull(pull, &petition.invocation);
        variables.insert("COMMAND_NAME".to_owned(), command);
        Ok(Self { app, script, args, variables })
    }

    async fn passes(&self, workdir: &Workdir, about: &[(&str, &str)]) -> Result<bool, Fault> {
        let mut variables = self.variables.clone();
        variables.extend(about.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())));

        let verdict = passes(&self.app.toolbox.env, self.script, &self.args, &variables, workdir);
        Ok(tokio::time::timeout(DEADLINE, verdict).await.unwrap_or(Ok(false))?)
    }
}
