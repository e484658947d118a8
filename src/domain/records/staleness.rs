//! The reasons for which a plan must be made again.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Staleness {
    BaseChanged,
    /// The base has gained a change that is not among the root's inputs, and a new plan differs.
    OtherFilesChanged,
    StateWritten,
    LayerChanged,
    OtherEnvironment,
    Expired,
    OtherEngine,
    OtherDataDir,
    /// The plan was made in a checkout that lacked a file which its root may read.
    IncompleteTree,
    OtherWorkflow,
}
