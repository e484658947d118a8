//! Comment commands: their types, their parser, and who may use them.
//!
//! A new command needs a variant in `parsed.rs` and in `name.rs`, and an arm in `parse.rs`. What the command does is
//! decided in `decide/commands/`.

mod bot_name;
mod error;
mod invocation;
mod name;
mod parse;
mod parsed;
mod permission;
mod selector;

pub use self::{
    bot_name::*, error::*, invocation::*, name::*, parse::command_line, parsed::*, permission::*, selector::*,
};
