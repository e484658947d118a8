//! Teams on GitHub.

use serde::Deserialize;
use serde_json::json;

use super::graphql;
use crate::{
    domain::{
        base::{Login, Team},
        command::team_slug,
    },
    fault::Fault,
    forge::{api::Api, common},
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

#[derive(Deserialize)]
struct Membership {
    state: String,
}

/// The list is empty if `org` is a person's account.
pub async fn of(api: &Api, org: &str, login: &Login) -> Result<Vec<Team>, Fault> {
    if login.is_a_github_app() {
        return Ok(Vec::new());
    }
    let variables = json!({ "org": org, "login": login });
    let teams: Vec<ListedTeam> = graphql::list(api, QUERY, variables, "/organization/teams")
        .await?
        .whole("give the bot the organization's permission Members: read, or its classic token the scope read:org")?;
    Ok(teams.into_iter().map(|team| Team { org: org.to_owned(), name: team.slug }).collect())
}

pub async fn is_member(api: &Api, team: &Team, login: &Login) -> Result<bool, Fault> {
    let slug = team_slug(&team.name);
    let route = format!("/orgs/{}/teams/{slug}/memberships/{}", team.org, common::segment(login.as_str()));
    match api.get(&route).await {
        // The App is not installed in that organization.
        Err(Fault::Broken(_)) => Ok(false),
        answer => Ok(answer?.found::<Membership>()?.is_some_and(|membership| membership.state == "active")),
    }
}
