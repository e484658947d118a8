//! The body of `/api/plan` and `/api/apply`.

use anyhow::{Context, ensure};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    domain::{
        base::Repo,
        command::{NamePattern, Selector},
        records::ApiAction,
    },
    forge::{Forge, Forges},
    handlers::api_requests::Order,
};

#[derive(Deserialize)]
struct Body {
    repository: String,
    #[serde(rename = "ref")]
    reference: String,
    #[serde(rename = "type")]
    kind: String,
    pr: Option<u64>,
    basebranch: Option<String>,
    projects: Option<Vec<String>>,
    paths: Option<Vec<Place>>,
}

#[derive(Deserialize)]
struct Place {
    directory: Option<String>,
    workspace: Option<String>,
    projectname: Option<String>,
}

/// Keys may be in any letter case.
pub fn read<T: DeserializeOwned>(bytes: &[u8]) -> anyhow::Result<T> {
    serde_json::from_slice(bytes)
        .map(with_plain_keys)
        .and_then(serde_json::from_value)
        .context("the body cannot be read")
}

pub fn repo(kind: &str, name: &str, forges: &Forges) -> anyhow::Result<Repo> {
    let account = forges.all().map(Forge::account).find(|account| account.kind.is_named(kind)).with_context(|| {
        let names: Vec<_> = forges.all().map(|forge| forge.account().kind.name).collect();
        format!("Type must be {}", names.join(" or "))
    })?;
    format!("{}/{name}", account.host()).parse().context("Repository must be owner/name")
}

pub fn parse(bytes: &[u8], purpose: ApiAction, forges: &Forges) -> anyhow::Result<Order> {
    let body: Body = read(bytes)?;
    let repo = repo(&body.kind, &body.repository, forges)?;
    let projects = body
        .projects
        .into_iter()
        .flatten()
        .map(|name| Ok(Selector { project: Some(NamePattern::exactly(name)), ..Selector::default() }));
    let roots: Vec<_> =
        projects.chain(body.paths.into_iter().flatten().map(Place::selector)).collect::<anyhow::Result<_>>()?;
    ensure!(!roots.is_empty(), "nothing is named: give Projects or Paths");
    Ok(Order {
        purpose,
        repo,
        reference: body.reference.parse().context("Ref must be a branch, a tag or a commit")?,
        base: given(body.basebranch).map(|name| name.parse()).transpose()?,
        pull: body.pr.filter(|number| *number > 0),
        roots,
    })
}

impl Place {
    fn selector(self) -> anyhow::Result<Selector> {
        let (project, workspace) =
            (given(self.projectname), given(self.workspace).map(|name| name.parse()).transpose()?);
        // A project's name says it all. Without one, what is left out is the top and the default workspace.
        let dir = given(self.directory).or(project.is_none().then(|| ".".to_owned()));
        Ok(Selector {
            dir: dir.map(|dir| dir.parse().map(NamePattern::glob)).transpose()?,
            workspace: workspace.or(project.is_none().then(Default::default)),
            project: project.map(NamePattern::exactly),
            environment: None,
        })
    }
}

/// Clients in Go send an empty text for none.
fn given(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

fn with_plain_keys(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .map(|(key, value)| (key.to_lowercase().replace('_', ""), with_plain_keys(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(with_plain_keys).collect(),
        other => other,
    }
}
