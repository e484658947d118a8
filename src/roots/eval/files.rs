//! The tree as one root's analysis sees it. Each access is recorded, so that another tree can reuse the analysis.

use std::{collections::BTreeMap, rc::Rc};

use crate::{
    domain::base::{FileKind, RepoPath},
    hcl::Document,
    roots::reader::{Aspect, Reader, Syntax},
};

const LFS_POINTER: &str = "version https://git-lfs.github.com/spec/";

pub struct Files<'a> {
    reader: &'a Reader<'a>,
    /// Each folder that Terragrunt generates from a stack, with the folder that it copies there.
    copies: Vec<(RepoPath, RepoPath)>,
    /// The files that Terragrunt writes before the engine runs.
    generated: Vec<RepoPath>,
    observed: BTreeMap<(RepoPath, Aspect), u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry {
    File,
    Folder,
    /// A submodule or a path in one, a generated file, or a symlink that leads to nothing in the repository.
    Opaque,
    Missing,
}

/// A fingerprint of each thing that an analysis has read from a tree.
pub struct Fingerprints(Box<[((RepoPath, Aspect), u64)]>);

impl Fingerprints {
    /// Whether the reader's tree would give the same answers.
    pub fn are_same_in(&self, reader: &Reader<'_>) -> bool {
        self.0.iter().all(|((path, aspect), fingerprint)| reader.fingerprint(path, *aspect) == *fingerprint)
    }
}

impl<'a> Files<'a> {
    pub fn new(reader: &'a Reader<'a>) -> Self {
        Self { reader, copies: Vec::new(), generated: Vec::new(), observed: BTreeMap::new() }
    }

    pub fn fingerprints(&self) -> Fingerprints {
        Fingerprints(self.observed.clone().into_iter().collect())
    }

    pub fn copy(&mut self, source: &RepoPath, generated: RepoPath) {
        self.copies.push((generated, self.original(source)));
    }

    pub fn mark_generated(&mut self, file: RepoPath) {
        self.generated.push(file);
    }

    pub fn has_generated_files_in(&self, dir: &RepoPath) -> bool {
        self.generated.iter().any(|file| file.is_within(dir))
    }

    /// The committed path that `path` is a copy of, or else `path` itself.
    pub fn original(&self, path: &RepoPath) -> RepoPath {
        let mut copies = self.copies.iter().rev().filter(|(generated, _)| path.is_within(generated));
        copies.find_map(|(generated, source)| source.join(&path.relative_to(generated))).unwrap_or_else(|| path.clone())
    }

    /// `path` with its symlinks followed.
    pub fn real(&mut self, path: &RepoPath) -> RepoPath {
        let original = self.observe(path, Aspect::Entry);
        if self.reader.links.has_link_in(&original) { self.reader.links.follow(&original) } else { path.clone() }
    }

    fn observe(&mut self, path: &RepoPath, aspect: Aspect) -> RepoPath {
        let original = self.original(path);
        self.observed.entry((original.clone(), aspect)).or_insert_with(|| self.reader.fingerprint(&original, aspect));
        original
    }

    pub fn entry(&mut self, path: &RepoPath) -> Entry {
        let entry = self.reader.entry(&self.observe(path, Aspect::Entry));
        if self.generated.contains(path) { Entry::Opaque } else { entry }
    }

    /// Whether a file or folder of this name lies directly in `dir`. One recorded access covers any number of names.
    pub fn has_child(&mut self, dir: &RepoPath, name: &str) -> bool {
        self.reader.listing(&self.observe(dir, Aspect::Listing)).contains(name)
    }

    /// The files and folders directly in `dir`.
    pub fn children(&mut self, dir: &RepoPath) -> Vec<RepoPath> {
        let listing = self.reader.listing(&self.observe(dir, Aspect::Listing));
        listing.iter().filter_map(|name| dir.join(name)).collect()
    }

    /// Each file below `dir`, by its path from there.
    pub fn descendants(&mut self, dir: &RepoPath) -> Vec<(&'a str, FileKind)> {
        self.reader.descendants(&self.observe(dir, Aspect::Descendants)).collect()
    }

    /// The file's text, or `None` if it is missing, too large or kept in LFS.
    pub fn text(&mut self, path: &RepoPath) -> Option<String> {
        self.reader.text(&self.observe(path, Aspect::Entry)).filter(|text| !text.starts_with(LFS_POINTER))
    }

    pub fn document(&mut self, path: &RepoPath, syntax: Syntax) -> Rc<Document> {
        self.reader.document(&self.observe(path, Aspect::Entry), syntax)
    }
}
