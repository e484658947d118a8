//! Finding the values that the code marks as sensitive, in the files that the engine reads. This is needed because a
//! run that fails early leaves no plan that lists them.
//!
//! Each mark is followed back through module arguments and locals to the variables and literals that it applies to.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::Secrets;
use crate::{
    domain::terraform::is_auto_loaded,
    engine::{
        Workdir,
        calls::context::Context,
        inputs::{source, values},
    },
    hcl::{self, Block, Body, Expr},
};

/// The depth is limited because modules can call each other in a cycle, and so can locals.
const MAX_DEPTH: usize = 32;
/// A longer chain of locals would overflow the stack.
const MAX_LOCALS: usize = 500;

/// The functions whose result equals their argument, or contains its parts.
const PASS_THROUGH_FUNCTIONS: [&str; 7] =
    ["chomp", "trimspace", "tostring", "tonumber", "jsondecode", "jsonencode", "sensitive"];

/// A variable's name, and the keys that lead to its sensitive part.
type Reference = Vec<String>;

struct Search<'a> {
    workdir: &'a Workdir,
    /// Each module that `init` has installed.
    installed: Vec<Installed>,
    root_dir: &'a Path,
    secrets: Secrets,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ModulesJson {
    modules: Vec<Installed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Installed {
    /// The names of the calls that lead to the module, with dots between them.
    key: String,
    dir: PathBuf,
}

/// The state of the search in one module. The default has no blocks, and serves for values that can refer to nothing.
#[derive(Default)]
struct Module<'a> {
    blocks: &'a [&'a Block],
    sensitive: BTreeSet<Reference>,
    followed_locals: BTreeSet<Reference>,
    files: Vec<MarkedFile>,
}

/// A file whose text is sensitive, as the argument of `file` names it.
enum MarkedFile {
    FromTheRoot(String),
    InTheModule(String),
}

/// Returns the values that the code in `context` marks as sensitive. An unreadable file is skipped, because the engine
/// cannot read it either. This function blocks.
pub fn from_code(workdir: &Workdir, context: &Context) -> Secrets {
    let modules_json = context.data_dir().join("modules/modules.json");
    let installed = workdir.read_json::<ModulesJson>(&modules_json).unwrap_or_default().modules;
    let mut search = Search { workdir, installed, root_dir: &context.dir, secrets: Secrets::default() };
    let sensitive = search.module("", &context.dir, 0);
    if !sensitive.is_empty() {
        search.given_values(context, &sensitive);
    }
    search.secrets
}

impl Search<'_> {
    /// Returns the parts of the module's variables that are sensitive.
    fn module(&mut self, key: &str, dir: &Path, depth: usize) -> BTreeSet<Reference> {
        let documents = source::module(self.workdir, dir);
        let blocks: Vec<_> = documents.iter().flat_map(|document| &document.body.blocks).collect();
        let mut marked: Vec<(&Expr, Reference)> = Vec::new();
        for block in &blocks {
            marked_by_calls(&block.body, &mut marked);
        }
        for call in blocks.iter().filter(|block| &*block.kind == "module" && depth < MAX_DEPTH) {
            let key = format!("{key}.{}", call.label(0)).trim_start_matches('.').to_owned();
            let Some(dir) =
                self.installed.iter().find(|module| module.key == key).map(|found| self.root_dir.join(&found.dir))
            else {
                continue;
            };
            for reference in self.module(&key, &dir, depth + 1) {
                marked.extend(call.body.attribute(&reference[0]).map(|argument| (argument, reference[1..].to_vec())));
            }
        }
        let variables = || blocks.iter().filter(|block| &*block.kind == "variable");
        let declared = variables().filter(|block| is_marked(block)).map(|block| vec![block.label(0).to_owned()]);
        let mut module = Module { blocks: &blocks, sensitive: declared.collect(), ..Module::default() };
        marked.iter().for_each(|(value, keys)| module.follow(value, keys, &mut self.secrets));
        for file in &module.files {
            let path = match file {
                MarkedFile::FromTheRoot(path) => self.root_dir.join(path),
                MarkedFile::InTheModule(path) => dir.join(path),
            };
            self.secrets.insert(&source::text_of(self.workdir, &path).unwrap_or_default());
        }
        for reference in &module.sensitive {
            let defaults = variables().filter(|block| block.label(0) == reference[0]);
            for default in defaults.filter_map(|block| block.body.attribute("default")) {
                Module::default().follow(default, &reference[1..], &mut self.secrets);
            }
        }
        module.sensitive
    }

    /// Adds the values given to the `sensitive` variables. A value counts even if a later value overrides it, because
    /// an error may quote it.
    fn given_values(&mut self, context: &Context, sensitive: &BTreeSet<Reference>) {
        let arguments = context.values.iter().filter_map(|value| values::assignment_of(value));
        for (name, text) in values::in_environment(&context.variables).chain(arguments) {
            for keys in keys_of(name, sensitive) {
                if keys.is_empty() {
                    self.secrets.insert(text);
                }
                hcl::parse_expression(text).inspect(|value| Module::default().follow(value, keys, &mut self.secrets));
            }
        }
        let named = context.values.iter().filter_map(|value| Some(context.dir.join(values::file_of(value)?)));
        for file in named.chain(source::files_in(self.workdir, &context.dir, is_auto_loaded)) {
            let Ok((text, document)) = source::values(self.workdir, &file) else { continue };
            for (name, value) in &document.body.attributes {
                keys_of(name, sensitive).for_each(|keys| Module::default().follow(value, keys, &mut self.secrets));
            }
            if !document.is_complete && sensitive.iter().any(|reference| text.contains(&reference[0])) {
                self.malformed_values(&text);
            }
        }
    }

    /// Adds every value of a file that does not parse. The engine quotes the bad line, and it is unknown which variable
    /// that line sets.
    fn malformed_values(&mut self, text: &str) {
        for line in text.lines() {
            let value = line.split_once(['=', ':']).map_or(line, |(_, value)| value);
            self.secrets.insert(value.trim_matches([' ', '\t', '"', '\'', ',']));
        }
    }
}

