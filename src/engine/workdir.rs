//! The folder in which a plan is made, and later restored and applied.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

use crate::domain::{ids::PlanId, root::RootId};

pub struct Workdirs(pub PathBuf);

#[derive(Clone, Debug)]
pub struct Workdir(PathBuf);

impl Workdirs {
    pub fn of(&self, plan: PlanId) -> Workdir {
        Workdir(self.0.join(plan.to_string()))
    }

    pub fn temporary(&self) -> io::Result<(tempfile::TempDir, Workdir)> {
        let dir = tempfile::tempdir_in(&self.0)?;
        let workdir = Workdir(dir.path().to_owned());
        Ok((dir, workdir))
    }

    /// Removes what a crash left: it holds plans in plain text.
    pub async fn clear_except(&self, in_use: &BTreeSet<PlanId>) -> io::Result<()> {
        tokio::fs::create_dir_all(&self.0).await?;
        let mut found = tokio::fs::read_dir(&self.0).await?;
        while let Some(dir) = found.next_entry().await? {
            if !in_use.iter().any(|plan| self.of(*plan).0 == dir.path()) {
                Workdir(dir.path()).remove().await;
            }
        }
        Ok(())
    }
}

impl Workdir {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn checkout(&self) -> PathBuf {
        self.0.join("repo")
    }

    /// Whether `path` is a file of the checkout, also once its symlinks are followed.
    pub fn has_checked_out(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|real| real.starts_with(self.checkout()) && real.is_file())
    }

    pub(super) fn root_dir(&self, root: &RootId) -> PathBuf {
        self.checkout().join(root.dir.segments().collect::<PathBuf>())
    }

    /// Where the engine has run. Terragrunt runs it in a copy, in which `init` leaves its folder.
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

    /// Where the engine leaves a state that its backend did not take.
    pub fn unsaved_state(&self, root: &RootId) -> PathBuf {
        self.engine_dir(root).join("errored.tfstate")
    }

    pub(super) fn bin(&self) -> PathBuf {
        self.scratch("bin")
    }

    pub(super) fn provider_cache(&self) -> PathBuf {
        self.scratch("providers")
    }

    /// The plan file and what must travel with it.
    pub fn saved(&self) -> PathBuf {
        self.0.join("plan")
    }

    pub fn plan_file(&self) -> PathBuf {
        self.saved().join("plan.tfplan")
    }

    pub(super) fn show_file(&self) -> PathBuf {
        self.scratch("plan.json")
    }

    pub(super) fn variables_file(&self) -> PathBuf {
        self.saved().join("replay.json")
    }

    pub(super) fn secrets_file(&self) -> PathBuf {
        self.saved().join("secrets.json")
    }

    pub(super) fn scratch(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub async fn remove(&self) {
        let dir = self.0.clone();
        let removed = crate::fault::blocking(move || {
            // Some tools, Go among them, leave folders that even their owner may not write.
            std::fs::remove_dir_all(&dir).or_else(|_| make_writable(&dir).and_then(|()| std::fs::remove_dir_all(&dir)))
        });
        match removed.await {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                tracing::error!(dir = %self.0.display(), %error, "cannot remove a run's folder, which may hold secrets");
            }
            _ => {}
        }
    }
}

fn make_writable(dir: &Path) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let mut folders = walkdir::WalkDir::new(dir).into_iter().flatten().filter(|found| found.file_type().is_dir());
    folders.try_for_each(|folder| std::fs::set_permissions(folder.path(), std::fs::Permissions::from_mode(0o700)))
}
