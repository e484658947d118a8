//! A bare copy of each repository, and within that of each of its submodules. It is a cache: all of it can be fetched again.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio::sync::Mutex;
use walkdir::WalkDir;

use super::{
    Commit, Conflict, ExternalContent, Git, GitCommand, Repository, Upstream, bytes, error_message,
    fetch_turns::FetchTurns, integrity::Integrity, lfs::LfsCache, pins::Refusals, run, upload_pack,
};
use crate::{
    domain::{
        base::{Branch, Digest, Repo, Sha, SubjectId, Tree, TreeId},
        pull::{PullRequest, Remote},
        terraform::Source,
    },
    fault::{Failure, Fault, blocking},
    system::sync::lock,
};

const MAX_UNUSED_TIME: Duration = Duration::from_secs(30 * 24 * 3600);
/// The folder in a repository's mirror that holds the mirrors of its submodules.
const SUBMODULES: &str = "submodules";
/// The folder in a mirror for temporary files.
pub(super) const SCRATCH: &str = "tmp";
/// A mirror caches the external content of at most this many trees.
const MAX_TREES: usize = 32;
const HEADS: &str = "refs/pull";
const TIPS: &str = "refs/tips";
/// Parts of git's error output that mean that the forge is up, and does not have what was asked for. A repository that
/// is not found is an outage, because a token that has lost its access for a while gets that answer too.
const NOT_FOUND_ERRORS: [&str; 3] = ["couldn't find remote ref", "not our ref", "unadvertised object"];

pub struct Mirrors {
    pub git: Git,
    dir: PathBuf,
    client: reqwest::Client,
    open: Mutex<HashMap<PathBuf, Arc<Mirror>>>,
}

pub struct Mirror {
    pub repository: Repository,
    pub lfs: LfsCache,
    /// Held while the inventory catches up with the default branch, so that one task does that for all.
    pub following: Mutex<()>,
    client: reqwest::Client,
    pub(super) integrity: Arc<Integrity>,
    pub(super) turns: FetchTurns,
    pub(super) refusals: Mutex<Refusals>,
    contents: Mutex<HashMap<String, Arc<ExternalContent>>>,
    resolved: Mutex<HashMap<Source, Commit>>,
    /// The commit that each ref was last fetched to.
    refs: std::sync::Mutex<HashMap<String, Sha>>,
}

/// The commits that a pull request's base and the default branch point at on the forge.
pub struct Tips {
    pub base: Sha,
    pub default_branch: Sha,
}

impl Mirrors {
    pub fn new(git: Git, dir: PathBuf, client: reqwest::Client) -> Self {
        Self { git, dir, client, open: Mutex::default() }
    }

    fn dir_of(&self, repo: &Repo) -> PathBuf {
        self.dir.join(format!("{repo}.git"))
    }

    /// Removes the mirrors that nothing has fetched into for a long time, and collects garbage in the others.
    pub async fn tidy(&self, now: SystemTime) -> Result<(), Fault> {
        let mut open = self.open.lock().await;
        let mut dirs = mirrors_below(&self.dir);
        let submodules = dirs.iter().filter_map(|dir| dir.join(SUBMODULES).read_dir().ok()).flatten().flatten();
        dirs.extend(submodules.map(|found| found.path()).collect::<Vec<_>>());
        // Submodules come first, while the mirrors around them are still there.
        for dir in dirs.into_iter().rev() {
            let is_in_use = open.get(&dir).is_some_and(|mirror| Arc::strong_count(mirror) > 1);
            if !is_in_use && now.duration_since(dir.metadata()?.modified()?).is_ok_and(|age| age > MAX_UNUSED_TIME) {
                open.retain(|known, _| !known.starts_with(&dir));
                tokio::fs::remove_dir_all(dir).await?;
            }
        }
        let mirrors: Vec<_> = open.values().cloned().collect();
        drop(open);
        for mirror in mirrors {
            if mirror.exists() {
                mirror.collect_garbage().await?;
            }
            blocking(move || {
                mirror.lfs.remove_unused(now - MAX_UNUSED_TIME);
                Ok::<_, Fault>(())
            })
            .await?;
        }
        Ok(())
    }

