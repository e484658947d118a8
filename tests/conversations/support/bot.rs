//! The process under test.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{
    machine::isolated,
    wait::{eventually, poll},
};

pub const LOGIN: &str = "bot";
pub const WEBHOOK_SECRET: &str = "the-secret-that-signs-webhooks";

/// The binary under test. The benchmark and CI set `PLANGATE_BIN` to an optimized build.
pub fn program() -> PathBuf {
    std::env::var_os("PLANGATE_BIN").unwrap_or(env!("CARGO_BIN_EXE_plangate").into()).into()
}

/// A command that runs the binary with none of this machine's settings.
pub fn plangate(home: &Path) -> Command {
    isolated(program(), home)
}

/// A server that has every setting except a data directory, so that it still exits if it wrongly accepts its settings.
pub fn server_without_data_dir(home: &Path) -> Command {
    const SETTINGS: [(&str, &str); 5] = [
        ("PLANGATE_GH_HOSTNAME", "http://127.0.0.1:1"),
        ("PLANGATE_GH_USER", "bot"),
        ("PLANGATE_GH_TOKEN", "a-token"),
        ("PLANGATE_GH_WEBHOOK_SECRET", "a-secret"),
        ("PLANGATE_REPO_ALLOWLIST", "127.0.0.1/acme/*"),
    ];
    let mut command = plangate(home);
    command.args(["server", "--bind=127.0.0.1", "--port=0", "--data-dir=/dev/null/data"]).envs(SETTINGS);
    command
}

pub struct Bot {
    pub command: Command,
    process: Child,
    log: PathBuf,
}

impl Bot {
    pub fn start(mut command: Command, log: PathBuf) -> Self {
        let process = command.stderr(File::options().create(true).append(true).open(&log).unwrap()).spawn().unwrap();
        let mut bot = Self { command, process, log };
        bot.wait_for_start(0);
        bot
    }

    /// Sends SIGKILL to the server, but not to its children.
    pub fn crash(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    /// Sends SIGKILL to the server and to every process that it has started.
    pub fn crash_with_children(&mut self) {
        self.signal(Signal::STOP);
        descendants(self.id()).into_iter().for_each(|child| _ = kill_process(child, Signal::KILL));
        self.crash();
    }

    /// Sends SIGTERM to the server, but not to its children.
    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.id(), signal).unwrap();
    }

    pub fn id(&self) -> Pid {
        Pid::from_child(&self.process)
    }

    pub fn peak_megabytes(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        poll(|| self.process.try_wait().unwrap()).expect("the bot has not exited")
    }

    pub fn restart(&mut self) {
        self.crash();
        let earlier_starts = self.logged("listening").len();
        self.process = self.command.spawn().unwrap();
        self.wait_for_start(earlier_starts);
    }

    /// The URL of the latest start, because each start gets a new port.
    pub fn url(&self) -> String {
        format!("http://{}", self.logged("listening").last().unwrap()["address"].as_str().unwrap())
    }

    /// The metrics with the names of environments. The bot must have been started with `--metrics-port=0`.
    pub fn full_metrics(&self) -> String {
        let start = self.logged("listening").pop().unwrap();
        super::http::get(&format!("http://{}/metrics", start["metrics_address"].as_str().unwrap())).body
    }

    /// The log's entries whose message contains `words`, which must need no escapes in JSON.
    pub fn logged(&self, words: &str) -> Vec<Value> {
        let log = self.log();
        let entries =
            log.lines().filter(|line| line.contains(words)).filter_map(|line| serde_json::from_str::<Value>(line).ok());
        entries.filter(|entry| entry["message"].as_str().is_some_and(|message| message.contains(words))).collect()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    fn wait_for_start(&mut self, earlier_starts: usize) {
        eventually("the bot listens", || {
            assert_eq!(self.process.try_wait().unwrap(), None, "the bot has exited");
            self.logged("listening").len() > earlier_starts
        });
    }
}

impl Drop for Bot {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The bot's log:\n{}", self.log());
        }
        // SIGTERM comes first, so that the bot stops its children too.
        if matches!(self.process.try_wait(), Ok(None)) {
            let _ = kill_process(self.id(), Signal::TERM).and(kill_process(self.id(), Signal::CONT));
        }
        if poll(|| self.process.try_wait().ok().flatten()).is_none() {
            self.crash();
            assert!(std::thread::panicking(), "the bot did not stop on SIGTERM:\n{}", self.log());
        }
    }
}

fn descendants(parent: Pid) -> Vec<Pid> {
    let threads = std::fs::read_dir(format!("/proc/{}/task", parent.as_raw_nonzero())).into_iter().flatten().flatten();
    let listed: String =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
    let children = listed.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?));
    children.flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}
