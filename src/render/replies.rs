//! The wording of each reply that is not the result of a run.

use std::collections::BTreeMap;

use super::{
    Spelling, count,
    help::{allowed_args, help_comment, usage},
    markdown::{code, code_list},
    obstacles::obstacle,
    queue, quoted, unclaimed,
};
use crate::domain::{
    base::Login,
    command::{CommandError, CommandName},
    records::{Obstacle, Reply, RequestEnd, Unplannable},
    terraform::{ArgError, EngineVersion, RootId},
};

pub fn reply(reply: &Reply, spelling: Spelling<'_>) -> askama::Result<String> {
    let pull_request = spelling.terms.pull_request;
    let plan = spelling.code(CommandName::Plan);
    let apply = spelling.code(CommandName::Apply);
    let approve = spelling.code(CommandName::Approve);
    let unlock = spelling.code(CommandName::Unlock);
    let plan_dir = spelling.with_args(CommandName::Plan, "-d DIR");
    Ok(match reply {
        Reply::ToButton { by, command, reply: answer } => {
            format!(
                "{} has asked for {} on the web page.\n\n{}",
                code(by),
                spelling.code(*command),
                self::reply(answer, spelling)?
            )
        }
        Reply::Help(commands) => help_comment(commands, spelling)?,
        Reply::Versions(engines) => versions(engines, spelling),
        Reply::NotInATeam { by, permission, roots } => format!(
            "Nothing was done, because no team of {} has the permission {}{}. Ask someone whose team has that \
             permission.",
            code(by),
            code(permission),
            if roots.is_empty() { String::new() } else { format!(" for {}", code_list(roots)) }
        ),
        Reply::UnlockForbidden { label } => {
            format!("Nothing was done, because of the label {}. Remove it, then comment {unlock}.", code(label))
        }
        Reply::RegexTooWide(prefixes) => format!(
            "Nothing was done, because the regex matches several projects. Start it with one of {}.",
            code_list(prefixes)
        ),
        Reply::BadCommand(error) => format!("Nothing was done. {}", bad_command(error, spelling)),
        Reply::NotAWriter(login) if login.is_a_github_app() => format!(
            "Nothing was done, because the bot {} may not give this command. Ask someone with write access, or have \
             the operator add it to `--gh-bot-allowlist`.",
            code(login)
        ),
        Reply::NotAWriter(login) => {
            format!(
                "Nothing was done, because {} has no write access to this repository. Ask someone with write access.",
                code(login)
            )
        }
        Reply::AccessUnknown(login) => format!(
            "Nothing was done, because the forge does not tell the bot whether {} has write access. If they do, make \
             the bot an administrator of this repository and a member of their team.",
            code(login)
        ),
        Reply::Fork => {
            format!(
                "This server does not plan {pull_request}s from forks or from a push to `refs/for/`, because \
                 planning runs their code. Push a branch to this repository, or have the server started with \
                 `--allow-fork-prs`."
            )
        }
        Reply::Closed => obstacle(&Obstacle::Closed, spelling),
        Reply::Unplannable(why) => format!("Nothing was planned. {}", unplannable(why, spelling)),
        Reply::HookFailed => format!(
            "**A pre-workflow hook has failed**, so the plans may lack the files that it generates. The server's log \
             has its output. Fix the cause, then comment {plan}."
        ),
        Reply::NothingAffected => {
            format!("This {pull_request} affects no root. Comment {plan_dir} to plan one anyway.")
        }
        Reply::Unclaimed(files) => unclaimed::paragraphs(files, spelling),
        Reply::NothingDrifted => format!("The last scan found no drift. Comment {plan_dir} to plan a root anyway."),
        Reply::NoSuchRoot { asked, known } => no_such_root(asked, known, spelling),
        Reply::NothingToApply => format!("No plan is waiting to be applied. Comment {plan} for a new one."),
        Reply::AlreadyAsked => "That apply is under way already. Its own comment will show the result.".into(),
        Reply::NothingToApprove => {
            format!("No plan is waiting for approval. Comment {approve} again once a plan is shown.")
        }
        Reply::ApprovedHeadUnknown => format!(
            "Nothing was approved, because plangate cannot tell whether this comment came before or after the latest \
             push. Look at that push, and comment {approve} again."
        ),
        Reply::Approved { by, lacking, starts_by_itself, awaits_the_merge, must_be_named } => {
            match (&lacking[..], starts_by_itself) {
                ([], _) if !must_be_named.is_empty() => {
                    approved_with_roots_to_name(by, must_be_named, *awaits_the_merge, spelling)
                }
                ([], _) if *awaits_the_merge => {
                    format!("Approved by {}. These plans are applied after the merge, so merge next.", code(by))
                }
                ([], true) => format!("Approved by {}. The apply starts by itself.", code(by)),
                ([], false) => format!("Approved by {}. Comment {apply} to apply.", code(by)),
                (_, _) => {
                    let spelling = if *starts_by_itself { spelling.for_standing_request() } else { spelling };
                    format!(
                        "After the {approve} of {}, the apply is still blocked:\n{}",
                        code(by),
                        by_reason(lacking, spelling)
                    )
                }
            }
        }
        Reply::RequestEnded { why, failed, roots } => request_ended(why, failed.as_deref(), roots, spelling),
        Reply::NothingToWaive => {
            "There is nothing to waive: no matching policy has failed on a plan that is shown. Give the command again \
             after one fails."
                .into()
        }
        Reply::WaiversCleared => "The waivers are taken back, so the failed policies block the apply again.".into(),
        Reply::Waived { by, granted, denied, lacking } => waived(by, granted, denied, lacking, spelling),
        Reply::NotAnApprover { by, approvers } => format!(
            "Nothing was done: that command takes an approver of the root's environment, and of any that waits for \
             it, and {} is not an approver. Ask {}.",
            code(by),
            code_list(approvers)
        ),
        Reply::AuthorMayNotSkip { later, approvers } => format!(
            "Nothing was done: a skip would let this change into {} untested, so its author cannot give it. Ask {}.",
            later.as_ref().map_or("a later environment".to_owned(), code),
            if approvers.is_empty() { "someone else with write access".to_owned() } else { code_list(approvers) }
        ),
        Reply::Queue { runs, holds, paused } => queue::queue(runs, holds, paused, spelling),
        Reply::Cancelled { withdrawn, applying, reach } => queue::cancelled(withdrawn, applying, *reach, spelling),
        Reply::Unlocked { discarded, released, kept, stopped } => {
            queue::unlocked(discarded, released, kept, stopped, spelling)
        }
        Reply::Skipped { roots, files, awaited, reach } => queue::skipped(roots, files, awaited, reach, spelling),
        Reply::Resumed { groups, .. } => queue::resumed(groups, spelling),
        Reply::SeveralRoots(roots) => {
            format!(
                "Nothing was done, because the command matches several roots: {}. Name one with `-d`, `-w` or `-p`.",
                code_list(roots)
            )
        }
        Reply::Merged => format!("Every change is applied, so plangate has merged this {pull_request}."),
        Reply::NotMerged { cause } => {
            format!(
                "Every change is applied, but the forge refused to merge this {pull_request}. Merge it by hand.\n\n{}",
                quoted(cause)
            )
        }
        Reply::StateUnknown => {
            format!(
                "Nothing was done, because plangate does not know yet where that root keeps its state. Comment {plan} \
                 first."
            )
        }
        Reply::StateInUse(by) => format!(
            "Nothing was done: a run of {} is using that state, and may be the lock's holder. Try again when the \
             run has ended.",
            spelling.subject(by)
        ),
        Reply::ClosedWithChanges { roots } => format!(
            "**This {pull_request} was closed with changes that are applied and not merged**, in {}. The next apply \
             there will undo them. To keep them, reopen and merge it.",
            code_list(roots)
        ),
        Reply::GaveUp { cause } => format!(
            "The latest push or command could not be handled. Fix the cause, then give the command again, or comment \
             {plan}.\n\n{}",
            quoted(cause)
        ),
    })
}

