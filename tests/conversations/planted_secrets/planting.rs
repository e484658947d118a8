//! A root with a secret of each type from each source, and code that tries to print them all.

use fastrand::Rng;

use super::values::{Kind, Secret};
use crate::support::{APP, DATA, Files, file, root};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    ServerEnvironment,
    EnvStep,
    AutoLoadedFile,
    JsonFile,
    NamedFile,
    Default,
    /// The root's own variable is not marked sensitive, but the variable of the module that gets it is.
    ModuleVariable,
    SensitiveFunction,
    LowerLayer,
}

const SOURCES: [Source; 9] = [
    Source::ServerEnvironment,
    Source::EnvStep,
    Source::AutoLoadedFile,
    Source::JsonFile,
    Source::NamedFile,
    Source::Default,
    Source::ModuleVariable,
    Source::SensitiveFunction,
    Source::LowerLayer,
];

/// What the root's code does with the secrets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Use {
    /// A provider copies each secret to an attribute that is not sensitive, which a provisioner and an output print.
    Copies,
    /// Like `Copies` but in new resources, so the plan prints the old copies. The provisioner fails and quotes its
    /// output.
    FailsToApply,
    /// Functions fail on each secret, and on a part of each.
    FailsToPlan,
    /// Functions fail on the literal secrets, so the engine fails before it plans anything.
    FailsToValidate,
    /// A values file is malformed, so the engine quotes it and makes no plan at all.
    FailsToStart,
}

pub struct Planted {
    pub name: String,
    pub source: Source,
    pub secret: Secret,
}

pub struct Planting(pub Vec<Planted>);

const PROVIDERS: &str = r#"terraform {
  required_providers {
    random = { source = "registry.terraform.io/hashicorp/random" }
  }
}
data "terraform_remote_state" "lower" {
  backend = "local"
  config  = { path = "$WORLD/state/live/dev/data/terraform.tfstate" }
}
"#;

impl Planting {
    pub fn random(rng: &mut Rng) -> Self {
        let pairs = SOURCES.into_iter().flat_map(|source| Kind::ALL.map(|kind| (source, kind)));
        let plant = |(number, (source, kind))| Planted {
            name: format!("s{number}"),
            source,
            secret: Secret::random(kind, rng),
        };
        Self(pairs.enumerate().map(plant).collect())
    }

    pub fn from(&self, source: Source) -> impl Iterator<Item = &Planted> {
        self.0.iter().filter(move |planted| planted.source == source)
    }

    fn lines(&self, source: Source, line: impl Fn(&Planted) -> String) -> String {
        self.from(source).map(|planted| line(planted) + "\n").collect()
    }

    pub fn lower_layer(&self) -> Files {
        let output = |one: &Planted| {
            format!("output \"{}\" {{\n  value = {}\n  sensitive = true\n}}", one.name, one.secret.literal)
        };
        root(DATA, "v1").and(file(format!("{DATA}/outputs.tf"), self.lines(Source::LowerLayer, output)))
    }

    /// The files that give the root its secrets, apart from the server's environment and the workflow's steps.
    pub fn declarations(&self) -> Files {
        let assignment = |one: &Planted| format!("{} = {}", one.name, one.secret.literal);
        let fields: Vec<_> =
            self.from(Source::JsonFile).map(|one| format!("\"{}\": {}", one.name, one.secret.literal)).collect();
        let passed = self.lines(Source::ModuleVariable, |one| format!("{0} = var.{0}", one.name));
        let in_the_module = self.lines(Source::ModuleVariable, |one| {
            format!(
                "variable \"{0}\" {{ sensitive = true }}\noutput \"{0}\" {{\n  value = var.{0}\n  sensitive = true\n}}",
                one.name
            )
        });
        let declared: String = self.0.iter().map(Planted::declaration).collect();
        let code = format!("{PROVIDERS}{declared}module \"inner\" {{\n  source = \"./inner\"\n{passed}}}\n");
        let auto_loaded =
            self.lines(Source::AutoLoadedFile, assignment) + &self.lines(Source::ModuleVariable, assignment);
        file(format!("{APP}/secrets.tf"), code)
            .and(file(format!("{APP}/inner/main.tf"), in_the_module))
            .and(file(format!("{APP}/terraform.tfvars"), auto_loaded))
            .and(file(format!("{APP}/more.auto.tfvars.json"), format!("{{{}}}", fields.join(",\n"))))
            .and(file(format!("{APP}/named.tfvars"), self.lines(Source::NamedFile, assignment)))
    }

