//! The page of a pull request: where it stands, what its comments say, its layers, roots, plans and runs.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use jiff::Timestamp;

use super::{
    Layout, Link, Markup, PlanList,
    layers::{self, Diagram},
    question::Confirmation,
    status::{self, Color, RunStatus},
    subject_name, time,
};
use crate::{
    domain::{
        base::{Login, Repo, ReportId},
        decide::Progress,
        pull::{Account, PullRequest, PullState},
        records::{
            Button, HoldState, Queue, Reply, ReportHeading, RootEntry, RootFindings, RootSearch, Run, RunRecord,
            RunResult, SubjectState,
        },
        rules::{PromotionOrder, ServerConfig},
        terraform::ChangeCounts,
    },
    render::{
        self, CommentContext, Links, Spelling, checks, count,
        markdown::{code, code_list},
        root_line::plain_counts,
    },
    web::buttons::Offer,
};

pub struct PullData<'a> {
    pub config: &'a ServerConfig,
    pub subject: &'a SubjectState,
    pub queue: &'a Queue,
    /// `None` if the server no longer serves the subject's forge.
    pub account: Option<&'a Account>,
    /// The other repositories that the page may name.
    pub readable: BTreeSet<Repo>,
    /// What the subject's comments say about its roots, as far as it still holds.
    pub current: RootFindings,
    /// The headings of the latest reports, newest first.
    pub headings: Vec<(ReportId, ReportHeading)>,
    /// The last report before the reader pressed a button, and the reader.
    pub pressed_after: Option<(i64, Login)>,
    /// `None` if the forge could not be asked what the reader may do.
    pub offers: Option<Vec<(Button, Offer)>>,
    pub runs: Vec<(RunRecord, RunResult)>,
    pub now: Timestamp,
}

#[derive(Template)]
#[template(path = "pull.html", config = "src/web/askama.toml")]
pub struct PullPage {
    layout: Layout,
    links: Links,
    title: String,
    facts: String,
    forge_url: Option<String>,
    buttons: Option<Vec<Button>>,
    /// The page asks an admin at its top whether to unlock a pull request that the forge no longer has, because
    /// nothing else on it shows that the pull request is gone.
    unlock_missing_pull: Option<Confirmation>,
    answer: Option<Markup>,
    progress: Markup,
    findings: Markup,
    diagram: Option<Diagram>,
    roots: Vec<RootRow>,
    plans: PlanList,
    runs: Vec<RunRow>,
}

struct RootRow {
    name: String,
    href: String,
    environment: String,
    color: Color,
    status: String,
    run: Option<RunStatus>,
    checks: Markup,
    log: Option<String>,
}

struct RunRow {
    run: Link,
    root: String,
    color: Color,
    result: String,
    requested: String,
}

impl PullPage {
    /// `None` for a pull request that plangate has never seen.
    pub fn new(layout: Layout, links: Links, data: &PullData<'_>, plans: PlanList) -> Option<Self> {
        let PullData { config, subject, queue, .. } = data;
        let (pull, entries) = (subject.header.last_seen.as_ref()?, entries_by_urgency(subject));
        let runs: BTreeMap<_, _> =
            queue.runs_of(&pull.id).filter(|run| !run.is_check()).map(|run| (&run.root.id, run)).collect();
        let order = PromotionOrder::of(config.for_repo(&pull.id.repo).environments());
        let depth = |entry: &RootEntry| order.depth(config.rules(&pull.id.repo, &entry.root).environment());
        let name = subject_name(&pull.id, config);
        Some(Self {
            title: Some(pull.details.title.clone()).filter(|title| !title.is_empty()).unwrap_or_else(|| name.clone()),
            facts: format!("{name} · {}", facts(pull, &entries)),
            forge_url: Some(pull.details.url.clone()).filter(|url| url.starts_with("http")),
            buttons: data.buttons(),
            unlock_missing_pull: data.unlock_missing_pull(),
            answer: data.answer(),
            progress: Markup::blocks(&data.progress()),
            findings: Markup::blocks(&data.findings(pull)),
            diagram: layers::lay_out(&entries, depth, |root| plans.url_of_root(root)),
            roots: entries
                .iter()
                .map(|entry| data.root_row(entry, runs.get(&entry.root.id).copied(), &links, &plans))
                .collect(),
            runs: data.runs.iter().map(|(run, result)| data.run_row(run, result, &links)).collect(),
            layout,
            links,
            plans,
        })
    }
}

