//! The providers that `.terraform.lock.hcl` names.

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use base64::{Engine as _, prelude::BASE64_STANDARD};

use super::releases::platform;
use crate::{
    domain::base::is_segment,
    hcl::{self, Block, Expr},
};

/// A provider in the lock file. Its source and version have been checked, and are safe to use in a path.
#[derive(Clone)]
pub struct LockedProvider {
    pub source: String,
    pub version: String,
    /// The `h1:` hashes, in hex.
    pub hashes: Vec<String>,
}

/// A block that does not parse is left out, because the engine will report the error.
pub fn parse(bytes: &[u8]) -> Vec<LockedProvider> {
    hcl::parse(&String::from_utf8_lossy(bytes)).body.blocks_of("provider").filter_map(LockedProvider::of).collect()
}

impl LockedProvider {
    fn of(provider: &Block) -> Option<Self> {
        let source = provider.label(0);
        let version = provider.body.attribute("version")?.as_text()?;
        let is_valid =
            source.split('/').count() == 3 && source.split('/').chain([version]).all(|name| is_segment(name, "+:"));
        let hashes =
            if let Some(Expr::List(hashes)) = provider.body.attribute("hashes") { hashes.iter() } else { [].iter() };
        let hashes = hashes.filter_map(|hash| BASE64_STANDARD.decode(hash.as_text()?.strip_prefix("h1:")?).ok());
        let hashes = hashes.filter(|hash| !hash.is_empty()).map(hex::encode).collect();
        is_valid.then(|| Self { source: source.to_owned(), version: version.to_owned(), hashes })
    }

    /// Returns the package's path below `dir`, which is a provider cache or `.terraform/providers`.
    pub fn path_in(&self, dir: &Path) -> PathBuf {
        dir.join(&self.source).join(&self.version).join(platform())
    }

    pub fn link_in(&self, dir: &Path, package: &Path) -> io::Result<()> {
        fs::create_dir_all(dir.join(&self.source).join(&self.version))?;
        symlink(package, self.path_in(dir))
    }
}
