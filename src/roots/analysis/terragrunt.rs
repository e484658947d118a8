//! Evaluates one of Terragrunt's files and the files that it includes. Asking Terragrunt would run the code's
//! `run_cmd`.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::Rc,
};

use super::{
    arguments::values_file,
    engine_inputs::{EmptyScope, EngineInputs},
    unit::UNIT_FILES,
};
use crate::{
    domain::{
        base::RepoPath,
        terraform::{OpenReason, is_code},
    },
    hcl::{Block, Body, Expr},
    roots::{
        eval::{Context, Entry, Evaluator, Fields, Opened, Place, Scope, Use, Value, absolute, abspath, locate, merge},
        reader::Syntax,
    },
};

const VALUES_FILE: &str = "terragrunt.values.hcl";

/// The state that the files of one unit or stack share while they are evaluated, and what they find apart from inputs.
pub struct Terragrunt<'a> {
    engine_inputs: &'a EngineInputs<'a>,
    /// The directory of the unit or stack.
    dir: RepoPath,
    /// The `values` that a stack gives, or `Error` if there are none.
    values: Value,
    read_missing_values: Cell<bool>,
    pub included: RefCell<BTreeSet<RepoPath>>,
    /// The files of Terraform code that the unit reads as text, to generate its own code from them.
    pub templates: RefCell<BTreeSet<RepoPath>>,
    /// The unit's references to dependencies, as far as they are written out, as in `vpc.outputs.id`.
    pub dependency_references: RefCell<BTreeSet<Vec<String>>>,
    /// The result of each `read_terragrunt_config`. A result is unknown during its own evaluation.
    configs: RefCell<HashMap<RepoPath, Value>>,
}

/// The scope of one Terragrunt file.
struct FileScope<'a> {
    shared: &'a Terragrunt<'a>,
    file: &'a RepoPath,
    /// The file's own directory, then that of the file that includes it. Terragrunt's functions refer to the last.
    dirs: Vec<RepoPath>,
    locals: HashMap<&'a str, (&'a Expr, RefCell<Option<Value>>)>,
    features: RefCell<Fields>,
    /// The label, directory and value of each file that this file includes.
    parents: RefCell<Vec<(Rc<str>, RepoPath, Value)>>,
}

impl<'a> Terragrunt<'a> {
    /// `values` come from a stack, or else from the directory's own file.
    pub fn new(
        engine_inputs: &'a EngineInputs<'a>,
        dir: RepoPath,
        values: Option<Value>,
        evaluator: &mut Evaluator<'_>,
    ) -> Self {
        let values = values.unwrap_or_else(|| {
            if evaluator.files.has_child(&dir, VALUES_FILE) {
                values_file(VALUES_FILE, evaluator, &EmptyScope(std::slice::from_ref(&dir)))
            } else {
                Value::Error
            }
        });
        let (read_missing_values, included, templates, dependency_references, configs) = Default::default();
        Self { engine_inputs, dir, values, read_missing_values, included, templates, dependency_references, configs }
    }

    /// Returns the file as a map, merged with the files that it includes. Only the blocks that `is_wanted` are
    /// evaluated.
    pub fn read(&self, file: &RepoPath, is_wanted: &dyn Fn(&Block) -> bool, evaluator: &mut Evaluator<'_>) -> Value {
        self.read_for(file, None, is_wanted, evaluator)
    }

    /// The files that were read with `read_terragrunt_config`, each with its settings.
    pub fn configs_read(&self) -> Vec<(RepoPath, Value)> {
        self.configs.borrow().clone().into_iter().collect()
    }

    /// Whether `settings` fail for lack of the values that only a stack could give. Such a file is a template.
    pub fn lacks_values_for(&self, settings: &Value, evaluator: &mut Evaluator<'_>) -> bool {
        self.read_missing_values.get() && evaluator.spend(settings.size()) && settings.has_an_error()
    }

