//! The variables that a root module declares, and writing values for them in HCL as the engine would read them.

use std::{collections::BTreeMap, path::Path};

use serde_json::value::RawValue;

use super::{root_values::PlannedVariables, source, values};
use crate::{
    domain::terraform::{is_code, is_override},
    engine::Workdir,
    hcl::{self, Document, Expr, Operator},
};

/// A value that is nested more deeply than this is left out, so that it cannot overflow the stack.
const MAX_DEPTH: usize = 128;

pub struct Declarations(BTreeMap<String, Declaration>);

#[derive(Default)]
struct Declaration {
    kind: VariableType,
    /// The default value, written in HCL.
    default: Option<String>,
    is_not_nullable: bool,
    is_ephemeral: bool,
}

/// How the engine reads the text of a `-var` or a `TF_VAR_*`, which depends on the variable's type.
#[derive(Clone, Copy, Default)]
enum VariableType {
    #[default]
    String,
    Number,
    Bool,
    Complex,
}

impl Declarations {
    pub fn of(workdir: &Workdir, dir: &Path) -> Self {
        let mut files = workdir.sandbox().inside(|| Ok(source::names_in(dir, is_code))).unwrap_or_default();
        files.sort_by_key(is_override);
        Self::in_documents(files.iter().filter_map(|file| source::code(workdir, &dir.join(file.as_str())).ok()))
    }

    fn in_documents(documents: impl IntoIterator<Item = Document>) -> Self {
        let mut declarations = BTreeMap::<_, Declaration>::new();
        for document in documents {
            for variable in document.body.blocks_of("variable") {
                let known = declarations.entry(variable.label(0).to_owned()).or_default();
                for (name, value) in &variable.body.attributes {
                    match &**name {
                        "type" => known.kind = VariableType::of(value),
                        "default" => known.default = literal_in_hcl(value),
                        "nullable" => known.is_not_nullable = is_bool(value, false),
                        "ephemeral" => known.is_ephemeral = is_bool(value, true),
                        _ => {}
                    }
                }
            }
        }
        Self(declarations)
    }

    /// Turns the names and texts of `-var` or `TF_VAR_*` into HCL with the same meaning. Undeclared variables are left
    /// out.
    pub fn assignments<'a>(&self, assignments: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
        let line =
            |(name, text): (&str, &str)| Some(format!("{name} = {}\n", self.0.get(name)?.kind.expression(text)?));
        assignments.into_iter().filter_map(line).collect()
    }

    /// Writes a plan's variables in HCL. A plan holds the text of a `-var` unconverted, and never holds the value of an
    /// ephemeral variable.
    pub fn planned_values(&self, planned: &PlannedVariables) -> String {
        let line = |(name, value): (&String, &RawValue)| {
            let kind = self.0.get(name).filter(|declaration| !declaration.is_ephemeral)?.kind;
            let value = match (kind, serde_json::from_str::<String>(value.get())) {
                (VariableType::Number | VariableType::Bool, Ok(text)) => kind.expression(&text),
                _ => json_in_hcl(value, 0),
            };
            Some(format!("{name} = {}\n", value?))
        };
        planned.iter().filter_map(|(name, value)| line((name, value))).collect()
    }

    /// Assigns the default to each variable with `nullable = false` that `files` leave at null. The engine does this by
    /// itself, but scanners do not.
    pub fn defaults_in_place_of_null(&self, files: impl IntoIterator<Item = Document>) -> String {
        let assignments = files.into_iter().flat_map(|file| file.body.attributes);
        let last: BTreeMap<_, _> = assignments.map(|(name, value)| (name, value == Expr::Null)).collect();
        let line = |(name, declaration): (&String, &Declaration)| {
            let applies = declaration.is_not_nullable && last.get(name.as_str()) == Some(&true);
            let default = declaration.default.as_ref()?;
            applies.then(|| format!("{name} = {default}\n"))
        };
        self.0.iter().filter_map(line).collect()
    }
}

impl VariableType {
    fn of(constraint: &Expr) -> Self {
        match constraint {
            // JSON and Terraform 0.11 have the type in quotes.
            Expr::Variable(name) | Expr::Text(name) => match &**name {
                "string" => Self::String,
                "number" => Self::Number,
                "bool" => Self::Bool,
                _ => Self::Complex,
            },
            _ => Self::Complex,
        }
    }

    /// Returns `text` as an HCL expression, or `None` if it is malformed. The engine ignores a malformed value that a
    /// later value overrides.
    fn expression(self, text: &str) -> Option<String> {
        Some(match (self, text) {
            (Self::Bool, "true" | "1") => "true".to_owned(),
            (Self::Bool, "false" | "0") => "false".to_owned(),
            (Self::Number, _) if text.parse::<serde_json::Number>().is_ok() => text.to_owned(),
            (Self::Complex, _) => hcl::parse_expression(text).map(|_| text.trim().to_owned())?,
            _ => quoted(text),
        })
    }
}

