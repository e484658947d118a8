//! What the pages' buttons do.

use axum::{Form, extract::Path, response::Redirect};
use http::StatusCode;
use serde::Deserialize;

use super::{PageError, pages::PullPath};
use crate::{domain::records::Button, web::access::Access};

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
    let (app, pull) = (&access.app, path.id(&access.app)?);
    app.store.subject(&pull).await?.header.last_seen.ok_or_else(|| PageError::not_found(app))?;
    let (person, links) = (access.sender_of_form(&form.token)?, access.admit_to(&pull).await?);
    let unknown = || {
        PageError::notice(
            app,
            StatusCode::FORBIDDEN,
            "Nothing was done",
            "This server does not know who you are on the forge. Give the command as a comment there.",
        )
    };
    let by = person.login.clone().ok_or_else(unknown)?;

    app.store.press(&pull, by, form.command).await?;
    Ok(Redirect::to(&format!("{}?asked=true", links.pull())))
}

pub async fn switch(access: Access, Form(form): Form<StopForm>) -> Result<Redirect, PageError> {
    let (app, person) = (&access.app, access.sender_of_form(&form.token)?);
    let is_admin = (app.web.can_stop_applies || !form.stop) && app.web.is_admin(&app.forges, person).await?;
    let refused = || {
        PageError::notice(
            app,
            StatusCode::FORBIDDEN,
            "Nothing was done",
            "Only the people in the server's --web-admins may stop or start all applies. Ask one of them.",
        )
    };
    let by = person.login.as_ref().filter(|_| is_admin).ok_or_else(refused)?;
    app.store.with_queue(|queue_tx| queue_tx.stop_applies(by, form.stop)).await?;
    Ok(Redirect::to(&format!("{}/", app.web.prefix())))
}
