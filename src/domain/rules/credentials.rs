//! The cloud credentials that an environment gives its plans and applies, as the variables and files that providers
//! read.

use std::{collections::BTreeMap, path::Path};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::domain::{
    base::{EnvName, Repo, RepoPath, RunId, Sha, Stage, checked_name},
    terraform::{Cloud, Workspace},
};

checked_name!(VariableName, "a variable's name", |text| {
    let is_valid = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    is_valid.then(|| text.to_owned())
});

checked_name!(
    /// The name of one of the server's own variables. It must start with `PLANGATE_`, because only such variables are
    /// hidden from other runs.
    PrivateVariable,
    "the name of a variable that starts with PLANGATE_",
    |text| text.starts_with("PLANGATE_").then(|| text.to_owned())
);

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct StageCredentials {
    /// What plans get, which should only read.
    plan: Credentials,
    /// What applies get.
    apply: Credentials,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Credentials {
    /// Variables with their values.
    variables: BTreeMap<VariableName, String>,
    /// Variables whose values come from the server's `PLANGATE_*` variables, and are redacted.
    pub secrets: BTreeMap<VariableName, PrivateVariable>,
    /// The audience of the token in `OIDC_TOKEN_FILE`.
    audience: Option<String>,
    /// Signs in to AWS with OIDC.
    aws: Option<Aws>,
    /// Signs in to Google Cloud with OIDC.
    google: Option<Google>,
    /// Signs in to Azure with OIDC.
    azure: Option<Azure>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Aws {
    /// The role to assume.
    role_arn: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Google {
    /// The provider's full name, as in projects/123/locations/global/workloadIdentityPools/POOL/providers/PROVIDER.
    workload_identity_provider: String,
    /// The account to impersonate.
    service_account: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Azure {
    /// The application's id.
    client_id: String,
    /// Its tenant.
    tenant_id: String,
    /// The subscription to use.
    subscription_id: Option<String>,
}

/// The identity of a run. The fields are the claims of its OIDC tokens.
#[derive(Debug, Serialize)]
pub struct RunIdentity {
    pub repository: Repo,
    pub environment: Option<EnvName>,
    #[serde(rename = "phase")]
    pub stage: Stage,
    pub directory: RepoPath,
    pub workspace: Workspace,
    pub commit: Sha,
    pub pull_request: Option<u64>,
    pub run: RunId,
}

/// The variables and files that give one run its credentials.
#[derive(Debug, Default)]
pub struct CredentialEnv {
    /// A value of `None` unsets a variable of the server that would otherwise override the run's role.
    pub variables: BTreeMap<String, Option<String>>,
    /// The file name and the audience of each token to issue.
    pub tokens: Vec<(&'static str, String)>,
    pub files: Vec<(&'static str, String)>,
}

impl StageCredentials {
    pub fn of(&self, stage: Stage) -> &Credentials {
        match stage {
            Stage::Plan => &self.plan,
            Stage::Apply => &self.apply,
        }
    }

    pub fn need_tokens(&self) -> bool {
        [&self.plan, &self.apply].into_iter().any(|given| given.audience.is_some() || !given.clouds().is_empty())
    }
}

impl RunIdentity {
    /// The token's `sub` claim. A folder in a pull request can name an environment, so the name is escaped: with a `:`
    /// in it, a plan could pose as an apply.
    pub fn subject(&self) -> String {
        let name = self.environment.as_ref().map_or("", EnvName::as_str);
        let name: String = url::form_urlencoded::byte_serialize(name.as_bytes()).collect();
        format!("repo:{}:environment:{name}:phase:{}", self.repository, self.stage)
    }
}

impl Credentials {
    /// The clouds in which the run has a role.
    pub fn clouds(&self) -> Vec<Cloud> {
        let aws = self.aws.as_ref().map(|_| Cloud::Aws);
        let google = self.google.as_ref().map(|_| Cloud::Google);
        let azure = self.azure.as_ref().map(|_| Cloud::Azure);
        [aws, google, azure].into_iter().flatten().collect()
    }

    /// `dir` is the folder that the token files will be written to, or `None` on a server that issues no tokens.
    pub fn env(&self, identity: &RunIdentity, dir: Option<&Path>) -> CredentialEnv {
        let mut env = CredentialEnv::default();
        env.unset(self.clouds().into_iter().flat_map(|cloud| cloud.credential_sources().all_variables()));
        if let Some(dir) = dir {
            let own = env.token(dir, "oidc.jwt", self.audience.as_deref().unwrap_or("plangate"));
            env.set([("OIDC_TOKEN_FILE", &own)]);
            if let Some(aws) = &self.aws {
                aws.configure(&mut env, dir, identity);
            }
            if let Some(google) = &self.google {
                google.configure(&mut env, dir);
            }
            if let Some(azure) = &self.azure {
                azure.configure(&mut env, dir);
            }
        }
        env.set(self.variables.iter().map(|(name, value)| (name.as_str(), value)));
        env
    }
}

impl Aws {
    fn configure(&self, env: &mut CredentialEnv, dir: &Path, identity: &RunIdentity) {
        let token = env.token(dir, "aws.jwt", "sts.amazonaws.com");
        let session = format!("plangate-{}-{}", identity.stage, identity.run);
        env.set([
            ("AWS_ROLE_ARN", &self.role_arn),
            ("AWS_WEB_IDENTITY_TOKEN_FILE", &token),
            ("AWS_ROLE_SESSION_NAME", &session),
            // A profile without keys would otherwise fall back to the machine's role.
            ("AWS_EC2_METADATA_DISABLED", &"true".to_owned()),
        ]);
    }
}

impl Google {
    fn configure(&self, env: &mut CredentialEnv, dir: &Path) {
        const FILE: &str = "google.json";
        let provider = format!("//iam.googleapis.com/{}", self.workload_identity_provider);
        let mut account = json!({
            "type": "external_account",
            "audience": provider,
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": "https://sts.googleapis.com/v1/token",
            "credential_source": { "file": env.token(dir, "google.jwt", &format!("https:{provider}")) },
        });
        if let Some(name) = &self.service_account {
            account["service_account_impersonation_url"] = format!(
                "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/{name}:generateAccessToken"
            )
            .into();
        }
        env.files.push((FILE, account.to_string()));
        let file = dir.join(FILE).display().to_string();
        // `gcloud` reads only the second variable, and would otherwise fall back to the machine's service account.
        env.set([("GOOGLE_APPLICATION_CREDENTIALS", &file), ("CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE", &file)]);
    }
}

impl Azure {
    fn configure(&self, env: &mut CredentialEnv, dir: &Path) {
        let token = env.token(dir, "azure.jwt", "api://AzureADTokenExchange");
        env.set([
            ("ARM_USE_OIDC", &"true".to_owned()),
            ("ARM_OIDC_TOKEN_FILE_PATH", &token),
            ("ARM_CLIENT_ID", &self.client_id),
            ("ARM_TENANT_ID", &self.tenant_id),
            // Azure's SDKs try these before a managed identity, and `use_aks_workload_identity` in the code reads them.
            ("AZURE_FEDERATED_TOKEN_FILE", &token),
            ("AZURE_CLIENT_ID", &self.client_id),
            ("AZURE_TENANT_ID", &self.tenant_id),
        ]);
        if let Some(id) = &self.subscription_id {
            env.set([("ARM_SUBSCRIPTION_ID", id)]);
        }
    }
}

impl CredentialEnv {
    /// Asks for a token in `file`, and returns the file's path.
    fn token(&mut self, dir: &Path, file: &'static str, audience: &str) -> String {
        self.tokens.push((file, audience.to_owned()));
        dir.join(file).display().to_string()
    }

    pub fn set<'a>(&mut self, variables: impl IntoIterator<Item = (&'a str, &'a String)>) {
        self.variables.extend(variables.into_iter().map(|(name, value)| (name.to_owned(), Some(value.clone()))));
    }

    fn unset(&mut self, names: impl Iterator<Item = &'static str>) {
        self.variables.extend(names.map(|name| (name.to_owned(), None)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::samples;

    fn identity() -> RunIdentity {
        RunIdentity {
            repository: samples::pull_id(1).repo,
            environment: "prod:phase:apply".parse().ok(),
            stage: Stage::Plan,
            directory: RepoPath::top(),
            workspace: Workspace::default(),
            commit: samples::sha('a'),
            pull_request: Some(1),
            run: RunId(7),
        }
    }

    #[test]
    fn a_folders_name_cannot_pose_as_another_environment_or_stage() {
        assert_eq!(identity().subject(), "repo:forge.test/acme/infra:environment:prod%3Aphase%3Aapply:phase:plan");
    }

    #[test]
    fn a_role_replaces_the_pods_identity_in_its_own_cloud_and_given_variables_win() {
        let given = json!({
            "azure": { "client_id": "role", "tenant_id": "t" },
            "google": { "workload_identity_provider": "p" },
            "variables": { "GOOGLE_BACKEND_IMPERSONATE_SERVICE_ACCOUNT": "given" },
        });
        let credentials: Credentials = serde_json::from_value(given).unwrap();
        let changes = credentials.env(&identity(), Some(Path::new("/run"))).variables;
        for (name, value) in [
            ("ARM_USE_AKS_WORKLOAD_IDENTITY", None),
            ("ARM_USE_MSI", None),
            ("ARM_CLIENT_ID_FILE_PATH", None),
            ("AZURE_CLIENT_ID", Some("role")),
            ("AZURE_FEDERATED_TOKEN_FILE", Some("/run/azure.jwt")),
            ("GOOGLE_IMPERSONATE_SERVICE_ACCOUNT", None),
            ("GOOGLE_BACKEND_IMPERSONATE_SERVICE_ACCOUNT", Some("given")),
            ("CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE", Some("/run/google.json")),
        ] {
            assert_eq!(changes[name].as_deref(), value, "{name}");
        }
        assert!(!changes.keys().any(|name| name.starts_with("AWS_")));
    }
}
