//! The contents of commits. In any of them, `$WORLD` stands for the test's own folder.

use std::path::Path;

pub const APP: &str = "live/dev/app";
pub const DATA: &str = "live/dev/data";
pub const STAGE: &str = "live/stage/app";
pub const PROD: &str = "live/prod/app";

/// A root that needs no provider. Its provisioner writes to the journal, which shows what was really applied without
/// asking the bot.
const ROOT: &str = r#"terraform {
  backend "local" {
    path          = "$WORLD/state/$DIR/terraform.tfstate"
    workspace_dir = "$WORLD/state/$DIR"
  }
}

variable "release" {
  default = "$RELEASE"
}

resource "terraform_data" "service" {
  triggers_replace = var.release

  provisioner "local-exec" {
    command = "sh $WORLD/deploy $DIR ${var.release}"
  }
}
"#;

const MODULE: &str = r#"variable "dir" {}

resource "terraform_data" "shared" {
  triggers_replace = "$RELEASE"

  provisioner "local-exec" {
    command = "sh $WORLD/deploy ${var.dir} module $RELEASE && test ! -e $WORLD/break-${split("/", var.dir)[1]}"
  }
}
"#;

const READER: &str = r#"
data "terraform_remote_state" "below" {
  backend = "local"
  config  = { path = "$WORLD/state/$BELOW/terraform.tfstate" }
}

resource "terraform_data" "link" {
  input = data.terraform_remote_state.below.outputs.address
}
"#;

const LINK: &str = "a symlink to ";
const GITLINK: &str = "a submodule at ";

/// Paths with their text. A path whose text is `None` is deleted.
#[derive(Clone)]
pub struct Files(Vec<(String, Option<String>)>);

pub fn file(path: impl Into<String>, text: impl Into<String>) -> Files {
    Files(vec![(path.into(), Some(text.into()))])
}

/// A file in the root [`APP`].
pub fn in_app(name: &str, text: &str) -> Files {
    file(format!("{APP}/{name}"), text)
}

/// An `atlantis.yaml` in which `text` starts on the second line.
pub fn atlantis_yaml(text: &str) -> Files {
    file("atlantis.yaml", format!("version: 3\n{text}"))
}

pub fn symlink(path: &str, target: &str) -> Files {
    file(path, format!("{LINK}{target}"))
}

/// Pins `commit` at `path`, and leaves `.gitmodules` as it is.
pub fn gitlink(path: &str, commit: &str) -> Files {
    file(path, format!("{GITLINK}{commit}"))
}

/// A submodule, with a `.gitmodules` that lists only this one.
pub fn submodule(path: &str, url: &str, commit: &str) -> Files {
    file(".gitmodules", format!("[submodule \"{path}\"]\n\tpath = {path}\n\turl = {url}\n")).and(gitlink(path, commit))
}

/// A file that makes a push too large for the server's own request, so that `git fetch` has to ask the forge.
pub fn large_file() -> Files {
    let mut random = fastrand::Rng::with_seed(1);
    file("large.md", std::iter::repeat_with(|| random.alphanumeric()).take(1 << 20).collect::<String>())
}

pub fn no_file(path: &str) -> Files {
    Files(vec![(path.to_owned(), None)])
}

/// Deletes what [`root`] wrote.
pub fn no_root(dir: &str) -> Files {
    no_file(&format!("{dir}/main.tf"))
}

/// A root whose apply adds `DIR RELEASE` to the world's journal.
pub fn root(dir: &str, release: &str) -> Files {
    file(format!("{dir}/main.tf"), ROOT.replace("$DIR", dir).replace("$RELEASE", release))
}

/// Like [`root`], with the state of the root at `owner`.
pub fn root_on_state_of(owner: &str, dir: &str, release: &str) -> Files {
    root(dir, release).replacing(&format!("state/{dir}"), &format!("state/{owner}"))
}

