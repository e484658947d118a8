//! The variables by which tools find their settings and programs somewhere other than in `HOME`.

/// The kind of path that a variable names. For every kind, a path in the server's home becomes the same path in the
/// run's home.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    File,
    /// A file that may refer to other files beside it by relative paths.
    FileWithNeighbours,
    /// A folder that replaces the folder `usual` of a home.
    Folder {
        usual: &'static str,
    },
    /// A folder of programs. Outside the home it is read-only, and not copied.
    Programs,
    /// A cache. Outside the home it is left as it is.
    Cache,
}

/// Tools write to the paths in these variables, so each run needs its own copies.
pub const LOCATIONS: [(&str, Content); 28] = [
    ("XDG_CONFIG_HOME", Content::Folder { usual: ".config" }),
    ("XDG_CACHE_HOME", Content::Folder { usual: ".cache" }),
    ("XDG_DATA_HOME", Content::Folder { usual: ".local/share" }),
    ("XDG_STATE_HOME", Content::Folder { usual: ".local/state" }),
    ("CLOUDSDK_CONFIG", Content::Folder { usual: ".config/gcloud" }),
    ("AZURE_CONFIG_DIR", Content::Folder { usual: ".azure" }),
    ("DOCKER_CONFIG", Content::Folder { usual: ".docker" }),
    ("GH_CONFIG_DIR", Content::Folder { usual: ".config/gh" }),
    ("GNUPGHOME", Content::Folder { usual: ".gnupg" }),
    ("HELM_CONFIG_HOME", Content::Folder { usual: ".config/helm" }),
    ("HELM_CACHE_HOME", Content::Folder { usual: ".cache/helm" }),
    ("HELM_DATA_HOME", Content::Folder { usual: ".local/share/helm" }),
    ("TFENV_CONFIG_DIR", Content::Folder { usual: ".tfenv" }),
    ("TOFUENV_CONFIG_DIR", Content::Folder { usual: ".tofuenv" }),
    ("TENV_ROOT", Content::Folder { usual: ".tenv" }),
    ("KUBECONFIG", Content::FileWithNeighbours),
    ("KUBE_CONFIG_PATH", Content::FileWithNeighbours),
    ("KUBE_CONFIG_PATHS", Content::FileWithNeighbours),
    ("AWS_CONFIG_FILE", Content::File),
    ("AWS_SHARED_CREDENTIALS_FILE", Content::File),
    ("OCI_CLI_CONFIG_FILE", Content::File),
    ("TF_CLI_CONFIG_FILE", Content::File),
    ("TERRAFORM_CONFIG", Content::File),
    ("GIT_CONFIG_GLOBAL", Content::FileWithNeighbours),
    ("NETRC", Content::File),
    ("ASDF_DATA_DIR", Content::Programs),
    ("MISE_DATA_DIR", Content::Programs),
    ("TF_PLUGIN_CACHE_DIR", Content::Cache),
];

/// Tools only read the paths in these variables, so it is enough that no plan can change them.
pub const ONLY_READ: [&str; 9] = [
    "GOOGLE_APPLICATION_CREDENTIALS",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CA_BUNDLE",
    "SSL_CERT_FILE",
    "GIT_SSL_CAINFO",
    "GIT_CONFIG_SYSTEM",
    "BASH_ENV",
    "LD_LIBRARY_PATH",
    "PYTHONPATH",
];

/// These version managers install versions beside their own scripts, unless the variable names another folder.
pub const TFENV_AND_FORKS: [(&str, &str); 2] = [("TFENV_CONFIG_DIR", ".tfenv"), ("TOFUENV_CONFIG_DIR", ".tofuenv")];

/// These version managers keep their shims in the folder that the variable names.
pub const ASDF_AND_MISE: [&str; 2] = ["ASDF_DATA_DIR", "MISE_DATA_DIR"];

/// On `PATH`, these folders of the home are replaced by the run's copies, so that the run finds what it installs. Other
/// folders stay as they are: the shims of pyenv and similar tools know their real folder, and would call themselves if
/// they met a copy.
pub const OWN_PROGRAMS: [&str; 5] = ["bin", ".local/bin", "go/bin", ".asdf/shims", ".local/share/mise/shims"];
