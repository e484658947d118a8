//! The drift issue.

use super::{
    COMMENT_BYTES, addressed, count,
    lines::planned,
    markdown::{cell, code, code_list, whole_lines},
    quoted, unplannable,
};
use crate::domain::{
    drift::{Drift, Watch},
    permission::Address,
    root::RootId,
};

/// How many roots' errors are quoted.
const ERRORS: usize = 5;

/// Its title and its body. Neither names a time, so that a scan without news edits nothing.
pub fn drift_issue(watch: &Watch, address: &Address) -> (String, String) {
    let (title, environment) = (format!("Drift in {}", watch.environment), code(&watch.environment));
    let skipped = (!watch.skipped.is_empty())
        .then(|| format!("Left out, since a pull request has just applied there: {}.", code_list(&watch.skipped)));
    if watch.is_clear() {
        return (
            title,
            skipped.map_or(format!("The drift is gone: {environment} is as the default branch has it."), |skipped| {
                format!("The drift is gone from the roots that were scanned. {skipped}")
            }),
        );
    }
    let mut parts = vec![format!("**Drift in {environment}: {}.**", extent(watch))];
    parts.extend(watch.obstacle.as_ref().map(|why| format!("The last scan could not start. {}", unplannable(why))));
    if watch.drifted() > 0 {
        parts.push(addressed(
            "To bring it back to the code, comment `/plan` here, have someone else comment `/approve`, then comment \
             `/apply`. To keep a change from outside, put it in the code. Nothing is mended unasked, and this issue \
             closes once the drift is gone.",
            address,
        ));
    }
    parts.extend(skipped);
    if !watch.findings.is_empty() {
        let rows: String = watch.findings.iter().map(row).collect();
        parts.push(format!(
            "| Root | Mending would take | Changed outside | Code and last apply differ |\n|---|---|---|---|{rows}"
        ));
    }
    let errors = watch.findings.iter().filter_map(|(root, drift)| match drift {
        Drift::Unknown { cause } => Some(format!("\n\n#### {}\n\n{}", code(root), quoted(cause))),
        Drift::Found { .. } => None,
    });
    let errors: String = errors.take(ERRORS).collect();
    (title, whole_lines(&parts.join("\n\n"), COMMENT_BYTES.saturating_sub(errors.len())) + &errors)
}

pub fn extent(watch: &Watch) -> String {
    let (drifted, all) = (watch.drifted(), count(watch.roots, "root"));
    match watch.findings.len() - drifted {
        _ if watch.findings.is_empty() => "it cannot be checked".to_owned(),
        0 => format!("{drifted} of {all}"),
        unknown => format!("{drifted} of {all}, and {unknown} cannot be checked"),
    }
}

fn row((root, drift): &(RootId, Drift)) -> String {
    let list = |addresses: &[String]| code_list(addresses).replace('|', "¦");
    match drift {
        Drift::Found { tally, outside, unapplied, .. } => {
            format!("\n| {} | {} | {} | {} |", cell(root), planned(tally), list(outside), list(unapplied))
        }
        Drift::Unknown { .. } => format!("\n| {} | **Its plan fails** | | |", cell(root)),
    }
}
