//! The bot with its web pages on the stand-in for GitHub. It starts much faster than a site on Gitea.

use super::chromium::{Browser, free_port};
use crate::support::{Builder, World, eventually};

pub struct GitHubSite {
    pub browser: Browser,
    pub world: World,
    pub url: String,
}

impl GitHubSite {
    /// `maintainer`, who is the admin of the pages, is signed in on GitHub.
    pub fn start(builder: Builder) -> Self {
        let port = free_port();
        let url = format!("http://127.0.0.1:{port}");
        let world = builder.flag(format!("--port={port}")).with_sign_in(&url).start();
        world.forge.sign_in("maintainer");
        Self { browser: Browser::start(), world, url }
    }

    pub fn visit(&self, route: &str) {
        self.browser.visit(&format!("{}{route}", self.url));
    }

    /// Waits until the open page shows `words`, and checks that it was not loaded again for that.
    #[track_caller]
    pub fn wait_for(&self, selector: &str, words: &str) {
        self.browser.mark_page();
        eventually(&format!("{selector} shows {words:?}"), || self.browser.visible_text(selector).contains(words));
        assert!(self.browser.is_page_marked(), "the page was loaded again");
    }
}
