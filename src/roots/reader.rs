//! Reading files, and parsing each content once, since two trees of a repository share nearly all of them.

use std::{collections::HashMap, io, rc::Rc};

use super::{facts::Facts, terragrunt::Outline};
use crate::domain::{path::RepoPath, tree::BlobId};

/// A larger file of code still belongs to its directory, but is not searched for modules and paths.
pub const SIZE_LIMIT: u64 = 16 << 20;

type ReadBlob<'a> = dyn FnMut(&BlobId) -> io::Result<Option<Vec<u8>>> + 'a;

pub struct Reader<'a> {
    read: &'a mut ReadBlob<'a>,
    facts: HashMap<(BlobId, Syntax), Rc<Facts>>,
    outlines: HashMap<BlobId, Rc<Outline>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Syntax {
    Native,
    Json,
}

impl<'a> Reader<'a> {
    /// `read` gives `None` for a file over [`SIZE_LIMIT`].
    pub fn new(read: &'a mut ReadBlob<'a>) -> Self {
        Self { read, facts: HashMap::new(), outlines: HashMap::new() }
    }

    pub(super) fn text(&mut self, blob: &BlobId) -> io::Result<String> {
        let bytes = (self.read)(blob)?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n"))
    }

    /// `path` is the name by which the engine would open it.
    pub(super) fn facts(&mut self, path: &RepoPath, blob: &BlobId) -> io::Result<Rc<Facts>> {
        let syntax = if path.file_name().ends_with(".json") { Syntax::Json } else { Syntax::Native };
        let key = (blob.clone(), syntax);
        if let Some(facts) = self.facts.get(&key) {
            return Ok(facts.clone());
        }
        let text = self.text(blob)?;
        let facts = Rc::new(match syntax {
            Syntax::Native => Facts::of_hcl(&text),
            Syntax::Json => Facts::of_json(&text),
        });
        self.facts.insert(key, facts.clone());
        Ok(facts)
    }

    pub(super) fn outline(&mut self, blob: &BlobId) -> io::Result<Rc<Outline>> {
        if let Some(outline) = self.outlines.get(blob) {
            return Ok(outline.clone());
        }
        let outline = Rc::new(Outline::of(&self.text(blob)?));
        self.outlines.insert(blob.clone(), outline.clone());
        Ok(outline)
    }
}
