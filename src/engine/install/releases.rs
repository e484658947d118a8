//! Downloading an engine from its makers' releases, or from a mirror with the same layout.

use std::{
    collections::BTreeMap,
    fs::Permissions,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use semver::Version;
use serde::{Deserialize, de::IgnoredAny};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use url::Url;

use super::signing_keys::SigningKeys;
use crate::{
    domain::terraform::{Distribution, EngineVersion},
    fault::blocking,
};

const TERRAFORM: &str = "https://releases.hashicorp.com";
const OPENTOFU: &str = "https://github.com/opentofu/opentofu/releases/download";
const OPENTOFU_LIST: &str = "https://get.opentofu.org/tofu";
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(600);
/// A list of checksums and its signature are read into memory. The real ones have a few thousand bytes.
const SMALL_FILE_LIMIT: usize = 1 << 20;

pub struct Releases {
    pub client: reqwest::Client,
    pub terraform_mirror: Option<Url>,
    pub opentofu_mirror: Option<Url>,
    pub signing_keys: SigningKeys,
}

#[derive(Deserialize)]
struct List<T> {
    versions: T,
}

#[derive(Deserialize)]
struct Listed {
    id: String,
}

impl Releases {
    pub(in crate::engine) async fn list(&self, distribution: Distribution) -> anyhow::Result<Vec<Version>> {
        let names: Vec<String> = match distribution {
            Distribution::Terraform => {
                let json = self.get_text(base(&self.terraform_mirror, TERRAFORM), "terraform/index.json").await?;
                serde_json::from_str::<List<BTreeMap<_, IgnoredAny>>>(&json)?.versions.into_keys().collect()
            }
            Distribution::OpenTofu => {
                let json = self.get_text(base(&self.opentofu_mirror, OPENTOFU_LIST), "api.json").await?;
                serde_json::from_str::<List<Vec<Listed>>>(&json)?.versions.into_iter().map(|listed| listed.id).collect()
            }
        };
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// Downloads an engine to `target`. The file appears atomically, and only if the archive has the checksum that
    /// a trusted key has signed.
    pub(in crate::engine) async fn install(&self, engine: &EngineVersion, target: &Path) -> anyhow::Result<()> {
        let program = engine.distribution.program();
        let version = &engine.version;
        let (base, stem) = match engine.distribution {
            Distribution::Terraform => {
                (base(&self.terraform_mirror, TERRAFORM), format!("terraform/{version}/terraform_{version}"))
            }
            Distribution::OpenTofu => (base(&self.opentofu_mirror, OPENTOFU), format!("v{version}/tofu_{version}")),
        };
        let sums = self.signed_checksums(engine.distribution, base, &format!("{stem}_SHA256SUMS")).await?;
        let name = format!("{program}_{version}_{}.zip", platform());
        let expected = checksum_of(&name, &sums).with_context(|| format!("the release has no checksum for {name}"))?;

        let (target, dir) = (target.to_owned(), target.parent().unwrap_or(target).to_owned());
        let mut archive = tempfile::tempfile_in(&dir)?;
        let mut hasher = Sha256::new();
        let mut response = self.get(base, &format!("{stem}_{}.zip", platform())).await?;
        while let Some(chunk) = response.chunk().await.map_err(without_url)? {
            hasher.update(&chunk);
            archive.write_all(&chunk)?;
        }
        ensure!(
            hex::encode(hasher.finalize()).eq_ignore_ascii_case(expected),
            "{name} does not have the release's checksum"
        );

        blocking(move || {
            let mut unpacked = NamedTempFile::new_in(dir)?;
            io::copy(&mut zip::ZipArchive::new(archive)?.by_name(program)?, &mut unpacked)?;
            unpacked.as_file().set_permissions(Permissions::from_mode(0o555))?;
            unpacked.as_file().sync_all()?;
            // The file is closed first, because a file that is open for writing cannot be executed.
            Ok(unpacked.into_temp_path().persist(target)?)
        })
        .await
    }

    /// Fetches the list of checksums at `path`, and returns it only if a trusted key has signed it.
    async fn signed_checksums(&self, distribution: Distribution, base: &str, path: &str) -> anyhow::Result<String> {
        let sums = self.get_small_file(base, path).await?;
        let mut problems = Vec::new();
        for suffix in signature_suffixes(distribution) {
            let signature_path = format!("{path}{suffix}");
            match self.get_small_file(base, &signature_path).await {
                Ok(signature) => match self.signing_keys.verify(distribution, &sums, &signature) {
                    Ok(()) => return Ok(String::from_utf8_lossy(&sums).into_owned()),
                    Err(problem) => problems.push(format!("{signature_path} {problem}")),
                },
                Err(error) if is_missing_file(&error) => problems.push(format!("{signature_path} is missing")),
                Err(error) => return Err(error),
            }
        }
        bail!(
            "the release has no trusted signature: {}. A mirror must serve the makers' checksums and signature \
             unchanged. If the mirror signs with its own key, or the makers have a new one, name that public key in \
             the server's --tf-download-key-files",
            problems.join(", and ")
        )
    }

    async fn get_text(&self, base: &str, path: &str) -> anyhow::Result<String> {
        Ok(self.get(base, path).await?.text().await.map_err(without_url)?)
    }

    async fn get_small_file(&self, base: &str, path: &str) -> anyhow::Result<Vec<u8>> {
        let (mut response, mut content) = (self.get(base, path).await?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(without_url)? {
            content.extend_from_slice(&chunk);
            ensure!(content.len() <= SMALL_FILE_LIMIT, "{path} is larger than 1 MiB: check what the mirror serves");
        }
        Ok(content)
    }

    async fn get(&self, base: &str, path: &str) -> anyhow::Result<reqwest::Response> {
        let response = self.client.get(format!("{base}/{path}")).timeout(DOWNLOAD_TIMEOUT).send().await;
        response
            .and_then(reqwest::Response::error_for_status)
            .map_err(without_url)
            .with_context(|| format!("cannot fetch {path}"))
    }
}

/// Returns what follows `_SHA256SUMS` in the names of a release's OpenPGP signatures, in the order to try them.
fn signature_suffixes(distribution: Distribution) -> &'static [&'static str] {
    match distribution {
        // HashiCorp revoked its earlier key in 2021, and signed the older releases again under the new key's id. Some
        // mirrors copy only the file with the plain name.
        Distribution::Terraform => &[".72D7468F.sig", ".sig"],
        // OpenTofu's `.sig` is a signature for cosign.
        Distribution::OpenTofu => &[".gpgsig"],
    }
}

/// A bucket that may not be listed answers 403 for a file that it does not have.
fn is_missing_file(error: &anyhow::Error) -> bool {
    let status = error.downcast_ref().and_then(reqwest::Error::status);
    matches!(status, Some(reqwest::StatusCode::NOT_FOUND | reqwest::StatusCode::FORBIDDEN))
}

/// Finds a file's checksum in the output of `sha256sum`, where a folder or a `*` may precede the name. The whole name
/// must match, because HashiCorp's key also signs the checksums of its other products.
fn checksum_of<'a>(name: &str, sums: &'a str) -> Option<&'a str> {
    sums.lines().find_map(|line| {
        let (checksum, path) = line.trim().split_once(char::is_whitespace)?;
        (path.trim_start().rsplit(['/', '*']).next() == Some(name)).then_some(checksum)
    })
}

fn base<'a>(mirror: &'a Option<Url>, default: &'a str) -> &'a str {
    mirror.as_ref().map_or(default, |url| url.as_str().trim_end_matches('/'))
}

/// Removes the URL from an error, because a mirror's URL may contain a password.
fn without_url(error: reqwest::Error) -> reqwest::Error {
    error.without_url()
}

/// Returns this machine's platform as Go names it, such as `linux_amd64`. Releases and providers use these names.
pub fn platform() -> String {
    let system = std::env::consts::OS.replace("macos", "darwin");
    format!("{system}_{}", std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64"))
}
