//! The values that a plan has given a root's variables, from all their sources.
//!
//! A script or Terragrunt can give values that only the plan's own run sees. So the plan stores them for its checks.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{declarations::Declarations, source, values};
use crate::{
    domain::{
        base::RepoPath,
        terraform::{Variables, is_auto_loaded},
    },
    engine::{
        Workdir,
        calls::{context::Context, record::CALLS_DIR},
    },
    hcl,
    roots::Syntax,
};

pub const FILE: &str = "values.json";
/// The shim's copy of the auto-loaded files, in the folder of call records. It is needed because a step may remove such
/// a file after the plan.
pub const AUTO_LOADED_AT_THE_PLAN: &str = "auto-loaded.json";

/// The `variables` of a plan's JSON. They stay text, because parsing would round a long number.
pub type PlannedVariables = BTreeMap<String, Box<RawValue>>;

/// Each field overrides the fields before it, and each file overrides the files before it.
#[derive(Clone, Serialize, Deserialize)]
pub struct RootValues {
    /// The `TF_VAR_*` that a step or Terragrunt has set. The server's own variables are not stored, because every run
    /// has them.
    pub environment: Variables,
    auto_loaded: Vec<ValuesFile>,
    /// One file for each `-var-file` and each `-var`.
    arguments: Vec<ValuesFile>,
    /// The values in the plan itself. They override the fields above, which come from records that the plan's code
    /// could have changed.
    #[serde(default)]
    pub planned: PlannedVariables,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ValuesFile {
    /// The file's name, whose extension decides between HCL and JSON.
    name: String,
    text: String,
}

impl RootValues {
    /// Collects the values that the engine has in `context`. `server` is the environment that every run starts from.
    pub fn of(workdir: &Workdir, context: &Context, server: &Variables) -> io::Result<Self> {
        let auto_loaded = match workdir.read(&workdir.scratch(CALLS_DIR).join(AUTO_LOADED_AT_THE_PLAN)) {
            Ok(copy) => from_json(&copy)?,
            Err(_) => {
                let names = workdir.sandbox().inside(|| Ok(auto_loaded_names(&context.dir)))?;
                ValuesFile::read_all(&context.dir, names, |file| workdir.read(file))?
            }
        };
        let declarations = Declarations::of(workdir, &context.dir);
        let mut arguments = Vec::new();
        for value in &context.values {
            if let Some(file) = values::file_of(value) {
                arguments.extend(ValuesFile::read_all(&context.dir, [file.to_owned()], |file| workdir.read(file))?);
            } else {
                arguments.extend(ValuesFile::in_hcl(declarations.assignments(values::assignment_of(value))));
            }
        }
        let mut environment = context.variables.clone();
        environment.retain(|name, value| name.starts_with(values::ENV_PREFIX) && server.get(name) != Some(value));
        Ok(Self { environment, auto_loaded, arguments, planned: PlannedVariables::new() })
    }

    pub fn save(&self, workdir: &Workdir) -> io::Result<()> {
        workdir.write_json(&workdir.saved().join(FILE), self)
    }

    pub fn load(workdir: &Workdir) -> io::Result<Self> {
        from_json(&workdir.read(&workdir.saved().join(FILE))?)
    }

    /// Writes every value to `folder`, for a tool that takes only files. A later file overrides an earlier one.
    pub fn write_all(&self, workdir: &Workdir, context: &Context, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let assignments: BTreeMap<_, _> =
            values::in_environment(&context.variables).chain(values::in_environment(&self.environment)).collect();
        let declarations = Declarations::of(workdir, &context.dir);
        let environment = ValuesFile::in_hcl(declarations.assignments(assignments));
        let planned = ValuesFile::in_hcl(declarations.planned_values(&self.planned));
        let files: Vec<_> =
            environment.iter().chain(self.auto_loaded()).chain(&self.arguments).chain(&planned).collect();
        let documents = files.iter().map(|file| Syntax::of_values(&file.name).parse(&file.text));
        let defaults = ValuesFile::in_hcl(declarations.defaults_in_place_of_null(documents));
        write_in_order(workdir, folder, files.into_iter().chain(&defaults))
    }

