//! The audit trail's page, and its export.

use axum::{
    body::Body,
    extract::Query,
    response::{IntoResponse, Response},
};
use http::{StatusCode, header};

use super::render_page;
use crate::{
    domain::{base::Repo, records::AuditFilter},
    store::{AUDIT_PAGE, Cursor},
    web::{
        access::Requester,
        error::{PageError, parameter},
        views::{AuditLine, AuditPage, AuditQuery, ExportFormat},
    },
};

/// A page stops looking for records that the requester may see after this many batches.
const MAX_BATCHES: usize = 20;
const ROWS_PER_PAGE: usize = 100;

pub async fn page(requester: Requester, Query(query): Query<AuditQuery>) -> Result<Response, PageError> {
    let filter = filter(&requester, &query).await?;
    let mut lines = Vec::new();
    let mut before = Some(parameter("before", &query.before, "a record's number")?.unwrap_or(i64::MAX));
    for _ in 0..MAX_BATCHES {
        let Some(from) = before.filter(|_| lines.len() <= ROWS_PER_PAGE) else { break };
        let (found, last) = batch(&requester, &filter, Cursor::Before(from)).await?;
        lines.extend(found);
        before = last;
    }
    let older = if lines.len() > ROWS_PER_PAGE { Some(lines[ROWS_PER_PAGE - 1].number) } else { before };
    lines.truncate(ROWS_PER_PAGE);
    let page = AuditPage::new(requester.layout()?, query, &lines, older, &requester.app.config.current());
    Ok(render_page(page)?.into_response())
}

/// Streams the matching records as a file, oldest first.
pub async fn export(requester: Requester, Query(query): Query<AuditQuery>) -> Result<Response, PageError> {
    let filter = filter(&requester, &query).await?;
    let format = parameter("format", &query.format, "csv or jsonl")?.unwrap_or(ExportFormat::Jsonl);
    // The first batch is read before the answer begins, so that a fault still gets its notice and not an empty file.
    let (first, after) = batch(&requester, &filter, Cursor::After(0)).await?;
    let first = futures_util::stream::iter([format.write(&first, true)]);
    let rest =
        futures_util::stream::try_unfold((requester, filter, after), move |(requester, filter, after)| async move {
            let Some(from) = after else { return Ok::<_, std::io::Error>(None) };
            let next = batch(&requester, &filter, Cursor::After(from)).await;
            let (lines, last) = next.map_err(|_| std::io::Error::other("the export was interrupted"))?;
            Ok(Some((format.write(&lines, false)?, (requester, filter, last))))
        });
    let (kind, name) = match format {
        ExportFormat::Csv => ("text/csv; charset=utf-8", "attachment; filename=audit.csv"),
        ExportFormat::Jsonl => ("application/jsonl", "attachment; filename=audit.jsonl"),
    };
    let body = Body::from_stream(futures_util::StreamExt::chain(first, rest));
    Ok(([(header::CONTENT_TYPE, kind), (header::CONTENT_DISPOSITION, name)], body).into_response())
}

/// A filter that cannot be read gets the page again, with what was typed and what is wrong with it.
async fn filter(requester: &Requester, query: &AuditQuery) -> Result<AuditFilter, PageError> {
    requester.session()?;
    let (app, config) = (&requester.app, requester.app.config.current());
    let stored = requester.readable_repos(&app.store.repos().await?).await?;
    let known: Vec<_> = stored.iter().flat_map(|repo| [config.repo_names.current(repo), repo.clone()]).collect();
    query.filter(&known).or_else(|problem| {
        let page = AuditPage::with_problem(requester.layout()?, query.clone(), problem);
        Err(PageError::new((StatusCode::BAD_REQUEST, render_page(page)?)))
    })
}

/// Returns the records of the next batch that the requester may see, and the batch's last number if more may follow.
async fn batch(
    requester: &Requester,
    filter: &AuditFilter,
    from: Cursor,
) -> Result<(Vec<AuditLine>, Option<i64>), PageError> {
    let rows = requester.app.store.audit_page(filter, from).await?;
    let last = rows.get(AUDIT_PAGE - 1).map(|(number, _)| *number);
    let mut lines: Vec<_> = rows.into_iter().map(|(number, text)| AuditLine::new(number, text)).collect();
    let readable = requester.readable_repos(&lines.iter().filter_map(AuditLine::repo).collect::<Vec<Repo>>()).await?;
    // A record about the whole server is shown to anyone who can read at least one repository.
    let sees_any = lines.iter().any(AuditLine::is_about_the_server)
        && !requester.readable_repos(&requester.app.store.repos().await?).await?.is_empty();
    lines.retain(|line| line.repo().map_or(sees_any && line.is_about_the_server(), |repo| readable.contains(&repo)));
    Ok((lines, last))
}
