//! The contents of commits. In any of them, `$WORLD` stands for the test's own folder.

use std::path::Path;

pub const APP: &str = "live/dev/app";
pub const DATA: &str = "live/dev/data";

/// It needs no provider, and the journal shows from outside the bot what was really applied.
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

#[derive(Clone)]
pub struct Files(Vec<(String, String)>);

pub fn file(path: impl Into<String>, text: impl Into<String>) -> Files {
    Files(vec![(path.into(), text.into())])
}

/// A root whose apply adds `DIR RELEASE` to the world's journal.
pub fn root(dir: &str, release: &str) -> Files {
    file(format!("{dir}/main.tf"), ROOT.replace("$DIR", dir).replace("$RELEASE", release))
}

impl Files {
    pub fn and(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    #[track_caller]
    pub fn replacing(mut self, old: &str, new: &str) -> Self {
        assert!(self.0.iter().any(|(_, text)| text.contains(old)), "no file contains {old}");
        self.0.iter_mut().for_each(|(_, text)| *text = text.replace(old, new));
        self
    }

    pub(super) fn write(&self, into: &Path, world: &Path) {
        for (path, text) in &self.0 {
            let path = into.join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text.replace("$WORLD", world.to_str().unwrap())).unwrap();
        }
    }
}
