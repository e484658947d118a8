//! Parses a comment into a command.

use std::str::FromStr;

use super::{
    ApplyMode, ApplyOptions, BotName, CancelScope, Command, CommandError, CommandName, CommandSettings, NamePattern,
    PlanScope, Selector, SelectorFlag, WaiverRequest,
};
use crate::domain::{
    base::{InvalidName, Login},
    pull::AutomergeChoice,
    terraform::{PlanArgs, StateEdit, split_flag},
};

const MAX_LINE_BYTES: usize = 8192;

/// The comment's first line, if that line is a command for this bot. Quotes, code blocks and other bots' commands are
/// not.
pub fn command_line<'a>(comment: &'a str, bot_name: &BotName) -> Option<&'a str> {
    let line = comment.trim_start_matches('\u{feff}').lines().find(|line| !line.trim().is_empty())?;
    if line.starts_with("    ") || line.starts_with('\t') {
        return None;
    }
    let line = line.trim();
    // People copy commands out of the bot's own comments, backticks included.
    let inline = line.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
    let line = inline.unwrap_or(line);
    let first = line.split_whitespace().next()?;
    let is_ours = match first.strip_prefix('/') {
        Some(command) => bot_name.accepts_slash_commands() && CommandName::named(command).is_some(),
        None => bot_name.is_addressed_by(first),
    };
    is_ours.then_some(line)
}

/// A command can end in `# a remark`, as in Atlantis, or in an HTML comment. A remark with a flag in it stays, and gets
/// the command refused, because a lost `-d` would widen it. An emergency's reason keeps its `#` too.
fn without_remark(line: &str) -> &str {
    let begins_a_remark = |(command, rest): &(&str, &str)| {
        let has_a_marker = rest.starts_with("<!--") || (rest.starts_with('#') && command.ends_with([' ', '\t']));
        has_a_marker && split_words(command).is_some()
    };
    let mut places = line.match_indices(['#', '<']).map(|(at, _)| line.split_at(at));
    let Some((command, remark)) = places.find(begins_a_remark) else { return line };
    let is_in_a_reason = remark.starts_with('#') && command.contains("--emergency") && split_words(line).is_some();
    if is_in_a_reason || has_a_flag(remark.trim_start_matches("<!--")) { line } else { command }
}

/// Whether a word of `text` may be meant as a flag, also in quotes or with the long dash that a phone makes of `--`.
fn has_a_flag(text: &str) -> bool {
    text.split_whitespace().any(|word| {
        let (punctuation, name) = word.split_at(word.find(char::is_alphanumeric).unwrap_or(0));
        punctuation.ends_with(['-', '–', '—']) && name.starts_with(|first: char| first.is_ascii_alphabetic())
    })
}

/// Splits `line` as a shell would, except that `#` is a character like any other. Returns `None` for an unclosed quote.
fn split_words(line: &str) -> Option<Vec<String>> {
    // `shlex` takes `#` for the start of a comment and has no option against that, so the character is hidden from it.
    const PLACEHOLDER: &str = "\0";
    let words = shlex::split(&line.replace('#', PLACEHOLDER))?;
    Some(words.iter().map(|word| word.replace(PLACEHOLDER, "#")).collect())
}

impl Command {
    /// Returns `None` if the comment is not meant for this bot.
    pub fn parse(comment: &str, by: &Login, settings: &CommandSettings) -> Option<Result<Self, CommandError>> {
        command_line(comment, &settings.bot_name).map(|line| Self::parse_line(line, by, settings))
    }

    fn parse_line(line: &str, by: &Login, settings: &CommandSettings) -> Result<Self, CommandError> {
        if line.len() > MAX_LINE_BYTES {
            return Err(CommandError::TooLong);
        }
        let line = line.replace('\u{a0}', " ");
        let (line, skipped) = line.strip_prefix('/').map_or((line.as_str(), 1), |rest| (rest, 0));
        let words = split_words(without_remark(line)).ok_or(CommandError::UnclosedQuote)?;
        let Some((command, rest)) = words.get(skipped..).and_then(<[_]>::split_first) else {
            return Ok(Self::Help);
        };
        let (flags, args) = match rest.iter().position(|word| word == "--") {
            Some(at) => (&rest[..at], &rest[at + 1..]),
            None => (rest, &[][..]),
        };
        if flags.iter().chain([command]).any(|word| word == "-h" || word == "--help") {
            return Ok(Self::Help);
        }
        let command = CommandName::named(command).ok_or_else(|| CommandError::UnknownCommand(command.clone()))?;
        if !settings.allows(command.permission()) {
            return Err(CommandError::NotAllowed(command));
        }
        let takes_args = matches!(command, CommandName::Plan | CommandName::Import | CommandName::State);
        if !takes_args && let Some(word) = args.first() {
            return Err(CommandError::Unexpected { command, word: format!("-- {word}") });
        }
        let (roots, rest) = parse_flags(command, flags, settings)?;
        let args = PlanArgs::parse(args, by).and_then(|args| args.unless_blocked(&settings.blocked_args))?;
        Self::assemble(command, roots, &rest, args, by, settings)
    }

