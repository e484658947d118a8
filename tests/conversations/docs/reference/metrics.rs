//! Turns a scrape of a real server into the page of metrics.

use std::{collections::BTreeSet, fmt::Write};

use regex::Regex;
use rustix::process::Signal;

use crate::support::{APP, World, eventually, root};

/// A scrape leaves out a metric that has no series yet, so this server first does everything that is counted.
fn scrape() -> String {
    let world = World::builder().environments(&["{name: dev, drift: {}}"]).flag("--metrics-port=0").start();
    world.open(root(APP, "v2")).planned();
    world.run_cli(&["drift", "--repo=127.0.0.1/acme/infra", "--environment=dev", "--wait"]);
    world.bot().signal(Signal::HUP);
    eventually("the reload is counted", || world.bot().full_metrics().contains("rules_reloads_total"));
    world.bot().full_metrics()
}

pub fn table() -> String {
    let scrape = scrape();
    let family = Regex::new(r"# HELP (\w+) (.*)\n# TYPE \w+ (\w+)\n((?:[^#].*\n)*)").unwrap();
    let label = Regex::new(r#"(\w+)=""#).unwrap();
    let mut table = "| Name and labels | Type | Meaning |\n|---|---|---|\n".to_owned();
    for (_, [name, help, kind, series]) in family.captures_iter(&scrape).map(|found| found.extract()) {
        let labels = label.captures_iter(series).map(|found| found[1].to_owned());
        let labels = Vec::from_iter(labels.filter(|label| label != "le").collect::<BTreeSet<_>>()).join(",");
        let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
        let suffix = if kind == "counter" { "_total" } else { "" };
        writeln!(table, "| `{name}{suffix}{labels}` | {kind} | {help} |").unwrap();
    }
    table
}
