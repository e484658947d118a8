//! Handling one event: read the forge, let the domain decide, and store the decision with the event's receipt.

use super::{
    automerge, await_mergeability, current_pull, drift, gather_evidence, read_verdicts, survey, teams, untouched,
};
use crate::{
    app::App,
    domain::{
        approval::Access,
        command::Command,
        desk::{Findings, Occasion},
        event::Event,
        names::PullId,
    },
    fault::{Fault, persist},
    store::{Delivery, Pending, Receipt},
};

const ATTEMPTS: i64 = 5;

/// On `Ok` the event is out of the way, whether handled or set aside.
pub async fn work_off(app: &App, pull: &PullId, pending: Pending) -> Result<(), Fault> {
    let Pending { delivery, event, attempts } = &pending;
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

async fn set_aside(app: &App, pull: &PullId, pending: &Pending, cause: String) -> Result<(), Fault> {
    tracing::error!(delivery = pending.delivery.0, cause, "an event cannot be handled, and is set aside");
    let receipt = Receipt::SetAside(&pending.delivery);
    app.store.with_desk(pull, receipt, |desk| desk.give_up(pending.event.as_ref().ok(), cause)).await
}

async fn handle(app: &App, id: &PullId, delivery: &Delivery, event: &Event) -> Result<(), Fault> {
    match event {
        Event::Scan(scan) => drift::start_scan(app, id, delivery, scan).await,
        Event::Reviewed(by) => {
            app.store.with_desk(id, Receipt::Event(delivery), |desk| desk.note_reviewers([by])).await
        }
        // What cannot be fetched ahead fails again where it is needed.
        _ => tokio::join!(Box::pin(decide(app, id, delivery, event)), fetch_ahead(app, id, event)).0,
    }
}

async fn fetch_ahead(app: &App, id: &PullId, event: &Event) -> Result<(), Fault> {
    let is_trusted = async || {
        Ok::<_, Fault>(app.store.docket(id).await?.cover.seen.is_some_and(|pull| app.policy.trusts_origin(&pull)))
    };
    let head = match event {
        _ if !app.policy.planning.autoplan => return Ok(()),
        Event::Opened(head) => head,
        Event::Pushed(push) if is_trusted().await? => &push.head,
        _ => return Ok(()),
    };
    app.mirrors.of(&id.repo).await?.fetch_head(&app.forges.of(&id.repo)?.remote(&id.repo).await?, id, head).await
}

async fn decide(app: &App, id: &PullId, delivery: &Delivery, event: &Event) -> Result<(), Fault> {
    let (forge, docket) = (app.forges.of(&id.repo)?, app.store.docket(id).await?);
    let access = async {
        let Some(comment) = event.comment() else { return Ok(Access::Unknown) };
        forge.access(&id.repo, &comment.by).await
    };
    let verdicts = async {
        let command =
            event.comment().and_then(|comment| Command::parse(&comment.body, &comment.by, &app.policy.commands));
        if matches!(command, Some(Ok(Command::Apply(..)))) { read_verdicts(app, &docket, &[]).await } else { Ok(None) }
    };
    let (mut pull, access, verdicts) = tokio::try_join!(current_pull(app, id), access, verdicts)?;
    if id.is_a_watch() && Occasion::new(event, &pull, access, &app.policy).asks_for_plans() {
        pull = drift::at_the_tip(app, &docket).await?;
    }
    let mut occasion = Occasion::new(event, &pull, access, &app.policy);
    let hearing = teams::screen(app, &mut occasion, &docket).await?;
    let mut findings = Findings::default();
    if let Some(scope) = occasion.needs_survey(&docket, &app.policy) {
        let by = event.comment().map(|comment| &comment.by);
        findings.survey = Some(survey::survey(app, &pull, &docket, &scope, by).await?);
    }
    if let Some(hearing) = hearing {
        hearing.screen_roots(&mut occasion, &docket, findings.survey.iter().flatten().next()).await?;
    }
    if let Some(Ok(survey)) = findings.survey.as_ref().filter(|_| !occasion.asks_for_plans()) {
        findings.untouched = untouched::plans(app, &docket, &pull, survey).await?;
    }
    let surveyed = findings.survey.iter().flatten().flat_map(|survey| survey.affected.iter().chain(&survey.named));
    let guarded: Vec<_> =
        surveyed.map(|root| app.policy.rules(&id.repo, root)).filter(|rules| !rules.to_plan.is_empty()).collect();
    if !guarded.is_empty() || occasion.needs_evidence(&docket, &app.policy) {
        let commenter = event.comment().map(|comment| (&comment.by, access));
        findings.evidence = gather_evidence(app, &pull, &docket, guarded, commenter, verdicts).await?;
        if occasion.depends_on_mergeability() {
            await_mergeability(forge, &pull, &docket, &mut findings.evidence).await?;
        }
    }
    if occasion.merges(&docket, &app.policy) {
        let methods = docket.merge_methods(&app.policy);
        findings.merge = Some(automerge::merge(forge, &pull, &methods, docket.cover.preferences.merged_branch).await?);
    }
    app.store.with_desk(id, Receipt::Event(delivery), |desk| desk.handle(&occasion, &findings)).await?;
    tracing::info!(head = %pull.head, by = event.comment().map(|comment| comment.by.as_str()), "handled an event");
    if docket.is_newly_merged(&pull) && findings.survey.is_none() {
        app.last_merge.send_replace(Some(pull));
    }
    Ok(())
}
