//! A server for the engines' `http` backend, with one state and its lock.

use std::sync::{Arc, Mutex, MutexGuard};

use axum::{
    Router,
    extract::State,
    http::{Method, StatusCode},
    routing::any,
};
use tokio::runtime::Runtime;

use super::{Files, root_with_backend, web::listen};

pub struct Backend {
    pub url: String,
    stored: Arc<Mutex<Stored>>,
    _server: Runtime,
}

#[derive(Default)]
pub struct Stored {
    pub state: Option<String>,
    /// The current lock, as the JSON that the engine sent.
    pub lock: Option<String>,
    pub refuses_writes: bool,
}

impl Backend {
    pub fn start() -> Self {
        let stored = Arc::<Mutex<Stored>>::default();
        let (server, listener) = listen();
        let url = format!("http://{}/state", listener.local_addr().unwrap());
        let routes = Router::new().route("/state", any(serve)).with_state(stored.clone());
        server.spawn(axum::serve(listener, routes).into_future());
        Self { url, stored, _server: server }
    }

    /// A root with its state in this backend.
    pub fn root(&self, dir: &str, release: &str) -> Files {
        let addresses = ["address", "lock_address", "unlock_address"].map(|key| format!("{key} = \"{}\"", self.url));
        root_with_backend(dir, release, r#"backend "http""#, &format!("{}\nretry_max = 0", addresses.join("\n")))
    }

    pub fn stored(&self) -> MutexGuard<'_, Stored> {
        self.stored.lock().unwrap()
    }
}

async fn serve(State(stored): State<Arc<Mutex<Stored>>>, method: Method, body: String) -> (StatusCode, String) {
    let mut stored = stored.lock().unwrap();
    match (method.as_str(), stored.lock.clone()) {
        ("GET", _) => {
            return stored
                .state
                .clone()
                .map_or((StatusCode::NOT_FOUND, String::new()), |state| (StatusCode::OK, state));
        }
        ("LOCK", Some(lock)) => return (StatusCode::LOCKED, lock),
        ("LOCK", None) => stored.lock = Some(body),
        ("UNLOCK", _) => stored.lock = None,
        ("POST", _) if !stored.refuses_writes => stored.state = Some(body),
        _ => return (StatusCode::FORBIDDEN, String::new()),
    }
    (StatusCode::OK, String::new())
}
