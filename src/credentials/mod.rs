//! Short-lived credentials for runs.

pub mod issuer;
