//! The wording of each root's result and notes.

use std::borrow::Cow;

use super::{
    Spelling, count, debts,
    markdown::{code, code_list},
    obstacles::{approvals, destroy_not_named, new_state_not_named, obstacle, state_left_behind},
    plan_diff,
    replies::unplannable,
    spelling::{dir_flag, root_flags},
    waits::wait_sentence,
};
use crate::domain::{
    base::PlanId,
    command::CommandName,
    records::{NextStep, NotStarted, Obstacle, RootLine, ShownPlan, Staleness, Withdrawal},
    rules::ApplyTrigger,
    terraform::{
        Action, ChangeCounts, PlanDiff, PlanFile, PlanSummary, ReportedState, RootChange, RootCondition, RootId,
        StateFinding,
    },
};

/// Both engines print this when another process holds the state's lock.
const ENGINE_LOCK_ERROR: &str = "Error acquiring the state lock";

/// What a comment says about one root.
pub struct RootText<'a> {
    /// A few words for the table's "Result" cell.
    pub result: String,
    /// Whole sentences. A note that several roots have is printed once.
    pub notes: Vec<String>,
    /// The engine's output.
    pub output: Option<Output<'a>>,
}

pub struct Output<'a> {
    pub text: Cow<'a, str>,
    /// Urgent outputs get space first when the comment cannot hold them all.
    pub is_urgent: bool,
}

impl<'a> RootText<'a> {
    fn new(result: impl Into<String>) -> Self {
        Self { result: result.into(), notes: Vec::new(), output: None }
    }

    fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    fn optional_note(mut self, note: Option<impl Into<String>>) -> Self {
        self.notes.extend(note.map(Into::into));
        self
    }

    fn output(mut self, text: &'a str, is_urgent: bool) -> Self {
        self.output = (!text.is_empty()).then_some(Output { text: text.into(), is_urgent });
        self
    }
}

