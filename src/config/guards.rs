//! An environment's `guards`.

use std::num::NonZeroUsize;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::quotable::Quotable;
use crate::domain::rules::{Guard, GuardAction, GuardLimit};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GuardEntry {
    /// Addresses that may not be destroyed or replaced, where `*` matches anything.
    destroy: Option<Vec<String>>,
    /// The most resources that it may change.
    max_changes: Option<Quotable<usize>>,
    /// The most that it may add to Infracost's monthly estimate.
    max_monthly_cost: Option<Quotable<f64>>,
    /// The extra approvals that let a plan pass. Default: it is refused.
    extra_approvals: Option<Quotable<NonZeroUsize>>,
}

impl GuardEntry {
    pub fn resolve(&self) -> Result<Guard, String> {
        let limit = match (
            self.destroy.as_deref(),
            self.max_changes.map(Quotable::get),
            self.max_monthly_cost.map(Quotable::get),
        ) {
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
            action: self
                .extra_approvals
                .map(Quotable::get)
                .map_or(GuardAction::Refuse, |count| GuardAction::ExtraApprovals(count.get())),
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