    fn assemble(
        command: CommandName,
        roots: Selector,
        rest: &[&str],
        args: PlanArgs,
        by: &Login,
        settings: &CommandSettings,
    ) -> Result<Self, CommandError> {
        Ok(match (command, rest) {
            (CommandName::Skip | CommandName::ForceUnlock, _) if !roots.has_dir_or_project() => {
                return Err(CommandError::Incomplete(command));
            }
            (CommandName::Apply, _) if settings.apply_needs_a_name && roots.is_everything() => {
                return Err(CommandError::ApplyNeedsAName);
            }
            (CommandName::Plan, []) => Self::Plan(PlanScope { roots, args }),
            (CommandName::Import | CommandName::State, _) => {
                Self::Plan(PlanScope { roots, args: args.for_edit(state_edit(command, rest)?, by)? })
            }
            (CommandName::Apply, _) => Self::Apply(roots, apply_options(rest)?),
            (CommandName::Version, []) => Self::Version(roots),
            (CommandName::Approve, []) => Self::Approve(roots),
            (CommandName::ApprovePolicies, _) => Self::ApprovePolicies(roots, waiver_request(rest)?),
            (CommandName::Queue, []) => Self::Queue,
            (CommandName::Cancel, []) => Self::Cancel(CancelScope::Waiting),
            (CommandName::Cancel, ["--running"]) => Self::Cancel(CancelScope::RunningToo),
            (CommandName::Unlock, []) => Self::Unlock(roots),
            (CommandName::Skip, []) => Self::Skip(roots),
            (CommandName::Resume, []) => Self::Resume,
            (CommandName::ForceUnlock, []) => return Err(CommandError::Incomplete(command)),
            (CommandName::ForceUnlock, [lock]) => Self::ForceUnlock(roots, parse_value("ID", lock)?),
            (CommandName::Help, []) => Self::Help,
            (_, [word, ..]) => return Err(CommandError::Unexpected { command, word: (*word).to_owned() }),
        })
    }
}

/// Returns the roots that the selector flags name, and the remaining words.
fn parse_flags<'a>(
    command: CommandName,
    words: &'a [String],
    settings: &CommandSettings,
) -> Result<(Selector, Vec<&'a str>), CommandError> {
    let mut roots = Selector::default();
    let mut rest = Vec::new();
    let mut words = words.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let (name, attached) = split_flag(word);
        let Some(flag) = command.flags().iter().find(|flag| flag.spellings().contains(&name)) else {
            // In Atlantis, `--verbose` adds the log to the comment. Our comment always has the output, so the flag is
            // dropped.
            if word != "--verbose" {
                rest.push(word);
            }
            continue;
        };
        let value = attached.or_else(|| words.next()).filter(|value| !value.is_empty());
        let value = value.ok_or_else(|| CommandError::MissingValue { flag: name.to_owned() })?;
        match flag {
            SelectorFlag::Dir => set_once(&mut roots.dir, name, NamePattern::glob(parse_value(name, value)?)),
            SelectorFlag::Workspace => set_once(&mut roots.workspace, name, parse_value(name, value)?),
            SelectorFlag::Project if settings.project_is_regex => {
                set_once(&mut roots.project, name, NamePattern::regex(value).map_err(|bad| bad_value(name, bad))?)
            }
            SelectorFlag::Project => set_once(&mut roots.project, name, NamePattern::exactly(value.to_owned())),
            SelectorFlag::Environment => set_once(&mut roots.environment, name, parse_value(name, value)?),
        }?;
    }
    Ok((roots, rest))
}

