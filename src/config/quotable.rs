//! Numbers and booleans that a file may also write in quotes, as templates do.

use std::{borrow::Cow, num::NonZeroUsize};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeOwned},
};
use serde_json::Value;

/// A number or a boolean, for which `"2"` means the same as `2`.
#[derive(Clone, Copy)]
pub struct Quotable<T>(T);

impl<T> Quotable<T> {
    pub fn get(self) -> T {
        self.0
    }
}

pub trait Scalar: DeserializeOwned + JsonSchema {
    /// The error for any other value.
    const ERROR: &str;
    /// The regex for the quoted form, in the JSON Schema.
    const PATTERN: &str;
}

impl Scalar for bool {
    const ERROR: &str = "wrong type: write true or false";
    const PATTERN: &str = "^([Tt]rue|TRUE|[Ff]alse|FALSE|[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF|[YyNn])$";
}

impl Scalar for i64 {
    const ERROR: &str = "wrong type: write a whole number";
    const PATTERN: &str = "^-?[0-9]+$";
}

impl Scalar for usize {
    const ERROR: &str = "wrong type: write a whole number that is not negative";
    const PATTERN: &str = "^[0-9]+$";
}

impl Scalar for NonZeroUsize {
    const ERROR: &str = "expected a nonzero number: write 1 or more, or remove the key";
    const PATTERN: &str = "^[1-9][0-9]*$";
}

impl Scalar for f64 {
    const ERROR: &str = "wrong type: write a plain number such as 1200.50, with no unit";
    const PATTERN: &str = r"^-?[0-9]+(\.[0-9]+)?$";
}

impl<'de, T: Scalar> Deserialize<'de> for Quotable<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = match Value::deserialize(deserializer)? {
            // The YAML parser reads the text between the quotes, so that both forms have the same spellings.
            Value::String(text) => serde_saphyr::from_str(&text).ok(),
            unquoted => T::deserialize(unquoted).ok(),
        };
        value.map(Self).ok_or_else(|| de::Error::custom(T::ERROR))
    }
}

impl<T: Scalar> JsonSchema for Quotable<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let unquoted = T::json_schema(generator);
        let mut schema = json_schema!({"type": [unquoted.get("type"), "string"], "pattern": T::PATTERN});
        if let Some(minimum) = unquoted.get("minimum") {
            schema.insert("minimum".to_owned(), minimum.clone());
        }
        schema
    }
}
