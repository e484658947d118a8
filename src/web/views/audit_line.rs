//! An audit record as text for people, and the two formats of an export.

use std::io;

use serde_json::Value;

use crate::domain::base::Repo;

const CSV_COLUMNS: [&str; 11] =
    ["at", "event", "by", "repo", "pull", "root", "environment", "run", "details", "number", "through"];
const DETAILS: &[&str] = &[
    "/command",
    "/result",
    "/reason",
    "/reasons",
    "/requested_by",
    "/approved_by",
    "/emergency",
    "/policy_set",
    "/refused",
    "/lock",
    "/witness/number",
    "/succeeded",
    "/commit",
    "/plan/commit",
    "/plan/changes",
];

/// A line of the trail. Records of every version are shown, so it is read as plain JSON.
pub struct AuditLine {
    pub number: i64,
    text: String,
    record: Value,
}

#[derive(Clone, Copy, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum ExportFormat {
    Csv,
    Jsonl,
}

impl AuditLine {
    pub fn new(number: i64, text: String) -> Self {
        Self { number, record: serde_json::from_str(&text).unwrap_or_default(), text }
    }

    pub fn repo(&self) -> Option<Repo> {
        self.record["repo"].as_str()?.parse().ok()
    }

    /// False for a damaged record, which may be about a repository that the reader cannot see.
    pub fn is_about_the_server(&self) -> bool {
        self.record.get("repo").is_some_and(Value::is_null)
    }

    /// Returns the value at a JSON pointer as text, which is empty if the record lacks it.
    pub(super) fn get(&self, pointer: &str) -> String {
        self.record.pointer(pointer).map(plain).unwrap_or_default()
    }

    pub(super) fn root(&self) -> String {
        let workspace = Some(self.get("/root/workspace")).filter(|name| !["", "default"].contains(&name.as_str()));
        self.get("/root/dir") + &workspace.map(|name| format!(" ({name})")).unwrap_or_default()
    }

    pub(super) fn details(&self) -> String {
        let detail = |pointer: &&str| {
            let (name, value) = (pointer.rsplit('/').next()?, self.get(pointer));
            match name {
                "refused" if value == "false" || self.record.get("result").is_some() => None,
                _ if value.is_empty() => None,
                "number" => Some(format!("last lost record: {value}")),
                "commit" => Some(format!("commit: {value:.7}")),
                _ => Some(format!("{}: {value}", name.replace('_', " "))),
            }
        };
        DETAILS.iter().filter_map(detail).collect::<Vec<_>>().join("; ")
    }

    /// A pull request's author chooses its directory names, and a spreadsheet would run a name like `=…` as a formula.
    fn csv_row(&self) -> [String; 11] {
        let cell = |column| match column {
            "root" => self.root(),
            "environment" => self.get("/rules/environment"),
            "details" => self.details(),
            field => self.get(&format!("/{field}")),
        };
        CSV_COLUMNS
            .map(cell)
            .map(|text| if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{text}") } else { text })
    }
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        Value::Object(counts) => {
            let count = |(action, number): (&String, &Value)| {
                format!("{} {}{action}", plain(number), if action == "output" { "" } else { "to " })
            };
            counts.iter().map(count).collect::<Vec<_>>().join(", ")
        }
        other => other.to_string(),
    }
}

impl ExportFormat {
    pub fn write(self, lines: &[AuditLine], with_header: bool) -> io::Result<Vec<u8>> {
        if let Self::Jsonl = self {
            return Ok(lines.iter().flat_map(|line| line.text.bytes().chain([b'\n'])).collect());
        }
        let mut file = csv::Writer::from_writer(Vec::new());
        if with_header {
            file.write_record(CSV_COLUMNS)?;
        }
        lines.iter().try_for_each(|line| file.write_record(line.csv_row()))?;
        file.into_inner().map_err(io::Error::other)
    }
}
