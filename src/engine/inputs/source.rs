//! Reading files of code and values in a run's folder, including downloaded and generated files.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::{
    domain::{base::RepoPath, terraform::is_code},
    engine::Workdir,
    hcl::{self, Document},
    roots::{SIZE_LIMIT, Syntax},
};

/// Returns the sorted names of the wanted files in `dir`. A folder that cannot be read counts as empty.
pub fn names_in(dir: &Path, is_wanted: fn(&RepoPath) -> bool) -> Vec<RepoPath> {
    let files = dir.read_dir().into_iter().flatten().flatten().filter(|entry| entry.path().is_file());
    let mut names: Vec<RepoPath> = files.filter_map(|file| file.file_name().to_str()?.parse().ok()).collect();
    names.retain(is_wanted);
    names.sort_by(|one, other| one.as_str().cmp(other.as_str()));
    names
}

/// Like [`names_in`], but reads `dir` from inside the run's sandbox, and returns whole paths.
pub fn files_in(workdir: &Workdir, dir: &Path, is_wanted: fn(&RepoPath) -> bool) -> Vec<PathBuf> {
    let names = workdir.sandbox().inside(|| Ok(names_in(dir, is_wanted))).unwrap_or_default();
    names.iter().map(|name| dir.join(name.as_str())).collect()
}

/// Parses the code of the module in `dir`. A file that cannot be read is left out.
pub fn module(workdir: &Workdir, dir: &Path) -> Vec<Document> {
    files_in(workdir, dir, is_code).iter().filter_map(|file| code(workdir, file).ok()).collect()
}

pub fn code(workdir: &Workdir, file: &Path) -> io::Result<Document> {
    Ok(Syntax::of_code(&file.to_string_lossy()).parse(&text_of(workdir, file)?))
}

/// Reads a values file, and returns its text and the parsed document.
pub fn values(workdir: &Workdir, file: &Path) -> io::Result<(String, Document)> {
    let text = text_of(workdir, file)?;
    let document = Syntax::of_values(&file.to_string_lossy()).parse(&text);
    Ok((text, document))
}

pub fn text_of(workdir: &Workdir, file: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    workdir.open(file)?.take(SIZE_LIMIT).read_to_end(&mut bytes)?;
    Ok(hcl::text_of(&bytes))
}
