//! The code of a root module and of all modules that it calls: reading it from a plan file, and writing it out again.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Read, Seek},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::json;
use zip::ZipArchive;

use crate::{
    domain::{base::RepoPath, terraform::without_json},
    system::disk::remove,
};

/// The limit is needed because a step could leave an archive that unpacks to any size.
const MAX_SNAPSHOT_BYTES: u64 = 256 << 20;
/// Scanners look for downloaded modules here, whatever `TF_DATA_DIR` the plan had.
const MODULES: &str = ".terraform/modules";

/// The content of each file of code, by the file's name.
pub type Files = BTreeMap<String, Vec<u8>>;

/// A root module and all modules that it calls. The root module comes first, and each module comes before the modules
/// that it calls.
#[derive(Clone, PartialEq)]
pub struct Configuration(pub Vec<Module>);

#[derive(Clone, PartialEq)]
pub struct Module {
    record: ModuleRecord,
    /// The module's directory, relative to the top of the checkout.
    pub dir: RepoPath,
    pub is_downloaded: bool,
    pub files: Files,
}

/// An entry of the engine's `modules.json`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct ModuleRecord {
    /// The names of the calls that lead to the module, with dots between them.
    key: String,
    source: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    version: String,
    dir: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ModulesJson {
    modules: Vec<ModuleRecord>,
}

impl Configuration {
    /// Reads the snapshot of the code in a plan file, which is a zip archive. The apply runs that snapshot. `dir` is
    /// the directory in which the engine has run.
    pub fn in_plan_file(file: impl Read + Seek, dir: &RepoPath) -> io::Result<Self> {
        let mut archive = ZipArchive::new(file)?;
        let mut entries = Files::new();
        let mut bytes_left = MAX_SNAPSHOT_BYTES;
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            let Some(name) = String::from_utf8_lossy(entry.name_raw()).strip_prefix("tfconfig/").map(str::to_owned)
            else {
                continue;
            };
            let mut content = Vec::new();
            bytes_left -= entry.by_ref().take(bytes_left).read_to_end(&mut content)? as u64;
            if bytes_left == 0 {
                return Err(io::Error::other("the code in the plan file is too large"));
            }
            entries.insert(name, content);
        }
        let records = serde_json::from_slice(entries.get("modules.json").ok_or(io::ErrorKind::NotFound)?)?;
        Self::of(records, dir, |record, _| {
            let prefix = format!("m-{}/", record.key);
            let own = entries.iter().filter_map(|(path, content)| Some((path.strip_prefix(&prefix)?, content)));
            let code = own.filter(|(name, _)| !name.contains('/') && has_a_code_ending(name));
            Ok(code.map(|(name, content)| (name.to_owned(), content.clone())).collect())
        })
    }

    /// Reads the code in `checkout`, with the modules that `init` has recorded in `data_dir`.
    pub fn in_checkout(checkout: &Path, dir: &RepoPath, data_dir: &str) -> io::Result<Self> {
        let engine_dir = checkout.join(dir.as_str());
        let modules_json = read_plain_file(&engine_dir.join(data_dir).join("modules/modules.json")).unwrap_or_default();
        let mut records = serde_json::from_slice::<ModulesJson>(&modules_json).unwrap_or_default().modules;
        records.push(ModuleRecord::default());
        Self::of(records, dir, |record, dir| {
            let is_committed = record.key.is_empty() || is_local(&record.source);
            code_in(&if is_committed { checkout.join(dir.as_str()) } else { engine_dir.join(&record.dir) })
        })
    }

    /// Each module gets the directory in which a scanner will look for it, whatever its record says.
    fn of(
        records: Vec<ModuleRecord>,
        root: &RepoPath,
        files_of: impl Fn(&ModuleRecord, &RepoPath) -> io::Result<Files>,
    ) -> io::Result<Self> {
        let records: BTreeMap<_, _> = records.into_iter().map(|record| (record.key.clone(), record)).collect();
        let mut modules = BTreeMap::<String, Module>::new();
        for (key, record) in records {
            let caller = modules.get(key.rsplit_once('.').map_or("", |(caller, _)| caller));
            let (dir, is_downloaded) = match caller {
                None if key.is_empty() => (Some(root.clone()), false),
                Some(caller) if is_local(&record.source) => {
                    (caller.dir.join(&record.source.replace('\\', "/")), caller.is_downloaded)
                }
                Some(_) => (download_dir(root, &record), true),
                None => (None, false),
            };
            let dir = dir.ok_or_else(|| io::Error::other(format!("the module {key} lies outside the repository")))?;
            modules.insert(key, Module { files: files_of(&record, &dir)?, record, dir, is_downloaded });
        }
        if modules.is_empty() { Err(io::ErrorKind::NotFound.into()) } else { Ok(Self(modules.into_values().collect())) }
    }

    /// Gives each module's directory in `checkout` exactly that module's code, and writes nothing outside `checkout`.
    /// Returns false if two modules with different code share a directory, so that one of them is missing.
    pub fn write(&self, checkout: &Path) -> io::Result<bool> {
        let Some(root) = self.0.first().map(|module| &module.dir) else { return Ok(false) };
        let record = |module: &Module| ModuleRecord { dir: module.dir.relative_to(root), ..module.record.clone() };
        let modules_json = json!({ "Modules": self.0.iter().map(record).collect::<Vec<_>>() });
        let modules = make_dir(checkout, root.segments().chain(MODULES.split('/')))?;
        replace(&modules.join("modules.json"), modules_json.to_string().as_bytes())?;
        for module in &self.0 {
            let dir = make_dir(checkout, module.dir.segments())?;
            for entry in fs::read_dir(&dir)? {
                let path = entry?.path();
                if has_a_code_ending(&path.to_string_lossy()) && !path.is_dir() {
                    fs::remove_file(path)?;
                }
            }
            module.files.iter().try_for_each(|(name, content)| replace(&dir.join(name), content))?;
        }
        let is_there =
            |module: &Module| code_in(&checkout.join(module.dir.as_str())).is_ok_and(|found| found == module.files);
        Ok(self.0.iter().all(is_there))
    }
}

