//! What the pages' buttons do.

use axum::{Form, extract::Path, response::Redirect};
use serde::Deserialize;

use super::pages::PullPath;
use crate::{
    domain::{base::SubjectId, records::Button, rules::ServerConfig},
    fault::Fault,
    forge::Forges,
    store::Acknowledgement,
    web::{
        access::{Access, is_out_of_reach},
        error::PageError,
    },
};

#[derive(Deserialize)]
pub struct CommandForm {
    token: String,
    command: Button,
}

#[derive(Deserialize)]
pub struct StopForm {
    token: String,
    stop: bool,
}

/// The press goes into the inbox, where it meets the same rules as a comment with its command.
pub async fn command(
    access: Access,
    Path(path): Path<PullPath>,
    Form(form): Form<CommandForm>,
) -> Result<Redirect, PageError> {
    let app = &access.app;
    let subject_id = path.id(app).await?;
    app.store.subject(&subject_id).await?.header.last_seen.ok_or_else(|| PageError::not_found(&app.web))?;
    let person = access.verify_form(&form.token)?;
    let links = access.authorize(&subject_id).await?;
    let unknown = || {
        PageError::refused(
            &app.web,
            "This server does not know who you are on the forge. Give the command as a comment there.",
        )
    };
    let by = person.login.clone().ok_or_else(unknown)?;

    if form.command == Button::Unlock
        && app.web.is_admin(&app.forges, person).await?
        && is_gone(&app.forges, &app.config.current(), &subject_id).await?
    {
        app.store.with_subject(&subject_id, Acknowledgement::None, |tx| tx.close_missing_pull(&by)).await?;
        app.store.abandon_sync(&subject_id).await?;
        if !app.store.queue().await?.has_holds_in(&subject_id.repo) && is_out_of_reach(app, &subject_id.repo).await? {
            app.store.mark_inactive(&subject_id.repo).await?;
        }
        return Ok(Redirect::to(&links.subject_url()));
    }
    app.store.accept_button(&subject_id, by, form.command).await?;
    Ok(Redirect::to(&format!("{}?asked=true", links.subject_url())))
}

/// Whether the server or the forge refuses the pull request, so that no command on it could be handled.
async fn is_gone(forges: &Forges, config: &ServerConfig, id: &SubjectId) -> Result<bool, Fault> {
    if id.number.pull_number().is_none() {
        return Ok(false);
    }
    if !config.serves(&id.repo) {
        return Ok(true);
    }
    match async { forges.of(&id.repo)?.pull(id).await }.await {
        Ok(_) => Ok(false),
        Err(Fault::Broken(_)) => Ok(true),
        Err(outage) => Err(outage),
    }
}

pub async fn stop_applies(access: Access, Form(form): Form<StopForm>) -> Result<Redirect, PageError> {
    let app = &access.app;
    let person = access.verify_form(&form.token)?;
    let is_admin = (app.web.can_stop_applies || !form.stop) && app.web.is_admin(&app.forges, person).await?;
    let refused = || {
        PageError::refused(
            &app.web,
            "Only the people in the server's --web-admins may stop or resume all applies. Ask one of them.",
        )
    };
    if !is_admin {
        return Err(refused());
    }
    let by = person.login.as_ref().ok_or_else(refused)?;
    app.store.with_queue(|queue_tx| queue_tx.stop_applies(by, form.stop)).await?;
    Ok(Redirect::to(&format!("{}/", app.web.prefix())))
}