/// The engines also accept a boolean in quotes.
fn is_bool(value: &Expr, wanted: bool) -> bool {
    *value == Expr::Bool(wanted) || value.as_text() == Some(&wanted.to_string())
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", values::escaped(text))
}

fn list(items: impl Iterator<Item = Option<String>>) -> Option<String> {
    Some(format!("[{}]", items.collect::<Option<Vec<_>>>()?.join(", ")))
}

fn object(fields: impl Iterator<Item = Option<(String, String)>>) -> Option<String> {
    let fields = fields.map(|field| field.map(|(key, value)| format!("{key} = {value}")));
    Some(format!("{{{}}}", fields.collect::<Option<Vec<_>>>()?.join(", ")))
}

fn json_in_hcl(value: &RawValue, depth: usize) -> Option<String> {
    let text = value.get();
    let inner = |value| json_in_hcl(value, depth + 1);
    match text.as_bytes().first()? {
        _ if depth > MAX_DEPTH => None,
        b'"' => serde_json::from_str::<String>(text).ok().map(|text| quoted(&text)),
        b'[' => list(serde_json::from_str::<Vec<&RawValue>>(text).ok()?.into_iter().map(inner)),
        b'{' => {
            let fields: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            object(fields.into_iter().map(|(key, value)| Some((quoted(&key), inner(value)?))))
        }
        _ => Some(text.to_owned()),
    }
}

/// Returns `None` for an expression that would have to be evaluated.
fn literal_in_hcl(value: &Expr) -> Option<String> {
    match value {
        Expr::Null => Some("null".to_owned()),
        Expr::Bool(value) => Some(value.to_string()),
        Expr::Number(number) => Some(number.to_string()),
        Expr::Text(text) => Some(quoted(text)),
        Expr::List(items) => list(items.iter().map(literal_in_hcl)),
        Expr::Object(fields) => {
            object(fields.iter().map(|(key, value)| literal_in_hcl(key).zip(literal_in_hcl(value))))
        }
        // The parser reads a negative number as a subtraction.
        Expr::Operations(operations) => match (&operations.first, &*operations.rest) {
            (Expr::Number(first), [(Operator::Subtract, Expr::Number(second))]) => Some((first - second).to_string()),
            _ => None,
        },
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::{Secrets, secrets::SecretMatcher};

    fn declared(variables: &[(&str, &str)]) -> Declarations {
        Declarations::in_documents(
            variables.iter().map(|(name, body)| hcl::parse(&format!("variable \"{name}\" {{\n{body}\n}}\n"))),
        )
    }

    fn typed() -> Declarations {
        declared(&[
            ("text", "type = string"),
            ("old", "type = \"string\""),
            ("port", "type = number"),
            ("public", "type = bool"),
            ("cidrs", "type = list(string)"),
            ("token", "ephemeral = true"),
        ])
    }

    #[test]
    fn a_text_is_read_by_the_type_of_its_variable() {
        let assignments = [
            ("text", "[\"${a}\"]\\\n\u{8}"),
            ("old", "true"),
            ("port", "22"),
            ("public", "1"),
            ("cidrs", "[\"0.0.0.0/0\"]\n"),
            ("cidrs", "[malformed"),
            ("undeclared", "a"),
        ];
        insta::assert_snapshot!(typed().assignments(assignments), @r#"
        text = "[\"$${a}\"]\\\n\u0008"
        old = "true"
        port = 22
        public = true
        cidrs = ["0.0.0.0/0"]
        "#);
    }

    #[test]
    fn the_values_of_a_plan_keep_their_meaning() {
        let planned = r#"{"port": "22", "old": {"a": [12345678901234567890123, "${b}"]}, "text": null, "token": null}"#;
        insta::assert_snapshot!(typed().planned_values(&serde_json::from_str(planned).unwrap()), @r#"
        old = {"a" = [12345678901234567890123, "$${b}"]}
        port = 22
        text = null
        "#);
    }

    #[test]
    fn the_default_replaces_null_only_where_the_variable_is_not_nullable() {
        let strict = "nullable = false\ndefault = { from = -1, cidrs = [\"0.0.0.0/0\"] }";
        let declarations = declared(&[("strict", strict), ("set_later", strict), ("nullable", "default = 1")]);
        let files = ["strict = null\nset_later = null\nnullable = null\n", "set_later = {}\n"].map(hcl::parse);
        let expected = "strict = {\"from\" = -1, \"cidrs\" = [\"0.0.0.0/0\"]}\n";
        assert_eq!(declarations.defaults_in_place_of_null(files), expected);
    }

    #[test]
    fn a_secret_is_redacted_as_it_is_written_here() {
        for secret in ["hunter\ttwo", "\thunter\r\nhunter2\r", "hunter\u{8}\u{c}\u{1b}\u{7f}\u{85}${hunter}\"%{\\"] {
            let matcher = SecretMatcher::new(&Secrets::from_iter([secret])).unwrap();
            let shown = matcher.redact(&typed().assignments([("text", secret)]));
            assert!(!shown.contains("hunter"), "{shown}");
        }
    }
}
