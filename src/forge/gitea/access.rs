//! Who may push to a Gitea repository, and who is in which team.
//!
//! The route for a person's permission answers only admins, and misses people who write through a team with per-unit rights. The list
//! of possible assignees has all writers, but also teams that may write pull requests and only read code.

use std::collections::BTreeMap;

use http::StatusCode;
use serde::Deserialize;

use super::api::Api;
use crate::{
    domain::{
        base::{self, Login, Repo},
        pull::Access,
    },
    fault::Fault,
    forge::{
        client::{MAX_PAGES, url_encode},
        shared::{Permission, User, permission_route, repo_route},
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
    async fn has_member(&self, api: &Api, login: &Login) -> Result<bool, Fault> {
        let route = format!("/teams/{}/members/{}", self.id, url_encode(login.as_str()));
        Ok(api.get(&route).await?.status.is_success())
    }

    fn can_write(&self, unit: &str) -> bool {
        let level = self.units_map.as_ref().and_then(|units| units.get(unit));
        matches!(self.permission.as_str(), "admin" | "owner")
            || level.is_some_and(|level| level != "read" && level != "none")
    }

    /// Gitea offers a team's members as assignees even if the team may only read pull requests.
    fn is_assignable_without_code(&self) -> bool {
        let has = |unit| self.units_map.as_ref().and_then(|units| units.get(unit)).is_some_and(|level| level != "none");
        !self.can_write("repo.code")
            && (has("repo.pulls") || self.can_write("repo.issues") || self.permission == "write")
    }
}

pub async fn level(api: &Api, repo: &Repo, login: &Login) -> Result<Access, Fault> {
    let stated = api.get(&permission_route(repo, login)).await?;
    if stated.status != StatusCode::FORBIDDEN
        && stated.json_if_found::<Permission>()?.is_some_and(|found| found.can_write())
    {
        return Ok(Access::Write);
    }
    let assignees: Vec<User> = api.get(&format!("{}/assignees", repo_route(repo))).await?.json()?;
    if !assignees.iter().any(|user| user.login == *login) {
        return Ok(Access::NoWrite);
    }
    let teams = api.get(&format!("{}/teams", repo_route(repo))).await?;
    // A repository that a person owns has no teams.
    let teams: Vec<Team> = if teams.status == StatusCode::METHOD_NOT_ALLOWED { Vec::new() } else { teams.json()? };
    if !teams.iter().any(Team::is_assignable_without_code) {
        return Ok(Access::Write);
    }
    for team in teams.iter().filter(|team| team.can_write("repo.code")) {
        if team.has_member(api, login).await? {
            return Ok(Access::Write);
        }
    }
    Ok(Access::Unknown)
}

pub async fn is_member(api: &Api, team: &base::Team, login: &Login) -> Result<bool, Fault> {
    match find_team(api, team).await? {
        Some(found) => found.has_member(api, login).await,
        None => Ok(false),
    }
}

/// Gitea's search finds each team whose name contains the text, so the team with exactly that name may be on any page.
async fn find_team(api: &Api, team: &base::Team) -> Result<Option<Team>, Fault> {
    #[derive(Deserialize)]
    struct Found {
        data: Vec<Team>,
    }
    let Some((org, name)) = team.org_and_name() else { return Ok(None) };
    for page in 1..=MAX_PAGES {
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
    // A person's account has no teams, and an organization shows its teams only to its members.
    for team in api.list_if_visible::<Team>(&format!("/orgs/{}/teams", repo.owner())).await? {
        if team.has_member(api, login).await? {
            own.push(base::Team::in_org(repo.owner(), &team.name));
        }
    }
    Ok(own)
}
