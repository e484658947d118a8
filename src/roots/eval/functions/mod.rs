//! The engines' built-in functions that paths and backends are commonly made with. Any other gives an unknown value.

mod collections;
mod filesystem;
mod text;

pub use self::{collections::merge, filesystem::abspath};
use super::{Context, Evaluator, MAX_VALUE_SIZE, Value};
use crate::hcl::json::Data;

impl Evaluator<'_> {
    /// Calls a built-in function. Returns `None` if the result is unknown.
    pub(super) fn built_in(&mut self, name: &str, args: &[Value], context: Context<'_>) -> Option<Value> {
        let name = name.trim_start_matches("core::");
        if let Some(result) = self.filesystem_function(name, args, context).or_else(|| choose(name, args)) {
            return Some(result);
        }
        if args.contains(&Value::Error) {
            return Some(Value::Error);
        }
        if let Some(result) = collections::pick(name, args) {
            return Some(result);
        }
        let size = args.iter().map(Value::size).fold(0, usize::saturating_add);
        if size > MAX_VALUE_SIZE || !self.spend(size / 8) {
            return None;
        }
        if let Some(Data(data)) = decode(name, args) {
            return Some(self.evaluate(&data, context));
        }
        let result = text::call(name, args).or_else(|| collections::call(name, args))?;
        let made = if result.depth() == 0 { result.size() } else { result.children().count() };
        self.spend(made).then_some(result)
    }
}

/// The functions that return one of their arguments, or tell whether it fails.
fn choose(name: &str, args: &[Value]) -> Option<Value> {
    match (name, args) {
        ("sensitive" | "nonsensitive", [value]) => Some(value.clone()),
        ("can", [Value::Error]) => Some(Value::Bool(false)),
        ("can", [value]) => value.is_known().then_some(Value::Bool(true)),
        ("try", _) => Some(first_that(args, |arg| match arg {
            Value::Error => Some(false),
            Value::Text(_) | Value::Unknown => arg.is_known().then_some(true),
            _ => Some(true),
        })),
        ("coalesce", _) => Some(first_that(args, |arg| match arg {
            Value::Null => Some(false),
            _ => arg.known_text().map(|text| !text.is_empty()).or((arg.depth() > 0).then_some(true)),
        })),
        ("coalescelist", _) => Some(first_that(args, |arg| arg.items().map(|items| !items.is_empty()))),
        _ => None,
    }
}

/// The first argument that passes. An argument for which `passes` cannot tell is a possible result, and so is the next.
fn first_that(args: &[Value], passes: impl Fn(&Value) -> Option<bool>) -> Value {
    let mut possible = Vec::new();
    for (number, arg) in args.iter().enumerate() {
        match passes(arg) {
            Some(true) if possible.is_empty() => return arg.clone().with_untaken(args[number + 1..].iter().cloned()),
            Some(true) => return Value::any_of(possible.into_iter().chain([arg.clone()])),
            Some(false) => {}
            None => possible.push(arg.clone()),
        }
    }
    if possible.is_empty() { Value::Error } else { Value::any_of(possible) }
}

fn decode(name: &str, args: &[Value]) -> Option<Data> {
    // An unknown part of the text stays an unknown part of the decoded string that contains it.
    let text = || args.first()?.partial_text();
    match name {
        "jsondecode" => serde_json::from_str(&text()?).ok(),
        "yamldecode" => serde_saphyr::from_str(&text()?).ok(),
        _ => None,
    }
}
