//! One instance of a Terraform module: what its names mean, and the modules that it calls.

use std::{cell::RefCell, rc::Rc};

use super::{
    RootEvaluation,
    backend::RemoteState,
    blocks::{arguments, evaluate_block, for_each_instance, use_of},
    declarations::{Address, Declarations, Definition},
};
use crate::{
    domain::{
        base::RepoPath,
        terraform::{OpenReason, PARAMETER_TYPE, is_code, is_override},
    },
    hcl::{Block, Document, Expr, parse_expression},
    roots::{
        eval::{Context, Entry, Evaluator, Place, Scope, UNKNOWN, Use, Value, absolute, is_explicit_path, locate},
        reader::Syntax,
    },
};

/// A module call with more instances than this is evaluated as one instance whose key is unknown.
const MAX_MODULE_INSTANCES: usize = 200;

/// The files of one module.
pub struct Code {
    /// The module's directories, of which there is at least one. There are two if Terragrunt copies a unit's files over
    /// its source.
    pub dirs: Vec<RepoPath>,
    /// The folder that Terragrunt copies the files to and runs the engine in. A path with `..` may start there.
    pub copy: Option<RepoPath>,
    pub documents: Vec<Rc<Document>>,
    /// The values files that Terragrunt generates.
    pub generated_values: Vec<Document>,
}

struct Module<'a> {
    shared: &'a RootEvaluation<'a>,
    dirs: &'a [RepoPath],
    declarations: &'a Declarations<'a>,
    /// A map of the values that the module's variables get.
    given: &'a Value,
    caller: Option<&'a Module<'a>>,
    is_reached: bool,
    /// The value of each declaration, once known. A value is unknown during its own evaluation, which ends a circular
    /// reference.
    values: RefCell<Vec<Option<Value>>>,
}

impl Code {
    /// Reads the code in `dirs`, and records their own files as inputs. `dirs` must not be empty.
    pub fn in_dirs(dirs: &[RepoPath], evaluator: &mut Evaluator<'_>) -> Self {
        let mut files = Vec::new();
        let mut real_dirs = Vec::new();
        for dir in dirs {
            let original = evaluator.files.original(dir);
            if evaluator.files.entry(dir) == Entry::Opaque {
                evaluator.add(dir);
                evaluator.mark_open(OpenReason::CodeElsewhere(original.clone()));
            }
            evaluator.inputs.modules.insert(original);
            files.extend(evaluator.files.children(dir).into_iter().filter(is_code));
            real_dirs.push(evaluator.files.real(dir));
        }
        files.retain(|file| evaluator.files.entry(file) != Entry::Folder);
        files.sort_by_key(is_override);
        let read = |file: &RepoPath| evaluator.load(file, Syntax::of_code(file.as_str()));
        Self { dirs: real_dirs, copy: None, documents: files.iter().map(read).collect(), generated_values: Vec::new() }
    }

    /// The directories that a relative path may start from, if this is a root's code.
    pub fn base_dirs(&self) -> Vec<RepoPath> {
        self.dirs.iter().chain(&self.copy).cloned().collect()
    }

    /// Whether there is any code, and all of it could be read.
    pub fn is_complete(&self) -> bool {
        !self.documents.is_empty() && self.documents.iter().all(|document| document.is_complete)
    }
}

pub fn evaluate_root(code: &Code, values: &Value, shared: &RootEvaluation<'_>, evaluator: &mut Evaluator<'_>) {
    Module::new(shared, code, &Declarations::of(&code.documents), values, None, true).evaluate(evaluator);
}

/// The local directory that a module's `source` names from `dir`. Returns `None` if it is outside the repository or
/// unknown.
pub fn local_source(
    source: &str,
    dir: &RepoPath,
    scope: &dyn Scope,
    evaluator: &mut Evaluator<'_>,
) -> Option<RepoPath> {
    match locate(source, dir) {
        Place::Path(path) => return Some(path),
        Place::Outside => {}
        Place::Unknown(_) => {
            evaluator.record_paths(&Value::text(source), Use::Value, scope);
            if source.contains(UNKNOWN) {
                evaluator.mark_open(OpenReason::UnknownSource(evaluator.files.original(scope.place())));
            }
        }
    }
    None
}

