//! The audit trail, as a page and as a file.

use std::io;

use askama::Template;
use serde::Deserialize;
use serde_json::Value;
use strum::VariantNames;

use super::{Layout, time};
use crate::domain::records::AuditEvent;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AuditQuery {
    pub repo: String,
    pub pull: String,
    pub event: String,
    pub by: String,
    pub before: Option<i64>,
    pub format: ExportFormat,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ExportFormat {
    Csv,
    #[default]
    Jsonl,
}

#[derive(Template)]
#[template(path = "audit.html", config = "src/web/askama.toml")]
pub struct AuditPage {
    layout: Layout,
    query: AuditQuery,
    rows: Vec<Row>,
    older: Option<i64>,
}

#[derive(serde::Serialize)]
struct Row {
    at: String,
    event: String,
    by: String,
    repo: String,
    pull: String,
    root: String,
    environment: String,
    run: String,
    details: String,
}

impl AuditPage {
    pub fn new<'a>(
        layout: Layout,
        query: AuditQuery,
        records: impl Iterator<Item = &'a Value>,
        older: Option<i64>,
    ) -> Self {
        let with_plain_time = |row: Row| Row { at: row.at.parse().map(time).unwrap_or(row.at.clone()), ..row };
        Self { layout, query, rows: records.map(Row::of).map(with_plain_time).collect(), older }
    }

    fn filters(&self) -> String {
        let AuditQuery { repo, pull, event, by, .. } = &self.query;
        url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("repo", repo), ("pull", pull), ("event", event), ("by", by)])
            .finish()
    }
}

impl Row {
    fn of(record: &Value) -> Self {
        let keys = [
            "/result",
            "/reasons",
            "/approved_by",
            "/policy_set",
            "/command",
            "/refused",
            "/lock",
            "/succeeded",
            "/plan/changes",
        ];
        let details = keys.iter().map(|key| {
            (key.rsplit('/').next().unwrap_or_default(), record.pointer(key).map(plain).unwrap_or_default())
        });
        let details: Vec<_> = details
            .filter(|(key, value)| !value.is_empty() && (*key, value.as_str()) != ("refused", "false"))
            .map(|(key, value)| format!("{}: {value}", key.replace('_', " ")))
            .collect();
        let workspace =
            record["root"]["workspace"].as_str().filter(|name| *name != "default").map(|name| format!(" ({name})"));
        Self {
            at: plain(&record["at"]),
            event: plain(&record["event"]),
            by: plain(&record["by"]),
            repo: plain(&record["repo"]),
            pull: plain(&record["pull"]),
            root: plain(&record["root"]["dir"]) + &workspace.unwrap_or_default(),
            environment: plain(&record["rules"]["environment"]),
            run: plain(&record["run"]),
            details: details.join("; "),
        }
    }
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| format!("{} {}{key}", plain(value), if key == "output" { "" } else { "to " }))
            .collect::<Vec<_>>()
            .join(", "),
        other => other.to_string(),
    }
}

impl ExportFormat {
    pub fn write<'a>(self, records: impl Iterator<Item = &'a Value>, with_header: bool) -> io::Result<Vec<u8>> {
        if let Self::Jsonl = self {
            return Ok(records.flat_map(|record| format!("{record}\n").into_bytes()).collect());
        }
        let mut file = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
        if with_header {
            file.write_record(["at", "event", "by", "repo", "pull", "root", "environment", "run", "details"])?;
        }
        // A pull request's author chooses its directory names, and a spreadsheet would run a name like `=…` as a
        // formula.
        let escape_formula =
            |text: String| if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{text}") } else { text };
        for row in records.map(Row::of) {
            file.serialize(Row {
                root: escape_formula(row.root),
                environment: escape_formula(row.environment),
                by: escape_formula(row.by),
                ..row
            })?;
        }
        file.into_inner().map_err(io::Error::other)
    }
}
