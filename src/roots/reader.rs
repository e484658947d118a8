//! Reads one tree: its folders, its files through their symlinks, and their code.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    hash::{BuildHasher, Hash, Hasher, RandomState},
    io,
    rc::Rc,
    sync::LazyLock,
};

use super::{eval::Entry, links::Links};
use crate::{
    domain::base::{BlobId, FileKind, RepoPath, Tree},
    hcl::{self, Document},
};

/// A larger file is not read. A root with such a file of code is open.
pub const SIZE_LIMIT: u64 = 16 << 20;
/// Parsed code takes ten times the memory of its text. Each of the cache's two generations keeps this much text,
/// parsed.
const CACHED_CODE_BYTES: usize = 1 << 20;

/// The keys are secret, so that nobody can make two trees with one fingerprint.
static FINGERPRINTS: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// Reads a blob, and gives `None` for one that is larger than [`SIZE_LIMIT`].
pub type ReadBlob<'a> = dyn FnMut(&BlobId) -> io::Result<Option<Vec<u8>>> + Send + 'a;
type ReadShared<'a> = dyn Fn(&BlobId) -> io::Result<Option<Vec<u8>>> + 'a;

/// Reads the content of files. It keeps the first error for [`Self::finish`], so that the evaluator need not handle
/// errors.
pub struct Blobs<'a> {
    read: &'a ReadShared<'a>,
    error: RefCell<Option<io::Error>>,
}

pub struct Reader<'a> {
    pub tree: &'a Tree,
    pub links: &'a Links,
    blobs: &'a Blobs<'a>,
    documents: RefCell<Documents>,
    listings: RefCell<HashMap<RepoPath, Rc<Listing>>>,
    folder_fingerprints: RefCell<HashMap<(RepoPath, Aspect), u64>>,
}

/// The names directly in a folder.
pub type Listing = BTreeSet<Box<str>>;

/// What can be asked about a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Aspect {
    /// The path's kind and, for a file, its content.
    Entry,
    Listing,
    /// The names and kinds of all files below the path.
    Descendants,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Syntax {
    Native,
    JsonCode,
    JsonValues,
}

/// A cache of the files that were parsed last. Many roots share modules, while a root's own files are needed only once.
#[derive(Default)]
struct Documents {
    newer: HashMap<(BlobId, Syntax), (Rc<Document>, usize)>,
    newer_bytes: usize,
    older: HashMap<(BlobId, Syntax), (Rc<Document>, usize)>,
}

impl Syntax {
    pub fn of_code(path: &str) -> Self {
        if path.ends_with(".json") { Self::JsonCode } else { Self::Native }
    }

    pub fn of_values(path: &str) -> Self {
        if path.ends_with(".json") { Self::JsonValues } else { Self::Native }
    }

    pub fn parse(self, text: &str) -> Document {
        match self {
            Self::Native => hcl::parse(text),
            Self::JsonCode => hcl::json::parse_code(text),
            Self::JsonValues => hcl::json::parse_values(text),
        }
    }
}

impl<'a> Blobs<'a> {
    pub fn new(read: &'a ReadShared<'a>) -> Self {
        Self { read, error: RefCell::default() }
    }

    /// The text as the engines read it. Returns `None` for a file that is too large, and for any file after an error.
    pub fn text(&self, blob: &BlobId) -> Option<String> {
        let mut error = self.error.borrow_mut();
        if error.is_some() {
            return None;
        }
        let bytes = (self.read)(blob).map_err(|cause| *error = Some(cause)).ok()??;
        Some(hcl::text_of(&bytes))
    }

    /// Fails if any file could not be read, since everything that was derived from the files is then wrong.
    pub fn finish(&self) -> io::Result<()> {
        self.error.take().map_or(Ok(()), Err)
    }
}

impl<'a> Reader<'a> {
    pub fn new(tree: &'a Tree, links: &'a Links, blobs: &'a Blobs<'a>) -> Self {
        let (documents, listings, folder_fingerprints) = Default::default();
        Self { tree, links, blobs, documents, listings, folder_fingerprints }
    }