/// Whether a `source` is a path, or could be one.
pub fn may_be_local(source: &str) -> bool {
    is_explicit_path(source) || source.starts_with(UNKNOWN)
}

impl<'a> Module<'a> {
    fn new(
        shared: &'a RootEvaluation<'a>,
        code: &'a Code,
        declarations: &'a Declarations<'a>,
        given: &'a Value,
        caller: Option<&'a Module<'a>>,
        is_reached: bool,
    ) -> Self {
        let values = RefCell::new(vec![None; declarations.all.len()]);
        Self { shared, dirs: &code.dirs, declarations, given, caller, is_reached, values }
    }

    /// Returns the module's outputs. The backend is evaluated first, so that it is known even if a limit ends the
    /// evaluation.
    fn evaluate(&self, evaluator: &mut Evaluator<'_>) -> Value {
        if !evaluator.spend(self.declarations.all.len()) {
            return Value::Unknown;
        }
        self.declarations.others.iter().for_each(|block| self.other_block(block, evaluator));
        let mut outputs = Vec::new();
        for (position, ([kind, name, _], definitions)) in self.declarations.all.iter().enumerate() {
            let value = self.value_at(position, evaluator);
            match *kind {
                "output" => outputs.push((Rc::from(*name), value)),
                // A validation refers to its own variable, so it is evaluated after the variable.
                "variable" => (definitions.iter().filter_map(Definition::block))
                    .flat_map(|block| &block.body.blocks)
                    .for_each(|validation| _ = self.block(validation, Use::Mention, evaluator)),
                _ => {}
            }
        }
        Value::partial_map(outputs)
    }

    fn block(&self, block: &Block, usage: Use, evaluator: &mut Evaluator<'_>) -> Value {
        evaluate_block(&Definition::of(block), usage, Context::new(self), evaluator, |_, _| {})
    }

    fn other_block(&self, block: &Block, evaluator: &mut Evaluator<'_>) {
        if &*block.kind != "terraform" {
            self.block(block, Use::Argument, evaluator);
            return;
        }
        for inner in &block.body.blocks {
            let settings = self.block(inner, Use::Mention, evaluator);
            let kind = if &*inner.kind == "backend" { inner.label(0) } else { &inner.kind };
            if self.caller.is_none() && matches!(&*inner.kind, "backend" | "cloud") {
                self.shared.backend.replace(Some((kind.to_owned(), settings)));
            }
        }
    }

    fn value_of(&self, address: Address<'_>, evaluator: &mut Evaluator<'_>) -> Value {
        self.declarations.position(address).map_or(Value::Unknown, |position| self.value_at(position, evaluator))
    }

    fn value_at(&self, position: usize, evaluator: &mut Evaluator<'_>) -> Value {
        if let Some(value) = &self.values.borrow()[position] {
            return value.clone();
        }
        self.values.borrow_mut()[position] = Some(Value::Unknown);
        let (address, definitions) = &self.declarations.all[position];
        let had_an_unknown_path = matches!(evaluator.inputs.open, Some(OpenReason::UnknownPath(..)));
        let value = evaluator.declaration(self.is_reached, |evaluator| {
            evaluator.bounded(Context::new(self), |evaluator| {
                let mut values: Vec<_> = definitions.iter().map(|one| self.define(*address, one, evaluator)).collect();
                if values.len() == 1 { values.remove(0) } else { Value::any_of(values) }
            })
        });
        if !had_an_unknown_path && let Some(OpenReason::UnknownPath(_, declaration @ None)) = &mut evaluator.inputs.open
        {
            *declaration = Some(address.join(".").trim_end_matches('.').to_owned());
        }
        self.values.borrow_mut()[position] = Some(value.clone());
        value
    }

