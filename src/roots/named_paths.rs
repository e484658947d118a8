//! The paths that code spells out: `file("x")`, and any text that starts with `${path.module}/`.

use hcl::edit::{
    expr::{Expression, FuncCall, TraversalOperator},
    structure::Body,
    template::{Element, StringTemplate},
    visit::{Visit, visit_func_call, visit_string_template},
};

use crate::domain::path::RepoPath;

/// A file, or a folder of which any file may be read.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedPath {
    from: Anchor,
    path: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Anchor {
    Module,
    Root,
}

impl NamedPath {
    pub fn as_str(&self) -> &str {
        &self.path
    }

    pub fn resolve(&self, module: &RepoPath, root: &RepoPath) -> Option<RepoPath> {
        let from = if self.from == Anchor::Module { module } else { root };
        // A module's own folder adds nothing but the other roots below it.
        from.join(&self.path).filter(|path| path != from)
    }
}

pub fn find(body: &Body) -> Vec<NamedPath> {
    let mut finder = Finder(Vec::new());
    finder.visit_body(body);
    finder.0
}

struct Finder(Vec<NamedPath>);

impl Visit for Finder {
    fn visit_func_call(&mut self, call: &FuncCall) {
        let name = call.name.name.as_str();
        if name.starts_with("file") || name == "templatefile" {
            let path = match call.args.get(0) {
                Some(Expression::String(path)) => Some(path.to_string()),
                Some(Expression::StringTemplate(template)) => literal_start(template.iter()),
                _ => None,
            };
            self.0.extend(path.map(|path| NamedPath { from: Anchor::Root, path }));
            if name == "fileset" {
                self.0.extend(fileset_folder(call));
            }
        }
        visit_func_call(self, call);
    }

    fn visit_string_template(&mut self, template: &StringTemplate) {
        let mut elements = template.iter();
        if let Some(Element::Interpolation(first)) = elements.next()
            && let Some(from) = anchor(&first.expr)
            && let Some(path) = literal_start(elements)
        {
            self.0.push(NamedPath { from, path: path.trim_start_matches('/').to_owned() });
        }
        visit_string_template(self, template);
    }
}

/// The whole text if it is literal, and otherwise the folder that comes before its first computed part.
fn literal_start<'a>(mut elements: impl Iterator<Item = &'a Element>) -> Option<String> {
    let text = elements.next()?.as_literal()?.as_str();
    match elements.next() {
        None => Some(text.to_owned()),
        Some(_) => text.rsplit_once('/').map(|(folder, _)| folder.to_owned()),
    }
}

/// The folder of `fileset(path.module, "../policies/*.json")`.
fn fileset_folder(call: &FuncCall) -> Option<NamedPath> {
    let pattern = call.args.get(1)?.as_str()?;
    let (folder, _) = pattern.split(['*', '?', '[', '{']).next()?.rsplit_once('/')?;
    Some(NamedPath { from: anchor(call.args.get(0)?)?, path: folder.to_owned() })
}

fn anchor(expression: &Expression) -> Option<Anchor> {
    let traversal = expression
        .as_traversal()
        .filter(|found| found.expr.as_variable().is_some_and(|name| name.as_str() == "path"))?;
    match traversal.operators.first()?.value() {
        TraversalOperator::GetAttr(name) if name.as_str() == "module" => Some(Anchor::Module),
        TraversalOperator::GetAttr(_) => Some(Anchor::Root),
        _ => None,
    }
}