    /// Whether git has given every file that was asked for so far.
    pub fn has_read_all(&self) -> bool {
        self.blobs.error.borrow().is_none()
    }

    pub fn entry(&self, path: &RepoPath) -> Entry {
        let real = self.links.follow(path);
        match self.tree.0.get(&real).map(|file| file.kind) {
            Some(FileKind::Plain | FileKind::Executable) => Entry::File,
            Some(FileKind::Symlink | FileKind::Submodule) => Entry::Opaque,
            None if real.is_top() || self.tree.under(&real).next().is_some() => Entry::Folder,
            None if real != *path || self.tree.submodule_at(&real).is_some() => Entry::Opaque,
            None => Entry::Missing,
        }
    }

    pub fn listing(&self, dir: &RepoPath) -> Rc<Listing> {
        let list = || Rc::new(self.names_in(dir).map(Box::from).collect::<Listing>());
        self.listings.borrow_mut().entry(dir.clone()).or_insert_with(list).clone()
    }

    fn names_in(&self, dir: &RepoPath) -> impl Iterator<Item = &'a str> + use<'a> {
        self.tree.names_in(&self.links.follow(dir))
    }

    /// Each file below `dir`, by its path from there.
    pub fn descendants(&self, dir: &RepoPath) -> impl Iterator<Item = (&'a str, FileKind)> + use<'a> {
        let real = self.links.follow(dir);
        let start = if real.is_top() { 0 } else { real.as_str().len() + 1 };
        self.tree.files_under(&real).filter_map(move |(path, file)| Some((path.as_str().get(start..)?, file.kind)))
    }

    /// A hash that is equal for two trees that agree in this aspect of `path`.
    pub fn fingerprint(&self, path: &RepoPath, aspect: Aspect) -> u64 {
        match aspect {
            Aspect::Entry => {
                let blob = self.links.open(self.tree, path).map(|file| &file.blob);
                let entry = if blob.is_some() { Entry::File } else { self.entry(path) };
                FINGERPRINTS.hash_one((entry as u8, self.links.follow(path), blob))
            }
            Aspect::Listing => self.folder_fingerprint(path, aspect, || self.names_in(path)),
            Aspect::Descendants => {
                self.folder_fingerprint(path, aspect, || self.descendants(path).map(|(name, kind)| (name, kind as u8)))
            }
        }
    }

    /// Many roots can read one large folder, so its `items` are hashed only once.
    fn folder_fingerprint<I: Iterator<Item: Hash>>(
        &self,
        dir: &RepoPath,
        aspect: Aspect,
        items: impl Fn() -> I,
    ) -> u64 {
        *self.folder_fingerprints.borrow_mut().entry((dir.clone(), aspect)).or_insert_with(|| {
            let mut hasher = FINGERPRINTS.build_hasher();
            items().for_each(|item| item.hash(&mut hasher));
            hasher.finish()
        })
    }

    /// The file's text, or `None` if it is missing or cannot be read.
    pub fn text(&self, path: &RepoPath) -> Option<String> {
        self.blobs.text(&self.links.open(self.tree, path)?.blob)
    }

    /// A file that is missing or cannot be read gives an incomplete document.
    pub fn document(&self, path: &RepoPath, syntax: Syntax) -> Rc<Document> {
        let Some(file) = self.links.open(self.tree, path) else { return Rc::default() };
        let key = (file.blob.clone(), syntax);
        let mut documents = self.documents.borrow_mut();
        if let Some((document, _)) = documents.newer.get(&key) {
            return document.clone();
        }
        let (document, bytes) = documents.older.remove(&key).unwrap_or_else(|| {
            self.blobs.text(&file.blob).map(|text| (Rc::new(syntax.parse(&text)), text.len())).unwrap_or_default()
        });
        if documents.newer_bytes > CACHED_CODE_BYTES {
            documents.older = std::mem::take(&mut documents.newer);
            documents.newer_bytes = 0;
        }
        documents.newer_bytes += bytes;
        documents.newer.insert(key, (document.clone(), bytes));
        document
    }
}