    pub async fn of(&self, repo: &Repo) -> Result<Arc<Mirror>, Fault> {
        self.at(self.dir_of(repo)).await
    }

    /// The mirror of a submodule. What was fetched with the token is kept apart from what was fetched without, and from
    /// what any other repository has fetched. So a run finds in its mirrors only what it could have fetched itself.
    pub async fn of_submodule(&self, superproject: &Repo, upstream: &Upstream) -> Result<Arc<Mirror>, Fault> {
        let access = if upstream.login.is_some() { "signed-in" } else { "anonymous" };
        let name = format!("{access}-{}.git", Digest::of([&upstream.url]).as_str());
        self.at(self.dir_of(superproject).join(SUBMODULES).join(name)).await
    }

    async fn at(&self, dir: PathBuf) -> Result<Arc<Mirror>, Fault> {
        let known = self.open.lock().await.get(&dir).cloned();
        if let Some(mirror) = known {
            // A mirror that turns out to be damaged is gone afterwards.
            _ = mirror.integrity.check_if_suspect().await;
        }
        let mut open = self.open.lock().await;
        if let Some(mirror) = open.get(&dir).filter(|mirror| mirror.exists()) {
            return Ok(mirror.clone());
        }
        let git = self.git.within(self.git.sandbox.clone().with_writable(dir.clone()));
        let integrity = Arc::new(Integrity::new(git.clone(), dir.clone()));
        let mirror = Arc::new(Mirror {
            lfs: LfsCache::new(dir.join("lfs"), self.client.clone()),
            repository: Repository { integrity: Some(integrity.clone()), ..Repository::at(git, dir) },
            integrity,
            turns: FetchTurns::default(),
            refusals: Mutex::default(),
            following: Mutex::default(),
            contents: Mutex::default(),
            client: self.client.clone(),
            resolved: Mutex::default(),
            refs: std::sync::Mutex::default(),
        });
        tokio::fs::create_dir_all(&mirror.repository.dir).await?;
        mirror.remove_stale_locks();
        bytes(mirror.repository.command(["init", "--quiet", "--bare", "--template="])).await?;
        open.insert(mirror.repository.dir.clone(), mirror.clone());
        Ok(mirror)
    }
}

impl Mirror {
    /// Asks the forge where the pull request's base and the default branch are, and fetches nothing.
    pub async fn tips_for(&self, remote: &Remote, pull: &PullRequest) -> Result<Tips, Fault> {
        let [base, default_branch] = self.tips(remote, [&pull.base, &pull.default_branch]).await?;
        Ok(Tips { base, default_branch })
    }

    /// Fetches what the mirror lacks of the pull request's head and of `tips`.
    pub async fn update(&self, remote: &Remote, pull: &PullRequest, tips: &Tips) -> Result<(), Fault> {
        let mut wanted = vec![
            (&pull.head, head_ref(&pull.id)),
            (&tips.base, local_ref(&pull.base)),
            (&tips.default_branch, local_ref(&pull.default_branch)),
        ];
        wanted.dedup();
        self.fetch(remote, wanted).await
    }

    /// Asks the forge for the tips of `branches`, and fetches what the mirror lacks of them.
    pub async fn fetch_branches<const N: usize>(
        &self,
        remote: &Remote,
        branches: [&Branch; N],
    ) -> Result<[Sha; N], Fault> {
        let tips = self.tips(remote, branches).await?;
        let mut wanted: Vec<_> = tips.iter().zip(branches.map(local_ref)).collect();
        wanted.dedup();
        self.fetch(remote, wanted).await?;
        Ok(tips)
    }

