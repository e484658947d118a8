//! Where a root's state lives, from its backend's settings and its workspace.

use std::{collections::BTreeMap, path::Path};

use serde::{Deserialize, Serialize};

use super::{RootId, Workspace};
use crate::domain::base::{Digest, Repo, RepoPath};

/// Equal for two roots that share a state. It is a digest because backend settings can hold credentials.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StateKey(pub Digest);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StateLocation {
    /// The state is a local file in the checkout, so it would be deleted with the checkout.
    Checkout,
    Backend(StateKey),
}

/// For states that have several addresses: maps the key of each other address to that of the canonical one.
#[derive(Clone, Debug, Default)]
pub struct StateAliases(BTreeMap<StateKey, StateKey>);

impl StateAliases {
    /// Records that the `http` backend reaches the same state under `address` as under `canonical`.
    pub fn insert(&mut self, address: &str, canonical: &str) {
        let key = |address| StateKey(Digest::of(["http", &without_login(address)]));
        self.0.insert(key(address), key(canonical));
    }

    pub fn key(&self, key: StateKey) -> StateKey {
        self.0.get(&key).cloned().unwrap_or(key)
    }

    pub fn location(&self, location: StateLocation) -> StateLocation {
        match location {
            StateLocation::Backend(key) => StateLocation::Backend(self.key(key)),
            StateLocation::Checkout => location,
        }
    }
}

impl StateKey {
    /// A key for whichever state the unit in `dir` has. Terragrunt units know a dependency only by its path.
    pub fn of_unit(repo: &Repo, dir: &RepoPath) -> Self {
        Self(Digest::of(["unit", repo.as_str(), dir.as_str()]))
    }

    /// A key for a root whose state is known only to its scripts. Adding the repository's owner would change the keys of
    /// stored holds. So repositories of one name share the key, and wait for each other and plan again needlessly.
    pub fn of_root(repo: &Repo, root: &RootId) -> Self {
        Self(Digest::of(["root", repo.name(), root.dir.as_str(), root.workspace.as_str()]))
    }
}

impl StateLocation {
    pub fn key(&self) -> Option<&StateKey> {
        match self {
            Self::Checkout => None,
            Self::Backend(key) => Some(key),
        }
    }
}

/// Variables of the environment that the engine runs in.
pub type Variables = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq)]
pub struct Backend {
    pub kind: String,
    /// Nested settings have dotted names, as in `workspaces.name`.
    pub settings: BTreeMap<String, Setting>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Setting {
    Text(String),
    /// An expression that only the engine can evaluate.
    Computed,
}

impl Default for Backend {
    fn default() -> Self {
        Self { kind: "local".to_owned(), settings: BTreeMap::new() }
    }
}

impl Backend {
    /// A digest that is equal for backends with the same kind and settings.
    pub fn digest(&self) -> Digest {
        Digest::of([format!("{self:?}")])
    }

    pub fn local_file(&self, workspace: &Workspace) -> Option<String> {
        if self.kind != "local" {
            return None;
        }
        SettingsLookup { backend: self, variables: &Variables::new(), workspace }.local_file()
    }

    /// The folder in which a `local` backend keeps the workspaces other than `default`.
    pub fn local_workspaces(&self) -> Option<String> {
        if self.kind != "local" {
            return None;
        }
        SettingsLookup { backend: self, variables: &Variables::new(), workspace: &Workspace::default() }.workspace_dir()
    }

    /// The address of an `http` backend, without a login.
    pub fn http_address(&self, variables: &Variables) -> Option<String> {
        if self.kind != "http" {
            return None;
        }
        SettingsLookup { backend: self, variables, workspace: &Workspace::default() }.deciding_parts()?.pop()
    }

    /// Returns `None` if a setting that decides the location is missing or computed.
    pub fn location(&self, workspace: &Workspace, variables: &Variables) -> Option<StateLocation> {
        let parts = SettingsLookup { backend: self, variables, workspace }.deciding_parts()?;
        if self.kind == "local" && !parts.iter().all(|file| file.starts_with('/')) {
            return Some(StateLocation::Checkout);
        }
        let parts = [self.family()].into_iter().chain(parts.iter().map(String::as_str));
        Some(StateLocation::Backend(StateKey(Digest::of(parts))))
    }

