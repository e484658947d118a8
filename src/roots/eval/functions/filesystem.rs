//! The functions that read files.

use globset::GlobBuilder;

use crate::{
    domain::base::{FileKind, RepoPath},
    hcl::parse_template,
    roots::eval::{
        CHECKOUT, Context, Entry, Evaluator, Opened, Place, Scope, UNKNOWN, Use, Value, absolute, locate,
        value::has_unknown_parts,
    },
};

const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', '{'];

impl Evaluator<'_> {
    /// Calls a function that reads files. Returns `None` for any other function.
    pub(super) fn filesystem_function(&mut self, name: &str, args: &[Value], context: Context<'_>) -> Option<Value> {
        let scope = context.scope;
        Some(match (name, args) {
            ("file", [path]) => self.content(path, scope),
            ("templatefile", [path, variables]) => {
                let template = self.content(path, scope);
                self.render(&template, variables, context)
            }
            ("templatestring", [template, variables]) => self.render(template, variables, context),
            ("fileset", [folder, pattern]) => self.fileset(folder, pattern, scope),
            ("fileexists", [path]) => match self.open_file(path, scope) {
                Opened::Unknown => Value::Unknown,
                opened => Value::Bool(opened != Opened::Missing),
            },
            ("abspath", [path]) => abspath(path, scope),
            // These functions give a hash of the file, or its bytes.
            (_, [path]) if name.starts_with("file") => {
                self.open_file(path, scope);
                Value::Unknown
            }
            _ => return None,
        })
    }

    /// The content of a file. A file that the tree lacks is unknown and not an error, since the plan itself may write
    /// it.
    fn content(&mut self, path: &Value, scope: &dyn Scope) -> Value {
        let Opened::File(file) = self.open_file(path, scope) else { return Value::Unknown };
        let text = self.files.text(&file).filter(|text| self.spend(text.len() / 16));
        text.map_or(Value::Unknown, Value::text)
    }

    fn render(&mut self, template: &Value, variables: &Value, context: Context<'_>) -> Value {
        // A template may do anything with its variables.
        self.record_paths(variables, Use::Value, context.scope);
        let Some(text) = template.known_text() else { return Value::Unknown };
        let Some(template) = parse_template(&text) else {
            self.mark_unknown_path(context.scope);
            return Value::Unknown;
        };
        let bindings: Vec<_> = variables.known_fields().map(|(name, value)| (&**name, value.clone())).collect();
        self.evaluate(&template, Context::new(context.scope).with(&bindings))
    }

    fn fileset(&mut self, folder: &Value, pattern: &Value, scope: &dyn Scope) -> Value {
        let start = folder.interpolated();
        let pattern = pattern.interpolated().replace("/./", "/");
        // The engine takes the folder as a glob too.
        if has_unknown_parts(&start) || has_unknown_parts(&pattern) || start.contains(GLOB_CHARACTERS) {
            let whole = format!("{}/{pattern}", if start.is_empty() { "." } else { &start });
            if whole.contains(UNKNOWN) {
                self.mark_unknown_path(scope);
            }
            if !start.starts_with(UNKNOWN) {
                let fixed = whole.find(GLOB_CHARACTERS).map_or(whole.clone(), |at| format!("{}*", &whole[..at]));
                self.record_paths(&Value::text(fixed.replace(UNKNOWN, "*")), Use::Read, scope);
            }
            return Value::Unknown;
        }
        let places = scope.dirs().iter().map(|dir| locate(&start, dir));
        let folders = places.filter_map(|place| if let Place::Path(folder) = place { Some(folder) } else { None });
        // Every folder is searched even if one of them cannot be listed, so that all the matches become inputs.
        let found: Vec<_> = folders.map(|folder| self.matching_names(&folder, &pattern)).collect();
        // Only the engine can list a folder outside the repository.
        let found = found.into_iter().collect::<Option<Vec<_>>>().filter(|found| !found.is_empty());
        found.map_or(Value::Unknown, |names| Value::set(names.concat().into_iter().map(Value::text)))
    }

    /// Records the matching files as inputs, and returns their paths from `start`. Returns `None` if more files may
    /// match.
    fn matching_names(&mut self, start: &RepoPath, pattern: &str) -> Option<Vec<String>> {
        let literal = &pattern[..pattern.find(GLOB_CHARACTERS).unwrap_or(pattern.len())];
        let (fixed, glob) = pattern.split_at(literal.rfind('/').map_or(0, |slash| slash + 1));
        let folder = start.join(fixed.trim_start_matches('/'))?;
        let matcher = GlobBuilder::new(glob).literal_separator(true).empty_alternates(true).build().ok();
        let (Some(matcher), false) = (matcher, self.files.entry(&folder) == Entry::Opaque) else {
            self.add(&folder);
            return None;
        };
        let matcher = matcher.compile_matcher();
        let files = self.files.descendants(&folder);
        let mut names = Vec::new();
        let mut is_complete = self.spend(files.len()) && !self.files.has_generated_files_in(&folder);
        let reaches_into_folders = glob.contains('/') || glob.contains("**");
        for (name, kind) in files {
            let is_plain = matches!(kind, FileKind::Plain | FileKind::Executable);
            let is_match = matcher.is_match(name) || (glob.contains("**") && matches_across_folders(glob, name));
            let Some(file) = folder.join(name).filter(|_| is_match || !is_plain) else { continue };
            if is_plain || self.files.entry(&file) == Entry::File {
                if is_match {
                    self.add(&file);
                    names.push(file.relative_to(start));
                }
            } else if is_match || reaches_into_folders {
                self.add(&file);
                is_complete = false;
            }
        }
        is_complete.then_some(names)
    }
}

/// Some engines let `**.txt` match in any folder, where the glob library takes it for `*.txt`.
fn matches_across_folders(glob: &str, name: &str) -> bool {
    glob.strip_prefix("**").is_some_and(|ending| !ending.starts_with('/') && name.ends_with(ending))
}

pub fn abspath(path: &Value, scope: &dyn Scope) -> Value {
    let (Some(text), Some(dir)) = (path.partial_text(), scope.dirs().first()) else { return Value::Unknown };
    match locate(&text, dir) {
        Place::Path(path) => Value::text(absolute(&path)),
        Place::Unknown(Some((folder, rest))) => Value::text(format!("{}/{rest}", absolute(&folder))),
        Place::Outside if text.starts_with('/') && !text.starts_with(CHECKOUT) => path.clone(),
        Place::Outside | Place::Unknown(None) => Value::Unknown,
    }
}
