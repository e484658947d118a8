//! The flags that say who may see the web pages.

use anyhow::{Context, bail, ensure};
use secrecy::SecretString;
use url::Url;

use super::nonempty_secret;
use crate::domain::{
    base::{Approver, Login},
    pull::{Account, ClaimRule, OAuthClient, OidcProvider, SignIn},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Web pages")]
pub struct WebFlags {
    /// Sign people in through this OAuth application of the forge, or of --web-oidc-issuer
    #[arg(long, value_name = "ID")]
    web_client_id: Option<String>,
    /// The secret of the OAuth application in --web-client-id
    #[arg(long, value_name = "SECRET")]
    web_client_secret: Option<SecretString>,
    /// The forge of that OAuth application if the server has several, as in github, gitlab or gitea
    #[arg(long, value_name = "FORGE")]
    web_forge: Option<String>,
    /// Sign people in through this OpenID Connect provider, instead of the forge
    #[arg(long, value_name = "URL")]
    web_oidc_issuer: Option<Url>,
    /// Who may sign in through OpenID Connect, as in groups=sre,email=a@example.com, or * for anyone. They see every
    /// repository
    #[arg(long, value_name = "CLAIM=VALUE", value_delimiter = ',')]
    web_oidc_allow: Vec<ClaimRule>,
    /// The claim that holds a person's login on the forge. Without this flag, people can only read
    #[arg(long, value_name = "CLAIM")]
    web_oidc_login_claim: Option<String>,
    /// The scopes to request from the provider, separated by spaces or commas
    #[arg(long, value_name = "SCOPES", default_value = "openid profile email")]
    web_oidc_scopes: String,
    /// Sign people in with one shared user name and password. They see every repository
    #[arg(long)]
    web_basic_auth: bool,
    /// The user name for --web-basic-auth. Buttons act as the forge user with this login
    #[arg(long, value_name = "LOGIN", default_value = "atlantis")]
    web_username: Login,
    /// The password for --web-basic-auth
    #[arg(long, value_name = "SECRET")]
    web_password: Option<SecretString>,
    /// The logins and @org/teams that may stop all applies [default: the user of --web-basic-auth]
    #[arg(long, value_name = "PEOPLE", value_delimiter = ',', value_parser = |text: &str| Approver::try_from(text.to_owned()))]
    web_admins: Vec<Approver>,
    /// Do not let anyone stop all applies
    #[arg(long)]
    pub disable_global_apply_lock: bool,
}

impl WebFlags {
    pub fn sign_in(&self, accounts: &[Account], own_url: Option<&Url>) -> anyhow::Result<Option<SignIn>> {
        let is_for_oidc = !self.web_oidc_allow.is_empty() || self.web_oidc_login_claim.is_some();
        ensure!(
            !is_for_oidc || self.web_oidc_issuer.is_some(),
            "--web-oidc-allow and --web-oidc-login-claim have no effect by themselves: give --web-oidc-issuer"
        );
        if self.web_password.is_some() && !self.web_basic_auth {
            tracing::warn!("--web-password has no effect: give --web-basic-auth");
        }
        let client = match (self.web_client_id.clone(), nonempty_secret(&self.web_client_secret), self.web_basic_auth) {
            (None, None, false) if self.web_oidc_issuer.is_none() => return Ok(None),
            (None, None, true) if self.web_oidc_issuer.is_none() => {
                let password = nonempty_secret(&self.web_password)
                    .context("--web-basic-auth has no default password: set PLANGATE_WEB_PASSWORD")?;
                return Ok(Some(SignIn::Basic { user: self.web_username.clone(), password }));
            }
            (Some(id), Some(secret), false) => OAuthClient { id, secret },
            (.., true) => bail!("give --web-basic-auth or --web-client-id, not both"),
            _ => bail!("signing in needs both --web-client-id and --web-client-secret"),
        };
        ensure!(own_url.is_some(), "signing in needs the URL that people return to: give --atlantis-url");
        let Some(issuer) = self.web_oidc_issuer.clone() else {
            let kinds: Vec<_> = accounts
                .iter()
                .map(|account| account.kind)
                .filter(|kind| self.web_forge.as_ref().is_none_or(|name| kind.is_named(name)))
                .collect();
            let [kind] = kinds[..] else {
                bail!("--web-forge must name the server's forge that issued --web-client-id")
            };
            return Ok(Some(SignIn::Forge(kind, client)));
        };
        ensure!(!self.web_oidc_allow.is_empty(), "say who may sign in, as in --web-oidc-allow groups=sre");
        ensure!(
            self.web_admins.is_empty() || self.web_oidc_login_claim.is_some(),
            "--web-admins are known by their logins: give --web-oidc-login-claim"
        );
        let provider = OidcProvider {
            issuer,
            allowed: self.web_oidc_allow.clone(),
            login_claim: self.web_oidc_login_claim.clone(),
            scopes: self.web_oidc_scopes.replace(',', " "),
        };
        Ok(Some(SignIn::Oidc(provider, client)))
    }

    pub fn admins(&self) -> Vec<Approver> {
        if self.web_admins.is_empty() && self.web_basic_auth {
            vec![Approver::Person(self.web_username.clone())]
        } else {
            self.web_admins.clone()
        }
    }

    pub(super) fn secrets(&self) -> [&Option<SecretString>; 2] {
        [&self.web_client_secret, &self.web_password]
    }
}
