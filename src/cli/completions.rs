//! `plangate completions`.

use clap::Command;
use clap_complete::Shell;

pub fn script(shell: Shell, command: &Command) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut without_hidden(command), command.get_name(), &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

/// The generator would also offer what the help hides, such as the Atlantis flags that have no effect.
fn without_hidden(command: &Command) -> Command {
    Command::new(command.get_name().to_owned())
        .about(command.get_about().cloned().unwrap_or_default())
        .args(command.get_arguments().filter(|arg| !arg.is_hide_set()))
        .subcommands(command.get_subcommands().filter(|inner| !inner.is_hide_set()).map(without_hidden))
}
