//! Running `tofu` or `terraform`, and the scripts around them.

mod apply_outcome;
mod applying;
mod backend;
mod begun;
mod calls;
mod capture;
mod checks;
mod context;
mod custom;
mod declarations;
mod edits;
mod ending;
mod excerpt;
#[cfg(test)]
mod format_1;
mod hints;
mod home;
mod hooks;
mod init;
mod init_records;
mod interrupt;
mod lines;
mod lock_file;
mod modules;
mod plan_json;
mod plan_text;
mod planning;
mod printed_json;
mod process;
mod providers;
mod releases;
mod replay;
mod root_values;
mod secrets;
mod session;
mod setup;
mod shim;
mod source;
mod supervisor;
mod terragrunt;
mod transcript;
mod values;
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
    secrets::Secrets,
    session::{Session, SessionInput, Toolbox},
    shim::{is_called_as_an_engine, run_shim},
    supervisor::supervise,
    transcript::{Tail, Writer},
    versions::Engines,
    workdir::{Workdir, Workdirs},
};