    /// The submodules and LFS files of a tree. `files` spares git the listing, if the caller has one.
    pub async fn contents(&self, id: &TreeId, files: Option<&Tree>) -> Result<Arc<ExternalContent>, Fault> {
        let mut known = self.contents.lock().await;
        if let Some(contents) = known.get(&id.0) {
            return Ok(contents.clone());
        }
        let contents = Arc::new(match files {
            Some(files) => ExternalContent::read(&self.repository, id, files).await?,
            None => ExternalContent::read(&self.repository, id, &self.repository.tree(id).await?).await?,
        });
        if known.len() >= MAX_TREES {
            known.clear();
        }
        known.insert(id.0.clone(), contents.clone());
        Ok(contents)
    }

    fn exists(&self) -> bool {
        !self.integrity.is_gone()
    }

    /// Removes a mirror that may be damaged, so that its next use makes it again.
    pub async fn discard(&self) {
        if let Err(error) = self.integrity.remove().await {
            tracing::warn!(dir = %self.repository.dir.display(), %error, "cannot remove a damaged mirror");
        }
    }

    pub(super) fn mark_as_used(&self) -> Result<(), Fault> {
        let marked = std::fs::File::open(&self.repository.dir).and_then(|dir| dir.set_modified(SystemTime::now()));
        // The next try makes a mirror again that has just been deleted.
        marked.map_err(Fault::outage)
    }

    /// Fetches the head that a webhook names, while the forge is still being asked for the pull request's real state.
    pub async fn fetch_head(&self, remote: &Remote, subject_id: &SubjectId, head: &Sha) -> Result<(), Fault> {
        self.fetch(remote, vec![(head, head_ref(subject_id))]).await
    }

    async fn tips<const N: usize>(&self, remote: &Remote, branches: [&Branch; N]) -> Result<[Sha; N], Fault> {
        let found = self.tips_of(remote, &branches).await?;
        let tip = |branch: &&Branch| {
            found.get(*branch).cloned().ok_or_else(|| Fault::Broken(format!("there is no branch {branch}")))
        };
        let tips: Vec<_> = branches.iter().map(tip).collect::<Result<_, _>>()?;
        tips.try_into().map_err(|_| Fault::broken("a branch has no tip"))
    }

    /// Asks the forge where `branches` are, and fetches nothing. A branch that does not exist is left out.
    pub async fn tips_of(&self, remote: &Remote, branches: &[&Branch]) -> Result<BTreeMap<Branch, Sha>, Fault> {
        let refs: Vec<_> = branches.iter().map(|branch| format!("refs/heads/{branch}")).collect();
        if let Some(tips) = upload_pack::tips(&self.client, remote, branches).await {
            return Ok(tips);
        }
        // Fall back to git, which follows its own configuration, and tells an outage from a deleted branch.
        let listing = self.list(remote, &refs).await?;
        Ok(upload_pack::find_tips(listing.lines().filter_map(|line| line.split_once('\t')), branches))
    }

    pub async fn resolve(&self, source: &Source) -> Result<Commit, Failure<Conflict>> {
        if let Some(known) = self.resolved.lock().await.get(source) {
            return Ok(known.clone());
        }
        let commit = self.repository.resolve(source).await?;
        self.resolved.lock().await.insert(source.clone(), commit.clone());
        Ok(commit)
    }

    pub async fn tree_of(&self, commit: &Sha) -> Result<TreeId, Fault> {
        self.resolve_again(&Source::Commit(commit.clone())).await.map(|commit| commit.tree)
    }

    async fn resolve_again(&self, source: &Source) -> Result<Commit, Fault> {
        let conflict = |_| Fault::broken("the commits no longer merge without conflicts: comment /plan");
        self.resolve(source).await.map_err(|failure| failure.into_error(conflict))
    }

