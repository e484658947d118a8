//! Reading `.gitmodules`, and deciding where a submodule is fetched from.

use std::collections::BTreeMap;

use url::Url;

use super::Account;
use crate::domain::base::{Repo, RepoPath, Sha};

/// A commit that a tree pins at a path. Git calls that entry a gitlink.
#[derive(Clone, Debug, PartialEq)]
pub struct Submodule {
    pub path: RepoPath,
    pub commit: Sha,
    /// The submodule's section in `.gitmodules`, or `None` if that file gives no URL for the path.
    pub declared: Option<SubmoduleDeclaration>,
}

/// One section of `.gitmodules`. Its other settings, such as `update`, are never read.
#[derive(Clone, Debug, PartialEq)]
pub struct SubmoduleDeclaration {
    pub name: String,
    pub url: String,
}

/// Where a repository is fetched from.
#[derive(Clone, Debug, PartialEq)]
pub enum RepoLocation {
    /// A repository on the forge. Its URL is built from the server's settings, so no URL in `.gitmodules` can send the
    /// token elsewhere.
    Forge(Repo),
    /// An `https`, `http` or `git` URL with no user or password.
    Elsewhere(Url),
}

/// The sections of a `.gitmodules` by their paths. `settings` are its keys and values as `git config` lists them.
pub fn submodule_declarations<'a>(
    settings: impl Iterator<Item = (&'a str, &'a str)>,
) -> BTreeMap<RepoPath, SubmoduleDeclaration> {
    let (mut paths, mut urls) = (BTreeMap::new(), BTreeMap::new());
    for (key, value) in settings {
        match key.strip_prefix("submodule.").and_then(|key| key.rsplit_once('.')) {
            Some((name, "path")) => paths.insert(name, value),
            Some((name, "url")) => urls.insert(name, value),
            _ => None,
        };
    }
    let declare = |(name, path): (&str, &str)| {
        Some((path.parse().ok()?, SubmoduleDeclaration { name: name.to_owned(), url: (*urls.get(name)?).to_owned() }))
    };
    paths.into_iter().filter_map(declare).collect()
}

impl RepoLocation {
    /// Resolves a submodule's `url`, where `self` is the superproject. Returns `None` for a local path, and for any
    /// transport that could run a program.
    pub fn of_submodule(&self, url: &str, forge: &Account) -> Option<Self> {
        let mut url = if url.starts_with("./") || url.starts_with("../") {
            Url::parse(&format!("{}/", self.url(forge).trim_end_matches('/'))).ok()?.join(url).ok()?
        } else {
            parse_git_url(url)?
        };
        let host = url.host_str()?.to_ascii_lowercase();
        let is_ssh = matches!(url.scheme(), "ssh" | "git+ssh" | "ssh+git");
        if !is_ssh && !matches!(url.scheme(), "https" | "http" | "git") {
            return None;
        }
        if host == forge.host()
            && let Some(repo) = repository_on(forge, &url, is_ssh)
        {
            return Some(Self::Forge(repo));
        }
        if is_ssh {
            // SSH would authenticate with the server's keys. A public repository is usually served over HTTPS too.
            url = Url::parse(&format!("https://{host}{}", url.path())).ok()?;
        }
        url.set_username("").and(url.set_password(None)).ok()?;
        url.set_query(None);
        url.set_fragment(None);
        Some(Self::Elsewhere(url))
    }

    pub fn url(&self, forge: &Account) -> String {
        match self {
            Self::Forge(repo) => forge.clone_url(repo),
            Self::Elsewhere(url) => url.to_string(),
        }
    }
}

/// Parses a URL, or the scp-like form `git@host:owner/name.git`.
pub fn parse_git_url(text: &str) -> Option<Url> {
    let (start, rest) = text.split_once(':')?;
    if start.contains('/') || start.starts_with('-') || rest.starts_with(':') {
        return None;
    }
    if rest.starts_with("//") {
        Url::parse(text).ok()
    } else {
        Url::parse(&format!("ssh://{start}/{}", rest.trim_start_matches('/'))).ok()
    }
}

