//! Who has sent a request for a page, and what they may see.

use std::{collections::BTreeSet, sync::Arc};

use axum::extract::FromRequestParts;
use http::{StatusCode, Uri, request::Parts};
use jiff::SignedDuration;

use super::{
    Web,
    answers::ForgeQuery,
    error::{NoticeLink, PageError},
    session::{self, Session},
    views::Layout,
};
use crate::{
    app::App,
    domain::{
        base::{Approver, Login, Repo, SubjectId},
        pull::{SignIn, Viewer, Visibility},
    },
    fault::{Failure, Fault},
    forge::ReadAccess,
    render::Links,
};

const FORM_LIFETIME: SignedDuration = SignedDuration::from_hours(24);
/// The script of a page sends this header when it reads the page again. It lists the versions of the parts that it has.
pub const SHOWN_HEADER: &str = "x-shown-versions";

/// An extractor that accepts only a signed-in person or, on a server without sign-in, a link token.
pub struct Requester {
    pub app: Arc<App>,
    credential: Credential,
    shown_versions: String,
}

enum Credential {
    Session(Session),
    /// The token from a link in a comment. It opens the pages of one subject.
    LinkToken(String),
}

struct TokenRefused;

impl FromRequestParts<Arc<App>> for Requester {
    type Rejection = PageError;

    async fn from_request_parts(request: &mut Parts, app: &Arc<App>) -> Result<Self, PageError> {
        let credential = match (&app.web.sign_in, request.extensions.get::<Session>()) {
            (None, _) => Credential::LinkToken(link_token(&request.uri).ok_or_else(no_sign_in)?),
            (Some(_), Some(session)) => Credential::Session(session.clone()),
            (Some(_), None) => return Err(session::ask_to_sign_in(app, request).await),
        };
        let shown_versions =
            request.headers.get(SHOWN_HEADER).and_then(|value| value.to_str().ok()).unwrap_or_default();
        Ok(Self { app: app.clone(), credential, shown_versions: shown_versions.to_owned() })
    }
}

pub fn link_token(uri: &Uri) -> Option<String> {
    let mut query = url::form_urlencoded::parse(uri.query()?.as_bytes());
    query.find(|(name, _)| name == "t").map(|(_, token)| token.into_owned())
}

fn no_sign_in() -> PageError {
    let text = "Nobody can sign in to this server, so its pages open only from the links in its comments. An \
                operator can set up sign-in with --web-client-id or --web-basic-auth.";
    PageError::notice(StatusCode::FORBIDDEN, "Follow a link from a pull request", text, NoticeLink::FirstPage)
}

impl Requester {
    pub fn session(&self) -> Result<&Session, PageError> {
        match &self.credential {
            Credential::Session(session) => Ok(session),
            Credential::LinkToken(_) => Err(no_sign_in()),
        }
    }

    /// The requester's login on the forge, without which they can only read.
    pub fn login(&self) -> Option<&Login> {
        self.session().ok()?.viewer.login.as_ref()
    }

    /// Whether the browser shows this version of a part of the page already, so that the part need not be loaded.
    pub fn shows(&self, version: &str) -> bool {
        self.shown_versions.split(' ').any(|shown| shown == version)
    }

    /// Checks that the requester may see the subject. Returns its links, which carry the requester's link token if
    /// there is one.
    pub async fn authorize(&self, subject_id: &SubjectId) -> Result<Links, PageError> {
        let (web, repo) = (&self.app.web, &subject_id.repo);
        let token = match &self.credential {
            Credential::LinkToken(token) if web.accepts_link_token(token, subject_id) => Some(token.clone()),
            Credential::Session(_) if self.readable_repos([repo]).await?.contains(repo) => None,
            // An admin must be able to release the holds of a repository that nobody can read any more.
            Credential::Session(_) if self.is_admin().await? && is_out_of_reach(&self.app, repo).await? => None,
            _ => return Err(PageError::not_found()),
        };
        Ok(Links { base: web.prefix().to_owned(), subject_id: subject_id.clone(), token })
    }

