//! What all shapes share while they build one repository, and the choice of the file that changes.

use fastrand::Rng;

use super::repository::{Change, LETTER, Repository, Root};

/// How many shapes one value may pass through. More would make a failing repository hard to read.
const MAX_DEPTH: usize = 4;

pub struct Generator {
    pub rng: Rng,
    pub repository: Repository,
    /// The root that is being written.
    pub root: Root,
    /// The values files that can set that root's variables, apart from the files that every root has.
    pub values_files: Vec<String>,
    pub has_a_workflow: bool,
    /// The projects and workflows of `atlantis.yaml`.
    pub projects: Vec<(serde_json::Value, serde_json::Value)>,
    /// The files that a later root may read too.
    pub shared_files: Vec<String>,
    /// Files to add or delete. The edits need no list, since [`LETTER`] marks them.
    additions_and_deletions: Vec<Change>,
    names: usize,
    depth: usize,
}

impl Generator {
    pub fn generate(seed: u64) -> (Repository, Change) {
        let mut generator = Self {
            rng: Rng::with_seed(seed),
            repository: Repository::default(),
            root: Root::default(),
            values_files: Vec::new(),
            has_a_workflow: false,
            projects: Vec::new(),
            shared_files: Vec::new(),
            additions_and_deletions: Vec::new(),
            names: 0,
            depth: 0,
        };
        generator.add_roots();
        let unread = generator.pick(&["README.md", "config/unread.txt", "values/unread.tfvars"]);
        generator.write(unread, format!("# {LETTER}\n"));
        let change = generator.change();
        (generator.repository, change)
    }

    fn change(&mut self) -> Change {
        if self.one_in(3)
            && let Some(change) = self.rng.choice(&self.additions_and_deletions)
        {
            return change.clone();
        }
        let editable: Vec<_> = self.repository.files.iter().filter(|(_, text)| text.contains(LETTER)).collect();
        let (path, text) = self.rng.choice(editable).unwrap();
        Change { path: path.clone(), text: Some(text.replace(LETTER, "b")) }
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    /// A name that nothing else in the repository has.
    pub fn name(&mut self, start: &str) -> String {
        self.names += 1;
        format!("{start}{}", self.names)
    }

    /// Runs `shape` one level deeper. `None` means that the caller has to use its simplest shape.
    pub fn deeper<T>(&mut self, shape: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.rng.usize(..MAX_DEPTH) < self.depth {
            return None;
        }
        self.depth += 1;
        let made = shape(self);
        self.depth -= 1;
        Some(made)
    }

    /// Appends `text` to a file. If the path has [`LETTER`] in it, this writes two files, and the code reads the first.
    pub fn write(&mut self, path: &str, text: impl AsRef<str>) {
        let (files, text) = (&mut self.repository.files, text.as_ref());
        files.entry(path.replace(LETTER, "a")).or_default().push_str(text);
        if path.contains(LETTER) {
            files.insert(path.replace(LETTER, "b"), text.replace(LETTER, "b"));
        }
    }

    pub fn may_add(&mut self, path: &str, text: &str) {
        let change = Change { path: path.replace(LETTER, "a"), text: Some(text.replace(LETTER, "b")) };
        self.additions_and_deletions.push(change);
    }

    pub fn may_delete(&mut self, path: &str) {
        self.additions_and_deletions.push(Change { path: path.replace(LETTER, "a"), text: None });
    }
}
