//! The JSON in what the engine has printed. Warnings about its own settings, or a wrapper's words, can come first.

use std::io::{self, BufRead, BufReader, Read};

use serde::de::DeserializeOwned;

use super::lines::LONGEST_LINE;
use crate::fault::Failure;

/// More text before the JSON than this is not kept for the error.
const LONGEST_QUOTE: usize = 4000;

pub enum Printed<T> {
    Json(T),
    /// All that was printed, which has no line that starts with a brace.
    Text(String),
}

/// `what` names the command for an error. It blocks.
pub fn read<T: DeserializeOwned>(output: impl Read, what: &str) -> Result<Printed<T>, Failure> {
    let (mut output, mut text) = (BufReader::new(output), Vec::new());
    loop {
        match output.fill_buf()?.first() {
            None => return Ok(Printed::Text(String::from_utf8_lossy(&text).trim().to_owned())),
            Some(b'{') => break,
            Some(_) if text.len() > LONGEST_QUOTE => _ = output.skip_until(b'\n')?,
            Some(_) => _ = output.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut text)?,
        }
    }
    match T::deserialize(&mut serde_json::Deserializer::from_reader(output)) {
        Ok(json) => Ok(Printed::Json(json)),
        Err(error) if error.is_io() => Err(io::Error::from(error).into()),
        // Neither the JSON nor the parser's message is quoted: both can hold secrets that nobody has learnt of.
        Err(error) => Err(Failure::User(format!(
            "The JSON of {what} is not in the engine's format, at line {} and column {}. If a wrapper stands in for \
             the engine, have it print nothing of its own.",
            error.line(),
            error.column()
        ))),
    }
}
