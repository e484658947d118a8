//! What the pages' buttons do. A button of a pull request first leads to a question, which says what it would change.

use std::time::Duration;

use axum::{
    Form,
    extract::{Path, Query},
    response::{Html, Redirect},
};
use http::StatusCode;
use serde::Deserialize;

use super::{pull::PullPath, render_page};
use crate::{
    app::App,
    domain::{
        base::{Login, ReportId, SubjectId},
        records::Button,
    },
    fault::Fault,
    store::Acknowledgement,
    web::{
        access::{Requester, is_out_of_reach},
        buttons::{Offer, offers},
        error::{NoticeLink, PageError},
        views::{QuestionPage, answer_to_press, digest_of_effect},
    },
};

/// The browser waits this long for a command's answer, so that it usually returns to the new state.
const ANSWER_DEADLINE: Duration = Duration::from_secs(5);
const ANSWER_POLL: Duration = Duration::from_millis(50);

#[derive(Deserialize)]
pub struct QuestionQuery {
    command: Button,
}

#[derive(Deserialize)]
pub struct CommandForm {
    token: String,
    command: Button,
    /// The digest of what the question has listed.
    #[serde(default)]
    confirmed: String,
}

#[derive(Deserialize)]
pub struct StopForm {
    token: String,
    stop: bool,
}

pub async fn ask(
    requester: Requester,
    Path(path): Path<PullPath>,
    Query(query): Query<QuestionQuery>,
) -> Result<Html<String>, PageError> {
    let (subject, queue, links) = path.open(&requester).await?;
    let offer = offers(&requester, &subject, &queue).await?.into_iter().find(|(button, _)| *button == query.command);
    let (button, offer) = offer.ok_or_else(|| {
        let text =
            "There is nothing left for that button to do, or you may not use it. The page has what you can do now.";
        PageError::notice(StatusCode::CONFLICT, "Nothing was done", text, NoticeLink::SamePage)
    })?;
    render_page(QuestionPage::new(
        requester.layout()?,
        links,
        (button, &offer),
        &subject,
        &requester.app.config.current(),
    ))
}

/// The press goes into the inbox, where it meets the same rules as a comment with its command.
pub async fn press(
    requester: Requester,
    Path(path): Path<PullPath>,
    Form(form): Form<CommandForm>,
) -> Result<Redirect, PageError> {
    let (app, (subject, queue, links)) = (&requester.app, path.open(&requester).await?);
    requester.verify_form(&form.token)?;
    let unknown = || {
        PageError::refused("This server does not know who you are on the forge. Give the command as a comment there.")
    };
    let by = requester.login().ok_or_else(unknown)?;

    let offer = offers(&requester, &subject, &queue).await?.into_iter().find(|(button, _)| *button == form.command);
    match offer.map(|(_, offer)| offer) {
        // The person has not been asked, or the press would now change something else than the question has listed.
        Some(offer) if digest_of_effect(&offer, &subject).as_str() != form.confirmed => {
            let command = form.command.command().name().word();
            return Ok(Redirect::to(&format!("{}?command={command}", links.question_url())));
        }
        Some(Offer::CloseMissingPull) => {
            close_missing_pull(app, &subject.id, by).await?;
            return Ok(Redirect::to(&links.subject_url()));
        }
        Some(Offer::Command(_)) | None => {}
    }
    let last_report = app.store.latest_headings(&subject.id).await?.first().map_or(ReportId(0), |(id, _)| *id);
    app.store.accept_button(&subject.id, by.clone(), form.command).await?;
    _ = tokio::time::timeout(ANSWER_DEADLINE, await_answer(app, &subject.id, last_report, by)).await;
    Ok(Redirect::to(&format!("{}?pressed={last_report}", links.subject_url())))
}

async fn await_answer(app: &App, id: &SubjectId, after: ReportId, by: &Login) -> Result<(), Fault> {
    while answer_to_press(&app.store.latest_headings(id).await?, after, by).is_none() {
        tokio::time::sleep(ANSWER_POLL).await;
    }
    Ok(())
}

async fn close_missing_pull(app: &App, id: &SubjectId, by: &Login) -> Result<(), Fault> {
    app.store.with_subject(id, Acknowledgement::None, |tx| tx.close_missing_pull(by)).await?;
    app.store.abandon_sync(id).await?;
    if !app.store.queue().await?.has_holds_in(&id.repo) && is_out_of_reach(app, &id.repo).await? {
        app.store.mark_inactive(&id.repo).await?;
    }
    Ok(())
}

pub async fn stop_applies(requester: Requester, Form(form): Form<StopForm>) -> Result<Redirect, PageError> {
    let app = &requester.app;
    requester.verify_form(&form.token)?;
    let is_allowed = (app.web.can_stop_applies || !form.stop) && requester.is_admin().await?;
    let by = requester.login().filter(|_| is_allowed).ok_or_else(|| {
        PageError::refused(
            "Only the people in the server's --web-admins may stop or resume all applies. Ask one of them.",
        )
    })?;
    app.store.with_queue(|queue_tx| queue_tx.stop_applies(by, form.stop)).await?;
    Ok(Redirect::to(&format!("{}/", app.web.prefix())))
}
