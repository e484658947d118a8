//! Matches the projects of `atlantis.yaml` to the directories of a tree.

use std::collections::{BTreeMap, BTreeSet};

use super::{analysis::UNIT_FILES, eval::Entry, reader::Reader};
use crate::domain::{
    base::RepoPath,
    terraform::{AtlantisYaml, PathPattern, Project, RootId, is_code, is_in_a_cache},
};

pub type Projects = BTreeMap<RootId, Project>;

/// Returns the projects whose directory exists or may be generated, and then the projects whose directory is missing. A
/// glob gives one project for each matching directory with code that is not listed by itself.
pub fn find(
    atlantis_yaml: &AtlantisYaml,
    is_generated: impl Fn(&RepoPath) -> bool,
    reader: &Reader<'_>,
) -> (Projects, Projects) {
    let (globs, plain): (Vec<_>, Vec<_>) = atlantis_yaml.projects.iter().partition(|project| project.id.dir.is_glob());
    let exists = |(id, project): &(RootId, Project)| {
        let may_be_generated = is_generated(&id.dir) || (project.setup.needs_hooks && project.when_modified.is_some());
        may_be_generated || matches!(reader.entry(&id.dir), Entry::Folder | Entry::Opaque)
    };
    let (mut projects, missing): (Projects, Projects) =
        plain.into_iter().map(|project| (project.id.clone(), project.clone())).partition(exists);
    for project in globs {
        let Some(matcher) = project.id.dir.to_glob().map(|glob| glob.compile_matcher()) else { continue };
        let markers = reader.tree.under(&project.id.dir.glob_base());
        let markers =
            markers.filter(|file| (is_code(file) || UNIT_FILES.contains(&file.file_name())) && !is_in_a_cache(file));
        for dir in markers.filter_map(RepoPath::parent).filter(|dir| matcher.is_match(dir.as_str())) {
            let id = RootId { dir, ..project.id.clone() };
            projects.entry(id.clone()).or_insert_with(|| expand_glob(project, id));
        }
    }
    (projects, missing)
}

/// The project of a glob for one matching directory. Its `when_modified` patterns started from the glob, and must now
/// start from that directory.
fn expand_glob(project: &Project, id: RootId) -> Project {
    let rebase = |pattern: &PathPattern| {
        let mut from = project.id.dir.clone();
        let mut to = id.dir.clone();
        while !from.is_top() && !pattern.glob.glob().starts_with(&format!("{from}/")) {
            (from, to) = (from.parent()?, to.parent()?);
        }
        let rest = pattern.glob.glob().strip_prefix(&format!("{from}/")).unwrap_or(pattern.glob.glob());
        Some(PathPattern { glob: to.join(rest)?.to_glob()?, includes: pattern.includes })
    };
    let when_modified = project.when_modified.as_ref().map(|patterns| patterns.iter().filter_map(rebase).collect());
    Project { id: id.clone(), when_modified, ..project.clone() }
}

/// The files that `patterns` select, of those that `under` lists for a folder.
pub fn selected<'a, I>(patterns: &[PathPattern], under: impl Fn(&RepoPath) -> I) -> BTreeSet<&'a RepoPath>
where
    I: Iterator<Item = &'a RepoPath>,
{
    let mut files = BTreeSet::new();
    for pattern in patterns {
        let Ok(whole) = pattern.glob.glob().parse::<RepoPath>() else { continue };
        let mut candidates = under(&whole.glob_base()).peekable();
        // Compiling a glob is slow, and in a large repository few projects have any change below them.
        let Some(matcher) = candidates.peek().map(|_| pattern.glob.compile_matcher()) else { continue };
        let matches = |file: &&RepoPath| {
            (*file).clone().ancestors().any(|path| !path.is_top() && matcher.is_match(path.as_str()))
        };
        for file in candidates.filter(matches) {
            if pattern.includes {
                files.insert(file);
            } else {
                files.remove(file);
            }
        }
    }
    files
}
