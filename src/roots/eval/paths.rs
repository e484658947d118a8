//! Finds the files and folders that the texts in evaluated code name, and records them as inputs.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use super::{ANY_WORKSPACE, CHECKOUT, Entry, Evaluator, Scope, UNKNOWN, Value};
use crate::{
    domain::{
        base::{FileKind, RepoPath},
        terraform::OpenReason,
    },
    hcl::Document,
    roots::reader::Syntax,
};

const MAX_PATH_LEN: usize = 4096;
/// A longer text is taken to be a document, and is not searched for paths as a command is.
const MAX_COMMAND_LEN: usize = 16 << 10;
/// A value of at least this size is searched for paths only once, however often the code refers to it.
const MIN_SIZE_TO_REMEMBER: usize = 32;
/// The characters of [`UNKNOWN`] and [`ANY_WORKSPACE`], and a glob's star. Each can stand for any text in a path.
const WILDCARDS: [char; 3] = ['\u{e000}', '\u{e001}', '*'];

/// What the evaluator has found a root to read.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// Files, and folders of which every file counts.
    pub paths: BTreeSet<RepoPath>,
    /// The directories whose own files count.
    pub modules: BTreeSet<RepoPath>,
    /// In an analysis for any workspace, each workspace that the code would find a file for, with one such file.
    pub workspaces: BTreeMap<String, RepoPath>,
    /// A reason why the root may read more than this.
    pub open: Option<OpenReason>,
}

/// What a text names when it is read as a path.
#[derive(Debug, PartialEq)]
pub enum Place {
    Path(RepoPath),
    /// The path lies outside the repository.
    Outside,
    /// The path has unknown parts. If its start is known, this has that folder and a pattern for the rest.
    Unknown(Option<(RepoPath, String)>),
}

/// What the code does with a value. Each variant makes more of what the value names an input than the variant before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Use {
    /// The value is in a local or a setting. A folder there may only be the start of a longer path, so only files
    /// count.
    Mention,
    /// The value is passed on, and may be read as a file or a folder.
    Value,
    /// A provider or a remote module gets the value, and their code is not available to tell what they read.
    Argument,
    /// The value is read, as a file or as a folder.
    Read,
}

/// Identifies a value that was searched for paths: its address in memory, its use, and where its paths start.
pub(super) type SearchedValue = (*const (), Use, Option<RepoPath>);

/// The path of a file or folder as code sees it.
pub fn absolute(path: &RepoPath) -> String {
    [CHECKOUT].into_iter().chain(path.segments()).collect::<Vec<_>>().join("/")
}

/// What `text` names, if a relative path starts from `dir`.
pub fn locate(text: &str, dir: &RepoPath) -> Place {
    let (known, pattern) = match text.find(WILDCARDS) {
        Some(at) => text.split_at(text[..at].rfind('/').map_or(0, |slash| slash + 1)),
        None => (text, ""),
    };
    let path = match known.strip_prefix(CHECKOUT) {
        Some(rest) => RepoPath::top().join(rest.trim_start_matches('/')),
        None if known.starts_with('~') => None,
        None if text.starts_with(UNKNOWN) => return Place::Unknown(None),
        None => dir.join(known),
    };
    match path {
        None => Place::Outside,
        Some(path) if pattern.is_empty() => Place::Path(path),
        Some(folder) => Place::Unknown(Some((folder, pattern.to_owned()))),
    }
}

/// Whether nothing but a path would be written like this.
pub fn is_explicit_path(text: &str) -> bool {
    matches!(text.split('/').next(), Some("." | "..")) || text.starts_with(CHECKOUT)
}

/// Whether `pattern` matches `path` or a folder above it. A wildcard matches any text, with or without slashes.
fn matches(pattern: &str, path: &str) -> bool {
    let mut parts = pattern.trim_end_matches('/').split(WILDCARDS);
    let first = parts.next().unwrap_or_default();
    let last = parts.next_back().unwrap_or_default();
    let rest =
        path.strip_prefix(first).and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)));
    rest.is_some_and(|rest| rest.ends_with(last) || rest.contains(&format!("{last}/")))
}

