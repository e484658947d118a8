//! The "Checks" section of a plan comment, and the messages about guards.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Spelling, count,
    markdown::{cell, code, code_list, escape_bars, fenced, whole_lines},
};
use crate::domain::{
    base::truncate_middle,
    command::CommandName,
    records::RootChecks,
    rules::{
        CheckMode, CheckName, CheckProgress, CheckResult, CheckVerdict, Cost, Finding, GuardAction, GuardViolation,
        TriggeredGuard,
    },
    terraform::RootId,
};

const TABLE_BYTES: usize = 12_000;
const OUTPUT_BYTES: usize = 1500;
const MAX_OUTPUTS: usize = 4;

fn results(checks: &RootChecks) -> impl Iterator<Item = &CheckResult> {
    checks.values().flat_map(|progress| if let CheckProgress::Done(results) = progress { &results[..] } else { &[] })
}

pub fn blocks(result: &CheckResult) -> bool {
    result.summary.mode == CheckMode::Block && result.summary.verdict != CheckVerdict::Passed
}

pub fn any_blocks(checks: &RootChecks) -> bool {
    results(checks).any(blocks)
}

/// Returns the text of the "Checks" cell in one root's row.
pub fn summary(checks: &RootChecks) -> String {
    let mut parts = problems(checks);
    if parts.is_empty() && !checks.is_empty() {
        parts.push("passed".to_owned());
    }
    if let Some(cost) = cost(checks) {
        parts.push(format!("{} a month", money(cost)));
    }
    parts.join(", ")
}

/// Returns whether the checks have anything to report beyond having passed.
pub fn has_news(checks: &RootChecks) -> bool {
    !problems(checks).is_empty() || cost(checks).is_some()
}

fn cost(checks: &RootChecks) -> Option<&Cost> {
    results(checks).find_map(|result| result.summary.cost.as_ref())
}

fn problems(checks: &RootChecks) -> Vec<String> {
    let names = |keep: fn(&&CheckResult) -> bool| {
        results(checks).filter(keep).map(|result| cell(&result.name)).collect::<Vec<_>>().join(", ")
    };
    let blocking = names(|result| blocks(result));
    let broken = names(|result| !blocks(result) && result.summary.verdict == CheckVerdict::Broken);
    let advice: usize = results(checks).filter(|result| !blocks(result)).map(|result| result.total).sum();
    let any_is = |state| checks.values().any(|progress| *progress == state);
    [
        (!blocking.is_empty()).then(|| format!("**blocked by {blocking}**")),
        (!broken.is_empty()).then(|| format!("{broken} did not run")),
        (advice > 0).then(|| count(advice, "finding")),
        any_is(CheckProgress::Running).then(|| "running".to_owned()),
        any_is(CheckProgress::Stopped).then(|| "stopped".to_owned()),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// Returns an empty string if no check has anything to report. `code_url` is the address of the commit's files.
pub fn section(checks: &BTreeMap<RootId, RootChecks>, code_url: &str, spelling: Spelling<'_>) -> String {
    let all = || checks.iter().flat_map(|(root, checks)| results(checks).map(move |result| (root, result)));
    // Every root that calls a module reports the module's findings, so equal findings share one row.
    let mut rows: BTreeMap<_, BTreeSet<&RootId>> = BTreeMap::new();
    let mut outputs: BTreeMap<_, BTreeSet<&RootId>> = BTreeMap::new();
    for (root, result) in all() {
        for finding in &result.findings {
            rows.entry((!blocks(result), std::cmp::Reverse(finding.severity), &result.name, finding))
                .or_default()
                .insert(root);
        }
        if result.summary.verdict == CheckVerdict::Broken {
            outputs.entry((!blocks(result), &result.name, &result.output)).or_default().insert(root);
        }
    }

    let mut parts = Vec::new();
    if !rows.is_empty() {
        let rows: String = rows
            .iter()
            .map(|((is_advisory, _, name, finding), roots)| row(name, finding, *is_advisory, roots, code_url))
            .collect();
        parts.push(whole_lines(
            &format!("| Check | Severity | Where | Finding |\n|---|---|---|---|{rows}"),
            TABLE_BYTES,
        ));
    }
    let left_out: usize = all().map(|(_, result)| result.total - result.findings.len()).sum();
    if left_out > 0 {
        parts.push(format!(
            "{} are left out. Run the tool yourself to see all of them.",
            count(left_out, "lesser finding")
        ));
    }
    let can_be_waived = all().any(|(_, result)| {
        matches!((&result.name, &result.summary.verdict), (CheckName::PolicySet(_), CheckVerdict::Failed(_)))
    });
    if can_be_waived {
        let waive = spelling.code(CommandName::ApprovePolicies);
        parts.push(format!("An owner of the policy can waive it for this plan with {waive}."));
    }
    for ((_, name, output), roots) in outputs.iter().take(MAX_OUTPUTS) {
        parts.push(format!(
            "{} gave no result for {}:\n\n{}",
            code(name),
            code_list(roots),
            fenced(&truncate_middle(output, OUTPUT_BYTES))
        ));
    }
    if parts.is_empty() { String::new() } else { format!("#### Checks\n\n{}", parts.join("\n\n")) }
}

fn row(name: &CheckName, finding: &Finding, is_advisory: bool, roots: &BTreeSet<&RootId>, code_url: &str) -> String {
    let place = match &finding.file {
        Some(file) => {
            let escaped = file.segments().map(|name| {
                url::form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>().replace('+', "%20")
            });
            let (shown, anchor) =
                finding.line.map(|line| (format!(":{line}"), format!("#L{line}"))).unwrap_or_default();
            format!(
                "[{}]({code_url}/{}{anchor})",
                cell(format!("{file}{shown}")),
                escaped.collect::<Vec<_>>().join("/")
            )
        }
        None => escape_bars(&code_list(roots)),
    };
    let check = if is_advisory { cell(name) } else { format!("**{} blocks**", cell(name)) };
    let about = [Some(&finding.rule), finding.resource.as_ref(), Some(&finding.message)]
        .into_iter()
        .flatten()
        .filter(|text| !text.is_empty());
    format!("\n| {check} | {} | {place} | {} |", finding.severity, about.map(cell).collect::<Vec<_>>().join(" "))
}

fn money(cost: &Cost) -> String {
    let currency: String = cost.currency.chars().filter(char::is_ascii_uppercase).take(3).collect();
    format!("{:+.2} {currency}", cost.hundredths as f64 / 100.0)
}

pub fn violation(violation: &GuardViolation) -> String {
    match violation {
        GuardViolation::Destroys(addresses) => format!("the plan destroys or replaces {}", code_list(addresses)),
        GuardViolation::Changes { found, limit } => {
            format!("the plan changes {}, and the limit is {limit}", count(*found, "resource"))
        }
        GuardViolation::Costs { found, limit } => {
            format!("the plan costs {} a month, and the limit is {:.2}", money(found), *limit as f64 / 100.0)
        }
        GuardViolation::Unreadable => "the engine does not report what the plan changes".to_owned(),
    }
}

/// Returns `None` for a guard that refuses the plan, because that is reported as an obstacle.
pub fn guard(guard: &TriggeredGuard) -> Option<String> {
    let GuardAction::ExtraApprovals(extra) = guard.action else { return None };
    Some(format!("**A guard asks for {}**: {}.", count(extra, "extra approval"), violation(&guard.violation)))
}
