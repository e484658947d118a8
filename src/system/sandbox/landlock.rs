//! Enforcing a [`Sandbox`] with Landlock.

use std::{
    collections::BTreeSet,
    io,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};

use super::{
    Sandbox,
    grants::{Limits, Subtrees},
    links::resolve,
};
use crate::system::sync::lock;

const NEWEST_ABI: ABI = ABI::V6;
/// A cached ruleset is safe to reuse. It only lacks access to files that were created beside the denied paths since.
const MAX_RULESET_AGE: Duration = Duration::from_secs(1);

/// Whether the kernel has Landlock in version 2 or later. Version 1 forbids every rename across folders, which git and
/// the engines need.
pub fn is_available() -> bool {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.handle_access(AccessFs::from_all(ABI::V2)).and_then(Ruleset::create).is_ok()
}

/// A sandbox's latest ruleset. A ruleset takes a millisecond to build, and a run enters its sandbox dozens of times.
#[derive(Debug, Default)]
pub struct RulesetCache(Mutex<Option<CachedRuleset>>);

#[derive(Debug)]
struct CachedRuleset {
    ruleset: RulesetCreated,
    at: Instant,
    paths: ResolvedPaths,
}

/// What the paths of a sandbox resolve to. The cached ruleset is rebuilt when this changes.
#[derive(Debug, PartialEq)]
struct ResolvedPaths {
    denied: Vec<PathBuf>,
    links_to_denied: Vec<PathBuf>,
    read_only: Option<Arc<BTreeSet<PathBuf>>>,
    allowed_inodes: Vec<Option<(u64, u64)>>,
}

pub fn enter(sandbox: &Sandbox) -> io::Result<()> {
    let failed = |error: RulesetError| io::Error::other(format!("cannot set up the sandbox: {error}"));
    let inode = |path: &PathBuf| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    // The paths are resolved each time, because Kubernetes updates a mounted secret by pointing a link at a new folder.
    let mut denied: Vec<_> = sandbox.all_denied().iter().map(|path| resolve(path)).collect();
    // A child can hide a file by changing its folder's mode, so only what is known to be missing is left out.
    denied.retain(|path| path.target.try_exists().unwrap_or(true));
    let paths = ResolvedPaths {
        links_to_denied: denied.iter().flat_map(|path| path.links.clone()).collect(),
        denied: denied.into_iter().map(|path| path.target).collect(),
        read_only: sandbox.read_only.as_ref().map(|read_only| read_only.paths()),
        allowed_inodes: sandbox.writable.iter().chain(&sandbox.all_readable()).map(inode).collect(),
    };
    let mut latest = lock(&sandbox.rules.0);
    let cached = match latest.take().filter(|cached| cached.paths == paths && cached.at.elapsed() < MAX_RULESET_AGE) {
        Some(cached) => cached,
        None => CachedRuleset { ruleset: rules(sandbox, &paths).map_err(failed)?, at: Instant::now(), paths },
    };
    latest.insert(cached).ruleset.try_clone()?.restrict_self().map(drop).map_err(failed)
}

fn rules(sandbox: &Sandbox, paths: &ResolvedPaths) -> Result<RulesetCreated, RulesetError> {
    let limits = Limits {
        denied: Subtrees::new(&paths.denied),
        read_only: Subtrees::new(paths.read_only.iter().flat_map(|own| own.iter().chain(&paths.links_to_denied))),
        writable: Subtrees::new(sandbox.read_only.iter().flat_map(|read_only| &read_only.writable)),
    };
    let grants = limits.grants();
    Ruleset::default()
        .handle_access(AccessFs::from_all(NEWEST_ABI))?
        .scope(Scope::Signal)?
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(grants.write.iter().chain(&sandbox.writable), AccessFs::from_all(NEWEST_ABI)))?
        .add_rules(path_beneath_rules(
            grants.read.iter().chain(&sandbox.all_readable()),
            AccessFs::from_read(NEWEST_ABI),
        ))
}

#[cfg(test)]
mod tests {
    use std::{
        fs,
        os::unix::fs::{PermissionsExt, symlink},
    };

    use super::{
        super::{ReadOnly, SandboxMode},
        *,
    };

