//! `run`, `env` and `multienv` steps: their command lines, and how their output is used.

use std::{
    fs::File,
    io::{self, PipeWriter, Read, Seek},
};

use regex::Regex;

use crate::{
    domain::terraform::{CustomStep, OutputFilter, Script, Variables},
    engine::output::capture::Capture,
};

/// Filters see this much of a step's output. The rest is dropped, because it must not be shown unfiltered.
const MAX_OUTPUT_BYTES: u64 = 16 << 20;

pub fn arguments(script: &Script) -> impl Iterator<Item = &String> {
    script.shell_args.iter().chain([&script.command])
}

pub fn read_output(file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Captures what a step prints. The stdout of an `env` step is a variable's value and may be a secret, so its stderr is
/// captured separately.
pub struct StepCapture {
    output: (Capture, File),
    errors: Option<(Capture, File)>,
}

impl StepCapture {
    /// Also returns the pipes for the step's stdout and stderr. `new_file` must open a file for both reading and
    /// writing.
    pub fn start(step: &CustomStep, new_file: impl Fn() -> io::Result<File>) -> io::Result<(Self, [PipeWriter; 2])> {
        let record = || {
            let file = new_file()?;
            Capture::start(file.try_clone()?).map(|(capture, pipe)| ((capture, file), pipe))
        };
        let (output, pipe) = record()?;
        if let CustomStep::Run(..) = step {
            return Ok((Self { output, errors: None }, [pipe.try_clone()?, pipe]));
        }
        let (errors, other) = record()?;
        Ok((Self { output, errors: Some(errors) }, [pipe, other]))
    }

    /// Returns the output of a step that has exited with `code`, or its stderr if it has failed. This function blocks.
    pub fn finish(self, code: Option<i32>, finish_capture: fn(Capture) -> io::Result<()>) -> io::Result<String> {
        let (capture, mut file) = match self.errors {
            Some(errors) if code != Some(0) => errors,
            _ => self.output,
        };
        finish_capture(capture).and_then(|()| file.rewind()).and_then(|()| read_output(file))
    }
}

/// Sets the variables that a successful step defines, and returns the text for the comment. The error is a message for
/// the user.
pub fn handle_output(step: &CustomStep, output: &str, variables: &mut Variables) -> Result<String, String> {
    let value = output.strip_suffix('\n').unwrap_or(output);
    let (text, filters) = match step {
        CustomStep::Run(_, filters) => (output.to_owned(), filters),
        CustomStep::SetVariable { name, value } => return Ok(set(variables, name, value)),
        CustomStep::ComputeVariable { name, .. } => return Ok(set(variables, name, value)),
        CustomStep::ComputeVariables(_, filters) => {
            let found = assignments(&on_one_line(value))
                .ok_or("The multienv command must print only NAME=value pairs in UTF-8, with commas between them. Put a value that has a comma in double quotes.")?;
            let names: Vec<_> = found.keys().cloned().collect();
            variables.extend(found);
            (format!("Variables set: {}\n", names.join(", ")), filters)
        }
    };
    Ok(if filters.contains(&OutputFilter::Hide) { String::new() } else { filtered(text, filters) })
}

/// Returns the comment's text for a failed step. Output that `hide` would suppress is shown, but redactions still
/// apply.
pub fn failure(step: &CustomStep, output: String, code: Option<i32>) -> String {
    let filters = match step {
        CustomStep::Run(_, filters) | CustomStep::ComputeVariables(_, filters) => &filters[..],
        _ => &[],
    };
    format!("{}\n{}", filtered(output, filters).trim_end(), describe_exit(code))
}

pub fn describe_exit(code: Option<i32>) -> String {
    code.map_or("The step was killed.".to_owned(), |code| format!("The step exited with code {code}."))
}

fn set(variables: &mut Variables, name: &str, value: &str) -> String {
    variables.insert(name.to_owned(), value.to_owned());
    String::new()
}

fn filtered(text: String, filters: &[OutputFilter]) -> String {
    filters.iter().fold(text, |text, filter| match filter {
        OutputFilter::Hide => text,
        OutputFilter::StripRefreshing => match text.rsplit_once("Refreshing state...") {
            Some((_, rest)) => rest.split_once('\n').map_or("", |(_, rest)| rest).to_owned(),
            None => text,
        },
        OutputFilter::Redact(pattern) => Regex::new(pattern)
            .map(|regex| regex.replace_all(&text, "${1}<redacted>${2}").into_owned())
            .unwrap_or_default(),
    })
}

/// Joins the lines with commas if each line is a list of `NAME=value` pairs. In any other text, a line break is part of
/// a value.
fn on_one_line(output: &str) -> String {
    let output = crate::hcl::text_of(output.as_bytes());
    let is_a_pair = |line: &str| assignments(line).is_some();
    if output.trim().lines().all(is_a_pair) {
        output.trim().lines().filter(|line| !line.is_empty()).collect::<Vec<_>>().join(",")
    } else {
        output.trim().to_owned()
    }
}

fn assignments(mut text: &str) -> Option<Variables> {
    let mut found = Variables::new();
    while !text.is_empty() {
        let (name, rest) = text.split_once('=')?;
        let (value, rest) = match rest.chars().next() {
            Some('"') => double_quoted(&rest[1..])?,
            Some('\'') => rest[1..].split_once('\'').map(|(value, rest)| (value.to_owned(), rest))?,
            _ => {
                let (value, rest) = rest.split_once(',').unwrap_or((rest, ""));
                (unescaped(value), rest)
            }
        };
        let name = Some(name.trim())
            .filter(|name| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))?;
        found.insert(name.to_owned(), value);
        text = rest.trim_start_matches(',');
    }
    Some(found)
}

