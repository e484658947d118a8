//! Reads `repos.yaml` again while the server runs. A file that the server would not start with changes nothing.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{bail, ensure};
use tokio::signal::unix::Signal;

use super::{App, build};
use crate::{
    config::{self, ServerFlags},
    domain::{base::Digest, rules::ServerConfig},
    fault::retry_outages,
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A changed file is read once it has stayed the same for this long, because half of a file can be valid too.
const SETTLING_TIME: Duration = Duration::from_secs(5);

/// Notices when the content of a file has changed and then stayed the same.
struct FileWatch {
    /// `None` stands for a file that cannot be read.
    handled: Option<Digest>,
    seen: Option<Digest>,
    seen_since: Instant,
}

impl FileWatch {
    fn new(content: Digest, now: Instant) -> Self {
        Self { handled: Some(content.clone()), seen: Some(content), seen_since: now }
    }

    fn has_settled_anew(&mut self, content: Option<Digest>, now: Instant) -> bool {
        if content != self.seen {
            (self.seen, self.seen_since) = (content, now);
        }
        self.seen != self.handled && now.duration_since(self.seen_since) >= SETTLING_TIME
    }
}

/// Reloads the rules on each `hangup`, and when their file changes.
pub async fn reload_rules(app: &App, flags: &ServerFlags, mut hangup: Signal) -> Infallible {
    let at_start = app.config.current();
    let guarded_policies: BTreeSet<_> = build::policy_dirs(&at_start).collect();
    let mut watch = FileWatch::new(at_start.rules_digest.clone(), Instant::now());
    loop {
        let is_asked = tokio::select! {
            _ = hangup.recv() => true,
            () = tokio::time::sleep(POLL_INTERVAL), if flags.rules_file().is_some() => false,
        };
        let Some(path) = flags.rules_file() else {
            tracing::warn!("SIGHUP has no effect: give --repo-config to have the rules in a file");
            continue;
        };
        let content = config::read_file(path);
        let digest = content.as_ref().ok().map(|content| Digest::of_file(content));
        if !watch.has_settled_anew(digest.clone(), Instant::now()) && !is_asked {
            continue;
        }
        watch.handled = digest;
        // Without the sandbox, the code of a pull request could have written the file.
        if !is_asked && !app.workdirs.is_sandboxed() {
            tracing::warn!(
                "repos.yaml has changed, and without a sandbox it is not read unasked: check it, then send SIGHUP"
            );
            continue;
        }
        let loaded = content.and_then(|content| load(app, flags, path, &content, &guarded_policies));
        app.metrics.count_reload(loaded.is_ok());
        match loaded {
            Ok(config) => put_in_force(app, config).await,
            Err(error) => {
                tracing::error!(cause = format!("{error:#}"), "the earlier rules stay in force: correct repos.yaml")
            }
        }
    }
}

fn load(
    app: &App,
    flags: &ServerFlags,
    path: &Path,
    content: &[u8],
    guarded_policies: &BTreeSet<PathBuf>,
) -> anyhow::Result<ServerConfig> {
    let rules = config::parse_repos(&path.display().to_string(), content)?;
    ensure!(!rules.is_blank, "{} is empty: write `repos: []` to have no rules", path.display());
    let config =
        ServerConfig { repo_names: app.forges.repo_names.clone(), ..flags.config_with(rules, &app.forges.accounts())? };
    build::issuer(flags, &config)?;
    if let Some(dir) = build::policy_dirs(&config).find(|dir| !guarded_policies.contains(dir)) {
        bail!("the sandbox learns of the policies in {} only at the start: restart the server", dir.display());
    }
    Ok(config)
}

async fn put_in_force(app: &App, config: ServerConfig) {
    let digest = config.rules_digest.clone();
    if digest == app.config.current().rules_digest {
        return tracing::info!(digest = digest.as_str(), "the rules are unchanged");
    }
    app.config.replace(config);
    tracing::info!(digest = digest.as_str(), "new rules are in force");
    let record = async || {
        app.store.record_rules().await?;
        app.store.update_environments().await?;
        // Another replica may have recorded these rules first, while this one still decided by the old ones.
        app.store.resync_open_subjects(|_| true).await
    };
    if let Err(fault) = retry_outages(record).await {
        tracing::error!(%fault, "cannot record the change of the rules");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_still_being_written_is_not_read() {
        let (start, content) = (Instant::now(), |text: &str| Digest::of_file(text.as_bytes()));
        let mut watch = FileWatch::new(content("old"), start);
        let mut look = |second, text| watch.has_settled_anew(Some(content(text)), start + Duration::from_secs(second));
        let looks = [look(9, "old"), look(10, "ne"), look(14, "new"), look(18, "new"), look(19, "new")];
        assert_eq!(looks, [false, false, false, false, true]);
    }
}
