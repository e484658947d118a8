//! The part of HCP Terraform's API that the `remote` backend and the `cloud` block call, for one organization.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Bytes,
    extract::{Query, State},
    http::{Method, StatusCode, Uri},
    response::IntoResponse,
};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::{Builder, Files, World, file, root_with_backend, web::listen};

pub struct Hcp {
    /// The server's own address is the roots' `hostname`, so an engine that misses the CLI config stays on loopback.
    host: String,
    organization: Arc<Mutex<Organization>>,
    _server: Runtime,
}

#[derive(Clone, Copy, Default, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum ExecutionMode {
    #[default]
    Local,
    Remote,
}

struct Organization {
    url: String,
    /// A workspace's name is also its id, and the id of its state version.
    workspaces: BTreeMap<String, Workspace>,
}

#[derive(Default)]
struct Workspace {
    mode: ExecutionMode,
    tags: Vec<String>,
    is_locked: bool,
    state: Option<String>,
}

impl Hcp {
    /// Starts with these workspaces, each with local execution, the tag `app` and no state.
    pub fn start(names: &[&str]) -> Self {
        let (server, listener) = listen();
        let host = listener.local_addr().unwrap().to_string();
        let tagged = |name: &&str| ((*name).to_owned(), Workspace { tags: vec!["app".into()], ..Workspace::default() });
        let workspaces = names.iter().map(tagged).collect();
        let organization = Arc::new(Mutex::new(Organization { url: format!("http://{host}"), workspaces }));
        let routes = Router::new().fallback(serve).with_state(organization.clone());
        server.spawn(axum::serve(listener, routes).into_future());
        Self { host, organization, _server: server }
    }

