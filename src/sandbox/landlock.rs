//! A fence as Landlock's rules. Those can only allow, so they name everything beside the way to each closed path.

use std::{
    collections::BTreeSet,
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, Instant},
};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};

use super::Fence;
use crate::sync::lock;

const NEWEST: ABI = ABI::V6;
/// Older rules only lack what has been made beside the closed paths since.
const RULES_LAST: Duration = Duration::from_secs(1);

/// The first version forbids every rename across folders, which git and the engines need.
pub fn is_available() -> bool {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.handle_access(AccessFs::from_all(ABI::V2)).and_then(Ruleset::create).is_ok()
}

/// A fence's latest rules. They take a millisecond to make, and a run enters its fence dozens of times.
#[derive(Debug, Default)]
pub struct Rules(Mutex<Option<Made>>);

#[derive(Debug)]
struct Made {
    ruleset: RulesetCreated,
    at: Instant,
    ground: Ground,
}

/// What the paths of a fence lead to.
#[derive(Debug, PartialEq)]
struct Ground {
    closed: Vec<PathBuf>,
    open: Vec<Option<(u64, u64)>>,
}

pub fn enter(fence: &Fence) -> io::Result<()> {
    let failed = |error: RulesetError| io::Error::other(format!("cannot set up the sandbox: {error}"));
    let inode = |path: &PathBuf| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    // Resolved each time, since Kubernetes updates a mounted secret by pointing a link at a new folder.
    let ground = Ground {
        closed: fence.closed.iter().filter_map(|path| path.canonicalize().ok()).collect(),
        open: fence.writable.iter().chain(&fence.all_readable()).map(inode).collect(),
    };
    let mut latest = lock(&fence.rules.0);
    let made = match latest.take().filter(|made| made.ground == ground && made.at.elapsed() < RULES_LAST) {
        Some(made) => made,
        None => Made { ruleset: rules(fence, &ground.closed).map_err(failed)?, at: Instant::now(), ground },
    };
    latest.insert(made).ruleset.try_clone()?.restrict_self().map(drop).map_err(failed)
}

fn rules(fence: &Fence, closed: &[PathBuf]) -> Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        .handle_access(AccessFs::from_all(NEWEST))?
        .scope(Scope::Signal)?
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(beside(closed).iter().chain(&fence.writable), AccessFs::from_all(NEWEST)))?
        .add_rules(path_beneath_rules(fence.all_readable(), AccessFs::from_read(NEWEST)))
}

/// A symlink is left out: a rule would be for its target, which has its own place.
fn beside(closed: &[PathBuf]) -> Vec<PathBuf> {
    let is_closed = |path: &Path| closed.iter().any(|closed| path.starts_with(closed));
    let way: BTreeSet<_> =
        closed.iter().flat_map(|path| path.ancestors().skip(1)).filter(|dir| !is_closed(dir)).collect();
    let found = way.iter().filter_map(|dir| dir.read_dir().ok()).flatten().flatten();
    let found = found.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())).map(|entry| entry.path());
    found.filter(|path| !is_closed(path) && !way.contains(path.as_path())).collect()
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::{super::SandboxMode, *};

    #[test]
    fn no_way_leads_to_a_closed_file_and_its_neighbours_stay_open() {
        let top = tempfile::tempdir().unwrap();
        let at = |name: &str| top.path().join(name);
        for name in ["data/key", "data/work/own", "data/bin/engine", "mount/..2026/token", "neighbour/file"] {
            fs::create_dir_all(at(name).parent().unwrap()).unwrap();
            fs::write(at(name), "").unwrap();
        }
        for (link, target) in
            [("mount/..data", "..2026"), ("mount/token", "..data/token"), ("data/work/link", "../key")]
        {
            symlink(target, at(link)).unwrap();
        }
        let fence = Fence::around(vec![at("data"), at("mount/token")], SandboxMode::Required).unwrap();
        let fence = fence.opening(at("data/work")).showing(at("data/bin"));

        for (name, access) in [
            ("data/key", (false, false)),
            ("data/work/link", (false, false)),
            ("mount/token", (false, false)),
            ("mount/..data/token", (false, false)),
            ("data/bin/engine", (true, false)),
            ("data/work/own", (true, true)),
            ("neighbour/file", (true, true)),
        ] {
            let (read, write) = (fence.inside(|| fs::read(at(name))), fence.inside(|| fs::write(at(name), "")));
            assert_eq!((read.is_ok(), write.is_ok()), access, "{name}");
        }
        assert!(fence.inside(|| fs::hard_link(at("data/key"), at("data/work/copy"))).is_err());
        assert!(fence.inside(|| fs::rename(at("data"), at("neighbour/data"))).is_err());
        fs::remove_dir_all(at("data/work")).and_then(|()| fs::create_dir(at("data/work"))).unwrap();
        assert!(fence.inside(|| fs::write(at("data/work/own"), "")).is_ok(), "a folder that is made anew is open too");
        assert!(fs::read(at("data/key")).is_ok(), "the caller's thread is not fenced in");
    }
}
