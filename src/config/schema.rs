//! JSON Schemas for editors, from the types that the files are read into.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

use super::{atlantis_yaml, repos};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum FileKind {
    /// A repository's atlantis.yaml
    Atlantis,
    /// The server's repos.yaml
    Repos,
}

impl FileKind {
    pub fn schema(self) -> Value {
        match self {
            Self::Atlantis => schema_for::<atlantis_yaml::File>("atlantis.yaml"),
            Self::Repos => schema_for::<repos::File>("repos.yaml"),
        }
    }
}

fn schema_for<T: JsonSchema>(title: &str) -> Value {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(take_any_scalar_for_text));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.insert("title".to_owned(), json!(title));
    schema.remove("description");
    schema.to_value()
}

/// Allows numbers and booleans wherever text is expected, as the parser does. So `terraform_version: 1.9` needs no
/// quotes. A type with a pattern is the quoted form of a number or a boolean, and not text.
fn take_any_scalar_for_text(schema: &mut Schema) {
    let types = schema.get("type").map(|types| types.as_array().cloned().unwrap_or_else(|| vec![types.clone()]));
    if let Some(types) = types.filter(|types| types.contains(&json!("string")) && schema.get("pattern").is_none()) {
        schema.insert("type".to_owned(), [types, vec![json!("number"), json!("boolean")]].concat().into());
    }
}
