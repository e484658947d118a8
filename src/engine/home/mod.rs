//! A separate home directory for each run. The run finds the server's settings there, and what it writes there reaches
//! no other run.

mod copy;
mod credential_files;
mod folders;
mod refresh;
mod ssh;
mod variables;

use std::{
    ffi::OsString,
    fs, io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use self::{
    copy::Copier,
    credential_files::CredentialFiles,
    variables::{ASDF_AND_MISE, Content, LOCATIONS, ONLY_READ, OWN_PROGRAMS, TFENV_AND_FORKS},
};
use crate::{
    domain::{base::Digest, terraform::Cloud},
    system::{
        child::ChildEnv,
        sandbox::{ReadOnly, Sandbox},
    },
};

/// The folders in which the server's user keeps its settings.
pub struct ServerHome {
    /// The server's `HOME`, which need not exist.
    dir: Option<PathBuf>,
    /// The home in `/etc/passwd`, which `ssh` uses whatever `HOME` says.
    account_home: Option<PathBuf>,
    writable: Vec<PathBuf>,
    pub credential_files: CredentialFiles,
}

/// Builds the home of one run.
struct RunHome<'a> {
    server: &'a ServerHome,
    env: &'a ChildEnv,
    workdir: &'a Path,
    dir: PathBuf,
}

impl ServerHome {
    pub fn new(env: &ChildEnv, writable: Vec<PathBuf>) -> Self {
        let accounts = fs::read_to_string("/etc/passwd").unwrap_or_default();
        let account_home = home_of(rustix::process::getuid().as_raw(), &accounts);
        let named = env.get("HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        let dir = named.or_else(|| account_home.clone());
        let credential_files = CredentialFiles::new(env.clone(), dir.iter().chain(&account_home).cloned().collect());
        Self { dir, account_home, writable, credential_files }
    }

    pub fn dir(&self) -> Option<&Path> {
        self.dir.as_deref()
    }

    /// Returns the paths that unapproved code must not change: `short_link`, and every path from which a server with
    /// `env` gives its runs programs and settings.
    pub fn read_only(&self, env: &ChildEnv, short_link: Option<&Path>) -> ReadOnly {
        let located = LOCATIONS.iter().filter(|(_, content)| *content != Content::Cache).map(|(name, _)| *name);
        let named = located.chain(ONLY_READ).filter_map(|name| env.get(name)).flat_map(std::env::split_paths);
        let settings = named.filter(|path| path.is_absolute()).chain(std::env::current_exe());
        let homes = self.dir.iter().chain(&self.account_home).cloned().collect();
        let settings = settings.chain(short_link.map(Path::to_owned)).collect();
        ReadOnly::new(homes, env.path().collect(), settings, self.writable.clone())
    }

    /// Creates the home of the run in `workdir` unless it exists, and returns `env` with its variables pointing there.
    pub fn copy_for_run(&self, workdir: &Path, sandbox: &Sandbox, env: &ChildEnv) -> io::Result<ChildEnv> {
        let dir = match self.dir() {
            Some(dir) if self.is_shared(dir) => dir.to_owned(),
            _ => workdir.join("home"),
        };
        let run = RunHome { server: self, env, workdir, dir };
        let mut copier = Copier::new(sandbox.denied_paths(), &self.writable);
        let changes = sandbox.inside(|| run.fill(&mut copier))?;
        refresh::refresh_in_background(copier.into_copies(), sandbox.clone());
        Ok(env.changed(changes.iter().filter_map(|(name, value)| Some((*name, Some(value.to_str()?))))))
    }

    fn is_shared(&self, path: &Path) -> bool {
        // The path is resolved as far as it exists, so that a link into a shared folder counts, and a link out of a
        // shared folder does not.
        let existing = path.ancestors().find_map(|path| path.canonicalize().ok());
        existing.is_some_and(|path| self.writable.iter().any(|dir| path.starts_with(dir)))
    }

    /// Returns `path` relative to the home, if it lies there. If the home is `/`, only its hidden entries belong to the
    /// user.
    fn relative<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let home = self.dir()?;
        let relative = path.strip_prefix(home).ok().filter(|rest| !rest.iter().any(|name| name == ".."))?;
        (home.parent().is_some() || folders::is_hidden(relative)).then_some(relative)
    }
}

