//! The folder in which a plan is made, and later restored and applied.
//!
//! Child processes may write anywhere in this folder, so the server opens its files only from inside their sandbox.

use std::{
    collections::BTreeSet,
    fs::{File, OpenOptions},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::fs::OFlags;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    apply::{apply_journal, supervisor},
    home::ServerHome,
};
use crate::{
    domain::{
        base::{Digest, Repo},
        terraform::{Cloud, Plan, RootId},
    },
    system::{
        child::ChildEnv,
        sandbox::{
            Sandbox, ShortLink,
            leftovers::{self, Uptime},
        },
    },
};

/// The length of a root's folder name. It is short, because the paths of providers' sockets start with it.
const NAME_LENGTH: usize = 10;

/// Names the folders under `work/`. A run must reserve its folder before it touches it.
pub struct Workdirs {
    pub dir: PathBuf,
    /// The sandbox from which each run's sandbox is derived.
    sandbox: Sandbox,
    home: Arc<ServerHome>,
    /// A symlink to `dir`, if the path of `dir` is too long for `TMPDIR`.
    short_link: Option<Arc<ShortLink>>,
}

#[derive(Clone)]
pub struct Workdir {
    dir: PathBuf,
    sandbox: Sandbox,
    home: Arc<ServerHome>,
    short_link: Option<Arc<ShortLink>>,
}

impl Workdirs {
    /// `writable` lists the folders that all runs may write to, with their symlinks resolved.
    pub fn new(dir: PathBuf, sandbox: Sandbox, env: &ChildEnv, writable: Vec<PathBuf>) -> io::Result<Self> {
        let home = ServerHome::new(env, writable);
        let short_link = ShortLink::is_needed_for(&dir).then(|| short_link_to(&dir, &home)).transpose()?;
        // A run that could replace the link would decide where an apply keeps its files and sockets.
        let read_only = home.read_only(env, short_link.as_ref().map(ShortLink::path));
        let sandbox = sandbox.for_unapproved_code(read_only);
        Ok(Self { dir, sandbox, home: Arc::new(home), short_link: short_link.map(Arc::new) })
    }

    /// Every run of a root gets the same folder, so that a path which ends up in a resource is no change in the next
    /// plan. The project's name is part of the key, so that an apply in one of a directory's environments does not
    /// block the plans of the others.
    pub fn of_root(&self, repo: &Repo, root: &RootId) -> Workdir {
        let name = root.name.as_deref().unwrap_or_default();
        let digest = Digest::of([repo.in_lower_case().as_str(), root.dir.as_str(), root.workspace.as_str(), name]);
        self.at(self.dir.join(&digest.as_str()[..NAME_LENGTH]))
    }

    /// Returns the folder in which this server restores `plan`. It has the name that the plan's folder had, inside this
    /// server's `work/`.
    pub fn of_plan(&self, plan: &Plan) -> Workdir {
        self.at(self.dir.join(plan.workdir.file_name().map_or_else(|| plan.id.to_string().into(), ToOwned::to_owned)))
    }

    /// Returns a folder with a random name, for work that leaves no path in a plan and so need not wait for a root's
    /// folder.
    pub fn temporary(&self) -> io::Result<Workdir> {
        Ok(self.at(self.dir.join(format!("t{:08x}", getrandom::u32().map_err(io::Error::other)?))))
    }

    fn at(&self, dir: PathBuf) -> Workdir {
        Workdir {
            sandbox: self.sandbox.for_run_in(dir.clone()),
            dir,
            home: self.home.clone(),
            short_link: self.short_link.clone(),
        }
    }