pub fn describe_root<'a>(root: &RootId, line: &'a RootLine, spelling: Spelling<'_>) -> RootText<'a> {
    let plan = spelling.code(CommandName::Plan);
    let apply = spelling.code(CommandName::Apply);
    let resume = spelling.code(CommandName::Resume);
    match line {
        RootLine::Queued(None) => RootText::new("Queued"),
        RootLine::Queued(Some(why)) => RootText::new("Waiting").note(wait_sentence(why, spelling)),
        RootLine::Postponed { cause } => RootText::new("Waiting")
            .note(format!("The run is retried automatically after this outage: {}", code(cause))),
        RootLine::Running => RootText::new("Running"),
        RootLine::Withdrawn(why) => RootText::new("Stopped").note(withdrawal(why, spelling)),
        RootLine::Planned(shown) => describe_plan(root, shown, spelling),
        RootLine::WithdrawnPlan { why, .. } => RootText::new("No longer current").note(withdrawal(why, spelling)),
        RootLine::NotYet(obstacles) => {
            let notes = obstacles.iter().map(|why| obstacle(why, spelling.for_standing_request()));
            RootText { notes: notes.collect(), ..RootText::new("Not yet") }
        }
        RootLine::PlanFailed { text } => RootText::new("**Plan failed**")
            .note(format!("The cause is below. Push a fix, or comment {plan} to try again."))
            .output(text, true),
        RootLine::Refused(obstacles) => {
            let note = |why: &Obstacle| match why {
                Obstacle::DestroyNotNamed => destroy_not_named(&root_flags(root), spelling),
                Obstacle::NewStateNotNamed { former, present } => {
                    new_state_not_named(former.as_deref(), present, &root_flags(root), spelling)
                }
                // The merge starts this apply, so no note may ask for a command as well.
                Obstacle::TooFewApprovals { .. } if obstacles.contains(&Obstacle::NotMerged(ApplyTrigger::OnMerge)) => {
                    obstacle(why, spelling.for_standing_request())
                }
                other => obstacle(other, spelling),
            };
            RootText { notes: obstacles.iter().map(note).collect(), ..RootText::new("**Not applied**") }
        }
        RootLine::NotStarted(why) => not_started(root, why, spelling),
        RootLine::Deferred { below } => RootText::new("Deferred").note(format!(
            "This root cannot be planned yet. It is planned automatically once {} is applied.",
            code_list(below)
        )),
        RootLine::ReadsChangedOutput { below } => RootText::new("Deferred").note(format!(
            "This root reads an output or a parameter that changes. It is planned automatically once {} is applied.",
            code_list(below)
        )),
        RootLine::Unplannable(why) => RootText::new("**Not planned**").note(obstacle(why, spelling)),
        RootLine::Moved => {
            RootText::new("Moved").note("This root's state now belongs to another root, so nothing is destroyed.")
        }
        RootLine::Unused(condition) => RootText::new("Not in use").note(unused(root, condition, spelling)),
        RootLine::Replanned { stale, difference, shown } => replanned(root, *stale, difference, shown, spelling),
        RootLine::Applied { plan: applied, replanned, text } => {
            let counts = if applied.has_changes() { applied_counts(applied.counts()) } else { String::new() };
            RootText::new(format!("Applied: {counts}"))
                .optional_note(
                    replanned.then_some("The plan was stale. A new one had the same changes, and was applied."),
                )
                .optional_note(
                    applied
                        .args
                        .is_partial()
                        .then(|| format!("That plan was partial. Comment {plan} to plan the remaining changes.")),
                )
                .output(text, false)
        }
        RootLine::ApplyFailed { text, rescued } => RootText::new("**Apply failed**")
            .note(match rescued {
                Some(plan_id) => unsaved_state(*plan_id, spelling),
                None if text.contains(ENGINE_LOCK_ERROR) => format!(
                    "The engine found the state locked, but other steps may have changed something. Comment {plan} \
                     once the lock is free. If you are sure that the lock's holder is gone, first comment {}, with the \
                     id from the output.",
                    force_unlock(root, spelling)
                ),
                None => {
                    format!(
                        "Some changes may have been made. Fix the cause, then comment {plan} to see what is left. To \
                         go back instead, revert the change and apply the revert's plan."
                    )
                }
            })
            .output(text, true),
        RootLine::Interrupted { text, rescued } => RootText::new("**Interrupted**")
            .note(format!(
                "The apply was interrupted and will not be repeated, and applies in its group are paused. To recover: \
                 (1) make sure that the engine no longer runs; (2) import or delete any resources that it created and \
                 that are missing from the state; (3) if the state is still locked, comment {}; (4) comment {resume}; \
                 (5) comment {plan}.",
                force_unlock(root, spelling)
            ))
            .optional_note(rescued.map(|plan_id| unsaved_state(plan_id, spelling)))
            .output(text, true),
        RootLine::Scanned => RootText::new("Scanned"),
        RootLine::LockRemoved => RootText::new("Lock removed")
            .note(format!("If the root still has its plan, repeat your {apply} command. Otherwise comment {plan}.")),
        RootLine::LockKept { text } => RootText::new("**Lock not removed**")
            .note(format!(
                "The output names the cause. If it is the lock's id, give the command again with the right one. If \
                 it is a missing permission, note that the command gets the apply's credentials only after an \
                 approved {apply} of this commit, and the plan's before that."
            ))
            .output(text, true),
    }
}

fn force_unlock(root: &RootId, spelling: Spelling<'_>) -> String {
    spelling.with_args(CommandName::ForceUnlock, &format!("{} ID", root_flags(root)))
}

fn unused(root: &RootId, condition: &RootCondition, spelling: Spelling<'_>) -> String {
    let plan = spelling.with_args(CommandName::Plan, &format!("{} -w {}", dir_flag(root.dir.as_str()), root.workspace));
    match condition {
        RootCondition::IfWorkspaceExists { values, is_changed: true } => format!(
            "The backend has no workspace for {}, so that change is in no plan and the `apply` status stays pending. \
             Comment {plan} to create the workspace, or {} to merge without applying it.",
            code(values),
            spelling.with_args(CommandName::Skip, &dir_flag(values.as_str()))
        ),
        RootCondition::IfWorkspaceExists { values, is_changed: false } => {
            format!(
                "The backend has no workspace for {}, so this root is not planned. Comment {plan} to create the \
                 workspace.",
                code(values)
            )
        }
        RootCondition::WhileWorkspaceExists => format!(
            "The backend no longer has this workspace, so the root is not planned. Comment {plan} to create it again."
        ),
        _ => format!(
            "The `default` workspace is empty and has no values, so it is not planned. Comment {plan} to plan it \
             anyway."
        ),
    }
}

