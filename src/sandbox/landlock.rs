//! A fence as Landlock's rules. Those can only allow, so they name everything beside the way to each closed path.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, Scope,
    path_beneath_rules,
};

use super::Fence;

const NEWEST: ABI = ABI::V6;

/// The first version forbids every rename across folders, which git and the engines need.
pub fn is_available() -> bool {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.handle_access(AccessFs::from_all(ABI::V2)).and_then(Ruleset::create).is_ok()
}

pub fn enter(fence: &Fence) -> io::Result<()> {
    // Resolved each time, since Kubernetes updates a mounted secret by pointing a link at a new folder.
    let closed: Vec<_> = fence.closed.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let restrict = || {
        Ruleset::default()
            .handle_access(AccessFs::from_all(NEWEST))?
            .scope(Scope::Signal)?
            .create()?
            .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
            .add_rules(path_beneath_rules(beside(&closed).iter().chain(&fence.writable), AccessFs::from_all(NEWEST)))?
            .add_rules(path_beneath_rules(&fence.readable, AccessFs::from_read(NEWEST)))?
            .restrict_self()
    };
    restrict().map(drop).map_err(|error: RulesetError| io::Error::other(format!("cannot set up the sandbox: {error}")))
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
        assert!(fs::read(at("data/key")).is_ok(), "the caller's thread is not fenced in");
    }
}
