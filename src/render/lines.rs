//! What a comment says about one root.

use super::{count, markdown::code, obstacles::obstacle, replies::unplannable};
use crate::domain::{
    freshness::Staleness,
    plan::{Action, Tally},
    report::{Line, NextStep, Setback, Shown, Withdrawal},
    schedule::Wait,
};

pub struct Telling<'a> {
    /// A few words, for the table.
    pub result: String,
    /// Sentences. Roots with the same ones share them.
    pub notes: Vec<String>,
    /// The engine's own words.
    pub output: Option<Output<'a>>,
}

pub struct Output<'a> {
    pub text: &'a str,
    /// When not all outputs fit, these go first.
    pub is_alarming: bool,
}

impl<'a> Telling<'a> {
    fn new(result: impl Into<String>) -> Self {
        Self { result: result.into(), notes: Vec::new(), output: None }
    }

    fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    fn output(mut self, text: &'a str, is_alarming: bool) -> Self {
        self.output = (!text.is_empty()).then_some(Output { text, is_alarming });
        self
    }
}

pub fn tell(line: &Line) -> Telling<'_> {
    match line {
        Line::Queued(None) => Telling::new("Queued"),
        Line::Queued(Some(why)) => Telling::new("Waiting").note(wait(why)),
        Line::Postponed { cause } => {
            Telling::new("Waiting").note(format!("It goes on by itself after an outage: {}", code(cause)))
        }
        Line::Running => Telling::new("Running"),
        Line::Withdrawn(why) => Telling::new("Stopped").note(withdrawal(why)),
        Line::Planned(shown) => plan(shown),
        Line::PlanFailed { text } => Telling::new("**Plan failed**")
            .note("The output names the cause. Push a fix, or comment `/plan` to try again.")
            .output(text, true),
        Line::Refused(obstacles) => {
            Telling { notes: obstacles.iter().map(obstacle).collect(), ..Telling::new("**Not applied**") }
        }
        Line::NotStarted(why) => setback(why),
        Line::Replanned { stale, shown } => replanned(*stale, shown),
        Line::Applied { tally: changes, replanned, text } => {
            let telling = Telling::new(format!("Applied: {}", changes.as_ref().map(done).unwrap_or_default()))
                .output(text, false);
            if *replanned {
                telling.note("The plan was stale. A new one had the same changes, and was applied.")
            } else {
                telling
            }
        }
        Line::ApplyFailed { text } => Telling::new("**Apply failed**")
            .note("Some changes may have been made. Mend the cause, then comment `/plan` to see what is left.")
            .output(text, true),
        Line::Interrupted { text } => Telling::new("**Interrupted**")
            .note(
                "The apply was interrupted and will not be repeated. It may have made changes that the state lacks. \
                 Check the resources, then comment `/plan`.",
            )
            .output(text, true),
    }
}

fn plan(shown: &Shown) -> Telling<'_> {
    let Shown { plan, text, next } = shown;
    let mut telling = match &plan.tally {
        Some(changes) => Telling::new(planned(changes)).output(text, changes.destroys()),
        None => Telling::new("No changes"),
    };
    if let Some(by) = plan.args.by() {
        let words: Vec<_> = plan.args.words().iter().map(code).collect();
        telling = telling.note(format!("Planned with {}, given by {}.", words.join(" "), code(by)));
    }
    if plan.args.is_partial() {
        telling = telling.note("This plan may leave changes out, so the root still needs a plain `/plan` afterwards.");
    }
    match next {
        NextStep::Nothing => telling,
        NextStep::Apply { approvals: 0 } => telling.note("Comment `/apply` to apply."),
        NextStep::Apply { approvals } => {
            telling.note(format!("Get {}, then comment `/apply`.", count(*approvals, "approval")))
        }
        NextStep::Blocked(why) => telling.note(obstacle(why)),
    }
}

fn replanned(stale: Staleness, shown: &Shown) -> Telling<'_> {
    let why = match stale {
        Staleness::BaseChanged => "the base branch has changed what the root reads",
        Staleness::StateWritten => "its state has been written since",
        Staleness::Expired => "it had expired",
        Staleness::OtherEngine => "the engine's version has changed",
        Staleness::OtherDataDir => "it was made in another data directory",
    };
    let mut telling = plan(shown);
    if shown.plan.has_changes() {
        telling.result = format!("Planned again: {}", telling.result);
    }
    telling.notes.insert(
        0,
        format!("The reviewed plan was stale, because {why}. Nothing was applied, and this plan replaces it."),
    );
    telling
}

fn setback(setback: &Setback) -> Telling<'_> {
    let telling = Telling::new("**Not applied**");
    match setback {
        Setback::Unplannable(why) => telling.note(unplannable(why)),
        Setback::BehindBase => {
            telling.note("The base branch has changed what this root reads. Merge or rebase, and review the new plan.")
        }
        Setback::RootGone => telling.note("The root is no longer there. Comment `/plan` to see what is left to apply."),
        Setback::Artifact { cause } => {
            telling.note(format!("The stored plan cannot be used: {}. Comment `/plan` for a new one.", code(cause)))
        }
        Setback::Failed { text } => {
            telling.note("Nothing was changed. Mend the cause, then comment `/apply` again.").output(text, true)
        }
    }
}

fn wait(wait: &Wait) -> String {
    match wait {
        Wait::Turn { behind } => format!("It starts by itself after the runs of #{}.", behind.number),
    }
}

fn withdrawal(withdrawal: &Withdrawal) -> &'static str {
    match withdrawal {
        Withdrawal::Moved => "The pull request has a new commit or a new base. See its next plan.",
        Withdrawal::Closed => "The pull request was closed. Reopen it to plan again.",
        Withdrawal::Replaced => "A newer plan takes its place. See that one.",
        Withdrawal::Unlocked => "Its plan was discarded with `/unlock`. Comment `/plan` for a new one.",
    }
}

pub fn planned(tally: &Tally) -> String {
    listed(tally, |(future, _)| format!("to {future}"))
}

fn done(tally: &Tally) -> String {
    listed(tally, |(_, past)| past.to_owned())
}

fn listed(tally: &Tally, tense: impl Fn((&str, &str)) -> String) -> String {
    let part = |(action, number): (&Action, &usize)| match action {
        Action::Add => format!("{number} {}", tense(("add", "added"))),
        Action::Change => format!("{number} {}", tense(("change", "changed"))),
        Action::Replace => format!("**{number} {}**", tense(("replace", "replaced"))),
        Action::Destroy => format!("**{number} {}**", tense(("destroy", "destroyed"))),
        Action::Import => format!("{number} {}", tense(("import", "imported"))),
        Action::Move => format!("{number} {}", tense(("move", "moved"))),
        Action::Forget => format!("{number} {}", tense(("forget", "forgotten"))),
        Action::Read => format!("{number} {}", tense(("read", "read"))),
        Action::Output => format!("{} {}", count(*number, "output"), tense(("update", "updated"))),
    };
    match tally.0.iter().map(part).collect::<Vec<_>>() {
        parts if parts.is_empty() => format!("nothing {}", tense(("change", "changed"))),
        parts => parts.join(", "),
    }
}
