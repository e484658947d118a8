//! Parses HCL, in its native syntax and as JSON.
//!
//! The parser is our own because it must accept all that the engines and Terragrunt accept, in little memory. It also
//! accepts some things that they refuse, since validating the code is their job.

mod expression;
pub mod json;
mod parser;
mod template;

use std::rc::Rc;

pub use self::{
    parser::{parse, parse_expression},
    template::parse_template,
};

/// One parsed file.
#[derive(Debug, Default, PartialEq)]
pub struct Document {
    pub body: Body,
    /// False if a part of the file could not be read. The body then has the other parts.
    pub is_complete: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Body {
    pub attributes: Box<[(Rc<str>, Expr)]>,
    pub blocks: Box<[Block]>,
}

#[derive(Debug, PartialEq)]
pub struct Block {
    pub kind: Rc<str>,
    pub labels: Box<[Rc<str>]>,
    pub body: Body,
}

#[derive(Debug, PartialEq)]
pub enum Expr {
    Null,
    Bool(bool),
    Number(f64),
    Text(Rc<str>),
    /// The parts of a string with interpolations. A directive is a condition, or a loop that is joined.
    Template(Box<[Expr]>),
    List(Box<[Expr]>),
    /// Keys with their values. A key may come twice, and then the later value wins.
    Object(Box<[(Expr, Expr)]>),
    Variable(Rc<str>),
    Traversal(Box<Traversal>),
    Call(Box<Call>),
    Not(Box<Expr>),
    Operations(Box<Operations>),
    Conditional(Box<Conditional>),
    For(Box<For>),
}

/// A value followed by attributes and indexes, as in `local.teams[0].name`.
#[derive(Debug, PartialEq)]
pub struct Traversal {
    pub start: Expr,
    pub steps: Box<[Step]>,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    /// An attribute's name, or an index.
    Key(Expr),
    /// `[*]`, which applies all later steps to each item.
    Splat,
}

#[derive(Debug, PartialEq)]
pub struct Call {
    pub name: Rc<str>,
    pub args: Box<[Expr]>,
    /// True if `...` follows the last argument.
    pub expands_last: bool,
}

/// Operators of one precedence, applied from the left. They form a list so that a long sum makes no deep tree.
#[derive(Debug, PartialEq)]
pub struct Operations {
    pub first: Expr,
    pub rest: Box<[(Operator, Expr)]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Debug, PartialEq)]
pub struct Conditional {
    pub condition: Expr,
    pub then: Expr,
    pub otherwise: Expr,
}

#[derive(Debug, PartialEq)]
pub struct For {
    pub key_name: Option<Rc<str>>,
    pub value_name: Rc<str>,
    pub collection: Expr,
    pub output: ForOutput,
    pub condition: Option<Expr>,
}

#[derive(Debug, PartialEq)]
pub enum ForOutput {
    List(Expr),
    /// With `groups`, written `...`, each key gets the list of its values.
    Object {
        key: Expr,
        value: Expr,
        groups: bool,
    },
}

/// A file's text as the engines read it.
pub fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

impl Body {
    pub fn attribute(&self, name: &str) -> Option<&Expr> {
        self.attributes.iter().rfind(|(own, _)| &**own == name).map(|(_, value)| value)
    }

    pub fn blocks_of<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Block> {
        self.blocks.iter().filter(move |block| &*block.kind == kind)
    }
}

impl Block {
    /// The label at `index`, or an empty string if there is none.
    pub fn label(&self, index: usize) -> &str {
        self.labels.get(index).map_or("", |label| label)
    }
}

impl Expr {
    /// The text of a string without interpolations.
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The expression itself, and every expression in it at any depth.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            pending.extend(next.children());
            Some(next)
        })
    }

    pub fn children(&self) -> Vec<&Self> {
        match self {
            Self::Null | Self::Bool(_) | Self::Number(_) | Self::Text(_) | Self::Variable(_) => Vec::new(),
            Self::Template(items) | Self::List(items) => items.iter().collect(),
            Self::Object(fields) => fields.iter().flat_map(|(key, value)| [key, value]).collect(),
            Self::Traversal(traversal) => {
                [&traversal.start].into_iter().chain(traversal.steps.iter().filter_map(Step::key)).collect()
            }
            Self::Call(call) => call.args.iter().collect(),
            Self::Not(operand) => vec![operand],
            Self::Operations(all) => [&all.first].into_iter().chain(all.rest.iter().map(|(_, next)| next)).collect(),
            Self::Conditional(choice) => vec![&choice.condition, &choice.then, &choice.otherwise],
            Self::For(each) => {
                let output = match &each.output {
                    ForOutput::List(item) => vec![item],
                    ForOutput::Object { key, value, .. } => vec![key, value],
                };
                output.into_iter().chain([&each.collection]).chain(&each.condition).collect()
            }
        }
    }

    /// The name of a bare variable.
    pub fn as_variable(&self) -> Option<&str> {
        if let Self::Variable(name) = self { Some(name) } else { None }
    }
}

impl Traversal {
    /// The names that the traversal starts with, as far as they are written out: `["var", "a"]` for `var.a[each.key]`.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let steps = self.steps.iter().map(|step| step.key()?.as_text());
        std::iter::once(self.start.as_variable()).chain(steps).map_while(|name| name)
    }
}

impl Step {
    pub fn key(&self) -> Option<&Expr> {
        if let Self::Key(key) = self { Some(key) } else { None }
    }
}

#[cfg(test)]
mod tests;
