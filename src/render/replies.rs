//! Answers that are not about runs.

use std::collections::BTreeMap;

use super::{
    count,
    help::{allowed_args, help, usage},
    markdown::{code, code_list},
    obstacles::obstacle,
    queue, quoted, unclaimed,
};
use crate::domain::{
    base::Login,
    command::CommandError,
    records::{Obstacle, Reply, Unplannable},
    terraform::{ArgError, EngineVersion, RootId},
};

pub fn reply(reply: &Reply) -> askama::Result<String> {
    Ok(match reply {
        Reply::ToButton { by, command: verb, reply: answer } => {
            format!("{} has asked for `/{}` on the web page.\n\n{}", code(by), verb.word(), self::reply(answer)?)
        }
        Reply::Help(verbs) => help(verbs)?,
        Reply::Versions(engines) => versions(engines),
        Reply::NotInATeam { by, permission, roots } => format!(
            "Nothing was done, because no team of {} has the permission {}{}. Ask someone whose team has.",
            code(by),
            code(permission),
            if roots.is_empty() { String::new() } else { format!(" for {}", code_list(roots)) }
        ),
        Reply::UnlockForbidden { label } => {
            format!("Nothing was done, because of the label {}. Remove it, then comment `/unlock`.", code(label))
        }
        Reply::RegexTooWide(prefixes) => format!(
            "Nothing was done: that names several projects. Start the regex with one of {}.",
            code_list(prefixes)
        ),
        Reply::BadCommand(error) => format!("Nothing was done. {}", bad_command(error)),
        Reply::NotAWriter(login) if login.is_a_github_app() => format!(
            "Nothing was done, because the bot {} may not give this command. Ask someone with write access, or have \
             the operator add it to `--gh-bot-allowlist`.",
            code(login)
        ),
        Reply::NotAWriter(login) => {
            format!("Nothing was done, because {} has no write access here. Ask someone who has.", code(login))
        }
        Reply::AccessUnknown(login) => format!(
            "Nothing was done, because the forge does not tell the bot whether {} has write access. If they have, \
             make the bot an administrator of this repository and a member of their team.",
            code(login)
        ),
        Reply::Fork => "This server does not plan pull requests from forks or from a push to `refs/for/`, because \
                        planning runs their code. Push a branch to this repository, or have the server started with \
                        `--allow-fork-prs`."
            .into(),
        Reply::Closed => obstacle(&Obstacle::Closed),
        Reply::Unplannable(why) => format!("Nothing was planned. {}", unplannable(why)),
        Reply::HookFailed => "**A pre-workflow hook has failed**, so the plans may lack what it makes. The server's \
                              log has its output. Mend the cause, then comment `/plan`."
            .into(),
        Reply::NothingAffected => "This pull request affects no root. `/plan -d DIR` plans one all the same.".into(),
        Reply::Unclaimed(files) => unclaimed::paragraphs(files),
        Reply::NothingDrifted => "The last scan found no drift. `/plan -d DIR` plans a root all the same.".into(),
        Reply::NoSuchRoot { asked, known } => no_such_root(asked, known),
        Reply::NothingToApply => "No plan is waiting to be applied. Comment `/plan` for a new one.".into(),
        Reply::AlreadyAsked => "That apply is under way already. Its own comment will show the result.".into(),
        Reply::NothingToApprove => {
            "No plan is waiting for approval. Comment `/approve` again once one is shown.".into()
        }
        Reply::Approved { by, lacking } if lacking.is_empty() => {
            format!("Approved by {}. Comment `/apply` to apply.", code(by))
        }
        Reply::Approved { by, lacking } => {
            format!("The `/approve` of {} leaves this open:\n{}", code(by), by_reason(lacking))
        }
        Reply::NothingToWaive => {
            "No such policy has failed on a plan that is shown. Comment again once one has.".into()
        }
        Reply::WaiversCleared => "The waivers are taken back, so the policies stop the apply again.".into(),
        Reply::Waived { by, granted, denied, lacking } => waived(by, granted, denied, lacking),
        Reply::NotAnApprover { by, approvers } => format!(
            "Nothing was done: in this environment that takes one of its approvers, and {} is not one. Ask {}.",
            code(by),
            code_list(approvers)
        ),
        Reply::Queue { runs, holds, paused } => queue::queue(runs, holds, paused),
        Reply::Cancelled { withdrawn, applying, reach } => queue::cancelled(withdrawn, applying, *reach),
        Reply::Unlocked { discarded, released, kept } => queue::unlocked(discarded, released, kept),
        Reply::Skipped { roots, files, awaited } => queue::skipped(roots, files, awaited),
        Reply::Resumed { groups } => queue::resumed(groups),
        Reply::SeveralRoots(roots) => {
            format!("Nothing was done: that names {}. Name one with `-d`, `-w` or `-p`.", code_list(roots))
        }
        Reply::Merged => "All of it is applied, so it is merged.".into(),
        Reply::NotMerged { cause } => {
            format!("All of it is applied, and the forge will not merge it. Merge it by hand.\n\n{}", quoted(cause))
        }
        Reply::StateUnknown => {
            "Nothing was done: it is not known where that root's state is. Comment `/plan` first.".into()
        }
        Reply::StateInUse(by) => format!(
            "Nothing was done: a run of {by} is using that state, and the lock may be its own. Try again when it has \
             ended."
        ),
        Reply::ClosedWithChanges { roots } => format!(
            "**This pull request was closed with changes that are applied and not merged**, in {}. The next apply \
             there will undo them. To keep them, reopen and merge it.",
            code_list(roots)
        ),
        Reply::GaveUp { cause } => format!(
            "The latest push or command could not be handled. Mend the cause, then give the command again, or comment \
             `/plan`.\n\n{}",
            quoted(cause)
        ),
    })
}

