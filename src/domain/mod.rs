//! Types and pure decisions. Nothing here does I/O or reads a clock.
//!
//! The folders are layers. Each uses only those listed before it, and `layering.rs` tests that:
//!
//! 1. [`base`]: ids, names, paths, digests and versions.
//! 2. [`pull`]: pull requests, reviews and commit statuses.
//! 3. [`terraform`]: roots, states, workflows and plans.
//! 4. [`command`]: comment commands and their parser.
//! 5. [`rules`]: the server's settings, such as environments, checks and guards.
//! 6. [`records`]: everything that is stored.
//! 7. [`decide`]: the gate, the scheduler, and what each command and each result does.

pub mod base;
pub mod command;
pub mod decide;
pub mod pull;
pub mod records;
pub mod rules;
pub mod terraform;

#[cfg(test)]
mod layering;
#[cfg(test)]
pub mod samples;
#[cfg(test)]
mod simulation;
