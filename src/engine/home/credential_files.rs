//! Finding the files and folders that hold the server's own credentials for a cloud.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::copy::read;
use crate::{domain::terraform::Cloud, system::child::ChildEnv};

/// How many entries of one folder are searched for links and for the names of token files.
const MAX_SEARCHED: usize = 250;

pub struct CredentialFiles {
    /// The server's environment.
    env: ChildEnv,
    homes: Vec<PathBuf>,
    /// A child can hide a file from a later search by changing its folder's mode, so the first search is remembered.
    at_start: Vec<(Cloud, PathBuf)>,
}

impl CredentialFiles {
    pub fn new(env: ChildEnv, homes: Vec<PathBuf>) -> Self {
        let mut files = Self { env, homes, at_start: Vec::new() };
        let found = |cloud| files.search(cloud).into_iter().map(move |path| (cloud, path));
        files.at_start = Cloud::ALL.into_iter().flat_map(found).collect();
        files
    }

    /// Returns the paths that hold credentials for `clouds`. They need not exist. A folder comes before its content.
    pub fn of(&self, clouds: &[Cloud]) -> BTreeSet<PathBuf> {
        let remembered = self.at_start.iter().filter(|(cloud, _)| clouds.contains(cloud)).map(|(_, path)| path.clone());
        clouds.iter().flat_map(|cloud| self.search(*cloud)).chain(remembered).collect()
    }

    fn search(&self, cloud: Cloud) -> Vec<PathBuf> {
        let sources = cloud.credential_sources();
        let named = |names: &'static [&str]| {
            names.iter().filter_map(|name| self.env.get(name)).flat_map(|path| self.expand(path))
        };
        let in_homes = self.homes.iter().flat_map(|home| sources.in_home.iter().map(|name| home.join(name)));
        let files = named(sources.file_variables).filter(|path| !path.is_dir());
        let mut paths: Vec<_> = in_homes.chain(named(sources.folder_variables)).chain(files).collect();
        paths.retain(|path| may_hold_credentials(path));

        let entries: Vec<_> = paths.iter().flat_map(|dir| entries_of(dir)).collect();
        let texts = paths.iter().chain(&entries).filter_map(|path| String::from_utf8(read(path).ok()?).ok());
        let tokens: Vec<_> =
            texts.flat_map(|text| cloud.token_files_in(&text)).flat_map(|path| self.expand(path)).collect();
        let links = entries.into_iter().filter(|entry| entry.is_symlink());
        paths.extend(tokens.into_iter().filter(|path| path.is_file()).chain(links));
        paths.retain(|path| may_hold_credentials(path));

        let targets: Vec<_> = paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
        [paths, targets].concat()
    }

    /// The providers read `~/` as the home, so such a path stands for a file in each of the server's homes.
    fn expand(&self, path: impl AsRef<Path>) -> Vec<PathBuf> {
        match path.as_ref().strip_prefix("~") {
            Ok(rest) => self.homes.iter().map(|home| home.join(rest)).collect(),
            Err(_) => vec![path.as_ref().to_owned()],
        }
    }
}

/// Rules out values that name no file: a variable can hold a key in place of its path, and `/dev/null` is a common way
/// to name nothing.
fn may_hold_credentials(path: &Path) -> bool {
    match path.metadata() {
        Ok(found) => found.is_file() || found.is_dir(),
        Err(_) => path.is_absolute(),
    }
}

fn entries_of(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = dir.read_dir().into_iter().flatten().flatten().take(MAX_SEARCHED).map(|entry| entry.path());
    entries.filter(|path| may_hold_credentials(path))
}
