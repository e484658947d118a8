//! Installing what a run needs: engines ([`versions`], [`releases`]) and providers ([`providers`], [`lock_file`]).

pub mod lock_file;
pub mod providers;
pub mod releases;
pub mod versions;