impl Module<'_> {
    /// Marks the part of `value` that `keys` lead to.
    fn follow(&mut self, value: &Expr, keys: &[String], secrets: &mut Secrets) {
        let (key, rest) = keys.split_first().map_or((None, keys), |(key, rest)| (Some(key.as_str()), rest));
        match value {
            Expr::Text(text) => secrets.insert(text),
            Expr::Number(number) => secrets.insert(&number.to_string()),
            Expr::List(items) => items.iter().for_each(|item| self.follow(item, rest, secrets)),
            Expr::Object(fields) => {
                let may_be_it = |name: &Expr| key.zip(name.as_text()).is_none_or(|(key, name)| key == name);
                fields
                    .iter()
                    .filter(|(name, _)| may_be_it(name))
                    .for_each(|(_, field)| self.follow(field, rest, secrets));
            }
            Expr::Conditional(choice) => {
                [&choice.then, &choice.otherwise].into_iter().for_each(|arm| self.follow(arm, keys, secrets));
            }
            Expr::Template(parts) if parts.len() == 1 => self.follow(&parts[0], keys, secrets),
            Expr::Call(call) if PASS_THROUGH_FUNCTIONS.contains(&&*call.name) => {
                call.args.iter().for_each(|argument| self.follow(argument, &[], secrets));
            }
            Expr::Call(call) if &*call.name == "file" => self.files.extend(call.args.first().and_then(MarkedFile::of)),
            Expr::Traversal(traversal) => {
                let names: Vec<_> = traversal.names().map(str::to_owned).collect();
                // After a computed index, any part of the value before the index may be meant.
                let is_exact = names.len() == traversal.steps.len() + 1;
                self.follow_reference(&[&names[..], if is_exact { keys } else { &[] }].concat(), secrets);
            }
            _ => {}
        }
    }

    fn follow_reference(&mut self, names: &[String], secrets: &mut Secrets) {
        let [kind, name, keys @ ..] = names else { return };
        let reference = names[1..].to_vec();
        if kind == "var" {
            self.sensitive.insert(reference);
        } else if kind == "local"
            && keys.len() < MAX_DEPTH
            && self.followed_locals.len() < MAX_LOCALS
            && self.followed_locals.insert(reference)
        {
            let locals = self.blocks.iter().filter(|block| &*block.kind == "locals");
            locals.filter_map(|block| block.body.attribute(name)).for_each(|value| self.follow(value, keys, secrets));
        }
    }
}

impl MarkedFile {
    fn of(path: &Expr) -> Option<Self> {
        let Expr::Template(parts) = path else { return Some(Self::FromTheRoot(path.as_text()?.to_owned())) };
        let [Expr::Traversal(start), Expr::Text(rest)] = &parts[..] else { return None };
        let rest = rest.trim_start_matches('/').to_owned();
        match start.names().collect::<Vec<_>>()[..] {
            ["path", "module"] => Some(Self::InTheModule(rest)),
            ["path", "root" | "cwd"] => Some(Self::FromTheRoot(rest)),
            _ => None,
        }
    }
}

fn keys_of<'a>(variable: &'a str, sensitive: &'a BTreeSet<Reference>) -> impl Iterator<Item = &'a [String]> {
    sensitive.iter().filter(move |reference| reference[0] == variable).map(|reference| &reference[1..])
}

/// An ephemeral variable counts too, because it is usually kept out of plans and states for being a secret.
fn is_marked(variable: &Block) -> bool {
    let is_on = |value: &Expr| *value != Expr::Bool(false) && value.as_text() != Some("false");
    ["sensitive", "ephemeral"].iter().any(|name| variable.body.attribute(name).is_some_and(is_on))
}

/// Adds the argument of each call of `sensitive`.
fn marked_by_calls<'a>(body: &'a Body, marked: &mut Vec<(&'a Expr, Reference)>) {
    for part in body.attributes.iter().flat_map(|(_, value)| value.parts()) {
        if let Expr::Call(call) = part
            && &*call.name == "sensitive"
        {
            marked.extend(call.args.iter().map(|argument| (argument, Vec::new())));
        }
    }
    body.blocks.iter().for_each(|block| marked_by_calls(&block.body, marked));
}
