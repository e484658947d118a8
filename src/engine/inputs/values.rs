//! The values that a command gives to variables: its `-var` and `-var-file` arguments, and `TF_VAR_*`.

use crate::domain::terraform::{Variables, flag_value};

pub const ENV_PREFIX: &str = "TF_VAR_";
const FILE_FLAG: &str = "-var-file=";
const VARIABLE_FLAG: &str = "-var=";

/// Returns the `-var` and `-var-file` arguments in their order, each as a single word such as `-var=a=1`.
pub fn in_args(args: &[String]) -> Vec<String> {
    let mut words = args.iter();
    let mut values = Vec::new();
    while let Some(word) = words.next() {
        if let Some(file) = flag_value(word, "var-file", &mut words) {
            values.push(of_file(file));
        } else if let Some(assignment) = flag_value(word, "var", &mut words) {
            values.push(format!("{VARIABLE_FLAG}{assignment}"));
        }
    }
    values
}

/// Returns the variable's name and text for each `TF_VAR_*` in `environment`.
pub fn in_environment(environment: &Variables) -> impl Iterator<Item = (&str, &str)> {
    environment.iter().filter_map(|(name, text)| Some((name.strip_prefix(ENV_PREFIX)?, text.as_str())))
}

/// Returns the arguments from `TF_CLI_ARGS` and `TF_CLI_ARGS_<subcommand>`, which the engine puts before its command
/// line's.
pub fn implied_args(subcommand: &str, variables: &Variables) -> Vec<String> {
    let names = ["TF_CLI_ARGS".to_owned(), format!("TF_CLI_ARGS_{subcommand}")];
    names.iter().filter_map(|name| shlex::split(variables.get(name)?)).flatten().collect()
}

pub fn of_file(file: impl std::fmt::Display) -> String {
    format!("{FILE_FLAG}{file}")
}

/// Returns the file that a `-var-file` from [`in_args`] names.
pub fn file_of(value: &str) -> Option<&str> {
    value.strip_prefix(FILE_FLAG)
}

/// Returns the variable's name and text in a `-var` from [`in_args`].
pub fn assignment_of(value: &str) -> Option<(&str, &str)> {
    value.strip_prefix(VARIABLE_FLAG)?.split_once('=')
}

/// Names a copy of a values file. The copy keeps `.json`, because the engine chooses the syntax by the extension.
pub fn name_of_copy(stem: impl std::fmt::Display, file: &str) -> String {
    format!("{stem}.tfvars{}", if file.ends_with(".json") { ".json" } else { "" })
}

/// Escapes `text` for use between the quotes of an HCL string.
pub fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        _ if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect::<String>().replace("${", "$${").replace("%{", "%%{")
}