    /// `child` is the directory of the file that includes this one.
    fn read_for(
        &self,
        file: &RepoPath,
        child: Option<&RepoPath>,
        is_wanted: &dyn Fn(&Block) -> bool,
        evaluator: &mut Evaluator<'_>,
    ) -> Value {
        evaluator.add(file);
        let document = evaluator.load(file, Syntax::of_code(file.as_str()));
        let body = &document.body;
        let mut dirs: Vec<_> =
            [file.parent().unwrap_or_else(RepoPath::top)].into_iter().chain(child.cloned()).collect();
        dirs.dedup();
        let locals = || body.blocks_of("locals").flat_map(|block| &block.body.attributes);
        let config = FileScope {
            shared: self,
            file,
            dirs,
            locals: locals().map(|(name, value)| (&**name, (value, RefCell::default()))).collect(),
            features: RefCell::default(),
            parents: RefCell::default(),
        };
        // Terragrunt allows only one level of includes.
        let includes = body.blocks_of("include").filter(|_| child.is_none());
        let parents: Vec<_> = includes.filter_map(|include| config.include(include, evaluator)).collect();
        config.set_features(body, evaluator);

        let locals =
            Value::map(locals().map(|(name, _)| (name.clone(), config.local(name, evaluator))).collect::<Vec<_>>());
        let is_a_setting = |block: &Block| !matches!(&*block.kind, "locals" | "include") && is_wanted(block);
        let mut own = config.body(body, &is_a_setting, false, evaluator);
        own.insert("locals".into(), locals);
        Value::map(parents.into_iter().rfold(own, |child, (parent, depth)| merge_configs(&parent, child, depth)))
    }
}

/// An include's `merge_strategy`.
#[derive(Clone, Copy, PartialEq)]
enum Merge {
    Shallow,
    Deep,
}

fn merge_configs(parent: &Value, mut child: Fields, strategy: Merge) -> Fields {
    for (name, inherited) in parent.known_fields() {
        let merged = match (&**name, child.remove(name), strategy) {
            (_, None, _) => inherited.clone(),
            ("locals" | "exclude", Some(own), _) | ("remote_state", Some(own), Merge::Shallow) => own,
            ("inputs" | "generate" | "dependency", Some(own), Merge::Shallow) => merge(&[inherited.clone(), own]),
            (_, Some(own), _) => merge_deeply(inherited, &own),
        };
        child.insert(name.clone(), merged);
    }
    child
}

fn merge_deeply(first: &Value, second: &Value) -> Value {
    if let (Some(first), Some(second)) = (first.items(), second.items()) {
        return Value::list([first, second].concat());
    }
    let is_a_map = |value: &Value| matches!(value.decided(), Value::Map(_) | Value::PartialMap(_));
    if !is_a_map(first) || !is_a_map(second) {
        return second.clone();
    }
    let in_both = second.known_fields().filter(|(name, _)| first.field(name).depth() > 0);
    let in_both = Value::map(in_both.map(|(name, own)| (name.clone(), merge_deeply(&first.field(name), own))));
    merge(&[first.decided().clone(), second.decided().clone(), in_both])
}

