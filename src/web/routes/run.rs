//! The page of a run, and its log.

use axum::{
    Json,
    extract::{Path, Query},
    response::Html,
};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::render_page;
use crate::{
    artifacts::{ArtifactStore, LogChunk},
    domain::{base::RunId, records::RunRecord},
    fault::Fault,
    render::Links,
    web::{
        access::Requester,
        error::PageError,
        views::{self, LOG_VERSION, LogExcerpt, RunBanner, RunPage},
    },
};

/// A log is sent in excerpts of about this size.
const EXCERPT_BYTES: usize = 512 << 10;

#[derive(Deserialize)]
pub struct LogQuery {
    after: Option<String>,
}

pub async fn page(
    requester: Requester,
    Path(id): Path<String>,
    Query(position): Query<LogQuery>,
) -> Result<Html<String>, PageError> {
    let (record, links, banner) = find_run(&requester, &id).await?;
    let app = &requester.app;
    let excerpt = if requester.shows(LOG_VERSION) {
        LogExcerpt::default()
    } else {
        read_excerpt(&app.artifacts, record.id, position).await?
    };
    render_page(RunPage::new(requester.layout()?, links, record, banner, excerpt, &app.config.current()))
}

/// Returns the next excerpt of a log as JSON. A run's page polls this route every second while the run goes on.
pub async fn poll_log(
    requester: Requester,
    Path(id): Path<String>,
    Query(position): Query<LogQuery>,
) -> Result<Json<Value>, PageError> {
    let (record, _, banner) = find_run(&requester, &id).await?;
    let LogExcerpt { html, after, is_partial } = read_excerpt(&requester.app.artifacts, record.id, position).await?;
    let state = askama::Template::render(&banner).map_err(Fault::broken)?;
    Ok(Json(
        json!({ "html": html, "after": after, "state": state, "goes_on": banner.goes_on, "is_partial": is_partial }),
    ))
}

async fn find_run(requester: &Requester, id: &str) -> Result<(RunRecord, Links, RunBanner), PageError> {
    let (store, id) = (&requester.app.store, RunId(id.parse().map_err(|_| PageError::not_found())?));
    let record = store.run(id).await?.ok_or_else(PageError::not_found)?;
    let links = requester.authorize(&record.subject).await?;
    // The queue is read first, so that a run which is not in it has its result.
    let (subject, queue) = store.snapshot(&record.subject).await?;
    let readable = requester.readable_repos(queue.repos_waited_for(|run| run.id == id)).await?;
    let data = views::BannerData {
        subject: &subject,
        queue: &queue,
        config: &requester.app.config.current(),
        readable: &readable,
        now: Timestamp::now(),
    };
    let banner = RunBanner::new(&record, &store.result_of(&record).await?, &data, &links);
    Ok((record, links, banner))
}

async fn read_excerpt(artifacts: &ArtifactStore, run: RunId, position: LogQuery) -> Result<LogExcerpt, Fault> {
    let mut after = position.after.as_deref().and_then(LogChunk::parse);
    let mut text = String::new();
    let mut chunks = artifacts.log_chunks(run, after).await?.into_iter().peekable();
    while let Some(chunk) = chunks.next_if(|_| text.len() < EXCERPT_BYTES) {
        text += &artifacts.read_log(run, chunk).await?;
        after = Some(chunk);
    }
    Ok(LogExcerpt {
        html: views::highlight(&text),
        after: after.map(|chunk| chunk.to_string()).unwrap_or_default(),
        is_partial: chunks.peek().is_some(),
    })
}
