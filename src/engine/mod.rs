//! Running `tofu` or `terraform` (the engine), and the scripts around it.
//!
//! A run works in a [`Workdir`], with its own [`home`]. A [`Session`] runs one root's workflow there: [`steps`] has the
//! plan stage, [`apply`] the apply stage, and [`checks`] the linters and policies. All [`output`] passes through
//! [`secrets`] before anybody sees it.

mod apply;
mod calls;
mod checks;
#[cfg(test)]
mod format_1;
mod home;
mod hooks;
mod inputs;
mod install;
mod output;
mod schemas;
mod secrets;
mod session;
mod steps;
mod workdir;

pub use self::{
    apply::{
        start::{await_apply, interrupt_apply},
        supervisor::supervise,
    },
    calls::shim::{is_called_as_an_engine, run_shim},
    checks::{CheckRunner, PolicyRun},
    hooks::{run_authz_script, run_hooks},
    install::{providers::ProviderStore, releases::Releases, signing_keys::SigningKeys, versions::Engines},
    output::transcript::{LogState, LogTail},
    schemas::{RecordedProvider, record_schema, show_with_schemas},
    secrets::Secrets,
    session::{EngineTools, Session, SessionInput},
    steps::{state_report::LocatedState, variables},
    workdir::{Workdir, Workdirs},
};
