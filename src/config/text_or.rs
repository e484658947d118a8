//! A value that a file may write as short text or in its full form.

use std::{fmt, marker::PhantomData};

use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer, de,
    de::{MapAccess, SeqAccess, Visitor, value},
};

// Unlike serde's untagged enums, this type reports the error and the line of the form that the user meant.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub enum TextOr<T> {
    Text(String),
    Full(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrVisitor(PhantomData))
    }
}

struct TextOrVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for TextOrVisitor<T> {
    type Value = TextOr<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a list or a map")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(TextOr::Text(text.to_owned()))
    }

    /// YAML reads the command in `run: true` as a boolean.
    fn visit_bool<E>(self, word: bool) -> Result<Self::Value, E> {
        Ok(TextOr::Text(word.to_string()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        T::deserialize(value::SeqAccessDeserializer::new(items)).map(TextOr::Full)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let full = T::deserialize(value::MapAccessDeserializer::new(&mut fields))?;
        match fields.next_key::<String>()? {
            Some(key) => Err(de::Error::custom(format!(
                "`{key}` is a second key in one step: indent it, or give it its own `-`"
            ))),
            None => Ok(TextOr::Full(full)),
        }
    }
}