impl RunHome<'_> {
    /// Fills the home, and returns the variables that must be changed for the run.
    fn fill(&self, copier: &mut Copier) -> io::Result<Vec<(&'static str, OsString)>> {
        if !create_once(&self.dir)? {
            self.update_credentials(copier)?;
        } else if let Some(home) = self.server.dir() {
            let named = LOCATIONS.iter().flat_map(|(name, _)| self.paths_in(name));
            let named = named.chain(self.server.writable.iter().cloned());
            let real = home.canonicalize().unwrap_or_else(|_| home.to_owned());
            let relative = |path: PathBuf| Some(self.server.relative(&path).or(path.strip_prefix(&real).ok())?.into());
            copier.copy_home(home, &self.dir, named.filter_map(relative).collect())?;
        }
        let mut changes = vec![("HOME", self.dir.clone().into())];
        for (name, content) in LOCATIONS.into_iter().filter(|(name, _)| self.env.get(name).is_some()) {
            let paths: io::Result<Vec<_>> = self.paths_in(name).map(|path| self.own(path, content, copier)).collect();
            changes.extend(std::env::join_paths(paths?).map(|value| (name, value)));
        }
        for (name, folder) in TFENV_AND_FORKS {
            let is_on_path = |home: &Path| self.env.path().any(|dir| dir.starts_with(home.join(folder)));
            let is_installed = self.server.dir().is_some_and(is_on_path) || self.dir.join(folder).join("bin").exists();
            if is_installed && self.env.get(name).is_none() {
                changes.push((name, self.dir.join(folder).into()));
            }
        }
        if self.env.get("PATH").is_some() {
            changes.extend(std::env::join_paths(self.path()?).map(|value| ("PATH", value)));
        }
        Ok(changes)
    }

    /// Removes the copies of credentials that are withheld now, and adds the credentials that no longer are. An apply
    /// takes over the home in which its plan was restored, and may have roles in other clouds than the plan.
    fn update_credentials(&self, copier: &mut Copier) -> io::Result<()> {
        for path in self.server.credential_files.of(&Cloud::ALL) {
            let Ok(real) = path.canonicalize() else { continue };
            let in_home = self.server.relative(&path);
            let copy = in_home.map_or_else(|| self.settings_folder(&path), |relative| self.dir.join(relative));
            // A shared home, or a link to one of the server's folders, leads to the originals, which must not be
            // touched.
            let folder = copy.parent().and_then(|folder| folder.canonicalize().ok());
            if !folder.is_some_and(|folder| folder.starts_with(self.workdir)) {
                continue;
            }
            match (copier.is_denied(&real), copy.symlink_metadata(), self.server.dir().zip(in_home)) {
                (true, Ok(found), _) if found.is_dir() => fs::remove_dir_all(copy)?,
                (true, Ok(_), _) => fs::remove_file(copy)?,
                (false, Err(_), Some((home, relative))) => copier.copy_into_home(home, &self.dir, relative)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Returns the folder for the copy of `path`, which lies outside the server's home.
    fn settings_folder(&self, path: &Path) -> PathBuf {
        let digest = Digest::of([path.as_os_str().as_encoded_bytes()]);
        self.workdir.join(format!("settings-{:.8}", digest.as_str()))
    }

    fn paths_in(&self, variable: &str) -> impl Iterator<Item = PathBuf> {
        self.env.get(variable).into_iter().flat_map(std::env::split_paths)
    }

    /// Returns the path that replaces the server's `path` in this run. A path outside the home is copied first.
    fn own(&self, path: PathBuf, content: Content, copier: &mut Copier) -> io::Result<PathBuf> {
        let is_unshared = path.is_relative() || path.starts_with(self.workdir) || path.starts_with("/dev");
        if is_unshared || self.server.is_shared(&path) {
            return Ok(path);
        }
        if let Some(relative) = self.server.relative(&path) {
            return Ok(self.dir.join(relative));
        }
        let folder = self.settings_folder(&path);
        match (content, path.file_name()) {
            (Content::Folder { usual }, _) => {
                if create_once(&folder)? {
                    copier.copy_folder(&path, &folder, usual.as_ref())?;
                }
                Ok(folder)
            }
            (Content::File | Content::FileWithNeighbours, Some(name)) => {
                if create_once(&folder)? {
                    copier.copy_file(&path, &folder.join(name), content == Content::FileWithNeighbours)?;
                }
                Ok(folder.join(name))
            }
            _ => Ok(path),
        }
    }

    /// Returns the folders of the run's `PATH`.
    fn path(&self) -> io::Result<Vec<PathBuf>> {
        let shims: Vec<_> =
            ASDF_AND_MISE.iter().flat_map(|name| self.paths_in(name)).map(|dir| dir.join("shims")).collect();
        let own = |dir: PathBuf| match self.server.relative(&dir) {
            Some(relative) if OWN_PROGRAMS.map(Path::new).contains(&relative) || shims.contains(&dir) => {
                self.dir.join(relative)
            }
            _ => dir,
        };
        let wrapper = ssh::wrapper(self.env, &self.workdir.join("ssh"), self.server.dir(), &self.dir)?;
        Ok(wrapper.into_iter().chain(self.env.path().map(own)).collect())
    }
}

/// Creates the folder unless it exists, and returns whether it was created.
fn create_once(dir: &Path) -> io::Result<bool> {
    if dir.symlink_metadata().is_ok() {
        return Ok(false);
    }
    fs::DirBuilder::new().mode(0o700).create(dir).map(|()| true)
}

/// Finds a user's home in `accounts`, which has the format of `/etc/passwd`.
fn home_of(uid: u32, accounts: &str) -> Option<PathBuf> {
    let account = accounts.lines().find(|line| line.split(':').nth(2).is_some_and(|id| id.parse() == Ok(uid)))?;
    account.split(':').nth(5).map(PathBuf::from).filter(|dir| dir.is_absolute())
}

#[cfg(test)]
mod tests;
