//! Following the symlinks in a path, also where its end does not exist yet.

use std::path::{Component, Path, PathBuf};

/// The kernel also gives up after this many links.
const MAX_LINKS: usize = 40;

/// Where a path leads.
pub struct Resolved {
    /// The final path, which contains no symlink and need not exist.
    pub target: PathBuf,
    /// The symlinks on the way. Whoever can replace one of them decides where the path leads.
    pub links: Vec<PathBuf>,
}

pub fn resolve(path: &Path) -> Resolved {
    let mut resolved = Resolved { target: PathBuf::new(), links: Vec::new() };
    resolved.follow(&std::path::absolute(path).unwrap_or_default());
    resolved
}

impl Resolved {
    fn follow(&mut self, path: &Path) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = self.target.pop(),
                _ => {
                    self.target.push(component);
                    if self.links.len() < MAX_LINKS
                        && let Ok(next) = self.target.read_link()
                    {
                        self.links.push(self.target.clone());
                        self.target.pop();
                        self.follow(&next);
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn each_link_on_the_way_is_named_and_a_loop_ends() {
        let top = tempfile::tempdir().unwrap();
        let at = |name: &str| top.path().canonicalize().unwrap().join(name);
        std::fs::create_dir_all(at("tools/v2")).unwrap();
        for (link, target) in [("tools/current", "../tools/./v2"), ("short", "tools/current"), ("loop", "loop")] {
            symlink(target, at(link)).unwrap();
        }
        let resolved = resolve(&at("short/missing/bin"));
        assert_eq!(resolved.target, at("tools/v2/missing/bin"));
        assert_eq!(resolved.links, [at("short"), at("tools/current")]);
        assert_eq!(resolve(&at("loop")).target, at("loop"));
    }
}
