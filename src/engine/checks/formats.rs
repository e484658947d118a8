//! Parsing each tool's output into findings. A parser returns `None` for output that is not clearly a report, and that
//! never counts as a pass.

use serde_json::Value;

use crate::domain::rules::{Cost, Finding, Severity};

pub enum ToolReport {
    Findings(Vec<RawFinding>),
    Cost(Cost),
    /// The report shows that nothing was really checked. The text tells the user why.
    Inconclusive(&'static str),
}

impl ToolReport {
    pub fn has_error(&self) -> bool {
        matches!(self, Self::Findings(found) if found.iter().any(|found| found.finding.severity == Severity::Error))
    }
}

pub struct RawFinding {
    pub finding: Finding,
    /// The path as the tool has printed it: absolute, or relative to the root.
    pub file: Option<String>,
}

impl RawFinding {
    fn new(severity: Severity, rule: &Value, message: &Value) -> Self {
        Self { finding: Finding::new(severity, text(rule), text(message)), file: None }
    }

    fn at(mut self, file: &Value, line: &Value) -> Self {
        self.finding.line = line.as_u64().and_then(|line| line.try_into().ok()).filter(|line| *line > 0);
        Self { file: file.as_str().map(str::to_owned), ..self }
    }

    fn on(mut self, resource: &Value) -> Self {
        self.finding.resource = resource.as_str().map(str::to_owned);
        self
    }

