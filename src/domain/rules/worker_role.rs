//! Which part of the work a server does, so that an environment's write credentials can be limited to one deployment.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::domain::base::{EnvName, Stage};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerRole {
    pub tasks: Vec<WorkerTask>,
    /// An empty list means every environment that is not in `except`, and also the roots that have no environment.
    pub only: Vec<EnvName>,
    pub except: Vec<EnvName>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::EnumString, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(ascii_case_insensitive)]
pub enum WorkerTask {
    /// Handling events, comments and API requests for any environment. This runs hooks, and so a pull request's code.
    Events,
    Plan,
    Apply,
}

/// The settings that a server publishes to its replicas.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServerProfile {
    #[serde(rename = "duty")]
    pub role: WorkerRole,
    pub data_dir: PathBuf,
    /// The artifact bucket, or `None` if the server keeps plans on its own disk.
    pub bucket: Option<String>,
    /// The ids of the server's artifact keys. The first key is the one that encrypts.
    pub keys: Vec<String>,
}

/// Why one server cannot apply another server's plans without planning again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReplicaMismatch {
    Bucket,
    Key,
    DataDir,
}

impl Default for WorkerRole {
    fn default() -> Self {
        Self { tasks: <WorkerTask as strum::VariantArray>::VARIANTS.to_vec(), only: Vec::new(), except: Vec::new() }
    }
}

impl WorkerRole {
    pub fn handles_events(&self) -> bool {
        self.tasks.contains(&WorkerTask::Events)
    }

    pub fn handles(&self, stage: Stage, environment: Option<&EnvName>) -> bool {
        let is_among = |names: &[EnvName]| environment.is_some_and(|own| names.iter().any(|name| name.is(own)));
        let task = if stage == Stage::Plan { WorkerTask::Plan } else { WorkerTask::Apply };
        self.tasks.contains(&task) && (self.only.is_empty() || is_among(&self.only)) && !is_among(&self.except)
    }
}

impl ServerProfile {
    pub fn mismatches(&self, other: &Self) -> impl Iterator<Item = ReplicaMismatch> + use<> {
        let decrypts = |reader: &Self, writer: &Self| writer.keys.first().is_some_and(|key| reader.keys.contains(key));
        [
            (self.bucket.is_none() || self.bucket != other.bucket, ReplicaMismatch::Bucket),
            (!decrypts(self, other) || !decrypts(other, self), ReplicaMismatch::Key),
            (self.data_dir != other.data_dir, ReplicaMismatch::DataDir),
        ]
        .into_iter()
        .filter_map(|(applies, mismatch)| applies.then_some(mismatch))
    }
}

impl std::fmt::Display for ReplicaMismatch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Bucket => "another replica keeps its plans elsewhere: give every replica the same --artifact-url",
            Self::Key => {
                "this server and another replica cannot decrypt each other's plans: give each the other's key in \
                 --other-artifact-keys"
            }
            Self::DataDir => {
                "another replica has a different --data-dir, so its plans must be made again here: give every replica \
                 the same path"
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_handles_only_its_stages_and_environments() {
        let names = |names: &[&str]| names.iter().map(|name| name.parse().unwrap()).collect();
        let prod = WorkerRole { tasks: vec![WorkerTask::Apply], only: names(&["production"]), except: Vec::new() };
        let rest = WorkerRole { except: names(&["prod"]), ..WorkerRole::default() };
        for (stage, environment, expected) in [
            (Stage::Apply, "prod", [true, false]),
            (Stage::Plan, "prod", [false, false]),
            (Stage::Apply, "dev", [false, true]),
            (Stage::Apply, "", [false, true]),
        ] {
            let name = environment.parse().ok();
            assert_eq!(
                [&prod, &rest].map(|role| role.handles(stage, name.as_ref())),
                expected,
                "{stage} {environment}"
            );
        }
    }
}
