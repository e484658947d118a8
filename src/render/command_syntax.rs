//! How messages spell the bot's commands.

use super::markdown::code;
use crate::domain::{
    command::{BotName, CommandName},
    terraform::RootId,
};

/// Spells a command the way this server accepts it: `/plan`, or `NAME plan` on a server with a name of its own.
/// Every command that a message suggests is built here.
#[derive(Clone, Copy, Default)]
pub struct CommandSyntax<'a> {
    own_name: Option<&'a str>,
}

impl<'a> CommandSyntax<'a> {
    pub fn new(bot_name: &'a BotName) -> Self {
        Self { own_name: bot_name.own_name.as_deref() }
    }

    /// Returns the command without Markdown.
    pub fn plain(self, command: CommandName) -> String {
        match self.own_name {
            Some(name) => format!("{name} {}", command.word()),
            None => format!("/{}", command.word()),
        }
    }

    /// Returns the command as a code span.
    pub fn code(self, command: CommandName) -> String {
        code(self.plain(command))
    }

    /// Returns the command and its arguments as one code span.
    pub fn with_args(self, command: CommandName, args: &str) -> String {
        code(format!("{} {args}", self.plain(command)))
    }
}

/// Returns the flags that select `root` in a command.
pub fn root_flags(root: &RootId) -> String {
    let dir = dir_flag(root.dir.as_str());
    match &root.name {
        // `-p` alone is not enough: roots that are named after their values files share names across directories.
        Some(name) => format!("{dir} -p {}", shlex::try_quote(name).unwrap_or_default()),
        None if root.workspace.is_default() => dir,
        None => format!("{dir} -w {}", root.workspace),
    }
}

pub fn dir_flag(path: &str) -> String {
    format!("-d {}", shlex::try_quote(path).unwrap_or_default())
}
