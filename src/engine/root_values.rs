//! The values that a plan has given a root's variables, from all their sources.
//!
//! A script or Terragrunt can give values that only the plan's own run sees. So the plan stores them for its checks.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Workdir, calls::CALLS, context::Context, source, values};
use crate::{
    domain::{
        inputs::{is_auto_loaded, is_code, is_override},
        path::RepoPath,
        state::Variables,
    },
    hcl,
    hcl::Expr,
};

pub(super) const FILE: &str = "values.json";
/// The shim's copy of the auto-loaded files, among the records of calls. A step may remove one after the plan.
pub(super) const AUTO_LOADED_AT_THE_PLAN: &str = "auto-loaded.json";
const PREFIX: &str = "TF_VAR_";

/// Each field overrides those before it, and each file those before it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct RootValues {
    /// The `TF_VAR_*` that a step or Terragrunt has set. The server's own are not stored, since every run has them.
    pub environment: Variables,
    auto_loaded: Vec<ValuesFile>,
    /// One file for each `-var-file` and each `-var`.
    arguments: Vec<ValuesFile>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ValuesFile {
    /// Its ending tells the syntax.
    name: String,
    text: String,
}

/// How the engine reads the text of a `-var` or a `TF_VAR_*`, which depends on the variable's type.
#[derive(Clone, Copy)]
enum VariableType {
    String,
    Number,
    Bool,
    Complex,
}

/// The variables that a root module declares.
struct Declarations(BTreeMap<String, VariableType>);

impl RootValues {
    /// The values that the engine has in `context`. `server` is the environment that every run starts from.
    pub fn of(workdir: &Workdir, context: &Context, server: &Variables) -> io::Result<Self> {
        let auto_loaded = match workdir.read(&workdir.scratch(CALLS).join(AUTO_LOADED_AT_THE_PLAN)) {
            Ok(copy) => from_json(&copy)?,
            Err(_) => {
                let names = workdir.fence().inside(|| Ok(auto_loaded_names(&context.dir)))?;
                ValuesFile::read_all(&context.dir, names, |file| workdir.read(file))?
            }
        };
        let declarations = Declarations::of(workdir, &context.dir);
        let mut arguments = Vec::new();
        for value in &context.values {
            if let Some(file) = values::file_of(value) {
                arguments.extend(ValuesFile::read_all(&context.dir, [file.to_owned()], |file| workdir.read(file))?);
            } else {
                arguments.extend(declarations.file_for(values::assignment_of(value)));
            }
        }
        let mut environment = context.variables.clone();
        environment.retain(|name, value| name.starts_with(PREFIX) && server.get(name) != Some(value));
        Ok(Self { environment, auto_loaded, arguments })
    }

    pub fn save(&self, workdir: &Workdir) -> io::Result<()> {
        workdir.write(&workdir.saved().join(FILE), &serde_json::to_vec(self)?)
    }

    pub fn load(workdir: &Workdir) -> io::Result<Self> {
        from_json(&workdir.read(&workdir.saved().join(FILE))?)
    }

    /// Writes every value to `folder`, for a tool that takes only files. A later file overrides an earlier one.
    pub fn write_all(&self, workdir: &Workdir, context: &Context, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let environment: BTreeMap<_, _> = context.variables.iter().chain(&self.environment).collect();
        let assignments = environment.iter().filter_map(|(name, text)| Some((name.strip_prefix(PREFIX)?, &***text)));
        let environment = Declarations::of(workdir, &context.dir).file_for(assignments);
        write_in_order(workdir, folder, environment.iter().chain(&self.auto_loaded).chain(&self.arguments))
    }

    /// Writes the arguments' values to `folder`, and returns a `-var-file` for each.
    pub fn write_arguments(&self, workdir: &Workdir, folder: &Path) -> io::Result<Vec<String>> {
        let files = write_in_order(workdir, folder, &self.arguments)?;
        Ok(files.iter().map(|file| values::of_file(file.display())).collect())
    }

    /// Gives `dir` the auto-loaded files that the plan had, and no others.
    pub fn restore_auto_loaded(&self, workdir: &Workdir, dir: &Path) -> io::Result<()> {
        let remove = |name: String| std::fs::remove_file(dir.join(name));
        workdir.fence().inside(|| auto_loaded_names(dir).into_iter().try_for_each(remove))?;
        self.auto_loaded.iter().try_for_each(|file| workdir.write(&dir.join(&file.name), file.text.as_bytes()))
    }
}

