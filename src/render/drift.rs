//! The drift issue.

use super::{
    MAX_COMMENT_BYTES, addressed, count,
    markdown::{cell, code, code_list, whole_lines},
    quoted,
    root_line::planned,
    unplannable,
};
use crate::domain::{
    command::BotName,
    records::{Drift, DriftMonitor},
    terraform::RootId,
};

/// How many roots' errors are quoted.
const ERRORS: usize = 5;

/// Its title and its body. Neither names a time, so that a scan without news edits nothing.
pub fn drift_issue(monitor: &DriftMonitor, address: &BotName) -> (String, String) {
    let (title, environment) = (format!("Drift in {}", monitor.environment), code(&monitor.environment));
    let skipped = (!monitor.skipped.is_empty())
        .then(|| format!("Left out, since a pull request has just applied there: {}.", code_list(&monitor.skipped)));
    if monitor.is_clear() {
        return (
            title,
            skipped.map_or(format!("The drift is gone: {environment} is as the default branch has it."), |skipped| {
                format!("The drift is gone from the roots that were scanned. {skipped}")
            }),
        );
    }
    let mut parts = vec![format!("**Drift in {environment}: {}.**", extent(monitor))];
    parts
        .extend(monitor.unplannable.as_ref().map(|why| format!("The last scan could not start. {}", unplannable(why))));
    if monitor.drifted() > 0 {
        parts.push(addressed(
            "To bring it back to the code, comment `/plan` here, have someone else comment `/approve`, then comment \
             `/apply`. To keep a change from outside, put it in the code. Nothing is mended unasked, and this issue \
             closes once the drift is gone.",
            address,
        ));
    }
    parts.extend(skipped);
    if !monitor.findings.is_empty() {
        let rows: String = monitor.findings.iter().map(row).collect();
        parts.push(format!(
            "| Root | Mending would take | Changed outside | Code and last apply differ |\n|---|---|---|---|{rows}"
        ));
    }
    let errors = monitor.findings.iter().filter_map(|(root, drift)| match drift {
        Drift::Unknown { cause } => Some(format!("\n\n#### {}\n\n{}", code(root), quoted(cause))),
        Drift::Found { .. } => None,
    });
    let errors: String = errors.take(ERRORS).collect();
    (title, whole_lines(&parts.join("\n\n"), MAX_COMMENT_BYTES.saturating_sub(errors.len())) + &errors)
}

pub fn extent(monitor: &DriftMonitor) -> String {
    let (drifted, all) = (monitor.drifted(), count(monitor.roots, "root"));
    match monitor.findings.len() - drifted {
        _ if monitor.findings.is_empty() => "it cannot be checked".to_owned(),
        0 => format!("{drifted} of {all}"),
        unknown => format!("{drifted} of {all}, and {unknown} cannot be checked"),
    }
}

fn row((root, drift): &(RootId, Drift)) -> String {
    let list = |addresses: &[String]| code_list(addresses).replace('|', "¦");
    match drift {
        Drift::Found { counts, outside, unapplied, .. } => {
            format!("\n| {} | {} | {} | {} |", cell(root), planned(counts), list(outside), list(unapplied))
        }
        Drift::Unknown { .. } => format!("\n| {} | **Its plan fails** | | |", cell(root)),
    }
}