fn unsaved_state(plan_id: PlanId, spelling: Spelling<'_>) -> String {
    let plan = spelling.code(CommandName::Plan);
    let resume = spelling.code(CommandName::Resume);
    format!(
        "**The new state could not be saved to the backend**, so plangate has kept a copy, and applies in this group \
         are paused. Have an operator run `plangate export-state {plan_id} > errored.tfstate` and upload that file \
         with `state push`. Then comment {resume} and {plan}."
    )
}

fn describe_plan<'a>(root: &RootId, shown: &'a ShownPlan, spelling: Spelling<'_>) -> RootText<'a> {
    let result = match &shown.plan.summary {
        PlanSummary::Changes(changes) if changes.0.is_empty() && !shown.plan.has_json() => "See the output".to_owned(),
        PlanSummary::Changes(changes) => planned_counts(changes),
        PlanSummary::NoChanges => "No changes".to_owned(),
    };
    let output = shown
        .plan
        .has_changes()
        .then(|| Output { text: shown.outline.text().into(), is_urgent: shown.plan.counts().destroys() });
    RootText { result, notes: plan_notes(root, shown, spelling), output }
        .optional_note(next_step(root, shown, spelling))
}

/// Returns a sentence for each unusual thing about a plan.
pub fn plan_notes(root: &RootId, shown: &ShownPlan, spelling: Spelling<'_>) -> Vec<String> {
    let pull_request = spelling.terms.pull_request;
    let plan = spelling.code(CommandName::Plan);
    let skip = spelling.code(CommandName::Skip);
    let args = &shown.plan.args;
    let mut notes = Vec::new();
    if args.edit().is_some() {
        notes.push("This changes only the state, and replaces the root's plan.".to_owned());
    } else {
        if args.is_partial() {
            notes.push(format!("This plan may leave changes out, so the root still needs a plain {plan} afterwards."));
        }
        if root.former_state.is_some() {
            let address = shown.reported.as_ref().map_or("", |reported| &reported.address);
            notes.push(format!(
                "**This {pull_request} has applied the root to {}, and no longer uses that state**, so this plan \
                 destroys all that it has.",
                code(address)
            ));
        } else if shown.change == RootChange::Removed {
            notes.push("**This root is deleted**, so its plan destroys all that it manages.".to_owned());
        }
    }
    if let Some(ReportedState { finding: Some(StateFinding::ResourcesAreAt(former)), address, .. }) = &shown.reported {
        notes.push(state_left_behind(former.as_deref(), address, spelling));
    }
    notes.extend(debts::also_carries(&shown.carries, spelling));
    if shown.plan.file == PlanFile::Absent && shown.plan.has_changes() {
        notes.push(
            "**The workflow leaves no plan file for its apply**, so the apply may differ from what is shown here."
                .to_owned(),
        );
    }
    if !shown.highlights.other_workspaces.is_empty() {
        notes.push(format!(
            "**This plan fills the empty `default` workspace, and the backend also has {}.** If the resources are \
             there, do not apply it: comment {}, and {skip} this root.",
            code_list(&shown.highlights.other_workspaces),
            spelling.with_args(CommandName::Plan, "-w WORKSPACE")
        ));
    }
    if let Some(protected) = &shown.protected_alias {
        notes.push(format!(
            "This root uses, or may use, the state of the protected root {}, so that root's rules apply.",
            code(protected)
        ));
    } else if let Some(workspace) = shown.rules_root.as_ref().and_then(|root| root.workflow_workspace.as_ref()) {
        notes.push(format!("This root is planned in the workspace {}.", code(workspace)));
    }
    notes.extend(shown.guards.iter().filter_map(super::checks::guard));
    if let Some(holder) = shown.held_by.as_ref().map(|holder| spelling.subject(holder)) {
        notes.push(format!(
            "**{} has applied here and is not merged**, so this plan may undo its changes. An apply waits for \
             {holder}.",
            super::capitalized(&holder)
        ));
    }
    if let Some(head) = &shown.made_for {
        notes.push(format!(
            "The plan of {} stands, since nothing that the root reads has changed. Comment {plan} for a new one.",
            code(head.short())
        ));
    }
    // The arguments come last because they can be long, and notes are cut from the end.
    if let Some(by) = args.by() {
        let words: Vec<_> = args.with_command().iter().map(code).collect();
        notes.push(format!("Planned with {}, given by {}.", words.join(" "), code(by)));
    }
    notes
}

