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

const SECONDS: [f64; 12] = [0.1, 0.5, 1.0, 5.0, 15.0, 30.0, 60.0, 180.0, 600.0, 1800.0, 3600.0, 14400.0];

/// How much a scrape is told.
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
    waits: Histograms,
    durations: Histograms,
}

/// The gauges of one scrape.
pub struct Readings {
    detail: Detail,
    registry: Registry,
}

impl Detail {
    /// Totals keep only the labels whose values are plangate's own words, so a new label is private by default.
    fn select(self, mut labels: Labels) -> Labels {
        labels.retain(|(name, _)| self == Self::Full || ["phase", "result", "status"].contains(name));
        labels
    }
}

impl Counters {
    fn new(detail: Detail) -> Self {
        let timed = || Histograms::new_with_constructor(|| Histogram::new(SECONDS));
        let (webhooks, runs, waits, durations) = (Family::default(), Family::default(), timed(), timed());
        let mut registry = Registry::with_prefix("plangate");
        registry.register("webhooks", "Webhooks, by the status of their answer", webhooks.clone());
        registry.register("runs", "Plans and applies that have ended, by result", runs.clone());
        registry.register("queue_wait_seconds", "From asking for a run to its turn", waits.clone());
        registry.register("run_duration_seconds", "How long plans and applies take", durations.clone());
        Self { detail, registry, webhooks, runs, waits, durations }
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

    pub fn count_wait(&self, rules: &Rules, phase: Stage, since: Timestamp) {
        for counters in [&self.totals, &self.full] {
            counters.waits.get_or_create(&counters.detail.select(of_run(rules, phase))).observe(age(since));
        }
    }

    pub fn count_run(&self, rules: &Rules, phase: Stage, result: &str, took: Duration) {
        for counters in [&self.totals, &self.full] {
            let labels = counters.detail.select(of_run(rules, phase));
            counters.durations.get_or_create(&labels).observe(took.as_secs_f64());
            counters.runs.get_or_create(&[labels, vec![("result", result.to_owned())]].concat()).inc();
        }
    }

    /// The counters come in the detail that `readings` has.
    pub fn encode(&self, readings: &Readings) -> Result<String, std::fmt::Error> {
        let counters = match readings.detail {
            Detail::Totals => &self.totals,
            Detail::Full => &self.full,
        };
        let mut text = String::new();
        encode_registry(&mut text, &counters.registry)?;
        encode_registry(&mut text, &readings.registry)?;
        prometheus_client::encoding::text::encode_eof(&mut text).map(|()| text)
    }
}

impl Readings {
    pub fn new(detail: Detail) -> Self {
        Self { detail, registry: Registry::with_prefix("plangate") }
    }

    /// Values with the same labels add up.
    pub fn add(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, f64)>) {
        self.combine(name, help, values, |one, other| one + other);
    }

    /// Of values with the same labels, the lowest counts.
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

/// A folder can name an environment, and the library writes a label's value as it is.
pub fn of_environment(name: &str) -> Labels {
    vec![("environment", name.replace(['"', '\\'], "_"))]
}

pub fn of_phase(environment: &str, phase: Stage) -> Labels {
    [of_environment(environment), vec![("phase", phase.to_string())]].concat()
}

pub fn of_run(rules: &Rules, phase: Stage) -> Labels {
    of_phase(rules.environment().map_or("", |name| name.as_str()), phase)
}

pub fn age(since: Timestamp) -> f64 {
    Timestamp::now().duration_since(since).as_secs_f64().max(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_add_up_the_environments_and_take_the_lowest_rate_limit() {
        let mut readings = Readings::new(Detail::Totals);
        readings.add("depth", "", [(of_phase("dev", Stage::Plan), 1.0), (of_phase("prod", Stage::Plan), 2.0)]);
        readings.add_lowest(
            "left",
            "",
            [("a", 5.0), ("b", 9.0)].map(|(host, left)| (vec![("forge", host.into())], left)),
        );
        let text = Metrics::default().encode(&readings).unwrap();
        let series: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
        assert_eq!(series, [r#"plangate_depth{phase="plan"} 3.0"#, "plangate_left 5.0"]);
    }
}
