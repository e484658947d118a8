//! A tree's directories of Terraform code, and how they lead to each other.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io,
    rc::Rc,
};

use super::{
    facts::{Declarations, Facts},
    named_paths::NamedPath,
};
use crate::domain::{
    path::RepoPath,
    tree::{BlobId, FileKind, Tree},
};

/// A larger file of code still belongs to its directory, but is not searched for modules and paths.
pub const SIZE_LIMIT: u64 = 16 << 20;
const MOST_LINK_HOPS: usize = 40;

type ReadBlob<'a> = dyn FnMut(&BlobId) -> io::Result<Option<Vec<u8>>> + 'a;

/// Reads files, and parses each content once, since two trees of a repository share nearly all of them.
pub struct Reader<'a> {
    read: &'a mut ReadBlob<'a>,
    parsed: HashMap<(BlobId, Syntax), Rc<Facts>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Syntax {
    Native,
    Json,
}

#[derive(Default)]
pub struct Module {
    pub has_code: bool,
    pub declarations: Declarations,
    /// The directories of the local modules that it calls.
    pub calls: Vec<RepoPath>,
    /// The directories that its symlinked code lives in.
    pub borrows: Vec<RepoPath>,
    /// Its own files, with those of subfolders that hold no code.
    pub files: Vec<RepoPath>,
    /// Its own symlinks, and those on the way to its modules.
    pub links: Vec<RepoPath>,
    pub named: Vec<NamedPath>,
}

pub struct Modules {
    by_dir: BTreeMap<RepoPath, Module>,
    /// Where each symlink leads. One that leaves the repository is not here.
    links: BTreeMap<RepoPath, RepoPath>,
}

impl<'a> Reader<'a> {
    /// `read` gives `None` for a file over [`SIZE_LIMIT`].
    pub fn new(read: &'a mut ReadBlob<'a>) -> Self {
        Self { read, parsed: HashMap::new() }
    }

    fn text(&mut self, blob: &BlobId) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&(self.read)(blob)?.unwrap_or_default()).trim_start_matches('\u{feff}').to_owned())
    }

    fn facts(&mut self, blob: &BlobId, syntax: Syntax) -> io::Result<Rc<Facts>> {
        let key = (blob.clone(), syntax);
        if let Some(facts) = self.parsed.get(&key) {
            return Ok(facts.clone());
        }
        let text = self.text(blob)?;
        let facts = Rc::new(match syntax {
            Syntax::Native => Facts::of_hcl(&text),
            Syntax::Json => Facts::of_json(&text),
        });
        self.parsed.insert(key, facts.clone());
        Ok(facts)
    }
}

/// Whether the engine would load the file as code.
pub fn is_code(path: &RepoPath) -> bool {
    let stem = path.file_name().trim_end_matches(".json");
    let is_hidden =
        stem.starts_with('.') || path.segments().any(|folder| matches!(folder, ".terraform" | ".terragrunt-cache"));
    (stem.ends_with(".tf") || stem.ends_with(".tofu")) && !is_hidden
}