    /// A world whose engines are signed in here. The `host` block replaces service discovery, which needs TLS.
    pub fn world(&self) -> Builder {
        let host = &self.host;
        let services = ["tfe.v2", "tfe.v2.1", "state.v2"].map(|id| format!(r#""{id}" = "http://{host}/api/v2/""#));
        let config = format!(
            "host \"{host}\" {{\n  services = {{ {} }}\n}}\ncredentials \"{host}\" {{ token = \"dummy\" }}\n",
            services.join(", ")
        );
        World::builder().server_files(file("hcp.tfrc", config)).env("TF_CLI_CONFIG_FILE", "$WORLD/hcp.tfrc")
    }

    /// A root with its state on this server. `block` is `backend "remote"` or `cloud`, and `workspaces` is
    /// one setting.
    pub fn root(&self, block: &str, workspaces: &str, dir: &str, release: &str) -> Files {
        let settings = format!("hostname = \"{}\"\norganization = \"acme\"\nworkspaces {{ {workspaces} }}", self.host);
        root_with_backend(dir, release, block, &settings)
    }

    pub fn set_execution_mode(&self, workspace: &str, mode: ExecutionMode) {
        self.organization.lock().unwrap().workspaces.get_mut(workspace).unwrap().mode = mode;
    }

    pub fn set_locked(&self, workspace: &str, is_locked: bool) {
        self.organization.lock().unwrap().workspaces.get_mut(workspace).unwrap().is_locked = is_locked;
    }

    /// Every workspace as `NAME: RELEASE`, with the release that its state records, or as `NAME: no state`.
    pub fn releases(&self) -> Vec<String> {
        let release = |state: &String| {
            let state: Value = serde_json::from_str(state).unwrap();
            let triggers = &state["resources"][0]["instances"][0]["attributes"]["triggers_replace"];
            triggers["value"].as_str().unwrap_or("empty state").to_owned()
        };
        let line = |(name, workspace): (&String, &Workspace)| {
            format!("{name}: {}", workspace.state.as_ref().map_or("no state".to_owned(), release))
        };
        self.organization.lock().unwrap().workspaces.iter().map(line).collect()
    }
}

type Parameters = BTreeMap<String, String>;
type Answer = Result<String, StatusCode>;

async fn serve(
    State(organization): State<Arc<Mutex<Organization>>>,
    Query(query): Query<Parameters>,
    method: Method,
    uri: Uri,
    body: Bytes,
) -> impl IntoResponse {
    let path: Vec<_> = uri.path().trim_start_matches("/api/v2").split('/').skip(1).collect();
    let answer = organization.lock().unwrap().answer(method.as_str(), &path, &query, &String::from_utf8_lossy(&body));
    // The `cloud` block refuses a server whose API is older than 2.5.
    ([("tfp-api-version", "2.6")], answer)
}

impl Organization {
    fn answer(&mut self, method: &str, path: &[&str], query: &Parameters, body: &str) -> Answer {
        match (method, path) {
            ("GET", ["ping"]) | ("PUT", ["discarded"]) => Ok(String::new()),
            ("GET", ["organizations", "acme", "entitlement-set"]) => {
                document(resource("entitlement-sets", "acme", json!({ "operations": true })))
            }
            ("GET", ["organizations", "acme", "workspaces"]) => Ok(self.search(query)),
            ("POST", ["organizations", "acme", "workspaces"]) => self.create(&serde_json::from_str(body).unwrap()),
            ("GET", ["organizations", "acme", "workspaces", name]) => self.answer_for(name, method, &[], body),
            (_, ["workspaces", name, rest @ ..]) => self.answer_for(name, method, rest, body),
            ("GET", ["state-versions", name]) => state_version(&self.url, name),
            _ => self.remote_run(method, path, query),
        }
    }

    fn search(&self, query: &Parameters) -> String {
        let matches = |(name, workspace): &(&String, &Workspace)| {
            let has_tags = |tags: &String| tags.split(',').all(|tag| workspace.tags.iter().any(|own| own == tag));
            query.get("search[name]").is_none_or(|part| name.contains(part))
                && query.get("search[tags]").is_none_or(has_tags)
        };
        let found: Vec<_> = self.workspaces.iter().filter(matches).map(|(name, found)| found.resource(name)).collect();
        json!({ "data": found, "meta": { "pagination": { "current-page": 1, "total-pages": 1 } } }).to_string()
    }

    fn create(&mut self, request: &Value) -> Answer {
        let name = |resource: &Value| resource["attributes"]["name"].as_str().unwrap().to_owned();
        let tags = request["data"]["relationships"]["tags"]["data"].as_array().into_iter().flatten().map(name);
        let (name, workspace) = (name(&request["data"]), Workspace { tags: tags.collect(), ..Workspace::default() });
        document(self.workspaces.entry(name.clone()).or_insert(workspace).resource(&name))
    }

    fn answer_for(&mut self, name: &str, method: &str, path: &[&str], body: &str) -> Answer {
        let workspace = self.workspaces.get_mut(name).ok_or(StatusCode::NOT_FOUND)?;
        match (method, path) {
            ("GET" | "PATCH", []) => {}
            ("POST", ["actions", "lock"]) if !workspace.is_locked => workspace.is_locked = true,
            ("POST", ["actions", "unlock" | "force-unlock"]) if workspace.is_locked => workspace.is_locked = false,
            ("POST", ["actions", _]) => return Err(StatusCode::CONFLICT),
            ("GET", ["current-state-version"]) if workspace.state.is_some() => return state_version(&self.url, name),
            ("POST", ["state-versions"]) => return state_version(&self.url, name),
            ("GET", ["state"]) => return workspace.state.clone().ok_or(StatusCode::NOT_FOUND),
            ("PUT", ["state"]) => workspace.state = Some(body.to_owned()),
            ("POST", ["configuration-versions"]) => return configuration_version(&self.url),
            _ => return Err(StatusCode::NOT_FOUND),
        }
        document(workspace.resource(name))
    }

    /// Serves just enough for `plan -out` with a `cloud` block. The plan's JSON is not served, as for a token without
    /// admin rights.
    fn remote_run(&self, method: &str, path: &[&str], query: &Parameters) -> Answer {
        let log = format!("{}/log", self.url);
        let plan = resource("plans", "plan", json!({ "status": "finished", "has-changes": true, "log-read-url": log }));
        match (method, path) {
            ("GET", ["configuration-versions", _]) => configuration_version(&self.url),
            ("POST", ["runs"]) | ("GET", ["runs", _]) => {
                let attributes = json!({ "status": "planned_and_saved", "has-changes": true, "actions": {} });
                // The engines refuse a saved plan whose run has an id without this prefix.
                let mut run = resource("runs", "run-1", attributes);
                let workspace = Workspace::default().resource("any");
                run["relationships"] = json!({ "plan": { "data": plan }, "workspace": { "data": workspace } });
                document(run)
            }
            ("GET", ["runs", _, "run-events"]) => document(json!([])),
            ("GET", ["plans", _]) => document(plan),
            // The client reads a log from its offset until it meets the control character for the end of text.
            ("GET", ["log"]) => Ok(if query["offset"] == "0" { "\x02Planned remotely.\n\x03" } else { "" }.to_owned()),
            _ => Err(StatusCode::NOT_FOUND),
        }
    }
}

impl Workspace {
    fn resource(&self, name: &str) -> Value {
        let attributes = json!({
            "name": name,
            "execution-mode": <&str>::from(self.mode),
            "terraform-version": "latest",
            "tag-names": self.tags,
            "locked": self.is_locked,
            "permissions": { "can-queue-run": true, "can-queue-apply": true },
        });
        resource("workspaces", name, attributes)
    }
}

fn state_version(url: &str, workspace: &str) -> Answer {
    let state = format!("{url}/workspaces/{workspace}/state");
    let attributes = json!({
        "hosted-state-download-url": state,
        "hosted-state-upload-url": state,
        "hosted-json-state-upload-url": format!("{url}/discarded"),
    });
    document(resource("state-versions", workspace, attributes))
}

fn configuration_version(url: &str) -> Answer {
    let attributes = json!({ "status": "uploaded", "upload-url": format!("{url}/discarded") });
    document(resource("configuration-versions", "configuration", attributes))
}

/// A resource object of JSON:API.
fn resource(kind: &str, id: &str, attributes: Value) -> Value {
    json!({ "type": kind, "id": id, "attributes": attributes })
}

fn document(data: Value) -> Answer {
    Ok(json!({ "data": data }).to_string())
}
