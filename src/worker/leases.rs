//! Proving that this server lives, and taking over from those that do not.

use std::{collections::BTreeSet, time::Instant};

use jiff::Timestamp;

use crate::{app::App, domain::records::Claim, fault::Fault, store::Acknowledgement};

const BEATS_PER_LEASE: u32 = 6;

/// To be done before any work is claimed.
pub async fn report_for_duty(app: &App) -> Result<(), Fault> {
    let (server, now) = (&app.server, beat(app).await?);
    let replicas = app.store.servers(now.checked_sub(server.lease_time).map_err(Fault::broken)?).await?;
    let others = replicas.iter().filter(|(id, _)| **id != server.id);
    for mismatch in others.flat_map(|(_, other)| server.profile.mismatches(other)).collect::<BTreeSet<_>>() {
        tracing::warn!("{mismatch}");
    }
    // The applies that began before a restart get their folders back before any other run can ask for one.
    std::fs::create_dir_all(&app.workdirs.dir)?;
    let mut in_use = BTreeSet::new();
    for plan in app.workdirs.journaled_applies()?.iter().filter_map(|claim| claim.run.applying()) {
        let workdir = app.workdirs.of_plan(plan);
        in_use.insert(workdir.path().to_owned());
        app.reservations.adopt_apply(plan.id, workdir);
    }
    Ok(app.workdirs.clear_except(&in_use).await?)
}

/// Returns the claim as it is now, and a time up to which no other server takes the run.
pub async fn secure(app: &App, claim: &Claim) -> Result<(Claim, Timestamp), Fault> {
    let heard_at = beat(app).await?;
    // Under the lock, where another server would find this beat before it took the run.
    let current = app.store.with_queue(|queue_tx| queue_tx.queue.claimed_run(claim)?.claim()).await?;
    let current = current.ok_or_else(|| Fault::broken("another server has taken the run"))?;
    Ok((current, heard_at.checked_add(app.server.lease_time / 2).map_err(Fault::broken)?))
}

async fn beat(app: &App) -> Result<Timestamp, Fault> {
    let now = Timestamp::now();
    app.store.heartbeat(&app.server.id, &app.server.profile, now).await.map(|()| now)
}

pub async fn watch_servers(app: &App) {
    let (lease, heartbeat) = (app.server.lease_time, app.server.lease_time / BEATS_PER_LEASE);
    // After an outage of the database every server looks dead, so each judges only once it has been heard for a lease.
    let mut heard_since = Instant::now();
    loop {
        let started = Instant::now();
        tokio::time::sleep(heartbeat).await;
        let beat = beat(app).await.map(drop);
        if beat.is_err() || started.elapsed() > lease / 2 {
            heard_since = Instant::now();
        }
        let judged = if heard_since.elapsed() >= lease { reclaim_from_the_dead(app).await } else { beat };
        if let Err(fault) = judged {
            tracing::warn!(%fault, "cannot renew or check leases");
        }
    }
}

async fn reclaim_from_the_dead(app: &App) -> Result<(), Fault> {
    let cutoff = Timestamp::now().checked_sub(app.server.lease_time).map_err(Fault::broken)?;
    let queue = app.store.queue().await?;
    let alive = app.store.forget_servers(cutoff).await?;
    let abandoned = queue
        .runs
        .values()
        .filter_map(|run| run.claim().zip(run.lease()))
        .filter(|(_, lease)| !alive.contains(&lease.server));
    for (claim, lease) in abandoned {
        tracing::warn!(run = %claim.run.id, "taking over from a server that is gone");
        app.store
            .with_subject(claim.run.subject(), Acknowledgement::ServerGone(&lease.server), |tx| tx.reclaim(&claim))
            .await?;
    }
    Ok(())
}
