//! Handles one event: it reads the forge, lets the domain decide, and stores the decision in the transaction that marks
//! the event as handled.

use std::{sync::Arc, time::Duration};

use futures_util::future::{self, Either};
use jiff::{SignedDuration, Timestamp};

use super::{Authorizer, NameCheck, automerge};
use crate::{
    config::LiveConfig,
    domain::{
        base::{Login, SubjectId},
        command::Command,
        decide::{EventContext, Lookups, SearchPurpose},
        pull::Access,
        records::Event,
        rules::Rules,
    },
    fault::{Fault, retry_outages, split},
    forge::Forges,
    lookup::{Freshness, PullReader, TreeFetcher},
    store::{Acknowledgement, Delivery, PendingEvent, Store},
};

const MAX_ATTEMPTS: i64 = 5;
/// An event waits this long for a repository that the bot cannot see, which may have been deleted.
const MAX_WAIT_FOR_ACCESS: SignedDuration = SignedDuration::from_hours(3 * 24);
/// An event that is decided waits no longer than this for a fetch that it has turned out not to need.
const MAX_WAIT_FOR_PREFETCH: Duration = Duration::from_secs(2);
/// A review waits this long for another review or a command, so that the forge is read once for both.
const REVIEW_DELAY: SignedDuration = SignedDuration::from_millis(100);
const SERVER_STOPPED: &str = "the server stopped each time that it tried";

pub struct Inbox {
    pub config: LiveConfig,
    pub forges: Arc<Forges>,
    pub store: Arc<Store>,
    pub pulls: Arc<PullReader>,
    pub fetcher: Arc<TreeFetcher>,
    pub freshness: Arc<Freshness>,
    pub names: Arc<NameCheck>,
    pub authorizer: Authorizer,
}

impl Inbox {
    /// Handles the event or sets it aside. If the event is to wait instead, this returns until when.
    pub(super) async fn process_event(
        &self,
        id: &SubjectId,
        pending: PendingEvent,
    ) -> Result<Option<Timestamp>, Fault> {
        if let Ok(Event::Reviewed(by)) = &pending.event {
            if self.store.has_event_after(id, &pending.delivery).await? {
                let handled = Acknowledgement::Event(&pending.delivery);
                return self
                    .store
                    .with_subject(id, handled, |tx| tx.leave_review_to_next_event(by))
                    .await
                    .map(|()| None);
            }
            // Another replica's clock may be ahead, and then the review does not wait.
            if (SignedDuration::ZERO..REVIEW_DELAY).contains(&Timestamp::now().duration_since(pending.received_at)) {
                return Ok(Some(pending.received_at + REVIEW_DELAY));
            }
        }
        self.attempt_event(id, pending).await.map(|()| None)
    }

    /// On `Ok` the event is no longer pending: it was either handled or set aside.
    async fn attempt_event(&self, id: &SubjectId, pending: PendingEvent) -> Result<(), Fault> {
        let PendingEvent { delivery, event, attempts, .. } = &pending;
        if *attempts > MAX_ATTEMPTS {
            return self.set_aside(id, &pending, SERVER_STOPPED.to_owned()).await;
        }
        // The attempt is counted first, so that an event which crashes the server does not do so for ever.
        self.store.set_attempts(delivery, attempts + 1).await?;
        let handled = match event {
            _ if *attempts == MAX_ATTEMPTS => self.set_head_aside(id, &pending).await,
            Ok(event) => self.handle(id, delivery, event).await,
            Err(unreadable) => Err(unreadable.clone()),
        };
        let Err(fault) = handled else { return Ok(()) };
        match self.as_outage_if_access_is_lost(id, &pending, fault).await {
            outage @ Fault::Outage { .. } => {
                retry_outages(|| self.store.set_attempts(delivery, *attempts)).await?;
                Err(outage)
            }
            Fault::Broken(cause) if attempts + 1 >= MAX_ATTEMPTS => self.set_aside(id, &pending, cause).await,
            broken => Err(broken),
        }
    }

