//! An environment's `guards`.

use std::num::NonZeroUsize;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::rules::{Guard, GuardAction, GuardLimit};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GuardEntry {
    /// Addresses that may not be destroyed or replaced, where * matches anything.
    destroy: Option<Vec<String>>,
    max_changes: Option<usize>,
    /// The amount by which one plan may raise the monthly cost, as Infracost estimates it.
    max_monthly_cost: Option<f64>,
    /// The extra approvals that a plan needs if it exceeds the limit. Without this key, the apply is refused.
    extra_approvals: Option<NonZeroUsize>,
}

impl GuardEntry {
    pub fn resolve(&self) -> Result<Guard, String> {
        let limit = match (self.destroy.as_deref(), self.max_changes, self.max_monthly_cost) {
            (Some(patterns @ [_, ..]), None, None) => GuardLimit::Destroying(any_of(patterns)?),
            (None, Some(count), None) => GuardLimit::Changes(count),
            (None, None, Some(amount)) if amount.is_finite() => {
                GuardLimit::MonthlyCost((amount * 100.0).round() as i64)
            }
            _ => {
                return Err("a guard takes one of destroy, max_changes and max_monthly_cost: give each a `-` of its \
                            own"
                .to_owned());
            }
        };
        Ok(Guard {
            limit,
            action: self.extra_approvals.map_or(GuardAction::Refuse, |count| GuardAction::ExtraApprovals(count.get())),
        })
    }
}

/// A regex for the address `patterns`. An address also matches its instances, and a module or a resource type matches
/// everything in it.
fn any_of(patterns: &[String]) -> Result<Regex, String> {
    if let Some(invalid) = patterns
        .iter()
        .find(|text| text.starts_with('/') || text.trim().is_empty() || (text.contains(',') && !text.contains('"')))
    {
        return Err(format!("{invalid:?} would match nothing: give each address by itself, with * for anything"));
    }
    let one = |pattern: &String| pattern.trim().split('*').map(regex::escape).collect::<Vec<_>>().join(".*");
    Regex::new(&format!(r"^(?:{})(?:$|[.\[])", patterns.iter().map(one).collect::<Vec<_>>().join("|")))
        .map_err(|error| error.to_string())
}
