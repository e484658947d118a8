//! The loop that syncs subjects. Each subject has one sync at a time, which keeps its events in order, and keeps a
//! command from overtaking a comment.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::task::{self, JoinSet};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{Inbox, Outbox};
use crate::{
    app::App,
    domain::{base::SubjectId, decide::TaskLimits, records::Event},
    fault::Fault,
    store::{Store, SyncLease, Work},
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const LIMITS: TaskLimits = TaskLimits { per_repo: 16, total: 64 };
/// A sync is given up after this many failures in a row, which take about a day, for example if the repository was
/// deleted. The subject's next event brings another try.
const MAX_FAILURES: u32 = 60;

struct Syncs {
    app: Arc<App>,
    tasks: JoinSet<()>,
    running: HashMap<task::Id, SubjectId>,
}

/// Runs until `stop` is cancelled and nothing is left to send.
pub async fn sync_subjects(app: Arc<App>, stop: CancellationToken) {
    let mut syncs = Syncs { app: app.clone(), tasks: JoinSet::new(), running: HashMap::new() };
    loop {
        let is_stopping = stop.is_cancelled();
        let next = syncs.start_due().await.inspect_err(|fault| tracing::warn!(%fault, "cannot read the inbox"));
        if is_stopping && syncs.running.is_empty() && matches!(next, Ok(None)) {
            return;
        }
        tokio::select! {
            () = app.store.wait_for(Work::Syncs) => {}
            () = tokio::time::sleep(next.ok().flatten().map_or(POLL_INTERVAL, |next| next.min(POLL_INTERVAL))) => {}
            () = stop.cancelled(), if !is_stopping => {}
            Some(ended) = syncs.tasks.join_next_with_id() => {
                syncs.running.remove(&ended.as_ref().map_or_else(task::JoinError::id, |(id, ())| *id));
                if ended.is_err() {
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
            }
        }
    }
}

impl Syncs {
    /// Returns how long it is until the next sync is due.
    async fn start_due(&mut self) -> Result<Option<Duration>, Fault> {
        let App { store, server, .. } = &*self.app;
        for (id, due) in store.due_subjects(&server.id, 2 * LIMITS.per_repo).await? {
            let repos = self.running.values().map(|running| Some(&running.repo));
            if !LIMITS.admit(Some(&id.repo), repos) || self.running.values().any(|running| *running == id) {
                continue;
            }
            if let Ok(wait) = Duration::try_from(due.duration_since(Timestamp::now())) {
                return Ok(Some(wait));
            }
            if let Some(lease) = store.begin_sync(&id, &server.id).await? {
                let span = tracing::info_span!("sync", pull = %id);
                self.running.insert(self.tasks.spawn(run_sync(self.app.clone(), lease).instrument(span)).id(), id);
            }
        }
        Ok(None)
    }
}

/// Syncs one subject, and gives its lease back with the time of the next sync.
async fn run_sync(app: Arc<App>, lease: SyncLease) {
    let (next, fault) = match send_and_handle(&app.store, &app.inbox, &app.outbox, &lease.subject).await {
        Ok(next) => (next, None),
        Err(Fault::Broken(cause)) if lease.failures >= MAX_FAILURES => {
            tracing::error!(cause, "the forge keeps refusing; no more tries until the next event");
            (None, None)
        }
        Err(fault) => {
            let pause = fault.backoff(lease.failures);
            tracing::warn!(%fault, ?pause, "a sync has failed; the server will try again");
            (Timestamp::now().checked_add(pause).ok(), Some(fault))
        }
    };
    if let Err(fault) = app.store.end_sync(&lease, &app.server.id, next, fault.as_ref()).await {
        // The subject stays due, so the sync is repeated.
        tracing::warn!(%fault, "cannot record the end of the sync");
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Flushes the outbox and handles one event, until no event is left. Returns when the next sync is due.
async fn send_and_handle(
    store: &Store,
    inbox: &Inbox,
    outbox: &Outbox,
    id: &SubjectId,
) -> Result<Option<Timestamp>, Fault> {
    loop {
        let sent = outbox.flush(id).await;
        let Some(pending) = store.next_event(id).await? else { return sent };
        // If sending has failed, a command must wait: its author may have seen a plan that is not marked as shown yet.
        // A resync waits too, because an automerge needs the commit status to be sent first.
        if pending
            .event
            .as_ref()
            .is_ok_and(|event| matches!(event, Event::Commented(_) | Event::ButtonPressed { .. } | Event::Resync))
            && matches!(sent, Err(Fault::Outage { .. }))
        {
            return sent;
        }
        if let Some(due) = inbox.process_event(id, pending).await? {
            return sent.map(|next| Some(next.map_or(due, |next| next.min(due))));
        }
    }
}