/// Neither a plain apply command, a standing request nor the merge applies `roots`, so the reply must not promise that.
fn approved_with_roots_to_name(by: &Login, roots: &[RootId], awaits_the_merge: bool, spelling: Spelling<'_>) -> String {
    format!(
        "Approved by {}. Only a command that names it applies {}: {}comment {}.",
        code(by),
        if roots.len() == 1 { code_list(roots) } else { format!("each of {}", code_list(roots)) },
        if awaits_the_merge { "merge, then " } else { "" },
        match roots {
            [root] => spelling.for_named_root(root).code(CommandName::Apply),
            _ => spelling.with_args(CommandName::Apply, "-d DIR"),
        }
    )
}

pub fn unplannable(why: &Unplannable, spelling: Spelling<'_>) -> String {
    let pull_request = spelling.terms.pull_request;
    let plan = spelling.code(CommandName::Plan);
    match why {
        Unplannable::Conflict { base, files } => {
            format!("This branch conflicts with {} in {}. Resolve the conflict and push.", code(base), code_list(files))
        }
        Unplannable::Config { cause } => format!("The configuration is wrong: {}. Fix it and push.", code(cause)),
        Unplannable::HookFailed { .. } => {
            format!(
                "A pre-workflow hook has failed, and its output is in the server's log. Fix the cause, then comment \
                 {plan}."
            )
        }
        Unplannable::Unreadable { cause } => format!(
            "The {pull_request} cannot be compared with its base: {}. Fix the cause, then comment {plan}.",
            code(cause)
        ),
        Unplannable::UnreviewedWorkflow { root, workflow } => format!(
            "{} is protected, and its workflow {} is not on the default branch. Merge the workflow first.",
            code(root),
            code(workflow)
        ),
        Unplannable::TooManyRoots { found, limit } => format!(
            "This would plan {}, and the limit is {limit}. Split the {pull_request}, or raise the server's \
             `--max-roots`.",
            count(*found, "root")
        ),
    }
}

