//! The web pages, as far as they can be tested without a real browser.

mod access;
mod audit;
mod buttons;
mod environments;
mod notices;
mod pull;
mod sessions;