    /// A token that has lost its access for a while gets the same answers as for a pull request that is gone. Only the
    /// repository tells the two apart.
    async fn as_outage_if_access_is_lost(&self, id: &SubjectId, pending: &PendingEvent, fault: Fault) -> Fault {
        let (Fault::Broken(cause), Ok(forge)) = (&fault, self.forges.of(&id.repo)) else { return fault };
        if Timestamp::now().duration_since(pending.received_at) > MAX_WAIT_FOR_ACCESS {
            return fault;
        }
        match forge.repository(&id.repo, None).await {
            Ok(Some(_)) => fault,
            Ok(None) | Err(_) => Fault::outage(format!("the bot cannot see the repository: {cause}")),
        }
    }

    /// The server has died during the attempt before, so this last one reads only the pull request, and not its code.
    async fn set_head_aside(&self, id: &SubjectId, pending: &PendingEvent) -> Result<(), Fault> {
        if id.number.pull_number().is_none() {
            return self.set_aside(id, pending, SERVER_STOPPED.to_owned()).await;
        }
        let (pull, event) = (self.pulls.current(id).await?, pending.event.as_ref().ok());
        tracing::error!(head = %pull.head, cause = SERVER_STOPPED, "an event cannot be handled, and is set aside");
        let set_aside = Acknowledgement::SetAside(&pending.delivery);
        self.store.with_subject(id, set_aside, |tx| tx.set_head_aside(event, &pull, SERVER_STOPPED.to_owned())).await
    }

    async fn set_aside(&self, id: &SubjectId, pending: &PendingEvent, cause: String) -> Result<(), Fault> {
        tracing::error!(delivery = pending.delivery.0, cause, "an event cannot be handled, and is set aside");
        let set_aside = Acknowledgement::SetAside(&pending.delivery);
        self.store.with_subject(id, set_aside, |tx| tx.give_up(pending.event.as_ref().ok(), cause)).await
    }

    async fn handle(&self, id: &SubjectId, delivery: &Delivery, event: &Event) -> Result<(), Fault> {
        self.names.confirm(&id.repo).await?;
        match event {
            Event::Scan(scan) => self.start_scan(id, delivery, scan).await,
            _ => {
                let decide = Box::pin(self.look_up_and_decide(id, delivery, event));
                // An error of the prefetch is ignored, because the fetch is repeated where its result is needed.
                match future::select(decide, Box::pin(self.prefetch(id, event))).await {
                    Either::Left((decided, prefetch)) => {
                        _ = tokio::time::timeout(MAX_WAIT_FOR_PREFETCH, prefetch).await;
                        decided
                    }
                    Either::Right((_, decide)) => decide.await,
                }
            }
        }
    }

    /// Fetches the head that an autoplan will need, while the pull request is still being read from the forge.
    async fn prefetch(&self, id: &SubjectId, event: &Event) -> Result<(), Fault> {
        if !self.config.current().planning.autoplan {
            return Ok(());
        }
        let is_trusted = |pull| self.config.current().trusts_origin(&pull);
        let head = match event {
            Event::Opened(head) => head,
            Event::Pushed(push) if self.store.subject(id).await?.header.last_seen.is_some_and(is_trusted) => &push.head,
            _ => return Ok(()),
        };
        self.fetcher.fetch_head(id, head).await
    }

