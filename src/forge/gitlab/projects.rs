//! Projects: their ids, their deploy freezes, and the Terraform states that they store.

use std::collections::BTreeMap;

use http::StatusCode;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;

use super::api::{Api, project_route};
use crate::{
    domain::{
        base::{Branch, Repo},
        pull::{Account, DeployFreeze, RepoIdentity},
    },
    fault::Fault,
    forge::client::url_encode,
};

#[derive(Deserialize)]
pub struct Project {
    id: u64,
    pub path_with_namespace: String,
    /// GitLab leaves this out for someone who may not read the code.
    default_branch: Option<String>,
    squash_option: Option<String>,
}

#[derive(Deserialize)]
struct FreezePeriod {
    freeze_start: String,
    freeze_end: String,
    cron_timezone: String,
}

impl Project {
    pub fn identity(&self, host: &str) -> Result<RepoIdentity, Fault> {
        let name = format!("{host}/{}", self.path_with_namespace).parse().map_err(Fault::broken)?;
        Ok(RepoIdentity { id: self.id, name })
    }

    pub fn default_branch(&self) -> Result<Branch, Fault> {
        let hidden = || Fault::broken("the bot may not read the project's code: give it the role Developer");
        self.default_branch.as_deref().ok_or_else(hidden)?.parse().map_err(Fault::broken)
    }

    pub fn always_squashes(&self) -> bool {
        self.squash_option.as_deref() == Some("always")
    }

    pub fn has_default_branch(&self, branch: &Branch) -> bool {
        self.default_branch.as_deref() == Some(branch.as_str())
    }
}

pub async fn get(api: &Api, repo: &Repo) -> Result<Project, Fault> {
    api.get(&project_route(repo)).await?.json()
}

/// `None` if the bot cannot see the project.
pub async fn find(api: &Api, id_or_path: &str) -> Result<Option<Project>, Fault> {
    let response = api.get(&format!("/projects/{}", url_encode(id_or_path))).await?;
    if response.status == StatusCode::FORBIDDEN { Ok(None) } else { response.json_if_found() }
}

/// GitLab hides the freezes from a Developer if the project has turned its environments off.
pub async fn deploy_freezes(api: &Api, repo: &Repo) -> Result<Vec<DeployFreeze>, Fault> {
    let periods = api.list_if_allowed(&format!("{}/freeze_periods", project_route(repo))).await?;
    let freeze = |FreezePeriod { freeze_start: start, freeze_end: end, cron_timezone: zone }| DeployFreeze::Repeating {
        start,
        end,
        zone,
    };
    Ok(periods.map_or(vec![DeployFreeze::Hidden], |periods| periods.into_iter().map(freeze).collect()))
}

/// A state's address may name its project by id or by path. The id is canonical, because it outlasts a rename.
pub async fn canonical_state_addresses(
    api: &Api,
    account: &Account,
    addresses: &[String],
) -> Result<Vec<(String, Option<String>)>, Fault> {
    let mut ids = BTreeMap::<String, Option<u64>>::new();
    let mut canonical = Vec::new();
    for address in addresses {
        let Some((project, state)) = project_and_state(&account.url, address) else { continue };
        let id = match (project.parse().ok(), ids.get(&project)) {
            (Some(id), _) => Some(id),
            (None, Some(known)) => *known,
            (None, None) => find(api, &project).await?.map(|found| found.id),
        };
        ids.insert(project, id);
        let by_id = |id| format!("{}/api/v4/projects/{id}/terraform/state/{}", account.base_url(), url_encode(&state));
        canonical.push((address.clone(), id.map(by_id)));
    }
    Ok(canonical)
}

/// `None` unless `address` is that of a state in the GitLab at `instance`.
fn project_and_state(instance: &Url, address: &str) -> Option<(String, String)> {
    let segments = |url: &Url| -> Vec<String> {
        let filled = url.path().split('/').filter(|segment| !segment.is_empty());
        filled.map(|segment| percent_decode_str(segment).decode_utf8_lossy().into_owned()).collect()
    };
    let url = Url::parse(address).ok().filter(|url| url.host() == instance.host() && url.port() == instance.port())?;
    let path = segments(&url);
    match path.strip_prefix(&segments(instance)[..])?.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["api", "v4", "projects", project, "terraform", "state", state] => {
            Some((project.to_lowercase(), state.to_owned()))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_in_this_gitlab_names_a_project_and_a_state() {
        let instance = Url::parse("https://forge.test/gitlab").unwrap();
        for (address, expected) in [
            ("https://forge.test/gitlab/api/v4/projects/7/terraform/state/app", Some(("7", "app"))),
            (
                "https://FORGE.test:443/gitlab//api/v4/projects/Acme%2fInfra/terraform/state/A%2Fb/",
                Some(("acme/infra", "A/b")),
            ),
            ("https://forge.test/api/v4/projects/7/terraform/state/app", None),
            ("https://forge.test:8443/gitlab/api/v4/projects/7/terraform/state/app", None),
            ("https://other.test/gitlab/api/v4/projects/7/terraform/state/app", None),
            ("https://forge.test/gitlab/api/v4/projects/7/terraform/state/app/lock", None),
        ] {
            let found = project_and_state(&instance, address);
            assert_eq!(
                found.as_ref().map(|(project, state)| (project.as_str(), state.as_str())),
                expected,
                "{address}"
            );
        }
    }
}
