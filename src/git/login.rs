//! The bot's login for git. The token travels in a command's environment, and never in a URL, an argument or a file.

use base64::{Engine, prelude::BASE64_STANDARD};
use secrecy::ExposeSecret;

use super::Git;
use crate::domain::{
    pull::{Account, GitLogin, Remote},
    terraform::Variables,
};

/// Where a submodule's commits or a repository's LFS objects are fetched from.
pub struct Upstream {
    pub url: String,
    pub login: Option<GitLogin>,
    /// Runs wait for an outage of the forge to pass, but not for an outage of any other host.
    pub is_forge: bool,
}

impl Git {
    /// A pull request chooses a submodule's URL. So git may use only network protocols that need no other program,
    /// and none of the machine's own credentials: no helper, no `.netrc` and no configured header.
    pub(super) fn for_submodule(&self, upstream: &Upstream) -> Variables {
        let emptied = |key: String| (key, String::new());
        let mut settings =
            vec![emptied("credential.helper".to_owned()), emptied(format!("http.{}.extraHeader", upstream.url))];
        if let Some(login) = &upstream.login {
            settings.push(auth_header(&upstream.url, login));
        }
        let mut variables = self.config_variables(settings);
        let fixed = [
            ("GIT_ALLOW_PROTOCOL", "https:http:git"),
            ("GIT_ASKPASS", ""),
            ("HOME", "/dev/null"),
            ("NETRC", "/dev/null"),
        ];
        variables.extend(fixed.map(|(name, value)| (name.to_owned(), value.to_owned())));
        variables
    }

    pub(super) fn signed_in(&self, remote: &Remote) -> Variables {
        self.config_variables(vec![auth_header(&remote.url, &remote.login)])
    }

    /// The variables with which git fetches modules from anywhere on the forge, even if a module's source says SSH.
    pub fn for_modules(&self, account: &Account, login: &GitLogin) -> Variables {
        let base = format!("{}/", account.base_url());
        let host = account.host();
        let instead_of = |ssh: String| (format!("url.{base}.insteadOf"), ssh);
        self.config_variables(vec![
            auth_header(&base, login),
            instead_of(format!("ssh://git@{host}/")),
            instead_of(format!("git@{host}:")),
        ])
    }

    /// Adds `settings` to the git configuration that the server's own environment already has.
    fn config_variables(&self, settings: Vec<(String, String)>) -> Variables {
        let taken: usize = self.env.get("GIT_CONFIG_COUNT").and_then(|count| count.to_str()?.parse().ok()).unwrap_or(0);
        let mut variables = Variables::from([
            ("GIT_CONFIG_COUNT".to_owned(), (taken + settings.len()).to_string()),
            ("GIT_HTTP_LOW_SPEED_LIMIT".to_owned(), "1".to_owned()),
            ("GIT_HTTP_LOW_SPEED_TIME".to_owned(), "60".to_owned()),
        ]);
        for (slot, (key, value)) in (taken..).zip(settings) {
            variables.extend([(format!("GIT_CONFIG_KEY_{slot}"), key), (format!("GIT_CONFIG_VALUE_{slot}"), value)]);
        }
        if let Some(path) = self.env.get("GIT_SSL_CAINFO").or(self.env.get("SSL_CERT_FILE")) {
            variables.insert("GIT_SSL_CAINFO".to_owned(), path.to_string_lossy().into_owned());
        }
        variables
    }
}

fn auth_header(url: &str, login: &GitLogin) -> (String, String) {
    let login = BASE64_STANDARD.encode(format!("{}:{}", login.user, login.token.expose_secret()));
    (format!("http.{url}.extraHeader"), format!("Authorization: Basic {login}"))
}