    /// Writes the arguments' values to `folder`, and returns a `-var-file` for each.
    pub fn write_arguments(&self, workdir: &Workdir, folder: &Path) -> io::Result<Vec<String>> {
        let files = write_in_order(workdir, folder, &self.arguments)?;
        Ok(files.iter().map(|file| values::of_file(file.display())).collect())
    }

    /// Gives `dir` exactly the auto-loaded files that the plan had.
    pub fn restore_auto_loaded(&self, workdir: &Workdir, dir: &Path) -> io::Result<()> {
        let remove = |name: String| std::fs::remove_file(dir.join(name));
        workdir.sandbox().inside(|| auto_loaded_names(dir).into_iter().try_for_each(remove))?;
        self.auto_loaded().try_for_each(|file| workdir.write(&dir.join(&file.name), file.text.as_bytes()))
    }

    /// Keeps only the names that the engine would load, because a script of the plan can write any name into the shim's
    /// record.
    fn auto_loaded(&self) -> impl Iterator<Item = &ValuesFile> {
        let is_loaded =
            |name: &str| !name.contains('/') && name.parse::<RepoPath>().is_ok_and(|name| is_auto_loaded(&name));
        self.auto_loaded.iter().filter(move |file| is_loaded(&file.name))
    }
}

impl ValuesFile {
    /// Returns `None` if `text` is empty.
    fn in_hcl(text: String) -> Option<Self> {
        (!text.is_empty()).then(|| Self { name: "assignments.tfvars".to_owned(), text })
    }

    pub fn read_all(
        dir: &Path,
        names: impl IntoIterator<Item = String>,
        read: impl Fn(&Path) -> io::Result<Vec<u8>>,
    ) -> io::Result<Vec<Self>> {
        names.into_iter().map(|name| Ok(Self { text: hcl::text_of(&read(&dir.join(&name))?), name })).collect()
    }
}

/// Lists the values files in `dir` that the engine loads automatically, in the order in which it loads them.
pub fn auto_loaded_names(dir: &Path) -> Vec<String> {
    let mut names: Vec<_> = source::names_in(dir, is_auto_loaded).iter().map(ToString::to_string).collect();
    names.sort_by_key(|name| name.contains(".auto.tfvars"));
    names
}

/// Drops the parser's own message, which could quote a value.
fn from_json<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    serde_json::from_slice(bytes).map_err(|_| io::Error::other("a step has damaged the record of the root's values"))
}

/// Replaces the content of `folder` with `files`, under names that sort in the given order.
fn write_in_order<'a>(
    workdir: &Workdir,
    folder: &Path,
    files: impl IntoIterator<Item = &'a ValuesFile>,
) -> io::Result<Vec<PathBuf>> {
    workdir.sandbox().inside(|| {
        _ = std::fs::remove_dir_all(folder);
        std::fs::create_dir(folder)
    })?;
    let write = |(number, file): (usize, &ValuesFile)| {
        let path = folder.join(values::name_of_copy(format!("{number:04}"), &file.name));
        workdir.write(&path, file.text.as_bytes()).map(|()| path)
    };
    files.into_iter().enumerate().map(write).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forged_record_names_no_file_other_than_an_auto_loaded_one() {
        let names = ["bad.tf", "../a.auto.tfvars", "/a.auto.tfvars", "b/../a.auto.tfvars", "a.auto.tfvars"];
        let files = names.map(|name| serde_json::json!({ "name": name, "text": "" }));
        let stored = serde_json::json!({ "environment": {}, "auto_loaded": files, "arguments": [] });
        let values: RootValues = from_json(stored.to_string().as_bytes()).unwrap();
        assert_eq!(values.auto_loaded().map(|file| &file.name).collect::<Vec<_>>(), ["a.auto.tfvars"]);
    }

    #[test]
    fn auto_loaded_files_come_in_the_engines_order() {
        let dir = tempfile::tempdir().unwrap();
        let expected = ["terraform.tfvars", "terraform.tfvars.json", "a.auto.tfvars.json", "z.auto.tfvars"];
        for name in expected.iter().rev().chain(&["prod.tfvars"]) {
            std::fs::write(dir.path().join(name), "").unwrap();
        }
        assert_eq!(auto_loaded_names(dir.path()), expected);
    }
}
