//! The chart's alert rules, as Prometheus evaluates them.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{helm::ONE_POD, json::select};
use crate::support::{isolated, run};

const PODS: &str = r#"namespace="default", service="plangate-pods""#;
const RELOADS: &str = "plangate_rules_reloads_total";

#[test]
#[ignore = "run scripts/test-chart"]
fn each_alert_fires_for_its_fault_and_none_without() {
    let objects = ONE_POD.render("prometheusRule: {enabled: true}");
    let groups = select(&objects, "*.spec.groups")[0];
    let cases = [
        (None, vec![("plangate_stalls", r#"kind="sync""#, "1x3 0x20"), ("plangate_database_up", "", "1x23")]),
        (Some("PlangateDown"), vec![]),
        (Some("PlangateRefusesWebhooks"), vec![("plangate_webhooks_total", r#"status="503""#, "0+1x23")]),
        (Some("PlangateRefusesWebhooks"), vec![("plangate_database_up", "", "0x23")]),
        (Some("PlangateStalled"), vec![("plangate_stalls", r#"kind="run""#, "1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0")]),
        (Some("PlangateNeedsAPerson"), vec![("plangate_stalls", r#"kind="pause""#, "0x13 1x3")]),
        (
            Some("PlangateRunsNothing"),
            vec![("plangate_queue_depth", r#"phase="plan""#, "2x23"), ("plangate_runs_running", "", "0x23")],
        ),
        (Some("PlangateRulesRefused"), vec![(RELOADS, r#"result="refused""#, "_x10 1x13")]),
        (Some("PlangateRulesRefused"), vec![(RELOADS, r#"result="refused""#, "1x9 2x13")]),
        (None, vec![(RELOADS, r#"result="refused""#, "1x23"), (RELOADS, r#"result="accepted""#, "0+1x23")]),
        (Some("PlangateRateLimitLow"), vec![("plangate_forge_rate_limit_remaining", "", "100x23")]),
    ];
    let test = |(alert, mut series): (Option<&str>, Vec<(&str, &str, &str)>)| {
        series.push(("up", "", if alert == Some("PlangateDown") { "0x23" } else { "1x23" }));
        let input =
            |(name, labels, values)| json!({ "series": format!("{name}{{{PODS}, {labels}}}"), "values": values });
        let firing = alert.map(|name| json!({ "labels": format!("{{alertname=\"{name}\"}}"), "value": 1 }));
        let query = r#"count by (alertname) (ALERTS{alertstate="firing"})"#;
        json!({
            "interval": "1m",
            "input_series": series.into_iter().map(input).collect::<Value>(),
            "promql_expr_test": [{ "expr": query, "eval_time": "15m", "exp_samples": Vec::from_iter(firing) }],
        })
    };
    let dir = TempDir::new().unwrap();
    let tests = json!({ "rule_files": ["rules.json"], "tests": cases.map(test) });
    std::fs::write(dir.path().join("rules.json"), json!({ "groups": groups }).to_string()).unwrap();
    std::fs::write(dir.path().join("tests.json"), tests.to_string()).unwrap();
    run(isolated("promtool", dir.path()).args(["test", "rules", "tests.json"]));
}