impl FileScope<'_> {
    /// The directory that `get_terragrunt_dir()` gives.
    fn dir(&self) -> &RepoPath {
        &self.dirs[self.dirs.len() - 1]
    }

    fn attribute(&self, value: &Expr, evaluator: &mut Evaluator<'_>) -> Value {
        let value = evaluator.evaluate(value, Context::new(self));
        evaluator.record_paths(&value, Use::Mention, self);
        value
    }

    /// Evaluates a body. Blocks with labels become a map by label, or a list inside `terraform`, where their order
    /// counts.
    fn body(
        &self,
        body: &Body,
        is_wanted: &dyn Fn(&Block) -> bool,
        keeps_order: bool,
        evaluator: &mut Evaluator<'_>,
    ) -> Fields {
        let attributes = body.attributes.iter().map(|(name, value)| (name.clone(), self.attribute(value, evaluator)));
        let mut fields: Fields = attributes.collect();
        let mut labelled: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for block in body.blocks.iter().filter(|block| is_wanted(block)) {
            let inner = Value::map(self.body(&block.body, &|_| true, &*block.kind == "terraform", evaluator));
            match block.labels.first() {
                Some(label) => labelled.entry(block.kind.clone()).or_default().push((label.clone(), inner)),
                None => _ = fields.insert(block.kind.clone(), inner),
            }
        }
        let collect = |blocks: Vec<_>| {
            if keeps_order { Value::list(blocks.into_iter().map(|(_, block)| block)) } else { Value::map(blocks) }
        };
        fields.extend(labelled.into_iter().map(|(kind, blocks)| (kind, collect(blocks))));
        fields
    }

    /// Evaluates the included file. Returns `None` if there is nothing to merge.
    fn include(&self, block: &Block, evaluator: &mut Evaluator<'_>) -> Option<(Value, Merge)> {
        let settings = Value::map(self.body(&block.body, &|_| false, false, evaluator));
        let Opened::File(file) = self.open(&settings.field("path"), evaluator) else { return None };
        let real = evaluator.files.real(&file);
        self.shared.included.borrow_mut().insert(evaluator.files.original(&real));
        let parent = self.shared.read_for(&file, Some(self.dir()), &|_| true, evaluator);
        self.parents.borrow_mut().push((block.label(0).into(), file.parent()?, parent.clone()));
        match settings.field("merge_strategy").known_text().as_deref() {
            Some("no_merge") => None,
            Some("deep") => Some((parent, Merge::Deep)),
            _ => Some((parent, Merge::Shallow)),
        }
    }

    /// A feature flag has its default, unless the server sets `TG_FEATURE`, which makes every flag unknown.
    fn set_features(&self, body: &Body, evaluator: &mut Evaluator<'_>) {
        let inherited: Vec<_> = self.parents.borrow().iter().map(|(.., parent)| parent.field("feature")).collect();
        let own = body
            .blocks_of("feature")
            .map(|block| (Rc::from(block.label(0)), Value::map(self.body(&block.body, &|_| false, false, evaluator))));
        let inherited = inherited.iter().flat_map(Value::known_fields).map(|(name, flag)| (name.clone(), flag.clone()));
        let all: Vec<_> = inherited.chain(own).collect();
        let may_be_set = self.shared.engine_inputs.variable("TG_FEATURE").is_some();
        let value = |flag: Value| if may_be_set { Value::Unknown } else { flag.field("default") };
        self.features
            .replace(all.into_iter().map(|(name, flag)| (name, Value::map([("value".into(), value(flag))]))).collect());
    }

    fn local(&self, name: &str, evaluator: &mut Evaluator<'_>) -> Value {
        let Some((expression, known)) = self.locals.get(name) else { return Value::Error };
        // A local is unknown during its own evaluation, which ends a circular reference.
        let value = known.replace(Some(Value::Unknown));
        let value =
            value.unwrap_or_else(|| evaluator.declaration(true, |evaluator| self.attribute(expression, evaluator)));
        known.replace(Some(value.clone()));
        value
    }

    /// Terragrunt's own functions start a relative path from the unit, also in an included file.
    fn open(&self, path: &Value, evaluator: &mut Evaluator<'_>) -> Opened {
        let scope = EmptyScope(std::slice::from_ref(self.dir()));
        let choices = path.possibilities().iter().enumerate();
        let mut opened: Vec<_> = choices
            .map(|(number, choice)| evaluator.reached_if(number == 0, |evaluator| evaluator.open_file(choice, &scope)))
            .collect();
        if !path.is_decided() {
            evaluator.mark_unknown_path(self);
        }
        opened.swap_remove(0)
    }

    /// The directory of the included file with this label, or else of the first included file.
    fn parent_dir(&self, label: Option<&Value>) -> RepoPath {
        let parents = self.parents.borrow();
        let label = label.and_then(Value::known_text);
        let parent = parents.iter().find(|(own, ..)| Some(own) == label.as_ref()).or(parents.first());
        parent.map_or(&self.dirs[0], |(_, dir, _)| dir).clone()
    }

    fn find_in_parent_folders(&self, args: &[Value], evaluator: &mut Evaluator<'_>) -> Value {
        let name = match args.first().map(Value::known_text) {
            Some(None) => {
                evaluator.mark_unknown_path(self);
                return Value::Unknown;
            }
            name => name.flatten().filter(|name| !name.is_empty()),
        };
        let names = name.as_deref().map_or(UNIT_FILES.to_vec(), |name| vec![name.trim_start_matches('/')]);
        let parents = self.dir().clone().ancestors().skip(1);
        for path in parents.flat_map(|dir| names.iter().filter_map(move |name| dir.join(name))) {
            match evaluator.files.entry(&path) {
                Entry::Missing => continue,
                Entry::Folder => {}
                Entry::File | Entry::Opaque => evaluator.add(&path),
            }
            return Value::text(absolute(&path));
        }
        args.get(1).cloned().unwrap_or(Value::Error)
    }

    fn read_terragrunt_config(&self, path: &Value, default: Option<&Value>, evaluator: &mut Evaluator<'_>) -> Value {
        let in_a_folder = match path.known_text().map(|path| locate(&path, self.dir())) {
            Some(Place::Path(dir)) if evaluator.files.entry(&dir) == Entry::Folder => {
                super::unit::file_in(&dir, evaluator)
            }
            _ => None,
        };
        let file = match in_a_folder.map_or_else(|| self.open(path, evaluator), Opened::File) {
            Opened::File(file) => file,
            Opened::Missing => return default.cloned().unwrap_or(Value::Error),
            Opened::Unknown => return Value::Unknown,
        };
        let known = self.shared.configs.borrow_mut().insert(file.clone(), Value::Unknown);
        let config = known
            .unwrap_or_else(|| evaluator.declaration(true, |evaluator| self.shared.read(&file, &|_| true, evaluator)));
        self.shared.configs.borrow_mut().insert(file, config.clone());
        config
    }

    fn get_env(&self, name: &Value, default: Option<&Value>) -> Option<Value> {
        let engine_inputs = self.shared.engine_inputs;
        let value = match (engine_inputs.variable(&name.known_text()?), default) {
            (Some(set), _) => Value::text(set).with_untaken(default.cloned()),
            (None, default) => default?.clone(),
        };
        Some(if engine_inputs.has_unknown_variables { Value::any_of([value, Value::Unknown]) } else { value })
    }
}

