//! From a comment to its command.

use std::str::FromStr;

use super::{Cancel, Command, CommandError, Flag, Scope, Verb};
use crate::domain::{
    args::{ArgError, PlanArgs},
    automerge::MergeWish,
    edit::StateEdit,
    names::{BadName, Login},
    permission::{Address, Commands},
    selector::{Selector, Sought},
    waivers::Plea,
};

const LONGEST_LINE: usize = 8192;

/// The comment's first line, if it speaks to this bot. Quotes, code blocks and other bots' commands do not.
pub fn command_line<'a>(comment: &'a str, address: &Address) -> Option<&'a str> {
    let line = comment.trim_start_matches('\u{feff}').lines().find(|line| !line.trim().is_empty())?;
    if line.starts_with("    ") || line.starts_with('\t') {
        return None;
    }
    let line = line.trim();
    // People copy commands out of the bot's own comments, backticks included.
    let inline = line.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
    let line = inline.unwrap_or(line);
    let first = line.split_whitespace().next()?;
    let ours = match first.strip_prefix('/') {
        Some(verb) => address.takes_slashes() && Verb::named(verb).is_some(),
        None => address.wakes_at(first),
    };
    ours.then_some(line)
}

impl Command {
    /// `None` if the comment is not meant for this bot.
    pub fn parse(comment: &str, by: &Login, commands: &Commands) -> Option<Result<Self, CommandError>> {
        command_line(comment, &commands.address).map(|line| Self::parse_line(line, by, commands))
    }

    fn parse_line(line: &str, by: &Login, commands: &Commands) -> Result<Self, CommandError> {
        if line.len() > LONGEST_LINE {
            return Err(CommandError::TooLong);
        }
        let line = line.split("<!--").next().unwrap_or(line).replace('\u{a0}', " ");
        let (line, skipped) = line.strip_prefix('/').map_or((line.as_str(), 1), |rest| (rest, 0));
        let words = shlex::split(line).ok_or(CommandError::UnclosedQuote)?;
        let Some((verb, rest)) = words.get(skipped..).and_then(<[_]>::split_first) else {
            return Ok(Self::Help);
        };
        let (flags, args) = match rest.iter().position(|word| word == "--") {
            Some(at) => (&rest[..at], &rest[at + 1..]),
            None => (rest, &[][..]),
        };
        if flags.iter().chain([verb]).any(|word| word == "-h" || word == "--help") {
            return Ok(Self::Help);
        }
        let verb = Verb::named(verb).ok_or_else(|| CommandError::UnknownVerb(verb.clone()))?;
        if !commands.allows(verb.permission()) {
            return Err(CommandError::NotAllowed(verb));
        }
        if let Some(word) = args.first().filter(|_| !matches!(verb, Verb::Plan | Verb::Import | Verb::State)) {
            return Err(CommandError::Unexpected { verb, word: format!("-- {word}") });
        }
        let (roots, rest) = parse_flags(verb, flags, commands)?;
        let args = PlanArgs::parse(args, by).and_then(|args| args.unless_blocked(&commands.blocked_args))?;
        Self::assemble(verb, roots, &rest, args, by, commands)
    }

