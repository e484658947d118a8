//! The web pages, and the plan comment as Gitea renders it, in Chromium. `scripts/test-pages` runs these tests.

mod access;
mod buttons;
mod chromium;
mod reading;
mod screenshots;
mod site;
