//! Who has sent a request, and what they may see.

use std::{collections::BTreeSet, sync::Arc};

use axum::extract::FromRequestParts;
use http::{StatusCode, request::Parts};
use jiff::SignedDuration;

use super::{Detour, session};
use crate::{
    app::App,
    domain::{
        base::{Repo, SubjectId},
        pull::{SignIn, Viewer},
    },
    fault::Fault,
    render::{Links, pages::Frame},
};

const FORM_LIFETIME: SignedDuration = SignedDuration::from_hours(24);

pub struct Visitor {
    pub app: Arc<App>,
    credential: Credential,
}

enum Credential {
    Person(Viewer),
    /// From a link in a comment. It is for one pull request.
    Pass(String),
}

impl FromRequestParts<Arc<App>> for Visitor {
    type Rejection = Detour;

    async fn from_request_parts(request: &mut Parts, app: &Arc<App>) -> Result<Self, Detour> {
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

fn no_sign_in(app: &App) -> Detour {
    let text = "Nobody can sign in to this server, so only the links in its comments open. An operator can set up \
                sign-in with --web-client-id or --web-basic-auth.";
    Detour::notice(app, StatusCode::FORBIDDEN, "Follow a link from a pull request", text)
}

impl Visitor {
    pub fn person(&self) -> Result<&Viewer, Detour> {
        match &self.credential {
            Credential::Person(person) => Ok(person),
            Credential::Pass(_) => Err(no_sign_in(&self.app)),
        }
    }

    /// Returns the pull request's links as this visitor needs them.
    pub async fn admit_to(&self, pull: &SubjectId) -> Result<Links, Detour> {
        let (web, base) = (&self.app.web, self.app.web.prefix().to_owned());
        let pass = match &self.credential {
            Credential::Pass(pass) if web.honours(pass, pull) => Some(pass.clone()),
            Credential::Person(_) if self.readable([&pull.repo]).await?.contains(&pull.repo) => None,
            _ => return Err(Detour::not_found(&self.app)),
        };
        Ok(Links { base, pull: pull.clone(), pass })
    }

    /// A repository that the forge no longer has is one that nobody can read.
    pub async fn readable<'a>(&self, repos: impl IntoIterator<Item = &'a Repo>) -> Result<BTreeSet<Repo>, Detour> {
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

    pub fn frame(&self) -> Result<Frame, Detour> {
        let (web, person) = (&self.app.web, self.person().ok());
        let form_token = person.map(|person| web.keys.ticket(&form_purpose(person), &(), FORM_LIFETIME)).transpose()?;
        Ok(Frame {
            prefix: web.prefix().to_owned(),
            person: person.map(|person| person.name.clone()),
            can_sign_out: !matches!(web.sign_in, Some(SignIn::Basic { .. })),
            form_token: form_token.unwrap_or_default(),
        })
    }

    /// Only a form from one of our own pages has the token, which another site cannot read.
    pub fn sender_of_form(&self, token: &str) -> Result<&Viewer, Detour> {
        let person = self.person()?;
        let stale = || {
            Detour::notice(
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
