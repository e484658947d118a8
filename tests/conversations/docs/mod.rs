//! The manual: its generated reference pages, its examples and its links.

mod examples;
mod links;
mod pages;
mod reference;

pub use self::pages::yaml_examples;
