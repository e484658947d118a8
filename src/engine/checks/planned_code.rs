//! The code that a plan was made from, in a separate checkout for the scanners, with the origin of each file.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use super::{
    configuration::{Configuration, Files, Module, code_in},
    settings,
};
use crate::{
    domain::{
        base::RepoPath,
        terraform::{Root, Workspace},
    },
    engine::{Workdir, calls::replay::SavedContext},
    fault::Failure,
    hcl,
    roots::Syntax,
    system::disk::remove,
};

/// A file with only these blocks declares nothing that gets applied, and Terragrunt commonly overwrites it.
const SETUP_BLOCKS: [&str; 2] = ["terraform", "provider"];

/// The committed code of the root and its local modules, by directory.
type Committed = BTreeMap<RepoPath, Files>;

pub struct PlannedCode {
    pub checkout: PathBuf,
    pub workspace: Workspace,
    /// The directory in which the engine has run, relative to the top of the checkout.
    dir: RepoPath,
    planned: Configuration,
    /// `planned` plus the committed files that a step has removed before the plan. `None` if no file was removed.
    with_removed_files: Option<Configuration>,
    /// Maps each file that Terragrunt has copied to the committed file.
    originals: BTreeMap<RepoPath, RepoPath>,
}

impl PlannedCode {
    /// Moves the files that the plan has written from the unpacked `artifact` into `checkout`, because the code may
    /// read them. The code itself comes from the plan file, if the plan file can be read.
    pub fn restore(
        workdir: &Workdir,
        root: &Root,
        artifact: &Path,
        checkout: PathBuf,
        replay: &SavedContext,
    ) -> Result<Self, Failure> {
        let unpacked = |path: PathBuf| artifact.join(path.strip_prefix(workdir.path()).unwrap_or(&path));
        let dir = replay.dir_in_checkout.clone().unwrap_or_else(|| root.id.dir.clone());
        let committed: Committed = workdir.sandbox().inside(|| {
            move_into(&unpacked(workdir.checkout()), &checkout)?;
            let read = |dir: &RepoPath| Ok((dir.clone(), code_in(&workdir.checkout().join(dir.as_str()))?));
            [&root.id.dir].into_iter().chain(&root.setup.modules).map(read).collect()
        })?;
        let snapshot =
            workdir.open(&unpacked(workdir.plan_file())).and_then(|file| Configuration::in_plan_file(file, &dir));
        let planned = match snapshot {
            Ok(snapshot) => snapshot,
            Err(_) => {
                let data_dir = replay.data_dir.as_deref().unwrap_or(".terraform");
                let left = workdir.sandbox().inside(|| Ok(Configuration::in_checkout(&checkout, &dir, data_dir)))?;
                let left = left.map_err(|error| {
                    Failure::User(format!("The planned code cannot be read: {error}. Correct that, and comment /plan."))
                })?;
                if let Some(file) = workdir.sandbox().inside(|| Ok(changed_file(&committed, &left, &checkout, &dir)))? {
                    return Err(changed_file_failure(&file));
                }
                left
            }
        };
        let mut whole = planned.clone();
        let mut originals = BTreeMap::new();
        for module in whole.0.iter_mut().filter(|module| !module.is_downloaded) {
            let sources = sources_of(module, &committed, (module.dir == dir).then_some(&root.id.dir));
            for (source, files) in sources.into_iter().filter_map(|source| committed.get_key_value(&source)) {
                for (name, content) in files {
                    if module.files.entry(name.clone()).or_insert_with(|| content.clone()) == content {
                        originals.extend(module.dir.join(name).zip(source.join(name)));
                    }
                }
            }
        }
        let with_removed_files = (whole != planned).then_some(whole);
        Ok(Self { checkout, workspace: replay.workspace.clone(), dir, planned, with_removed_files, originals })
    }

    /// Disables each ignore comment that `base` lacks, also in generated files. A downloaded module keeps its comments.
    pub fn disable_new_comments(&mut self, workdir: &Workdir, markers: &[&str], base: &Path) {
        let configurations = [&mut self.planned].into_iter().chain(&mut self.with_removed_files);
        for module in configurations.flat_map(|code| &mut code.0).filter(|module| !module.is_downloaded) {
            for (name, content) in &mut module.files {
                let original = module.dir.join(name).map(|file| self.originals.get(&file).cloned().unwrap_or(file));
                let reviewed = original.and_then(|file| workdir.read(&base.join(file.as_str())).ok());
                *content = settings::with_new_markers_broken(markers, &reviewed.unwrap_or_default(), content);
            }
        }
    }

