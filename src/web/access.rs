//! Who has sent a request for a page, and what they may see.

use std::{collections::BTreeSet, sync::Arc};

use axum::extract::FromRequestParts;
use http::{StatusCode, request::Parts};
use jiff::SignedDuration;

use super::{Web, error::PageError, session, views::Layout};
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

/// An extractor that accepts only a signed-in person or, on a server without sign-in, a link token.
pub struct Access {
    pub app: Arc<App>,
    credential: Credential,
}

enum Credential {
    Person(Viewer),
    /// The token from a link in a comment. It opens the pages of one subject.
    LinkToken(String),
}

impl FromRequestParts<Arc<App>> for Access {
    type Rejection = PageError;

    async fn from_request_parts(request: &mut Parts, app: &Arc<App>) -> Result<Self, PageError> {
        let token = url::form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes())
            .find(|(name, _)| name == "t");
        let credential = match (&app.web.sign_in, token) {
            (None, Some((_, token))) => Credential::LinkToken(token.into_owned()),
            (None, None) => return Err(no_sign_in(&app.web)),
            (Some(_), _) => Credential::Person(session::person(&app.web, &app.forges, request).await?),
        };
        Ok(Self { app: app.clone(), credential })
    }
}

fn no_sign_in(web: &Web) -> PageError {
    let text = "Nobody can sign in to this server, so its pages open only from the links in its comments. An \
                operator can set up sign-in with --web-client-id or --web-basic-auth.";
    PageError::notice(web, StatusCode::FORBIDDEN, "Follow a link from a pull request", text)
}

impl Access {
    pub fn person(&self) -> Result<&Viewer, PageError> {
        match &self.credential {
            Credential::Person(person) => Ok(person),
            Credential::LinkToken(_) => Err(no_sign_in(&self.app.web)),
        }
    }

    /// Checks that the requester may see the subject. Returns its links, which carry the requester's link token if
    /// there is one.
    pub async fn authorize(&self, subject_id: &SubjectId) -> Result<Links, PageError> {
        let web = &self.app.web;
        let token = match &self.credential {
            Credential::LinkToken(token) if web.accepts_link_token(token, subject_id) => Some(token.clone()),
            Credential::Person(_) if self.readable_repos([&subject_id.repo]).await?.contains(&subject_id.repo) => None,
            // An admin must be able to release the holds of a repository that nobody can read any more.
            Credential::Person(person)
                if web.is_admin(&self.app.forges, person).await?
                    && is_out_of_reach(&self.app, &subject_id.repo).await? =>
            {
                None
            }
            _ => return Err(PageError::not_found(&self.app.web)),
        };
        Ok(Links { base: web.prefix().to_owned(), subject_id: subject_id.clone(), token })
    }

    /// Returns the repositories among `repos` that the requester can read. Nobody can read one that the forge no longer
    /// has.
    pub async fn readable_repos<'a>(
        &self,
        repos: impl IntoIterator<Item = &'a Repo>,
    ) -> Result<BTreeSet<Repo>, PageError> {
        let person = self.person()?;
        let app = &self.app;
        let mut readable_repos = BTreeSet::new();
        for repo in repos.into_iter().filter(|repo| app.config.current().serves(repo)).cloned().collect::<BTreeSet<_>>()
        {
            match app.web.can_read(&app.forges, person, &repo).await {
                Ok(true) => _ = readable_repos.insert(repo),
                Ok(false) | Err(Fault::Broken(_)) => {}
                Err(outage) => return Err(outage.into()),
            }
        }
        Ok(readable_repos)
    }

    pub fn layout(&self) -> Result<Layout, PageError> {
        let web = &self.app.web;
        let person = self.person().ok();
        let form_token =
            person.map(|person| web.keys.encrypt_expiring(&form_purpose(person), &(), FORM_LIFETIME)).transpose()?;
        Ok(Layout {
            prefix: web.prefix().to_owned(),
            person: person.map(|person| person.name.clone()),
            can_sign_out: !matches!(web.sign_in, Some(SignIn::Basic { .. })),
            form_token: form_token.unwrap_or_default(),
        })
    }

    /// Checks a form's CSRF token, and returns the person who sent it. Only our own pages have the token, and another
    /// site cannot read them.
    pub fn verify_form(&self, token: &str) -> Result<&Viewer, PageError> {
        let person = self.person()?;
        let stale = || {
            PageError::refused(
                &self.app.web,
                "The form is too old, or is not from this server. Go back, reload the page, and try again.",
            )
        };
        self.app.web.keys.decrypt_unexpired::<()>(&form_purpose(person), token).map(|()| person).ok_or_else(stale)
    }
}

fn form_purpose(person: &Viewer) -> String {
    format!("form {}", person.name)
}

/// Whether the repository has left the allowlist, or the bot can no longer see it.
pub async fn is_out_of_reach(app: &App, repo: &Repo) -> Result<bool, Fault> {
    match app.forges.of(repo) {
        Ok(forge) if app.config.current().serves(repo) => Ok(forge.repository(repo, None).await?.is_none()),
        _ => Ok(true),
    }
}