    #[test]
    fn no_way_leads_to_a_denied_file_and_its_neighbours_stay_open() {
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
        let sandbox = Sandbox::new(vec![at("data"), at("mount/token")], SandboxMode::Required).unwrap();
        let sandbox = sandbox.with_writable(at("data/work")).with_readable(at("data/bin"));

        for (name, access) in [
            ("data/key", (false, false)),
            ("data/work/link", (false, false)),
            ("mount/token", (false, false)),
            ("mount/..data/token", (false, false)),
            ("data/bin/engine", (true, false)),
            ("data/work/own", (true, true)),
            ("neighbour/file", (true, true)),
        ] {
            let read = sandbox.inside(|| fs::read(at(name)));
            let write = sandbox.inside(|| fs::write(at(name), ""));
            assert_eq!((read.is_ok(), write.is_ok()), access, "{name}");
        }
        assert!(sandbox.inside(|| fs::hard_link(at("data/key"), at("data/work/copy"))).is_err());
        assert!(sandbox.inside(|| fs::rename(at("data"), at("neighbour/data"))).is_err());
        fs::remove_dir_all(at("data/work")).and_then(|()| fs::create_dir(at("data/work"))).unwrap();
        assert!(
            sandbox.inside(|| fs::write(at("data/work/own"), "")).is_ok(),
            "a folder that is made anew is open too"
        );
        assert!(fs::read(at("data/key")).is_ok(), "the caller's thread is not in the sandbox");
    }

    #[test]
    fn a_denied_file_stays_denied_while_the_mode_of_its_folder_hides_it() {
        let top = tempfile::tempdir().unwrap();
        let key = top.path().join("key");
        fs::write(&key, "").unwrap();
        let sandbox = Sandbox::new(vec![key.clone()], SandboxMode::Required).unwrap();
        let set_mode = |mode| fs::set_permissions(top.path(), fs::Permissions::from_mode(mode));
        set_mode(0).unwrap();
        assert!(sandbox.inside(|| set_mode(0o700).map(|()| fs::read(&key))).unwrap().is_err());
    }

    #[test]
    fn unapproved_code_changes_no_program_or_setting_by_any_of_its_names() {
        let top = tempfile::tempdir().unwrap();
        let at = |name: &str| top.path().canonicalize().unwrap().join(name);
        let files = [
            ("home/.terraformrc", false),
            ("home/.cache/shared/file", true),
            ("home/.cache/other", false),
            ("dotfiles/aws/config", false),
            ("dotfiles/notes", true),
            ("tools/v2/bin/tofu", false),
            ("tools/v1/bin/tofu", true),
            ("cli/dist/aws", false),
            ("cli/dist/library.so", false),
            ("kube/config", false),
            ("later/file", true),
            ("mount/neighbour", true),
            ("elsewhere/file", true),
        ];
        for name in files.map(|(name, _)| name).into_iter().chain(["home/.cache/shared/key", "secrets/token"]) {
            fs::create_dir_all(at(name).parent().unwrap()).unwrap();
            fs::write(at(name), "").unwrap();
        }
        let links = [
            ("home/.aws", at("dotfiles/aws")),
            ("home/.history", "/dev/null".into()),
            ("home/.drive", "/".into()),
            ("tools/current", at("tools/v2")),
            ("tools/v2/bin/aws", at("cli/dist/aws")),
            ("mount/token", at("secrets/token")),
        ];
        links.iter().for_each(|(link, target)| symlink(target, at(link)).unwrap());
        let read_only = ReadOnly::new(
            vec![at("home"), "/".into()],
            vec![at("tools/current/bin"), at("later/bin"), ".".into()],
            vec![at("kube/config")],
            vec![at("home/.cache/shared")],
        );
        let denied = vec![at("home/.cache/shared/key"), at("mount/token")];
        let sandbox = Sandbox::new(denied, SandboxMode::Required).unwrap().for_unapproved_code(read_only);

        for (name, is_writable) in files {
            assert!(sandbox.inside(|| fs::read(at(name))).is_ok(), "{name}");
            assert_eq!(sandbox.inside(|| fs::write(at(name), "")).is_ok(), is_writable, "{name}");
            assert!(sandbox.for_approved_code().inside(|| fs::write(at(name), "")).is_ok(), "{name}");
        }
        for (link, _) in links {
            assert!(sandbox.inside(|| fs::remove_file(at(link))).is_err(), "{link}");
        }
        assert!(sandbox.inside(|| fs::read(at("home/.cache/shared/key"))).is_err());
        assert!(sandbox.inside(|| fs::create_dir(at("later/bin"))).is_err());
        assert!(sandbox.inside(|| fs::hard_link(at("home/.terraformrc"), at("elsewhere/link"))).is_err());
        assert!(
            sandbox.inside(|| fs::write("/dev/null", "").and_then(|()| fs::create_dir(at("elsewhere/new")))).is_ok()
        );
    }
}