fn is_local(source: &str) -> bool {
    ["./", "../", ".\\", "..\\"].iter().any(|start| source.starts_with(start))
}

/// Returns the recorded directory if it lies in `.terraform/modules`, and otherwise moves the recorded path below that
/// folder.
fn download_dir(root: &RepoPath, record: &ModuleRecord) -> Option<RepoPath> {
    let modules = root.join(MODULES)?;
    let moved = || {
        modules.join(&record.dir.split('/').filter(|name| !matches!(*name, "" | "..")).collect::<Vec<_>>().join("/"))
    };
    root.join(&record.dir).filter(|dir| dir.is_within(&modules)).or_else(moved)
}

/// Hidden files match too, because a scanner may read them although the engine ignores them.
fn has_a_code_ending(name: &str) -> bool {
    [".tf", ".tofu"].iter().any(|ending| without_json(name).ends_with(ending))
}

/// Reads the files in `dir` that the engine would read as code. A missing directory counts as empty.
pub fn code_in(dir: &Path) -> io::Result<Files> {
    let entries = dir.read_dir().into_iter().flatten().flatten();
    let files = entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()));
    let code = files.filter(|(name, path)| has_a_code_ending(name) && !name.starts_with('.') && path.is_file());
    code.map(|(name, path)| Ok((name, fs::read(path)?))).collect()
}

/// Reads only a regular file, because a pipe in its place would keep the server waiting.
fn read_plain_file(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then(|| fs::read(path).ok())?
}

/// Creates the directory `names` below `top`. A symlink on the way is replaced unless it leads to a directory inside
/// `top`.
fn make_dir<'a>(top: &Path, names: impl Iterator<Item = &'a str>) -> io::Result<PathBuf> {
    let real_top = top.canonicalize()?;
    let mut dir = top.to_owned();
    for name in names {
        dir.push(name);
        if !dir.canonicalize().is_ok_and(|real| real.starts_with(&real_top) && real.is_dir()) {
            remove(&dir).and_then(|()| fs::create_dir(&dir))?;
        }
    }
    Ok(dir)
}

fn replace(file: &Path, content: &[u8]) -> io::Result<()> {
    remove(file).and_then(|()| fs::write(file, content))
}

#[cfg(test)]
mod tests {
    use std::{io::Write, os::unix::fs::symlink};

    use super::*;

    /// A root in `app` with a local and a downloaded module, whose records name directories elsewhere.
    fn planned() -> Configuration {
        let records = r#"[{"Key": "", "Dir": "."}, {"Key": "disk", "Source": "../disk", "Dir": "../../base"},
            {"Key": "vpc", "Source": "acme/vpc/aws", "Dir": "/data/modules/vpc"}]"#;
        let mut zip = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
        let code = [("m-/main.tf", "app"), ("m-/../up.tf", ""), ("m-disk/main.tf", "disk"), ("m-vpc/main.tf", "vpc")];
        for (name, text) in [("modules.json", records)].into_iter().chain(code) {
            zip.start_file(format!("tfconfig/{name}"), zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(text.as_bytes()).unwrap();
        }
        Configuration::in_plan_file(zip.finish().unwrap(), &"app".parse().unwrap()).unwrap()
    }

    #[test]
    fn exactly_the_planned_code_is_written_and_only_inside_the_checkout() {
        let top = tempfile::tempdir().unwrap();
        let checkout = top.path().join("checkout");
        let base = top.path().join("base");
        [&checkout.join("app"), &base].into_iter().for_each(|dir| fs::create_dir_all(dir).unwrap());
        fs::write(checkout.join("app/.override.tf"), "").unwrap();
        symlink(&base, checkout.join("disk")).unwrap();
        symlink(base.join(".trivyignore"), checkout.join("app/main.tf")).unwrap();

        assert!(planned().write(&checkout).unwrap());
        let found = walkdir::WalkDir::new(top.path()).sort_by_file_name().into_iter().flatten();
        let files = found.filter(|found| !found.file_type().is_dir());
        let names: Vec<_> =
            files.map(|file| file.path().strip_prefix(&checkout).unwrap().display().to_string()).collect();
        let downloaded = "app/.terraform/modules/data/modules/vpc/main.tf";
        assert_eq!(names, [downloaded, "app/.terraform/modules/modules.json", "app/main.tf", "disk/main.tf"]);
    }

    #[test]
    fn one_module_cannot_hide_another_through_a_symlink() {
        let checkout = tempfile::tempdir().unwrap();
        symlink("app", checkout.path().join("disk")).unwrap();
        assert!(!planned().write(checkout.path()).unwrap());
    }
}
