//! Finding the JSON in the engine's output. Warnings about the engine's settings, or a wrapper's output, can come
//! first.

use std::io::{self, BufRead, BufReader, Read};

use serde::de::DeserializeOwned;

use super::lines::MAX_LINE_BYTES;
use crate::fault::Failure;

/// At most about this much of the text before the JSON is kept for an error message.
const MAX_QUOTE_BYTES: usize = 4000;

pub enum Printed<T> {
    Json(T),
    /// No line of the output starts with a brace. This holds the start of the output.
    Text(String),
}

/// `what` names the source of the JSON in an error message. This function blocks.
pub fn read<T: DeserializeOwned>(output: impl Read, what: &str) -> Result<Printed<T>, Failure> {
    let mut output = BufReader::new(output);
    let mut text = Vec::new();
    loop {
        match output.fill_buf()?.first() {
            None => return Ok(Printed::Text(String::from_utf8_lossy(&text).trim().to_owned())),
            Some(b'{') => break,
            Some(_) if text.len() > MAX_QUOTE_BYTES => _ = output.skip_until(b'\n')?,
            Some(_) => _ = output.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut text)?,
        }
    }
    match T::deserialize(&mut serde_json::Deserializer::from_reader(output)) {
        Ok(json) => Ok(Printed::Json(json)),
        Err(error) if error.is_io() => Err(io::Error::from(error).into()),
        // Neither the JSON nor the parser's message is quoted, because both can hold secrets that are not known yet.
        Err(error) => Err(Failure::User(format!(
            "The JSON of {what} is not in the engine's format, at line {} and column {}. If a wrapper stands in for \
             the engine, have it print nothing of its own.",
            error.line(),
            error.column()
        ))),
    }
}
