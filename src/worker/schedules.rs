//! Asking for scans when their schedules say so. Every replica asks, and the inbox takes each once.

use std::{collections::HashMap, time::Duration};

use jiff::{SignedDuration, Timestamp};

use crate::{
    app::App,
    domain::{
        base::SubjectId,
        records::{Event, ScanRequest},
    },
    fault::Fault,
    store::Delivery,
};

/// How soon a new repository is noticed.
const LONGEST_SLEEP: SignedDuration = SignedDuration::from_mins(1);
/// A scan that fell due while no server was up is made up for, if it is no older than this.
const GRACE: SignedDuration = SignedDuration::from_hours(24);

pub async fn keep_schedules(app: &App) {
    let has_any = app
        .config
        .environments()
        .any(|environment| environment.drift.as_ref().is_some_and(|schedule| schedule.schedule.is_some()));
    let mut asked = HashMap::new();
    while has_any && app.server.profile.role.handles_events() {
        let now = Timestamp::now();
        if let Err(fault) = ask_for_those_due(app, now, &mut asked).await {
            tracing::warn!(%fault, "cannot ask for a scan");
        }
        let next = app.config.environments().filter_map(|environment| environment.drift.as_ref()?.last_and_next(now));
        let pause = next.map(|(_, next)| next.duration_since(Timestamp::now())).fold(LONGEST_SLEEP, Ord::min);
        tokio::time::sleep(Duration::try_from(pause).unwrap_or_default()).await;
    }
}

async fn ask_for_those_due(app: &App, now: Timestamp, asked: &mut HashMap<SubjectId, Timestamp>) -> Result<(), Fault> {
    let mut repos = app.store.repos().await?;
    // The forge's own spelling of a name wins.
    let named: Vec<_> = app.config.named_repos().filter(|named| !repos.iter().any(|known| known.is(named))).collect();
    repos.extend(named);
    for repo in repos.iter().filter(|repo| app.config.allowlist.allows(repo) && app.forges.of(repo).is_ok()) {
        for environment in app.config.for_repo(repo).environments() {
            let scan = ScanRequest { environment: environment.name.clone(), roots: Vec::new() };
            let (monitor, due) =
                (scan.monitor_id(repo), environment.drift.as_ref().and_then(|schedule| schedule.last_and_next(now)));
            if let Some((due, _)) =
                due.filter(|(due, _)| now.duration_since(*due) < GRACE && asked.get(&monitor) != Some(due))
            {
                let (delivery, known) =
                    (Delivery(format!("{monitor}/{due}").to_lowercase()), app.store.monitor_for(repo, &scan).await?);
                app.store.accept(&delivery, &known, &Event::Scan(scan)).await?;
                asked.insert(monitor, due);
            }
        }
    }
    Ok(())
}
