//! The working copy in which a test's people make their commits.

use std::path::{Path, PathBuf};

use super::{
    Files,
    machine::{isolated, run},
};

pub struct WorkingCopy {
    world: PathBuf,
    pub dir: PathBuf,
}

impl WorkingCopy {
    /// A repository in `world` whose `main` has `files`.
    pub fn init(world: &Path, files: &Files) -> Self {
        let copy = Self { world: world.to_owned(), dir: world.join("clone") };
        std::fs::create_dir(&copy.dir).unwrap();
        copy.git(&["init", "--initial-branch=main"]);
        copy.commit("main", files);
        copy
    }

    /// Adds a commit to `branch`, which starts from `main` if it is new. Returns the commit's id.
    pub fn commit(&self, branch: &str, files: &Files) -> String {
        match self.git(&["branch", "--format=%(refname:short)"]) {
            branches if branches.is_empty() => {}
            branches if branches.lines().any(|known| known == branch) => drop(self.git(&["switch", branch])),
            _ => drop(self.git(&["switch", "--create", branch, "main"])),
        }
        files.write(&self.dir, &self.world);
        self.git(&["add", "--all"]);
        self.git(&["commit", "--message", &format!("Change {branch}")]);
        self.git(&["rev-parse", "HEAD"])
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        let settings = ["user.name=author", "user.email=author@example.com", "maintenance.auto=false"];
        let mut git = isolated("git", &self.world);
        run(git.current_dir(&self.dir).args(settings.iter().flat_map(|setting| ["-c", setting])).args(args))
    }
}
