//! A repository's webhooks, which only its admins may list.

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Hook {
    active: bool,
    events: Vec<String>,
    config: HookConfig,
}

#[derive(Deserialize)]
struct HookConfig {
    #[serde(default)]
    url: String,
}

/// The `wanted` events that no active webhook sends to `url`. `None` if there is no webhook to `url`, as when the
/// organization has it.
pub fn missing_events(hooks: &[Hook], url: &str, wanted: &[&'static str]) -> Option<Vec<&'static str>> {
    let ours: Vec<_> = hooks.iter().filter(|hook| hook.config.url.trim_end_matches('/') == url).collect();
    let sent: Vec<_> = ours.iter().filter(|hook| hook.active).flat_map(|hook| &hook.events).collect();
    let is_missing = |event: &&str| !sent.iter().any(|sent| sent == event || *sent == "*");
    (!ours.is_empty()).then(|| wanted.iter().copied().filter(is_missing).collect())
}