    /// Returns a warning for the operator if runs on this server are not safe.
    pub fn startup_warning(&self) -> Option<&'static str> {
        (!self.sandbox.is_enabled()).then_some(
            "there is no sandbox, so a pull request's code can read the server's keys and change its programs: run on \
             Linux 5.19 or later with Landlock, and without --sandbox=off",
        )
    }

    pub fn is_sandboxed(&self) -> bool {
        self.sandbox.is_enabled()
    }

    /// Removes the folders that a crash has left, because they hold plans in plain text.
    pub async fn clear_except(&self, in_use: &BTreeSet<PathBuf>) -> io::Result<()> {
        let mut found = tokio::fs::read_dir(&self.dir).await?;
        while let Some(dir) = found.next_entry().await? {
            if dir.path().extension().is_none_or(|end| end != apply_journal::EXTENSION) && !in_use.contains(&dir.path())
            {
                let workdir = self.at(dir.path());
                // A plan's engine outlives a server that is killed, and would write to the root's next folder. An apply
                // is never killed, not even if its journal entry is lost.
                if !workdir.scratch(supervisor::SPEC_FILE).exists() {
                    workdir.kill_leftovers(Uptime::default());
                }
                workdir.remove().await;
            }
        }
        Ok(())
    }
}

impl Workdir {
    pub fn path(&self) -> &Path {
        &self.dir
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// Creates the folder. An old folder that could not be removed is renamed, and the next start of the server tries
    /// again to remove it.
    pub fn make_empty(&self) -> io::Result<()> {
        if self.dir.symlink_metadata().is_ok() {
            let suffix = getrandom::u32().map_err(io::Error::other)?;
            std::fs::rename(&self.dir, self.dir.with_extension(format!("{suffix:08x}")))?;
        }
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)
    }

    /// Kills the processes that the run's children have left running. This function blocks.
    pub fn kill_leftovers(&self, since: Uptime) {
        leftovers::kill_with_tmpdir(&self.tmpdir(), since);
    }

    pub fn open(&self, path: &Path) -> io::Result<File> {
        self.open_with(File::options().read(true), path)
    }

    pub(super) fn create(&self, path: &Path) -> io::Result<File> {
        self.open_with(File::options().write(true).create(true).truncate(true), path)
    }

