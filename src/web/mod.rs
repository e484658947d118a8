//! Who may see and do what on the web pages.

mod access;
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

/// How long the forge's word on who can read a repository is taken for true.
const MEMORY: Duration = Duration::from_secs(60);
/// The same for a no. Anyone on the forge can sign in, and must not use up its rate limit.
const MEMORY_OF_A_NO: Duration = Duration::from_secs(600);

pub struct Web {
    pub url: Option<Url>,
    pub sign_in: Option<SignIn>,
    /// An earlier stop can be lifted all the same.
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

    /// What the pages' own links start with, where a proxy serves them below a path.
    pub fn prefix(&self) -> &str {
        self.url.as_ref().map_or("", |url| url.path().trim_end_matches('/'))
    }

    pub fn links(&self, pull: &SubjectId) -> Result<Option<Links>, Fault> {
        let Some(url) = &self.url else { return Ok(None) };
        let pass = self
            .sign_in
            .is_none()
            .then(|| self.keys.ticket(&format!("pass {pull}"), &(), PLAN_LIFETIME))
            .transpose()?;
        Ok(Some(Links { base: url.as_str().trim_end_matches('/').to_owned(), pull: pull.clone(), pass }))
    }

    /// Once there is a way to sign in, the links from before open nothing.
    pub fn honours(&self, pass: &str, pull: &SubjectId) -> bool {
        self.sign_in.is_none() && self.keys.redeem::<()>(&format!("pass {pull}"), pass).is_some()
    }

    pub async fn lets_read(&self, forges: &Forges, person: &Viewer, repo: &Repo) -> Result<bool, Fault> {
        let Visibility::AsOnForge { host, token } = &person.visibility else { return Ok(true) };
        let Some(login) = person.login.as_ref().filter(|_| host == repo.host()) else { return Ok(false) };
        let (key, readers) = ((login.clone(), repo.clone()), || lock(&self.readers));
        let known = readers().get(&key).copied().filter(is_remembered);
        if let Some((_, reads)) = known {
            return Ok(reads);
        }
        let reads = forges.of(repo)?.can_read(repo, login, &token.as_str().into()).await?;
        readers().retain(|_, answer| is_remembered(answer));
        readers().insert(key, (Instant::now(), reads));
        Ok(reads)
    }

    pub fn has_admins(&self) -> bool {
        self.sign_in.is_some() && !self.admins.is_empty()
    }

    pub async fn is_admin(&self, forges: &Forges, person: &Viewer) -> Result<bool, Fault> {
        let Some(login) = &person.login else { return Ok(false) };
        let is_theirs =
            |host: &str| !matches!(&person.visibility, Visibility::AsOnForge { host: own, .. } if own != host);
        for team in self.admins.iter().filter_map(Approver::team) {
            for forge in forges.all().filter(|forge| is_theirs(forge.account().host())).collect::<Vec<_>>() {
                if forge.is_member(team, login).await? {
                    return Ok(true);
                }
            }
        }
        Ok(self.admins.contains(&Approver::Person(login.clone())))
    }
}

fn is_remembered((at, reads): &(Instant, bool)) -> bool {
    at.elapsed() < if *reads { MEMORY } else { MEMORY_OF_A_NO }
}
