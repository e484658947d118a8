//! The working copy in which a test's people make their commits.

use std::path::{Path, PathBuf};

use super::{
    Files, Forge,
    machine::{isolated, run},
};

pub struct WorkingCopy {
    world: PathBuf,
    pub dir: PathBuf,
}

impl WorkingCopy {
    /// A repository in `world` whose `main` has `files`.
    pub fn init(world: &Path, files: &Files) -> Self {
        Self::init_at(world, "clone", files)
    }

    /// If the repository already exists, this adds a commit to it.
    pub(super) fn init_at(world: &Path, name: &str, files: &Files) -> Self {
        let copy = Self { world: world.to_owned(), dir: world.join(name) };
        std::fs::create_dir_all(&copy.dir).unwrap();
        copy.git(&["-c", "init.defaultRefFormat=files", "init", "--initial-branch=main"]);
        copy.commit("main", files);
        copy
    }

    /// Adds a commit to `branch`, which starts from `main` if it is new. Returns the commit's id.
    pub fn commit(&self, branch: &str, files: &Files) -> String {
        if self.read_ref("HEAD") != Some(format!("ref: refs/heads/{branch}")) {
            match self.read_ref(&format!("refs/heads/{branch}")) {
                Some(_) => self.git(&["switch", branch]),
                None => self.git(&["switch", "--create", branch, "main"]),
            };
        }
        files.write(&self.dir, &self.world);
        self.git(&["add", "--all"]);
        for (path, commit) in files.gitlinks() {
            self.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{commit},{path}")]);
        }
        self.git(&["commit", "--message", &format!("Change {branch}")]);
        self.tip(branch)
    }

    pub fn tip(&self, branch: &str) -> String {
        self.read_ref(&format!("refs/heads/{branch}")).unwrap()
    }

    /// Tests ask for a head each time they poll, so this starts no `git`. Nothing packs this repository's refs.
    fn read_ref(&self, name: &str) -> Option<String> {
        Some(std::fs::read_to_string(self.dir.join(".git").join(name)).ok()?.trim_end().to_owned())
    }

    /// Adds a commit to `branch`, which `login` then pushes to the forge.
    pub fn push(&self, forge: &impl Forge, login: &str, branch: &str, files: &Files) {
        let commit = self.commit(branch, files);
        self.git(&["push", &forge.remote(login), branch]);
        forge.pushed(login, branch, &commit);
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        let settings = ["user.name=author", "user.email=author@example.com", "maintenance.auto=false"];
        let mut git = isolated("git", &self.world);
        run(git.current_dir(&self.dir).args(settings.iter().flat_map(|setting| ["-c", setting])).args(args))
    }
}
