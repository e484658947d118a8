//! The command line.

mod affected;
mod audit;
mod completions;
mod doctor;
mod drift;
mod export_state;
mod init;
mod inventory;
mod local_repository;
mod log;
mod receipt;
mod server;
mod validate;

use std::{
    ffi::OsString,
    io::{self, Write},
    ops::ControlFlow,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::ExitCode,
};

use anyhow::Context;
use clap::{Args, Command, CommandFactory, FromArgMatches, Parser};

use crate::{
    config::{self, ServerFlags},
    domain::{
        base::Repo,
        rules::{RepoSettings, ServerConfig},
    },
    engine,
};

const ATLANTIS_YAML: &str = "atlantis.yaml";

#[derive(Parser)]
#[command(version, about, args_override_self = true)]
enum Cli {
    /// Write a repos.yaml for the current checkout, and say what differs from Atlantis
    Init(Box<init::Flags>),
    /// Receive webhooks, plan pull requests and apply approved plans
    Server(Box<ServerFlags>),
    /// Check the token, permissions, database, bucket and engine that the server's flags name
    Doctor(Box<doctor::Flags>),
    /// List the roots that HEAD affects in the current checkout
    Affected(affected::Flags),
    /// Check an atlantis.yaml, a repos.yaml, or one against the other
    Validate(validate::Flags),
    /// Print the JSON Schema of a configuration file, for editors
    Schema {
        /// The file to describe
        file: config::FileKind,
    },
    /// Print the audit trail as JSON lines, oldest first, or verify an export of it
    Audit(Box<audit::Flags>),
    /// Print a signed statement of who approved an apply, of which plan and commit, and how it ended
    Receipt(receipt::Flags),
    /// List every root with its last apply, and the merged pull requests that are not applied there yet
    Inventory(inventory::Flags),
    /// Have the server scan an environment for drift
    Drift(drift::Flags),
    /// Print a run's log
    Log(log::Flags),
    /// Print a state that could not be saved to its backend, for `state push`
    ExportState(export_state::Flags),
    /// Print a script that completes these commands in a shell
    Completions {
        /// The shell that loads the script
        shell: clap_complete::Shell,
    },
    /// The same as --version
    #[command(hide = true)]
    Version,
    /// Run an apply so that it outlives the server
    #[command(hide = true)]
    Supervise { dir: PathBuf },
    /// Print the schema of the provider in a package
    #[command(hide = true)]
    RecordSchema { package: PathBuf },
    /// Run the engine's `show` with recorded schemas in place of the providers
    #[command(hide = true)]
    ShowWithSchemas {
        plan_file: PathBuf,
        providers: Vec<engine::RecordedProvider>,
        #[arg(last = true)]
        show: Vec<OsString>,
    },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let ended = if engine::is_called_as_an_engine() {
        engine::run_shim()
    } else {
        parse().and_then(run).map(|()| ExitCode::SUCCESS)
    };
    match ended {
        Ok(code) => code,
        Err(error) => {
            eprintln!("plangate: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn parse() -> anyhow::Result<Cli> {
    let args: Vec<_> = std::env::args_os().collect();
    Ok(Cli::from_arg_matches(&with_sources(Cli::command(), &args, 0)?.get_matches_from(args))?)
}

/// Makes the subcommand that `args` choose read the server's settings, if it takes any. `args[place]` names `command`.
fn with_sources(command: Command, args: &[OsString], place: usize) -> anyhow::Result<Command> {
    if let Some(chosen) = args.get(place + 1).and_then(|name| command.find_subcommand(name)) {
        let (name, chosen) = (chosen.get_name().to_owned(), with_sources(chosen.clone(), args, place + 1)?);
        return Ok(command.mut_subcommand(name, |_| chosen));
    }
    if !command.get_arguments().any(|arg| arg.get_id() == "config") {
        return Ok(command);
    }
    if let Some(mut restart) = config::without_secrets(&command, args) {
        return Err(restart.exec()).context("cannot take the secrets off the command line: give them as variables");
    }
    config::add_sources(command, &ServerFlags::augment_args(Command::new("server")), &args[place..])
}

fn run(cli: Cli) -> anyhow::Result<()> {
    match cli {
        Cli::Init(flags) => block_on(init::run(&flags)),
        Cli::Server(flags) => block_on(server::serve(&flags)),
        Cli::Affected(flags) => block_on(affected::list(&flags)),
        Cli::Audit(flags) => block_on(audit::run(&flags)),
        Cli::Receipt(flags) => block_on(receipt::show(&flags)),
        Cli::Inventory(flags) => block_on(inventory::list(&flags)),
        Cli::ExportState(flags) => block_on(export_state::export(&flags)),
        Cli::Doctor(flags) => block_on(doctor::run(&flags)),
        Cli::Drift(flags) => block_on(drift::request_scan(&flags)),
        Cli::Log(flags) => block_on(log::show(&flags)),
        Cli::Validate(flags) => validate::validate(&flags),
        Cli::Schema { file } => Ok(print(&format!("{:#}\n", file.schema())).map(drop)?),
        Cli::Completions { shell } => Ok(print(&completions::script(shell, &Cli::command())).map(drop)?),
        Cli::Version => Ok(print(&Cli::command().render_version()).map(drop)?),
        Cli::Supervise { dir } => Ok(engine::supervise(&dir)?),
        Cli::RecordSchema { package } => block_on(engine::record_schema(&package)),
        Cli::ShowWithSchemas { plan_file, providers, show } => {
            block_on(engine::show_with_schemas(&plan_file, &providers, &show))
        }
    }
}

fn block_on(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    // A few threads are enough, because the engine does the heavy work in its own processes. One would be too few,
    // because starting a process blocks a thread.
    tokio::runtime::Builder::new_multi_thread().worker_threads(4).enable_all().build()?.block_on(work)
}

/// The rules for `repo`, or those of all entries if no repository is named.
fn rules_for<'a>(server: &'a ServerConfig, repo: Option<&'a Repo>) -> RepoSettings<'a> {
    repo.map_or(server.for_every_repo(), |repo| server.for_repo(repo))
}

/// Writes to standard output. Returns `Break` once the reader has closed the pipe, as `head` does.
fn print(text: &str) -> io::Result<ControlFlow<()>> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(ControlFlow::Break(())),
        written => written.map(ControlFlow::Continue),
    }
}