/// Like [`root`], with a `block` such as `backend "http"` or `cloud` that has these `settings`.
pub fn root_with_backend(dir: &str, release: &str, block: &str, settings: &str) -> Files {
    root(dir, release)
        .replacing(r#"backend "local""#, block)
        .replacing(&format!(r#"path          = "$WORLD/state/{dir}/terraform.tfstate""#), settings)
        .replacing(&format!(r#"workspace_dir = "$WORLD/state/{dir}""#), "")
}

/// Changes [`APP`], so that its apply adds the texts of these files to the journal, with dashes between them.
pub fn app_reading(paths: &[&str]) -> Files {
    let texts: Vec<_> = paths.iter().map(|path| format!("${{file(\"{path}\")}}")).collect();
    root(APP, "v2").replacing("${var.release}", &texts.join("-"))
}

/// Adds the resource `terraform_data.NAME` to the root at `dir`.
pub fn resource(dir: &str, name: &str) -> Files {
    file(format!("{dir}/{name}.tf"), format!(r#"resource "terraform_data" "{name}" {{}}"#))
}

/// A module whose apply adds `DIR module RELEASE` to the journal, and then fails if the world has a file `break-ENVIRONMENT`.
pub fn shared_module(release: &str) -> Files {
    file("modules/shared/main.tf", MODULE.replace("$RELEASE", release))
}

/// Makes the root at `dir`, which is `live/ENVIRONMENT/NAME`, call [`shared_module`].
pub fn call_of_shared_module(dir: &str) -> Files {
    file(
        format!("{dir}/call.tf"),
        format!("module \"shared\" {{\n  source = \"../../../modules/shared\"\n  dir = \"{dir}\"\n}}"),
    )
}

/// Gives the root at `dir` the output that [`reader_of`] reads.
pub fn address_output(dir: &str, address: &str) -> Files {
    file(format!("{dir}/outputs.tf"), format!(r#"output "address" {{ value = "{address}" }}"#))
}

/// Makes the root at `dir` store the [`address_output`] of the root at `below`.
pub fn reader_of(dir: &str, below: &str) -> Files {
    file(format!("{dir}/below.tf"), READER.replace("$BELOW", below))
}

/// Makes the apply of the root at `dir` fail.
pub fn failure_in(dir: &str) -> Files {
    let resource = "resource \"terraform_data\" \"broken\" {\n  provisioner \"local-exec\" { command = \"false\" }\n}";
    file(format!("{dir}/broken.tf"), resource)
}

impl Files {
    pub fn and(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    #[track_caller]
    pub fn replacing(mut self, old: &str, new: &str) -> Self {
        assert!(self.0.iter().flat_map(|(_, text)| text).any(|text| text.contains(old)), "no file contains {old}");
        self.0.iter_mut().flat_map(|(_, text)| text).for_each(|text| *text = text.replace(old, new));
        self
    }

    /// Each submodule's path, with its pinned commit.
    pub(super) fn gitlinks(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(path, text)| Some((path.as_str(), text.as_ref()?.strip_prefix(GITLINK)?)))
    }

    pub(super) fn write(&self, into: &Path, world: &Path) {
        for (path, text) in &self.0 {
            let path = into.join(path);
            let Some(text) = text else {
                std::fs::remove_file(path).unwrap();
                continue;
            };
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            let text = text.replace("$WORLD", world.to_str().unwrap());
            match text.strip_prefix(LINK) {
                Some(target) => std::os::unix::fs::symlink(target, path).unwrap(),
                None if text.starts_with(GITLINK) => std::fs::create_dir_all(path).unwrap(),
                None => std::fs::write(path, text).unwrap(),
            }
        }
    }
}

/// A script that notes `text` in the journal.
pub fn runbook(text: &str) -> Files {
    file("runbook.md", format!("echo {text} >>$WORLD/journal"))
}

/// A root, three folders deep, whose provisioner runs the [`runbook`].
pub fn root_that_runs_the_runbook(dir: &str) -> Files {
    // The quotes keep the script from counting as the root's input, so the plan stands when the script changes.
    root(dir, "v2").replacing("sh $WORLD/deploy", "cd ../../..; sh run''book.md")
}