/// `prod` for `prod.json`, if the only unknown part of `pattern` is the workspace, as in `${terraform.workspace}.json`.
fn workspace_in<'a>(pattern: &str, path: &'a str) -> Option<&'a str> {
    let (before, after) = pattern.split_once(ANY_WORKSPACE)?;
    let ending = after.split('/').next().filter(|ending| !ending.contains(WILDCARDS))?;
    path.strip_prefix(before)?.split('/').next()?.strip_suffix(ending)
}

impl Evaluator<'_> {
    /// Records as inputs the files and folders that the texts in `value` name.
    pub fn record_paths(&mut self, value: &Value, usage: Use, scope: &dyn Scope) {
        if !self.spend(1) || self.was_searched(value, usage, scope) {
            return;
        }
        match value {
            Value::Text(text) => self.record_paths_in_text(text, usage, scope),
            Value::Unknown | Value::Error if usage == Use::Read => self.mark_unknown_path(scope),
            Value::OneOf(_) if value.is_decided() => {
                for (number, choice) in value.children().enumerate() {
                    self.reached_if(number == 0, |this| this.record_paths(choice, usage, scope));
                }
            }
            _ => value.children().for_each(|child| self.record_paths(child, usage, scope)),
        }
    }

    fn was_searched(&mut self, value: &Value, usage: Use, scope: &dyn Scope) -> bool {
        let address = match value {
            _ if value.size() < MIN_SIZE_TO_REMEMBER || !self.is_reached() => return false,
            Value::Text(text) => Rc::as_ptr(text).cast(),
            Value::List(list) | Value::Set(list) => Rc::as_ptr(list).cast(),
            Value::Map(map) | Value::PartialMap(map) => Rc::as_ptr(map).cast(),
            _ => return false,
        };
        // Keeping a clone prevents another value from getting the same address.
        self.searched.insert((address, usage, scope.dirs().first().cloned()), value.clone()).is_some()
    }

    fn record_paths_in_text(&mut self, text: &str, usage: Use, scope: &dyn Scope) {
        if text.len() > MAX_COMMAND_LEN {
            return;
        }
        if text.len() <= MAX_PATH_LEN && !text.contains('\n') {
            self.record_path(text, usage, scope);
        }
        let words = text.split(|c: char| c.is_whitespace() || "\"'`=,;:()<>|&@".contains(c));
        // The `//` of a URL does not start a path in the repository.
        for word in words.filter(|word| word.len() < text.len() && word.contains('/') && !word.starts_with("//")) {
            self.record_path(word, usage.min(Use::Value), scope);
        }
    }

    fn record_path(&mut self, text: &str, usage: Use, scope: &dyn Scope) {
        let start = text.split('/').next().unwrap_or_default();
        for dir in scope.dirs() {
            if usage != Use::Read && !is_explicit_path(text) && !self.files.has_child(dir, start) {
                continue;
            }
            match locate(text, dir) {
                Place::Outside => {}
                Place::Path(path) => self.record_known_path(&path, usage, scope),
                Place::Unknown(_) if usage == Use::Mention => {}
                Place::Unknown(start) => {
                    if let Some((folder, pattern)) = &start {
                        self.add_matches(folder, pattern, usage, scope);
                    }
                    if text.contains(UNKNOWN) && usage >= Use::Argument {
                        self.mark_unknown_path(scope);
                    }
                }
            }
        }
    }

    fn record_known_path(&mut self, path: &RepoPath, usage: Use, scope: &dyn Scope) {
        match (self.files.entry(path), usage) {
            (Entry::Missing, _) | (Entry::Folder, Use::Mention) => {}
            (Entry::File | Entry::Opaque, _) | (Entry::Folder, Use::Read) => self.add(path),
            (Entry::Folder, _) if !self.is_at_or_above_root(path, scope) => self.add(path),
            (Entry::Folder, Use::Argument) if *path != self.root && !scope.dirs().contains(path) => {
                self.mark_unknown_path(scope)
            }
            (Entry::Folder, _) => {}
        }
    }

    fn is_at_or_above_root(&self, folder: &RepoPath, scope: &dyn Scope) -> bool {
        self.root.is_within(folder) || scope.dirs().iter().any(|dir| dir.is_within(folder))
    }

    /// Adds the files below `folder` that a path with unknown parts could name.
    fn add_matches(&mut self, folder: &RepoPath, pattern: &str, usage: Use, scope: &dyn Scope) {
        let is_any_name = pattern.replace(ANY_WORKSPACE, "").chars().all(|c| WILDCARDS.contains(&c) || c == '/');
        if is_any_name && self.is_at_or_above_root(folder, scope) && (usage != Use::Read || pattern.contains(UNKNOWN)) {
            return;
        }
        let leads_back_up = pattern.split('/').any(|segment| segment == "..");
        if leads_back_up || self.files.entry(folder) == Entry::Opaque {
            return self.record_known_path(folder, usage.max(Use::Argument), scope);
        }
        let files = self.files.descendants(folder);
        if self.spend(files.len()) {
            // A symlink or a submodule may hold a file that matches.
            let may_match = |(name, kind): &(&str, FileKind)| {
                matches(pattern, name)
                    || (matches!(kind, FileKind::Symlink | FileKind::Submodule) && pattern.contains('/'))
            };
            for (name, file) in
                files.into_iter().filter(may_match).filter_map(|(name, _)| Some((name, folder.join(name)?)))
            {
                self.add(&file);
                if let Some(workspace) = workspace_in(pattern, name) {
                    self.inputs.workspaces.entry(workspace.to_owned()).or_insert(self.files.original(&file));
                }
            }
        }
    }

    pub fn add(&mut self, path: &RepoPath) {
        self.inputs.paths.insert(self.files.original(path));
    }

    /// Parses a file that the engine or Terragrunt loads. If a part of it cannot be read, the root is open.
    pub fn load(&mut self, file: &RepoPath, syntax: Syntax) -> Rc<Document> {
        let document = self.files.document(file, syntax);
        if !document.is_complete {
            self.mark_open(OpenReason::UnreadableFile(self.files.original(file)));
        }
        document
    }

    pub fn mark_unknown_path(&mut self, scope: &dyn Scope) {
        self.mark_open(OpenReason::UnknownPath(self.files.original(scope.place()), None));
    }

    /// Records the file that `path` names as an input, and returns what is found there.
    pub fn open_file(&mut self, path: &Value, scope: &dyn Scope) -> Opened {
        let text = match path.decided() {
            Value::Null => return Opened::Missing,
            Value::Text(text) => text.clone(),
            other => other.interpolated(),
        };
        let places: Vec<_> = scope.dirs().iter().map(|dir| locate(&text, dir)).collect();
        if places.iter().any(|place| matches!(place, Place::Unknown(_))) {
            self.record_path(&text, Use::Read, scope);
            return Opened::Unknown;
        }
        let mut found = Opened::Missing;
        for place in &places {
            let Place::Path(path) = place else { continue };
            let entry = self.files.entry(path);
            if matches!(entry, Entry::File | Entry::Opaque) {
                self.add(path);
                let is_the_only = found == Opened::Missing || found == Opened::File(path.clone());
                found = if entry == Entry::File && is_the_only { Opened::File(path.clone()) } else { Opened::Unknown };
            }
        }
        if found == Opened::Missing && places.first() == Some(&Place::Outside) { Opened::Unknown } else { found }
    }
}

#[derive(Debug, PartialEq)]
pub enum Opened {
    File(RepoPath),
    Missing,
    /// The file lies outside the repository or in a submodule, or its path cannot be evaluated.
    Unknown,
}
