//! Random secrets of each type.

use fastrand::Rng;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Token,
    ShortText,
    Number,
    /// A number with more digits than a float keeps.
    LongNumber,
    /// A text with spaces, at which the engine wraps the lines of an error.
    Passphrase,
    WithEscapes,
    SeveralLines,
    JsonText,
    List,
    Object,
}

pub struct Secret {
    pub kind: Kind,
    /// The secret's type, as a variable declares it.
    pub constraint: &'static str,
    /// The secret as JSON, which is valid HCL too.
    pub literal: String,
    /// The secret as the value of a `TF_VAR_` variable.
    pub text: String,
    /// The secret's random parts, none of which may appear anywhere.
    pub traces: Vec<String>,
}

impl Kind {
    pub const ALL: [Self; 10] = [
        Self::Token,
        Self::ShortText,
        Self::Number,
        Self::LongNumber,
        Self::Passphrase,
        Self::WithEscapes,
        Self::SeveralLines,
        Self::JsonText,
        Self::List,
        Self::Object,
    ];
}

impl Secret {
    pub fn random(kind: Kind, rng: &mut Rng) -> Self {
        // No digest contains a `Z`, so a search finds these words only where they have leaked.
        let mut word =
            |length| format!("Z{}", std::iter::repeat_with(|| rng.alphanumeric()).take(length).collect::<String>());
        let [short, one, other] = [word(4), word(15), word(9)];
        let words: Vec<_> = (0..12).map(|_| word(7)).collect();
        let number = rng.u64(1_000_000_000_000..9_000_000_000_000);
        let (constraint, value, traces) = match kind {
            Kind::Token => ("string", json!(one), vec![one]),
            Kind::ShortText => ("string", json!(short), vec![short]),
            Kind::Number => ("number", json!(number), vec![number.to_string()]),
            Kind::LongNumber => {
                let digits = format!("{number}{}", rng.u64(1_000_000_000_000..9_000_000_000_000));
                let traces = vec![digits[13..].to_owned()];
                return Self { kind, constraint: "number", literal: digits.clone(), text: digits, traces };
            }
            Kind::Passphrase => ("string", json!(words.join(" ")), words),
            Kind::WithEscapes => ("string", json!(format!("{one}\"\\<&é{other}")), vec![one, other]),
            Kind::SeveralLines => ("string", json!(format!("{one}\n  {other}\n")), vec![one, other]),
            Kind::JsonText => {
                let document = json!({ "login": { "password": one, "pin": number }, "hint": short });
                ("string", json!(document.to_string()), vec![one, short, number.to_string()])
            }
            Kind::List => ("list(string)", json!([one, short]), vec![one, short]),
            Kind::Object => (
                "object({ key = string, pin = number })",
                json!({ "key": one, "pin": number }),
                vec![one, number.to_string()],
            ),
        };
        let text = if let Value::String(text) = &value { text.clone() } else { value.to_string() };
        Self { kind, constraint, literal: value.to_string(), text, traces }
    }
}
