//! What one file says about modules, files, states and values.

use std::sync::Arc;

use hcl::edit::structure::{Block, Body};

use super::{
    json, named_paths,
    named_paths::NamedPath,
    term::{Term, Terms, terms},
};
use crate::domain::version::Constraint;

#[derive(Default, PartialEq)]
pub struct Facts {
    /// Each `source` that starts with `./` or `../`.
    pub local_modules: Vec<String>,
    pub named: Vec<NamedPath>,
    pub required_versions: Vec<Constraint>,
    pub declarations: Declarations,
}

/// What decides the states that a module writes and reads, and how far it reaches.
#[derive(Clone, Default, PartialEq)]
pub struct Declarations {
    /// Its kind, and its settings.
    pub backend: Option<Arc<(String, Terms)>>,
    /// The name and arguments of each `terraform_remote_state`.
    pub remote_states: Vec<(String, Terms)>,
    /// Such a name, and an output that is read from it.
    pub outputs_read: Vec<(String, String)>,
    pub straying: Straying,
}

/// When code may read files that it does not name.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Straying {
    #[default]
    Never,
    InAnApply,
    Always,
}

/// These are most of a file's size, and are read only where a state depends on them.
#[derive(Clone, Default)]
pub struct Values {
    pub defaults: Terms,
    pub locals: Terms,
    /// Attributes outside any block, which is all that a `.tfvars` or backend file has.
    pub given: Terms,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Syntax {
    Native,
    Json,
}

impl Syntax {
    fn parse(self, text: &str) -> Option<Body> {
        match self {
            Self::Native => hcl::edit::parser::parse_body(text).ok(),
            Self::Json => json::to_body(text),
        }
    }
}

impl Declarations {
    pub fn absorb(&mut self, later: Self) {
        self.backend = later.backend.or(self.backend.take());
        self.remote_states.extend(later.remote_states);
        self.outputs_read.extend(later.outputs_read);
        self.straying = self.straying.max(later.straying);
    }

    pub fn need_values(&self) -> bool {
        let settings = self.backend.as_deref().into_iter().chain(&self.remote_states);
        settings.flat_map(|(_, settings)| settings.values()).any(|term| !term.is_literal())
    }
}

impl Values {
    pub fn read(text: &str, syntax: Syntax) -> Self {
        let body = syntax.parse(text).unwrap_or_default();
        let default = |variable: &Block| {
            Some((
                variable.labels.first()?.as_str().to_owned(),
                Term::of(&variable.body.get_attribute("default")?.value),
            ))
        };
        Self {
            defaults: body.get_blocks("variable").filter_map(default).collect(),
            locals: body.get_blocks("locals").flat_map(|locals| terms(&locals.body)).collect(),
            given: body.attributes().map(|value| (value.key.as_str().to_owned(), Term::of(&value.value))).collect(),
        }
    }
}

impl Facts {
    pub fn read(text: &str, syntax: Syntax) -> Self {
        syntax
            .parse(text)
            .map_or_else(|| Self::of_broken(text), |body| Self::of(&body))
            .with_outputs_in(text)
            .with_signs_in(text)
    }

    /// By the text, so that a doubtful word counts wherever it stands.
    fn with_signs_in(mut self, text: &str) -> Self {
        let steps_up = |text: &str| text.replace("...", "").matches("..").count();
        let explained = self.local_modules.iter().map(String::as_str).chain(self.named.iter().map(NamedPath::as_str));
        let is_doubtful =
            ["\"external\"", " external ", "path.cwd", "abspath", "dirname"].iter().any(|word| text.contains(word));
        let straying = match text.contains("provisioner") {
            _ if is_doubtful || steps_up(text) > explained.map(steps_up).sum() => Straying::Always,
            true => Straying::InAnApply,
            false => Straying::Never,
        };
        self.declarations.straying = self.declarations.straying.max(straying);
        self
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
        let local_modules = local(sources);
        // The code of a module from elsewhere is not here to be read.
        let are_all_local = local_modules.len() == body.get_blocks("module").count();
        let remote_states = body.get_blocks("data").filter(|data| data.has_labels(&["terraform_remote_state"]));
        Self {
            local_modules,
            named: named_paths::find(body),
            required_versions: body.get_blocks("terraform").filter_map(required_version).collect(),
            declarations: Declarations {
                backend: body
                    .get_blocks("terraform")
                    .flat_map(|block| block.body.blocks())
                    .filter_map(backend)
                    .last()
                    .map(Arc::new),
                remote_states: remote_states
                    .filter_map(|data| Some((data.labels.get(1)?.as_str().to_owned(), terms(&data.body))))
                    .collect(),
                outputs_read: Vec::new(),
                straying: if are_all_local { Straying::Never } else { Straying::Always },
            },
        }
    }

    /// A file that does not parse still shows its modules, so that a change to one gets its root a plan, and the
    /// engine can say what is wrong.
    pub fn of_broken(text: &str) -> Self {
        let sources = text.lines().filter_map(|line| line.trim_start().strip_prefix("source")?.split('"').nth(1));
        let declarations = Declarations { straying: Straying::Always, ..Declarations::default() };
        Self { local_modules: local(sources), declarations, ..Self::default() }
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