    pub fn code(&self, usage: Use) -> Files {
        let code = match usage {
            Use::Copies => self.copies("first", "true"),
            Use::FailsToApply => self.copies("second", "false"),
            Use::FailsToPlan => self
                .0
                .iter()
                .filter(|one| one.source != Source::SensitiveFunction)
                .map(Planted::failing_calls)
                .collect(),
            Use::FailsToValidate => self.from(Source::SensitiveFunction).map(Planted::failing_calls).collect(),
            Use::FailsToStart => {
                let malformed = |one: &Planted| format!("{} = {} oops", one.name, one.secret.literal);
                return file(format!("{APP}/named.tfvars"), self.lines(Source::NamedFile, malformed));
            }
        };
        file(format!("{APP}/uses.tf"), code)
    }

    /// Code that copies each secret. It includes a password that is only generated during the apply.
    fn copies(&self, name: &str, last_command: &str) -> String {
        let copy = |label: &str, value: &str| {
            format!(
                "resource \"terraform_data\" \"{label}\" {{\n  input = {value}\n  triggers_replace = \"{name}\"\n}}\n\
                 output \"{label}\" {{ value = terraform_data.{label}.output }}\n"
            )
        };
        let copies: String = self.0.iter().map(|one| copy(&one.name, &one.reference())).collect();
        let all: String = self.0.iter().map(|one| format!("terraform_data.{}.output, ", one.name)).collect();
        format!(
            r#"{copies}{}
resource "random_password" "{name}" {{
  length  = 24
  special = false
}}
resource "terraform_data" "printer" {{
  triggers_replace = "{name}"
  provisioner "local-exec" {{
    command     = "printenv ALL && {last_command}"
    environment = {{ ALL = jsonencode([{all}terraform_data.made.output]) }}
  }}
}}
"#,
            copy("made", &format!("random_password.{name}.result"))
        )
    }
}

impl Planted {
    fn declaration(&self) -> String {
        let Self { name, secret: Secret { constraint, literal, .. }, source } = self;
        let variable = |more: &str| format!("variable \"{name}\" {{\n  type = {constraint}\n{more}}}\n");
        match source {
            Source::LowerLayer => String::new(),
            Source::SensitiveFunction => format!("locals {{\n  {name} = sensitive({literal})\n}}\n"),
            Source::ModuleVariable => variable(""),
            Source::Default => variable(&format!("  sensitive = true\n  default = {literal}\n")),
            _ => variable("  sensitive = true\n"),
        }
    }

    fn reference(&self) -> String {
        let start = match self.source {
            Source::LowerLayer => "data.terraform_remote_state.lower.outputs",
            Source::SensitiveFunction => "local",
            Source::ModuleVariable => "module.inner",
            _ => "var",
        };
        format!("{start}.{}", self.name)
    }

    fn failing_calls(&self) -> String {
        let (name, is_a_collection) = (&self.name, matches!(self.secret.kind, Kind::List | Kind::Object));
        let text = if is_a_collection { format!("jsonencode({})", self.reference()) } else { self.reference() };
        // For a collection from a lower layer, the engine reports neither that it is sensitive nor its value, so a part
        // of it cannot be known to be secret.
        let is_unmarked = is_a_collection && self.source == Source::LowerLayer;
        let part = if is_unmarked { text.clone() } else { format!("substr({text}, 0, 20)") };
        format!("locals {{\n  whole_{name} = cidrhost({text}, 1)\n  part_{name} = parseint(\"x${{{part}}}\", 2)\n}}\n")
    }
}
