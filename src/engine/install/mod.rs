//! Installing what a run needs: engines ([`versions`], [`releases`], [`signing_keys`]) and providers ([`providers`],
//! [`lock_file`]).

pub mod lock_file;
pub mod providers;
pub mod releases;
pub mod signing_keys;
pub mod versions;
