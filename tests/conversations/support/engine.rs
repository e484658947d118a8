//! The real `tofu` and `terraform`.

use std::{
    ffi::OsString,
    fs::Permissions,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::machine::required_env;

#[derive(Clone, Copy, Debug)]
pub enum Engine {
    Tofu,
    Terraform,
}

/// Runs the conversation once with each engine, against the same snapshots.
pub fn on_both_engines(conversation: impl Fn(Engine)) {
    insta::allow_duplicates! {
        for engine in [Engine::Tofu, Engine::Terraform] {
            println!("with {engine:?}");
            conversation(engine);
        }
    }
}

impl Engine {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tofu => "tofu",
            Self::Terraform => "terraform",
        }
    }

    pub fn program(self) -> PathBuf {
        which::which(self.name()).unwrap_or_else(|_| panic!("no {} on PATH: run scripts/test", self.name()))
    }

    /// A `PATH` on which the shell runs `script`, with the engine's arguments, before each of the engine's commands.
    pub(super) fn path_with_prelude(self, script: &str, world: &Path) -> OsString {
        let wrapper = format!("#!/bin/sh\n{script}\nexec '{}' \"$@\"\n", self.program().display());
        let bin = world.join("bin").canonicalize().unwrap();
        super::file(self.name(), wrapper).write(&bin, world);
        std::fs::set_permissions(bin.join(self.name()), Permissions::from_mode(0o755)).unwrap();
        std::env::join_paths([bin].into_iter().chain(std::env::split_paths(&required_env("PATH")))).unwrap()
    }
}
