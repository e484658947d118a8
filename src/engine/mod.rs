//! Running `tofu` or `terraform`, and the scripts around them.

mod applying;
mod backend;
mod capture;
mod custom;
mod excerpt;
mod hooks;
mod init;
mod plan_json;
mod planning;
mod replay;
mod session;
mod supervisor;
pub mod variables;
mod versions;
mod workdir;

pub use self::{
    applying::{await_apply, interrupt_apply},
    hooks::run_hooks,
    session::{Session, StepError},
    supervisor::supervise,
    versions::{Engine, Engines},
    workdir::{Workdir, Workdirs},
};