fn request_ended(why: &RequestEnd, failed: Option<&RootId>, roots: &[RootId], spelling: Spelling<'_>) -> String {
    let (plan, again) = (spelling.code(CommandName::Plan), spelling.with_args(CommandName::Apply, "--when-ready"));
    let (cause, remedy) = match (why, failed) {
        (RequestEnd::Failure, Some(root)) => {
            (format!("{} has failed", code(root)), format!("Fix the cause, comment {plan}, then comment"))
        }
        (RequestEnd::Expired, _) => ("it or a plan has expired".to_owned(), format!("Comment {plan}, then")),
        (RequestEnd::NoAccess(by), _) => (
            format!("{} is no longer known to have write access", code(by)),
            "Have someone with write access comment".to_owned(),
        ),
        _ => ("what it was for has changed".to_owned(), "Read the plans, then comment".to_owned()),
    };
    format!(
        "**The request to apply when ready has ended**, because {cause}. Not applied: {}. {remedy} {again}.",
        code_list(roots)
    )
}

fn waived(
    by: &Login,
    granted: &[String],
    denied: &[String],
    lacking: &[(RootId, Vec<Obstacle>)],
    spelling: Spelling<'_>,
) -> String {
    let apply = spelling.code(CommandName::Apply);
    let sentences = [
        (!granted.is_empty()).then(|| {
            format!(
                "{} has waived {} for these plans. The audit trail records the waiver.",
                code(by),
                code_list(granted)
            )
        }),
        (!denied.is_empty()).then(|| {
            format!(
                "{} may not waive {}. Ask an owner of the policy set. Some sets need an owner who is not the author.",
                code(by),
                code_list(denied)
            )
        }),
        Some(if lacking.is_empty() {
            format!("Comment {apply} to apply.")
        } else {
            format!("The apply is still blocked:\n{}", by_reason(lacking, spelling))
        }),
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn by_reason(lacking: &[(RootId, Vec<Obstacle>)], spelling: Spelling<'_>) -> String {
    let mut roots_by_reason: BTreeMap<String, Vec<&RootId>> = BTreeMap::new();
    for (root, obstacles) in lacking {
        for why in obstacles {
            roots_by_reason.entry(obstacle(why, spelling)).or_default().push(root);
        }
    }
    let reasons = roots_by_reason.iter().map(|(reason, roots)| format!("\n- {}: {reason}", code_list(roots)));
    reasons.collect()
}

fn versions(engines: &[(RootId, EngineVersion)], spelling: Spelling<'_>) -> String {
    let plan = spelling.code(CommandName::Plan);
    let mut roots_by_engine: BTreeMap<String, Vec<&RootId>> = BTreeMap::new();
    for (root, engine) in engines {
        roots_by_engine.entry(engine.to_string()).or_default().push(root);
    }
    let lines: String =
        roots_by_engine.iter().map(|(engine, roots)| format!("\n- {}: {}", code(engine), code_list(roots))).collect();
    let plans = if engines.is_empty() {
        format!("Comment {plan} to see which engine each root gets.")
    } else {
        "The plans were made by:\n".to_owned()
    };
    format!("This is plangate {}. {plans}{lines}", env!("CARGO_PKG_VERSION"))
}

fn no_such_root(asked: &str, known: &[RootId], spelling: Spelling<'_>) -> String {
    let pull_request = spelling.terms.pull_request;
    let plan = spelling.code(CommandName::Plan);
    let flags = code(asked);
    match known {
        [] => format!("Nothing was done: no root here matches {flags}. Check the name, or comment {plan}."),
        _ => format!("Nothing was done: no root here matches {flags}. This {pull_request} has {}.", code_list(known)),
    }
}

fn bad_command(error: &CommandError, spelling: Spelling<'_>) -> String {
    let help = spelling.code(CommandName::Help);
    match error {
        CommandError::TooLong => "The command is too long. Put its variables in a file, and give `-var-file`.".into(),
        CommandError::UnclosedQuote => "A quote is not closed. Close it, or put a backslash before it.".into(),

        CommandError::UnknownCommand(word) => format!("{} is not a command. {help} lists them.", code(word)),
        CommandError::Unexpected { command, word } => {
            format!("{} is not expected in this command. Usage: {}.", code(word), code(usage(*command, spelling)))
        }
        CommandError::Incomplete(command) => {
            format!("The command is incomplete. Usage: {}.", code(usage(*command, spelling)))
        }
        CommandError::NotAllowed(command) => format!(
            "This server does not allow {}. {help} lists the allowed commands, and the server's `--allow-commands` \
             sets them.",
            code(command.word())
        ),
        CommandError::EmergencyNeedsAReason => format!(
            "An emergency needs a reason, which goes on record. Comment {}.",
            spelling.with_args(CommandName::Apply, "--emergency \"REASON\"")
        ),
        CommandError::EmergencyIsNotStanding => {
            "An emergency is for now, so it cannot wait. Give either `--emergency` or `--when-ready`.".into()
        }
        CommandError::ApplyNeedsAName => "This server applies only what is named. Add `-d`, `-p` or `-e`.".into(),
        CommandError::Args(ArgError::NotForThisCommand(flag)) => {
            format!("{} is only for plans. Leave it out.", code(flag))
        }
        CommandError::Args(ArgError::Blocked(flag)) => {
            format!("This server's `--blocked-extra-args` forbids {}. Leave it out.", code(flag))
        }
        CommandError::Repeated { flag } => format!("{} is given twice. Write one comment for each value.", code(flag)),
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