    /// Makes the file's path absolute, for a tool that has run in `dir`.
    pub fn with_absolute_path(self, dir: &std::path::Path) -> Self {
        Self { file: self.file.map(|file| dir.join(file).display().to_string()), ..self }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Skips the warnings about their own settings that the engines print before the JSON. Unlike `printed_json`, this
/// accepts an array, and refuses any text after the JSON.
fn json(output: &str) -> Option<Value> {
    let start = output
        .split_inclusive('\n')
        .take_while(|line| !line.trim_start_matches('\u{feff}').starts_with(['{', '[']))
        .map(str::len)
        .sum();
    serde_json::from_str(output.get(start..)?.trim_start_matches('\u{feff}')).ok()
}

/// An unknown severity counts as an error.
fn severity(word: &Value) -> Severity {
    match text(word).to_lowercase().as_str() {
        "none" | "note" | "notice" | "info" | "low" => Severity::Note,
        "warning" | "medium" => Severity::Warning,
        _ => Severity::Error,
    }
}

pub fn fmt(output: &str) -> Option<ToolReport> {
    let is_a_file = |line: &&str| [".tf", ".tofu", ".tfvars", ".hcl"].iter().any(|end| line.ends_with(end));
    let finding = Finding::new(Severity::Warning, "", "It is not formatted: run tofu fmt or terraform fmt.");
    let unformatted = output
        .lines()
        .filter(is_a_file)
        .map(|file| RawFinding { finding: finding.clone(), file: Some(file.to_owned()) });
    Some(ToolReport::Findings(unformatted.collect()))
}

fn diagnostic(found: &Value) -> RawFinding {
    let raw = RawFinding::new(severity(&found["severity"]), &found["summary"], &found["detail"]);
    raw.at(&found["range"]["filename"], &found["range"]["start"]["line"]).on(&found["address"])
}

pub fn validate(output: &str) -> Option<ToolReport> {
    let report = json(output).filter(|report| report["valid"].is_boolean())?;
    Some(ToolReport::Findings(items(&report["diagnostics"]).map(diagnostic).collect()))
}

pub fn test(output: &str) -> Option<ToolReport> {
    let events: Vec<Value> = output.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let found: Vec<_> = events
        .iter()
        .filter(|event| event["type"] == "diagnostic")
        .map(|event| diagnostic(&event["diagnostic"]))
        .collect();
    let summary =
        events.iter().find(|event| event["type"] == "test_summary").map(|event| text(&event["test_summary"]["status"]));
    let report = ToolReport::Findings(found);
    (report.has_error() || summary.is_some_and(|status| !matches!(status, "fail" | "error"))).then_some(report)
}

pub fn tflint(output: &str) -> Option<ToolReport> {
    let report =
        json(output).filter(|report| report["issues"].is_array() && items(&report["errors"]).next().is_none())?;
    let issue = |issue: &Value| {
        let raw = RawFinding::new(severity(&issue["rule"]["severity"]), &issue["rule"]["name"], &issue["message"]);
        raw.at(&issue["range"]["filename"], &issue["range"]["start"]["line"])
    };
    Some(ToolReport::Findings(items(&report["issues"]).map(issue).collect()))
}

pub fn trivy(output: &str) -> Option<ToolReport> {
    let report = json(output).filter(|report| report["SchemaVersion"] == 2)?;
    let of_file = |result: &Value| {
        let failures = items(&result["Misconfigurations"]).filter(|found| found["Status"] != "PASS");
        let finding = |found: &Value| {
            let raw = RawFinding::new(severity(&found["Severity"]), &found["ID"], &found["Message"]);
            raw.at(&result["Target"], &found["CauseMetadata"]["StartLine"]).on(&found["CauseMetadata"]["Resource"])
        };
        failures.map(finding).collect::<Vec<_>>()
    };
    Some(ToolReport::Findings(items(&report["Results"]).flat_map(of_file).collect()))
}

/// checkov prints one report, a list of reports, or only the summary if it has found no resource.
pub fn checkov(output: &str) -> Option<ToolReport> {
    let printed = json(output)?;
    let mut found = Vec::new();
    for report in printed.as_array().map_or(std::slice::from_ref(&printed), Vec::as_slice) {
        if report.get("summary").unwrap_or(report)["parsing_errors"].as_u64()? > 0 {
            return Some(ToolReport::Inconclusive(
                "checkov cannot parse some of the files, and would skip them. Run it in the root's directory to see which.",
            ));
        }
        found.extend(items(&report["results"]["failed_checks"]).map(|failure| {
            let raw = RawFinding::new(severity(&failure["severity"]), &failure["check_id"], &failure["check_name"]);
            raw.at(&failure["file_abs_path"], &failure["file_line_range"][0]).on(&failure["resource"])
        }));
    }
    Some(ToolReport::Findings(found))
}

/// Only the exit `code` reveals `--fail-on-warn`: with that flag, conftest exits with 1 for a warning and 2 for a
/// failure.
pub fn conftest(output: &str, code: Option<i32>) -> Option<ToolReport> {
    let report = json(output).filter(Value::is_array)?;
    let has_failures = items(&report).any(|namespace| items(&namespace["failures"]).next().is_some());
    let fails_on_warnings = code != Some(0) && (code == Some(2) || !has_failures);
    let warning = if fails_on_warnings { Severity::Error } else { Severity::Warning };
    let of_kind = |kind, severity| {
        items(&report).flat_map(move |namespace| {
            let finding = move |found: &Value| {
                RawFinding::new(severity, &namespace["namespace"], &found["msg"]).on(&found["metadata"]["resource"])
            };
            items(&namespace[kind]).map(finding)
        })
    };
    let found: Vec<_> = of_kind("failures", Severity::Error).chain(of_kind("warnings", warning)).collect();
    let has_judged =
        |namespace: &Value| namespace["successes"].as_u64() > Some(0) || namespace["exceptions"].is_array();
    if found.is_empty() && !items(&report).any(has_judged) {
        return Some(ToolReport::Inconclusive(
            "No rule was evaluated. Put the rules in `package main`, or give conftest --all-namespaces.",
        ));
    }
    Some(ToolReport::Findings(found))
}

pub fn infracost(output: &str) -> Option<ToolReport> {
    let report = json(output)?;
    let has_failed = |project: &Value| items(&project["metadata"]["errors"]).next().is_some();
    let amount = text(&report["diffTotalMonthlyCost"])
        .parse::<f64>()
        .ok()
        .filter(|amount| amount.is_finite() && !items(&report["projects"]).any(has_failed))?;
    Some(ToolReport::Cost(Cost {
        hundredths: (amount * 100.0).round() as i64,
        currency: report["currency"].as_str().unwrap_or("USD").to_owned(),
    }))
}

pub fn sarif(output: &str) -> Option<ToolReport> {
    let report = json(output).filter(|report| items(&report["runs"]).next().is_some())?;
    let mut found = Vec::new();
    for run in items(&report["runs"]) {
        // The SARIF standard says that a run without a list of results has not finished.
        let results = run["results"].as_array()?;
        if !items(&run["invocations"]).all(has_succeeded) {
            return None;
        }
        let failures = results.iter().filter(|result| matches!(result["kind"].as_str(), None | Some("fail")));
        found.extend(failures.map(|result| sarif_result(run, result)));
    }
    Some(ToolReport::Findings(found))
}

/// The SARIF standard says that a notification of the level `error` means that the analysis is incomplete.
fn has_succeeded(invocation: &Value) -> bool {
    let lists = ["toolExecutionNotifications", "toolConfigurationNotifications"];
    let mut notifications = lists.into_iter().flat_map(|list| items(&invocation[list]));
    invocation["executionSuccessful"] != false && notifications.all(|notification| notification["level"] != "error")
}

fn sarif_result(run: &Value, result: &Value) -> RawFinding {
    let rule = items(&run["tool"]["driver"]["rules"]).find(|rule| rule["id"] == result["ruleId"]);
    let level = result.get("level").or(rule.and_then(|rule| rule["defaultConfiguration"].get("level")));
    let location = &result["locations"][0];
    let uri = &location["physicalLocation"]["artifactLocation"]["uri"];
    let file = uri.as_str().map(|uri| {
        percent_encoding::percent_decode_str(uri.trim_start_matches("file://")).decode_utf8_lossy().into_owned()
    });
    RawFinding::new(level.map_or(Severity::Warning, severity), &result["ruleId"], &result["message"]["text"])
        .at(&file.into(), &location["physicalLocation"]["region"]["startLine"])
        .on(&location["logicalLocations"][0]["fullyQualifiedName"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_that_is_not_a_report_never_passes() {
        let parsers: [fn(&str) -> Option<ToolReport>; 8] =
            [validate, test, tflint, trivy, checkov, |output| conftest(output, Some(0)), infracost, sarif];
        for (index, parse) in parsers.into_iter().enumerate() {
            for output in ["", "All good!", "{}", "null", "{\"runs\": [{}]}", "{\"issues\": ["] {
                assert!(parse(output).is_none(), "parser {index} takes {output:?}");
            }
        }
        assert!(matches!(
            conftest(r#"[{"namespace": "main", "successes": 0}]"#, Some(0)),
            Some(ToolReport::Inconclusive(_))
        ));
        let cut_short =
            r#"{"runs": [{"results": [], "invocations": [{"toolExecutionNotifications": [{"level": "error"}]}]}]}"#;
        assert!(sarif(cut_short).is_none());
    }

    #[test]
    fn a_warning_is_a_failure_if_conftest_exits_for_it() {
        let warned = r#"[{"warnings": [{}]}]"#;
        let both = r#"[{"failures": [{}], "warnings": [{}]}]"#;
        for (output, code, expected) in [
            (warned, 0, Severity::Warning),
            (warned, 1, Severity::Error),
            (both, 1, Severity::Warning),
            (both, 2, Severity::Error),
        ] {
            let Some(ToolReport::Findings(found)) = conftest(output, Some(code)) else {
                panic!("{output} is not read")
            };
            assert_eq!(found.last().unwrap().finding.severity, expected, "{output} with {code}");
        }
    }
}
