//! The wording of merged changes that are still owed to a root.

use std::collections::BTreeSet;

use super::{
    CommandSyntax,
    command_syntax::root_flags,
    markdown::{code, code_list},
};
use crate::domain::{command::CommandName, records::StuckChange, terraform::MergedChange};

/// The most changes that one sentence names.
const MAX_NAMED: usize = 10;

pub fn also_carries(changes: &[MergedChange]) -> Option<String> {
    let mut names: Vec<_> = changes.iter().map(name).collect();
    names.dedup();
    let more = if names.len() > MAX_NAMED { format!(" and {} more", names.len() - MAX_NAMED) } else { String::new() };
    names.truncate(MAX_NAMED);
    (!names.is_empty())
        .then(|| format!("**This plan also carries {}{more}**: merged, and not applied here yet.", names.join(", ")))
}

/// Says which change is stuck where, and what to do about the oldest.
pub fn not_promoted(stuck: &[StuckChange], syntax: CommandSyntax<'_>) -> String {
    let mut stuck: Vec<_> = stuck.iter().collect();
    stuck.sort_by_key(|one| one.change.position);
    let describe = |same: &[&StuckChange]| {
        let roots: BTreeSet<_> = same.iter().map(|one| &one.root).collect();
        let how = if same.iter().any(|one| one.has_failed) { ", where the last apply failed" } else { "" };
        format!("**This plan carries {}, which has not passed {}**{how}.", name(&same[0].change), code_list(roots))
    };
    let changes = stuck.chunk_by(|one, other| name(&one.change) == name(&other.change));
    let mut sentences: Vec<_> = changes.take(MAX_NAMED).map(describe).collect();
    if let Some(StuckChange { change, root, .. }) = stuck.first() {
        let [plan, apply_there, skip] = [CommandName::Plan, CommandName::Apply, CommandName::Skip]
            .map(|command| syntax.with_args(command, &root_flags(root)));
        let apply = syntax.code(CommandName::Apply);
        sentences.push(match change.pull {
            Some(pull) => format!(
                "Apply it there first: merge a fix, or comment {plan} and then {apply_there} on #{pull}. To let it pass \
                 unapplied, an approver comments {skip} on #{pull}. Then comment {apply} here."
            ),
            None => format!("Apply it there first: comment {plan} here, and then {apply_there}. To let it pass unapplied, an approver comments {skip} after that plan."),
        });
    }
    sentences.join(" ")
}

fn name(change: &MergedChange) -> String {
    change.pull.map_or_else(|| format!("the commit {}", code(change.commit.short())), |pull| format!("#{pull}"))
}