pub fn unplannable(why: &Unplannable) -> String {
    match why {
        Unplannable::Conflict { base, files } => {
            format!("This branch conflicts with {} in {}. Resolve the conflict and push.", code(base), code_list(files))
        }
        Unplannable::Config { cause } => format!("The configuration is wrong: {}. Mend it and push.", code(cause)),
        Unplannable::HookFailed { .. } => {
            "A pre-workflow hook has failed, and its output is in the server's log. Once the cause is mended, comment `/plan`.".into()
        }
        Unplannable::UnreviewedWorkflow { root, workflow } => format!(
            "{} is protected, and its workflow {} is not on the default branch. Merge the workflow first.",
            code(root),
            code(workflow)
        ),
        Unplannable::TooManyRoots { found, limit } => format!(
            "This would plan {}, and the limit is {limit}. Split the pull request, or raise the server's \
             `--max-roots`.",
            count(*found, "root")
        ),
    }
}

fn waived(by: &Login, granted: &[String], denied: &[String], lacking: &[(RootId, Vec<Obstacle>)]) -> String {
    let sentences = [
        (!granted.is_empty())
            .then(|| format!("{} has waived {} for these plans, on record.", code(by), code_list(granted))),
        (!denied.is_empty()).then(|| {
            format!(
                "{} may not waive {}: that takes an owner, and in some sets one who is not the author.",
                code(by),
                code_list(denied)
            )
        }),
        Some(if lacking.is_empty() {
            "Comment `/apply` to apply.".to_owned()
        } else {
            format!("This is still open:\n{}", by_reason(lacking))
        }),
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn by_reason(lacking: &[(RootId, Vec<Obstacle>)]) -> String {
    let mut roots_by_reason: BTreeMap<String, Vec<&RootId>> = BTreeMap::new();
    for (root, obstacles) in lacking {
        obstacles.iter().for_each(|why| roots_by_reason.entry(obstacle(why)).or_default().push(root));
    }
    let reasons = roots_by_reason.iter().map(|(reason, roots)| format!("\n- {}: {reason}", code_list(roots)));
    reasons.collect()
}

fn versions(engines: &[(RootId, EngineVersion)]) -> String {
    let mut roots_by_engine: BTreeMap<String, Vec<&RootId>> = BTreeMap::new();
    engines.iter().for_each(|(root, engine)| roots_by_engine.entry(engine.to_string()).or_default().push(root));
    let lines: String =
        roots_by_engine.iter().map(|(engine, roots)| format!("\n- {}: {}", code(engine), code_list(roots))).collect();
    let plans = if engines.is_empty() {
        "Comment `/plan` to see which engine each root gets."
    } else {
        "The plans were made by:\n"
    };
    format!("This is plangate {}. {plans}{lines}", env!("CARGO_PKG_VERSION"))
}

fn no_such_root(asked: &str, known: &[RootId]) -> String {
    let flags = code(asked);
    match known {
        [] => format!("Nothing was done: no root here matches {flags}. Check the name, or comment `/plan`."),
        _ => format!("Nothing was done: no root here matches {flags}. This pull request has {}.", code_list(known)),
    }
}

fn bad_command(error: &CommandError) -> String {
    match error {
        CommandError::TooLong => "The command is too long. Put its variables in a file, and give `-var-file`.".into(),
        CommandError::UnclosedQuote => "A quote is not closed. Close it, or put a backslash before it.".into(),

        CommandError::UnknownCommand(word) => format!("{} is not a command. `/help` lists them.", code(word)),
        CommandError::Unexpected { command: verb, word } => {
            format!("{} is not understood there. The form is {}.", code(word), code(usage(*verb)))
        }
        CommandError::Incomplete(verb) => format!("Something is missing. The form is {}.", code(usage(*verb))),
        CommandError::NotAllowed(verb) => format!(
            "This server does not take {}. `/help` lists what it does, and `--allow-commands` sets that.",
            code(verb.word())
        ),
        CommandError::ApplyNeedsAName => "This server applies only what is named. Add `-d`, `-p` or `-e`.".into(),
        CommandError::Args(ArgError::NotForThisCommand(flag)) => {
            format!("{} is only for plans. Leave it out.", code(flag))
        }
        CommandError::Args(ArgError::Blocked(flag)) => {
            format!("This server's `--blocked-extra-args` has {}. Leave it out.", code(flag))
        }
        CommandError::Repeated { flag } => format!("{} is given twice. Write one comment for each.", code(flag)),
        CommandError::MissingValue { flag } => format!("{} needs a value. Write it after the flag.", code(flag)),
        CommandError::BadValue { flag, value, expected } => {
            format!("Give {} {expected}: {} is not one.", code(flag), code(value))
        }
        CommandError::Args(ArgError::NotAllowed(flag)) => {
            format!("{} cannot be passed to a plan. These can: {}.", code(flag), allowed_args())
        }
        CommandError::Args(ArgError::BadValue { flag, expected }) => format!("Give {} {expected}.", code(flag)),
    }
}
