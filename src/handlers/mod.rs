//! The forge's side of the work. A sync of a subject handles its events ([`Inbox`]), and sends its comments and
//! statuses ([`Outbox`]). The Atlantis API enters through [`api_requests`].
//! The [`Poller`] finds the events whose webhooks were lost.

pub mod api_requests;
mod authorization;
mod automerge;
mod drift_issue;
mod drift_scan;
mod git_lookups;
mod inbox;
mod living_comment;
mod name_check;
mod outbox;
mod polls;
mod statuses;
mod sync;

pub use self::{
    authorization::Authorizer, inbox::Inbox, name_check::NameCheck, outbox::Outbox, polls::Poller, sync::sync_subjects,
};
