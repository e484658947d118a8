//! Extracting sensitive values from the engines' JSON. The values stay text, because parsing would round a long number.

use std::collections::BTreeMap;

use serde_json::{Value, value::RawValue};

use super::{MAX_DEPTH, Secrets};

type Fields<'a> = BTreeMap<String, &'a RawValue>;

impl Secrets {
    /// Adds every string and number in `value`.
    pub fn insert_all(&mut self, value: &RawValue) {
        self.insert_json(value, 0);
    }

    pub(super) fn insert_json(&mut self, value: &RawValue, depth: usize) {
        let text = value.get();
        let children: Vec<&RawValue> = match text.as_bytes().first() {
            _ if depth > MAX_DEPTH => return,
            Some(b'{') => serde_json::from_str::<Fields<'_>>(text).unwrap_or_default().into_values().collect(),
            Some(b'[') => serde_json::from_str(text).unwrap_or_default(),
            Some(b'"') => {
                return self.insert_nested(&serde_json::from_str::<String>(text).unwrap_or_default(), depth + 1);
            }
            _ => return self.insert_nested(text, depth + 1),
        };
        children.into_iter().for_each(|child| self.insert_json(child, depth + 1));
    }

    /// Adds the sensitive parts of `value`. `sensitivity` mirrors the shape of `value`, and `true` marks everything
    /// below it.
    pub fn insert_sensitive(&mut self, value: &RawValue, sensitivity: &Value) {
        match sensitivity {
            Value::Bool(true) => self.insert_all(value),
            _ if !marks_anything(sensitivity) => {}
            Value::Array(children) => {
                let items: Vec<&RawValue> = serde_json::from_str(value.get()).unwrap_or_default();
                items
                    .into_iter()
                    .zip(children)
                    .for_each(|(item, sensitivity)| self.insert_sensitive(item, sensitivity));
            }
            _ => {
                let fields: Fields<'_> = serde_json::from_str(value.get()).unwrap_or_default();
                fields.into_iter().for_each(|(name, field)| self.insert_sensitive(field, &sensitivity[name]));
            }
        }
    }
}

pub(super) fn marks_anything(sensitivity: &Value) -> bool {
    match sensitivity {
        Value::Array(children) => children.iter().any(marks_anything),
        Value::Object(children) => children.values().any(marks_anything),
        plain => *plain == Value::Bool(true),
    }
}

/// Unwraps `{"value": …, "type": …}`, which is how a state stores an attribute of dynamic type.
pub(super) fn untyped(value: &RawValue) -> &RawValue {
    let fields: Fields<'_> = serde_json::from_str(value.get()).unwrap_or_default();
    match fields.get("value") {
        Some(inner) if fields.keys().eq(["type", "value"]) => inner,
        _ => value,
    }
}

/// Returns the field or element of `value` that `key`, a name or an index, selects.
pub(super) fn child<'a>(value: &'a RawValue, key: &Value) -> Option<&'a RawValue> {
    match key {
        Value::String(name) => serde_json::from_str::<Fields<'_>>(value.get()).ok()?.remove(name),
        index => {
            let items: Vec<&RawValue> = serde_json::from_str(value.get()).ok()?;
            items.get(usize::try_from(index.as_u64()?).ok()?).copied()
        }
    }
}