pub fn next_step(root: &RootId, shown: &ShownPlan, spelling: Spelling<'_>) -> Option<String> {
    let (needed, from, trigger) =
        match &shown.next {
            NextStep::Nothing => return None,
            NextStep::Blocked(why) => return Some(obstacle(why, spelling)),
            NextStep::WhenReady => return Some(
                "The plan is applied by itself once it has its approvals. The latest plan comment says whether it has."
                    .to_owned(),
            ),
            NextStep::Apply { approvals, from, trigger } => (*approvals, from, trigger),
        };
    let finding = shown.reported.as_ref().and_then(|reported| reported.finding.as_ref());
    let leaves_resources = matches!(finding, Some(StateFinding::ResourcesAreAt(_)));
    let must_be_named = shown.change == RootChange::Removed || leaves_resources;
    let apply = if must_be_named {
        spelling.with_args(CommandName::Apply, &root_flags(root))
    } else {
        spelling.code(CommandName::Apply)
    };
    let step = match trigger {
        ApplyTrigger::Comment => format!("comment {apply}"),
        ApplyTrigger::OnMerge if !must_be_named => "merge".to_owned(),
        ApplyTrigger::OnMerge | ApplyTrigger::AfterMerge => format!("merge, then comment {apply}"),
    };
    let needs = if needed == 0 { String::new() } else { format!("The plan needs {}. ", approvals(needed, from)) };
    Some(if leaves_resources {
        let plan = spelling.code(CommandName::Plan);
        format!(
            "**This root's resources are in another state.** Move that state by hand, then comment {plan}. {needs}To \
             make everything anew instead, {step}."
        )
    } else {
        format!("{needs}To apply, {step}.")
    })
}

fn replanned<'a>(
    root: &RootId,
    stale: Staleness,
    diff: &PlanDiff,
    shown: &'a ShownPlan,
    spelling: Spelling<'_>,
) -> RootText<'a> {
    let why = match stale {
        Staleness::BaseChanged => "the base branch has changed what the root reads",
        Staleness::OtherFilesChanged => "the base branch has changed other files, and a new plan differs",
        Staleness::StateWritten => "its state has been written since",
        Staleness::LayerChanged => "a layer below it has changed its outputs or parameters",
        Staleness::OtherEnvironment => "the protected root whose rules it takes has changed",
        Staleness::Expired => "it had expired",
        Staleness::OtherEngine => "the engine's version has changed",
        Staleness::IncompleteTree => "it was made without files that the root may read",
        Staleness::OtherWorkflow => "the root now has another workflow",
        Staleness::OtherDataDir => "it was made in another data directory",
    };
    let mut root_text = describe_plan(root, shown, spelling);
    if shown.plan.has_changes() {
        root_text.result = format!("Planned again: {}", root_text.result);
        let lost = code_list(shown.highlights.destructive.iter().map(|change| &change.address));
        let lost = (!lost.is_empty()).then(|| format!("**It destroys or replaces** {lost}."));
        root_text.notes.splice(..0, [plan_diff::summary(diff)].into_iter().chain(lost));
        root_text.output = root_text
            .output
            .map(|whole| Output { text: plan_diff::text(&shown.outline, diff).into(), ..whole })
            .filter(|output| !output.text.is_empty());
    }
    root_text.notes.insert(
        0,
        format!("The reviewed plan was stale, because {why}. Nothing was applied, and this plan replaces it."),
    );
    root_text
}

fn not_started<'a>(root: &RootId, not_started: &'a NotStarted, spelling: Spelling<'_>) -> RootText<'a> {
    let plan = spelling.code(CommandName::Plan);
    let apply = spelling.code(CommandName::Apply);
    let root_text = RootText::new("**Not applied**");
    match not_started {
        NotStarted::Unplannable(why) => root_text.note(unplannable(why, spelling)),
        NotStarted::BehindBase => root_text
            .note("The base branch has changed what this root reads. Merge or rebase, and review the new plan."),
        NotStarted::RootGone => {
            root_text.note(format!("This root no longer exists. Comment {plan} to see what is left to apply."))
        }
        NotStarted::RootIsBack => root_text.note(format!(
            "This deleted root, or its state, is in use again on the base branch. Comment {plan} for a new plan."
        )),
        NotStarted::Artifact { cause } => {
            root_text.note(format!("The stored plan cannot be used: {}. Comment {plan} for a new one.", code(cause)))
        }
        NotStarted::Locked { text } => root_text
            .note(format!(
                "Nothing was changed: the state is locked. The plan and its approvals still count, so comment {apply} \
                 again once the lock is free. If you are sure that the lock's holder is gone, first comment {}, with \
                 the id from the output.",
                force_unlock(root, spelling)
            ))
            .output(text, true),
        NotStarted::Stale => root_text.note(format!(
            "Nothing was changed: someone else has written the state since the plan was made. Comment {plan} once \
             they have finished."
        )),
        NotStarted::Failed { text } => root_text
            .note(format!("Nothing was changed. Fix the cause, then comment {apply} again."))
            .output(text, true),
    }
}

