//! Which share of the work a server takes, so that an environment's write credentials can live in one deployment.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{environment::EnvName, status::Stage};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Duty {
    pub tasks: Vec<Task>,
    /// With none, every environment that is not left out, and the roots that are in none.
    pub only: Vec<EnvName>,
    pub except: Vec<EnvName>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::EnumString, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(ascii_case_insensitive)]
pub enum Task {
    /// Events, comments and calls of the API, of any environment. Their hooks run a pull request's code.
    Events,
    Plan,
    Apply,
}

/// What a server tells its replicas of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Profile {
    pub duty: Duty,
    pub data_dir: PathBuf,
    /// `None` if it keeps plans on its own disk.
    pub bucket: Option<String>,
    /// The ids of its artifact keys, the one that it seals with first.
    pub keys: Vec<String>,
}

/// Why a plan of one server cannot be applied, as it is, by another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mismatch {
    Bucket,
    Key,
    DataDir,
}

impl Default for Duty {
    fn default() -> Self {
        Self { tasks: <Task as strum::VariantArray>::VARIANTS.to_vec(), only: Vec::new(), except: Vec::new() }
    }
}

impl Duty {
    pub fn handles_events(&self) -> bool {
        self.tasks.contains(&Task::Events)
    }

    pub fn takes(&self, phase: Stage, environment: Option<&EnvName>) -> bool {
        let is_among = |names: &[EnvName]| environment.is_some_and(|own| names.iter().any(|name| name.is(own)));
        let task = if phase == Stage::Plan { Task::Plan } else { Task::Apply };
        self.tasks.contains(&task) && (self.only.is_empty() || is_among(&self.only)) && !is_among(&self.except)
    }
}

impl Profile {
    pub fn mismatches(&self, other: &Self) -> impl Iterator<Item = Mismatch> + use<> {
        let opens = |reader: &Self, writer: &Self| writer.keys.first().is_some_and(|key| reader.keys.contains(key));
        [
            (self.bucket.is_none() || self.bucket != other.bucket, Mismatch::Bucket),
            (!opens(self, other) || !opens(other, self), Mismatch::Key),
            (self.data_dir != other.data_dir, Mismatch::DataDir),
        ]
        .into_iter()
        .filter_map(|(applies, mismatch)| applies.then_some(mismatch))
    }
}

impl std::fmt::Display for Mismatch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Bucket => "another replica keeps its plans elsewhere: give all the same --artifact-url",
            Self::Key => {
                "another replica's plans cannot be opened here, or ours there: give each the other's key in \
                 --other-artifact-keys"
            }
            Self::DataDir => {
                "another replica has another --data-dir, so its plans are made again here: give all the same path"
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_takes_only_its_phases_and_environments() {
        let names = |names: &[&str]| names.iter().map(|name| name.parse().unwrap()).collect();
        let prod = Duty { tasks: vec![Task::Apply], only: names(&["production"]), except: Vec::new() };
        let rest = Duty { except: names(&["prod"]), ..Duty::default() };
        for (phase, environment, takers) in [
            (Stage::Apply, "prod", [true, false]),
            (Stage::Plan, "prod", [false, false]),
            (Stage::Apply, "dev", [false, true]),
            (Stage::Apply, "", [false, true]),
        ] {
            let name = environment.parse().ok();
            assert_eq!([&prod, &rest].map(|duty| duty.takes(phase, name.as_ref())), takers, "{phase} {environment}");
        }
    }
}
