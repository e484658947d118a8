//! `.tf.json` files as HCL, so that one reader serves both syntaxes.

use hcl::edit::{
    Ident,
    expr::{Expression, Object, ObjectKey},
    structure::{Attribute, Block, Body},
    template::StringTemplate,
};
use serde_json::Value;

/// JSON does not tell blocks from attributes. These are the blocks that we look into, with their number of labels.
fn labels_of(parent: &str, name: &str) -> Option<usize> {
    match (parent, name) {
        ("", "terraform" | "locals") | ("terraform", "cloud") | ("backend" | "cloud", "workspaces") => Some(0),
        ("", "module" | "variable") | ("terraform", "backend") => Some(1),
        ("", "data") => Some(2),
        _ => None,
    }
}

pub fn to_body(text: &str) -> Option<Body> {
    serde_json::from_str(text).ok().map(|value| body("", &value))
}

fn body(parent: &str, value: &Value) -> Body {
    let mut body = Body::new();
    for (name, value) in value.as_object().into_iter().flatten() {
        let Ok(ident) = Ident::try_new(name.as_str()) else { continue };
        match labels_of(parent, name) {
            Some(count) => push_blocks(&mut body, &ident, &[], count, value),
            None => body.push(Attribute::new(ident, expression(value))),
        }
    }
    body
}

fn push_blocks(into: &mut Body, ident: &Ident, labels: &[&str], count: usize, value: &Value) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| push_blocks(into, ident, labels, count, item)),
        Value::Object(fields) if labels.len() < count => {
            for (label, inner) in fields {
                push_blocks(into, ident, &[labels, &[label]].concat(), count, inner);
            }
        }
        _ => {
            let mut block = Block::builder(ident.clone()).labels(labels.iter().copied()).build();
            block.body = body(ident.as_str(), value);
            into.push(block);
        }
    }
}

fn expression(value: &Value) -> Expression {
    match value {
        Value::Null => Expression::null(),
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.to_string().into(),
        Value::String(text) if text.contains("${") => match hcl::edit::parser::parse_template(text) {
            Ok(template) => template.into_iter().collect::<StringTemplate>().into(),
            Err(_) => Expression::null(),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Expression::Array(items.iter().map(expression).collect()),
        Value::Object(fields) => {
            let fields =
                fields.iter().map(|(key, value)| (ObjectKey::from(Expression::from(key.as_str())), expression(value)));
            fields.collect::<Object>().into()
        }
    }
}