impl Scope for FileScope<'_> {
    fn place(&self) -> &RepoPath {
        self.file
    }

    fn dirs(&self) -> &[RepoPath] {
        &self.dirs
    }

    fn reference(&self, evaluator: &mut Evaluator<'_>, names: &[&str]) -> (Value, usize) {
        let parent = |label: &str| {
            self.parents.borrow().iter().find(|(own, ..)| &**own == label).map(|(.., value)| value.clone())
        };
        match *names {
            ["local", name, ..] => (self.local(name, evaluator), 2),
            ["include", label, ..] if parent("").is_none() => (parent(label).unwrap_or(Value::Unknown), 2),
            ["include", ..] => (parent("").unwrap_or(Value::Unknown), 1),
            ["feature", name, ..] => (self.features.borrow().get(name).cloned().unwrap_or(Value::Unknown), 2),
            ["values", ..] => {
                self.shared.read_missing_values.update(|missed| missed || self.shared.values == Value::Error);
                (self.shared.values.clone(), 1)
            }
            ["dependency", ref path @ ..] => {
                let reference = path.iter().map(|name| (*name).to_owned()).collect();
                self.shared.dependency_references.borrow_mut().insert(reference);
                (Value::Unknown, 1)
            }
            _ => (Value::Unknown, 1),
        }
    }

    fn call(&self, evaluator: &mut Evaluator<'_>, name: &str, args: &[Value]) -> Option<Value> {
        let dir = self.dir();
        let text = match (name, args) {
            ("get_repo_root", _) => absolute(&RepoPath::top()),
            ("get_terragrunt_dir", _) => absolute(dir),
            ("get_original_terragrunt_dir", _) => absolute(&self.shared.dir),
            ("get_parent_terragrunt_dir", _) => absolute(&self.parent_dir(args.first())),
            ("get_path_from_repo_root", _) => dir.to_string(),
            ("get_path_to_repo_root", _) => RepoPath::top().relative_to(dir),
            ("path_relative_to_include", _) => dir.relative_to(&self.parent_dir(args.first())),
            ("path_relative_from_include", _) => self.parent_dir(args.first()).relative_to(dir),
            ("find_in_parent_folders", _) => return Some(self.find_in_parent_folders(args, evaluator)),
            ("read_terragrunt_config", [path, default @ ..]) => {
                return Some(self.read_terragrunt_config(path, default.first(), evaluator));
            }
            ("abspath", [path]) => return Some(abspath(path, &EmptyScope(std::slice::from_ref(dir)))),
            ("get_env", [name, default @ ..]) => return self.get_env(name, default.first()),
            ("deep_merge", [first, others @ ..]) => {
                return Some(others.iter().fold(first.clone(), |all, next| merge_deeply(&all, next)));
            }
            ("mark_as_read" | "mark_glob_as_read", [path]) => {
                evaluator.record_paths(path, Use::Read, self);
                return Some(if name == "mark_as_read" { path.clone() } else { Value::Unknown });
            }
            ("read_tfvars_file", [path]) => {
                // The function returns JSON text, which is not evaluated here. The files that the values name are still
                // inputs.
                values_file(&path.interpolated(), evaluator, &EmptyScope(std::slice::from_ref(dir)));
                return None;
            }
            ("sops_decrypt_file", [path]) => {
                evaluator.open_file(path, self);
                return None;
            }
            ("run_cmd", _) => {
                evaluator
                    .mark_open(OpenReason::RunsAProgram(format!("run_cmd in {}", evaluator.files.original(self.file))));
                return None;
            }
            ("file" | "templatefile", [path, ..]) => {
                if let Opened::File(file) = evaluator.open_file(path, self)
                    && is_code(&file)
                {
                    self.shared.templates.borrow_mut().insert(evaluator.files.original(&file));
                }
                return None;
            }
            _ => return None,
        };
        Some(Value::text(text))
    }
}
