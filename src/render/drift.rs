//! The drift issue.

use super::{
    MAX_COMMENT_BYTES, Spelling, count,
    markdown::{cell, code, code_list, escape_bars, whole_lines},
    quoted,
    root_line::planned_counts,
    unplannable,
};
use crate::domain::{
    command::CommandName,
    records::{Drift, DriftMonitor},
    terraform::RootId,
};

const MAX_QUOTED_ERRORS: usize = 5;

/// Returns the issue's title and body. Neither contains a time, so a scan that finds nothing new does not edit the
/// issue.
pub fn drift_issue(monitor: &DriftMonitor, spelling: Spelling<'_>) -> (String, String) {
    let pull_request = spelling.terms.pull_request;
    let title = format!("Drift in {}", monitor.environment);
    let environment = code(&monitor.environment);
    let skipped = (!monitor.skipped.is_empty()).then(|| {
        format!(
            "These roots were not scanned, because a {pull_request} has just applied them: {}.",
            code_list(&monitor.skipped)
        )
    });
    if monitor.is_clear() {
        let body = match skipped {
            Some(skipped) => format!("The drift is gone from the roots that were scanned. {skipped}"),
            None => format!("The drift is gone: {environment} matches the default branch."),
        };
        return (title, body);
    }
    let mut parts = vec![format!("**Drift in {environment}: {}.**", drift_summary(monitor))];
    if let Some(why) = &monitor.unplannable {
        parts.push(format!("The last scan could not start. {}", unplannable(why, spelling)));
    }
    if monitor.drifted() > 0 {
        let plan = spelling.code(CommandName::Plan);
        let apply = spelling.code(CommandName::Apply);
        let approve = spelling.code(CommandName::Approve);
        parts.push(format!(
            "To make the infrastructure match the code again, comment {plan} here, have someone else comment \
             {approve}, then comment {apply}. To keep a change that was made outside, add it to the code. plangate \
             never fixes drift on its own. This issue closes once the drift is gone.",
        ));
    }
    parts.extend(skipped);
    if !monitor.findings.is_empty() {
        let rows: String = monitor.findings.iter().map(row).collect();
        parts.push(format!(
            "| Root | Changes to fix it | Changed outside | Code and last apply differ |\n|---|---|---|---|{rows}"
        ));
    }
    let errors = monitor.findings.iter().filter_map(|(root, drift)| match drift {
        Drift::Unknown { cause } => Some(format!("\n\n#### {}\n\n{}", code(root), quoted(cause))),
        Drift::Found { .. } => None,
    });
    let errors: String = errors.take(MAX_QUOTED_ERRORS).collect();
    (title, whole_lines(&parts.join("\n\n"), MAX_COMMENT_BYTES.saturating_sub(errors.len())) + &errors)
}

pub fn drift_summary(monitor: &DriftMonitor) -> String {
    let drifted = monitor.drifted();
    let all = count(monitor.roots, "root");
    match monitor.findings.len() - drifted {
        _ if monitor.findings.is_empty() => "the environment cannot be checked".to_owned(),
        0 => format!("{drifted} of {all}"),
        unknown => format!("{drifted} of {all}, and {unknown} cannot be checked"),
    }
}

fn row((root, drift): &(RootId, Drift)) -> String {
    let list = |addresses: &[String]| escape_bars(&code_list(addresses));
    match drift {
        Drift::Found { counts, outside, unapplied, .. } => {
            format!("\n| {} | {} | {} | {} |", cell(root), planned_counts(counts), list(outside), list(unapplied))
        }
        Drift::Unknown { .. } => format!("\n| {} | **Its plan fails** | | |", cell(root)),
    }
}
