//! What one file of Terraform code says about modules, files and its backend.

use std::collections::BTreeMap;

use hcl::edit::{
    expr::Expression,
    structure::{Block, Body},
};

use super::{json, named_paths, named_paths::NamedPath};
use crate::domain::state::{Backend, Setting};

/// A file that does not parse has no facts. The engine will tell its author why.
#[derive(Default)]
pub struct Facts {
    pub backend: Option<Backend>,
    /// Each `source` that starts with `./` or `../`.
    pub local_modules: Vec<String>,
    pub named: Vec<NamedPath>,
}

impl Facts {
    pub fn of_hcl(text: &str) -> Self {
        hcl::edit::parser::parse_body(&text.replace("\r\n", "\n")).map(|body| Self::of(&body)).unwrap_or_default()
    }

    pub fn of_json(text: &str) -> Self {
        json::to_body(text).map(|body| Self::of(&body)).unwrap_or_default()
    }

    fn of(body: &Body) -> Self {
        let sources =
            body.get_blocks("module").filter_map(|module| module.body.get_attribute("source")?.value.as_str());
        let sources = sources.map(|source| source.replace('\\', "/"));
        Self {
            backend: body.get_blocks("terraform").flat_map(|block| block.body.blocks()).filter_map(backend).last(),
            local_modules: sources.filter(|source| matches!(source.split('/').next(), Some("." | ".."))).collect(),
            named: named_paths::find(body),
        }
    }
}

fn backend(block: &Block) -> Option<Backend> {
    let kind = match block.ident.as_str() {
        "backend" => block.labels.first()?.as_str(),
        "cloud" => "cloud",
        _ => return None,
    };
    let mut settings = BTreeMap::new();
    let nested = block.body.blocks().map(|inner| (format!("{}.", inner.ident.as_str()), &inner.body));
    for (prefix, body) in nested.chain([(String::new(), &block.body)]) {
        settings
            .extend(body.attributes().map(|found| (format!("{prefix}{}", found.key.as_str()), setting(&found.value))));
    }
    Some(Backend { kind: kind.to_owned(), settings })
}

fn setting(value: &Expression) -> Setting {
    match value {
        Expression::String(text) => Setting::Text(text.to_string()),
        Expression::Bool(flag) => Setting::Text(flag.value().to_string()),
        Expression::Number(number) => Setting::Text(number.value().to_string()),
        _ => Setting::Computed,
    }
}
