//! Teams on GitHub.

use octocrab::models::memberships::State;
use serde::Deserialize;
use serde_json::json;

use super::{
    api::{Api, if_found},
    graphql,
};
use crate::{
    domain::base::{Login, Team, team_slug},
    fault::Fault,
    forge::client::url_encode,
};

/// Only GraphQL lists a person's teams.
const QUERY: &str = "query Teams($org: String!, $login: String!, $after: String) {
  organization(login: $org) { teams(first: 100, userLogins: [$login], after: $after) {
    pageInfo { hasNextPage endCursor }
    nodes { slug }
  } }
}";

#[derive(Deserialize)]
struct ListedTeam {
    slug: String,
}

/// The list is empty if `org` is a person's account.
pub async fn teams_of(api: &Api, org: &str, login: &Login) -> Result<Vec<Team>, Fault> {
    if login.is_a_github_app() {
        return Ok(Vec::new());
    }
    let variables = json!({ "org": org, "login": login });
    let teams: Vec<ListedTeam> = graphql::list(api, QUERY, variables, "/organization/teams").await?.complete(
        "give the bot the organization's permission Members: read, or its classic token the scope read:org",
    )?;
    Ok(teams.into_iter().map(|team| Team::in_org(org, &team.slug)).collect())
}

pub async fn is_member(api: &Api, org: &str, team: &str, login: &Login) -> Result<bool, Fault> {
    let teams = api.octocrab.teams(org);
    let membership = teams.memberships(team_slug(team)).get(url_encode(login.as_str())).await;
    Ok(if_found(membership)?.is_some_and(|membership| membership.state == State::Active))
}