    /// The state's location in words, for a comment. It has only settings that are known to hold no credentials.
    pub fn address(&self, workspace: &Workspace, variables: &Variables) -> String {
        let lookup = SettingsLookup { backend: self, variables, workspace };
        let parts = match self.family() {
            "local" | "s3" | "gcs" | "azurerm" | "pg" | "remote" => lookup.deciding_parts().unwrap_or_default(),
            "http" => lookup
                .deciding_parts()
                .iter()
                .flatten()
                .filter_map(|url| url.split('?').next())
                .map(str::to_owned)
                .collect(),
            _ => {
                let settings = ["bucket", "namespace", "prefix", "path", "key", "secret_suffix"].iter();
                settings.filter_map(|name| lookup.get(name, &[])).chain([workspace.to_string()]).collect()
            }
        };
        format!("{}: {}", self.kind, parts.join("/"))
    }

    /// Whether these settings, some of which may be missing or computed, can turn out to name the state that `other`
    /// has in its workspace.
    pub fn may_name_the_state_of(
        &self,
        workspace: &Workspace,
        (other, other_workspace): (&Self, &Workspace),
        variables: &Variables,
    ) -> bool {
        let known = self.settings.iter().filter(|(_, setting)| **setting != Setting::Computed);
        let settings = other.settings.iter().chain(known).map(|(name, setting)| (name.clone(), setting.clone()));
        let completed = Self { kind: self.kind.clone(), settings: settings.collect() };
        // A server can have one state under several addresses, which then differ before the state's name.
        let name =
            |backend: &Self| backend.http_address(variables).and_then(|address| server_and_last_segment(&address));
        self.family() == other.family()
            && (completed.location(workspace, variables) == other.location(other_workspace, variables)
                || name(&completed).is_some_and(|own| Some(own) == name(other)))
    }

    /// A `cloud` block and the `remote` backend reach the same states.
    fn family(&self) -> &str {
        if self.kind == "cloud" { "remote" } else { &self.kind }
    }
}

struct SettingsLookup<'a> {
    backend: &'a Backend,
    variables: &'a Variables,
    workspace: &'a Workspace,
}

const DEFAULT_WORKSPACE_DIR: &str = "terraform.tfstate.d";

/// Returns the file in which a `local` backend keeps the state of `workspace`, which is `None` for `default`. `setting`
/// takes the name of one of the backend's settings and its default, and returns its value.
pub fn local_state_file(workspace: Option<&str>, setting: impl Fn(&str, &str) -> Option<String>) -> Option<String> {
    match workspace {
        Some(name) => Some(format!("{}/{name}/terraform.tfstate", setting("workspace_dir", DEFAULT_WORKSPACE_DIR)?)),
        None => setting("path", "terraform.tfstate"),
    }
}

