//! The Prometheus metrics.

use crate::support::{APP, DATA, Fault, World, eventually, failure_in, root};

fn value(world: &World, series: &str) -> Option<f64> {
    let scraped = world.bot().full_metrics();
    scraped
        .lines()
        .find_map(|line| line.strip_prefix("plangate_")?.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

#[test]
fn the_metrics_count_runs_and_show_what_waits() {
    let world = World::builder().flag("--metrics-port=0").start();
    let (first, second) =
        (world.open_approved(root(APP, "v2")), world.open_approved(root(DATA, "v2").and(failure_in(DATA))));
    let running = world.begin_apply(&first);
    second.comment("author", "/apply");
    second.wait_for_progress("behind #1");
    for (series, expected) in [
        (r#"queue_depth{environment="dev",phase="apply"}"#, 1.0),
        (r#"runs_running{environment="dev",phase="apply"}"#, 1.0),
        (r#"run_duration_seconds_count{environment="dev",phase="plan"}"#, 2.0),
        (r#"queue_wait_seconds_count{environment="dev",phase="apply"}"#, 1.0),
        (r#"webhooks_total{status="200"}"#, 8.0),
        (r#"forge_rate_limit_remaining{forge="127.0.0.1"}"#, 4321.0),
    ] {
        assert_eq!(value(&world, series), Some(expected), "{series}");
    }

    world.forge.inject(Fault::Outage);
    first.comment("author", "/queue");
    drop(running);
    eventually("both lag", || {
        ["inbox_lag_seconds", "outbox_lag_seconds"].iter().all(|lag| value(&world, lag) > Some(0.0))
    });
    world.forge.recover();
    _ = (first.reply(), first.reply(), second.reply());
    assert_eq!(value(&world, r#"runs_total{environment="dev",phase="apply",result="failed"}"#), Some(1.0));
    eventually("nothing lags", || {
        ["inbox_depth", "outbox_depth"].iter().all(|depth| value(&world, depth) == Some(0.0))
    });
}

#[test]
fn without_a_credential_no_route_names_an_environment_a_repository_or_a_forge() {
    let builder = World::builder().environments(&["{name: takeover, dirs: [live/dev/**]}"]);
    let world = builder.flag("--metrics-port=0").flag("--api-secret=s").start();
    let pr = world.open_approved(root(APP, "v2").and(root("live/layoffs/app", "v1")));
    let running = world.begin_apply(&pr);
    let full = world.bot().full_metrics();
    assert!(["takeover", "layoffs", "127.0.0.1"].iter().all(|name| full.contains(name)), "{full}");

    let pages = ["/", "/audit", "/audit/export", "/pulls/127.0.0.1/acme/infra/1"].map(str::to_owned);
    let pages = pages.into_iter().chain((1..20).flat_map(|id| [format!("/runs/{id}"), format!("/runs/{id}/log")]));
    let others = ["/metrics", "/status", "/healthz", "/readyz", "/api/locks", "/api/drift/status", "/auth/callback"];
    for route in pages.flat_map(|page| [format!("{page}?t=guess"), page]).chain(others.map(str::to_owned)) {
        let answer = world.get_from_bot(&route).body;
        for private in ["takeover", "layoffs", "acme", "127.0.0.1", "author"] {
            assert!(!answer.contains(private), "{route} tells of {private}: {answer}");
        }
    }
    let totals = world.get_from_bot("/metrics").body;
    for series in [r#"runs_total{phase="plan",result="succeeded"} 2"#, "forge_rate_limit_remaining 4321", "pauses 0"] {
        assert!(totals.contains(&format!("\nplangate_{series}")), "{series} is not in {totals}");
    }
    drop(running);
    pr.reply();
}
