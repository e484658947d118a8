//! A generated repository, its roots, and the change to one of its files.

use std::{collections::BTreeMap, fmt, path::Path};

use crate::support::{Files, WorkingCopy, file, symlink};

/// Stands for `a` in a file's text, and for `b` once that file is edited. A file with it in its path exists under both
/// names, so an edit to any file that holds a part of a path leads the code to another file that it can read.
pub const LETTER: &str = "§";

#[derive(Default)]
pub struct Repository {
    /// The texts may hold [`LETTER`].
    pub files: BTreeMap<String, String>,
    /// Each symlink with its target.
    pub links: BTreeMap<String, String>,
    pub roots: Vec<Root>,
}

/// A root, and how a person would plan it.
#[derive(Clone, Default)]
pub struct Root {
    pub dir: String,
    pub name: Option<String>,
    pub tool: Tool,
    pub init_flags: Vec<String>,
    pub plan_flags: Vec<String>,
    pub variables: Vec<(String, String)>,
    /// Whether all the root's paths can be evaluated with no program, and with only the functions that plangate knows.
    pub is_evaluable: bool,
}

#[derive(Clone, Default, PartialEq)]
pub enum Tool {
    #[default]
    Tofu,
    Terragrunt,
    /// Terragrunt first generates the root from the stack in this directory.
    Stack(String),
}

#[derive(Clone)]
pub struct Change {
    pub path: String,
    /// `None` if the file is deleted.
    pub text: Option<String>,
}

impl Repository {
    /// Commits the repository to `main`, and the change to the branch `change`, which stays checked out.
    pub fn commit(&self, change: &Change, home: &Path) -> WorkingCopy {
        let files = self.files.iter().map(|(path, text)| file(path, text.replace(LETTER, "a")));
        let links = self.links.iter().map(|(path, target)| symlink(path, target));
        let copy = WorkingCopy::init(home, &files.chain(links).reduce(Files::and).unwrap());
        if let Some(text) = &change.text {
            copy.commit("change", &file(&change.path, text));
        } else {
            copy.git(&["switch", "--create", "change"]);
            copy.git(&["rm", &change.path]);
            copy.git(&["commit", "--message", "Delete a file"]);
        }
        copy
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (path, text) in &self.files {
            writeln!(f, "--- {path}\n{}", text.replace(LETTER, "a").trim_end())?;
        }
        self.links.iter().try_for_each(|(path, target)| writeln!(f, "--- {path} is a symlink to {target}"))
    }
}

/// This is how plangate names a root.
impl fmt::Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{name}: {}", self.dir),
            None => write!(f, "{}", self.dir),
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "--- {}\n{}", self.path, self.text.as_deref().unwrap_or("is deleted"))
    }
}