impl SettingsLookup<'_> {
    /// The values that decide where the state is.
    fn deciding_parts(&self) -> Option<Vec<String>> {
        match self.backend.family() {
            "local" => {
                let file = self.local_file()?;
                Some(vec![Path::new(&file).components().collect::<std::path::PathBuf>().display().to_string()])
            }
            "s3" => self.s3(),
            "gcs" => Some(vec![
                self.get("bucket", &[])?,
                self.get_or("prefix", &[], "")?.trim_matches('/').to_owned(),
                self.workspace.to_string(),
            ]),
            "azurerm" => self.azurerm(),
            "http" => Some(vec![without_login(&self.get("address", &["TF_HTTP_ADDRESS"])?)]),
            "pg" => self.pg(),
            "remote" => self.remote(),
            _ => self.all_but_credentials(),
        }
    }

    fn get_or(&self, name: &str, fallbacks: &[&str], default: &str) -> Option<String> {
        match self.backend.settings.get(name) {
            Some(Setting::Computed) => None,
            Some(Setting::Text(text)) if !text.is_empty() => Some(text.clone()),
            _ => Some(self.variable(fallbacks).unwrap_or(default).to_owned()),
        }
    }

    fn get(&self, name: &str, fallbacks: &[&str]) -> Option<String> {
        self.get_or(name, fallbacks, "").filter(|text| !text.is_empty())
    }

    fn variable(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.variables.get(*name)).map(String::as_str)
    }

    fn local_file(&self) -> Option<String> {
        let named_workspace = (!self.workspace.is_default()).then(|| self.workspace.as_str());
        local_state_file(named_workspace, |name, default| self.get_or(name, &[], default))
    }

    fn workspace_dir(&self) -> Option<String> {
        self.get_or("workspace_dir", &[], DEFAULT_WORKSPACE_DIR)
    }

    /// The endpoint is left out, because one bucket can have many addresses. Mistaking two states for one only makes
    /// their runs queue.
    fn s3(&self) -> Option<Vec<String>> {
        let mut key = self.get("key", &[])?;
        if !self.workspace.is_default() {
            key = format!("{}/{}/{key}", self.get_or("workspace_key_prefix", &[], "env:")?, self.workspace);
        }
        Some(vec![self.get("bucket", &[])?, key])
    }

    fn azurerm(&self) -> Option<Vec<String>> {
        let mut key = self.get("key", &[])?;
        if !self.workspace.is_default() {
            key = format!("{key}env:{}", self.workspace);
        }
        Some(vec![self.get("storage_account_name", &[])?, self.get("container_name", &[])?, key])
    }

    fn pg(&self) -> Option<Vec<String>> {
        let connection = pg_connection(&self.get_or("conn_str", &["PG_CONN_STR"], "")?);
        let part = |name: &str, variable: &str, default: &str| {
            connection.get(name).map(String::as_str).or(self.variable(&[variable])).unwrap_or(default).to_lowercase()
        };
        Some(vec![
            part("host", "PGHOST", "localhost").replace("127.0.0.1", "localhost"),
            part("port", "PGPORT", "5432"),
            part("dbname", "PGDATABASE", &part("user", "PGUSER", "")),
            self.get_or("schema_name", &["PG_SCHEMA_NAME"], "terraform_remote_state")?,
            self.get_or("table_name", &["PG_TABLE_NAME"], "states")?,
            self.workspace.to_string(),
        ])
    }

    fn remote(&self) -> Option<Vec<String>> {
        let prefix = self.get_or("workspaces.prefix", &[], "")?;
        // The engines also accept a workspace's name with the prefix already on it.
        let by_prefix =
            format!("{prefix}{}", self.workspace.as_str().strip_prefix(&prefix).unwrap_or(self.workspace.as_str()));
        Some(vec![
            self.get_or("hostname", &["TF_CLOUD_HOSTNAME"], "app.terraform.io")?,
            self.get("organization", &["TF_CLOUD_ORGANIZATION"])?,
            self.get_or("workspaces.name", &[], &by_prefix)?,
        ])
    }

    fn all_but_credentials(&self) -> Option<Vec<String>> {
        let is_credential = |name: &str| {
            ["token", "password", "secret_key", "secret_id", "access_key", "http_auth"]
                .iter()
                .any(|word| name.contains(word))
        };
        let names = self.backend.settings.keys().filter(|name| !is_credential(name));
        let settings = names.map(|name| Some(format!("{name}={}", self.get_or(name, &[], "")?)));
        settings.chain([Some(self.workspace.to_string())]).collect()
    }
}

fn server_and_last_segment(address: &str) -> Option<(url::Origin, String)> {
    let url = url::Url::parse(address).ok()?;
    let last = url.path_segments()?.rfind(|segment| !segment.is_empty())?;
    Some((url.origin(), percent_encoding::percent_decode_str(last).decode_utf8_lossy().into_owned()))
}

fn without_login(address: &str) -> String {
    url::Url::parse(address).map_or_else(
        |_| address.to_owned(),
        |url| format!("{}{}", url.origin().ascii_serialization(), &url[url::Position::BeforePath..]),
    )
}

