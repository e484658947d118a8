//! Detects whether Terragrunt has used a mock value for a dependency's missing output.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Stands for every key of a map, if the code does not show which keys the mocks have.
pub const ANY_KEY: &str = "*";

/// The position of a mock value among a dependency's outputs: an output's name, followed by the keys that lead into it.
///
/// The name and the keys are stored with slashes between them, and are escaped as in a JSON pointer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MockPath(String);

impl MockPath {
    pub fn of(keys: &[String]) -> Self {
        Self(keys.iter().map(|key| key.replace('~', "~0").replace('/', "~1")).collect::<Vec<_>>().join("/"))
    }

    fn keys(&self) -> impl Iterator<Item = String> {
        self.0.split('/').map(|key| key.replace("~1", "/").replace("~0", "~"))
    }

    /// Whether Terragrunt may use the mock at this path, given the real `outputs` as a map by name. Terragrunt merges
    /// only maps, so a real value of any other type replaces everything that the mock has below it.
    pub fn is_missing_from(&self, outputs: &Value) -> bool {
        let mut real = outputs;
        for key in self.keys() {
            let Value::Object(fields) = real else { return false };
            match fields.get(&key) {
                Some(inner) if key != ANY_KEY => real = inner,
                _ => return true,
            }
        }
        false
    }

    pub fn is_for_any_key(&self) -> bool {
        self.keys().any(|key| key == ANY_KEY)
    }
}

impl fmt::Display for MockPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.keys().collect::<Vec<_>>().join("."))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mock_is_used_only_where_a_real_map_lacks_its_key() {
        let outputs = json!({ "subnets": { "a": "", "10.0.0.0/8": {} }, "id": null });
        for (keys, is_missing) in [
            (&["id"][..], false),
            (&["zone"], true),
            (&["subnets", "a"], false),
            (&["subnets", "b"], true),
            (&["subnets", "a", "deeper"], false),
            (&["subnets", "10.0.0.0/8"], false),
            (&["subnets", "10.0.0.0/8", "id"], true),
            (&["subnets", ANY_KEY], true),
            (&["id", ANY_KEY], false),
        ] {
            let path = MockPath::of(&keys.iter().map(ToString::to_string).collect::<Vec<_>>());
            assert_eq!(path.is_missing_from(&outputs), is_missing, "{path}");
        }
    }
}
