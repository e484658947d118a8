//! Visits. One visitor per pull request keeps its events in order, and keeps a command from overtaking a comment.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::task::{self, JoinSet};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{inbox, outbox};
use crate::{
    app::App,
    domain::{base::SubjectId, records::Event},
    fault::Fault,
    store::{SyncLease, Work},
};

const POLL: Duration = Duration::from_secs(1);
const AT_ONCE: usize = 16;
/// About a day of refusals, as from a deleted repository. The next event brings another try.
const MOST_SETBACKS: u32 = 60;

struct Visitors {
    app: Arc<App>,
    tasks: JoinSet<()>,
    busy: HashMap<task::Id, SubjectId>,
}

/// Runs until `wind_down` is cancelled and nothing is left to send.
pub async fn sync_subjects(app: Arc<App>, wind_down: CancellationToken) {
    let mut visitors = Visitors { app: app.clone(), tasks: JoinSet::new(), busy: HashMap::new() };
    loop {
        let is_winding_down = wind_down.is_cancelled();
        let next = visitors.start_due().await.inspect_err(|fault| tracing::warn!(%fault, "cannot read the inbox"));
        if is_winding_down && visitors.busy.is_empty() && matches!(next, Ok(None)) {
            return;
        }
        tokio::select! {
            () = app.store.wait_for(Work::Syncs) => {}
            () = tokio::time::sleep(next.ok().flatten().map_or(POLL, |next| next.min(POLL))) => {}
            () = wind_down.cancelled(), if !is_winding_down => {}
            Some(ended) = visitors.tasks.join_next_with_id() => {
                visitors.busy.remove(&ended.as_ref().map_or_else(task::JoinError::id, |(id, ())| *id));
                if ended.is_err() {
                    tokio::time::sleep(POLL).await;
                }
            }
        }
    }
}

impl Visitors {
    /// Returns how long it is until the next visit is due.
    async fn start_due(&mut self) -> Result<Option<Duration>, Fault> {
        let App { store, server, .. } = &*self.app;
        for (pull, due) in store.due_subjects(&server.id, 2 * AT_ONCE).await? {
            if self.busy.len() >= AT_ONCE || self.busy.values().any(|busy| *busy == pull) {
                continue;
            }
            if let Ok(wait) = Duration::try_from(due.duration_since(Timestamp::now())) {
                return Ok(Some(wait));
            }
            if let Some(visit) = store.begin_sync(&pull, &server.id).await? {
                let span = tracing::info_span!("visit", %pull);
                self.busy.insert(self.tasks.spawn(pay(self.app.clone(), visit).instrument(span)).id(), pull);
            }
        }
        Ok(None)
    }
}

async fn pay(app: Arc<App>, visit: SyncLease) {
    let (next, failures) = match work(&app, &visit.subject).await {
        Ok(next) => (next, 0),
        Err(Fault::Broken(cause)) if visit.failures >= MOST_SETBACKS => {
            tracing::error!(cause, "the forge keeps refusing; no more tries until the next event");
            (None, 0)
        }
        Err(fault) => {
            let pause = fault.pause(visit.failures);
            tracing::warn!(%fault, ?pause, "will try again");
            (Timestamp::now().checked_add(pause).ok(), visit.failures.saturating_add(1))
        }
    };
    if let Err(fault) = app.store.end_sync(&visit, &app.server.id, next, failures).await {
        // The pull request stays due, so the visit is repeated.
        tracing::warn!(%fault, "cannot end the visit");
        tokio::time::sleep(POLL).await;
    }
}

/// Returns when the next visit is due.
async fn work(app: &App, pull: &SubjectId) -> Result<Option<Timestamp>, Fault> {
    loop {
        let sent = outbox::flush(app, pull).await;
        let Some(pending) = app.store.next_event(pull).await? else { return sent };
        // The commenter may have seen a comment whose write we have not heard the end of, and a merge needs its status.
        if pending
            .event
            .as_ref()
            .is_ok_and(|event| matches!(event, Event::Commented(_) | Event::ButtonPressed { .. } | Event::Resync))
            && matches!(sent, Err(Fault::Outage { .. }))
        {
            return sent;
        }
        inbox::process_event(app, pull, pending).await?;
    }
}
