//! Gathering what the pages of environments, pull requests and runs show.

use axum::{
    Json,
    extract::{Path, Query},
    response::Html,
};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Detour, show, visitor::Visitor};
use crate::{
    app::App,
    artifacts::Piece,
    domain::{
        base::{RunId, SubjectId},
        records::RunRecord,
    },
    render::{
        Links,
        pages::{self, Excerpt, Overview, PullPage, RunPage, Search},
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
    pub fn id(&self, app: &App) -> Result<SubjectId, Detour> {
        format!("{}/{}/{}#{}", self.host, self.owner, self.name, self.number)
            .parse()
            .map_err(|_| Detour::not_found(app))
    }
}

pub async fn environments(visitor: Visitor) -> Result<Html<String>, Detour> {
    let (app, person) = (&visitor.app, visitor.person()?);
    let (queue, monitors, latest, mut repos) = tokio::try_join!(
        app.store.queue(),
        app.store.drift_monitors(),
        app.store.latest_runs(LATEST_RUNS),
        app.store.repos()
    )?;
    repos.extend(
        monitors.iter().map(|(id, _)| id).chain(latest.iter().map(|run| &run.subject)).map(|pull| pull.repo.clone()),
    );
    let readable = visitor.readable(&repos).await?;
    let sources = pages::Sources {
        config: &app.config,
        queue: &queue,
        monitors: &monitors,
        latest: &latest,
        readable: &readable,
        now: Timestamp::now(),
    };
    let may_turn = (app.web.can_stop_applies || queue.stop.is_some()) && app.web.is_admin(&app.forges, person).await?;
    show(Overview::new(visitor.frame()?, &sources, may_turn))
}

pub async fn pull(
    visitor: Visitor,
    Path(path): Path<PullPath>,
    Query(search): Query<Search>,
) -> Result<Html<String>, Detour> {
    let (app, id) = (&visitor.app, path.id(&visitor.app)?);
    let ((subject, queue), runs) = tokio::try_join!(app.store.snapshot(&id), app.store.runs_of(&id, LATEST_RUNS))?;
    // First, so that made-up names cost no call to the forge.
    subject.header.last_seen.as_ref().ok_or_else(|| Detour::not_found(app))?;
    let links = visitor.admit_to(&id).await?;
    let can_act = visitor.person().is_ok_and(|person| person.login.is_some());
    let page = PullPage::new(visitor.frame()?, links, (&subject, &queue, &app.config), &runs, search, can_act);
    let mut page = page.ok_or_else(|| Detour::not_found(app))?;
    // One outline at a time, since all of them together can be very large.
    for entry in pages::by_urgency(&subject) {
        if let Some(plan) = entry.last_plan.filter(|_| page.wants(&entry.root.id)) {
            page.add_plan(&entry.root.id, &app.store.outline(plan).await?);
        }
    }
    show(page)
}

pub async fn run(
    visitor: Visitor,
    Path(id): Path<i64>,
    Query(position): Query<Position>,
) -> Result<Html<String>, Detour> {
    let (record, links) = find_run(&visitor, id).await?;
    let excerpt = excerpt(&visitor.app, &record, position).await?;
    show(RunPage::new(visitor.frame()?, links, record, excerpt))
}

/// What the page of a run asks for each second.
pub async fn more_of_log(
    visitor: Visitor,
    Path(id): Path<i64>,
    Query(position): Query<Position>,
) -> Result<Json<Value>, Detour> {
    let Excerpt { html, after, state, goes_on, is_partial } =
        excerpt(&visitor.app, &find_run(&visitor, id).await?.0, position).await?;
    Ok(Json(json!({ "html": html, "after": after, "state": state, "goes_on": goes_on, "is_partial": is_partial })))
}

async fn find_run(visitor: &Visitor, id: i64) -> Result<(RunRecord, Links), Detour> {
    let record = visitor.app.store.run(RunId(id)).await?.ok_or_else(|| Detour::not_found(&visitor.app))?;
    let links = visitor.admit_to(&record.subject).await?;
    Ok((record, links))
}

async fn excerpt(app: &App, record: &RunRecord, position: Position) -> Result<Excerpt, Detour> {
    let (goes_on, line) = tokio::try_join!(app.store.is_queued(record.id), app.store.line_of(record))?;
    let (mut after, mut text) = (position.after.as_deref().and_then(Piece::named), String::new());
    let mut pieces = app.vault.pieces_of_log(record.id, after).await?.into_iter().peekable();
    while let Some(piece) = pieces.next_if(|_| text.len() < PORTION) {
        text += &app.vault.read_log(record.id, piece).await?;
        after = Some(piece);
    }
    Ok(Excerpt {
        html: pages::coloured(&text),
        after: after.map(|piece| piece.to_string()).unwrap_or_default(),
        state: pages::state_of_run(record, line.as_ref(), goes_on),
        goes_on,
        is_partial: pieces.peek().is_some(),
    })
}
