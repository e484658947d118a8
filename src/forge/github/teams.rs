//! A person's teams, which only GraphQL lists.

use http::Method;
use serde_json::{Value, json};

use crate::{
    domain::{environment::Team, names::Login},
    fault::Fault,
    forge::api::Api,
};

const QUERY: &str = "query($org: String!, $login: String!, $after: String) {
  organization(login: $org) { teams(first: 100, userLogins: [$login], after: $after) {
    pageInfo { hasNextPage endCursor }
    nodes { slug }
  } }
}";

/// There are none if `org` is a person, or hides them.
pub async fn of(graphql: &Api, org: &str, login: &Login) -> Result<Vec<Team>, Fault> {
    let (mut teams, mut after) = (Vec::new(), Value::Null);
    loop {
        let query = json!({ "query": QUERY, "variables": { "org": org, "login": login, "after": after } });
        let answer: Value = graphql.send(Method::POST, "/graphql", Some(&query)).await?.json()?;
        let page = &answer["data"]["organization"]["teams"];
        let slugs = page["nodes"].as_array().into_iter().flatten().filter_map(|team| team["slug"].as_str());
        teams.extend(slugs.map(|slug| Team { org: org.to_owned(), name: slug.to_owned() }));
        if page["pageInfo"]["hasNextPage"] != true || page["pageInfo"]["endCursor"] == after {
            return Ok(teams);
        }
        after = page["pageInfo"]["endCursor"].clone();
    }
}