    /// Resolves a source that has been resolved before, here or on another machine, and fetches its commits if needed.
    pub async fn fetch_and_resolve(&self, remote: &Remote, source: &Source) -> Result<Commit, Fault> {
        if let Some(known) = self.resolved.lock().await.get(source) {
            return Ok(known.clone());
        }
        let commits = match source {
            Source::Commit(commit) => vec![commit],
            Source::Merge { head, base } => vec![head, base],
        };
        for commit in commits {
            if self.repository.commit(commit.as_str()).await?.is_none() {
                self.fetch(remote, vec![(commit, format!("{HEADS}/{commit}"))]).await?;
            }
        }
        self.resolve_again(source).await
    }

    /// Fetches each commit into a ref of ours. It asks by id, because a forge's own ref for a head can lag.
    async fn fetch(&self, remote: &Remote, mut wanted: Vec<(&Sha, String)>) -> Result<(), Fault> {
        if wanted.iter().all(|(commit, _)| self.has_fetched(commit)) {
            return Ok(());
        }
        let turn = self.turns.wait().await;
        wanted.retain(|(commit, _)| !self.has_fetched(commit));
        if wanted.is_empty() {
            return Ok(());
        }
        let refspecs = wanted.iter().map(|(commit, name)| format!("+{commit}:{name}"));
        self.mark_as_used()?;
        self.download_small_pack(remote, &wanted).await?;
        let mut fetch =
            self.repository.command(["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", &remote.url]);
        fetch.command.args(refspecs).envs(self.repository.git.signed_in(remote));
        if let Err(fault) = self.run_against_forge(fetch).await {
            drop(turn);
            self.turns.exclude().inspect(|_| self.remove_stale_locks());
            return Err(fault);
        }
        lock(&self.integrity.fetched).extend(wanted.iter().map(|&(commit, _)| commit.clone()));
        lock(&self.refs).extend(wanted.into_iter().map(|(commit, name)| (name, commit.clone())));
        Ok(())
    }

    /// Gets the objects of a usual push in one round trip. `git fetch` then finds that it has them all, and only sets the
    /// refs. It fetches whatever is still missing, so nothing depends on this.
    async fn download_small_pack(&self, remote: &Remote, wanted: &[(&Sha, String)]) -> Result<(), Fault> {
        let is_related = |name: &String| name.starts_with(TIPS) || wanted.iter().any(|(_, own)| own == name);
        let known: Vec<_> =
            lock(&self.refs).iter().filter(|(name, _)| is_related(name)).map(|(_, commit)| commit.clone()).collect();
        let commits: Vec<_> = wanted.iter().map(|&(commit, _)| commit).collect();
        if !known.is_empty()
            && let Some(pack) = upload_pack::small_pack(&self.client, remote, &commits, &known).await
        {
            let unpack = self.repository.command(["unpack-objects", "-q", "--strict"]);
            run(unpack.with_input(&pack, &self.repository.dir).map_err(Fault::outage)?).await?;
        }
        Ok(())
    }

    pub(super) fn has_fetched(&self, commit: &Sha) -> bool {
        lock(&self.integrity.fetched).contains(commit)
    }

    /// Git keeps unreferenced objects for two weeks, which outlasts any run that uses them.
    async fn collect_garbage(&self) -> Result<(), Fault> {
        let Some(_no_fetches) = self.turns.exclude() else { return Ok(()) };
        lock(&self.integrity.fetched).clear();
        self.resolved.lock().await.clear();
        lock(&self.refs).retain(|name, _| name.starts_with(TIPS));
        // These refs are never packed, so removing their folder drops them all.
        let _ = tokio::fs::remove_dir_all(self.repository.dir.join(HEADS)).await;
        let settings = ["gc.auto=6700", "gc.autoDetach=false", "gc.packRefs=false"]
            .into_iter()
            .flat_map(|setting| ["-c", setting]);
        bytes(self.repository.command(settings.chain(["gc", "--auto", "--quiet"]))).await.map(drop)
    }

