//! What a tree needs apart from its own blobs: the commits of its submodules, and the content of its LFS files.
//!
//! All of it is read from git's objects in a mirror, so no filter, include or command that the tree names is followed.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
};

use super::{Repository, bytes, mirror::SCRATCH, records, repository::listed_file, run};
use crate::{
    domain::{
        base::{BlobId, Digest, FileKind, LfsPointer, MAX_POINTER_BYTES, RepoPath, Tree, TreeEntry, TreeId},
        pull::{Submodule, SubmoduleDeclaration, submodule_declarations},
    },
    fault::{Fault, blocking},
};

/// A larger `.gitattributes` is not searched for the word `lfs`, and is taken to have it.
const MAX_SEARCHED_BYTES: u64 = 1 << 20;

pub struct ExternalContent {
    /// The sections of `.gitmodules`, whether or not the tree pins a commit at their paths.
    pub declarations: BTreeMap<RepoPath, SubmoduleDeclaration>,
    pub submodules: Vec<Submodule>,
    pub lfs_files: Vec<LfsFile>,
    /// The LFS server that `.lfsconfig` names.
    pub lfs_url: Option<String>,
    /// The digest of every `.gitattributes`. With other attributes, git may write the same blob as other bytes.
    pub attributes: Digest,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct LfsFile {
    /// The path from the top of the file's own repository.
    pub path: PathBuf,
    pub pointer: LfsPointer,
    pub is_executable: bool,
}

impl ExternalContent {
    /// Starts no process for a tree that has neither a `.gitmodules` nor a `.gitattributes`.
    pub(super) async fn read(repository: &Repository, id: &TreeId, tree: &Tree) -> Result<Self, Fault> {
        let attribute_files: Vec<_> = tree.0.iter().filter(|(path, _)| path.file_name() == ".gitattributes").collect();
        let attributes = Digest::of(
            attribute_files.iter().map(|(path, file)| format!("{path} {} {}", file.blob.0, is_regular(file))),
        );
        let blobs = attribute_files.iter().filter(|(_, file)| is_regular(file)).map(|(_, file)| file.blob.clone());
        let uses_lfs = mention_lfs(repository, blobs.collect()).await?;
        let lfs_files = if uses_lfs { lfs_files(repository, id).await? } else { Vec::new() };
        let lfs_settings = if uses_lfs { settings_in(repository, tree, ".lfsconfig").await? } else { Vec::new() };
        let lfs_url = ["lfs.url", "remote.origin.lfsurl"]
            .iter()
            .find_map(|wanted| lfs_settings.iter().rfind(|(key, _)| key == wanted))
            .map(|(_, url)| url.clone());
        let settings = settings_in(repository, tree, ".gitmodules").await?;
        let declarations = submodule_declarations(settings.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        Ok(Self { submodules: submodules(tree, &declarations)?, declarations, lfs_files, lfs_url, attributes })
    }
}

fn is_regular(file: &TreeEntry) -> bool {
    matches!(file.kind, FileKind::Plain | FileKind::Executable)
}

fn submodules(tree: &Tree, declarations: &BTreeMap<RepoPath, SubmoduleDeclaration>) -> Result<Vec<Submodule>, Fault> {
    let mut found = Vec::new();
    for (path, file) in tree.0.iter().filter(|(_, file)| file.kind == FileKind::Submodule) {
        let commit = file.blob.0.parse().map_err(Fault::broken)?;
        found.push(Submodule { path: path.clone(), commit, declared: declarations.get(path).cloned() });
    }
    Ok(found)
}

/// The keys and values of a file in the format of `git config`. There are none if it is missing or malformed.
async fn settings_in(repository: &Repository, tree: &Tree, name: &str) -> Result<Vec<(String, String)>, Fault> {
    let Some(file) = tree.0.get(name).filter(|file| is_regular(file)) else { return Ok(Vec::new()) };
    let listed = run(repository.command(["config", "--no-includes", "-z", "--list", "--blob", &file.blob.0])).await?;
    if listed.status.code().is_none() {
        return Err(super::failure(&listed));
    }
    let setting = |record| String::from_utf8_lossy(record).split_once('\n').map(|(key, to)| (key.into(), to.into()));
    Ok(if listed.status.success() { records(&listed.stdout).filter_map(setting).collect() } else { Vec::new() })
}

async fn mention_lfs(repository: &Repository, attribute_files: Vec<BlobId>) -> Result<bool, Fault> {
    if attribute_files.is_empty() {
        return Ok(false);
    }
    let mut blobs = repository.blobs()?;
    blocking(move || {
        for blob in &attribute_files {
            if blobs.read(blob, MAX_SEARCHED_BYTES)?.is_none_or(|text| text.windows(3).any(|word| word == b"lfs")) {
                return Ok(true);
            }
        }
        Ok(false)
    })
    .await
}

/// As in a clone, a file is in LFS if it has the attribute `filter=lfs` and its blob is a pointer.
async fn lfs_files(repository: &Repository, id: &TreeId) -> Result<Vec<LfsFile>, Fault> {
    let scratch = repository.dir.join(SCRATCH);
    std::fs::create_dir_all(&scratch)?;
    let scratch = tempfile::tempdir_in(scratch)?;
    let with_index = |args: &[&str]| {
        let mut call = repository.command(args.iter().copied()).without_configuration();
        call.command.env("GIT_INDEX_FILE", scratch.path().join("index"));
        call
    };
    bytes(with_index(&["read-tree", &id.0])).await?;
    // The listing is asked for again because `Tree` has lost the bytes of a name that is not UTF-8.
    let listing = bytes(repository.command(["ls-tree", "-r", "-z", &id.0])).await?;
    let files: HashMap<_, _> = records(&listing).filter_map(listed_file).filter(|(_, file)| is_regular(file)).collect();
    let ask = with_index(&["check-attr", "--cached", "-z", "--stdin", "filter"]);
    let answers = bytes(ask.reading(files.keys().copied(), scratch.path())?).await?;

    // Each answer has three fields: the path, the attribute and its value.
    let fields: Vec<_> = answers.split(|byte| *byte == 0).collect();
    let tracked = fields.chunks_exact(3).filter(|answer| answer[2] == b"lfs");
    let tracked: Vec<_> = tracked
        .filter_map(|answer| Some((PathBuf::from(OsStr::from_bytes(answer[0])), files.get(answer[0])?.clone())))
        .collect();
    let mut blobs = repository.blobs()?;
    blocking(move || {
        let mut found = Vec::new();
        for (path, file) in tracked {
            let pointer = blobs.read(&file.blob, MAX_POINTER_BYTES)?.and_then(|blob| LfsPointer::parse(&blob));
            let is_executable = file.kind == FileKind::Executable;
            found.extend(pointer.map(|pointer| LfsFile { path, pointer, is_executable }));
        }
        found.sort();
        Ok(found)
    })
    .await
}
