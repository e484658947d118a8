//! This server's identity among its replicas.

use std::{
    fs::{File, TryLockError},
    io::{Read, Write},
    time::Duration,
};

use anyhow::bail;
use tokio_util::sync::CancellationToken;

use crate::{
    config::ServerFlags,
    domain::{records::ServerId, rules::ServerProfile},
};

pub struct Server {
    pub id: ServerId,
    pub profile: ServerProfile,
    pub lease_time: Duration,
    /// How many plans this server runs at once, and how many applies.
    pub pool_size: usize,
    /// This is cancelled once the server takes no more work.
    pub shutdown: CancellationToken,
    /// The lock on this file keeps a second server out of the data directory.
    _lock: File,
}

impl Server {
    /// Locks the data directory, and reads the server's id from it. So a restarted process is the same server, and
    /// takes back its leases at once.
    pub(super) fn lock_data_dir(flags: &ServerFlags, profile: ServerProfile) -> anyhow::Result<Self> {
        let data = &profile.data_dir;
        let mut file = File::options().read(true).append(true).create(true).open(data.join("server-id"))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another server is using {}: stop it, or give --data-dir", data.display())
            }
            locked => locked?,
        }
        let mut id = String::new();
        if file.read_to_string(&mut id)? == 0 {
            id = format!("{:016x}", getrandom::u64()?);
            file.write_all(id.as_bytes())?;
            file.sync_all()?;
        }
        Ok(Self {
            id: ServerId(id),
            profile,
            lease_time: flags.replicas.lease_time,
            pool_size: flags.planning.pool_size(),
            shutdown: CancellationToken::new(),
            _lock: file,
        })
    }
}
