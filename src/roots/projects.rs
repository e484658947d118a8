//! The manifest's projects, laid over a tree.

use std::collections::{BTreeMap, BTreeSet};

use super::{links::Links, modules::is_code, terragrunt::UNIT_FILE};
use crate::domain::{
    manifest::{Manifest, Pattern, Project},
    path::RepoPath,
    root::RootId,
    tree::Tree,
};

/// Those whose directory the tree has, or a hook may make. A glob gives one for each directory with code that is not listed by itself.
pub fn present(manifest: &Manifest, tree: &Tree, links: &Links) -> BTreeMap<RootId, Project> {
    let (globs, plain): (Vec<_>, Vec<_>) = manifest.projects.iter().partition(|project| project.id.dir.is_glob());
    let exists = |project: &&Project| {
        let (dir, may_be_generated) = (&project.id.dir, project.recipe.needs_hooks && project.when_modified.is_some());
        may_be_generated || links.has_one_in(dir) || tree.under(dir).any(|file| file != dir)
    };
    let mut projects: BTreeMap<_, _> =
        plain.into_iter().filter(exists).map(|project| (project.id.clone(), project.clone())).collect();
    for project in globs {
        let Some(matcher) = project.id.dir.to_glob().map(|glob| glob.compile_matcher()) else { continue };
        let markers =
            tree.under(&project.id.dir.before_glob()).filter(|file| is_code(file) || file.file_name() == UNIT_FILE);
        for dir in markers.filter_map(RepoPath::parent).filter(|dir| matcher.is_match(dir.as_str())) {
            let id = RootId { dir, ..project.id.clone() };
            projects.entry(id.clone()).or_insert_with(|| moved(project, id));
        }
    }
    projects
}

/// The patterns were joined to the glob, and must now start from the one directory.
fn moved(project: &Project, id: RootId) -> Project {
    let rebase = |pattern: &Pattern| {
        let (mut from, mut to) = (project.id.dir.clone(), id.dir.clone());
        while !from.is_top() && !pattern.glob.glob().starts_with(&format!("{from}/")) {
            (from, to) = (from.parent()?, to.parent()?);
        }
        let rest = pattern.glob.glob().strip_prefix(&format!("{from}/")).unwrap_or(pattern.glob.glob());
        Some(Pattern { glob: to.join(rest)?.to_glob()?, includes: pattern.includes })
    };
    let when_modified = project.when_modified.as_ref().map(|patterns| patterns.iter().filter_map(rebase).collect());
    Project { id: id.clone(), when_modified, ..project.clone() }
}

/// The files that `patterns` select, of those that `under` lists for a folder.
pub fn selected<'a, I>(patterns: &[Pattern], under: impl Fn(&RepoPath) -> I) -> BTreeSet<&'a RepoPath>
where
    I: Iterator<Item = &'a RepoPath>,
{
    let mut files = BTreeSet::new();
    for pattern in patterns {
        let Ok(whole) = pattern.glob.glob().parse::<RepoPath>() else { continue };
        let mut candidates = under(&whole.before_glob()).peekable();
        // Compiling is the dear part, and in a large repository few projects have any change below them.
        let Some(matcher) = candidates.peek().map(|_| pattern.glob.compile_matcher()) else { continue };
        let matches =
            |file: &&RepoPath| (*file).clone().upwards().any(|path| !path.is_top() && matcher.is_match(path.as_str()));
        for file in candidates.filter(matches) {
            _ = if pattern.includes { files.insert(file) } else { files.remove(file) };
        }
    }
    files
}
