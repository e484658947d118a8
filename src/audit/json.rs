//! Parses a record's JSON, and refuses an object that has a name twice. Parsers differ in which of the two values they
//! take, so such a record could verify with one value and be read with the other.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

pub fn parse_object(text: &str) -> Option<Map<String, Value>> {
    let object: Map<String, Value> = serde_json::from_str(text).ok()?;
    let MemberCount(written) = serde_json::from_str(text).ok()?;
    let MemberCount(kept) = MemberCount::deserialize(&object).ok()?;
    (written == kept).then_some(object)
}

/// How many members the objects in a JSON value have, at any depth.
struct MemberCount(usize);

impl<'de> Deserialize<'de> for MemberCount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(0))
    }
}

macro_rules! count_nothing_in {
    ($($method:ident($($value:ty)?)),*) => {$(
        fn $method<E: Error>(self $(, _: $value)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for MemberCount {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some((IgnoredAny, Self(inner))) = members.next_entry()? {
            self.0 += 1 + inner;
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(Self(inner)) = items.next_element()? {
            self.0 += inner;
        }
        Ok(self)
    }

    count_nothing_in!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));
}
