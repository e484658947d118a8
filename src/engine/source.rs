//! Reading the files of code and values that lie in a run's folder, downloaded and generated ones included.

use std::{io, io::Read, path::Path};

use super::Workdir;
use crate::{hcl, hcl::Document};

/// The analysis of a root's inputs reads no more of a file either.
const LARGEST_FILE: u64 = 16 << 20;

pub(super) fn code(workdir: &Workdir, file: &Path) -> io::Result<Document> {
    let text = text_of(workdir, file)?;
    Ok(if is_json(file) { hcl::json::parse_code(&text) } else { hcl::parse(&text) })
}

/// Returns the file's text too.
pub(super) fn values(workdir: &Workdir, file: &Path) -> io::Result<(String, Document)> {
    let text = text_of(workdir, file)?;
    let document = if is_json(file) { hcl::json::parse_values(&text) } else { hcl::parse(&text) };
    Ok((text, document))
}

pub(super) fn text_of(workdir: &Workdir, file: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    workdir.open(file)?.take(LARGEST_FILE).read_to_end(&mut bytes)?;
    Ok(hcl::text_of(&bytes))
}

fn is_json(file: &Path) -> bool {
    file.extension().is_some_and(|ending| ending == "json")
}
