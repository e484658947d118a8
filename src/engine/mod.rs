//! Running `tofu` or `terraform`, and the scripts around them.

mod applying;
mod backend;
mod begun;
mod capture;
mod checks;
mod clues;
mod custom;
mod edits;
mod excerpt;
#[cfg(test)]
mod format_1;
mod home;
mod hooks;
mod init;
mod init_records;
mod interrupt;
mod lock_file;
mod plan_json;
mod planning;
mod providers;
mod releases;
mod replay;
mod session;
mod setup;
mod sieve;
mod supervisor;
mod terragrunt;
mod transcript;
pub mod variables;
mod versions;
mod workdir;
mod workspaces;

pub use self::{
    applying::{await_apply, interrupt_apply},
    checks::{Bench, PolicyRun},
    hooks::{passes, run_hooks},
    providers::ProviderStore,
    releases::Releases,
    session::{Brief, Session, StepError, Toolbox},
    supervisor::supervise,
    transcript::{Tail, Writer},
    versions::Engines,
    workdir::{Workdir, Workdirs},
};
