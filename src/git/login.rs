//! The bot's token for git. It travels in a command's environment: not in a URL, an argument or a file.

use base64::{Engine, prelude::BASE64_STANDARD};
use secrecy::{ExposeSecret, SecretString};

use super::Git;
use crate::domain::{
    pull::{Account, Remote},
    terraform::Variables,
};

/// Where a submodule's commits or a repository's LFS objects are fetched from.
pub struct Upstream {
    pub url: String,
    pub token: Option<SecretString>,
    /// Runs wait for an outage of the forge to pass, but not for that of any other host.
    pub is_forge: bool,
}

impl Git {
    /// A pull request chooses a submodule's URL. So git may use only network protocols that need no other program,
    /// and none of the machine's own credentials: no helper, no `.netrc` and no configured header.
    pub(super) fn for_submodule(&self, upstream: &Upstream) -> Variables {
        let emptied = |key: String| (key, String::new());
        let mut settings =
            vec![emptied("credential.helper".to_owned()), emptied(format!("http.{}.extraHeader", upstream.url))];
        settings.extend(upstream.token.iter().map(|token| header(&upstream.url, token)));
        let mut variables = self.configured(settings);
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
        self.configured(vec![header(&remote.url, &remote.token)])
    }

    /// For modules anywhere on the forge, also where their source says SSH.
    pub fn for_modules(&self, account: &Account, token: &SecretString) -> Variables {
        let (base, host) = (format!("{}/", account.base()), account.host());
        let instead_of = |ssh: String| (format!("url.{base}.insteadOf"), ssh);
        self.configured(vec![
            header(&base, token),
            instead_of(format!("ssh://git@{host}/")),
            instead_of(format!("git@{host}:")),
        ])
    }

    fn configured(&self, settings: Vec<(String, String)>) -> Variables {
        let taken: usize = self.env.get("GIT_CONFIG_COUNT").and_then(|count| count.to_str()?.parse().ok()).unwrap_or(0);
        let mut variables = Variables::from([
            ("GIT_CONFIG_COUNT".to_owned(), (taken + settings.len()).to_string()),
            ("GIT_HTTP_LOW_SPEED_LIMIT".to_owned(), "1".to_owned()),
            ("GIT_HTTP_LOW_SPEED_TIME".to_owned(), "120".to_owned()),
        ]);
        for (slot, (key, value)) in (taken..).zip(settings) {
            variables.extend([(format!("GIT_CONFIG_KEY_{slot}"), key), (format!("GIT_CONFIG_VALUE_{slot}"), value)]);
        }
        let certificates = self.env.get("GIT_SSL_CAINFO").or(self.env.get("SSL_CERT_FILE"));
        variables.extend(certificates.map(|path| ("GIT_SSL_CAINFO".to_owned(), path.to_string_lossy().into_owned())));
        variables
    }
}

fn header(url: &str, token: &SecretString) -> (String, String) {
    let login = BASE64_STANDARD.encode(format!("x-access-token:{}", token.expose_secret()));
    (format!("http.{url}.extraHeader"), format!("Authorization: Basic {login}"))
}
