//! Leaves out of a provider's schema the resource types and data sources that a plan does not name.
//!
//! If this ever left out too much, the engine would fail: it shows no resource without a schema.

use std::{
    collections::HashSet,
    io::{BufReader, Read, Seek},
};

use anyhow::{Context, ensure};
use zip::ZipArchive;

/// The numbers of `resource_schemas` and `data_source_schemas` in the response, in both versions of the protocol.
const MAPS_OF_TYPES: [usize; 2] = [2, 3];
/// The number of the key in an entry of a map.
const KEY: usize = 1;
const LENGTH_DELIMITED: usize = 2;
const MAX_NAME_BYTES: usize = 256;

/// A field of a protobuf message whose value is a string or a message. The response has no others at its top.
struct Field<'a> {
    number: usize,
    value: &'a [u8],
    encoded: &'a [u8],
}

/// `schema` is the provider's response. The plan file holds the code and the states, and so the name of each type.
pub fn only_those_in(mut plan: ZipArchive<impl Read + Seek>, schema: &[u8]) -> anyhow::Result<Vec<u8>> {
    let named = fields(schema)?.into_iter().map(|field| Ok((type_name(&field)?, field.encoded)));
    let named: Vec<_> = named.collect::<anyhow::Result<_>>()?;
    let mut unused: HashSet<_> = named.iter().filter_map(|(name, _)| *name).collect();
    for index in 0..plan.len() {
        for_each_word(plan.by_index(index)?, |word| _ = unused.remove(word))?;
    }
    let kept = named.into_iter().filter(|(name, _)| name.is_none_or(|name| !unused.contains(name)));
    Ok(kept.map(|(_, encoded)| encoded).collect::<Vec<_>>().concat())
}

/// Returns `None` for any other part of the schema, such as the provider's own settings.
fn type_name<'a>(field: &Field<'a>) -> anyhow::Result<Option<&'a [u8]>> {
    if !MAPS_OF_TYPES.contains(&field.number) {
        return Ok(None);
    }
    Ok(fields(field.value)?.into_iter().find(|part| part.number == KEY).map(|key| key.value))
}

fn for_each_word(file: impl Read, mut found: impl FnMut(&[u8])) -> anyhow::Result<()> {
    let mut word = Vec::new();
    for byte in BufReader::new(file.chain(&b"\n"[..])).bytes() {
        let byte = byte?;
        if !byte.is_ascii_alphanumeric() && !b"_-".contains(&byte) {
            if !word.is_empty() {
                found(&word);
            }
            word.clear();
        } else if word.len() < MAX_NAME_BYTES {
            word.push(byte);
        }
    }
    Ok(())
}

fn fields(mut message: &[u8]) -> anyhow::Result<Vec<Field<'_>>> {
    let mut fields = Vec::new();
    while !message.is_empty() {
        let (tag, rest) = varint(message)?;
        ensure!(tag & 0b111 == LENGTH_DELIMITED, "the schema has a field of an unknown kind");
        let (length, rest) = varint(rest)?;
        let (value, rest) = rest.split_at_checked(length).context("the schema is cut short")?;
        fields.push(Field { number: tag >> 3, value, encoded: &message[..message.len() - rest.len()] });
        message = rest;
    }
    Ok(fields)
}

/// Reads a number from seven bits of each byte, lowest first. The eighth bit says that another byte follows.
fn varint(bytes: &[u8]) -> anyhow::Result<(usize, &[u8])> {
    let last = bytes.iter().take(5).position(|byte| *byte < 0x80).context("the schema has a number that never ends")?;
    let (digits, rest) = bytes.split_at(last + 1);
    Ok((digits.iter().rfold(0, |number, byte| number << 7 | usize::from(byte & 0x7f)), rest))
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Write};

    use super::*;

    fn field(number: u8, value: &[u8]) -> Vec<u8> {
        let length = [value.len() as u8 | 0x80, (value.len() >> 7) as u8];
        [&[number << 3 | 2][..], &length, value].concat()
    }

    fn entry(map: u8, name: &str) -> Vec<u8> {
        field(map, &[field(1, name.as_bytes()), field(2, &[0; 300])].concat())
    }

    fn plan_with(text: &str) -> ZipArchive<Cursor<Vec<u8>>> {
        let mut plan = zip::ZipWriter::new(Cursor::new(Vec::new()));
        plan.start_file("tfstate", zip::write::SimpleFileOptions::default()).unwrap();
        plan.write_all(text.as_bytes()).unwrap();
        plan.finish_into_readable().unwrap()
    }

    #[test]
    fn only_the_types_that_the_plan_does_not_name_are_left_out() {
        let kept = [field(1, b"settings"), entry(2, "aws_s3_bucket_policy"), entry(3, "aws_vpc"), entry(7, "function")];
        let schema = [entry(2, "aws_s3_bucket"), kept.concat(), entry(3, "aws_ami")].concat();
        let plan = plan_with(r#"{"type":"aws_s3_bucket_policy"} data.aws_vpc"#);
        assert_eq!(only_those_in(plan, &schema).unwrap(), kept.concat());
    }

    #[test]
    fn a_schema_that_is_cut_short_is_refused() {
        let schema = entry(2, "aws_vpc");
        assert!((1..schema.len()).all(|length| only_those_in(plan_with(""), &schema[..length]).is_err()));
    }
}
