//! What one file says about modules, files, states and values.

use hcl::edit::structure::{Block, Body};

use super::{
    json, named_paths,
    named_paths::NamedPath,
    term::{Term, Terms, terms},
};
use crate::domain::version::Constraint;

#[derive(Default)]
pub struct Facts {
    /// Each `source` that starts with `./` or `../`.
    pub local_modules: Vec<String>,
    pub named: Vec<NamedPath>,
    pub required_versions: Vec<Constraint>,
    pub declarations: Declarations,
    /// Attributes outside any block, which is all that a `.tfvars` or backend file has.
    pub values: Terms,
}

/// What decides the states that a module writes and reads.
#[derive(Clone, Default)]
pub struct Declarations {
    /// Its kind, and its settings.
    pub backend: Option<(String, Terms)>,
    /// The name and arguments of each `terraform_remote_state`.
    pub remote_states: Vec<(String, Terms)>,
    /// Such a name, and an output that is read from it.
    pub outputs_read: Vec<(String, String)>,
    pub defaults: Terms,
    pub locals: Terms,
}

impl Declarations {
    pub fn absorb(&mut self, later: Self) {
        self.backend = later.backend.or(self.backend.take());
        self.remote_states.extend(later.remote_states);
        self.outputs_read.extend(later.outputs_read);
        self.defaults.extend(later.defaults);
        self.locals.extend(later.locals);
    }
}

impl Facts {
    pub fn of_hcl(text: &str) -> Self {
        hcl::edit::parser::parse_body(text)
            .map_or_else(|_| Self::of_broken(text), |body| Self::of(&body))
            .with_outputs_in(text)
    }

    pub fn of_json(text: &str) -> Self {
        json::to_body(text).map(|body| Self::of(&body)).unwrap_or_default().with_outputs_in(text)
    }

    /// Only for a hint, so the text will do.
    fn with_outputs_in(mut self, text: &str) -> Self {
        let name = |text: &str| {
            text.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).next().unwrap_or_default().to_owned()
        };
        let read = |rest: &str| {
            let (source, output) = rest.lines().next()?.split_once(".outputs")?;
            Some((name(source), name(output.trim_start_matches(['.', '[', '"', '\\']))))
        };
        self.declarations.outputs_read = text.split("data.terraform_remote_state.").skip(1).filter_map(read).collect();
        self
    }

    fn of(body: &Body) -> Self {
        let sources =
            body.get_blocks("module").filter_map(|module| module.body.get_attribute("source")?.value.as_str());
        let default = |variable: &Block| {
            Some((
                variable.labels.first()?.as_str().to_owned(),
                Term::of(&variable.body.get_attribute("default")?.value),
            ))
        };
        let remote_states = body.get_blocks("data").filter(|data| data.has_labels(&["terraform_remote_state"]));
        Self {
            local_modules: local(sources),
            named: named_paths::find(body),
            required_versions: body.get_blocks("terraform").filter_map(required_version).collect(),
            declarations: Declarations {
                backend: body.get_blocks("terraform").flat_map(|block| block.body.blocks()).filter_map(backend).last(),
                remote_states: remote_states
                    .filter_map(|data| Some((data.labels.get(1)?.as_str().to_owned(), terms(&data.body))))
                    .collect(),
                outputs_read: Vec::new(),
                defaults: body.get_blocks("variable").filter_map(default).collect(),
                locals: body.get_blocks("locals").flat_map(|locals| terms(&locals.body)).collect(),
            },
            values: body.attributes().map(|value| (value.key.as_str().to_owned(), Term::of(&value.value))).collect(),
        }
    }

    /// A file that does not parse still shows its modules, so that a change to one gets its root a plan, and the
    /// engine can say what is wrong.
    fn of_broken(text: &str) -> Self {
        let sources = text.lines().filter_map(|line| line.trim_start().strip_prefix("source")?.split('"').nth(1));
        Self { local_modules: local(sources), ..Self::default() }
    }
}

fn local<'a>(sources: impl Iterator<Item = &'a str>) -> Vec<String> {
    let sources = sources.map(|source| source.replace('\\', "/"));
    sources.filter(|source| matches!(source.split('/').next(), Some("." | ".."))).collect()
}

fn backend(block: &Block) -> Option<(String, Terms)> {
    let kind = match block.ident.as_str() {
        "backend" => block.labels.first()?.as_str(),
        "cloud" => "cloud",
        _ => return None,
    };
    Some((kind.to_owned(), terms(&block.body)))
}

fn required_version(terraform: &Block) -> Option<Constraint> {
    terraform.body.get_attribute("required_version")?.value.as_str()?.parse().ok()
}
