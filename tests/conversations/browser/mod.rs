//! The web pages, and the plan comment as Gitea renders it, in Chromium. `scripts/test-pages` runs these tests.

mod access;
mod buttons;
mod chromium;
mod following;
mod github_site;
mod other_provider;
mod reading;
mod screenshots;
mod site;
mod usability;
