//! Requests drift scans when their schedules say so. Every replica requests each scan, and the inbox accepts it once.

use std::{collections::HashMap, time::Duration};

use jiff::{SignedDuration, Timestamp};

use crate::{
    config::LiveConfig,
    domain::{
        base::SubjectId,
        records::{Event, ScanRequest},
        rules::ServerConfig,
    },
    fault::Fault,
    forge::Forges,
    store::{Delivery, Store},
};

/// A new repository or schedule is noticed within this time.
const MAX_SLEEP: SignedDuration = SignedDuration::from_mins(1);
/// A scan that fell due while no server was up is still made, if it is less late than this.
const MAX_LATENESS: SignedDuration = SignedDuration::from_hours(24);

pub async fn request_scheduled_scans(live: &LiveConfig, forges: &Forges, store: &Store) {
    let mut requested = HashMap::new();
    loop {
        let (config, now) = (live.current(), Timestamp::now());
        let schedules = || config.environments().filter_map(|environment| environment.drift.as_ref());
        if schedules().any(|drift| drift.schedule.is_some())
            && let Err(fault) = request_due_scans(&config, forges, store, now, &mut requested).await
        {
            tracing::warn!(%fault, "cannot request a drift scan");
        }
        let next = schedules().filter_map(|drift| drift.last_and_next(now));
        let pause = next.map(|(_, next)| next.duration_since(Timestamp::now())).fold(MAX_SLEEP, Ord::min);
        tokio::time::sleep(Duration::try_from(pause).unwrap_or_default()).await;
    }
}

/// `requested` has, for each drift monitor, the due time of the last scan that this server has requested.
async fn request_due_scans(
    config: &ServerConfig,
    forges: &Forges,
    store: &Store,
    now: Timestamp,
    requested: &mut HashMap<SubjectId, Timestamp>,
) -> Result<(), Fault> {
    let mut repos = store.repos().await?;
    // The forge's spelling of a repository's name wins over the spelling in the server config.
    let named: Vec<_> = config
        .named_repos()
        .map(|name| config.repo_names.stored(&name))
        .filter(|named| !repos.iter().any(|known| known.is(named)))
        .collect();
    repos.extend(named);
    for repo in repos.iter().filter(|repo| config.serves(repo) && forges.of(repo).is_ok()) {
        for environment in config.for_repo(repo).environments() {
            let Some((due, _)) = environment.drift.as_ref().and_then(|drift| drift.last_and_next(now)) else {
                continue;
            };
            let scan = ScanRequest { environment: environment.name.clone(), roots: Vec::new() };
            let monitor = scan.monitor_id(repo);
            if now.duration_since(due) < MAX_LATENESS && requested.get(&monitor) != Some(&due) {
                let delivery = Delivery(format!("{monitor}/{due}").to_lowercase());
                let stored_id = store.monitor_for(repo, &scan).await?;
                store.accept(&delivery, &stored_id, &Event::Scan(scan)).await?;
                requested.insert(monitor, due);
            }
        }
    }
    Ok(())
}
