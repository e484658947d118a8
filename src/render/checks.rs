//! The section of a plan's comment that tells of its checks.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    count,
    markdown::{cell, code, code_list, fenced, whole_lines},
};
use crate::domain::{
    base::truncate_middle,
    rules::{
        CheckMode, CheckName, CheckProgress, CheckResult, CheckTarget, CheckVerdict, Cost, Finding, GuardAction,
        GuardViolation, TriggeredGuard,
    },
    terraform::RootId,
};

const TABLE_BYTES: usize = 12_000;
const OUTPUT_BYTES: usize = 1500;
const OUTPUTS: usize = 4;

pub type Inspections = BTreeMap<CheckTarget, CheckProgress<CheckResult>>;

fn results(inspections: &Inspections) -> impl Iterator<Item = &CheckResult> {
    inspections
        .values()
        .flat_map(|progress| if let CheckProgress::Done(results) = progress { &results[..] } else { &[] })
}

pub fn blocks(result: &CheckResult) -> bool {
    result.summary.mode == CheckMode::Block && result.summary.verdict != CheckVerdict::Passed
}

pub fn any_blocks(inspections: &Inspections) -> bool {
    results(inspections).any(blocks)
}

/// A few words for one root's row.
pub fn summary(inspections: &Inspections) -> String {
    let names = |is_one: fn(&&CheckResult) -> bool| {
        results(inspections).filter(is_one).map(|result| cell(&result.name)).collect::<Vec<_>>().join(", ")
    };
    let (blocking, broken) = (
        names(|result| blocks(result)),
        names(|result| !blocks(result) && result.summary.verdict == CheckVerdict::Broken),
    );
    let advice: usize = results(inspections).filter(|result| !blocks(result)).map(|result| result.total).sum();
    let is = |state| inspections.values().any(|progress| *progress == state);
    let mut parts: Vec<_> = [
        (!blocking.is_empty()).then(|| format!("**blocked by {blocking}**")),
        (!broken.is_empty()).then(|| format!("{broken} did not run")),
        (advice > 0).then(|| count(advice, "finding")),
        is(CheckProgress::Running).then(|| "running".to_owned()),
        is(CheckProgress::Stopped).then(|| "stopped".to_owned()),
    ]
    .into_iter()
    .flatten()
    .collect();
    parts.extend((parts.is_empty() && !inspections.is_empty()).then(|| "passed".to_owned()));
    parts.extend(
        results(inspections)
            .find_map(|result| result.summary.cost.as_ref())
            .map(|cost| format!("{} a month", money(cost))),
    );
    parts.join(", ")
}

/// Empty if no check has anything to say. `code_url` leads to the commit's files.
pub fn section(checks: &BTreeMap<RootId, Inspections>, code_url: &str, waive: &str) -> String {
    let all = || checks.iter().flat_map(|(root, inspections)| results(inspections).map(move |result| (root, result)));
    // A finding in a module comes from every root that calls it.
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
            .map(|((advises, _, name, finding), roots)| row(name, finding, *advises, roots, code_url))
            .collect();
        parts.push(whole_lines(
            &format!("| Check | Severity | Where | Finding |\n|---|---|---|---|{rows}"),
            TABLE_BYTES,
        ));
    }
    let left_out: usize = all().map(|(_, result)| result.total - result.findings.len()).sum();
    parts.extend(
        (left_out > 0)
            .then(|| format!("{} are left out. Run the tool itself to see all.", count(left_out, "lesser finding"))),
    );
    let can_be_waived = all().any(|(_, result)| {
        matches!((&result.name, &result.summary.verdict), (CheckName::PolicySet(_), CheckVerdict::Failed(_)))
    });
    parts.extend(can_be_waived.then(|| format!("A policy's owner can let this plan through with {waive}.")));
    for ((_, name, output), roots) in outputs.iter().take(OUTPUTS) {
        parts.push(format!(
            "{} gave no result for {}:\n\n{}",
            code(name),
            code_list(roots),
            fenced(&truncate_middle(output, OUTPUT_BYTES))
        ));
    }
    if parts.is_empty() { String::new() } else { format!("#### Checks\n\n{}", parts.join("\n\n")) }
}

fn row(name: &CheckName, finding: &Finding, advises: bool, roots: &BTreeSet<&RootId>, code_url: &str) -> String {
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
        None => code_list(roots).replace('|', "¦"),
    };
    let check = if advises { cell(name) } else { format!("**{} blocks**", cell(name)) };
    let about = [Some(&finding.rule), finding.resource.as_ref(), Some(&finding.message)]
        .into_iter()
        .flatten()
        .filter(|text| !text.is_empty());
    format!("\n| {check} | {} | {place} | {} |", finding.severity, about.map(cell).collect::<Vec<_>>().join(" "))
}

pub fn money(cost: &Cost) -> String {
    let currency: String = cost.currency.chars().filter(char::is_ascii_uppercase).take(3).collect();
    format!("{:+.2} {currency}", cost.hundredths as f64 / 100.0)
}

pub fn violation(violation: &GuardViolation) -> String {
    match violation {
        GuardViolation::Destroys(addresses) => format!("it destroys or replaces {}", code_list(addresses)),
        GuardViolation::Changes { found, limit } => {
            format!("it changes {}, and the limit is {limit}", count(*found, "resource"))
        }
        GuardViolation::Costs { found, limit } => {
            format!("it costs {} a month, and the limit is {:.2}", money(found), *limit as f64 / 100.0)
        }
        GuardViolation::Unreadable => "the engine does not tell what it changes".to_owned(),
    }
}

/// `None` for one that refuses, which is an obstacle of its own.
pub fn guard(guard: &TriggeredGuard) -> Option<String> {
    let GuardAction::ExtraApprovals(extra) = guard.action else { return None };
    Some(format!("**A guard asks for {}**: {}.", count(extra, "extra approval"), violation(&guard.violation)))
}
