//! What the result of each kind of run leads to. Each has a file of its name.

mod apply;
mod checks;
mod force_unlock;
mod lost;
mod plan;
mod scan;

pub use self::{apply::*, plan::*, scan::*};
