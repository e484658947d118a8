//! The folder in which a plan is made, and later restored and applied.
//!
//! Children may write anywhere in it, so the server opens its files only from inside their fence.

use std::{
    collections::BTreeSet,
    fs::{File, OpenOptions},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::fs::OFlags;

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
    /// What every run's fence starts from.
    sandbox: Sandbox,
    home: Arc<ServerHome>,
    /// Another name for `dir`, if its own is too long for `TMPDIR`.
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
    /// `writable` are the resolved folders that all runs share.
    pub fn new(dir: PathBuf, sandbox: Sandbox, env: &ChildEnv, writable: Vec<PathBuf>) -> io::Result<Self> {
        let home = ServerHome::new(env, writable);
        let short_link = ShortLink::is_needed_for(&dir).then(|| short_link_to(&dir, &home)).transpose()?;
        // A run that could replace the link would decide where an apply keeps its files and sockets.
        let read_only = home.read_only(env, short_link.as_ref().map(ShortLink::path));
        let sandbox = sandbox.for_unapproved_code(read_only);
        Ok(Self { dir, sandbox, home: Arc::new(home), short_link: short_link.map(Arc::new) })
    }

    /// The same for every run of a root, so that a path which gets into a resource is no change in the next plan. The
    /// name counts, so that an apply in one of a directory's environments does not hold up the plans of the others.
    pub fn of_root(&self, repo: &Repo, root: &RootId) -> Workdir {
        let name = root.name.as_deref().unwrap_or_default();
        let digest = Digest::of([repo.in_lower_case().as_str(), root.dir.as_str(), root.workspace.as_str(), name]);
        self.at(self.dir.join(&digest.as_str()[..NAME_LENGTH]))
    }

    /// Where this server restores `plan`. That is the recorded path if it lies directly in this server's folder.
    pub fn of_plan(&self, plan: &Plan) -> Workdir {
        self.at(self.dir.join(plan.workdir.file_name().map_or_else(|| plan.id.to_string().into(), ToOwned::to_owned)))
    }

    /// For work that leaves no path in a plan, and so need not wait for a root's folder.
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

    /// What an operator should know before runs start here.
    pub fn startup_warning(&self) -> Option<&'static str> {
        (!self.sandbox.is_enabled()).then_some(
            "there is no sandbox, so a pull request's code can read the server's keys and change its programs: run on \
             Linux 5.19 or later with Landlock, and without --sandbox=off",
        )
    }

    /// Removes what a crash left: it holds plans in plain text.
    pub async fn clear_except(&self, in_use: &BTreeSet<PathBuf>) -> io::Result<()> {
        let mut found = tokio::fs::read_dir(&self.dir).await?;
        while let Some(dir) = found.next_entry().await? {
            if dir.path().extension().is_none_or(|end| end != apply_journal::EXTENSION) && !in_use.contains(&dir.path())
            {
                let workdir = self.at(dir.path());
                // A plan's engine outlives a server that is killed, and would write to the root's next folder.
                // An apply is never killed, not even one whose note is lost.
                if !workdir.scratch(supervisor::TASKS).exists() {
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

    /// A folder that could not be removed is moved away, and the next start of the server tries again.
    pub fn make_empty(&self) -> io::Result<()> {
        if self.dir.symlink_metadata().is_ok() {
            let suffix = getrandom::u32().map_err(io::Error::other)?;
            std::fs::rename(&self.dir, self.dir.with_extension(format!("{suffix:08x}")))?;
        }
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)
    }

    /// Kills what the run's children have left running. It blocks.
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

    /// Only a plain file: a pipe in its place would keep the server waiting for good.
    pub(super) fn open_with(&self, options: &mut OpenOptions, path: &Path) -> io::Result<File> {
        let file = self.sandbox.inside(|| options.custom_flags(OFlags::NONBLOCK.bits().cast_signed()).open(path))?;
        if file.metadata()?.is_file() {
            Ok(file)
        } else {
            Err(io::Error::other(format!("{} is not a plain file", path.display())))
        }
    }

    /// Whole or not at all, since a child may be reading it.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.sandbox.inside(|| {
            let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
            file.write_all(bytes)?;
            Ok(file.persist(path).map(drop)?)
        })
    }

    pub async fn digest_of_plan(&self) -> io::Result<Digest> {
        let file = self.open(&self.plan_file())?;
        crate::fault::blocking(|| crate::artifacts::sha256(file)).await
    }

    /// `server` with the folders that are the run's own. The first call makes them.
    pub(super) fn environment(&self, server: &ChildEnv) -> io::Result<ChildEnv> {
        let env = self.home.copy_for_run(&self.dir, &self.sandbox, server)?;
        Ok(env.changed([("TMPDIR", self.temporary_files()?.to_str())]))
    }

    /// Keeps the server's own credentials for `clouds` from all that the run starts from now on, and gives back those
    /// for other clouds. The next call of [`Self::environment`] makes the run's home agree.
    pub fn withhold_credentials(&self, clouds: &[Cloud]) {
        self.sandbox.withhold(self.home.credential_files.of(clouds).into_iter().collect());
    }

    /// If credentials are withheld here, a new folder inside this one in which they are not. Its home holds copies of
    /// them, so it must be gone before the run's own code starts.
    pub(super) fn with_the_servers_credentials(&self) -> io::Result<Option<Self>> {
        let Some(sandbox) = self.sandbox.without_withholding() else { return Ok(None) };
        let dir = sandbox.inside(|| tempfile::tempdir_in(&self.dir))?.keep();
        Ok(Some(Self { dir, sandbox, home: self.home.clone(), short_link: None }))
    }

    /// The fence of an apply that has passed the gate.
    pub(super) fn sandbox_for_apply(&self) -> Sandbox {
        self.sandbox.for_approved_code()
    }

    /// Makes the children's `TMPDIR`.
    pub(super) fn temporary_files(&self) -> io::Result<PathBuf> {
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

    /// Where the engine has run, if no record of its calls tells. Terragrunt runs it in a copy, in which `init` leaves
    /// its folder.
    pub(super) fn engine_dir(&self, root: &RootId) -> PathBuf {
        // Downloaded modules lie below a mark, and are most of what there is.
        let is_below_a_mark =
            |found: &walkdir::DirEntry| found.path().parent().is_some_and(|dir| dir.ends_with(".terraform"));
        let copies = walkdir::WalkDir::new(self.root_dir(root).join(".terragrunt-cache")).sort_by_file_name();
        let copies = copies.into_iter().filter_entry(|found| !is_below_a_mark(found)).flatten();
        let marks = copies.filter(|found| found.file_name() == ".terraform" && found.file_type().is_dir());
        let mark = marks.min_by_key(walkdir::DirEntry::depth);
        mark.and_then(|mark| mark.path().parent().map(PathBuf::from)).unwrap_or_else(|| self.root_dir(root))
    }

    pub(super) fn provider_cache(&self) -> PathBuf {
        self.scratch("providers")
    }

    /// The plan file and what must travel with it.
    pub fn saved(&self) -> PathBuf {
        self.dir.join("plan")
    }

    pub fn plan_file(&self) -> PathBuf {
        self.saved().join("plan.tfplan")
    }

    pub(super) fn show_file(&self) -> PathBuf {
        self.scratch("plan.json")
    }

    pub fn scratch(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    pub async fn remove(&self) {
        let dir = self.dir.clone();
        let removed = crate::fault::blocking(move || {
            // Some tools, Go among them, leave folders that even their owner may not write.
            std::fs::remove_dir_all(&dir).or_else(|_| make_writable(&dir).and_then(|()| std::fs::remove_dir_all(&dir)))
        });
        match removed.await {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                tracing::error!(dir = %self.dir.display(), %error, "cannot remove a run's folder, which may hold secrets");
            }
            _ => {}
        }
    }
}

/// Runs can create nothing beside the link. So it goes into the home, which is read-only anyway, and last into `/tmp`.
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

fn make_writable(dir: &Path) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let mut folders = walkdir::WalkDir::new(dir).into_iter().flatten().filter(|found| found.file_type().is_dir());
    folders.try_for_each(|folder| std::fs::set_permissions(folder.path(), std::fs::Permissions::from_mode(0o700)))
}