    fn assemble(
        verb: Verb,
        roots: Selector,
        rest: &[&str],
        args: PlanArgs,
        by: &Login,
        commands: &Commands,
    ) -> Result<Self, CommandError> {
        Ok(match (verb, rest) {
            (Verb::Skip | Verb::ForceUnlock, _) if !roots.has_dir_or_project() => {
                return Err(CommandError::Incomplete(verb));
            }
            (Verb::Apply, _) if commands.apply_needs_a_name && roots.is_everything() => {
                return Err(CommandError::ApplyNeedsAName);
            }
            (Verb::Plan, []) => Self::Plan(Scope { roots, args }),
            (Verb::Import | Verb::State, _) => {
                Self::Plan(Scope { roots, args: args.for_edit(state_edit(verb, rest)?, by)? })
            }
            (Verb::Apply, _) => Self::Apply(roots, merge_wish(rest)?),
            (Verb::Version, []) => Self::Version(roots),
            (Verb::Approve, []) => Self::Approve(roots),
            (Verb::ApprovePolicies, _) => Self::Waive(roots, plea(rest)?),
            (Verb::Queue, []) => Self::Queue,
            (Verb::Cancel, []) => Self::Cancel(Cancel::Waiting),
            (Verb::Cancel, ["--running"]) => Self::Cancel(Cancel::RunningToo),
            (Verb::Unlock, []) => Self::Unlock(roots),
            (Verb::Skip, []) => Self::Skip(roots),
            (Verb::Resume, []) => Self::Resume,
            (Verb::ForceUnlock, []) => return Err(CommandError::Incomplete(verb)),
            (Verb::ForceUnlock, [lock]) => Self::ForceUnlock(roots, checked("ID", lock)?),
            (Verb::Help, []) => Self::Help,
            (_, [word, ..]) => return Err(CommandError::Unexpected { verb, word: (*word).to_owned() }),
        })
    }
}

/// Returns the roots that the flags name, and the words that are not flags of this verb.
fn parse_flags<'a>(
    verb: Verb,
    words: &'a [String],
    commands: &Commands,
) -> Result<(Selector, Vec<&'a str>), CommandError> {
    let (mut roots, mut rest) = (Selector::default(), Vec::new());
    let mut words = words.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let (name, attached) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        let Some(flag) = verb.flags().iter().find(|flag| flag.spellings().contains(&name)) else {
            // Atlantis's flag for its log. Ours is in the comment anyway.
            rest.extend((word != "--verbose").then_some(word));
            continue;
        };
        let value = attached.or_else(|| words.next()).filter(|value| !value.is_empty());
        let value = value.ok_or_else(|| CommandError::MissingValue { flag: name.to_owned() })?;
        match flag {
            Flag::Dir => set_once(&mut roots.dir, name, Sought::glob(checked(name, value)?)),
            Flag::Workspace => set_once(&mut roots.workspace, name, checked(name, value)?),
            Flag::Project if commands.project_is_regex => {
                set_once(&mut roots.project, name, Sought::regex(value).map_err(|bad| bad_value(name, bad))?)
            }
            Flag::Project => set_once(&mut roots.project, name, Sought::exactly(value.to_owned())),
            Flag::Environment => set_once(&mut roots.environment, name, checked(name, value)?),
        }?;
    }
    Ok((roots, rest))
}

fn state_edit(verb: Verb, words: &[&str]) -> Result<StateEdit, CommandError> {
    // The engine would take it for a flag.
    if let Some(word) = words.iter().find(|word| word.starts_with('-') || word.is_empty()) {
        return Err(CommandError::Unexpected { verb, word: (*word).to_owned() });
    }
    let words: Vec<String> = words.iter().map(|word| (*word).to_owned()).collect();
    match (verb, &words[..]) {
        (Verb::Import, [address, id]) => Ok(StateEdit::Import { address: address.clone(), id: id.clone() }),
        (Verb::State, [rm, addresses @ ..]) if rm.eq_ignore_ascii_case("rm") && !addresses.is_empty() => {
            Ok(StateEdit::Remove(addresses.to_vec()))
        }
        _ => Err(CommandError::Incomplete(verb)),
    }
}

fn merge_wish(words: &[&str]) -> Result<MergeWish, CommandError> {
    const METHOD: &str = "--auto-merge-method";
    match words.iter().flat_map(|word| word.splitn(2, '=')).collect::<Vec<_>>()[..] {
        [] => Ok(MergeWish::AsConfigured),
        ["--auto-merge-disabled"] => Ok(MergeWish::Not),
        [METHOD] => Err(CommandError::MissingValue { flag: METHOD.to_owned() }),
        [METHOD, method] => method
            .parse()
            .map(MergeWish::By)
            .map_err(|_| bad_value(METHOD, BadName::new(method, "merge, rebase or squash"))),
        [METHOD, _, word, ..] | ["--auto-merge-disabled", word, ..] | [word, ..] => {
            Err(CommandError::Unexpected { verb: Verb::Apply, word: word.to_owned() })
        }
    }
}

