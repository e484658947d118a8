//! The stage for a conversation: a [`World`] with a forge, a repository and the bot, and [`PullRequest`]s in it.

mod bot;
mod engine;
mod files;
mod forge;
mod gitea;
mod github;
mod http;
mod machine;
mod pull;
mod reply;
mod wait;
mod working_copy;
mod world;

pub use self::{
    bot::{WEBHOOK_SECRET, plangate},
    engine::{Engine, on_both_engines},
    files::{APP, DATA, Files, file, root},
    forge::Forge,
    gitea::Gitea,
    github::{Fault, Merge, Webhook},
    http::Answer,
    pull::PullRequest,
    reply::Reply,
    wait::eventually,
    working_copy::WorkingCopy,
    world::World,
};
