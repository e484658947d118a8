//! What people do on a forge, so that one conversation can be held on the fake GitHub and on a real Gitea.
//!
//! Every forge starts with the same people: `author`, `reviewer` and `maintainer` may write, and `reader` may not.

pub const WRITERS: [&str; 3] = ["author", "reviewer", "maintainer"];

#[derive(Clone)]
pub struct Comment {
    pub id: u64,
    pub by: String,
    pub body: String,
}

#[derive(Clone, serde::Deserialize)]
pub struct Status {
    pub context: String,
    pub state: String,
    pub description: String,
}

#[derive(Clone, Copy)]
pub enum Verdict {
    Approve,
    RequestChanges,
}

pub trait Forge {
    /// The environment that signs the bot in to this forge.
    fn bot_settings(&self) -> Vec<(&'static str, String)>;

    fn send_webhooks_to(&self, url: &str);

    /// Where `login` pushes to.
    fn remote(&self, login: &str) -> String;

    /// Lets the forge take in a push, as its own hook would.
    fn pushed(&self, login: &str, branch: &str, commit: &str);

    /// Returns the number of the pull request, which is `author`'s.
    fn open(&self, branch: &str, base: &str) -> u64;

    /// Returns the comment's id.
    fn comment(&self, pull: u64, login: &str, body: &str) -> u64;

    /// Returns the review's id. It is given in a later second than all that came before.
    fn review(&self, pull: u64, login: &str, verdict: Verdict) -> u64;

    fn dismiss(&self, pull: u64, review: u64);

    /// Oldest first.
    fn comments(&self, pull: u64) -> Vec<Comment>;

    /// The latest of each context.
    fn statuses(&self, commit: &str) -> Vec<Status>;
}
