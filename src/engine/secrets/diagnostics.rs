//! Finding the places where the engines' errors quote secrets that plangate cannot know.
//!
//! A function's error quotes its arguments, and plangate has never seen an argument that is computed from a secret. But
//! the engine lists the value of each reference in a failed call unless the value is sensitive, so a reference that is
//! not listed reveals a secret. Also, an error in a values file quotes a line that could not be parsed.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;

use super::matcher::{REDACTED, SecretMatcher};
use crate::{
    domain::base::pattern,
    engine::output::lines::without_margin,
    hcl::{self, Expr},
};

/// The most bytes of quoted code that are kept for one error or warning.
const MAX_SNIPPET_BYTES: usize = 64 << 10;

static SOURCE_LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?<number> *[0-9]+: )(?<code>.*)"));
static VALUES_FILE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ +on .*\.tfvars(?:\.json)? line [0-9]+"));
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^ *"?[A-Za-z_][A-Za-z0-9_-]*"? *[=:] +"#));
static QUOTED: LazyLock<Regex> = LazyLock::new(|| pattern(r#""((?:[^"\\\n]|\\.)*)""#));
static SIGNATURE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^while calling ([A-Za-z0-9_:]+)\((.*)\)"));
static CAUSE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"Call to function "(?<function>[A-Za-z0-9_:]+)" failed:|Invalid value for "(?<parameter>[A-Za-z0-9_]+)" parameter:"#,
    )
});

/// What the engine has printed so far about the current error or warning.
#[derive(Default)]
pub struct Diagnostic {
    source: String,
    is_in_a_values_file: bool,
    /// The function's name and its parameters.
    signature: (String, Vec<String>),
    /// The lines that give a reference's value, redacted. A redaction in such a line reveals a secret that has lost its
    /// mark.
    values: Vec<String>,
}

impl Diagnostic {
    /// Takes the next line of the output, and returns what may be shown of it.
    pub fn read<'a>(&mut self, line: &'a str, matcher: &SecretMatcher) -> Cow<'a, str> {
        let words = without_margin(line);
        let margin = &line[..line.len() - words.len()];
        if words.starts_with("Error: ") || words.starts_with("Warning: ") || self.source.len() > MAX_SNIPPET_BYTES {
            *self = Self::default();
        } else if VALUES_FILE.is_match(words) {
            self.is_in_a_values_file = true;
        } else if let Some(found) = SOURCE_LINE.captures(words) {
            self.source.extend([&found["code"], "\n"]);
            if self.is_in_a_values_file {
                let name = ASSIGNMENT.find(&found["code"]).map_or("", |name| name.as_str());
                return format!("{margin}{}{name}(not shown: it may be a sensitive value)", &found["number"]).into();
            }
        } else if let Some(value) = words.trim_start().strip_prefix(['│', '|'])
            && !self.source.is_empty()
        {
            if let Some(found) = SIGNATURE.captures(value.trim_start()) {
                let parameters = found[2].split(", ").map(|name| name.trim_end_matches('.').to_owned());
                self.signature = (found[1].to_owned(), parameters.collect());
            } else {
                self.values.push(without_parts(&matcher.redact(value.trim_start()), matcher).into_owned());
                return without_parts(line, matcher);
            }
        }
        line.into()
    }

    /// If `paragraph` gives the cause of a function's error and may quote a sensitive argument, returns the offset at
    /// which the cause starts.
    pub fn start_of_a_sensitive_cause(&self, paragraph: &str, matcher: &SecretMatcher) -> Option<usize> {
        if self.source.is_empty() {
            return None;
        }
        let cause = CAUSE.captures(paragraph)?;
        let start = cause.get_match().end();
        let function = cause.name("function").map_or(self.signature.0.as_str(), |name| name.as_str());
        let position =
            cause.name("parameter").and_then(|name| self.signature.1.iter().position(|own| own == name.as_str()));
        let has_a_secret = |args: &[Expr]| {
            position.and_then(|at| args.get(at..=at)).unwrap_or(args).iter().any(|arg| self.may_be_sensitive(arg))
        };
        // Templates often get a secret, but their error quotes it only if a function fails inside the template.
        let may_quote = !function.starts_with("template") || paragraph[start..].contains("function");
        let quotes_a_part = without_parts(&paragraph[start..], matcher) != paragraph[start..];
        (quotes_a_part || may_quote && self.calls_of(function).any(|args| has_a_secret(&args))).then_some(start)
    }

    /// Returns the arguments of each call of `function` in the code that the engine has quoted.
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
            // An index can follow any name, as in `var.sizes["a"]`, so only the first two names are compared.
            let start = names[..names.len().min(2)].join(".");
            self.values.iter().any(|line| line.starts_with(&start) && !line.contains("sensitive value"))
        };
        match argument {
            Expr::Call(call) if &*call.name == "sensitive" => true,
            Expr::Variable(name) => !is_listed(&[name]),
            Expr::Traversal(traversal) if traversal.start.as_variable().is_some() => {
                !is_listed(&traversal.names().collect::<Vec<_>>())
            }
            // The engine never lists a loop's own variables, so only the collection counts.
            Expr::For(each) => self.may_be_sensitive(&each.collection),
            other => other.children().into_iter().any(|part| self.may_be_sensitive(part)),
        }
    }
}

