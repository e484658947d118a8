//! Errors of functions, which quote their arguments even where those are sensitive.
//!
//! An argument that is computed from a secret, such as a part of it, is no value that plangate can know. But the engine
//! lists the value of each reference in a failed call unless it is sensitive, so one that it leaves out gives it away.

use std::sync::LazyLock;

use regex::Regex;

use super::Masks;
use crate::{
    engine::lines::{pattern, without_margin},
    hcl,
    hcl::Expr,
};

/// No call is shown with more lines than this.
const LONGEST_SNIPPET: usize = 64 << 10;

static SOURCE_LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ *[0-9]+: (.*)"));
static SIGNATURE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^while calling ([a-z0-9_:]+)\((.*)\)"));
static CAUSE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"Call to function "(?<function>[a-z0-9_:]+)" failed:|Invalid value for "(?<parameter>[a-z0-9_]+)" parameter:"#,
    )
});

/// What the engine has said of the error that is being read.
#[derive(Default)]
pub struct FunctionError {
    source: String,
    /// The function's name and its parameters.
    signature: (String, Vec<String>),
    /// The lines that give a reference's value, masked. One with a mask is of a secret that has lost its mark.
    values: Vec<String>,
}

impl FunctionError {
    pub fn read(&mut self, line: &str, masks: &Masks) {
        let line = without_margin(line);
        if line.starts_with("Error: ") || line.starts_with("Warning: ") || self.source.len() > LONGEST_SNIPPET {
            *self = Self::default();
        } else if let Some(found) = SOURCE_LINE.captures(line) {
            self.source.extend([&found[1], "\n"]);
        } else if let Some(value) = line.trim_start().strip_prefix("│ ").filter(|_| !self.source.is_empty()) {
            match SIGNATURE.captures(value) {
                Some(found) => {
                    let parameters = found[2].split(", ").map(|name| name.trim_end_matches('.').to_owned());
                    self.signature = (found[1].to_owned(), parameters.collect());
                }
                None => self.values.push(masks.mask(value)),
            }
        }
    }

    /// Where in `line` a cause starts that may quote a sensitive argument. The cause lasts to the paragraph's end.
    pub fn start_of_a_sensitive_cause(&self, line: &str) -> Option<usize> {
        let cause = CAUSE.captures(line).filter(|_| !self.source.is_empty())?;
        let function = cause.name("function").map_or(self.signature.0.as_str(), |name| name.as_str());
        // A template also fails on values that are not known yet, which the engine leaves out as well.
        if function.starts_with("template") {
            return None;
        }
        let position =
            cause.name("parameter").and_then(|name| self.signature.1.iter().position(|own| own == name.as_str()));
        let has_a_secret = |args: &[Expr]| {
            position.and_then(|at| args.get(at..=at)).unwrap_or(args).iter().any(|arg| self.may_be_sensitive(arg))
        };
        self.calls_of(function).any(|args| has_a_secret(&args)).then(|| cause.get_match().end())
    }

    /// The arguments of each call in the source that the engine shows.
    fn calls_of<'a>(&'a self, function: &str) -> impl Iterator<Item = Box<[Expr]>> + 'a {
        let starts: Vec<_> =
            self.source.match_indices(&format!("{function}(")).map(|(at, _)| &self.source[at..]).collect();
        starts.into_iter().filter_map(|text| {
            let mut ends = text.match_indices(')').take(256);
            match ends.find_map(|(end, _)| hcl::parse_expression(&text[..=end]))? {
                Expr::Call(call) => Some(call.args),
                _ => None,
            }
        })
    }

    fn may_be_sensitive(&self, argument: &Expr) -> bool {
        let is_listed = |names: &[&str]| {
            // An index can follow any name, as in `var.sizes["a"]`, so the first two must do.
            let start = names[..names.len().min(2)].join(".");
            self.values.iter().any(|line| line.starts_with(&start) && !line.contains("sensitive value"))
        };
        match argument {
            Expr::Call(call) if &*call.name == "sensitive" => true,
            Expr::Variable(name) => !is_listed(&[name]),
            Expr::Traversal(traversal) if traversal.start.as_variable().is_some() => {
                !is_listed(&traversal.names().collect::<Vec<_>>())
            }
            // A loop's own variables have no value to list.
            Expr::For(each) => self.may_be_sensitive(&each.collection),
            other => other.children().into_iter().any(|part| self.may_be_sensitive(part)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_sensitive(source: &str, listed: &[&str], cause: &str) -> bool {
        let (mut error, masks) = (FunctionError::default(), Masks::new(&["hunter22"].iter().collect()).unwrap());
        let listed = listed.iter().map(|line| format!("    │ {line}"));
        [format!("   7:   input = {source}")].into_iter().chain(listed).for_each(|line| error.read(&line, &masks));
        error.start_of_a_sensitive_cause(cause).is_some()
    }

    #[test]
    fn a_cause_is_sensitive_if_the_engine_leaves_out_a_value_of_the_failed_call() {
        let failed = r#"Call to function "cidrhost" failed: invalid CIDR address: x"#;
        for (source, listed, expected) in [
            ("cidrhost(substr(var.secret, 1, 9), 1)", &[][..], true),
            ("cidrhost(\"${local.a}/8\", var.n)", &["var.n is 1"], true),
            ("cidrhost(upper(local.copy), 1)", &["local.copy is \"hunter22\""], true),
            ("cidrhost(sensitive(\"x\"), 1)", &[], true),
            ("cidrhost(var.nets[\"a\"], 1)", &["var.nets[\"a\"] is \"x\""], false),
            ("\"${var.other}${cidrhost(\"x)\", 1)}\"", &[], false),
        ] {
            assert_eq!(is_sensitive(source, listed, failed), expected, "{source}");
        }
    }

    #[test]
    fn only_the_parameter_that_is_named_counts() {
        let cause = |name| format!("Invalid value for \"{name}\" parameter: cannot parse");
        let signature = ["while calling parseint(number, base)"];
        assert!(is_sensitive("parseint(var.secret, 99)", &signature, &cause("number")));
        assert!(!is_sensitive("parseint(var.secret, 99)", &signature, &cause("base")));
    }
}
