//! Reading files, and parsing each content once, since the trees of a repository share nearly all of them.

use std::{
    collections::HashMap,
    hash::Hash,
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use super::{
    facts::{Facts, Syntax, Values},
    terragrunt::Outline,
};
use crate::domain::{path::RepoPath, tree::BlobId};

/// A larger file of code still belongs to its directory, but is not searched for modules and paths.
pub const SIZE_LIMIT: u64 = 16 << 20;

type ReadBlob<'a> = dyn FnMut(&BlobId) -> io::Result<Option<Vec<u8>>> + 'a;

/// What has been made of each content so far.
#[derive(Default)]
pub struct Parsed {
    facts: Shelf<(BlobId, Syntax), Facts>,
    values: Shelf<(BlobId, Syntax), Values>,
    outlines: Shelf<BlobId, Outline>,
    /// Most files have no facts, and share these.
    no_facts: Arc<Facts>,
}

struct Shelf<K, V>(Mutex<HashMap<K, Arc<V>>>);

pub struct Reader<'a> {
    read: &'a mut ReadBlob<'a>,
    parsed: &'a Parsed,
}

impl Parsed {
    /// They can be as large as their files.
    pub fn forget_values(&self) {
        (*self.values.open(), *self.outlines.open()) = Default::default();
    }

    pub fn forget_if_more_than(&self, files: usize) {
        if self.facts.open().len() + self.outlines.open().len() > files {
            (*self.facts.open(), *self.values.open(), *self.outlines.open()) = Default::default();
        }
    }
}

impl<K, V> Default for Shelf<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V> Shelf<K, V> {
    fn open(&self) -> MutexGuard<'_, HashMap<K, Arc<V>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn get_or(&self, key: K, make: impl FnOnce() -> io::Result<Arc<V>>) -> io::Result<Arc<V>> {
        let known = self.open().get(&key).cloned();
        known.map_or_else(|| make().inspect(|made| _ = self.open().insert(key, made.clone())), Ok)
    }
}

impl<'a> Reader<'a> {
    /// `read` gives `None` for a file over [`SIZE_LIMIT`].
    pub fn new(read: &'a mut ReadBlob<'a>, parsed: &'a Parsed) -> Self {
        Self { read, parsed }
    }

    pub(super) fn text(&mut self, blob: &BlobId) -> io::Result<String> {
        Ok(self.text_unless_too_large(blob)?.unwrap_or_default())
    }

    fn text_unless_too_large(&mut self, blob: &BlobId) -> io::Result<Option<String>> {
        let bytes = (self.read)(blob)?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n")))
    }

    /// `path` is the name by which the engine would open it.
    pub(super) fn facts(&mut self, path: &RepoPath, blob: &BlobId) -> io::Result<Arc<Facts>> {
        let (parsed, syntax) = (self.parsed, syntax_of(path));
        parsed.facts.get_or((blob.clone(), syntax), || {
            let facts = self
                .text_unless_too_large(blob)?
                .map_or_else(|| Facts::of_broken(""), |text| Facts::read(&text, syntax));
            Ok(if facts == *parsed.no_facts { parsed.no_facts.clone() } else { facts.into() })
        })
    }

    pub(super) fn values(&mut self, path: &RepoPath, blob: &BlobId) -> io::Result<Arc<Values>> {
        let (parsed, syntax) = (self.parsed, syntax_of(path));
        parsed.values.get_or((blob.clone(), syntax), || Ok(Values::read(&self.text(blob)?, syntax).into()))
    }

    pub(super) fn outline(&mut self, blob: &BlobId) -> io::Result<Arc<Outline>> {
        let parsed = self.parsed;
        parsed.outlines.get_or(blob.clone(), || Ok(Outline::of(&self.text(blob)?).into()))
    }
}

fn syntax_of(path: &RepoPath) -> Syntax {
    if path.as_str().ends_with(".json") { Syntax::Json } else { Syntax::Native }
}
