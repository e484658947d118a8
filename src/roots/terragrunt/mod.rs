//! Terragrunt's units, read from their files. Asking Terragrunt itself would run the pull request's `run_cmd`.

mod outline;
mod values;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

pub use self::outline::Outline;
use self::values::{Config, Configs, Evaluator, Value, is_local};
use super::{links::Links, modules::is_hidden, reader::Reader};
use crate::domain::{
    path::RepoPath,
    plan::Distribution,
    state::{Backend, Setting, Variables},
    tree::Tree,
};

pub const UNIT_FILE: &str = "terragrunt.hcl";

/// By directory.
pub type Units = BTreeMap<RepoPath, Unit>;

pub struct Unit {
    /// Its module, if that is in the repository.
    pub source: Option<RepoPath>,
    /// Those that it includes, reads or names.
    pub files: BTreeSet<RepoPath>,
    pub backend: Option<Backend>,
    /// The units that come before it.
    pub below: BTreeSet<RepoPath>,
    /// Those of them whose outputs it takes, each with the outputs for which a mock could stand in.
    pub fed_by: BTreeMap<RepoPath, BTreeSet<String>>,
    pub distribution: Option<Distribution>,
}

/// A unit's own file, and then those that it includes.
struct Layered<'a> {
    values: Evaluator<'a>,
    files: Vec<Value<'a>>,
}

pub fn read(tree: &Tree, links: &Links, variables: &Variables, reader: &mut Reader<'_>) -> io::Result<Units> {
    if !tree.0.keys().any(|path| path.file_name() == UNIT_FILE) {
        return Ok(Units::new());
    }
    let mut configs = Configs::new();
    for path in tree.0.keys().filter(|path| path.file_name().ends_with(".hcl") && !is_hidden(path)) {
        if let Some((dir, file)) = path.parent().zip(links.open(tree, path)) {
            configs.insert(path.clone(), Config { dir, outline: reader.outline(&file.blob)? });
        }
    }
    let (mut units, mut parents) = (Units::new(), BTreeSet::new());
    for (_, config) in configs.iter().filter(|(path, _)| path.file_name() == UNIT_FILE) {
        let values = Evaluator::new(tree, &configs, variables, config);
        let includes = values.items(values.get(values.own_file(), &["include"]));
        let included: Vec<_> =
            includes.into_iter().filter_map(|(_, include)| values.path(include, &["path"])).collect();
        let files = included.iter().filter_map(|path| configs.get(path)).map(|file| Value::of_file(file, &config.dir));
        let files = [values.own_file()].into_iter().chain(files).collect();
        units.insert(config.dir.clone(), Layered { values, files }.unit(&included, tree, &configs));
        parents.extend(included);
    }
    units.retain(|dir, _| dir.join(UNIT_FILE).is_none_or(|file| !parents.contains(&file)));
    Ok(units)
}

impl<'a> Layered<'a> {
    fn unit(&self, included: &[RepoPath], tree: &Tree, configs: &'a Configs) -> Unit {
        let source = self.setting(&["terraform", "source"]);
        let source = source.filter(|source| self.values.text(*source, &[]).is_some_and(|text| is_local(&text)));
        let binary = self.text(&["terraform_binary"]).unwrap_or_default();
        let (mut below, mut fed_by) = (BTreeSet::new(), BTreeMap::<_, BTreeSet<_>>::new());
        for name in self.all(&["dependency"]).map(|(name, _)| name) {
            let is = |key, word| self.text(&["dependency", name, key]).is_some_and(|text| text == word);
            let dir = self.setting(&["dependency", name, "config_path"]).and_then(|path| self.unit_at(path));
            let Some(dir) = dir.filter(|_| !is("enabled", "false")) else { continue };
            // Without outputs to wait for, its mocks are the values that are meant.
            if !is("skip_outputs", "true") {
                fed_by.entry(dir.clone()).or_default().extend(self.mocks(name));
            }
            below.insert(dir);
        }
        below.extend(self.all(&["dependencies", "paths"]).filter_map(|(_, path)| self.unit_at(path)));
        Unit {
            source: source.and_then(|source| self.values.path(source, &[])),
            files: self.mentioned(included, tree, configs),
            backend: self.backend(),
            below,
            fed_by,
            distribution: Distribution::ALL.into_iter().find(|kind| binary.ends_with(kind.program())),
        }
    }

    /// From the first file that has it.
    fn setting(&self, fields: &[&str]) -> Option<Value<'a>> {
        self.files.iter().find_map(|file| self.values.get(*file, fields))
    }

    fn text(&self, fields: &[&str]) -> Option<String> {
        self.values.text(self.setting(fields)?, &[])
    }

    /// The items that any file has there.
    fn all(&self, fields: &[&str]) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
        let items: Vec<_> =
            self.files.iter().flat_map(|file| self.values.items(self.values.get(*file, fields))).collect();
        items.into_iter()
    }

    fn unit_at(&self, path: Value<'a>) -> Option<RepoPath> {
        let path = self.values.path(path, &[])?;
        if path.file_name() == UNIT_FILE { path.parent() } else { Some(path) }
    }

    fn mocks(&self, dependency: &str) -> Vec<String> {
        let (place, outlines) =
            (["dependency", dependency, "mock_outputs"], self.files.iter().map(|value| &value.file.outline));
        let listed: Vec<_> = self.all(&place).map(|(output, _)| output).collect();
        let has_the_key = self.all(&place[..2]).any(|(key, _)| key == place[2]);
        if listed.is_empty() && has_the_key {
            // They are computed, so any output could be among them.
            return outlines.flat_map(|outline| outline.outputs_named(dependency)).cloned().collect();
        }
        listed
            .into_iter()
            .filter(|output| outlines.clone().any(|outline| outline.may_use(dependency, output)))
            .map(str::to_owned)
            .collect()
    }

    fn backend(&self) -> Option<Backend> {
        let setting = |value| self.values.text(value, &[]).map_or(Setting::Computed, Setting::Text);
        let given = self.values.items(self.setting(&["remote_state", "config"]));
        let settings: BTreeMap<_, _> =
            given.into_iter().map(|(name, value)| (name.to_owned(), setting(value))).collect();
        // With none, they come from a function that is not worked out here.
        (!settings.is_empty()).then_some(Backend { kind: self.text(&["remote_state", "backend"])?, settings })
    }

    fn mentioned(&self, included: &[RepoPath], tree: &Tree, configs: &'a Configs) -> BTreeSet<RepoPath> {
        let (mut found, mut pending) = (BTreeSet::from_iter(included.iter().cloned()), self.files.clone());
        while let Some(file) = pending.pop() {
            for path in file.mentions().filter_map(|mention| self.values.path(mention, &[])) {
                if tree.0.contains_key(&path) && found.insert(path.clone()) {
                    pending.extend(configs.get(&path).map(|read| Value::of_file(read, &read.dir)));
                }
            }
        }
        found
    }
}
