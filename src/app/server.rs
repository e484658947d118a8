//! This process among its replicas.

use std::{
    fs::{File, TryLockError},
    io::{Read, Write},
    time::Duration,
};

use anyhow::bail;
use tokio_util::sync::CancellationToken;

use crate::{
    config::ServerFlags,
    domain::{pull::Allowlist, records::ServerId, rules::ServerProfile},
};

pub struct Server {
    pub id: ServerId,
    pub profile: ServerProfile,
    pub lease_time: Duration,
    pub pool_size: usize,
    pub plan_timeout: Duration,
    /// `--write-git-creds`
    pub(super) lends_its_token: bool,
    pub(super) submodule_allowlist: Allowlist,
    /// Cancelled once it takes no more work.
    pub shutdown: CancellationToken,
    /// Keeps a second server out of the data directory.
    _lock: File,
}

impl Server {
    /// The id lives in the data directory, so a restart is the same server and takes back its leases at once.
    pub(super) fn claim(flags: &ServerFlags, profile: ServerProfile) -> anyhow::Result<Self> {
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
            plan_timeout: flags.planning.plan_timeout,
            lends_its_token: flags.engines.write_git_creds,
            submodule_allowlist: flags.trust.submodule_allowlist.clone().unwrap_or_else(Allowlist::empty),
            shutdown: CancellationToken::new(),
            _lock: file,
        })
    }
}