fn state_edit(command: CommandName, words: &[&str]) -> Result<StateEdit, CommandError> {
    // The engine would read an operand that starts with `-` as a flag.
    if let Some(word) = words.iter().find(|word| word.starts_with('-') || word.is_empty()) {
        return Err(CommandError::Unexpected { command, word: (*word).to_owned() });
    }
    let words: Vec<String> = words.iter().map(|word| (*word).to_owned()).collect();
    match (command, &words[..]) {
        (CommandName::Import, [address, id]) => Ok(StateEdit::Import { address: address.clone(), id: id.clone() }),
        (CommandName::State, [rm, addresses @ ..]) if rm.eq_ignore_ascii_case("rm") && !addresses.is_empty() => {
            Ok(StateEdit::Remove(addresses.to_vec()))
        }
        (CommandName::State, [mv, from, to]) if mv.eq_ignore_ascii_case("mv") => {
            Ok(StateEdit::Move { from: from.clone(), to: to.clone(), instances: Vec::new() })
        }
        _ => Err(CommandError::Incomplete(command)),
    }
}

fn apply_options(words: &[&str]) -> Result<ApplyOptions, CommandError> {
    let (mut automerge, mut mode) = (None, None);
    let mut words = words.iter().copied().peekable();
    while let Some(word) = words.next() {
        let (flag, attached) = split_flag(word);
        let repeats_a_mode = |_| CommandError::EmergencyIsNotStanding;
        match (flag, attached) {
            ("--auto-merge-disabled", None) if automerge.is_none() => automerge = Some(AutomergeChoice::Disabled),
            ("--auto-merge-method", _) if automerge.is_none() => {
                let method =
                    attached.or_else(|| words.next()).ok_or(CommandError::MissingValue { flag: flag.to_owned() })?;
                let unknown = |_| bad_value(flag, InvalidName::new(method, "merge, rebase or squash"));
                automerge = Some(AutomergeChoice::Method(method.parse().map_err(unknown)?));
            }
            ("--when-ready", None) if mode != Some(ApplyMode::WhenReady) => {
                set_once(&mut mode, flag, ApplyMode::WhenReady).map_err(repeats_a_mode)?
            }
            ("--emergency", _) if mode.as_ref().and_then(ApplyMode::emergency).is_none() => {
                // A phone writes quotes that the parser does not know, and a person in a hurry writes none.
                let rest = std::iter::from_fn(|| words.next_if(|word| !word.starts_with("--")));
                let reason = attached.into_iter().chain(rest).collect::<Vec<_>>().join(" ");
                let reason = reason.trim_matches(|c: char| c.is_whitespace() || "“”„‘’".contains(c));
                if reason.is_empty() {
                    return Err(CommandError::EmergencyNeedsAReason);
                }
                // A `-d` that had slipped into the reason would make this an emergency for every root.
                if has_a_flag(reason) {
                    let expected = "a reason without flags (those go before it)";
                    return Err(bad_value(flag, InvalidName::new(reason, expected)));
                }
                set_once(&mut mode, flag, ApplyMode::Emergency(reason.to_owned())).map_err(repeats_a_mode)?;
            }
            _ => return Err(CommandError::Unexpected { command: CommandName::Apply, word: word.to_owned() }),
        }
    }
    Ok(ApplyOptions { automerge: automerge.unwrap_or_default(), mode: mode.unwrap_or_default() })
}

fn waiver_request(words: &[&str]) -> Result<WaiverRequest, CommandError> {
    const SET: &str = "--policy-set";
    let mut request = WaiverRequest::default();
    let mut words = words.iter().flat_map(|word| word.splitn(2, '='));
    while let Some(word) = words.next() {
        match word {
            "--clear-policy-approval" => request.clears = true,
            SET => set_once(
                &mut request.set,
                SET,
                words.next().ok_or(CommandError::MissingValue { flag: SET.to_owned() })?.to_owned(),
            )?,
            _ => return Err(CommandError::Unexpected { command: CommandName::ApprovePolicies, word: word.to_owned() }),
        }
    }
    Ok(request)
}

fn parse_value<T: FromStr<Err = InvalidName>>(flag: &str, value: &str) -> Result<T, CommandError> {
    value.parse().map_err(|bad| bad_value(flag, bad))
}

fn bad_value(flag: &str, bad: InvalidName) -> CommandError {
    CommandError::BadValue { flag: flag.to_owned(), value: bad.text, expected: bad.expected.to_owned() }
}