    async fn run_against_forge(&self, command: GitCommand) -> Result<Vec<u8>, Fault> {
        let output = run(command).await?;
        match error_message(&output) {
            _ if output.status.success() => Ok(output.stdout),
            cause if NOT_FOUND_ERRORS.iter().any(|words| cause.contains(words)) => Err(Fault::Broken(cause)),
            cause => Err(Fault::outage(cause)),
        }
    }

    /// The default branch, and the commit that `name` stands for: a branch, a tag, a whole ref or a commit's id.
    pub async fn look_up(&self, remote: &Remote, name: &Branch) -> Result<(Branch, Sha), Fault> {
        let candidates = [
            format!("refs/heads/{name}"),
            format!("refs/tags/{name}^{{}}"),
            format!("refs/tags/{name}"),
            format!("{name}^{{}}"),
            name.to_string(),
        ];
        let listed = self.list(remote, &candidates).await?;
        let lines = || listed.lines().filter_map(|line| line.split_once('\t'));
        let default = lines().find_map(|(target, name)| {
            target.strip_prefix("ref: refs/heads/").filter(|_| name == "HEAD")?.parse().ok()
        });
        let named = |wanted: &String| lines().find_map(|(commit, name)| commit.parse().ok().filter(|_| name == wanted));
        let commit = name.as_str().parse().ok().or_else(|| candidates.iter().find_map(named));
        default.zip(commit).ok_or_else(|| Fault::Broken(format!("the repository has no branch, tag or commit {name}")))
    }

    async fn list(&self, remote: &Remote, refs: &[String]) -> Result<String, Fault> {
        let mut list = self.repository.command(["ls-remote", "--symref", "--", &remote.url, "HEAD"]);
        list.command.args(refs).envs(self.repository.git.signed_in(remote));
        Ok(String::from_utf8_lossy(&self.run_against_forge(list).await?).into_owned())
    }

    /// A git that was killed leaves lock files, and every later git would fail on them. Only fetches take such locks.
    pub(super) fn remove_stale_locks(&self) {
        let files = WalkDir::new(&self.repository.dir).into_iter().filter_entry(|entry| {
            entry.depth() != 1 || ["objects", "lfs", SCRATCH, SUBMODULES].iter().all(|name| entry.file_name() != *name)
        });
        for lock in files.flatten().filter(|file| file.path().extension().is_some_and(|extension| extension == "lock"))
        {
            let _ = std::fs::remove_file(lock.path());
        }
    }
}

fn head_ref(subject_id: &SubjectId) -> String {
    format!("{HEADS}/{}", subject_id.number.pull_number().unwrap_or_default())
}

/// Slashes are escaped, because git cannot keep a ref `a/b` beside the ref of a deleted branch `a`.
fn local_ref(branch: &Branch) -> String {
    format!("{TIPS}/{}", branch.as_str().replace('%', "%25").replace('/', "%2F"))
}

/// Groups can nest, so a mirror lies at any depth. No forge lets the name of a group end in `.git`.
fn mirrors_below(dir: &Path) -> Vec<PathBuf> {
    let mut entries = WalkDir::new(dir).min_depth(3).into_iter();
    let mut mirrors = Vec::new();
    while let Some(entry) = entries.next() {
        if let Ok(entry) = entry
            && entry.file_type().is_dir()
            && entry.path().extension().is_some_and(|extension| extension == "git")
        {
            mirrors.push(entry.into_path());
            entries.skip_current_dir();
        }
    }
    mirrors
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_is_never_taken_for_a_mirror() {
        let dir = tempfile::tempdir().unwrap();
        let mirrors = ["host/acme/platform/infra.git", "host/acme/web.git"].map(|path| dir.path().join(path));
        mirrors.iter().for_each(|mirror| std::fs::create_dir_all(mirror.join("submodules/inner.git")).unwrap());
        let mut found = mirrors_below(dir.path());
        found.sort();
        assert_eq!(found, mirrors);
    }
}
