//! The test harness: a [`World`] with a forge, a repository and the bot, and the [`PullRequest`]s in it.

mod backend;
mod bot;
mod cookie_browser;
mod engine;
mod files;
mod forge;
mod git_http;
mod gitea;
mod github;
mod gitlab;
mod hcp;
mod http;
mod lfs;
mod machine;
mod pull;
mod reply;
mod servers;
mod visitor;
mod wait;
mod web;
mod working_copy;
mod world;

pub use self::{
    backend::Backend,
    bot::{Bot, WEBHOOK_SECRET, plangate, program, server_without_data_dir},
    cookie_browser::{Browser, location},
    engine::{Engine, on_both_engines},
    files::{
        APP, DATA, Files, PROD, STAGE, address_output, app_reading, atlantis_yaml, call_of_shared_module, failure_in,
        file, gitlink, in_app, large_file, no_file, no_root, reader_of, resource, root, root_on_state_of,
        root_that_runs_the_runbook, root_with_backend, runbook, shared_module, submodule, symlink,
    },
    forge::{Forge, Verdict},
    gitea::Gitea,
    github::{APP_ID, Fault, GitHub, Merge, Webhook},
    gitlab::{GitLab, STATE_TOKEN},
    hcp::{ExecutionMode, Hcp},
    http::{Answer, get, send},
    lfs::lfs_pointer,
    machine::{isolated, outcome, required_env, run, seeds, unique_name},
    pull::PullRequest,
    reply::Reply,
    servers::{LostAnswer, Relay, fail_over, new_database, s3, s3_files, s3_login},
    visitor::{PAGES_URL, PageText, Visitor, pull_page, run_page},
    wait::{eventually, expect_slow_runs, next_second, poll},
    web::{Certificate, Web, listen, platform, rsa_key, zipped},
    working_copy::WorkingCopy,
    world::{ARTIFACT_KEY, Builder, World},
};
