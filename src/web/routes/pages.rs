//! Loads the data for the pages of environments, pull requests and runs.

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
    app::App,
    artifacts::{ArtifactStore, LogChunk},
    domain::{
        base::{RunId, SubjectId},
        records::RunRecord,
        rules::ServerConfig,
    },
    render::{Links, Spelling},
    store::Store,
    web::{
        access::Access,
        error::PageError,
        views::{self, LogExcerpt, Overview, PlanSearch, PullPage, RunPage},
    },
};

const LATEST_RUNS: i64 = 200;
/// A log is sent in excerpts of about this size.
const EXCERPT_BYTES: usize = 512 << 10;

/// A repository and a number, as in `host/group/subgroup/name/12`.
#[derive(Deserialize)]
pub struct PullPath {
    path: String,
}

#[derive(Deserialize)]
pub struct LogQuery {
    after: Option<String>,
}

impl PullPath {
    /// The path has the repository's stored name. Its current name works too, unless that is another's stored name.
    pub async fn id(&self, app: &App) -> Result<SubjectId, PageError> {
        let id = self.path.rsplit_once('/').and_then(|(repo, number)| format!("{repo}#{number}").parse().ok());
        let id: SubjectId = id.ok_or_else(|| PageError::not_found(&app.web))?;
        let stored = app.config.current().repo_names.stored(&id.repo);
        let is_current_name = stored != id.repo && app.store.forge_id(&id.repo).await?.is_none();
        Ok(if is_current_name { SubjectId { repo: stored, ..id } } else { id })
    }
}

pub async fn environments(access: Access) -> Result<Html<String>, PageError> {
    let app = &access.app;
    let person = access.person()?;
    let (queue, monitors, latest, mut repos) = tokio::try_join!(
        app.store.queue(),
        app.store.drift_monitors(),
        app.store.latest_runs(LATEST_RUNS),
        app.store.repos()
    )?;
    repos.extend(
        monitors.iter().map(|(id, _)| id).chain(latest.iter().map(|run| &run.subject)).map(|id| id.repo.clone()),
    );
    let readable_repos = access.readable_repos(&repos).await?;
    let sources = views::OverviewData {
        config: &app.config.current(),
        queue: &queue,
        monitors: &monitors,
        latest: &latest,
        readable_repos: &readable_repos,
        now: Timestamp::now(),
    };
    let can_stop_applies =
        (app.web.can_stop_applies || queue.stop.is_some()) && app.web.is_admin(&app.forges, person).await?;
    render_page(Overview::new(access.layout()?, &sources, can_stop_applies))
}

pub async fn pull(
    access: Access,
    Path(path): Path<PullPath>,
    Query(search): Query<PlanSearch>,
) -> Result<Html<String>, PageError> {
    let app = &access.app;
    let id = path.id(app).await?;
    let ((subject, queue), runs) = tokio::try_join!(app.store.snapshot(&id), app.store.runs_of(&id, LATEST_RUNS))?;
    // This check comes before authorization, so that a made-up name costs no call to the forge.
    subject.header.last_seen.as_ref().ok_or_else(|| PageError::not_found(&app.web))?;
    let links = access.authorize(&id).await?;
    let can_act = access.person().is_ok_and(|person| person.login.is_some());
    let page =
        PullPage::new(access.layout()?, links, (&subject, &queue, &app.config.current()), &runs, search, can_act);
    let mut page = page.ok_or_else(|| PageError::not_found(&app.web))?;
    // Outlines are loaded one at a time, since all of them together can be very large.
    for entry in views::entries_by_urgency(&subject) {
        if let Some(plan) = entry.last_plan
            && page.wants(&entry.root.id)
        {
            page.add_plan(&entry.root.id, &app.store.outline(plan).await?);
        }
    }
    render_page(page)
}

pub async fn run(
    access: Access,
    Path(id): Path<i64>,
    Query(position): Query<LogQuery>,
) -> Result<Html<String>, PageError> {
    let (record, links) = find_run(&access, id).await?;
    let app = &access.app;
    let excerpt = read_excerpt(&app.store, &app.artifacts, &app.config.current(), &record, position).await?;
    render_page(RunPage::new(access.layout()?, links, record, excerpt, &app.config.current()))
}

/// Returns the next excerpt of a log as JSON. A run's page polls this route every second.
pub async fn poll_log(
    access: Access,
    Path(id): Path<i64>,
    Query(position): Query<LogQuery>,
) -> Result<Json<Value>, PageError> {
    let (record, _) = find_run(&access, id).await?;
    let app = &access.app;
    let LogExcerpt { html, after, state, is_running, is_partial } =
        read_excerpt(&app.store, &app.artifacts, &app.config.current(), &record, position).await?;
    Ok(Json(json!({ "html": html, "after": after, "state": state, "goes_on": is_running, "is_partial": is_partial })))
}

async fn find_run(access: &Access, id: i64) -> Result<(RunRecord, Links), PageError> {
    let record = access.app.store.run(RunId(id)).await?.ok_or_else(|| PageError::not_found(&access.app.web))?;
    let links = access.authorize(&record.subject).await?;
    Ok((record, links))
}

async fn read_excerpt(
    store: &Store,
    artifacts: &ArtifactStore,
    config: &ServerConfig,
    record: &RunRecord,
    position: LogQuery,
) -> Result<LogExcerpt, PageError> {
    let (is_running, line) = tokio::try_join!(store.is_queued(record.id), store.line_of(record))?;
    let mut after = position.after.as_deref().and_then(LogChunk::parse);
    let mut text = String::new();
    let mut chunks = artifacts.log_chunks(record.id, after).await?.into_iter().peekable();
    while let Some(chunk) = chunks.next_if(|_| text.len() < EXCERPT_BYTES) {
        text += &artifacts.read_log(record.id, chunk).await?;
        after = Some(chunk);
    }
    Ok(LogExcerpt {
        html: views::highlight(&text),
        after: after.map(|chunk| chunk.to_string()).unwrap_or_default(),
        state: views::run_banner(record, line.as_ref(), is_running, Spelling::new(config, &record.subject.repo)),
        is_running,
        is_partial: chunks.peek().is_some(),
    })
}
