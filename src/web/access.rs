//! Who has sent a request, and what they may see.

use std::{collections::BTreeSet, sync::Arc};

use axum::extract::FromRequestParts;
use http::{StatusCode, request::Parts};
use jiff::SignedDuration;

use super::{routes::PageError, session, views::Layout};
use crate::{
    app::App,
    domain::{
        base::{Repo, SubjectId},
        pull::{SignIn, Viewer},
    },
    fault::Fault,
    render::Links,
};

const FORM_LIFETIME: SignedDuration = SignedDuration::from_hours(24);

pub struct Access {
    pub app: Arc<App>,
    credential: Credential,
}

enum Credential {
    Person(Viewer),
    /// From a link in a comment. It is for one pull request.
    Pass(String),
}

impl FromRequestParts<Arc<App>> for Access {
    type Rejection = PageError;

    async fn from_request_parts(request: &mut Parts, app: &Arc<App>) -> Result<Self, PageError> {
        let pass = url::form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes())
            .find(|(name, _)| name == "t");
        let credential = match (&app.web.sign_in, pass) {
            (None, Some((_, pass))) => Credential::Pass(pass.into_owned()),
            (None, None) => return Err(no_sign_in(app)),
            (Some(_), _) => Credential::Person(session::person(app, request).await?),
        };
        Ok(Self { app: app.clone(), credential })
    }
}

fn no_sign_in(app: &App) -> PageError {
    let text = "Nobody can sign in to this server, so only the links in its comments open. An operator can set up \
                sign-in with --web-client-id or --web-basic-auth.";
    PageError::notice(app, StatusCode::FORBIDDEN, "Follow a link from a pull request", text)
}

impl Access {
    pub fn person(&self) -> Result<&Viewer, PageError> {
        match &self.credential {
            Credential::Person(person) => Ok(person),
            Credential::Pass(_) => Err(no_sign_in(&self.app)),
        }
    }

    /// Returns the pull request's links as this visitor needs them.
    pub async fn admit_to(&self, pull: &SubjectId) -> Result<Links, PageError> {
        let (web, base) = (&self.app.web, self.app.web.prefix().to_owned());
        let pass = match &self.credential {
            Credential::Pass(pass) if web.honours(pass, pull) => Some(pass.clone()),
            Credential::Person(_) if self.readable([&pull.repo]).await?.contains(&pull.repo) => None,
            _ => return Err(PageError::not_found(&self.app)),
        };
        Ok(Links { base, pull: pull.clone(), pass })
    }

    /// A repository that the forge no longer has is one that nobody can read.
    pub async fn readable<'a>(&self, repos: impl IntoIterator<Item = &'a Repo>) -> Result<BTreeSet<Repo>, PageError> {
        let (person, app, mut readable) = (self.person()?, &self.app, BTreeSet::new());
        for repo in repos.into_iter().filter(|repo| app.config.allowlist.allows(repo)).cloned().collect::<BTreeSet<_>>()
        {
            match app.web.lets_read(&app.forges, person, &repo).await {
                Ok(true) => _ = readable.insert(repo),
                Ok(false) | Err(Fault::Broken(_)) => {}
                Err(outage) => return Err(outage.into()),
            }
        }
        Ok(readable)
    }

    pub fn layout(&self) -> Result<Layout, PageError> {
        let (web, person) = (&self.app.web, self.person().ok());
        let form_token = person.map(|person| web.keys.ticket(&form_purpose(person), &(), FORM_LIFETIME)).transpose()?;
        Ok(Layout {
            prefix: web.prefix().to_owned(),
            person: person.map(|person| person.name.clone()),
            can_sign_out: !matches!(web.sign_in, Some(SignIn::Basic { .. })),
            form_token: form_token.unwrap_or_default(),
        })
    }

    /// Only a form from one of our own pages has the token, which another site cannot read.
    pub fn sender_of_form(&self, token: &str) -> Result<&Viewer, PageError> {
        let person = self.person()?;
        let stale = || {
            PageError::notice(
                &self.app,
                StatusCode::FORBIDDEN,
                "Nothing was done",
                "The form is too old, or is not from this server. Go back, reload the page, and try again.",
            )
        };
        self.app.web.keys.redeem::<()>(&form_purpose(person), token).map(|()| person).ok_or_else(stale)
    }
}

fn form_purpose(person: &Viewer) -> String {
    format!("form {}", person.name)
}
