//! The module or Terragrunt file that is being written, with what its expressions need it to declare.

use std::cell::RefCell;

use serde_json::{Map, Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// The module of a root that Terragrunt does not run.
    Root,
    /// A module that another calls, or that a unit has as its source.
    Module,
    /// The file of a unit. Only such a file can include others.
    Unit,
    /// A stack, or a file that a unit includes or reads.
    Settings,
}

/// Names, each with an expression.
pub type Attributes = RefCell<Vec<(String, String)>>;

pub struct Scope<'a> {
    pub kind: Kind,
    pub dir: String,
    /// The module, unit or stack that gives this scope its values.
    pub caller: Option<&'a Scope<'a>>,
    /// The arguments that the caller must pass, as expressions in the caller's scope.
    pub arguments: Attributes,
    pub locals: Attributes,
    /// The label and the path of each `include`.
    pub includes: Attributes,
    pub blocks: RefCell<String>,
}

impl<'a> Scope<'a> {
    pub fn new(kind: Kind, dir: &str, caller: Option<&'a Scope<'a>>) -> Self {
        let (arguments, locals, includes, blocks) = Default::default();
        Self { kind, dir: dir.to_owned(), caller, arguments, locals, includes, blocks }
    }

    pub fn is_terragrunt(&self) -> bool {
        matches!(self.kind, Kind::Unit | Kind::Settings)
    }

    /// At the top of the repository, `find_in_parent_folders` finds nothing.
    pub fn is_at_the_top(&self) -> bool {
        self.dir == "."
    }

    pub fn add_block(&self, header: &str, body: &str) {
        self.blocks.borrow_mut().push_str(&block(header, body));
    }

    /// Returns a reference to the new local.
    pub fn add_local(&self, name: &str, value: String) -> String {
        self.locals.borrow_mut().push((name.to_owned(), value));
        format!("local.{name}")
    }

    pub fn code(&self) -> String {
        let include =
            |(label, path): &_| block(&format!("include \"{label}\""), &format!("path = {path}\nexpose = true"));
        let includes: String = self.includes.borrow().iter().map(include).collect();
        includes + &block("locals", &lines(&self.locals)) + &self.blocks.borrow()
    }

    /// The unit's file in JSON syntax, for a unit that has no other blocks.
    pub fn unit_as_json(&self, source: &str, inputs: &Attributes) -> String {
        let object = |attributes: &Attributes, value: fn(&str) -> Value| -> Map<_, _> {
            attributes.borrow().iter().map(|(name, expression)| (name.clone(), value(expression))).collect()
        };
        let unit = json!({
            "include": object(&self.includes, |path| json!({ "path": in_json(path), "expose": true })),
            "locals": object(&self.locals, in_json),
            "terraform": { "source": in_json(source) },
            "inputs": object(inputs, in_json),
        });
        format!("{unit:#}")
    }
}

pub fn block(header: &str, body: &str) -> String {
    format!("{header} {{\n{}\n}}\n", body.trim_end())
}

pub fn lines(attributes: &Attributes) -> String {
    attributes.borrow().iter().map(|(name, value)| format!("{name} = {value}\n")).collect()
}

/// An expression as HCL's JSON syntax writes it.
pub fn in_json(expression: &str) -> Value {
    json!(format!("${{{expression}}}"))
}

/// The relative path from the directory `dir` to `path`, both of which start at the top of the repository.
pub fn relative(dir: &str, path: &str) -> String {
    match path.strip_prefix(&format!("{dir}/")) {
        Some(below) => format!("./{below}"),
        None => "../".repeat(dir.split('/').count()) + path,
    }
}
