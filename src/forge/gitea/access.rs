//! Who may push to a Gitea repository.
//!
//! The route for that answers only admins, and misses people who write through a team with per-unit rights. The list
//! of possible assignees has all writers, but also teams that may write pull requests and only read code.

use std::collections::BTreeMap;

use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    domain::{
        base::{self, Login, Repo},
        pull::Access,
    },
    fault::Fault,
    forge::{
        api::{Api, MOST_PAGES},
        common::{self, Permission, User},
    },
};

#[derive(Deserialize)]
struct Team {
    id: u64,
    name: String,
    permission: String,
    units_map: Option<BTreeMap<String, String>>,
}

impl Team {
    /// Gitea answers only a member of the team or an owner of its organization.
    async fn has(&self, api: &Api, login: &Login) -> Result<bool, Fault> {
        Ok(api
            .get(&format!("/teams/{}/members/{}", self.id, common::segment(login.as_str())))
            .await?
            .status
            .is_success())
    }

    fn writes(&self, unit: &str) -> bool {
        let level = self.units_map.as_ref().and_then(|units| units.get(unit));
        matches!(self.permission.as_str(), "admin" | "owner")
            || level.is_some_and(|level| level != "read" && level != "none")
    }

    /// Gitea offers as assignees those who may so much as read pull requests through a team.
    fn is_assignable_without_code(&self) -> bool {
        let has = |unit| self.units_map.as_ref().and_then(|units| units.get(unit)).is_some_and(|level| level != "none");
        !self.writes("repo.code") && (has("repo.pulls") || self.writes("repo.issues") || self.permission == "write")
    }
}

pub async fn of(api: &Api, repo: &Repo, login: &Login) -> Result<Access, Fault> {
    let stated = api.get(&common::permission_route(repo, login)).await?;
    if stated.status != StatusCode::FORBIDDEN && stated.found::<Permission>()?.is_some_and(|found| found.writes()) {
        return Ok(Access::Write);
    }
    let assignees: Vec<User> = api.get(&format!("{}/assignees", common::repo_route(repo))).await?.json()?;
    if !assignees.iter().any(|user| user.login == *login) {
        return Ok(Access::NoWrite);
    }
    let teams = api.get(&format!("{}/teams", common::repo_route(repo))).await?;
    // A repository that a person owns has no teams.
    let teams: Vec<Team> = if teams.status == StatusCode::METHOD_NOT_ALLOWED { Vec::new() } else { teams.json()? };
    if !teams.iter().any(Team::is_assignable_without_code) {
        return Ok(Access::Write);
    }
    for team in teams.iter().filter(|team| team.writes("repo.code")) {
        if team.has(api, login).await? {
            return Ok(Access::Write);
        }
    }
    Ok(Access::Unknown)
}

pub async fn is_member(api: &Api, team: &base::Team, login: &Login) -> Result<bool, Fault> {
    match find_team(api, team).await? {
        Some(found) => found.has(api, login).await,
        None => Ok(false),
    }
}

/// Gitea's search finds each team whose name contains the text, so the one with just that name may be on any page.
async fn find_team(api: &Api, base::Team { org, name }: &base::Team) -> Result<Option<Team>, Fault> {
    #[derive(Deserialize)]
    struct Found {
        data: Vec<Team>,
    }
    for page in 1..=MOST_PAGES {
        let search = api.get(&format!("/orgs/{org}/teams/search?q={name}&limit=50&page={page}")).await?;
        let teams = if search.status.is_success() { search.json::<Found>()?.data } else { Vec::new() };
        if teams.is_empty() {
            break;
        }
        if let Some(team) = teams.into_iter().find(|team| team.name.eq_ignore_ascii_case(name)) {
            return Ok(Some(team));
        }
    }
    Ok(None)
}

pub async fn teams_of(api: &Api, repo: &Repo, login: &Login) -> Result<Vec<base::Team>, Fault> {
    let mut own = Vec::new();
    // A person has no teams, and an organization shows its own only to members.
    for team in api.list_if_visible::<Team>(&format!("/orgs/{}/teams", repo.owner())).await? {
        if team.has(api, login).await? {
            own.push(base::Team { org: repo.owner().to_owned(), name: team.name });
        }
    }
    Ok(own)
}

/// Gitea checks a token's scopes before it reads a request, so an empty one tells without changing anything.
pub async fn missing(api: &Api, repo: &Repo) -> Result<Vec<String>, Fault> {
    let (route, mut missing) = (common::repo_route(repo), Vec::new());
    let about = api.get(&route).await?;
    if about.status != StatusCode::FORBIDDEN
        && about.found::<Value>()?.is_none_or(|found| found["permissions"]["push"] != true)
    {
        return Ok(vec!["write access".to_owned()]);
    }
    for (rest, scope) in [("pulls", "write:repository"), ("issues", "write:issue")] {
        if api.send(Method::POST, &format!("{route}/{rest}"), Some(&json!({}))).await?.status == StatusCode::FORBIDDEN {
            missing.push(format!("the token's scope {scope}"));
        }
    }
    Ok(missing)
}