/// Redacts each quoted value in `text` that is part of a secret.
fn without_parts<'a>(text: &'a str, matcher: &SecretMatcher) -> Cow<'a, str> {
    QUOTED.replace_all(text, |quoted: &regex::Captures<'_>| {
        if matcher.has_part(&quoted[1]) { format!("\"{REDACTED}\"") } else { quoted[0].to_owned() }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_sensitive(source: &str, listed: &[&str], cause: &str) -> bool {
        let mut error = Diagnostic::default();
        let matcher = SecretMatcher::new(&["hunter22"].iter().collect()).unwrap();
        let listed = listed.iter().map(|line| format!("    │ {line}"));
        [format!("   7:   input = {source}")]
            .into_iter()
            .chain(listed)
            .for_each(|line| _ = error.read(&line, &matcher));
        error.start_of_a_sensitive_cause(cause, &matcher).is_some()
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
    fn a_part_of_a_secret_and_a_function_that_fails_inside_a_template_count() {
        assert!(is_sensitive(
            "lookup({}, x)",
            &[],
            r#"Invalid value for "inputMap" parameter: no attribute "unter22"."#
        ));
        assert!(is_sensitive("cidrhost(s, 1)", &["s is \"hunter\""], r#"Call to function "cidrhost" failed: hunter"#));
        let template = |cause| {
            is_sensitive(
                "templatefile(\"t\", {p = var.secret})",
                &[],
                &format!("Call to function \"templatefile\" failed: {cause}"),
            )
        };
        assert!(
            template("t:1: Error in function call; invalid CIDR address: x") && !template("t:1: Invalid expression")
        );
    }

    #[test]
    fn only_the_name_is_shown_from_a_line_of_a_values_file() {
        let mut error = Diagnostic::default();
        let matcher = SecretMatcher::new(&Default::default()).unwrap();
        let lines = [
            "│   on a.auto.tfvars line 1:",
            "│    1: secret = Zq8",
            "│    2: s e c r e t",
            "Error: Next",
            "   1: a = b",
        ];
        let shown =
            lines.map(|line| error.read(line, &matcher).replace("(not shown: it may be a sensitive value)", "*"));
        assert_eq!(shown[1..], ["│    1: secret = *", "│    2: *", "Error: Next", "   1: a = b"]);
    }

    #[test]
    fn only_the_parameter_that_is_named_counts() {
        let cause = |name| format!("Invalid value for \"{name}\" parameter: cannot parse");
        let signature = ["while calling parseint(number, base)"];
        assert!(is_sensitive("parseint(var.secret, 99)", &signature, &cause("number")));
        assert!(!is_sensitive("parseint(var.secret, 99)", &signature, &cause("base")));
    }
}
