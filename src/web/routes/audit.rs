//! The audit trail's page, and its export.

use axum::{
    body::Body,
    extract::Query,
    response::{Html, IntoResponse},
};
use http::header;
use serde_json::Value;

use super::{PageError, show};
use crate::{
    domain::base::Repo,
    store::{AUDIT_PAGE, AuditFilter, Cursor},
    web::{
        access::Access,
        views::{AuditPage, AuditQuery, Format},
    },
};

/// A page stops looking for records that the visitor may see after this many batches.
const MOST_BATCHES: usize = 20;
const ROWS: usize = 100;

fn filter(access: &Access, query: &AuditQuery) -> AuditFilter {
    let pull = Some(query.pull.trim().trim_start_matches('#'))
        .filter(|number| !number.is_empty())
        .map_or(0, |number| number.parse().unwrap_or(-1));
    let repo = match (query.repo.trim(), access.app.forges.all().next()) {
        (name, Some(forge)) if name.split('/').count() == 2 => format!("{}/{name}", forge.account().host()),
        (name, _) => name.to_owned(),
    };
    AuditFilter { repo, pull, event: query.event.clone(), by: query.by.trim().trim_start_matches('@').to_owned() }
}

/// Those of the next batch that the visitor may see, and the last one's number if there may be more.
async fn batch(
    access: &Access,
    filter: &AuditFilter,
    from: Cursor,
) -> Result<(Vec<(i64, Value)>, Option<i64>), PageError> {
    let rows = access.app.store.audit_page(filter, from).await?;
    let last = rows.get(AUDIT_PAGE - 1).map(|(id, _)| *id);
    let mut records: Vec<(i64, Value)> =
        rows.iter().map(|(id, record)| (*id, serde_json::from_str(record).unwrap_or_default())).collect();
    let repo = |record: &Value| record["repo"].as_str()?.parse::<Repo>().ok();
    let readable = access.readable(&records.iter().filter_map(|(_, record)| repo(record)).collect::<Vec<_>>()).await?;
    // What is about the whole server is for those who see anything of it.
    let sees_any = records.iter().any(|(_, record)| repo(record).is_none())
        && !access.readable(&access.app.store.repos().await?).await?.is_empty();
    records.retain(|(_, record)| repo(record).map_or(sees_any, |repo| readable.contains(&repo)));
    Ok((records, last))
}

pub async fn page(access: Access, Query(query): Query<AuditQuery>) -> Result<Html<String>, PageError> {
    let (filter, mut records, mut before) =
        (filter(&access, &query), Vec::new(), Some(query.before.unwrap_or(i64::MAX)));
    for _ in 0..MOST_BATCHES {
        let Some(from) = before.filter(|_| records.len() <= ROWS) else { break };
        let (found, last) = batch(&access, &filter, Cursor::Before(from)).await?;
        records.extend(found);
        before = last;
    }
    let older = if records.len() > ROWS { Some(records[ROWS - 1].0) } else { before };
    show(AuditPage::new(access.layout()?, query, records.iter().take(ROWS).map(|(_, record)| record), older))
}

/// Oldest first, and streamed.
pub async fn export(access: Access, Query(query): Query<AuditQuery>) -> Result<impl IntoResponse, PageError> {
    access.person()?;
    let (filter, format) = (filter(&access, &query), query.format);
    let batches =
        futures_util::stream::try_unfold((access, filter, Some(0)), move |(access, filter, after)| async move {
            let Some(from) = after else { return Ok::<_, std::io::Error>(None) };
            let (records, last) = batch(&access, &filter, Cursor::After(from))
                .await
                .map_err(|_| std::io::Error::other("the export broke off"))?;
            let bytes = format.write(records.iter().map(|(_, record)| record), from == 0)?;
            Ok(Some((bytes, (access, filter, last))))
        });
    let (kind, name) = match format {
        Format::Csv => ("text/csv; charset=utf-8", "attachment; filename=audit.csv"),
        Format::Jsonl => ("application/jsonl", "attachment; filename=audit.jsonl"),
    };
    Ok(([(header::CONTENT_TYPE, kind), (header::CONTENT_DISPOSITION, name)], Body::from_stream(batches)))
}
