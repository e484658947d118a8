//! The addresses of the web pages.

use crate::domain::base::{RunId, SubjectId};

/// Those of one pull request, for a comment or a status.
pub struct Links {
    /// Without a last slash.
    pub base: String,
    pub pull: SubjectId,
    /// Lets whoever has the link read these pages, on a server without sign-in.
    pub pass: Option<String>,
}

impl Links {
    pub fn pull(&self) -> String {
        format!("{}/pulls/{}/{}{}", self.base, self.pull.repo, self.pull.number, self.query())
    }

    pub fn run(&self, run: RunId) -> String {
        format!("{}/runs/{run}{}", self.base, self.query())
    }

    fn query(&self) -> String {
        self.pass.as_ref().map(|pass| format!("?t={pass}")).unwrap_or_default()
    }
}
