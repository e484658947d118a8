//! HCL's JSON syntax, read into the same types as the native one.

use std::{fmt, rc::Rc};

use serde::de::{Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Block, Body, Document, Expr, parse_template};

/// What a string of the file means.
#[derive(Clone, Copy, PartialEq)]
enum Strings {
    Templates,
    Literal,
}

/// Parses a `.tf.json`, `.tofu.json` or `.hcl.json` file.
pub fn parse_code(text: &str) -> Document {
    let mut source = serde_json::Deserializer::from_str(text);
    match Strings::Templates.deserialize(&mut source) {
        Ok(top) => Document { body: body("", top), is_complete: source.end().is_ok() },
        Err(_) => Document::default(),
    }
}

/// Parses a `.tfvars.json` file, which has only attributes.
pub fn parse_values(text: &str) -> Document {
    let Ok(Data(top)) = serde_json::from_str(text) else { return Document::default() };
    Document { body: Body { attributes: fields(top).collect(), blocks: [].into() }, is_complete: true }
}

/// Plain data in any format, such as what `jsondecode` and `yamldecode` read.
pub struct Data(pub Expr);

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Strings::Literal.deserialize(source).map(Self)
    }
}

/// JSON does not tell blocks from attributes. This gives the number of labels of each block that plangate looks into.
fn labels_of(parent: &str, name: &str, value: &Expr) -> Option<usize> {
    let has_a_path = |(key, value): &(Expr, Expr)| key.as_text() == Some("path") && !matches!(value, Expr::Object(_));
    match (parent, name) {
        ("", "include") if matches!(value, Expr::Object(fields) if fields.iter().any(has_a_path)) => Some(0),
        ("", "terraform" | "locals") | ("terraform", "cloud") | ("dynamic", "content") => Some(0),
        ("", "module" | "variable" | "output" | "provider" | "check" | "include" | "dependency" | "feature") => Some(1),
        ("terraform", "backend") | ("resource" | "data" | "content", "dynamic" | "provisioner") => Some(1),
        ("", "resource" | "ephemeral") | ("" | "check", "data") => Some(2),
        _ => None,
    }
}

/// The fields of an object, or of each object in a list. A field named `//` is a comment.
fn fields(value: Expr) -> Box<dyn Iterator<Item = (Rc<str>, Expr)>> {
    let named = |(key, value)| match key {
        Expr::Text(name) if &*name != "//" => Some((name, value)),
        _ => None,
    };
    match value {
        Expr::Object(all) => Box::new(all.into_iter().filter_map(named)),
        Expr::List(items) => Box::new(items.into_iter().flat_map(fields)),
        _ => Box::new(std::iter::empty()),
    }
}

fn body(parent: &str, value: Expr) -> Body {
    let mut attributes = Vec::new();
    let mut blocks = Vec::new();
    for (name, value) in fields(value) {
        match labels_of(parent, &name, &value) {
            Some(count) => push_blocks(&mut blocks, &name, Vec::new(), count, value),
            None => attributes.push((name, value)),
        }
    }
    Body { attributes: attributes.into(), blocks: blocks.into() }
}

fn push_blocks(blocks: &mut Vec<Block>, kind: &Rc<str>, labels: Vec<Rc<str>>, count: usize, value: Expr) {
    match value {
        Expr::List(items) => items.into_iter().for_each(|item| push_blocks(blocks, kind, labels.clone(), count, item)),
        value if labels.len() < count => {
            for (label, inner) in fields(value) {
                push_blocks(blocks, kind, [&labels[..], &[label]].concat(), count, inner);
            }
        }
        value => blocks.push(Block { kind: kind.clone(), labels: labels.into(), body: body(kind, value) }),
    }
}

/// `serde_json::Value` would keep only one of two fields with the same name, and each such field can be a block.
impl<'de> DeserializeSeed<'de> for Strings {
    type Value = Expr;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Expr, D::Error> {
        source.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Strings {
    type Value = Expr;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<Expr, E> {
        Ok(Expr::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Expr, E> {
        Ok(Expr::Bool(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Expr, E> {
        Ok(Expr::Number(number as f64))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Expr, E> {
        Ok(Expr::Number(number as f64))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Expr, E> {
        Ok(Expr::Number(number))
    }

    /// A description or a default need not be a valid template.
    fn visit_str<E>(self, text: &str) -> Result<Expr, E> {
        let template = if self == Self::Templates && text.contains('{') { parse_template(text) } else { None };
        Ok(template.unwrap_or_else(|| Expr::Text(text.into())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Expr, A::Error> {
        let items = std::iter::from_fn(|| source.next_element_seed(self).transpose());
        items.collect::<Result<_, _>>().map(Expr::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Expr, A::Error> {
        let fields = std::iter::from_fn(|| source.next_entry_seed(self, self).transpose());
        fields.collect::<Result<_, _>>().map(Expr::Object)
    }
}
