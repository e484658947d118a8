//! The web pages. `routes` loads the data, `views` and `templates/` turn it into HTML, and `access` decides who may see
//! it. People sign in through `oauth` and `oidc`, or `password`, and `session` keeps them signed in.

mod access;
mod error;
mod oauth;
mod oidc;
mod password;
mod password_limit;
mod requests;
mod routes;
mod session;
mod views;

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use url::Url;

use self::password_limit::PasswordLimit;
use crate::{
    artifacts::Keyring,
    config::ServerFlags,
    domain::{
        base::{Approver, Login, Repo, SubjectId},
        pull::{SignIn, Viewer, Visibility},
        terraform::PLAN_LIFETIME,
    },
    fault::Fault,
    forge::Forges,
    render::Links,
    system::sync::lock,
};

use self::oauth::{OAuthFlow, SignInAttempt};
pub use self::routes::routes;

/// How long the forge's answer that someone can read a repository is cached.
const READER_CACHE_TIME: Duration = Duration::from_secs(60);
/// A refusal is cached for longer, because anyone on the forge can sign in and must not use up the bot's rate limit.
const NON_READER_CACHE_TIME: Duration = Duration::from_secs(600);

/// The pages' settings, and the state that their requests share.
pub struct Web {
    pub url: Option<Url>,
    pub sign_in: Option<SignIn>,
    /// Whether admins may stop all applies. They can lift an existing stop even when this is false.
    pub can_stop_applies: bool,
    pub keys: Keyring,
    pub client: reqwest::Client,
    pub password_limit: Mutex<PasswordLimit>,
    admins: Vec<Approver>,
    readers: Mutex<HashMap<(Login, Repo), (Instant, bool)>>,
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
            readers: Mutex::default(),
        })
    }

    /// Returns the path that every link starts with. It is empty unless a proxy serves the pages below a path.
    pub fn prefix(&self) -> &str {
        self.url.as_ref().map_or("", |url| url.path().trim_end_matches('/'))
    }

    pub fn links(&self, subject_id: &SubjectId) -> Result<Option<Links>, Fault> {
        let Some(url) = &self.url else { return Ok(None) };
        let token = self
            .sign_in
            .is_none()
            .then(|| self.keys.encrypt_expiring(&format!("pass {subject_id}"), &(), PLAN_LIFETIME))
            .transpose()?;
        Ok(Some(Links { base: url.as_str().trim_end_matches('/').to_owned(), subject_id: subject_id.clone(), token }))
    }

    /// Link tokens stop working once the server has sign-in.
    pub fn accepts_link_token(&self, token: &str, subject_id: &SubjectId) -> bool {
        self.sign_in.is_none() && self.keys.decrypt_unexpired::<()>(&format!("pass {subject_id}"), token).is_some()
    }

    pub async fn can_read(&self, forges: &Forges, person: &Viewer, repo: &Repo) -> Result<bool, Fault> {
        let Visibility::AsOnForge { host, token } = &person.visibility else { return Ok(true) };
        let Some(login) = &person.login else { return Ok(false) };
        if host != repo.host() {
            return Ok(false);
        }
        let key = (login.clone(), repo.clone());
        let readers = || lock(&self.readers);
        let known = readers().get(&key).copied().filter(is_fresh);
        if let Some((_, reads)) = known {
            return Ok(reads);
        }
        let reads = forges.of(repo)?.can_read(repo, login, &token.as_str().into()).await?;
        readers().retain(|_, answer| is_fresh(answer));
        readers().insert(key, (Instant::now(), reads));
        Ok(reads)
    }

    pub fn has_admins(&self) -> bool {
        self.sign_in.is_some() && !self.admins.is_empty()
    }

    pub async fn is_admin(&self, forges: &Forges, person: &Viewer) -> Result<bool, Fault> {
        let Some(login) = &person.login else { return Ok(false) };
        let is_own_forge =
            |host: &str| !matches!(&person.visibility, Visibility::AsOnForge { host: own, .. } if own != host);
        if self.admins.contains(&Approver::Person(login.clone())) {
            return Ok(true);
        }
        // A single name is only ever a person here, because any forge may be asked, and one may have a group of that name.
        for team in self.admins.iter().filter(|admin| matches!(admin, Approver::Team(_))).map(Approver::as_team) {
            for forge in forges.all().filter(|forge| is_own_forge(forge.account().host())).collect::<Vec<_>>() {
                if forge.is_member(&team, login).await? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

fn is_fresh((at, reads): &(Instant, bool)) -> bool {
    at.elapsed() < if *reads { READER_CACHE_TIME } else { NON_READER_CACHE_TIME }
}
