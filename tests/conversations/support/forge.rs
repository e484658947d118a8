//! What people do on a forge, so that the same test can run on the fake GitHub, the fake GitLab and a real Gitea.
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
    /// The environment variables that sign the bot in to this forge.
    fn bot_settings(&self) -> Vec<(&'static str, String)>;

    fn send_webhooks_to(&self, url: &str);

    /// The git URL that `login` pushes to.
    fn remote(&self, login: &str) -> String;

    /// Tells the forge about a push, as its own git hook would.
    fn pushed(&self, login: &str, branch: &str, commit: &str);

    /// Opens a pull request as `author`, and returns its number.
    fn open(&self, branch: &str, base: &str) -> u64;

    /// Returns the comment's id.
    fn comment(&self, pull: u64, login: &str, body: &str) -> u64;

    /// Returns the review's id. The review's time is in a later second than every earlier event.
    fn review(&self, pull: u64, login: &str, verdict: Verdict) -> u64;

    fn dismiss(&self, pull: u64, review: u64);

    /// The repository as an allowlist names it.
    fn repository(&self) -> String;

    fn close(&self, pull: u64);

    fn is_merged(&self, pull: u64) -> bool;

    /// Whether each issue is open, oldest first.
    fn open_issues(&self) -> Vec<bool>;

    /// The pull request's comments, oldest first.
    fn comments(&self, pull: u64) -> Vec<Comment>;

    /// The commit's latest status for each context.
    fn statuses(&self, commit: &str) -> Vec<Status>;
}
