//! Who is looking at the web pages, and the ways in which they can sign in.

use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::ForgeKind;
use crate::domain::base::Login;

#[derive(Clone, Debug)]
pub enum SignIn {
    /// People sign in with their forge account, and see the repositories that they can read on the forge.
    Forge(ForgeKind, OAuthClient),
    Oidc(OidcProvider, OAuthClient),
    Basic {
        user: Login,
        password: SecretString,
    },
}

#[derive(Clone, Debug)]
pub struct OAuthClient {
    pub id: String,
    pub secret: SecretString,
}

#[derive(Clone, Debug)]
pub struct OidcProvider {
    pub issuer: Url,
    /// A person may sign in if any one of these rules matches.
    pub allowed: Vec<ClaimRule>,
    /// The claim that holds the person's login on the forge.
    pub login_claim: Option<String>,
    pub scopes: String,
}

/// A rule of `--web-oidc-allow`: `claim=value`, or `*` for anyone.
#[derive(Clone, Debug)]
pub struct ClaimRule(Option<(String, String)>);

/// Someone who has signed in.
#[derive(Clone, Serialize, Deserialize)]
pub struct Viewer {
    pub name: String,
    /// The viewer's login on the forge, which decides what they may do. A viewer without a login can only read.
    pub login: Option<Login>,
    #[serde(rename = "sight")]
    pub visibility: Visibility,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Visibility {
    Everything,
    /// The viewer sees what their own token can read on this forge.
    #[serde(rename = "as_on")]
    AsOnForge {
        host: String,
        token: String,
    },
}

impl std::str::FromStr for ClaimRule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().split_once('=') {
            Some((claim, value)) if !claim.is_empty() && !value.is_empty() => {
                Ok(Self(Some((claim.to_owned(), value.to_owned()))))
            }
            _ if text.trim() == "*" => Ok(Self(None)),
            _ => Err("write claim=value, as in groups=sre, or * for anyone"),
        }
    }
}

impl ClaimRule {
    fn is_met_by(&self, claims: &Value) -> bool {
        self.0.as_ref().is_none_or(|(claim, wanted)| {
            // Anyone can enter an address that they do not own, so only a verified address counts.
            let is_verified = claim != "email" || claims["email_verified"] == true;
            let values = claims[claim].as_array().map_or(std::slice::from_ref(&claims[claim]), Vec::as_slice);
            is_verified && values.iter().any(|value| value == wanted)
        })
    }
}

impl OidcProvider {
    /// Returns the viewer, or `None` if no rule allows their claims. `sources` holds the claims of the ID token, and
    /// then those of UserInfo. Each source is checked separately, so that `email_verified` in one source does not
    /// verify the address in the other.
    pub fn admit(&self, sources: &[&Value]) -> Option<Viewer> {
        let text_of = |claim: &str| sources.iter().find_map(|claims| claims[claim].as_str());
        let name = ["preferred_username", "email", "sub"].into_iter().find_map(text_of)?;
        let login = self.login_claim.as_ref().and_then(|claim| text_of(claim)?.parse().ok());
        let is_allowed = self.allowed.iter().any(|rule| sources.iter().any(|claims| rule.is_met_by(claims)));
        is_allowed.then(|| Viewer { name: name.to_owned(), login, visibility: Visibility::Everything })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_listed_claim_lets_someone_in() {
        let allowed = ["groups=sre", "email=a@example.com"].map(|rule| rule.parse().unwrap()).into();
        let provider = OidcProvider {
            issuer: "https://id.test".parse().unwrap(),
            allowed,
            login_claim: None,
            scopes: String::new(),
        };
        for (claims, is_admitted) in [
            (json!({ "sub": "1", "groups": ["dev", "sre"] }), true),
            (json!({ "sub": "1", "groups": ["sre-fans"] }), false),
            (json!({ "sub": "1", "email": "a@example.com", "email_verified": true }), true),
            (json!({ "sub": "1", "email": "a@example.com" }), false),
        ] {
            assert_eq!(provider.admit(&[&claims]).is_some(), is_admitted, "{claims}");
            assert_eq!(provider.admit(&[&json!({ "sub": "1" }), &claims]).is_some(), is_admitted, "{claims}");
        }
        let (unverified, other) =
            (json!({ "email": "a@example.com" }), json!({ "email": "b@example.com", "email_verified": true }));
        assert!(provider.admit(&[&unverified, &other]).is_none());
    }
}
