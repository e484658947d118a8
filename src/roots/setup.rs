//! How a root is run: what its project says, completed from its code.

use std::collections::BTreeMap;

use super::{Index, inputs::RootInputs, reader::Reader};
use crate::domain::{
    base::{RepoPath, VersionConstraint, parse_version},
    terraform::{Distribution, Driver, RootId, RootSetup},
};

/// The version in each file of tfenv and tofuenv, or `None` if the file names no exact version, as with `latest`.
pub type VersionFiles = BTreeMap<RepoPath, Option<semver::Version>>;

fn version_file_name(distribution: Distribution) -> &'static str {
    match distribution {
        Distribution::Terraform => ".terraform-version",
        Distribution::OpenTofu => ".opentofu-version",
    }
}

pub fn read_version_files(reader: &Reader<'_>) -> VersionFiles {
    let names = Distribution::ALL.map(version_file_name);
    let paths = reader.tree.0.keys().filter(|path| names.contains(&path.file_name()));
    let version = |text: String| {
        text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#')).and_then(parse_version)
    };
    paths.filter_map(|path| Some((path.clone(), version(reader.text(path)?)))).collect()
}

impl Index {
    /// The setup from the root's project, or else from the server's settings and the files that define the root.
    pub(super) fn configured_setup(&self, root: &RootId) -> RootSetup {
        match (self.project(root), self.variants.get(root)) {
            (Some(project), _) => project.setup.clone(),
            (None, Some(variant)) => {
                RootSetup { workflow: variant.workflow.clone(), ..self.atlantis_yaml.setup.clone() }
            }
            (None, None) => self.atlantis_yaml.setup.clone(),
        }
    }

    pub(super) fn setup(&self, root: &RootId, inputs: &RootInputs<'_>) -> RootSetup {
        let mut setup = self.configured_setup(root);
        for distribution in Distribution::ALL {
            if let Some(constraint) = self.constraint(&root.dir, inputs, distribution) {
                setup.engine.versions.entry(distribution).or_insert(constraint);
            }
        }
        if let Some(unit) = self.unit(root) {
            setup.engine.distribution = setup.engine.distribution.or(unit.distribution);
            let mocked = unit.mocks.by_dependency.clone();
            let mocked_elsewhere = unit.mocks.elsewhere.clone();
            let stack = self.stack_units.get(&root.dir).map(|unit| unit.stack.clone());
            setup.driver = Driver::Terragrunt { mocked, mocked_elsewhere, stack };
        }
        setup.modules = inputs.modules.iter().filter(|dir| **dir != root.dir).cloned().collect();
        setup.links = inputs.links.iter().cloned().collect();
        setup
    }

    /// The nearest version file in or above `dir`.
    pub(super) fn version_file(&self, dir: &RepoPath, distribution: Distribution) -> Option<RepoPath> {
        let mut candidates = dir
            .clone()
            .ancestors()
            .take_while(|_| !self.version_files.is_empty())
            .filter_map(|dir| dir.join(version_file_name(distribution)));
        candidates.find(|path| self.version_files.contains_key(path))
    }

    fn constraint(
        &self,
        dir: &RepoPath,
        inputs: &RootInputs<'_>,
        distribution: Distribution,
    ) -> Option<VersionConstraint> {
        let pinned = self.version_file(dir, distribution).and_then(|path| self.version_files.get(&path)?.clone());
        let required =
            inputs.modules.iter().filter_map(|dir| self.modules.get(dir)?.requires.get(&distribution).cloned());
        pinned.map(VersionConstraint::exactly).or(required.reduce(VersionConstraint::and))
    }
}
