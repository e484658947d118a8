//! What plangate needs of the operating system: child processes, their sandbox, locks and TLS.

pub mod child;
pub mod disk;
pub mod resources;
pub mod sandbox;
pub mod sync;
pub mod tls;
