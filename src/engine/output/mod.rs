//! Capturing and parsing what the engine prints.
//!
//! [`capture`] streams output to a file, [`transcript`] writes the log that users see, and [`excerpt`] cuts it for a
//! comment. [`plan_json`] and [`plan_text`] read a plan. Redaction is in [`super::secrets`].

pub mod capture;
pub mod errors;
pub mod excerpt;
pub mod hints;
pub mod lines;
pub mod plan_json;
pub mod plan_text;
pub mod printed_json;
pub mod transcript;
