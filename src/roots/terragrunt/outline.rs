//! What one of Terragrunt's files says, before any of it is worked out.

use std::collections::BTreeSet;

use hcl::edit::{
    expr::{FuncCall, Traversal},
    structure::Body,
    template::StringTemplate,
    visit::{Visit, visit_func_call, visit_string_template, visit_traversal},
};

use crate::roots::term::{Term, Terms, fields, terms};

/// Functions whose first argument is a path, beside those that start with `file`.
const READERS: [&str; 5] =
    ["read_terragrunt_config", "read_tfvars_file", "templatefile", "sops_decrypt_file", "mark_as_read"];

pub struct Outline {
    /// The file as a map, in which each `include` and `dependency` is under its label.
    pub config: Term,
    /// Whatever may name a file.
    pub mentions: Vec<Term>,
    /// The starts of its references to dependencies, as in `vpc.outputs.id`.
    references: BTreeSet<Vec<String>>,
}

impl Outline {
    /// A file that does not parse says nothing here, and Terragrunt will say what is wrong.
    pub fn of(text: &str) -> Self {
        let body = hcl::edit::parser::parse_body(text).unwrap_or_default();
        let mut config = terms(&body);
        config.extend(["include", "dependency"].map(|kind| (kind.to_owned(), by_label(&body, kind))));
        let mut outline = Self { config: Term::Map(config), mentions: Vec::new(), references: BTreeSet::new() };
        outline.visit_body(&body);
        outline
    }

    pub fn may_use(&self, dependency: &str, output: &str) -> bool {
        let leads_there =
            |path: &Vec<String>| path.iter().zip([dependency, "outputs", output]).all(|(one, other)| one == other);
        self.references.iter().any(leads_there)
    }

    pub fn outputs_named(&self, dependency: &str) -> impl Iterator<Item = &String> {
        self.references.iter().filter_map(move |path| path.get(2).filter(|_| path[0] == dependency))
    }
}

fn by_label(body: &Body, kind: &str) -> Term {
    let blocks = body.get_blocks(kind).map(|block| (block.labels.first().map_or("", |label| label.as_str()), block));
    Term::Map(blocks.map(|(label, block)| (label.to_owned(), Term::Map(terms(&block.body)))).collect::<Terms>())
}

impl Visit for Outline {
    fn visit_func_call(&mut self, call: &FuncCall) {
        match call.name.name.as_str() {
            "find_in_parent_folders" => self.mentions.push(Term::of_call(call)),
            name if name.starts_with("file") || READERS.contains(&name) => {
                self.mentions.extend(call.args.get(0).map(Term::of))
            }
            _ => {}
        }
        visit_func_call(self, call);
    }

    fn visit_string_template(&mut self, template: &StringTemplate) {
        self.mentions.push(Term::of_template(template));
        visit_string_template(self, template);
    }

    fn visit_traversal(&mut self, traversal: &Traversal) {
        if traversal.expr.as_variable().is_some_and(|name| name.as_str() == "dependency") {
            self.references.insert(fields(traversal).map_while(|field| field).take(3).collect());
        }
        visit_traversal(self, traversal);
    }
}
