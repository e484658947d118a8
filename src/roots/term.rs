//! The little of the language that it takes to work out a backend's settings: text, and references to variables and
//! locals. Anything else is unknown.

use std::collections::BTreeMap;

use hcl::edit::{
    expr::{Expression, FuncCall, ObjectKey, Traversal, TraversalOperator},
    structure::Body,
    template::{Element, StringTemplate},
};

use crate::domain::{root::Workspace, state::Setting};

/// Bounds the work on one value, and so ends a reference to itself.
const STEPS: usize = 200;
const LONGEST: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    Text(String),
    Joined(Vec<Term>),
    /// As in `local.state.bucket`.
    Reference(Vec<String>),
    /// As in `read_terragrunt_config("env.hcl").locals`.
    Fields(Box<Term>, Vec<String>),
    Call(String, Vec<Term>),
    List(Vec<Term>),
    Map(Terms),
    Unknown,
}

pub type Terms = BTreeMap<String, Term>;

impl Term {
    pub fn of(expression: &Expression) -> Self {
        let field = |key: &ObjectKey| match key {
            ObjectKey::Ident(name) => Some(name.as_str().to_owned()),
            ObjectKey::Expression(name) => name.as_str().map(str::to_owned),
        };
        match expression {
            Expression::String(text) => Self::Text(text.to_string()),
            Expression::Bool(flag) => Self::Text(flag.value().to_string()),
            Expression::Number(number) => Self::Text(number.value().to_string()),
            Expression::Parenthesis(inner) => Self::of(inner.inner()),
            Expression::StringTemplate(template) => Self::of_template(template),
            Expression::Object(fields) => Self::Map(
                fields.iter().filter_map(|(key, value)| Some((field(key)?, Self::of(value.expr())))).collect(),
            ),
            Expression::Traversal(traversal) => Self::of_traversal(traversal).unwrap_or(Self::Unknown),
            Expression::FuncCall(call) => Self::of_call(call),
            Expression::Array(items) => Self::List(items.iter().map(Self::of).collect()),
            _ => Self::Unknown,
        }
    }

    pub fn is_literal(&self) -> bool {
        match self {
            Self::Text(_) => true,
            Self::Joined(parts) | Self::List(parts) => parts.iter().all(Self::is_literal),
            Self::Map(fields) => fields.values().all(Self::is_literal),
            Self::Reference(_) | Self::Fields(..) | Self::Call(..) | Self::Unknown => false,
        }
    }

    pub fn of_template(template: &StringTemplate) -> Self {
        let part = |element: &Element| match element {
            Element::Literal(text) => Self::Text(text.to_string()),
            Element::Interpolation(inner) => Self::of(&inner.expr),
            Element::Directive(_) => Self::Unknown,
        };
        Self::Joined(template.iter().map(part).collect())
    }

    pub fn of_call(call: &FuncCall) -> Self {
        Self::Call(call.name.name.as_str().to_owned(), call.args.iter().map(Self::of).collect())
    }

    fn of_traversal(traversal: &Traversal) -> Option<Self> {
        let fields: Vec<_> = fields(traversal).collect::<Option<_>>()?;
        Some(match traversal.expr.as_variable() {
            Some(name) => Self::Reference([vec![name.as_str().to_owned()], fields].concat()),
            None => Self::Fields(Self::of(&traversal.expr).into(), fields),
        })
    }
}

/// `None` for one that is computed.
pub fn fields(traversal: &Traversal) -> impl Iterator<Item = Option<String>> {
    traversal.operators.iter().map(|step| match step.value() {
        TraversalOperator::GetAttr(name) => Some(name.as_str().to_owned()),
        TraversalOperator::Index(key) => key.as_str().map(str::to_owned),
        _ => None,
    })
}

/// A body's attributes, and its unlabelled blocks as maps.
pub fn terms(body: &Body) -> Terms {
    let blocks = body
        .blocks()
        .filter(|block| !block.is_labeled())
        .map(|block| (block.ident.as_str(), Term::Map(terms(&block.body))));
    let attributes = body.attributes().map(|attribute| (attribute.key.as_str(), Term::of(&attribute.value)));
    blocks.chain(attributes).map(|(name, term)| (name.to_owned(), term)).collect()
}

pub struct Scope<'a> {
    /// The first that has a name gives its value.
    pub variables: Vec<&'a Terms>,
    pub locals: &'a Terms,
    pub workspace: &'a Workspace,
}

impl<'a> Scope<'a> {
    pub fn text(&self, term: &'a Term) -> Option<String> {
        self.evaluate(term, &mut { STEPS })
    }

    /// A map's values under dotted names. `None` if it is not known to be a map.
    pub fn settings(&self, term: &'a Term) -> Option<BTreeMap<String, Setting>> {
        let Term::Map(fields) = self.resolve(term, &mut { STEPS })? else { return None };
        Some(self.flatten(fields))
    }

    pub fn flatten(&self, fields: &'a Terms) -> BTreeMap<String, Setting> {
        let setting = |term| self.text(term).map_or(Setting::Computed, Setting::Text);
        let dotted = fields.iter().flat_map(|(name, term)| match term {
            Term::Map(inner) => inner.iter().map(|(field, term)| (format!("{name}.{field}"), term)).collect(),
            _ => vec![(name.clone(), term)],
        });
        dotted.map(|(name, term)| (name, setting(term))).collect()
    }

    fn evaluate(&self, term: &'a Term, steps: &mut usize) -> Option<String> {
        let text = match self.resolve(term, steps)? {
            Term::Text(text) => text.clone(),
            Term::Joined(parts) => parts.iter().map(|part| self.evaluate(part, steps)).collect::<Option<_>>()?,
            Term::Reference(path) if path == &["terraform", "workspace"] => self.workspace.to_string(),
            _ => return None,
        };
        (text.len() <= LONGEST).then_some(text)
    }

    /// Follows references to variables and locals.
    fn resolve(&self, term: &'a Term, steps: &mut usize) -> Option<&'a Term> {
        *steps = steps.checked_sub(1)?;
        let Term::Reference(path) = term else { return Some(term) };
        let (start, fields) = match &path[..] {
            [kind, name, fields @ ..] if kind == "var" => {
                (self.variables.iter().find_map(|values| values.get(name))?, fields)
            }
            [kind, name, fields @ ..] if kind == "local" => (self.locals.get(name)?, fields),
            _ => return Some(term),
        };
        fields.iter().try_fold(self.resolve(start, steps)?, |found, field| match found {
            Term::Map(inner) => self.resolve(inner.get(field)?, steps),
            _ => None,
        })
    }
}
