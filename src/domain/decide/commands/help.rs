//! `/help`: lists the commands that this server allows.

use strum::VariantArray;

use crate::domain::{command::CommandName, decide::SubjectTx, records::Reply};

impl SubjectTx {
    pub(super) fn show_help(&self) -> Reply {
        let is_allowed = |command: &CommandName| self.queue_tx.config.commands.allows(command.permission());
        Reply::Help(CommandName::VARIANTS.iter().copied().filter(is_allowed).collect())
    }
}