impl Modules {
    /// The `listed` directories count as modules even with no code, since a workflow may bring its own.
    pub fn read<'a>(
        tree: &Tree,
        listed: impl Iterator<Item = &'a RepoPath>,
        reader: &mut Reader<'_>,
    ) -> io::Result<Self> {
        let mut modules = Self { by_dir: BTreeMap::new(), links: BTreeMap::new() };
        for (path, file) in tree.0.iter().filter(|(_, file)| file.kind == FileKind::Symlink) {
            let target = reader.text(&file.blob)?;
            modules.links.extend(path.parent().and_then(|dir| dir.join(&target)).map(|target| (path.clone(), target)));
        }
        let mut code: Vec<_> = tree.0.keys().filter(|path| is_code(path)).collect();
        // The engine reads override files last, so their backend wins.
        code.sort_by_key(|path| path.file_name().split('.').next().is_some_and(|stem| stem.ends_with("override")));
        for path in code {
            let facts = modules.facts(tree, path, reader)?;
            modules.add_code(path, &modules.follow(path), &facts);
        }
        listed.for_each(|dir| _ = modules.by_dir.entry(dir.clone()).or_default());
        modules.share_out(tree);
        Ok(modules)
    }

    /// Of the file that `path` leads to. There are none if that is no file.
    pub fn facts(&self, tree: &Tree, path: &RepoPath, reader: &mut Reader<'_>) -> io::Result<Rc<Facts>> {
        let syntax = if path.file_name().ends_with(".json") { Syntax::Json } else { Syntax::Native };
        let file =
            tree.0.get(&self.follow(path)).filter(|file| matches!(file.kind, FileKind::Plain | FileKind::Executable));
        file.map_or(Ok(Rc::default()), |file| reader.facts(&file.blob, syntax))
    }

    pub fn get(&self, dir: &RepoPath) -> Option<&Module> {
        self.by_dir.get(dir)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&RepoPath, &Module)> {
        self.by_dir.iter()
    }

    /// The module in `root`, and those that it calls at any depth.
    pub fn reached_from(&self, root: &RepoPath) -> Vec<(&RepoPath, &Module)> {
        let (mut reached, mut seen, mut pending) = (Vec::new(), BTreeSet::new(), vec![root]);
        while let Some(dir) = pending.pop() {
            if let Some((dir, module)) = self.by_dir.get_key_value(dir).filter(|(dir, _)| seen.insert(*dir)) {
                pending.extend(&module.calls);
                reached.push((dir, module));
            }
        }
        reached
    }

    /// Each symlink that opening `path` passes, and last the real path.
    pub fn through_links(&self, path: &RepoPath) -> Vec<RepoPath> {
        let (mut steps, mut path) = (Vec::new(), path.clone());
        while let Some((link, next)) = self.first_link(&path).filter(|_| steps.len() < MOST_LINK_HOPS) {
            steps.push(link);
            path = next;
        }
        steps.push(path);
        steps
    }

    fn follow(&self, path: &RepoPath) -> RepoPath {
        self.through_links(path).pop().unwrap_or_else(|| path.clone())
    }

    /// The symlink in `path`, and the path with that link resolved.
    fn first_link(&self, path: &RepoPath) -> Option<(RepoPath, RepoPath)> {
        let text = path.as_str();
        let ends = text.match_indices('/').map(|(at, _)| at).chain([text.len()]);
        let (link, target) = ends.into_iter().find_map(|end| self.links.get_key_value(&text[..end]))?;
        Some((link.clone(), target.join(text[link.as_str().len()..].trim_start_matches('/'))?))
    }

    fn add_code(&mut self, path: &RepoPath, real: &RepoPath, facts: &Facts) {
        let dir = path.parent().unwrap_or_else(RepoPath::top);
        let calls: Vec<_> = facts.local_modules.iter().filter_map(|source| dir.join(source)).collect();
        let calls: Vec<_> = calls.iter().map(|called| self.through_links(called)).collect();
        let module = self.by_dir.entry(dir.clone()).or_default();
        for mut steps in calls {
            module.calls.extend(steps.pop());
            module.links.extend(steps);
        }
        module.has_code = true;
        module.borrows.extend(real.parent().filter(|home| *home != dir));
        module.named.extend(facts.named.iter().cloned());
        module.declarations.absorb(facts.declarations.clone());
    }

    /// Gives each file to the nearest module above it. Prose and hidden folders belong to none.
    fn share_out(&mut self, tree: &Tree) {
        for (path, file) in tree.0.iter().filter(|(path, _)| !path.file_name().to_ascii_lowercase().ends_with(".md")) {
            let mut folders = std::iter::successors(path.parent(), RepoPath::parent);
            let owner = folders.find(|dir| self.by_dir.contains_key(dir) || dir.file_name().starts_with('.'));
            if let Some(module) = owner.and_then(|dir| self.by_dir.get_mut(&dir)) {
                module.files.push(path.clone());
                if file.kind == FileKind::Symlink {
                    module.links.push(path.clone());
                }
            }
        }
    }
}
