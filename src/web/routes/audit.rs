//! The audit trail's page, and its export.

use axum::{
    body::Body,
    extract::Query,
    response::{Html, IntoResponse},
};
use http::header;
use serde_json::Value;

use super::render_page;
use crate::{
    domain::base::Repo,
    store::{AUDIT_PAGE, AuditFilter, Cursor},
    web::{
        access::Access,
        error::PageError,
        views::{AuditPage, AuditQuery, ExportFormat},
    },
};

/// A page stops looking for records that the requester may see after this many batches.
const MAX_BATCHES: usize = 20;
const ROWS_PER_PAGE: usize = 100;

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

/// Returns the records of the next batch that the requester may see, and the batch's last id if more may follow.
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
    let readable_repos =
        access.readable_repos(&records.iter().filter_map(|(_, record)| repo(record)).collect::<Vec<_>>()).await?;
    // A record about the whole server is shown to anyone who can read at least one repository.
    let sees_any = records.iter().any(|(_, record)| repo(record).is_none())
        && !access.readable_repos(&access.app.store.repos().await?).await?.is_empty();
    records.retain(|(_, record)| repo(record).map_or(sees_any, |repo| readable_repos.contains(&repo)));
    Ok((records, last))
}

pub async fn page(access: Access, Query(query): Query<AuditQuery>) -> Result<Html<String>, PageError> {
    let filter = filter(&access, &query);
    let mut records = Vec::new();
    let mut before = Some(query.before.unwrap_or(i64::MAX));
    for _ in 0..MAX_BATCHES {
        if records.len() > ROWS_PER_PAGE {
            break;
        }
        let Some(from) = before else { break };
        let (found, last) = batch(&access, &filter, Cursor::Before(from)).await?;
        records.extend(found);
        before = last;
    }
    let older = if records.len() > ROWS_PER_PAGE { Some(records[ROWS_PER_PAGE - 1].0) } else { before };
    render_page(AuditPage::new(
        access.layout()?,
        query,
        records.iter().take(ROWS_PER_PAGE).map(|(_, record)| record),
        older,
    ))
}

/// Streams the matching records as a file, oldest first.
pub async fn export(access: Access, Query(query): Query<AuditQuery>) -> Result<impl IntoResponse, PageError> {
    access.person()?;
    let filter = filter(&access, &query);
    let format = query.format;
    let batches =
        futures_util::stream::try_unfold((access, filter, Some(0)), move |(access, filter, after)| async move {
            let Some(from) = after else { return Ok::<_, std::io::Error>(None) };
            let (records, last) = batch(&access, &filter, Cursor::After(from))
                .await
                .map_err(|_| std::io::Error::other("the export was interrupted"))?;
            let bytes = format.write(records.iter().map(|(_, record)| record), from == 0)?;
            Ok(Some((bytes, (access, filter, last))))
        });
    let (kind, name) = match format {
        ExportFormat::Csv => ("text/csv; charset=utf-8", "attachment; filename=audit.csv"),
        ExportFormat::Jsonl => ("application/jsonl", "attachment; filename=audit.jsonl"),
    };
    Ok(([(header::CONTENT_TYPE, kind), (header::CONTENT_DISPOSITION, name)], Body::from_stream(batches)))
}
