//! Turns the output of `-h` into the pages of flags and subcommands.

use std::fmt::Write;

use regex::Regex;

use super::output_of;

struct Help {
    about: String,
    entries: Vec<Entry>,
}

/// A flag, an argument or a subcommand.
#[derive(PartialEq)]
struct Entry {
    heading: String,
    usage: String,
    text: String,
}

impl Help {
    fn of(command: &[&str]) -> Self {
        let output = output_of(&[command, &["-h"]].concat());
        let (mut heading, mut entries) = ("", Vec::<Entry>::new());
        for line in output.lines() {
            let text = line.trim();
            match (line.len() - line.trim_start().len(), entries.last_mut()) {
                (0, _) => heading = text.strip_suffix(':').unwrap_or(heading),
                (2 | 6, _) => {
                    let (usage, text) = text.split_once("  ").unwrap_or((text, ""));
                    let usage = usage.replace("[=<BOOL>]", "").replace(['<', '>'], "");
                    entries.push(Entry { heading: heading.to_owned(), usage, text: text.trim().to_owned() });
                }
                (10.., Some(entry)) => entry.text = format!("{} {text}", entry.text).trim().to_owned(),
                _ => {}
            }
        }
        entries.retain(|entry| !["help", "-h, --help", "-V, --version"].contains(&entry.usage.as_str()));
        Self { about: output.lines().next().unwrap().to_owned(), entries }
    }
}

impl Entry {
    /// Returns the default, and the rest of the text as Markdown.
    fn default_and_meaning(&self) -> (Option<String>, String) {
        let default = Regex::new(r" ?\[default: ([^\]]*)\]").unwrap();
        let values = Regex::new(r" ?\[possible values: ([^\]]*)\]").unwrap();
        let meaning = default.replace(&self.text, "");
        assert!(!meaning.is_empty(), "{} has no help: give it a doc comment", self.usage);
        let as_default = |text: &str| if text.contains(' ') { markdown(text) } else { format!("`{text}`") };
        (default.captures(&self.text).map(|found| as_default(&found[1])), markdown(&values.replace(&meaning, ": $1")))
    }
}

/// Sets flags, JSON and patterns as code, because Markdown would read their `*` and `[` as its own.
fn markdown(text: &str) -> String {
    let code = Regex::new(r"`[^`]*`|\[\{.*\}\]|\{.*\}|--[a-z][a-z-]*|\S*[*@](?:\S*[^\s,])?").unwrap();
    code.replace_all(text, |found: &regex::Captures<'_>| format!("`{}`", found[0].trim_matches('`'))).into_owned()
}

pub fn server_flags() -> String {
    let mut page = String::new();
    for group in Help::of(&["server"]).entries.chunk_by(|one, next| one.heading == next.heading) {
        let heading = if group[0].heading == "Options" { "Storage and logs" } else { &group[0].heading };
        write!(page, "\n## {heading}\n\n| Flag | Default | Meaning |\n|---|---|---|\n").unwrap();
        for entry in group {
            let (default, meaning) = entry.default_and_meaning();
            let default = default.map_or(String::new(), |default| format!(" {default} "));
            writeln!(page, "| `{}` |{default}| {meaning} |", entry.usage).unwrap();
        }
    }
    page
}

pub fn subcommands() -> String {
    let server = Help::of(&["server"]).entries;
    Help::of(&[]).entries.iter().map(|entry| subcommand(&[&entry.usage], &server)).collect()
}

fn subcommand(command: &[&str], server: &[Entry]) -> String {
    let Help { about, entries } = Help::of(command);
    let (inner, entries): (Vec<_>, Vec<_>) =
        entries.iter().partition(|entry| entry.heading == "Commands" && !entry.usage.starts_with('-'));
    let (shared, own): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| server.contains(entry));
    let takes = match shared.len() {
        0 => "",
        count if count == server.len() => " It takes the [server's flags](flags.md).",
        _ => " It takes the [storage flags](flags.md#storage-and-logs).",
    };
    let mut section = format!("## plangate {}\n\n{}.{takes}\n\n", command.join(" "), markdown(&about));
    for entry in &own {
        let (default, meaning) = entry.default_and_meaning();
        let default = default.map_or(String::new(), |default| format!(" Default: {default}."));
        writeln!(section, "- `{}`: {meaning}.{default}", entry.usage).unwrap();
    }
    if !own.is_empty() {
        section.push('\n');
    }
    section.extend(inner.iter().map(|entry| subcommand(&[command, &[entry.usage.as_str()]].concat(), server)));
    section
}