    pub fn engine_dir(&self) -> PathBuf {
        self.checkout.join(self.dir.as_str())
    }

    pub fn configurations(&self) -> impl Iterator<Item = &Configuration> {
        [&self.planned].into_iter().chain(&self.with_removed_files)
    }

    pub fn write_planned(&self, workdir: &Workdir) -> Result<(), Failure> {
        self.write(workdir, &self.planned)
    }

    pub fn write(&self, workdir: &Workdir, configuration: &Configuration) -> Result<(), Failure> {
        let shared = "The plan has two modules with different code in one directory, so they cannot be scanned. Remove \
                      the step or hook that changes them, and comment /plan.";
        let is_complete = workdir.sandbox().inside(|| configuration.write(&self.checkout))?;
        if is_complete { Ok(()) } else { Err(Failure::User(shared.to_owned())) }
    }

    /// Returns the names of the planned files, except the files of downloaded modules.
    pub fn local_file_names(&self) -> impl Iterator<Item = &str> {
        self.planned
            .0
            .iter()
            .filter(|module| !module.is_downloaded)
            .flat_map(|module| module.files.keys().map(String::as_str))
    }

    /// Returns the path that `file`, a file of this checkout, has in the repository.
    pub fn original_of(&self, file: &Path) -> Option<RepoPath> {
        let path = file.strip_prefix(&self.checkout).ok()?.to_str()?.parse().ok()?;
        Some(self.originals.get(&path).cloned().unwrap_or(path))
    }
}

/// Returns the committed directories from which `module` has its files. For a copy that Terragrunt has made, these are
/// `unit` and the directory that shares the most code with the copy.
fn sources_of(module: &Module, committed: &Committed, unit: Option<&RepoPath>) -> Vec<RepoPath> {
    if !is_a_copy(&module.dir) {
        return vec![module.dir.clone()];
    }
    let shared = |files: &Files| -> usize {
        files
            .iter()
            .filter(|(name, content)| module.files.get(*name) == Some(content))
            .map(|(_, content)| content.len())
            .sum()
    };
    let others = committed.iter().filter(|(dir, _)| Some(*dir) != unit).map(|(dir, files)| (shared(files), dir));
    let source = others.filter(|(bytes, _)| *bytes > 0).max().map(|(_, dir)| dir);
    unit.into_iter().chain(source).cloned().collect()
}

fn is_a_copy(dir: &RepoPath) -> bool {
    dir.segments().any(|name| name == ".terragrunt-cache")
}

/// Finds a committed file that declares something, but is not in the code that the plan has `left` in `checkout`.
/// Without the plan file's snapshot, it is unknown whether the file was changed before the plan or after it.
fn changed_file(
    committed: &Committed,
    left: &Configuration,
    checkout: &Path,
    engine_dir: &RepoPath,
) -> Option<RepoPath> {
    let is_kept = |dir: &RepoPath, name: &String, content: &Vec<u8>| {
        if is_a_copy(engine_dir) {
            left.0.iter().any(|module| !module.is_downloaded && module.files.get(name) == Some(content))
        } else {
            let file = checkout.join(dir.as_str()).join(name);
            file.is_file() && fs::read(file).is_ok_and(|found| found == *content)
        }
    };
    let only_sets_up = |name: &str, content: &[u8]| {
        let document = Syntax::of_code(name).parse(&hcl::text_of(content));
        document.is_complete && document.body.blocks.iter().all(|block| SETUP_BLOCKS.contains(&&*block.kind))
    };
    let mut files = committed.iter().flat_map(|(dir, files)| files.iter().map(move |file| (dir, file)));
    let changed = files.find(|(dir, (name, content))| !is_kept(dir, name, content) && !only_sets_up(name, content));
    changed.and_then(|(dir, (name, _))| dir.join(name))
}

fn changed_file_failure(file: &RepoPath) -> Failure {
    Failure::User(format!(
        "A step or a hook has changed {file}, and the plan file is encrypted or holds no code, so it is unknown what was \
         planned. Leave that file as it is committed, or keep only its terraform and provider blocks in it."
    ))
}

/// Moves the content of `from` into `to`, and replaces what is there. No symlink is followed.
fn move_into(from: &Path, to: &Path) -> io::Result<()> {
    let is_dir = |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_dir());
    if !is_dir(from) {
        return Ok(());
    }
    for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
        let from = entry.path();
        let to = to.join(entry.file_name());
        if is_dir(&from) && is_dir(&to) {
            move_into(&from, &to)?;
        } else {
            remove(&to).and_then(|()| fs::rename(from, to))?;
        }
    }
    Ok(())
}
