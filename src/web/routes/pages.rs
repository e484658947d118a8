//! Gathering what the pages of environments, pull requests and runs show.

use axum::{
    Json,
    extract::{Path, Query},
    response::Html,
};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{PageError, show};
use crate::{
    app::App,
    artifacts::Piece,
    domain::{
        base::{RunId, SubjectId},
        records::RunRecord,
    },
    render::Links,
    web::{
        access::Access,
        views::{self, Excerpt, Overview, PullPage, RunPage, Search},
    },
};

const LATEST_RUNS: i64 = 200;
/// A log comes in portions of about this size.
const PORTION: usize = 512 << 10;

#[derive(Deserialize)]
pub struct PullPath {
    host: String,
    owner: String,
    name: String,
    number: String,
}

#[derive(Deserialize)]
pub struct Position {
    after: Option<String>,
}

impl PullPath {
    pub fn id(&self, app: &App) -> Result<SubjectId, PageError> {
        format!("{}/{}/{}#{}", self.host, self.owner, self.name, self.number)
            .parse()
            .map_err(|_| PageError::not_found(app))
    }
}

pub async fn environments(access: Access) -> Result<Html<String>, PageError> {
    let (app, person) = (&access.app, access.person()?);
    let (queue, monitors, latest, mut repos) = tokio::try_join!(
        app.store.queue(),
        app.store.drift_monitors(),
        app.store.latest_runs(LATEST_RUNS),
        app.store.repos()
    )?;
    repos.extend(
        monitors.iter().map(|(id, _)| id).chain(latest.iter().map(|run| &run.subject)).map(|pull| pull.repo.clone()),
    );
    let readable = access.readable(&repos).await?;
    let sources = views::Sources {
        config: &app.config,
        queue: &queue,
        monitors: &monitors,
        latest: &latest,
        readable: &readable,
        now: Timestamp::now(),
    };
    let may_turn = (app.web.can_stop_applies || queue.stop.is_some()) && app.web.is_admin(&app.forges, person).await?;
    show(Overview::new(access.layout()?, &sources, may_turn))
}

pub async fn pull(
    access: Access,
    Path(path): Path<PullPath>,
    Query(search): Query<Search>,
) -> Result<Html<String>, PageError> {
    let (app, id) = (&access.app, path.id(&access.app)?);
    let ((subject, queue), runs) = tokio::try_join!(app.store.snapshot(&id), app.store.runs_of(&id, LATEST_RUNS))?;
    // First, so that made-up names cost no call to the forge.
    subject.header.last_seen.as_ref().ok_or_else(|| PageError::not_found(app))?;
    let links = access.admit_to(&id).await?;
    let can_act = access.person().is_ok_and(|person| person.login.is_some());
    let page = PullPage::new(access.layout()?, links, (&subject, &queue, &app.config), &runs, search, can_act);
    let mut page = page.ok_or_else(|| PageError::not_found(app))?;
    // One outline at a time, since all of them together can be very large.
    for entry in views::by_urgency(&subject) {
        if let Some(plan) = entry.last_plan.filter(|_| page.wants(&entry.root.id)) {
            page.add_plan(&entry.root.id, &app.store.outline(plan).await?);
        }
    }
    show(page)
}

pub async fn run(
    access: Access,
    Path(id): Path<i64>,
    Query(position): Query<Position>,
) -> Result<Html<String>, PageError> {
    let (record, links) = find_run(&access, id).await?;
    let excerpt = excerpt(&access.app, &record, position).await?;
    show(RunPage::new(access.layout()?, links, record, excerpt))
}

/// What the page of a run asks for each second.
pub async fn more_of_log(
    access: Access,
    Path(id): Path<i64>,
    Query(position): Query<Position>,
) -> Result<Json<Value>, PageError> {
    let Excerpt { html, after, state, goes_on, is_partial } =
        excerpt(&access.app, &find_run(&access, id).await?.0, position).await?;
    Ok(Json(json!({ "html": html, "after": after, "state": state, "goes_on": goes_on, "is_partial": is_partial })))
}

async fn find_run(access: &Access, id: i64) -> Result<(RunRecord, Links), PageError> {
    let record = access.app.store.run(RunId(id)).await?.ok_or_else(|| PageError::not_found(&access.app))?;
    let links = access.admit_to(&record.subject).await?;
    Ok((record, links))
}

async fn excerpt(app: &App, record: &RunRecord, position: Position) -> Result<Excerpt, PageError> {
    let (goes_on, line) = tokio::try_join!(app.store.is_queued(record.id), app.store.line_of(record))?;
    let (mut after, mut text) = (position.after.as_deref().and_then(Piece::named), String::new());
    let mut pieces = app.vault.pieces_of_log(record.id, after).await?.into_iter().peekable();
    while let Some(piece) = pieces.next_if(|_| text.len() < PORTION) {
        text += &app.vault.read_log(record.id, piece).await?;
        after = Some(piece);
    }
    Ok(Excerpt {
        html: views::coloured(&text),
        after: after.map(|piece| piece.to_string()).unwrap_or_default(),
        state: views::state_of_run(record, line.as_ref(), goes_on),
        goes_on,
        is_partial: pieces.peek().is_some(),
    })
}
