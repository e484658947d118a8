//! Handling one event: read the forge, let the domain decide, and store the decision with the event's receipt.

use super::{
    automerge, await_mergeability, current_pull, drift, fetch_review_facts, read_verdicts, survey, teams, untouched,
};
use crate::{
    app::App,
    domain::{
        base::{Login, SubjectId},
        command::Command,
        decide::{EventContext, Lookups},
        pull::Access,
        records::Event,
    },
    fault::{Fault, persist},
    store::{Acknowledgement, Delivery, PendingEvent},
};

const ATTEMPTS: i64 = 5;

/// On `Ok` the event is out of the way, whether handled or set aside.
pub async fn process_event(app: &App, pull: &SubjectId, pending: PendingEvent) -> Result<(), Fault> {
    let PendingEvent { delivery, event, attempts } = &pending;
    if *attempts >= ATTEMPTS {
        return set_aside(app, pull, &pending, "the server stopped each time that it tried".to_owned()).await;
    }
    // Counted first, so that an event which takes the server down does not do so for ever.
    app.store.set_attempts(delivery, attempts + 1).await?;
    let handled = async { handle(app, pull, delivery, event.as_ref().map_err(Fault::clone)?).await };
    match handled.await {
        Err(outage @ Fault::Outage { .. }) => {
            persist(|| app.store.set_attempts(delivery, *attempts)).await?;
            Err(outage)
        }
        Err(Fault::Broken(cause)) if attempts + 1 >= ATTEMPTS => set_aside(app, pull, &pending, cause).await,
        result => result,
    }
}

async fn set_aside(app: &App, pull: &SubjectId, pending: &PendingEvent, cause: String) -> Result<(), Fault> {
    tracing::error!(delivery = pending.delivery.0, cause, "an event cannot be handled, and is set aside");
    let receipt = Acknowledgement::SetAside(&pending.delivery);
    app.store.with_subject(pull, receipt, |tx| tx.give_up(pending.event.as_ref().ok(), cause)).await
}

async fn handle(app: &App, id: &SubjectId, delivery: &Delivery, event: &Event) -> Result<(), Fault> {
    match event {
        Event::Scan(scan) => drift::start_scan(app, id, delivery, scan).await,
        Event::Reviewed(by) => {
            app.store.with_subject(id, Acknowledgement::Event(delivery), |tx| tx.record_reviewers([by])).await
        }
        // What cannot be fetched ahead fails again where it is needed.
        _ => tokio::join!(Box::pin(decide(app, id, delivery, event)), fetch_ahead(app, id, event)).0,
    }
}

async fn fetch_ahead(app: &App, id: &SubjectId, event: &Event) -> Result<(), Fault> {
    let is_trusted = async || {
        Ok::<_, Fault>(
            app.store.subject(id).await?.header.last_seen.is_some_and(|pull| app.config.trusts_origin(&pull)),
        )
    };
    let head = match event {
        _ if !app.config.planning.autoplan => return Ok(()),
        Event::Opened(head) => head,
        Event::Pushed(push) if is_trusted().await? => &push.head,
        _ => return Ok(()),
    };
    app.mirrors.of(&id.repo).await?.fetch_head(&app.forges.of(&id.repo)?.remote(&id.repo).await?, id, head).await
}

async fn decide(app: &App, id: &SubjectId, delivery: &Delivery, event: &Event) -> Result<(), Fault> {
    let (forge, subject) = (app.forges.of(&id.repo)?, app.store.subject(id).await?);
    let access = async {
        let Some(sender) = event.sender() else { return Ok(Access::Unknown) };
        forge.access(&id.repo, sender).await
    };
    let verdicts = async {
        let command =
            event.comment().and_then(|comment| Command::parse(&comment.body, &comment.by, &app.config.commands));
        if matches!(command, Some(Ok(Command::Apply(..)))) { read_verdicts(app, &subject, &[]).await } else { Ok(None) }
    };
    let (mut pull, access, verdicts) = tokio::try_join!(current_pull(app, id), access, verdicts)?;
    if subject.kind().plans_latest_default_branch()
        && EventContext::new(event, &pull, access, &app.config).asks_for_plans()
    {
        pull = drift::at_the_tip(app, &subject).await?;
    }
    let mut context = EventContext::new(event, &pull, access, &app.config);
    let hearing = teams::screen(app, &mut context, &subject).await?;
    let mut lookups = Lookups::default();
    if let Some(scope) = context.search_scope(&subject, &app.config) {
        let by = event.sender();
        lookups.roots = Some(survey::survey(app, &pull, &subject, &scope, by).await?);
    }
    if let Some(hearing) = hearing {
        hearing.screen_roots(&mut context, &subject, lookups.roots.iter().flatten().next()).await?;
    }
    if let Some(Ok(survey)) = lookups.roots.as_ref().filter(|_| !context.asks_for_plans()) {
        lookups.standing_plans = untouched::plans(app, &subject, survey).await?;
    }
    let surveyed = lookups.roots.iter().flatten().flat_map(|survey| survey.affected.iter().chain(&survey.named));
    let guarded: Vec<_> =
        surveyed.map(|root| app.config.rules(&id.repo, root)).filter(|rules| !rules.to_plan.is_empty()).collect();
    if !guarded.is_empty() || context.needs_review_facts(&subject, &app.config) {
        let commenter = event.sender().map(|sender| (sender, access));
        lookups.review_facts = fetch_review_facts(app, &pull, &subject, guarded, commenter, verdicts).await?;
        if context.depends_on_mergeability() {
            await_mergeability(forge, &pull, &subject, &mut lookups.review_facts).await?;
        }
    }
    if context.should_merge(&subject, &app.config) {
        let methods = subject.merge_methods(&app.config);
        lookups.merge = Some(automerge::merge(forge, &pull, &methods, subject.header.preferences.merged_branch).await?);
    }
    app.store.with_subject(id, Acknowledgement::Event(delivery), |tx| tx.handle_event(&context, &lookups)).await?;
    tracing::info!(head = %pull.head, by = event.sender().map(Login::as_str), "handled an event");
    if subject.is_newly_merged(&pull) && lookups.roots.is_none() {
        app.last_merge.send_replace(Some(pull));
    }
    Ok(())
}
