//! What a forge reports about a pull request, and what plangate sends back.

mod account;
mod allowlist;
mod commit_status;
mod deploy_freeze;
mod forge_kind;
mod merge;
mod mergeability;
mod pull_request;
mod repo_names;
mod reviews;
mod sign_in;
mod submodule;
mod thread;

pub use self::{
    account::*, allowlist::*, commit_status::*, deploy_freeze::*, forge_kind::*, merge::*, mergeability::*,
    pull_request::*, repo_names::*, reviews::*, sign_in::*, submodule::*, thread::*,
};
