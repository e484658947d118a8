//! Finding the engine that a root asks for.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use tokio::sync::Mutex;

use crate::{
    child::ChildEnv,
    domain::{
        plan::{Distribution, EngineVersion},
        workflow::EngineWish,
    },
};

pub struct Engine {
    pub(super) program: PathBuf,
    pub version: EngineVersion,
}

pub struct Engines {
    pub env: ChildEnv,
    default: EngineWish,
    found: Mutex<HashMap<EngineWish, Arc<Engine>>>,
}

impl Engines {
    pub fn new(env: ChildEnv, default: EngineWish) -> Self {
        Self { env, default, found: Mutex::default() }
    }

    /// From `PATH`, under its plain name or with its version after it. The error is for a user.
    pub async fn get(&self, wish: &EngineWish) -> Result<Arc<Engine>, String> {
        let is_default_kind = wish.distribution.is_none() || wish.distribution == self.default.distribution;
        let wish = EngineWish {
            distribution: wish.distribution.or(self.default.distribution),
            version: wish.version.clone().or(self.default.version.clone().filter(|_| is_default_kind)),
        };
        let mut found = self.found.lock().await;
        if let Some(engine) = found.get(&wish) {
            return Ok(engine.clone());
        }
        let engine = Arc::new(self.search(&wish).await?);
        found.insert(wish, engine.clone());
        Ok(engine)
    }

    async fn search(&self, wish: &EngineWish) -> Result<Engine, String> {
        let kinds = wish.distribution.map_or(vec![Distribution::Terraform, Distribution::OpenTofu], |kind| vec![kind]);
        let suffix = wish.version.as_ref().map(ToString::to_string).unwrap_or_default();
        for (kind, suffix) in kinds.iter().flat_map(|kind| [(*kind, ""), (*kind, suffix.as_str())]) {
            let engine = self.probe(kind, &format!("{}{suffix}", kind.program())).await;
            if let Some(engine) =
                engine.filter(|engine| wish.version.as_ref().is_none_or(|wanted| *wanted == engine.version.version))
            {
                return Ok(engine);
            }
        }
        let names: Vec<_> = kinds.iter().map(|kind| format!("{}{suffix}", kind.program())).collect();
        Err(format!("there is no {} on the server's PATH: install it, or ask for another engine", names.join(" or ")))
    }

    async fn probe(&self, distribution: Distribution, name: &str) -> Option<Engine> {
        let program = which::which_in(name, self.env.get("PATH"), "/").ok()?;
        let said = self.env.command(&program).arg("version").env("CHECKPOINT_DISABLE", "1").output().await.ok()?;
        let version = String::from_utf8_lossy(&said.stdout)
            .split_whitespace()
            .find_map(|word| word.strip_prefix('v')?.parse().ok())?;
        Some(Engine { program, version: EngineVersion { distribution, version } })
    }
}
