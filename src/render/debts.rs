//! The wording of merged changes that are still owed to a root.

use std::collections::BTreeSet;

use super::{
    Spelling,
    markdown::{code, code_list},
    spelling::root_flags,
};
use crate::domain::{
    command::CommandName,
    records::{StuckCause, StuckChange},
    terraform::MergedChange,
};

/// The most changes that one sentence names.
const MAX_NAMED: usize = 10;

pub fn also_carries(changes: &[MergedChange], spelling: Spelling<'_>) -> Option<String> {
    let mut names: Vec<_> = changes.iter().map(|change| name(change, spelling)).collect();
    names.dedup();
    let more = if names.len() > MAX_NAMED { format!(" and {} more", names.len() - MAX_NAMED) } else { String::new() };
    names.truncate(MAX_NAMED);
    (!names.is_empty())
        .then(|| format!("**This plan also carries {}{more}**: merged, and not applied here yet.", names.join(", ")))
}

/// Says which change is stuck where, and what to do about the oldest.
pub fn not_promoted(stuck: &[StuckChange], spelling: Spelling<'_>) -> String {
    let mut stuck: Vec<_> = stuck.iter().collect();
    stuck.sort_by_key(|one| one.change.position);
    let describe = |same: &[&StuckChange]| {
        let roots: BTreeSet<_> = same.iter().map(|one| &one.root).collect();
        let how = match same.iter().map(|one| one.cause).find(|cause| *cause != StuckCause::NotApplied) {
            Some(StuckCause::Failed) => ", where the last apply failed".to_owned(),
            Some(StuckCause::UnmergedFix(Some(pull))) => {
                format!(" without the unmerged changes of {}", spelling.pull(pull))
            }
            Some(StuckCause::UnmergedFix(None)) => " without unmerged changes".to_owned(),
            Some(StuckCause::NotApplied) | None => String::new(),
        };
        format!(
            "**This plan carries {}, which has not passed {}**{how}.",
            name(&same[0].change, spelling),
            code_list(roots)
        )
    };
    let changes = stuck.chunk_by(|one, other| name(&one.change, spelling) == name(&other.change, spelling));
    let mut sentences: Vec<_> = changes.take(MAX_NAMED).map(describe).collect();
    if let Some(StuckChange { change, root, .. }) = stuck.first() {
        let [plan, apply_there, skip] = [CommandName::Plan, CommandName::Apply, CommandName::Skip]
            .map(|command| spelling.with_args(command, &root_flags(root)));
        let then_apply = if spelling.is_for_standing_request() {
            spelling.then_apply()
        } else {
            format!("Then comment {} here.", spelling.code(CommandName::Apply))
        };
        let place = change.pull.map_or("here".to_owned(), |pull| format!("on {}", spelling.pull(pull)));

        sentences.push(format!(
            "Apply it there first, with a fix that is then merged, or as it is: comment {plan} {place}, have that plan \
             approved, and comment {apply_there}. To let it pass unapplied, an approver comments {skip} \
             after that plan. {then_apply}"
        ));
    }
    sentences.join(" ")
}

fn name(change: &MergedChange, spelling: Spelling<'_>) -> String {
    change.pull.map_or_else(|| format!("the commit {}", code(change.commit.short())), |pull| spelling.pull(pull))
}
