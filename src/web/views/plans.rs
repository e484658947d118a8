//! The plans of a pull request by resource, with their search and filters.

use std::collections::BTreeSet;

use serde::Deserialize;
use strum::VariantArray;

use super::{Markup, SearchWords, highlight, pull::entries_by_urgency, query_string, status};
use crate::{
    domain::{
        base::{Digest, PlanId},
        records::{RootEntry, RootStatus, SubjectState},
        terraform::{Action, BlockKind, Outline},
    },
    render::{Links, count},
    web::error::{PageError, parameter},
};

const RESOURCES_PER_PAGE: usize = 500;
const MAX_UNFOLDED: usize = 10;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PlanQuery {
    pub(super) q: String,
    action: String,
    pub(super) root: String,
    from: String,
}

/// What a block of a plan is labelled as. The most dangerous comes first, and each is a class in the style sheet.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Label {
    Destroy,
    Replace,
    Add,
    Change,
    Import,
    Move,
    Forget,
    Invoke,
    Read,
    Outputs,
    Drift,
    Messages,
}

pub struct PlanList {
    pub(super) query: PlanQuery,
    words: SearchWords,
    pub(super) action: Option<Label>,
    /// How many matches to skip, for paging.
    from: usize,
    page_url: String,
    token: String,
    /// This changes with the plans, so that they need not be read for every update of the page.
    pub version: String,
    pub(super) plans: Vec<ListedPlan>,
    matches: usize,
    /// How many of the matches are resources, and not outputs or messages.
    resources: usize,
    matching_roots: usize,
    pub(super) has_any_plan: bool,
}

pub(super) struct ListedPlan {
    pub root: String,
    /// What has become of the plan, unless it still waits for its apply.
    pub outcome: Option<String>,
    pub resources: Vec<Resource>,
}

pub(super) struct Resource {
    pub label: Label,
    pub address: String,
    pub text: Markup,
}

impl PlanList {
    pub fn new(query: PlanQuery, subject: &SubjectState, links: &Links) -> Result<Self, PageError> {
        let plans = subject
            .entries
            .values()
            .map(|entry| format!("{} {:?} {:?}", entry.root.id, entry.latest_plan(), outcome(entry)));
        Ok(Self {
            words: SearchWords::new(&query.q),
            action: parameter("action", &query.action, "one of the actions in the filter's list")?,
            from: parameter("from", &query.from, "a number")?.unwrap_or_default(),
            page_url: Links { base: links.base.clone(), subject_id: links.subject_id.clone(), token: None }
                .subject_url(),
            token: links.token.clone().unwrap_or_default(),
            version: Digest::of(plans).as_str().to_owned(),
            has_any_plan: subject.entries.values().any(|entry| entry.latest_plan().is_some()),
            plans: Vec::new(),
            matches: 0,
            resources: 0,
            matching_roots: 0,
            query,
        })
    }

    /// The plans to pass to [`Self::add`], in their order.
    pub fn wanted<'s>(&self, subject: &'s SubjectState) -> Vec<(&'s RootEntry, PlanId)> {
        let is_asked = |entry: &&RootEntry| self.query.root.is_empty() || self.query.root == entry.root.id.to_string();
        entries_by_urgency(subject)
            .into_iter()
            .filter(is_asked)
            .filter_map(|entry| Some((entry, entry.latest_plan()?)))
            .collect()
    }

    pub fn add(&mut self, entry: &RootEntry, outline: &Outline) {
        let root = entry.root.id.to_string();
        let mut blocks: Vec<_> =
            outline.blocks.iter().filter_map(|block| Some((Label::of(block.kind)?, block))).collect();
        blocks.retain(|(label, block)| {
            self.action.is_none_or(|action| action.includes(*label)) && self.words.are_all_in(&[&root, &block.text])
        });
        blocks.sort_by_key(|(label, _)| *label);
        let (skipped, room) = (
            self.from.saturating_sub(self.matches),
            self.from.saturating_add(RESOURCES_PER_PAGE).saturating_sub(self.matches),
        );
        let resources: Vec<_> = (blocks.iter().take(room).skip(skipped))
            .map(|(label, block)| Resource {
                label: *label,
                address: block.address.clone(),
                text: highlight(&block.text),
            })
            .collect();
        self.matches += blocks.len();
        self.resources += blocks
            .iter()
            .map(|(_, block)| &block.address)
            .filter(|address| !address.is_empty())
            .collect::<BTreeSet<_>>()
            .len();
        self.matching_roots += usize::from(!blocks.is_empty());
        if !resources.is_empty() {
            self.plans.push(ListedPlan { root, outcome: outcome(entry), resources });
        }
    }

    pub(super) fn summary(&self) -> String {
        let is_filtered = self.action.is_some() || !self.query.q.trim().is_empty() || !self.query.root.is_empty();
        let roots = count(self.matching_roots, "root");
        match (self.matches, self.resources, is_filtered) {
            (0, _, true) => "No resource matches.".to_owned(),
            (0, _, false) => "There are no changes to show.".to_owned(),
            (_, 0, _) => format!("Only outputs and messages, in {roots}."),
            (_, 1, true) => format!("1 resource matches, in {roots}."),
            (_, resources, true) => format!("{resources} resources match, in {roots}."),
            (_, resources, false) => format!("{} in {roots}.", count(resources, "resource")),
        }
    }

    pub(super) fn is_unfolded(&self, resource: &Resource) -> bool {
        Label::Destroy.includes(resource.label) || self.matches <= MAX_UNFOLDED
    }

    pub(super) fn url_of_root(&self, root: &str) -> String {
        format!("{}{}#plans", self.page_url, query_string(&[("t", &self.token), ("root", root)]))
    }

    pub(super) fn next_page(&self) -> Option<String> {
        let (PlanQuery { q, action, root, .. }, next) = (&self.query, self.from.saturating_add(RESOURCES_PER_PAGE));
        let query = query_string(&[
            ("t", &self.token),
            ("q", q),
            ("action", action),
            ("root", root),
            ("from", &next.to_string()),
        ]);
        (self.matches > next).then(|| format!("{}{query}#plans", self.page_url))
    }

    pub(super) fn labels(&self) -> &'static [Label] {
        Label::VARIANTS
    }
}

fn outcome(entry: &RootEntry) -> Option<String> {
    (entry.latest_plan().is_some() && !matches!(entry.status, RootStatus::Planned(_)))
        .then(|| status::of_entry(entry).1)
}

impl Label {
    fn of(kind: BlockKind) -> Option<Self> {
        Some(match kind {
            BlockKind::Change(Action::Add) => Self::Add,
            BlockKind::Change(Action::Change) => Self::Change,
            BlockKind::Change(Action::Replace) => Self::Replace,
            BlockKind::Change(Action::Destroy) => Self::Destroy,
            BlockKind::Change(Action::Import) => Self::Import,
            BlockKind::Change(Action::Move) => Self::Move,
            BlockKind::Change(Action::Forget) => Self::Forget,
            BlockKind::Change(Action::Read) => Self::Read,
            BlockKind::Change(Action::Invoke) => Self::Invoke,
            BlockKind::Change(Action::Output) => Self::Outputs,
            BlockKind::Drift => Self::Drift,
            BlockKind::Remark => Self::Messages,
            BlockKind::Boilerplate => return None,
        })
    }

    /// A replacement destroys too, so the filter groups the two as the comment does.
    fn includes(self, other: Self) -> bool {
        self == other || (self, other) == (Self::Destroy, Self::Replace)
    }

    pub fn filter_name(self) -> String {
        if self == Self::Destroy { "destroy or replace".to_owned() } else { self.to_string() }
    }
}
