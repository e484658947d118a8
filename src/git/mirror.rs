//! A bare copy of each repository. It is a cache: all of it can be fetched again.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use secrecy::ExposeSecret;
use tokio::sync::Mutex;
use walkdir::WalkDir;

use super::{Git, Repository, bytes, complaint, run};
use crate::{
    domain::{
        account::Remote,
        names::{Branch, Repo, Sha},
        pull::PullRequest,
        root::Source,
    },
    fault::Fault,
};

/// What git says when the forge is up and does not have what we ask for.
const NOT_THERE: [&str; 4] = ["couldn't find remote ref", "not our ref", "unadvertised object", "' not found"];

pub struct Mirrors {
    git: Git,
    dir: PathBuf,
    open: Mutex<HashMap<Repo, Arc<Mirror>>>,
}

pub struct Mirror {
    pub repository: Repository,
    fetching: Mutex<()>,
}

impl Mirrors {
    pub fn new(git: Git, dir: PathBuf) -> Self {
        Self { git, dir, open: Mutex::default() }
    }

    pub async fn of(&self, repo: &Repo) -> Result<Arc<Mirror>, Fault> {
        let mut open = self.open.lock().await;
        if let Some(mirror) = open.get(repo) {
            return Ok(mirror.clone());
        }
        let repository = Repository::at(self.git.clone(), self.dir.join(format!("{repo}.git")));
        let mirror = Arc::new(Mirror { repository, fetching: Mutex::default() });
        tokio::fs::create_dir_all(&mirror.repository.dir).await?;
        mirror.remove_stale_locks();
        bytes(mirror.repository.command(["init", "--quiet", "--bare", "--template="])).await?;
        open.insert(repo.clone(), mirror.clone());
        Ok(mirror)
    }
}

impl Mirror {
    /// Fetches the pull request's head, its base and the default branch.
    pub async fn update(&self, remote: &Remote, pull: &PullRequest) -> Result<(), Fault> {
        // By id, because a forge's own ref for the head can lag.
        let mut refspecs = vec![format!("+{}:refs/pull/{}/head", pull.head, pull.id.number)];
        refspecs.extend(
            [&pull.base, &pull.default_branch].map(|branch| format!("+refs/heads/{branch}:{}", local_ref(branch))),
        );
        refspecs.dedup();
        self.fetch(remote, &refspecs).await
    }

    /// As of the last update.
    pub async fn tip(&self, branch: &Branch) -> Result<Sha, Fault> {
        self.repository
            .commit(&local_ref(branch))
            .await?
            .ok_or_else(|| Fault::Broken(format!("there is no branch {branch}")))
    }

    /// The commit for a source that was sound before, here or on another machine.
    pub async fn recover(&self, remote: &Remote, source: &Source) -> Result<Sha, Fault> {
        let commits = match source {
            Source::Commit(commit) => vec![commit],
            Source::Merge { head, base } => vec![head, base],
        };
        for commit in commits {
            if self.repository.commit(commit.as_str()).await?.is_none() {
                self.fetch(remote, &[commit.to_string()]).await?;
            }
        }
        self.repository.realize(source).await?.map_err(|_| Fault::broken("the commits no longer merge: comment /plan"))
    }

    async fn fetch(&self, remote: &Remote, refspecs: &[String]) -> Result<(), Fault> {
        let _alone = self.fetching.lock().await;
        let mut fetch =
            self.repository.command(["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", &remote.url]);
        fetch.args(refspecs);
        self.authorize(&mut fetch, remote);
        let output = run(fetch).await?;
        match complaint(&output) {
            _ if output.status.success() => Ok(()),
            cause if NOT_THERE.iter().any(|words| cause.contains(words)) => Err(Fault::Broken(cause)),
            cause => {
                self.remove_stale_locks();
                Err(Fault::outage(cause))
            }
        }
    }

    /// The token travels in this one command's environment: not in a URL, an argument or a file.
    fn authorize(&self, command: &mut tokio::process::Command, remote: &Remote) {
        let env = &self.repository.git.env;
        let login = BASE64_STANDARD.encode(format!("x-access-token:{}", remote.token.expose_secret()));
        let slot: usize = env.get("GIT_CONFIG_COUNT").and_then(|count| count.to_str()?.parse().ok()).unwrap_or(0);
        command
            .env("GIT_CONFIG_COUNT", (slot + 1).to_string())
            .env(format!("GIT_CONFIG_KEY_{slot}"), format!("http.{}.extraHeader", remote.url))
            .env(format!("GIT_CONFIG_VALUE_{slot}"), format!("Authorization: Basic {login}"))
            .env("GIT_HTTP_LOW_SPEED_LIMIT", "1")
            .env("GIT_HTTP_LOW_SPEED_TIME", "120");
        if let Some(certificates) = env.get("GIT_SSL_CAINFO").or(env.get("SSL_CERT_FILE")) {
            command.env("GIT_SSL_CAINFO", certificates);
        }
    }

    /// A git that was killed leaves lock files, and every later one would stop at them. Only fetches take them.
    fn remove_stale_locks(&self) {
        let files = WalkDir::new(&self.repository.dir)
            .into_iter()
            .filter_entry(|entry| entry.file_name() != "objects" || entry.depth() != 1);
        for lock in files.flatten().filter(|file| file.path().extension().is_some_and(|extension| extension == "lock"))
        {
            let _ = std::fs::remove_file(lock.path());
        }
    }
}

/// Flat, so that a branch `a/b` can follow a deleted branch `a`.
fn local_ref(branch: &Branch) -> String {
    format!("refs/tips/{}", branch.as_str().replace('%', "%25").replace('/', "%2F"))
}