fn withdrawal(withdrawal: &Withdrawal, spelling: Spelling<'_>) -> String {
    let pull_request = spelling.terms.pull_request;
    let plan = spelling.code(CommandName::Plan);
    let apply = spelling.code(CommandName::Apply);
    let unlock = spelling.code(CommandName::Unlock);
    match withdrawal {
        Withdrawal::PullChanged => {
            format!("The {pull_request} has a new commit or a new base. See the next plan comment.")
        }
        Withdrawal::Closed => format!("The {pull_request} was closed. Reopen it to plan again."),
        Withdrawal::Replaced => "A newer plan takes its place. See the latest plan comment.".into(),
        Withdrawal::Unlocked => format!("The plan was discarded with {unlock}. Comment {plan} for a new one."),
        Withdrawal::Skipped => format!("The root was skipped. Comment {plan} to undo the skip."),
        Withdrawal::Cancelled(by) => {
            format!("The run was cancelled by {}. Give the command again to start a new one.", code(by))
        }
        Withdrawal::RequestEnded => format!("The request to apply when ready has ended. Comment {apply} to apply."),
        Withdrawal::Emergency => "An emergency apply of this root takes its place.".into(),
        Withdrawal::Overdue => "The run has waited longer than a plan's time limit. Send the API request again.".into(),
        Withdrawal::After(root) => {
            format!(
                "This root comes after {}, which was not applied. Once that root is applied, comment {apply}.",
                code(root)
            )
        }
    }
}

/// Returns Markdown such as "**1 to destroy**, 2 to add".
pub fn planned_counts(counts: &ChangeCounts) -> String {
    list_counts(counts, "**", |(future, _)| format!("to {future}"))
}

/// Returns [`planned_counts`] without emphasis, for titles and for text that is not Markdown.
pub fn plain_counts(counts: &ChangeCounts) -> String {
    list_counts(counts, "", |(future, _)| format!("to {future}"))
}

fn applied_counts(counts: &ChangeCounts) -> String {
    list_counts(counts, "**", |(_, past)| past.to_owned())
}

/// Destructive counts come first, between two `bold` markers. `tense` picks one of a verb's two forms.
fn list_counts(counts: &ChangeCounts, bold: &str, tense: impl Fn((&str, &str)) -> String) -> String {
    let part = |(action, number): (&Action, &usize)| match action {
        Action::Add => format!("{number} {}", tense(("add", "added"))),
        Action::Change => format!("{number} {}", tense(("change", "changed"))),
        Action::Replace => format!("{bold}{number} {}{bold}", tense(("replace", "replaced"))),
        Action::Destroy => format!("{bold}{number} {}{bold}", tense(("destroy", "destroyed"))),
        Action::Import => format!("{number} {}", tense(("import", "imported"))),
        Action::Move => format!("{number} {}", tense(("move", "moved"))),
        Action::Forget => format!("{number} {}", tense(("forget", "forgotten"))),
        Action::Read => format!("{number} {}", tense(("read", "read"))),
        Action::Invoke => format!("{} {}", count(*number, "action"), tense(("invoke", "invoked"))),
        Action::Output => format!("{} {}", count(*number, "output"), tense(("update", "updated"))),
    };
    let mut by_danger: Vec<_> = counts.0.iter().collect();
    by_danger.sort_by_key(|(action, _)| (**action != Action::Destroy, **action != Action::Replace));
    match by_danger.into_iter().map(part).collect::<Vec<_>>() {
        parts if parts.is_empty() => format!("nothing {}", tense(("change", "changed"))),
        parts => parts.join(", "),
    }
}
