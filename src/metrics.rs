//! Prometheus metrics. Counters and histograms are this server's own. Gauges are read at each scrape.

use std::{sync::atomic::AtomicU64, time::Duration};

use jiff::Timestamp;
use prometheus_client::{
    encoding::text::encode_registry,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

use crate::domain::{rules::Rules, status::Stage};

type Labels = Vec<(&'static str, String)>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

const SECONDS: [f64; 12] = [0.1, 0.5, 1.0, 5.0, 15.0, 30.0, 60.0, 180.0, 600.0, 1800.0, 3600.0, 14400.0];

pub struct Metrics {
    registry: Registry,
    webhooks: Family<Labels, Counter>,
    runs: Family<Labels, Counter>,
    waits: Histograms,
    durations: Histograms,
}

/// The gauges of one scrape.
pub struct Readings(Registry);

impl Default for Metrics {
    fn default() -> Self {
        let timed = || Histograms::new_with_constructor(|| Histogram::new(SECONDS));
        let (webhooks, runs, waits, durations) = (Family::default(), Family::default(), timed(), timed());
        let mut registry = Registry::with_prefix("plangate");
        registry.register("webhooks", "Webhooks, by the status of their answer", webhooks.clone());
        registry.register("runs", "Plans and applies that have ended, by result", runs.clone());
        registry.register("queue_wait_seconds", "From asking for a run to its turn", waits.clone());
        registry.register("run_duration_seconds", "How long plans and applies take", durations.clone());
        Self { registry, webhooks, runs, waits, durations }
    }
}

impl Metrics {
    pub fn count_webhook(&self, status: u16) {
        self.webhooks.get_or_create(&vec![("status", status.to_string())]).inc();
    }

    pub fn count_wait(&self, rules: &Rules, phase: Stage, since: Timestamp) {
        self.waits.get_or_create(&of_run(rules, phase)).observe(age(since));
    }

    pub fn count_run(&self, rules: &Rules, phase: Stage, result: &str, took: Duration) {
        let labels = of_run(rules, phase);
        self.durations.get_or_create(&labels).observe(took.as_secs_f64());
        self.runs.get_or_create(&[labels, vec![("result", result.to_owned())]].concat()).inc();
    }

    pub fn encode(&self, readings: &Readings) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        [&self.registry, &readings.0].into_iter().try_for_each(|registry| encode_registry(&mut text, registry))?;
        prometheus_client::encoding::text::encode_eof(&mut text).map(|()| text)
    }
}

impl Default for Readings {
    fn default() -> Self {
        Self(Registry::with_prefix("plangate"))
    }
}

impl Readings {
    /// Values with the same labels add up.
    pub fn add(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, f64)>) {
        let gauges = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        values.into_iter().for_each(|(labels, value)| _ = gauges.get_or_create(&labels).inc_by(value));
        self.0.register(name, help, gauges);
    }

    pub fn add_one(&mut self, name: &str, help: &str, value: f64) {
        let gauge = Gauge::<f64, AtomicU64>::default();
        gauge.set(value);
        self.0.register(name, help, gauge);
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