/// Parses a libpq connection string, which is a URL or a list of `name=value` words.
fn pg_connection(text: &str) -> BTreeMap<String, String> {
    let Ok(url) = url::Url::parse(text) else {
        let words = shlex::split(text).unwrap_or_default();
        return words
            .iter()
            .filter_map(|word| word.split_once('='))
            .map(|(k, v)| (k.to_owned(), v.to_owned()))
            .collect();
    };
    let parts = [
        ("host", url.host_str().unwrap_or_default().to_owned()),
        ("port", url.port().map(|port| port.to_string()).unwrap_or_default()),
        ("dbname", url.path().trim_start_matches('/').to_owned()),
        ("user", url.username().to_owned()),
    ];
    let given = parts.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name.to_owned(), value));
    given.chain(url.query_pairs().into_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Parses `text` as `"kind name=value;name=value @workspace"`.
    fn location(text: &str) -> Option<StateLocation> {
        let (text, workspace) = text.split_once(" @").unwrap_or((text, "default"));
        let (kind, settings) = text.split_once(' ').unwrap_or((text, ""));
        let setting = |value: &str| if value == "?" { Setting::Computed } else { Setting::Text(value.to_owned()) };
        let settings = settings.split(';').filter_map(|pair| pair.split_once('='));
        let settings = settings.map(|(name, value)| (name.to_owned(), setting(value))).collect();
        let variables = [("PG_CONN_STR".to_owned(), "postgres://db/tf".to_owned())].into();
        Backend { kind: kind.to_owned(), settings }.location(&workspace.parse().unwrap(), &variables)
    }

    #[test]
    fn two_spellings_of_one_state_are_one_state() {
        for (one, other) in [
            ("local path=/s/a.tfstate", "local path=/s/./a.tfstate"),
            ("local workspace_dir=/s @blue", "local path=/s/blue/terraform.tfstate"),
            ("s3 bucket=b;key=k;region=eu;access_key=x", "s3 bucket=b;key=k"),
            ("s3 bucket=b;key=k @prod", "s3 bucket=b;key=env:/prod/k"),
            ("gcs bucket=b;prefix=p/", "gcs bucket=b;prefix=p"),
            (
                "azurerm storage_account_name=a;container_name=c;key=k @prod",
                "azurerm storage_account_name=a;container_name=c;key=kenv:prod",
            ),
            ("http address=https://user:pass@HOST:443/s", "http address=https://host/s"),
            ("pg", "pg conn_str=host=db port=5432 dbname=tf password=x"),
            ("cloud organization=o;workspaces.name=app-prod", "remote organization=o;workspaces.prefix=app- @prod"),
            ("remote organization=o;workspaces.prefix=a- @a-prod", "remote organization=o;workspaces.prefix=a- @prod"),
            ("consul path=p;access_token=1", "consul path=p;access_token=2"),
        ] {
            assert!(matches!(location(one), Some(StateLocation::Backend(_))), "{one}");
            assert_eq!(location(one), location(other), "{one}");
        }
    }

    #[test]
    fn different_states_differ() {
        for (one, other) in [
            ("s3 bucket=b;key=k", "s3 bucket=b;key=k @prod"),
            ("s3 bucket=b;key=k", "s3 bucket=bk;key=k"),
            ("gcs bucket=b", "gcs bucket=b @prod"),
            ("pg schema_name=a", "pg schema_name=b"),
            ("http address=https://host/s?id=1", "http address=https://host/s?id=2"),
            ("consul path=a", "consul path=b"),
        ] {
            assert_ne!(location(one), location(other), "{one}");
        }
    }

    #[test]
    fn a_relative_local_state_is_in_the_checkout() {
        for text in ["local", "local path=../../x.tfstate", "local path=/s/a.tfstate @blue"] {
            assert_eq!(location(text), Some(StateLocation::Checkout), "{text}");
        }
    }

    #[test]
    fn a_partial_backend_is_unknown() {
        for text in ["s3 bucket=b", "s3 bucket=b;key=?", "local path=?", "http"] {
            assert_eq!(location(text), None, "{text}");
        }
    }
}