/// The repository that `url` names, where `url` has the forge's host. Over HTTP, a different port or a path outside the
/// forge's path belongs to another service.
fn repository_on(forge: &Account, url: &Url, is_ssh: bool) -> Option<Repo> {
    let path = if is_ssh || url.scheme() == "git" {
        url.path()
    } else if url.port() == forge.url.port() {
        url.path().strip_prefix(forge.url.path().trim_end_matches('/'))?
    } else {
        return None;
    };
    let name = path.strip_prefix('/')?.trim_end_matches('/');
    format!("{}/{}", forge.host(), name.strip_suffix(".git").unwrap_or(name)).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn locate(forge: &str, url: &str) -> Option<String> {
        let forge = Account::sample(forge);
        Some(match RepoLocation::Forge("forge.test/acme/infra".parse().unwrap()).of_submodule(url, &forge)? {
            RepoLocation::Forge(repo) => repo.to_string(),
            RepoLocation::Elsewhere(url) => url.to_string(),
        })
    }

    #[test]
    fn every_spelling_of_a_repository_on_the_forge_is_one_name() {
        for url in [
            "../library.git",
            "../../acme/library/",
            "https://forge.test/acme/library",
            "https://someone:password@FORGE.test:443/acme/library.git",
            "http://forge.test/acme/library.git",
            "git@forge.test:acme/library.git",
            "forge.test:/acme/library",
            "ssh://git@Forge.test:2222/acme/library.git",
            "git://forge.test/acme/library.git",
        ] {
            assert_eq!(locate("https://forge.test", url).as_deref(), Some("forge.test/acme/library"), "{url}");
        }
        for url in ["../library", "https://forge.test:3000/git/acme/library", "git@forge.test:acme/library"] {
            assert_eq!(locate("https://forge.test:3000/git", url).as_deref(), Some("forge.test/acme/library"), "{url}");
        }
    }

    #[test]
    fn any_other_address_is_elsewhere_and_loses_its_credentials() {
        for (url, expected) in [
            ("https://forge.test:8443/git/acme/library", "https://forge.test:8443/git/acme/library"),
            ("https://forge.test/gitx/acme/library", "https://forge.test/gitx/acme/library"),
            ("../../../acme/library", "https://forge.test/acme/library"),
            ("https://forge.test@other.test/git/acme/library", "https://other.test/git/acme/library"),
            ("https://forge.test.other.test/git/acme/library", "https://forge.test.other.test/git/acme/library"),
            ("https://me:password@other.test/library?token=1", "https://other.test/library"),
            ("git@other.test:acme/library.git", "https://other.test/acme/library.git"),
        ] {
            assert_eq!(locate("https://forge.test/git", url).as_deref(), Some(expected), "{url}");
        }
    }

    #[test]
    fn a_local_path_or_a_remote_helper_is_refused() {
        for url in [
            "/srv/library",
            "library",
            "dir/a:b",
            "file:///srv/library",
            "file://forge.test/acme/library",
            "ext::sh -c true",
            "helper::https://forge.test/acme/library",
            "helper://forge.test/acme/library",
            "-oProxyCommand=true:library",
            "",
        ] {
            assert_eq!(locate("https://forge.test", url), None, "{url}");
        }
    }

    #[test]
    fn a_section_needs_a_path_and_a_url() {
        let settings = [
            ("submodule.lib.v1.path", "vendor/lib/"),
            ("submodule.lib.v1.url", "../lib.git"),
            ("submodule.lib.v1.update", "!false"),
            ("submodule.half.path", "half"),
        ];
        let expected = SubmoduleDeclaration { name: "lib.v1".to_owned(), url: "../lib.git".to_owned() };
        assert_eq!(submodule_declarations(settings.into_iter()), [("vendor/lib".parse().unwrap(), expected)].into());
    }
}
