//! The rules on who has asked for an apply, and when: emergencies, and requests that have waited.

use super::Gate;
use crate::domain::{
    base::Login,
    command::{ApplyMode, Permission},
    pull::Access,
    records::{Obstacle, RootEntry, Run},
    rules::{ApplyTrigger, Rules},
};

impl<'a> Gate<'a> {
    pub fn in_emergency(self, by: &'a Login) -> Self {
        Self { emergency_by: Some(by), ..self }
    }

    pub fn for_run(self, run: &'a Run) -> Self {
        Self { emergency_by: run.request.by.as_ref().filter(|_| run.is_emergency()), run: Some(run), ..self }
    }

    pub fn is_in_emergency(&self) -> bool {
        self.emergency_by.is_some()
    }

    pub(super) fn emergency_obstacle(&self, rules: &Rules) -> Option<Obstacle> {
        let by = self.emergency_by?;
        match rules.emergency() {
            Some(settings) if self.review_facts.is_listed_in(by, &settings.by) => None,
            Some(settings) => Some(Obstacle::NotForEmergencies(settings.by.clone())),
            None => Some(Obstacle::NoEmergencies),
        }
    }

    pub(super) fn trigger_obstacle(&self, entry: &RootEntry) -> Option<Obstacle> {
        let is_by_the_merge = entry.standing_request().is_some_and(|request| request.by.is_none());
        (is_by_the_merge && self.rules(entry).trigger() != ApplyTrigger::OnMerge).then_some(Obstacle::NoLongerOnMerge)
    }

    /// An emergency and a standing request hold only for some time, and only while their author may still ask.
    pub(super) fn queued_request_obstacle(&self, entry: &RootEntry) -> Option<Obstacle> {
        let standing =
            entry.standing_request().filter(|_| self.run.is_some_and(|run| run.request.mode == ApplyMode::WhenReady));
        let by = match self.run {
            Some(run) if run.has_lapsed(self.now) => return Some(Obstacle::EmergencyLapsed),
            Some(_) if standing.is_some_and(|request| request.has_expired(entry.plan(), self.now)) => {
                return Some(Obstacle::RequestExpired);
            }
            Some(run) if run.request.by.is_none() => return self.trigger_obstacle(entry),
            Some(run) if !run.request.mode.is_once() => run.request.by.as_ref()?,
            _ => return None,
        };
        let may_ask = self.review_facts.access.get(by) == Some(&Access::Write)
            || self.config.commands.allows_bot(by, Some(Permission::Apply));
        (!may_ask).then(|| Obstacle::RequesterLacksAccess(by.clone()))
    }
}
