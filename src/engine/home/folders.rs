//! Classifying the folders of a home by how tools use them.

use std::path::Path;

/// Tools write directly in these folders and in the folders above them. `*` matches any one name.
const WRITTEN: [&str; 31] = [
    ".aws/cli",
    ".aws/sso/cache",
    ".azure",
    ".kube",
    ".ssh",
    ".docker",
    ".gnupg",
    ".oci",
    ".terraform.d",
    ".terraform.versions",
    ".tflint.d/plugins",
    ".config/gcloud/configurations",
    ".config/gcloud/legacy_credentials",
    ".config/helm",
    ".cache/helm/repository",
    ".cache/trivy",
    ".local/state",
    ".local/bin",
    "bin",
    "go/bin",
    ".tfenv/versions/*",
    ".tofuenv/versions/*",
    ".tenv/*/*",
    ".asdf/installs/*",
    ".asdf/plugins",
    ".asdf/shims",
    ".local/share/helm",
    ".local/share/mise/installs/*",
    ".local/share/mise/plugins",
    ".local/share/mise/shims",
    ".local/state/mise",
];

/// Tools refill these folders if they are empty, and fail if they cannot write there.
const CACHES: [&str; 11] = [
    ".cache/*",
    ".aws/cli/cache",
    ".kube/cache",
    ".kube/http-cache",
    ".terraform.d/plugin-cache",
    ".asdf/downloads",
    ".asdf/tmp",
    ".local/share/mise/downloads",
    ".local/state/mise/*",
    ".npm/_cacache",
    ".npm/_npx",
];

/// No tool reads these folders again, so a run gets them empty.
const LOGS: [&str; 5] = [".config/gcloud/logs", ".azure/logs", ".azure/commands", ".azure/telemetry", ".npm/_logs"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FolderKind {
    /// The run must be able to write directly in the folder.
    Written,
    Logs,
    Cache,
    /// The top folder of some tool, which may well write directly there.
    Tool,
    Other,
}

pub fn kind_of(path: &Path) -> FolderKind {
    let is = |pattern: &&str| leads_to(path, pattern) && path.iter().count() == pattern.split('/').count();
    if WRITTEN.iter().any(|pattern| leads_to(path, pattern)) {
        FolderKind::Written
    } else if LOGS.iter().any(is) {
        FolderKind::Logs
    } else if CACHES.iter().any(is) {
        FolderKind::Cache
    } else if is_hidden(path) && ["*", ".config/*", ".local/share/*", ".local/state/*"].iter().any(is) {
        FolderKind::Tool
    } else {
        FolderKind::Other
    }
}

pub fn is_hidden(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().starts_with(b".")
}

/// Whether `path` matches `pattern`, or is a folder above a match.
fn leads_to(path: &Path, pattern: &str) -> bool {
    let mut expected = pattern.split('/');
    path.iter().all(|name| expected.next().is_some_and(|expected| expected == "*" || name == expected))
}