    fn define(
        &self,
        [kind, first, second]: Address<'_>,
        definition: &Definition<'_>,
        evaluator: &mut Evaluator<'_>,
    ) -> Value {
        let context = Context::new(self);
        match (kind, definition) {
            (_, Definition::Local(value)) => {
                let value = evaluator.evaluate(value, context);
                evaluator.record_paths(&value, Use::Mention, self);
                value
            }
            ("variable", _) => self.variable(first, definition, evaluator),
            ("module", _) => self.module_call(definition, evaluator),
            ("output", _) => evaluate_block(definition, Use::Mention, context, evaluator, |_, _| {}).field("value"),
            ("data", _) if first == "terraform_remote_state" => {
                evaluate_block(definition, Use::Mention, context, evaluator, |arguments, evaluator| {
                    if arguments.field("backend").known_text().as_deref() == Some("local") {
                        let config = arguments.field("config");
                        if let Some((_, path)) = config.known_fields().find(|(name, _)| &***name == "path") {
                            evaluator.record_paths(path, Use::Read, self);
                        }
                    }
                    if evaluator.is_reached() {
                        self.shared.remote_states.borrow_mut().extend(RemoteState::of(second, arguments));
                    }
                })
            }
            (kind @ ("data" | "resource"), _) if first == PARAMETER_TYPE => {
                evaluate_block(definition, Use::Argument, context, evaluator, |arguments, evaluator| {
                    let name = arguments.field("name").partial_text().filter(|name| !name.contains(UNKNOWN));
                    let mut parameters = self.shared.parameters.borrow_mut();
                    let names = if kind == "data" { &mut parameters.read } else { &mut parameters.written };
                    names.extend(name.filter(|_| evaluator.is_reached()).map(|name| name.to_string()));
                })
            }
            _ => evaluate_block(definition, Use::Argument, context, evaluator, |_, _| {}),
        }
    }

    fn variable(&self, name: &str, definition: &Definition<'_>, evaluator: &mut Evaluator<'_>) -> Value {
        let context = Context::new(self);
        let default = definition.attribute("default").map(|default| evaluator.evaluate(default, context));
        if let Some(default) = &default {
            evaluator.record_paths(default, Use::Value, self);
        }
        let takes_null = definition.attribute("nullable") != Some(&Expr::Bool(false));
        let value = match (self.given.field(name), default) {
            (Value::Error, None) => {
                self.shared.lacks_values.update(|lacks| lacks || self.caller.is_none());
                Value::Unknown
            }
            (Value::Error, Some(default)) => default,
            (given, Some(default)) if *given.decided() == Value::Null && !takes_null => default,
            (Value::Unknown, Some(default)) => Value::any_of([Value::Unknown, default]),
            (given, _) => given,
        };
        match definition.attribute("type") {
            // A `.tf.json` file has its types in strings.
            Some(Expr::Text(written)) => match parse_expression(written) {
                Some(constraint) => convert(value, &constraint, context, evaluator),
                None => value,
            },
            Some(constraint) => convert(value, constraint, context, evaluator),
            None => value,
        }
    }

    fn module_call(&self, call: &Definition<'_>, evaluator: &mut Evaluator<'_>) -> Value {
        for lifecycle in call.block().into_iter().flat_map(|block| &block.body.blocks) {
            self.block(lifecycle, Use::Mention, evaluator);
        }
        let source =
            call.attribute("source").map_or(Value::Unknown, |source| evaluator.evaluate(source, Context::new(self)));
        let outputs = source.possibilities().iter().enumerate().map(|(number, choice)| {
            evaluator.reached_if(number == 0 || !source.is_decided(), |evaluator| {
                let code = self.called_code(&choice.interpolated().replace('\\', "/"), evaluator);
                self.instances_of(call, code.as_ref(), evaluator)
            })
        });
        let mut outputs: Vec<_> = outputs.collect();
        if source.is_decided() { outputs.swap_remove(0) } else { Value::any_of(outputs) }
    }

    /// Returns `None` for a module whose code is not in the repository, and for a module that would call itself.
    fn called_code(&self, source: &str, evaluator: &mut Evaluator<'_>) -> Option<Code> {
        if !may_be_local(source) {
            self.shared.has_remote_modules.set(true);
            return None;
        }
        let mut dirs: Vec<_> = self.dirs.iter().filter_map(|dir| local_source(source, dir, self, evaluator)).collect();
        dirs.dedup();
        dirs.retain(|dir| evaluator.files.entry(dir) != Entry::Missing);
        let code = (!dirs.is_empty()).then(|| Code::in_dirs(&dirs, evaluator))?;
        let mut callers = std::iter::successors(Some(self), |module| module.caller);
        callers.all(|module| module.dirs != code.dirs).then_some(code)
    }

