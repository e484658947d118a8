//! The command line.

mod affected;
mod server;

use std::{ffi::OsString, os::unix::process::CommandExt, path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::{CommandFactory, FromArgMatches, Parser};

use crate::{
    config::{self, ServerFlags},
    engine,
};

#[derive(Parser)]
#[command(version, about, args_override_self = true)]
enum Cli {
    /// Receive webhooks, plan pull requests and apply approved plans
    Server(Box<ServerFlags>),
    /// List the roots that HEAD affects in the current checkout
    Affected(affected::Flags),
    /// Run an apply so that it outlives the server
    #[command(hide = true)]
    Supervise { dir: PathBuf, program: OsString, args: Vec<OsString> },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    match parse().and_then(run) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("plangate: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn parse() -> anyhow::Result<Cli> {
    let args: Vec<_> = std::env::args_os().collect();
    let mut command = Cli::command();
    if let Some(server) =
        args.get(1).and_then(|name| command.find_subcommand(name)).filter(|found| found.get_name() == "server")
    {
        if let Some(mut again) = config::without_secrets(server, &args) {
            return Err(again.exec()).context("cannot take the secrets off the command line: give them as variables");
        }
        let server = config::add_sources(server.clone(), &args[1..])?;
        command = command.mut_subcommand("server", |_| server);
    }
    Ok(Cli::from_arg_matches(&command.get_matches_from(args))?)
}

fn run(cli: Cli) -> anyhow::Result<()> {
    match cli {
        Cli::Server(flags) => block_on(server::serve(&flags)),
        Cli::Affected(flags) => block_on(affected::list(&flags)),
        Cli::Supervise { dir, program, args } => Ok(engine::supervise(&dir, &program, &args)?),
    }
}

fn block_on(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    // The engine does the heavy work, in its own processes. More threads would only cost memory.
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?.block_on(work)
}
