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
    handlers::api_requests::ApiParams,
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
    paths: Option<Vec<PathEntry>>,
}

#[derive(Deserialize)]
struct PathEntry {
    directory: Option<String>,
    workspace: Option<String>,
    projectname: Option<String>,
}

/// Parses a JSON body. Letter case and underscores in its keys are ignored.
pub fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> anyhow::Result<T> {
    serde_json::from_slice(bytes)
        .map(normalize_keys)
        .and_then(serde_json::from_value)
        .context("the body cannot be read")
}

pub fn repo(kind: &str, name: &str, forges: &Forges) -> anyhow::Result<Repo> {
    let account = forges.all().map(Forge::account).find(|account| account.kind.is_named(kind)).with_context(|| {
        let names: Vec<_> = forges.all().map(|forge| forge.account().kind.name).collect();
        format!("Type must be {}", names.join(" or "))
    })?;
    let name = format!("{}/{name}", account.host()).parse().context("Repository must be owner/name")?;
    Ok(forges.repo_names.stored(&name))
}

pub fn parse(bytes: &[u8], action: ApiAction, forges: &Forges) -> anyhow::Result<ApiParams> {
    let body: Body = parse_json(bytes)?;
    let repo = repo(&body.kind, &body.repository, forges)?;
    let projects = body
        .projects
        .into_iter()
        .flatten()
        .map(|name| Ok(Selector { project: Some(NamePattern::exactly(name)), ..Selector::default() }));
    let roots: Vec<_> =
        projects.chain(body.paths.into_iter().flatten().map(PathEntry::selector)).collect::<anyhow::Result<_>>()?;
    ensure!(!roots.is_empty(), "the request names no root: give Projects or Paths");
    Ok(ApiParams {
        action,
        repo,
        reference: body.reference.parse().context("Ref must be a branch, a tag or a commit")?,
        base: non_empty(body.basebranch).map(|name| name.parse()).transpose()?,
        pull: body.pr.filter(|number| *number > 0),
        roots,
    })
}

impl PathEntry {
    fn selector(self) -> anyhow::Result<Selector> {
        let project = non_empty(self.projectname);
        let workspace = non_empty(self.workspace).map(|name| name.parse()).transpose()?;
        // A project's name is enough to select a root. Without a name, the defaults are the repository's top directory
        // and the `default` workspace.
        let dir = non_empty(self.directory).or(project.is_none().then(|| ".".to_owned()));
        Ok(Selector {
            dir: dir.map(|dir| dir.parse().map(NamePattern::glob)).transpose()?,
            workspace: workspace.or(project.is_none().then(Default::default)),
            project: project.map(NamePattern::exactly),
            environment: None,
        })
    }
}

/// Clients written in Go send an empty string for a missing value.
fn non_empty(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

fn normalize_keys(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .map(|(key, value)| (key.to_lowercase().replace('_', ""), normalize_keys(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(normalize_keys).collect(),
        other => other,
    }
}