    fn instances_of(&self, call: &Definition<'_>, code: Option<&Code>, evaluator: &mut Evaluator<'_>) -> Value {
        let declarations = Declarations::of(code.map_or(&[], |code| &code.documents));
        let usage = if code.is_some() { Use::Value } else { Use::Argument };
        for_each_instance(call, MAX_MODULE_INSTANCES, Context::new(self), evaluator, |context, evaluator| {
            let given =
                arguments(call).filter(|(name, _)| !matches!(&**name, "source" | "version")).map(|(name, value)| {
                    let value = evaluator.evaluate(value, context);
                    evaluator.record_paths(&value, use_of(name, &value, usage), self);
                    (name.clone(), if value == Value::Error { Value::Unknown } else { value })
                });
            let given = Value::map(given.collect::<Vec<_>>());
            let Some(code) = code else { return Value::Unknown };
            Module::new(self.shared, code, &declarations, &given, Some(self), evaluator.is_reached())
                .evaluate(evaluator)
        })
    }
}

impl Scope for Module<'_> {
    fn place(&self) -> &RepoPath {
        &self.dirs[0]
    }

    fn dirs(&self) -> &[RepoPath] {
        &self.shared.dirs
    }

    fn reference(&self, evaluator: &mut Evaluator<'_>, names: &[&str]) -> (Value, usize) {
        if let ["data", "terraform_remote_state", name, rest @ ..] = names {
            let output = if let ["outputs", output, ..] = rest { Some(*output) } else { None };
            self.shared.outputs_read.borrow_mut().entry((*name).to_owned()).or_default().insert(output);
        }
        match *names {
            ["path", "module", ..] => (Value::text(self.dirs[0].relative_to(&self.shared.dirs[0])), 2),
            ["path", "root", ..] => (Value::text("."), 2),
            ["path", "cwd", ..] => (Value::text(absolute(&self.shared.dirs[0])), 2),
            ["terraform" | "tofu", "workspace", ..] => (self.shared.workspace(), 2),
            ["var", name, ..] => (self.value_of(["variable", name, ""], evaluator), 2),
            [kind @ ("local" | "module"), name, ..] => (self.value_of([kind, name, ""], evaluator), 2),
            [kind @ ("data" | "ephemeral" | "resource"), first, name, ..] => {
                (self.value_of([kind, first, name], evaluator), 3)
            }
            [first, name, ..] => (self.value_of(["resource", first, name], evaluator), 2),
            _ => (Value::Unknown, 1),
        }
    }
}

/// Applies a variable's type as far as it changes values: it makes numbers and sets, and fills in optional attributes.
fn convert(value: Value, constraint: &Expr, context: Context<'_>, evaluator: &mut Evaluator<'_>) -> Value {
    if let (Some("number"), Some(number)) = (constraint.as_variable(), value.as_number()) {
        return Value::Number(number);
    }
    let Expr::Call(constraint) = constraint else { return value };
    let (Some(inner), true) = (constraint.args.first(), evaluator.spend(1)) else { return value };
    if !value.is_decided() {
        // One of the choices may lack an attribute that the type would fill in.
        evaluator.record_paths(&value, Use::Value, context.scope);
        return Value::Unknown;
    }
    match (&*constraint.name, inner, value.items(), value.fields()) {
        ("optional", ..) => {
            let default = constraint.args.get(1).map_or(Value::Null, |default| evaluator.evaluate(default, context));
            evaluator.record_paths(&default, Use::Value, context.scope);
            convert(
                if matches!(value.decided(), Value::Null | Value::Error) { default } else { value },
                inner,
                context,
                evaluator,
            )
        }
        ("list", _, Some(items), _) => {
            Value::list(items.iter().map(|item| convert(item.clone(), inner, context, evaluator)))
        }
        ("set", _, Some(items), _) => {
            Value::set(items.iter().map(|item| convert(item.clone(), inner, context, evaluator)))
        }
        ("map", _, _, Some(fields)) => Value::map(
            fields.iter().map(|(name, field)| (name.clone(), convert(field.clone(), inner, context, evaluator))),
        ),
        ("object", Expr::Object(attributes), _, Some(_)) => {
            Value::map(attributes.iter().filter_map(|(name, constraint)| {
                let name = name.as_text()?;
                Some((name.into(), convert(value.field(name), constraint, context, evaluator)))
            }))
        }
        _ => value,
    }
}
