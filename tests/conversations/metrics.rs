//! What Prometheus is told.

use crate::support::{APP, DATA, Fault, World, eventually, failure_in, root};

fn value(world: &World, series: &str) -> Option<f64> {
    let scraped = world.get_from_bot("/metrics").body;
    scraped
        .lines()
        .find_map(|line| line.strip_prefix("plangate_")?.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

#[test]
fn it_counts_runs_and_shows_what_waits() {
    let world = World::start();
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
        (r#"webhooks_total{status="200"}"#, 4.0),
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