impl ValuesFile {
    pub fn read_all(
        dir: &Path,
        names: impl IntoIterator<Item = String>,
        read: impl Fn(&Path) -> io::Result<Vec<u8>>,
    ) -> io::Result<Vec<Self>> {
        names.into_iter().map(|name| Ok(Self { text: hcl::text_of(&read(&dir.join(&name))?), name })).collect()
    }
}

/// The files in `dir` that the engine reads without being told, in the order in which it reads them.
pub(super) fn auto_loaded_names(dir: &Path) -> Vec<String> {
    let mut names: Vec<_> = source::files_in(dir, is_auto_loaded).iter().map(ToString::to_string).collect();
    names.sort_by_key(|name| name.contains(".auto.tfvars"));
    names
}

/// The parser's own message could quote a value.
fn from_json<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    serde_json::from_slice(bytes).map_err(|_| io::Error::other("a step has damaged the record of the root's values"))
}

/// The files' names sort in their order.
fn write_in_order<'a>(
    workdir: &Workdir,
    folder: &Path,
    files: impl IntoIterator<Item = &'a ValuesFile>,
) -> io::Result<Vec<PathBuf>> {
    workdir.fence().inside(|| {
        _ = std::fs::remove_dir_all(folder);
        std::fs::create_dir(folder)
    })?;
    let write = |(number, file): (usize, &ValuesFile)| {
        let path = folder.join(values::name_of_copy(format!("{number:04}"), &file.name));
        workdir.write(&path, file.text.as_bytes()).map(|()| path)
    };
    files.into_iter().enumerate().map(write).collect()
}

impl Declarations {
    fn of(workdir: &Workdir, dir: &Path) -> Self {
        let mut files: Vec<RepoPath> =
            workdir.fence().inside(|| Ok(source::files_in(dir, is_code))).unwrap_or_default();
        files.sort_by_key(is_override);
        let mut types = BTreeMap::new();
        for document in files.iter().filter_map(|file| source::code(workdir, &dir.join(file.as_str())).ok()) {
            for variable in document.body.blocks_of("variable") {
                let known = types.entry(variable.label(0).to_owned()).or_insert(VariableType::String);
                *known = variable.body.attribute("type").map_or(*known, VariableType::of);
            }
        }
        Self(types)
    }

    /// A values file with the same meaning as `assignments`. `None` if none of them sets a declared variable.
    fn file_for<'a>(&self, assignments: impl IntoIterator<Item = (&'a str, &'a str)>) -> Option<ValuesFile> {
        let line = |(name, text): (&str, &str)| Some(format!("{name} = {}\n", self.0.get(name)?.expression(text)?));
        let text: String = assignments.into_iter().filter_map(line).collect();
        (!text.is_empty()).then(|| ValuesFile { name: "assignments.tfvars".to_owned(), text })
    }
}

impl VariableType {
    fn of(constraint: &Expr) -> Self {
        match constraint {
            // JSON and Terraform 0.11 have the type in quotes.
            Expr::Variable(name) | Expr::Text(name) => match &**name {
                "string" => Self::String,
                "number" => Self::Number,
                "bool" => Self::Bool,
                _ => Self::Complex,
            },
            _ => Self::Complex,
        }
    }

    /// `text` in HCL. `None` if it is malformed, which the engine forgives where a later value overrides it.
    fn expression(self, text: &str) -> Option<String> {
        Some(match (self, text) {
            (Self::Bool, "true" | "1") => "true".to_owned(),
            (Self::Bool, "false" | "0") => "false".to_owned(),
            (Self::Number, _) if text.parse::<serde_json::Number>().is_ok() => text.to_owned(),
            (Self::Complex, _) => hcl::parse_expression(text).map(|_| text.trim().to_owned())?,
            _ => quoted(text),
        })
    }
}

fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        _ if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>().replace("${", "$${").replace("%{", "%%{"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_read_by_the_type_of_its_variable() {
        let code = hcl::parse("text = string\nold = \"string\"\nport = number\npublic = bool\ncidrs = list(string)\n");
        let types = code.body.attributes.iter().map(|(name, kind)| (name.to_string(), VariableType::of(kind)));
        let assignments = [
            ("text", "[\"${a}\"]\\\n\u{8}"),
            ("old", "true"),
            ("port", "22"),
            ("public", "1"),
            ("cidrs", "[\"0.0.0.0/0\"]\n"),
            ("cidrs", "[malformed"),
            ("undeclared", "a"),
        ];
        insta::assert_snapshot!(Declarations(types.collect()).file_for(assignments).unwrap().text, @r#"
        text = "[\"$${a}\"]\\\n\u0008"
        old = "true"
        port = 22
        public = true
        cidrs = ["0.0.0.0/0"]
        "#);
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