fn set_once<T>(slot: &mut Option<T>, flag: &str, value: T) -> Result<(), CommandError> {
    match slot.replace(value) {
        None => Ok(()),
        Some(_) => Err(CommandError::Repeated { flag: flag.to_owned() }),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::samples::{login, seeded};

    fn parse(comment: &str) -> Option<Result<Command, CommandError>> {
        Command::parse(comment, &login("author"), &CommandSettings::default())
    }

    #[test]
    fn every_spelling_of_a_command_parses_the_same() {
        let roots = Selector { dir: Some(NamePattern::glob("eu west/db".parse().unwrap())), ..Selector::default() };
        for comment in [
            "/apply -d 'eu west/db'",
            "/Apply --dir=\"./eu west/db/\"",
            "atlantis apply -d eu\\ west/db",
            "Plangate  apply\u{a0}-d 'eu west/db'",
            "`/apply -d 'eu west/db'`",
            "\u{feff}\r\n /apply -d 'eu west/db' \r\n\r\nit's ready",
            "/apply -d 'eu west/db' <!-- it's hidden -->",
            "/apply -d 'eu west/db'<!--closed on the next line",
            "/apply -d 'eu west/db'\t# it's #12 -- dev -> prod",
        ] {
            assert_eq!(parse(comment), Some(Ok(Command::Apply(roots.clone(), ApplyOptions::default()))), "{comment:?}");
        }
    }

    #[test]
    fn comments_that_are_not_for_this_bot_are_ignored() {
        for comment in [
            "",
            "/lgtm",
            "/planning",
            "> /apply",
            "```\n/apply\n```",
            "```/apply```",
            "    /apply",
            "please /apply",
            "ok\n/apply",
        ] {
            assert_eq!(parse(comment), None, "{comment:?}");
        }
    }

    #[test]
    fn a_wrong_command_gives_an_error_and_not_a_guess() {
        let unexpected = |word: &str| CommandError::Unexpected { command: CommandName::Apply, word: word.to_owned() };
        for (comment, error) in [
            ("/apply prod", unexpected("prod")),
            ("/apply #12 -d a", unexpected("#12")),
            ("/apply -- -destroy", unexpected("-- -destroy")),
            ("/apply -d", CommandError::MissingValue { flag: "-d".into() }),
            ("/apply -d a -d b", CommandError::Repeated { flag: "-d".into() }),
            ("/apply -d 'a", CommandError::UnclosedQuote),
            ("/skip", CommandError::Incomplete(CommandName::Skip)),
            ("/force-unlock -d a", CommandError::Incomplete(CommandName::ForceUnlock)),
            ("atlantis aply", CommandError::UnknownCommand("aply".into())),
        ] {
            assert_eq!(parse(comment), Some(Err(error)), "{comment}");
        }
        assert!(matches!(parse("/plan -d ../x"), Some(Err(CommandError::BadValue { .. }))));
    }

    #[test]
    fn a_number_sign_in_a_reason_drops_nothing() {
        let roots = Selector { dir: Some(NamePattern::glob("db".parse().unwrap())), ..Selector::default() };
        let options = ApplyOptions { mode: ApplyMode::Emergency("outage #42".into()), ..ApplyOptions::default() };
        for comment in [
            "/apply --emergency outage #42 -d db",
            "/apply --emergency “outage #42” -d db",
            "/apply -d db --emergency outage #42",
            "/apply --emergency 'outage #42' -d db",
        ] {
            assert_eq!(parse(comment), Some(Ok(Command::Apply(roots.clone(), options.clone()))), "{comment}");
        }
    }

    #[test]
    fn a_command_whose_selector_would_be_lost_is_refused() {
        for comment in [
            "/apply #12 '--dir=db'",
            "/apply <!-- note --> -d db",
            "/apply <!-- note -d db",
            "/apply --emergency outage -ddb",
            "/apply --emergency outage —dir db",
            "/apply --emergency outage #-d db",
            "/apply --emergency can't log in -d db it's urgent",
        ] {
            assert!(matches!(parse(comment), Some(Err(_))), "{comment}");
        }
    }

    #[test]
    fn a_remarks_markers_are_text_within_quotes() {
        let Some(Ok(Command::Plan(scope))) = parse("/plan -- -var 'a=<!-- x --> #1' # note") else { panic!() };
        assert!(scope.args.words().last().unwrap().ends_with("a=<!-- x --> #1"));
    }

    #[test]
    fn every_way_to_ask_for_help_gives_help() {
        for comment in ["/help", "atlantis", "atlantis --help", "/apply -h"] {
            assert_eq!(parse(comment), Some(Ok(Command::Help)), "{comment}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_line_that_starts_with_a_command_gets_an_answer(rest in "[-dpw='\"\\\\ a-c.é/]{0,24}") {
            let comment = format!("/plan {rest}");
            prop_assert!(parse(&comment).is_some());
        }
    }
}
