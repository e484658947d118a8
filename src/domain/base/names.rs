//! Names that come from a forge, checked once so that they are safe in a URL, a path or an argument.

use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct InvalidName {
    pub text: String,
    pub expected: &'static str,
}

impl InvalidName {
    pub fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.chars().take(100).collect(), expected }
    }
}

/// Declares a string type that is cheap to clone and always valid. `$check` returns the text in its normal form, or
/// `None` if the text is invalid.
macro_rules! checked_name {
    ($(#[$doc:meta])* $name:ident, $expected:literal, $check:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[derive(schemars::JsonSchema)]
        #[serde(try_from = "String")]
        pub struct $name(std::sync::Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::domain::base::InvalidName;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let check: fn(&str) -> Option<String> = $check;
                check(text).map(|text| Self(text.into())).ok_or_else(|| Self::Err::new(text, $expected))
            }
        }

        impl TryFrom<String> for $name {
            type Error = $crate::domain::base::InvalidName;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}
pub(crate) use checked_name;

/// Whether `text` can be one segment of a URL or a path without escaping. `extra` lists more allowed characters.
pub fn is_segment(text: &str, extra: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c) || extra.contains(c);
    (1..=255).contains(&text.len()) && text.chars().all(allowed) && text != "." && text != ".."
}

checked_name!(
    /// A user's name on a forge. Forges ignore its case, so it is kept in lower case.
    Login,
    "a login",
    |text| is_segment(text, "[]").then(|| text.to_ascii_lowercase())
);

checked_name!(Sha, "a commit id", |text| {
    (matches!(text.len(), 40 | 64) && text.bytes().all(|b| b.is_ascii_hexdigit())).then(|| text.to_ascii_lowercase())
});

checked_name!(Branch, "a branch name", |text| {
    let forbidden = |c: char| c.is_ascii_control() || " ~^:?*[\\".contains(c);
    (!text.is_empty() && !text.contains(forbidden) && !text.contains("..")).then(|| text.to_owned())
});

checked_name!(
    /// A repository as `host/owner/name`, which is how allowlists and `repos.yaml` write it.
    Repo,
    "a repository, as in host/owner/name with no port",
    |text| (text.split('/').count() >= 3 && text.split('/').all(|part| is_segment(part, ""))).then(|| text.to_owned())
);

impl Login {
    /// A GitHub App's login ends in `[bot]`. No forge lets a person have such a login.
    pub fn is_a_github_app(&self) -> bool {
        self.0.ends_with("[bot]")
    }
}

impl Sha {
    pub fn short(&self) -> &str {
        &self.0[..7]
    }
}

impl Repo {
    pub fn is(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }

    pub fn in_lower_case(&self) -> Self {
        Self(self.0.to_ascii_lowercase().into())
    }

    pub fn host(&self) -> &str {
        self.0.split_once('/').map_or("", |(host, _)| host)
    }

    pub fn owner(&self) -> &str {
        self.full_name().rsplit_once('/').map_or("", |(owner, _)| owner)
    }

    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// The name without the host, as in `owner/name`.
    pub fn full_name(&self) -> &str {
        self.0.split_once('/').map_or("", |(_, rest)| rest)
    }
}

/// The forge's own number for a comment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommentId(pub i64);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_could_escape_a_url_or_a_refspec_are_refused() {
        for repo in ["host/owner", "host/../name", "host/owner/name?x", "host//name"] {
            assert!(repo.parse::<Repo>().is_err(), "{repo}");
        }
        for branch in ["", "main:other", "a b", "*", "a..b"] {
            assert!(branch.parse::<Branch>().is_err(), "{branch}");
        }
        assert!("--upload-pack=x".parse::<Sha>().is_err());
    }

    #[test]
    fn logins_ignore_case() {
        assert_eq!("Renovate[bot]".parse::<Login>().unwrap(), "renovate[BOT]".parse().unwrap());
    }
}