/// Returns the value up to the closing quote, and the text after the quote.
fn double_quoted(text: &str) -> Option<(String, &str)> {
    let mut is_escaped = false;
    let end = text.find(|c: char| {
        let is_the_end = c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_the_end
    })?;
    Some((unescaped(&text[..end]), &text[end + 1..]))
}

/// As in Atlantis, backslashes are escapes only in a value that has an escaped quote.
fn unescaped(value: &str) -> String {
    if !value.contains(r#"\""#) {
        return value.to_owned();
    }
    value.split(r"\\").map(|part| part.replace(r#"\""#, "\"")).collect::<Vec<_>>().join(r"\")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn any_script() -> Script {
        Script { shell: "sh".to_owned(), shell_args: Vec::new(), command: String::new() }
    }

    #[test]
    fn multienv_sets_variables_and_shows_no_value() {
        let step = CustomStep::ComputeVariables(any_script(), Vec::new());
        let mut variables = Variables::new();
        assert_eq!(
            handle_output(&step, "A=1=2,B=\"x,y\",C='z',D=\n", &mut variables).unwrap(),
            "Variables set: A, B, C, D\n"
        );
        assert_eq!(variables.into_values().collect::<Vec<_>>(), ["1=2", "x,y", "z", ""]);
        assert!(handle_output(&step, "no pairs", &mut Variables::new()).is_err());
    }

    #[test]
    fn a_multienv_value_may_have_escaped_quotes() {
        let found = assignments(r#"A="{\"a\":1,\"b\":\"\\n\"}",B="C:\\dir",C=say \"hi\""#).unwrap();
        assert_eq!(found.into_values().collect::<Vec<_>>(), [r#"{"a":1,"b":"\n"}"#, r"C:\\dir", r#"say "hi""#]);
        for (output, expected) in [("\u{feff}A=1\r\n\r\nB=2\r\n", "A=1,B=2"), ("A=\"x\nB=2\"", "A=\"x\nB=2\"")] {
            assert_eq!(on_one_line(output), expected);
        }
        assert_eq!(assignments(r#"A="open\""#), None);
    }

    #[test]
    fn a_failed_step_shows_hidden_output_but_stays_redacted() {
        let step =
            CustomStep::Run(any_script(), vec![OutputFilter::Hide, OutputFilter::Redact("(token: )\\w+".to_owned())]);
        assert_eq!(handle_output(&step, "token: abc", &mut Variables::new()).unwrap(), "");
        assert_eq!(failure(&step, "token: abc".to_owned(), Some(3)), "token: <redacted>\nThe step exited with code 3.");
    }
}