    /// Gathers the [`Lookups`] that the event needs, and passes them to the domain's `handle_event`.
    async fn look_up_and_decide(&self, id: &SubjectId, delivery: &Delivery, event: &Event) -> Result<(), Fault> {
        let Self { store, pulls, .. } = self;
        let config = &*self.config.current();
        let forge = self.forges.of(&id.repo)?;
        let subject = store.subject(id).await?;
        let sender = event.sender();
        let access = async {
            let Some(sender) = sender else { return Ok(Access::Unknown) };
            forge.access(&id.repo, sender).await
        };
        // An `/apply` needs the reviews and the base's tip, and so asks for them together with the pull request.
        let command = event.comment().and_then(|comment| Command::parse(&comment.body, &comment.by, &config.commands));
        let is_an_apply = matches!(command, Some(Ok(Command::Apply(..))));
        let reviews = async { if is_an_apply { pulls.reviews(&subject, &[]).await } else { Ok(None) } };
        let tips = async {
            let seen = subject.header.last_seen.as_ref().filter(|seen| is_an_apply && subject.follows_the_base(seen));
            let Some(seen) = seen else { return Ok(None) };
            Ok(tokio::time::timeout(MAX_WAIT_FOR_PREFETCH, self.fetcher.tips(seen)).await.ok().and_then(Result::ok))
        };
        let (mut pull, access, reviews, tips) =
            tokio::try_join!(pulls.current_after(event, &subject), access, reviews, Box::pin(tips))?;
        let tips = tips.filter(|_| subject.header.last_seen.as_ref() == Some(&pull.as_stored()));
        if subject.kind().plans_latest_default_branch()
            && EventContext::new(event, &pull, access, config).asks_for_plans()
        {
            pull = self.default_branch_tip(&subject).await?;
        }

        let mut context = EventContext::new(event, &pull, access, config);
        // An opening needs no pusher's permission, so it saves time by finding the pushers together with the roots.
        let (is_the_opening, find_pushers) = (context.is_the_opening(), || pulls.pushers(event, &subject, &pull));
        let known = if is_the_opening { None } else { Some(find_pushers().await?) };
        let authz_script = self.authorizer.check(&mut context, &subject, known.as_ref()).await?;
        let (lookups, pushers) = tokio::try_join!(Box::pin(self.look_up_in_git(&context, &subject, tips)), async {
            match known {
                Some(pushers) => Ok(pushers),
                None => find_pushers().await,
            }
        })?;
        let mut lookups = Lookups { pushers, ..lookups };
        let roots = lookups.roots.as_ref().and_then(|roots| roots.as_ref().ok());
        if let Some(script) = authz_script {
            script.check_roots(&mut context, &subject, roots).await?;
        }
        if let Some(roots) = roots
            && context.search_purpose(&subject, config) == Some(SearchPurpose::Autoplan)
            && !context.asks_for_plans()
        {
            lookups.standing_plans = self.freshness.standing_plans(&subject, roots).await?;
        }

        let found = roots.into_iter().flat_map(|roots| roots.affected.iter().chain(&roots.named).chain(&roots.readers));
        let found_rules: Vec<_> = found.map(|root| config.rules(&id.repo, root)).collect();
        let has_protected_root = found_rules.iter().any(Rules::is_protected);
        let plan_rules: Vec<_> = found_rules.into_iter().filter(|rules| !rules.to_plan.is_empty()).collect();
        if !plan_rules.is_empty() || context.needs_review_facts(&subject, config) {
            lookups.has_read_reviews = true;
            let sender = sender.map(|login| (login, access));
            lookups.review_facts = pulls.review_facts(&pull, &subject, plan_rules, sender, reviews).await?;
            if context.depends_on_mergeability() {
                pulls.await_mergeability(&pull, &subject, &mut lookups.review_facts).await?;
            }
        }
        // The plan comment of a protected root names a deploy freeze, so freezes are read even if no review is needed.
        if has_protected_root && lookups.review_facts.freezes.is_none() {
            lookups.review_facts.freezes = Some(forge.deploy_freezes(&id.repo).await?);
        }
        if context.should_merge(&subject, &lookups, config) {
            let methods = subject.merge_methods(config);
            let merged = automerge::merge(forge, &pull, &methods, subject.header.preferences.merged_branch).await;
            lookups.merge = match split(merged)? {
                Ok(is_merged) => is_merged.then_some(Ok(())),
                Err(refusal) => Some(Err(refusal)),
            };
        }

        store.with_subject(id, Acknowledgement::Event(delivery), |tx| tx.handle_event(&context, &lookups)).await?;
        tracing::info!(head = %pull.head, by = sender.map(Login::as_str), "handled an event");
        let mark = async || Ok::<_, Fault>(store.branch_mark(&id.repo).await?.map(|mark| mark.commit));
        // The default branch may have moved during the search, before this pull request was known to follow it.
        if let Some(Ok(found)) = &lookups.roots
            && subject.starts_to_follow_default_branch(&pull)
            && mark().await? != found.base_tip
        {
            store.request_resync(id).await?;
        }

        Ok(())
    }
}
