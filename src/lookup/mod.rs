//! What handlers and workers both ask of the forge and of git. `app/` builds one of each type here.
//!
//! - [`PullReader`] reads a pull request and its reviews from the forge, and finds out who has pushed it.
//! - [`TreeFetcher`] fetches a pull request's commits, and finds the roots in them. It also keeps the
//!   inventory up to date with the default branch.
//! - [`Freshness`] gathers what tells whether a plan is stale.
//! - [`Checkouts`] writes a commit to disk, into a folder from [`Reservations`].
//! - [`Hooks`] runs the pre-workflow and post-workflow hooks.

mod affected_roots;
mod checkout_spec;
mod checkouts;
mod default_branch;
mod freshness;
mod hooks;
mod merges;
mod promotion;
mod pulls;
mod pushers;
mod recall;
mod reservations;
mod review_facts;
mod standing_plans;
mod trees;

pub use self::{
    checkouts::Checkouts,
    freshness::Freshness,
    hooks::Hooks,
    pulls::PullReader,
    reservations::{Reservation, Reservations},
    trees::{FetchedPull, TreeFetcher},
};