    /// Returns the repositories among `repos` that the requester can read. Nobody can read one that the forge no longer
    /// has, and a link token opens no repository as a whole.
    pub async fn readable_repos<'a>(
        &self,
        repos: impl IntoIterator<Item = &'a Repo>,
    ) -> Result<BTreeSet<Repo>, PageError> {
        let mut readable = BTreeSet::new();
        let Ok(session) = self.session() else { return Ok(readable) };
        let config = self.app.config.current();
        for repo in repos.into_iter().filter(|repo| config.serves(repo)).cloned().collect::<BTreeSet<_>>() {
            match self.can_read(&session.viewer, &repo).await {
                Ok(true) => _ = readable.insert(repo),
                Ok(false) | Err(Failure::Fault(Fault::Broken(_))) => {}
                Err(Failure::Fault(outage)) => return Err(outage.into()),
                Err(Failure::User(TokenRefused)) => return Err(session::end_after_refusal(&self.app, session).await),
            }
        }
        Ok(readable)
    }

    async fn can_read(&self, viewer: &Viewer, repo: &Repo) -> Result<bool, Failure<TokenRefused>> {
        let Visibility::AsOnForge { host, token } = &viewer.visibility else { return Ok(true) };
        let Some(login) = viewer.login.as_ref().filter(|_| host == repo.host()) else { return Ok(false) };
        let ask = async {
            match self.app.forges.of(repo)?.can_read(repo, login, &token.as_str().into()).await? {
                ReadAccess::TokenRefused => Err(Failure::User(TokenRefused)),
                access => Ok(access == ReadAccess::Granted),
            }
        };
        self.app.web.answers.get(login, ForgeQuery::CanRead(repo.clone()), ask).await
    }

    pub async fn is_admin(&self) -> Result<bool, Fault> {
        let (Ok(session), Some(login), web) = (self.session(), self.login(), &self.app.web) else { return Ok(false) };
        if web.admins.contains(&Approver::Person(login.clone())) {
            return Ok(true);
        }
        let is_own_forge =
            |host: &str| !matches!(&session.viewer.visibility, Visibility::AsOnForge { host: own, .. } if own != host);
        // A single name is only ever a person here, because any forge may be asked, and one may have a group of that name.
        for team in web.admins.iter().filter(|admin| matches!(admin, Approver::Team(_))).map(Approver::as_team) {
            for forge in self.app.forges.all().filter(|forge| is_own_forge(forge.account().host())).collect::<Vec<_>>()
            {
                let query = ForgeQuery::IsMember(forge.account().host().to_owned(), team.clone());
                if web.answers.get(login, query, forge.is_member(&team, login)).await? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub fn layout(&self) -> Result<Layout, Fault> {
        layout(&self.app.web, self.session().ok())
    }

    /// Checks a form's CSRF token. Only our own pages have the token, and another site cannot read them.
    pub fn verify_form(&self, token: &str) -> Result<&Session, PageError> {
        let (session, web) = (self.session()?, &self.app.web);
        let stale =
            || PageError::refused("The form is too old, or is not from this server. Open the page again, and retry.");
        web.keys.decrypt_unexpired::<()>(&form_purpose(session), token).ok_or_else(stale)?;
        self.login().inspect(|login| web.answers.forget_rights_of(login));
        Ok(session)
    }
}

pub fn layout(web: &Web, session: Option<&Session>) -> Result<Layout, Fault> {
    let form_token = session.map(|session| web.keys.encrypt_expiring(&form_purpose(session), &(), FORM_LIFETIME));
    Ok(Layout {
        prefix: web.prefix().to_owned(),
        has_navigation: web.sign_in.is_some(),
        person: session.map(|session| session.viewer.name.clone()),
        can_sign_out: !matches!(web.sign_in, Some(SignIn::Basic { .. })),
        form_token: form_token.transpose()?.unwrap_or_default(),
    })
}

fn form_purpose(session: &Session) -> String {
    format!("form {}", session.viewer.name)
}

/// Whether the repository has left the allowlist, or the bot can no longer see it.
pub async fn is_out_of_reach(app: &App, repo: &Repo) -> Result<bool, Fault> {
    match app.forges.of(repo) {
        Ok(forge) if app.config.current().serves(repo) => Ok(forge.repository(repo, None).await?.is_none()),
        _ => Ok(true),
    }
}
