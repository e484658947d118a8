//! Why the gate is shut, and what opens it.

use super::{
    count,
    markdown::{code, code_list},
};
use crate::domain::{
    approval::{Count, Discount},
    gate::Obstacle,
};

pub fn obstacle(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Closed => "This pull request is closed. Reopen it to plan and apply.".into(),
        Obstacle::Moved => {
            "The pull request has changed since this plan. Review the new plan, then comment `/apply` again.".into()
        }
        Obstacle::WrongBase { base, default } => {
            format!("A pull request into {} can only plan. Change its base to {} to apply.", code(base), code(default))
        }
        Obstacle::NotPlanned => "There is no plan for this commit. Comment `/plan`.".into(),
        Obstacle::StillPlanning => {
            "The newest plan is not finished. Review it when it is, then comment `/apply` again.".into()
        }
        Obstacle::PlanFailed => "The plan failed. Push a fix, or comment `/plan` to try again.".into(),
        Obstacle::PlanUsed => {
            "The plan has been used, and a plan is applied only once. Comment `/plan` for a new one.".into()
        }
        Obstacle::NotShown => {
            "The plan was not yet shown when the apply was asked for. Review it, then comment `/apply` again.".into()
        }
        Obstacle::StateInCheckout => "The state would be kept in the checkout and lost with it. Give the root a \
            `backend` block: a remote one, or `local` with an absolute `path`."
            .into(),
        Obstacle::ChangesRequested(by) => format!(
            "Changes are requested by {}. That review must be dismissed, or followed by their approval.",
            code_list(by)
        ),
        Obstacle::TooFewApprovals { needed, count } => shortfall(*needed, count),
    }
}

fn shortfall(needed: usize, found: &Count) -> String {
    let has = match found.counted.len() {
        0 => "none".to_owned(),
        have => format!("{have}, from {}", code_list(&found.counted)),
    };
    let mut text = format!("The plan needs {} and has {has}.", count(needed, "approval"));
    for (by, why) in found.discounted.iter().take(10) {
        text += &format!(" The approval of {} does not count: {}.", code(by), discount(*why));
    }
    text + " Ask a reviewer to approve this pull request or to comment `/approve`, then comment `/apply`."
}

fn discount(discount: Discount) -> &'static str {
    match discount {
        Discount::NoWriteAccess => "they have no write access",
        Discount::AccessUnknown => "the forge does not tell the bot whether they have write access",
        Discount::Author => "they opened this pull request",
        Discount::Pusher => "they pushed this commit",
        Discount::GaveArguments => "they gave the plan its arguments",
        Discount::OtherCommit => "it is for another commit",
        Discount::BeforeThePlan => "it was given before this plan was shown",
    }
}
