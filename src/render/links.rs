//! The addresses of the web pages.

use crate::domain::base::{RunId, SubjectId};

/// Builds the links to one subject's pages, for a comment, a status or another page.
pub struct Links {
    /// The server's URL, without a trailing slash.
    pub base: String,
    pub subject_id: SubjectId,
    /// A token that lets anyone with the link read these pages. Only a server without sign-in issues one.
    pub token: Option<String>,
}

impl Links {
    pub fn subject_url(&self) -> String {
        format!("{}/pulls/{}/{}{}", self.base, self.subject_id.repo, self.subject_id.number, self.query())
    }

    /// The page that asks before a button of the subject's page does anything.
    pub fn question_url(&self) -> String {
        format!("{}/confirm/{}/{}", self.base, self.subject_id.repo, self.subject_id.number)
    }

    pub fn run_url(&self, run: RunId) -> String {
        format!("{}/runs/{run}{}", self.base, self.query())
    }

    fn query(&self) -> String {
        self.token.as_ref().map(|token| format!("?t={token}")).unwrap_or_default()
    }
}
