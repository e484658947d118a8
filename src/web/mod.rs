//! The web pages. `routes` loads the data, `views` and `templates/` turn it into HTML, and `access` decides who may see
//! it. People sign in through `oauth` and `oidc`, or `password`, and `session` keeps them signed in. `buttons`
//! works out what a person may press.

mod access;
mod answers;
mod buttons;
mod error;
mod oauth;
mod oidc;
mod password;
mod password_limit;
mod requests;
mod routes;
mod session;
mod views;

use std::sync::Mutex;

use url::Url;

use self::{answers::AnswerCache, password_limit::PasswordLimit};
use crate::{
    artifacts::Keyring,
    config::ServerFlags,
    domain::{
        base::{Approver, SubjectId},
        pull::SignIn,
        terraform::PLAN_LIFETIME,
    },
    fault::Fault,
    forge::Forges,
    render::Links,
};

pub use self::routes::routes;

/// The pages' settings, and the state that their requests share.
pub struct Web {
    url: Option<Url>,
    sign_in: Option<SignIn>,
    /// Whether admins may stop all applies. They can lift an existing stop even when this is false.
    can_stop_applies: bool,
    keys: Keyring,
    client: reqwest::Client,
    password_limit: Mutex<PasswordLimit>,
    admins: Vec<Approver>,
    answers: AnswerCache,
}

impl Web {
    pub fn new(flags: &ServerFlags, forges: &Forges, keys: Keyring, client: reqwest::Client) -> anyhow::Result<Self> {
        let url = flags.http.atlantis_url.clone();
        let sign_in = flags.web.sign_in(&forges.accounts(), url.as_ref())?;
        Ok(Self {
            url,
            sign_in,
            can_stop_applies: !flags.web.disable_global_apply_lock,
            keys,
            client,
            password_limit: Mutex::default(),
            admins: flags.web.admins(),
            answers: AnswerCache::default(),
        })
    }

    /// Returns the path that every link starts with. It is empty unless a proxy serves the pages below a path.
    fn prefix(&self) -> &str {
        self.url.as_ref().map_or("", |url| url.path().trim_end_matches('/'))
    }

    fn base_url(&self) -> Option<&str> {
        self.url.as_ref().map(|url| url.as_str().trim_end_matches('/'))
    }

    pub fn links(&self, subject_id: &SubjectId) -> Result<Option<Links>, Fault> {
        let Some(base) = self.base_url() else { return Ok(None) };
        let token = self
            .sign_in
            .is_none()
            .then(|| self.keys.encrypt_expiring(&link_purpose(subject_id), &(), PLAN_LIFETIME))
            .transpose()?;
        Ok(Some(Links { base: base.to_owned(), subject_id: subject_id.clone(), token }))
    }

    /// Link tokens stop working once the server has sign-in.
    fn accepts_link_token(&self, token: &str, subject_id: &SubjectId) -> bool {
        self.sign_in.is_none() && self.keys.decrypt_unexpired::<()>(&link_purpose(subject_id), token).is_some()
    }

    pub fn has_admins(&self) -> bool {
        self.sign_in.is_some() && !self.admins.is_empty()
    }
}

/// A link token is encrypted for one subject, so it opens no other's pages.
fn link_purpose(subject_id: &SubjectId) -> String {
    format!("pass {subject_id}")
}
