//! Prometheus metrics. Counters and histograms are this server's own. Gauges are read at each scrape.

use std::{sync::atomic::AtomicU64, time::Duration};

use jiff::Timestamp;
use prometheus_client::{
    encoding::text::encode_registry,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

use crate::domain::{base::Stage, rules::Rules};

type Labels = Vec<(&'static str, String)>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

const BUCKET_SECONDS: [f64; 12] = [0.1, 0.5, 1.0, 5.0, 15.0, 30.0, 60.0, 180.0, 600.0, 1800.0, 3600.0, 14400.0];

/// Which labels a scrape gets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Detail {
    /// Sums over all environments and forges, for the port that anyone can reach.
    Totals,
    Full,
}

pub struct Metrics {
    totals: Counters,
    full: Counters,
}

struct Counters {
    detail: Detail,
    registry: Registry,
    webhooks: Family<Labels, Counter>,
    runs: Family<Labels, Counter>,
    reloads: Family<Labels, Counter>,
    waits: Histograms,
    durations: Histograms,
}

/// The gauges of one scrape.
pub struct Gauges {
    detail: Detail,
    registry: Registry,
}

impl Detail {
    /// Totals keep only the labels whose values are plangate's own words, so a new label is private by default.
    fn select(self, mut labels: Labels) -> Labels {
        labels.retain(|(name, _)| self == Self::Full || ["kind", "phase", "result", "status"].contains(name));
        labels
    }
}

impl Counters {
    fn new(detail: Detail) -> Self {
        let timed = || Histograms::new_with_constructor(|| Histogram::new(BUCKET_SECONDS));
        let webhooks = Family::default();
        let runs = Family::default();
        let reloads = Family::default();
        let waits = timed();
        let durations = timed();
        let mut registry = Registry::with_prefix("plangate");
        registry.register(
            "webhooks",
            "Webhooks that this server got, by the HTTP status of its answer",
            webhooks.clone(),
        );
        registry.register(
            "runs",
            "Runs that ended on this server: succeeded, failed, interrupted, stale or locked",
            runs.clone(),
        );
        registry.register(
            "rules_reloads",
            "Times that this server read repos.yaml again: accepted or refused",
            reloads.clone(),
        );
        registry.register("queue_wait_seconds", "How long runs waited before this server started them", waits.clone());
        registry.register("run_duration_seconds", "How long runs took on this server", durations.clone());
        Self { detail, registry, webhooks, runs, reloads, waits, durations }
    }
}

impl Default for Metrics {
    fn default() -> Self {
        Self { totals: Counters::new(Detail::Totals), full: Counters::new(Detail::Full) }
    }
}

impl Metrics {
    pub fn count_webhook(&self, status: u16) {
        for counters in [&self.totals, &self.full] {
            counters.webhooks.get_or_create(&vec![("status", status.to_string())]).inc();
        }
    }

    pub fn count_reload(&self, is_accepted: bool) {
        let result = if is_accepted { "accepted" } else { "refused" };
        for counters in [&self.totals, &self.full] {
            counters.reloads.get_or_create(&vec![("result", result.to_owned())]).inc();
        }
    }

    pub fn count_wait(&self, rules: &Rules, stage: Stage, since: Timestamp) {
        for counters in [&self.totals, &self.full] {
            counters
                .waits
                .get_or_create(&counters.detail.select(run_labels(rules, stage)))
                .observe(seconds_since(since));
        }
    }

    pub fn count_run(&self, rules: &Rules, stage: Stage, result: &str, took: Duration) {
        for counters in [&self.totals, &self.full] {
            let labels = counters.detail.select(run_labels(rules, stage));
            counters.durations.get_or_create(&labels).observe(took.as_secs_f64());
            counters.runs.get_or_create(&[labels, vec![("result", result.to_owned())]].concat()).inc();
        }
    }

    /// Writes the counters, in the same detail as `gauges`, and then the gauges.
    pub fn encode(&self, gauges: &Gauges) -> Result<String, std::fmt::Error> {
        let counters = match gauges.detail {
            Detail::Totals => &self.totals,
            Detail::Full => &self.full,
        };
        let mut text = String::new();
        encode_registry(&mut text, &counters.registry)?;
        encode_registry(&mut text, &gauges.registry)?;
        prometheus_client::encoding::text::encode_eof(&mut text).map(|()| text)
    }
}

impl Gauges {
    pub fn new(detail: Detail) -> Self {
        Self { detail, registry: Registry::with_prefix("plangate") }
    }

    /// Adds a gauge in which values with the same labels are summed.
    pub fn add(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, f64)>) {
        self.combine(name, help, values, |one, other| one + other);
    }

    /// Adds a gauge that keeps the lowest of the values with the same labels.
    pub fn add_lowest(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, f64)>) {
        self.combine(name, help, values, f64::min);
    }

    pub fn add_one(&mut self, name: &str, help: &str, value: f64) {
        let gauge = Gauge::<f64, AtomicU64>::default();
        gauge.set(value);
        self.registry.register(name, help, gauge);
    }

    fn combine(
        &mut self,
        name: &str,
        help: &str,
        values: impl IntoIterator<Item = (Labels, f64)>,
        merge: fn(f64, f64) -> f64,
    ) {
        let gauges = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (labels, value) in values {
            let labels = self.detail.select(labels);
            let earlier = gauges.get(&labels).map(|gauge| gauge.get());
            gauges.get_or_create(&labels).set(earlier.map_or(value, |earlier| merge(earlier, value)));
        }
        self.registry.register(name, help, gauges);
    }
}

/// Replaces quotes and backslashes, because a folder can name an environment and the library does not escape labels.
pub fn environment_labels(name: &str) -> Labels {
    vec![("environment", name.replace(['"', '\\'], "_"))]
}

pub fn stage_labels(environment: &str, stage: Stage) -> Labels {
    [environment_labels(environment), vec![("phase", stage.to_string())]].concat()
}

pub fn run_labels(rules: &Rules, stage: Stage) -> Labels {
    stage_labels(rules.environment().map_or("", |name| name.as_str()), stage)
}

pub fn seconds_since(since: Timestamp) -> f64 {
    Timestamp::now().duration_since(since).as_secs_f64().max(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_add_up_the_environments_and_take_the_lowest_rate_limit() {
        let mut gauges = Gauges::new(Detail::Totals);
        gauges.add("depth", "", [(stage_labels("dev", Stage::Plan), 1.0), (stage_labels("prod", Stage::Plan), 2.0)]);
        gauges.add_lowest(
            "left",
            "",
            [("a", 5.0), ("b", 9.0)].map(|(host, left)| (vec![("forge", host.into())], left)),
        );
        let text = Metrics::default().encode(&gauges).unwrap();
        let series: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
        assert_eq!(series, [r#"plangate_depth{phase="plan"} 3.0"#, "plangate_left 5.0"]);
    }
}
