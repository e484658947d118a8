//! Where each cloud's providers, backends and command-line tools look for credentials.

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cloud {
    Aws,
    Google,
    Azure,
}

/// The places from which one cloud's tools take an identity. A run that has a role in that cloud gets none of these
/// from the server.
pub struct CredentialSources {
    /// Variables that hold a credential, or that choose an identity or a way to sign in.
    variables: &'static [&'static str],
    /// Variables that name a file with credentials. Some of them can also hold the file's content.
    pub file_variables: &'static [&'static str],
    /// Variables that name a folder with credentials.
    pub folder_variables: &'static [&'static str],
    /// Files and folders, relative to the home directory.
    pub in_home: &'static [&'static str],
}

const AWS: CredentialSources = CredentialSources {
    variables: &[
        "AWS_ACCESS_KEY_ID",
        "AWS_ACCESS_KEY",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SECRET_KEY",
        "AWS_SESSION_TOKEN",
        "AWS_SECURITY_TOKEN",
        "AWS_TOKEN",
        "AWS_CREDENTIAL_EXPIRATION",
        "AWS_BEARER_TOKEN_BEDROCK",
        "AWS_PROFILE",
        "AWS_DEFAULT_PROFILE",
        "AWS_WEB_IDENTITY_TOKEN",
        // ECS and EKS Pod Identity set these.
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN",
        "TG_IAM_ASSUME_ROLE",
        "TERRAGRUNT_IAM_ROLE",
    ],
    file_variables: &[
        "AWS_SHARED_CREDENTIALS_FILE",
        "AWS_CREDENTIAL_FILE",
        "AWS_CONFIG_FILE",
        "AWS_SHARED_CONFIG_FILE",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
        "BOTO_CONFIG",
        "TG_IAM_ASSUME_ROLE_WEB_IDENTITY_TOKEN",
        "TERRAGRUNT_IAM_WEB_IDENTITY_TOKEN",
        "TERRAGRUNT_IAM_ASSUME_ROLE_WEB_IDENTITY_TOKEN",
    ],
    folder_variables: &[],
    in_home: &[".aws", ".boto"],
};

const GOOGLE: CredentialSources = CredentialSources {
    variables: &[
        "GOOGLE_OAUTH_ACCESS_TOKEN",
        "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT",
        "GOOGLE_BACKEND_IMPERSONATE_SERVICE_ACCOUNT",
        "CLOUDSDK_AUTH_ACCESS_TOKEN",
        "CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT",
        "CLOUDSDK_CORE_ACCOUNT",
        // The client for the artifact bucket reads these.
        "GOOGLE_SERVICE_ACCOUNT_KEY",
        "GOOGLE_BEARER_TOKEN",
    ],
    file_variables: &[
        "GOOGLE_APPLICATION_CREDENTIALS",
        "GOOGLE_CREDENTIALS",
        "GOOGLE_BACKEND_CREDENTIALS",
        "GOOGLE_CLOUD_KEYFILE_JSON",
        "GCLOUD_KEYFILE_JSON",
        "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE",
        "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE",
        "BOTO_CONFIG",
        // The client for the artifact bucket reads these.
        "GOOGLE_SERVICE_ACCOUNT",
        "GOOGLE_SERVICE_ACCOUNT_PATH",
    ],
    folder_variables: &["CLOUDSDK_CONFIG"],
    in_home: &[".config/gcloud", ".gsutil", ".boto"],
};

const AZURE: CredentialSources = CredentialSources {
    variables: &[
        "ARM_CLIENT_SECRET",
        "ARM_CLIENT_CERTIFICATE",
        "ARM_CLIENT_CERTIFICATE_PASSWORD",
        "ARM_OIDC_TOKEN",
        "ARM_ACCESS_KEY",
        "ARM_SAS_TOKEN",
        // These choose a managed identity or the pod's identity, and say where to get its token.
        "ARM_USE_AKS_WORKLOAD_IDENTITY",
        "ARM_USE_MSI",
        "ARM_MSI_ENDPOINT",
        "MSI_ENDPOINT",
        "MSI_SECRET",
        "IDENTITY_ENDPOINT",
        "IDENTITY_HEADER",
        "IMDS_ENDPOINT",
        // With these, a provider asks GitHub Actions or Azure Pipelines for a token.
        "ARM_OIDC_REQUEST_URL",
        "ARM_OIDC_REQUEST_TOKEN",
        "ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID",
        "ARM_OIDC_AZURE_SERVICE_CONNECTION_ID",
        "AZURESUBSCRIPTION_SERVICE_CONNECTION_ID",
        "ACTIONS_ID_TOKEN_REQUEST_URL",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
        "SYSTEM_OIDCREQUESTURI",
        "SYSTEM_ACCESSTOKEN",
        // Azure's SDKs, `az` and the client for the artifact bucket read these.
        "AZURE_CLIENT_SECRET",
        "AZURE_CLIENT_CERTIFICATE_PASSWORD",
        "AZURE_USERNAME",
        "AZURE_PASSWORD",
        "AZURE_TOKEN_CREDENTIALS",
        "AZURE_MSI_ENDPOINT",
        "AZURE_IDENTITY_ENDPOINT",
        "AZURE_STORAGE_KEY",
        "AZURE_STORAGE_ACCOUNT_KEY",
        "AZURE_STORAGE_ACCESS_KEY",
        "AZURE_STORAGE_MASTER_KEY",
        "AZURE_STORAGE_SAS_KEY",
        "AZURE_STORAGE_SAS_TOKEN",
        "AZURE_STORAGE_TOKEN",
        "AZURE_STORAGE_CLIENT_SECRET",
        "AZURE_STORAGE_CONNECTION_STRING",
    ],
    file_variables: &[
        "ARM_CLIENT_ID_FILE_PATH",
        "ARM_CLIENT_SECRET_FILE_PATH",
        "ARM_CLIENT_CERTIFICATE_PATH",
        "ARM_OIDC_TOKEN_FILE_PATH",
        "AZURE_FEDERATED_TOKEN_FILE",
        "AZURE_CLIENT_CERTIFICATE_PATH",
        "AZURE_AUTH_LOCATION",
    ],
    folder_variables: &["AZURE_CONFIG_DIR", "AZD_CONFIG_DIR"],
    in_home: &[".azure", ".azd", ".Azure", ".IdentityService", ".local/share/.IdentityService"],
};

impl Cloud {
    pub const ALL: [Self; 3] = [Self::Aws, Self::Google, Self::Azure];

    pub fn credential_sources(self) -> &'static CredentialSources {
        match self {
            Self::Aws => &AWS,
            Self::Google => &GOOGLE,
            Self::Azure => &AZURE,
        }
    }

    /// The token files that one of this cloud's configuration files names. Whoever reads such a token can sign in.
    pub fn token_files_in(self, configuration: &str) -> Vec<String> {
        match self {
            Self::Aws => {
                let settings = configuration.lines().filter_map(|line| line.split_once('='));
                let named = settings.filter(|(key, _)| key.trim() == "web_identity_token_file");
                named.map(|(_, path)| path.trim().to_owned()).collect()
            }
            Self::Google => {
                let account: Value = serde_json::from_str(configuration).unwrap_or_default();
                account["credential_source"]["file"].as_str().map(str::to_owned).into_iter().collect()
            }
            Self::Azure => Vec::new(),
        }
    }
}

impl CredentialSources {
    pub fn all_variables(&self) -> impl Iterator<Item = &'static str> {
        self.variables.iter().chain(self.file_variables).chain(self.folder_variables).copied()
    }
}
