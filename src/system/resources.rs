//! The memory and the cores that this process may use.

use std::num::NonZeroUsize;

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

/// A plan with the AWS provider takes about this much.
const BYTES_PER_RUN: u64 = 512 << 20;
const BYTES_FOR_THE_SERVER: u64 = 256 << 20;
/// A plan mostly waits for the cloud, so several can share a core.
const RUNS_PER_CORE: usize = 4;
/// This is Atlantis's default, and keeps a large machine from meeting a cloud's rate limits.
const MAX_RUNS: usize = 15;

/// How many plans fit beside each other on this machine, or in this container.
pub fn default_pool_size() -> usize {
    pool_size(memory(), std::thread::available_parallelism().map_or(1, NonZeroUsize::get))
}

fn pool_size(memory: u64, cores: usize) -> usize {
    let by_memory = usize::try_from(memory.saturating_sub(BYTES_FOR_THE_SERVER) / BYTES_PER_RUN).unwrap_or(MAX_RUNS);
    by_memory.min(RUNS_PER_CORE * cores).clamp(1, MAX_RUNS)
}

fn memory() -> u64 {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()));
    system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scarcer_of_memory_and_cores_decides() {
        let sizes = [(1, 8), (2, 8), (4, 8), (32, 1), (32, 2), (64, 16)]
            .map(|(gigabytes, cores)| pool_size(gigabytes << 30, cores));
        assert_eq!(sizes, [1, 3, 7, 4, 8, 15]);
        assert_eq!(pool_size(0, 1), 1);
        assert!(memory() > 0);
    }
}
