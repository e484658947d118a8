//! Running a workflow's apply stage, which must outlive the server and never run twice.
//!
//! [`start`] hands the stage to the [`supervisor`], a process of its own, and [`apply_journal`] records that it has
//! started. Afterwards [`outcome`] reads the files that it has left, and [`ending`] decides how it ended.

pub mod apply_journal;
pub mod ending;
pub mod interrupt;
pub mod outcome;
pub mod start;
pub mod supervisor;