impl PullData<'_> {
    fn spelling(&self) -> Spelling<'_> {
        Spelling::new(self.config, &self.subject.id.repo).for_reader_of(&self.readable)
    }

    fn buttons(&self) -> Option<Vec<Button>> {
        let commands = self.offers.as_ref()?.iter().filter(|(_, offer)| matches!(offer, Offer::Command(_)));
        Some(commands.map(|(button, _)| *button).collect())
    }

    fn unlock_missing_pull(&self) -> Option<Confirmation> {
        let (button, offer) =
            self.offers.as_ref()?.iter().find(|(_, offer)| matches!(offer, Offer::CloseMissingPull))?;
        Some(Confirmation::new(*button, offer, self.subject, self.config))
    }

    fn answer(&self) -> Option<Markup> {
        let (after, by) = self.pressed_after.as_ref()?;
        let text = answer_to_press(&self.headings, ReportId(*after), by)
            .and_then(|reply| render::reply(reply, self.spelling()).ok());
        Some(Markup::blocks(
            text.as_deref().unwrap_or("Your command waits to be handled. Its answer will appear here."),
        ))
    }

    /// Returns the top of the living comment, and the holds and pauses.
    fn progress(&self) -> String {
        let Self { subject, queue, config, .. } = self;
        let spelling = self.spelling();
        let failure =
            self.headings.iter().filter(|_| subject.header.search == RootSearch::Failed).find_map(|(_, heading)| {
                match heading {
                    ReportHeading::Reply(reply @ (Reply::Unplannable(_) | Reply::GaveUp { .. })) => {
                        render::reply(reply, spelling).ok()
                    }
                    _ => None,
                }
            });
        let top =
            failure.or_else(|| Some(render::progress(&Progress::of(subject, queue, config, self.now)?, spelling)));
        let holds = queue.holds_of(&subject.id).filter(|hold| hold.hold_state == HoldState::Applied);
        let held =
            Some(code_list(holds.map(|hold| &hold.root).collect::<BTreeSet<_>>())).filter(|list| !list.is_empty());
        let held = held.map(|roots| {
            format!(
                "Until this {} is merged, closed or unlocked, it holds the state of {roots}.",
                spelling.terms.pull_request
            )
        });
        let paused: BTreeSet<_> = queue.pauses_of(subject, config).map(|pause| spelling.group(&pause.group)).collect();
        let paused =
            paused.into_iter().map(|group| format!("**Applies are paused** in {group}, until someone resumes them."));
        let stopped = queue.stop.as_ref().map(|stop| format!("**All applies are stopped**, by {}.", code(&stop.by)));
        let applied: Vec<_> = subject
            .entries
            .values()
            .filter(|entry| entry.applied.is_some())
            .map(|entry| entry.root.id.clone())
            .collect();
        let is_closed = subject.header.last_seen.as_ref().is_some_and(|pull| pull.state == PullState::Closed);
        let abandoned = (is_closed && !applied.is_empty()).then_some(Reply::ClosedWithChanges { roots: applied });
        let abandoned = abandoned.and_then(|warning| render::reply(&warning, spelling).ok());
        let unread = subject
            .has_unread_reviews(config)
            .then(|| "**The approvals are being read from the forge**, so there may be more than these.".to_owned());
        abandoned
            .into_iter()
            .chain(unread)
            .chain(top)
            .chain(held)
            .chain(paused)
            .chain(stopped)
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    fn findings(&self, pull: &PullRequest) -> String {
        let Some(account) = self.account else { return String::new() };
        let context = CommentContext { config: self.config, account, subject_id: &pull.id, links: None };
        let unclaimed = &self.subject.header.unclaimed;
        render::findings(&self.current, unclaimed, &pull.head, &context, self.spelling())
    }

    fn root_row(&self, entry: &RootEntry, run: Option<&Run>, links: &Links, plans: &PlanList) -> RootRow {
        let (name, (color, status)) = (entry.root.id.to_string(), status::of_entry(entry));
        let rules = self.config.rules(&self.subject.id.repo, &entry.root);
        RootRow {
            href: plans.url_of_root(&name),
            environment: rules.environment().map(ToString::to_string).unwrap_or_default(),
            run: run.map(|run| status::of_queued(run, self.spelling(), self.now)),
            checks: Markup::inline(&self.current.checks.get(&entry.root.id).map(checks::summary).unwrap_or_default()),
            log: entry.last_run.map(|run| links.run_url(run)),
            name,
            color,
            status,
        }
    }

    fn run_row(&self, record: &RunRecord, result: &RunResult, links: &Links) -> RunRow {
        let (color, result) =
            match self.queue.runs.get(&record.id).map(|run| status::of_queued(run, self.spelling(), self.now)) {
                Some(RunStatus { color, word, .. }) => (color, word.to_owned()),
                None => status::of_ended(record, result, self.spelling()),
            };
        let by = record.by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
        RunRow {
            run: Link::new(status::run_kind(record.kind), links.run_url(record.id)),
            root: record.root.to_string(),
            requested: format!("{}{by}", time(record.at)),
            color,
            result,
        }
    }
}

/// Returns the first answer to a button of `by` among the reports that are later than `after`.
pub fn answer_to_press<'h>(
    headings: &'h [(ReportId, ReportHeading)],
    after: ReportId,
    by: &Login,
) -> Option<&'h Reply> {
    headings.iter().rev().filter(|(id, _)| *id > after).find_map(|(_, heading)| match heading {
        ReportHeading::Reply(Reply::ToButton { by: presser, reply, .. }) if presser == by => Some(&**reply),
        ReportHeading::Reply(reply @ Reply::GaveUp { .. }) => Some(reply),
        _ => None,
    })
}

/// Returns the subject's roots, with failed and destructive ones first.
pub(super) fn entries_by_urgency(subject: &SubjectState) -> Vec<&RootEntry> {
    let mut entries: Vec<_> = subject.entries.values().collect();
    entries.sort_by_cached_key(|entry| status::of_entry(entry).0 != Color::Bad);
    entries
}

fn facts(pull: &PullRequest, entries: &[&RootEntry]) -> String {
    let state = match pull.state {
        PullState::Draft => "Draft",
        PullState::Open => "Open",
        PullState::Merged { .. } => "Merged",
        PullState::Closed => "Closed",
    };
    let sum: ChangeCounts =
        entries.iter().filter_map(|entry| entry.plan()).flat_map(|plan| plan.counts().0.clone()).collect();
    let failed =
        entries.iter().filter(|entry| entry.plan().is_none() && status::of_entry(entry).0 == Color::Bad).count();
    let facts = [
        Some(format!("{state} · by {} · {} into {}", pull.author, pull.head.short(), pull.base)),
        (failed > 0).then(|| format!("{} failed", count(failed, "root"))),
        (!sum.0.is_empty()).then(|| plain_counts(&sum)),
    ];
    facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}
