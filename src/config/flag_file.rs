//! The server's `--config` file, whose keys are the names of flags.

use std::{collections::BTreeMap, fmt, path::Path};

use serde::{
    Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};
use serde_json::Value;

use super::yaml;

/// Returns each key with its value as the command line would give it, which is empty for a key without a value.
pub fn load(path: &Path) -> anyhow::Result<BTreeMap<String, String>> {
    let (name, bytes) = (path.display().to_string(), yaml::read(path)?);
    match yaml::parse::<Option<_>>(&name, &bytes)? {
        Some(typed) => yaml::parse_with(&name, &bytes, AsWritten(typed)),
        None => Ok(BTreeMap::new()),
    }
}

/// Reads the file a second time, now that the first reading has told which values are scalars. That reading has lost
/// their spelling: it makes 1.1 of the version `1.10`, and false of the label `no`.
struct AsWritten(BTreeMap<String, Value>);

impl<'de> DeserializeSeed<'de> for AsWritten {
    type Value = BTreeMap<String, String>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for AsWritten {
    type Value = BTreeMap<String, String>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of flags")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let is_nested = |value: &Value| value.is_object() || value.is_array();
        let mut values = BTreeMap::new();
        while let Some(key) = entries.next_key::<String>()? {
            let text = match self.0.get(&key) {
                Some(Value::Array(items)) if !items.iter().any(is_nested) => {
                    entries.next_value::<Vec<Option<String>>>()?.into_iter().flatten().collect::<Vec<_>>().join(",")
                }
                Some(value) if is_nested(value) => entries.next_value::<IgnoredAny>().map(|_| value.to_string())?,
                _ => entries.next_value::<Option<String>>()?.unwrap_or_default(),
            };
            values.insert(key, text);
        }
        Ok(values)
    }
}