    pub(super) fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(path)?.read_to_end(&mut bytes).map(|_| bytes)
    }

    pub(super) fn read_json<T: DeserializeOwned>(&self, path: &Path) -> io::Result<T> {
        Ok(serde_json::from_slice(&self.read(path)?)?)
    }

    /// Opens only a regular file, because a pipe in its place would keep the server waiting forever.
    pub(super) fn open_with(&self, options: &mut OpenOptions, path: &Path) -> io::Result<File> {
        let file = self.sandbox.inside(|| options.custom_flags(OFlags::NONBLOCK.bits().cast_signed()).open(path))?;
        if file.metadata()?.is_file() {
            Ok(file)
        } else {
            Err(io::Error::other(format!("{} is not a plain file", path.display())))
        }
    }

    /// Writes the file atomically, because a child may be reading it.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.sandbox.inside(|| {
            let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
            file.write_all(bytes)?;
            Ok(file.persist(path).map(drop)?)
        })
    }

    pub(super) fn write_json(&self, path: &Path, value: &impl Serialize) -> io::Result<()> {
        self.write(path, &serde_json::to_vec(value)?)
    }

    pub async fn digest_of_plan(&self) -> io::Result<Digest> {
        let file = self.open(&self.plan_file())?;
        crate::fault::blocking(|| crate::artifacts::sha256(file)).await
    }

    /// Returns the environment `server` with the run's own home and `TMPDIR`. The first call creates these folders.
    pub(super) fn environment(&self, server: &ChildEnv) -> io::Result<ChildEnv> {
        let env = self.home.copy_for_run(&self.dir, &self.sandbox, server)?;
        Ok(env.changed([("TMPDIR", self.create_tmpdir()?.to_str())]))
    }

    /// Hides the server's own credentials for `clouds` from every process that the run starts from now on, and reveals
    /// the credentials for other clouds again. The next call of [`Self::environment`] updates the run's home to match.
    pub fn withhold_credentials(&self, clouds: &[Cloud]) {
        self.sandbox.withhold(self.home.credential_files.of(clouds).into_iter().collect());
    }

    /// Creates a subfolder in which no credentials are withheld, or returns `None` if this folder withholds none. The
    /// subfolder's home holds copies of the credentials, so it must be removed before the run's own code starts.
    pub(super) fn with_the_servers_credentials(&self) -> io::Result<Option<Self>> {
        let Some(sandbox) = self.sandbox.without_withholding() else { return Ok(None) };
        let dir = sandbox.inside(|| tempfile::tempdir_in(&self.dir))?.keep();
        Ok(Some(Self { dir, sandbox, home: self.home.clone(), short_link: None }))
    }

    /// Returns the sandbox for an apply that has passed the gate.
    pub(super) fn sandbox_for_apply(&self) -> Sandbox {
        self.sandbox.for_approved_code()
    }

    /// Creates the children's `TMPDIR`, and returns its path.
    pub(super) fn create_tmpdir(&self) -> io::Result<PathBuf> {
        self.short_link.as_deref().map_or(Ok(()), ShortLink::restore)?;
        self.sandbox.inside(|| std::fs::create_dir_all(self.scratch("tmp")))?;
        Ok(self.tmpdir())
    }

    fn tmpdir(&self) -> PathBuf {
        match self.short_link.as_ref().zip(self.dir.file_name()) {
            Some((link, name)) => link.path().join(name).join("tmp"),
            None => self.scratch("tmp"),
        }
    }

    pub fn checkout(&self) -> PathBuf {
        self.dir.join("repo")
    }

    /// Whether `path` is a file of the checkout, also once its symlinks are followed.
    pub fn is_checked_out_file(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|real| real.starts_with(self.checkout()) && real.is_file())
    }

    pub(super) fn root_dir(&self, root: &RootId) -> PathBuf {
        self.checkout().join(root.dir.segments().collect::<PathBuf>())
    }

    /// Finds the directory in which the engine has run, for when no call was recorded. Terragrunt runs the engine in a
    /// copy of the unit, which is recognised by the `.terraform` that `init` has left there.
    pub(super) fn engine_dir(&self, root: &RootId) -> PathBuf {
        // The search skips the content of `.terraform`, because downloaded modules lie there and are most of the files.
        let is_in_a_data_dir =
            |found: &walkdir::DirEntry| found.path().parent().is_some_and(|dir| dir.ends_with(".terraform"));
        let copies = walkdir::WalkDir::new(self.root_dir(root).join(".terragrunt-cache")).sort_by_file_name();
        let copies = copies.into_iter().filter_entry(|found| !is_in_a_data_dir(found)).flatten();
        let data_dirs = copies.filter(|found| found.file_name() == ".terraform" && found.file_type().is_dir());
        let data_dir = data_dirs.min_by_key(walkdir::DirEntry::depth);
        data_dir.and_then(|data_dir| data_dir.path().parent().map(PathBuf::from)).unwrap_or_else(|| self.root_dir(root))
    }

    pub(super) fn provider_cache(&self) -> PathBuf {
        self.scratch("providers")
    }

    /// The folder that the artifact stores: the plan file, and the files that its checks and its apply need.
    pub fn saved(&self) -> PathBuf {
        self.dir.join("plan")
    }

    pub fn plan_file(&self) -> PathBuf {
        self.saved().join("plan.tfplan")
    }

    pub(super) fn show_file(&self) -> PathBuf {
        self.scratch("plan.json")
    }

    /// The path of `name` in the run's folder, outside both the checkout and the artifact.
    pub fn scratch(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    pub async fn remove(&self) {
        let dir = self.dir.clone();
        if let Err(error) = crate::fault::blocking(move || crate::system::disk::remove(&dir)).await {
            tracing::error!(dir = %self.dir.display(), %error, "cannot remove a run's folder, which may hold secrets");
        }
    }
}

/// Runs can create nothing beside the link. So the link goes into the home, which is read-only anyway, and into `/tmp`
/// only as a last resort.
fn short_link_to(dir: &Path, home: &ServerHome) -> io::Result<ShortLink> {
    let name = format!(".plangate-{}", &Digest::of([dir.as_os_str().as_encoded_bytes()]).as_str()[..NAME_LENGTH]);
    let folders = home.dir().into_iter().chain(["/var/tmp", "/tmp"].map(Path::new)).map(Path::to_owned);
    ShortLink::create(dir, &name, folders).ok_or_else(|| {
        io::Error::other(
            "the data directory's path is too long for providers' sockets, and no link to it can be made: let the \
             server write to its home, /var/tmp or /tmp, or give a --data-dir of at most 70 bytes",
        )
    })
}