fn plea(words: &[&str]) -> Result<Plea, CommandError> {
    const SET: &str = "--policy-set";
    let (mut plea, mut words) = (Plea::default(), words.iter().flat_map(|word| word.splitn(2, '=')));
    while let Some(word) = words.next() {
        match word {
            "--clear-policy-approval" => plea.takes_back = true,
            SET => set_once(
                &mut plea.set,
                SET,
                words.next().ok_or(CommandError::MissingValue { flag: SET.to_owned() })?.to_owned(),
            )?,
            _ => return Err(CommandError::Unexpected { verb: Verb::ApprovePolicies, word: word.to_owned() }),
        }
    }
    Ok(plea)
}

fn checked<T: FromStr<Err = BadName>>(flag: &str, value: &str) -> Result<T, CommandError> {
    value.parse().map_err(|bad| bad_value(flag, bad))
}

fn bad_value(flag: &str, bad: BadName) -> CommandError {
    CommandError::BadValue { flag: flag.to_owned(), value: bad.text, expected: bad.expected.to_owned() }
}

impl From<ArgError> for CommandError {
    fn from(error: ArgError) -> Self {
        Self::Args(error)
    }
}

fn set_once<T>(slot: &mut Option<T>, flag: &str, value: T) -> Result<(), CommandError> {
    slot.replace(value).map_or(Ok(()), |_| Err(CommandError::Repeated { flag: flag.to_owned() }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::samples::{login, seeded};

    fn parse(comment: &str) -> Option<Result<Command, CommandError>> {
        Command::parse(comment, &login("author"), &Commands::default())
    }

    #[test]
    fn one_command_as_people_type_it() {
        let roots = Selector { dir: Some(Sought::glob("eu west/db".parse().unwrap())), ..Selector::default() };
        for comment in [
            "/apply -d 'eu west/db'",
            "/Apply --dir=\"./eu west/db/\"",
            "atlantis apply -d eu\\ west/db",
            "Plangate  apply\u{a0}-d 'eu west/db'",
            "`/apply -d 'eu west/db'`",
            "\u{feff}\r\n /apply -d 'eu west/db' \r\n\r\nit's ready",
            "/apply -d 'eu west/db' <!-- it's hidden -->",
        ] {
            assert_eq!(parse(comment), Some(Ok(Command::Apply(roots.clone(), MergeWish::AsConfigured))), "{comment:?}");
        }
    }

    #[test]
    fn comments_that_are_not_for_this_bot() {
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
    fn a_mistake_is_named_and_never_guessed_at() {
        let unexpected = |word: &str| CommandError::Unexpected { verb: Verb::Apply, word: word.to_owned() };
        for (comment, error) in [
            ("/apply prod", unexpected("prod")),
            ("/apply -- -destroy", unexpected("-- -destroy")),
            ("/apply -d", CommandError::MissingValue { flag: "-d".into() }),
            ("/apply -d a -d b", CommandError::Repeated { flag: "-d".into() }),
            ("/apply -d 'a", CommandError::UnclosedQuote),
            ("/skip", CommandError::Incomplete(Verb::Skip)),
            ("/force-unlock -d a", CommandError::Incomplete(Verb::ForceUnlock)),
            ("atlantis aply", CommandError::UnknownVerb("aply".into())),
        ] {
            assert_eq!(parse(comment), Some(Err(error)), "{comment}");
        }
        assert!(matches!(parse("/plan -d ../x"), Some(Err(CommandError::BadValue { .. }))));
    }

    #[test]
    fn asking_for_help() {
        for comment in ["/help", "atlantis", "atlantis --help", "/apply -h"] {
            assert_eq!(parse(comment), Some(Ok(Command::Help)), "{comment}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_line_that_starts_with_a_verb_gets_an_answer(rest in "[-dpw='\"\\\\ a-c.é/]{0,24}") {
            let comment = format!("/plan {rest}");
            prop_assert!(parse(&comment).is_some());
        }
    }
}
