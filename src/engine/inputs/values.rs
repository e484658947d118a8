//! The `-var` and `-var-file` arguments among a command's words.

use crate::domain::terraform::{Variables, flag_value};

const FILE_FLAG: &str = "-var-file=";
const VARIABLE_FLAG: &str = "-var=";

/// Each as one word, in their order.
pub fn among(args: &[String]) -> Vec<String> {
    let (mut words, mut values) = (args.iter(), Vec::new());
    while let Some(word) = words.next() {
        if let Some(file) = flag_value(word, "var-file", &mut words) {
            values.push(of_file(file));
        } else if let Some(assignment) = flag_value(word, "var", &mut words) {
            values.push(format!("{VARIABLE_FLAG}{assignment}"));
        }
    }
    values
}

/// The arguments that the engine puts before those of its command line.
pub fn implied_args(subcommand: &str, variables: &Variables) -> Vec<String> {
    let names = ["TF_CLI_ARGS".to_owned(), format!("TF_CLI_ARGS_{subcommand}")];
    names.iter().filter_map(|name| shlex::split(variables.get(name)?)).flatten().collect()
}

pub fn of_file(file: impl std::fmt::Display) -> String {
    format!("{FILE_FLAG}{file}")
}

/// The file of a value that [`among`] has returned.
pub fn file_of(value: &str) -> Option<&str> {
    value.strip_prefix(FILE_FLAG)
}

/// The variable's name and text in a value that [`among`] has returned.
pub fn assignment_of(value: &str) -> Option<(&str, &str)> {
    value.strip_prefix(VARIABLE_FLAG)?.split_once('=')
}

/// The name for a copy of a values file. Its ending tells the engine its syntax.
pub fn name_of_copy(stem: impl std::fmt::Display, file: &str) -> String {
    format!("{stem}.tfvars{}", if file.ends_with(".json") { ".json" } else { "" })
}

/// `text` as it stands between the quotes of a string in HCL.
pub fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        _ if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect::<String>().replace("${", "$${").replace("%{", "%%{")
}
