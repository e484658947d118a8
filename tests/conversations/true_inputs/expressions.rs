//! The shapes through which a text, such as a part of a path, reaches the place where it is used.
//!
//! Each function returns an expression that gives the `wanted` text in `scope`, and writes what that needs.

use serde_json::json;

use super::{
    generator::Generator,
    repository::{LETTER, Tool},
    scope::{Kind, Scope, block, in_json, lines, relative},
};

/// Each of these expressions evaluates to the text that replaces `TEXT`.
const FUNCTIONS: [&str; 24] = [
    r#"(1 < 2 ? TEXT : "other")"#,
    r#"(contains(["x"], "y") ? "other" : TEXT)"#,
    r#""%{ if length("x") == 1 }${TEXT}%{ else }other%{ endif }""#,
    r#""%{ for part in [TEXT] ~} ${part} %{~ endfor }""#,
    r#"{ key = "other", key = TEXT }.key"#,
    r#"lookup({ key = TEXT }, "key", "other")"#,
    r#"lookup({ key = "other" }, "absent", TEXT)"#,
    r#"merge({ key = "other" }, { key = TEXT })["key"]"#,
    r#"try({ key = "other" }["absent"], TEXT)"#,
    r#"coalesce("", TEXT)"#,
    r#"element(concat(["other"], [TEXT]), 3)"#,
    r#"one([for key, item in { x = TEXT, y = "other" } : item if key == "x"])"#,
    r#"{ for item in [TEXT] : "key" => item... }.key[0]"#,
    r#"flatten([[{ key = TEXT }][*].key])[0]"#,
    r#"keys({ (TEXT) = 1 })[0]"#,
    r#"values(zipmap(["key"], [TEXT]))[0]"#,
    r#"join("/", split("/", TEXT))"#,
    r#"format("%[2]s%[1]s", [TEXT, ""]...)"#,
    r#"formatlist("%s", [TEXT])[0]"#,
    r#"replace("x${TEXT}", "/^x/", "")"#,
    r#"regex("^x(.*)$", "x${TEXT}")[0]"#,
    r#"trimsuffix(substr("x${TEXT}y", 1, -1), "y")"#,
    r#"sort(setsubtract([TEXT, "other"], ["other"]))[0]"#,
    r#"setproduct(["other"], [TEXT])[0][1]"#,
];

/// These expressions evaluate to the text too, but plangate need not know their functions.
const RARE_FUNCTIONS: [&str; 4] = [
    "base64decode(base64encode(TEXT))",
    "jsondecode(jsonencode({ key = TEXT })).key",
    "chunklist([TEXT], 1)[0][0]",
    r#"(md5("x") == "" ? "other" : TEXT)"#,
];

impl Generator {
    pub fn text(&mut self, scope: &Scope<'_>, wanted: &str) -> String {
        let shape = |this: &mut Self| match this.rng.u32(..40) {
            0..5 => this.two_parts(scope, wanted),
            5..12 => this.pick(&FUNCTIONS).replace("TEXT", &this.text(scope, wanted)),
            12 => {
                this.root.is_evaluable = false;
                this.pick(&RARE_FUNCTIONS).replace("TEXT", &this.text(scope, wanted))
            }
            13..18 => this.local(scope, wanted),
            18..23 => this.decoded_file(scope, wanted),
            _ if scope.is_terragrunt() => this.terragrunt_setting(scope, wanted),
            23..28 => this.module_output(scope, |this, module| this.text(module, wanted)),
            28 => {
                let (name, value) = (this.name("note"), this.text(scope, wanted));
                scope.add_block(&format!("resource \"terraform_data\" \"{name}\""), &format!("input = {value}"));
                format!("terraform_data.{name}.input")
            }
            _ if scope.kind == Kind::Root => this.root_variable(scope, wanted),
            _ => this.argument(scope, |this, caller| this.text(caller, wanted)),
        };
        self.deeper(shape).unwrap_or_else(|| format!("\"{wanted}\""))
    }

    fn two_parts(&mut self, scope: &Scope<'_>, wanted: &str) -> String {
        let Some((at, _)) = self.rng.choice(wanted.match_indices('/').collect::<Vec<_>>()) else {
            return self.local(scope, wanted);
        };
        let (first, second) = (self.text(scope, &wanted[..at]), self.text(scope, &wanted[at + 1..]));
        match self.rng.u32(..3) {
            0 => format!(r#""${{{first}}}/${{{second}}}""#),
            1 => format!(r#"format("%s/%s", {first}, {second})"#),
            _ => format!(r#"join("/", [{first}, {second}])"#),
        }
    }

    fn local(&mut self, scope: &Scope<'_>, wanted: &str) -> String {
        let (name, value, dir) = (self.name("local"), self.text(scope, wanted), &scope.dir);
        let definition = block("locals", &format!("{name} = {value}"));
        match self.rng.u32(..if scope.is_terragrunt() { 2 } else { 6 }) {
            0 => _ = scope.add_local(&name, value),
            1 => {
                // The word that ends the heredoc also stands inside it.
                let heredoc = format!("split(\"\\n\", <<-END\n  END;\n  ${{{value}}}\n  THE END\n  END\n)[1]");
                scope.add_local(&name, heredoc);
            }
            2 => self
                .write(&format!("{dir}/{name}.tf.json"), json!({ "locals": { &name: in_json(&value) } }).to_string()),
            3 => {
                scope.add_local(&name, format!("\"{}\"", wanted.replace(LETTER, "b")));
                self.write(&format!("{dir}/{name}_override.tf"), definition);
                self.may_delete(&format!("{dir}/{name}_override.tf"));
            }
            4 if self.root.tool == Tool::Tofu => {
                let target = format!("snippets/{name}.tf");
                self.write(&target, definition);
                self.repository.links.insert(format!("{dir}/{name}.tf"), relative(dir, &target));
            }
            _ => {
                self.write(&format!("{dir}/{name}.tf"), definition);
                self.may_add(&format!("{dir}/{name}.tofu"), &block("locals", &format!("{name} = \"{wanted}\"")));
            }
        }
        format!("local.{name}")
    }

    fn decoded_file(&mut self, scope: &Scope<'_>, wanted: &str) -> String {
        let (ending, text, expression) = self.pick(&[
            ("yaml", "paths:\n  - \"WANTED\"\n", "yamldecode(FILE).paths[0]"),
            ("yaml", "base: &base\n  path: 'WANTED'\napp:\n  <<: *base\n", "yamldecode(FILE).app.path"),
            ("json", r#"{"app": {"path": "WANTED"}}"#, "jsondecode(FILE).app.path"),
            ("csv", "name,path\napp,WANTED\n", "csvdecode(FILE)[0].path"),
            ("txt", "WANTED\n", "trimspace(FILE)"),
        ]);
        expression.replace("FILE", &self.file_with(scope, ending, &text.replace("WANTED", wanted)))
    }

    /// Calls a new module, whose output is the expression that `value` makes in that module.
    pub fn module_output(&mut self, scope: &Scope<'_>, value: impl FnOnce(&mut Self, &Scope<'_>) -> String) -> String {
        let name = self.name("module");
        // Terragrunt copies only what lies in `modules`, so the modules of a unit reach each other from there.
        let (dir, source) = match (self.one_in(3), scope.dir.strip_prefix("modules/")) {
            (true, _) => (format!("{}/modules/{name}", scope.dir), format!("./modules/{name}")),
            (false, Some(below)) => (format!("modules/{name}"), relative(below, &name)),
            (false, None) => (format!("modules/{name}"), relative(&scope.dir, &format!("modules/{name}"))),
        };
        let module = Scope::new(Kind::Module, &dir, Some(scope));
        let value = value(self, &module);
        module.add_block("output \"text\"", &format!("value = {value}"));
        self.write(&format!("{dir}/main.tf"), module.code());

        let source = match self.one_in(4) {
            true => {
                format!("\"{}${{{}}}\"", source.trim_end_matches(&name), scope.add_local(&name, format!("\"{name}\"")))
            }
            false => format!("\"{source}\""),
        };
        let (repetition, key) = self.pick(&[("", ""), ("count = 1\n", "[0]"), ("for_each = { x = 1 }\n", "[\"x\"]")]);
        let body = format!("source = {source}\n{repetition}{}", lines(&module.arguments));
        scope.add_block(&format!("module \"{name}\""), &body);
        format!("module.{name}{key}.text")
    }

    /// Declares a variable, for which the caller gives the expression that `value` makes in the caller's scope.
    pub fn argument(&mut self, scope: &Scope<'_>, value: impl FnOnce(&mut Self, &Scope<'_>) -> String) -> String {
        let (name, value) = (self.name("argument"), value(self, scope.caller.unwrap()));
        let (declaration, given, field) = self.pick(&[
            ("type = string", "VALUE", ""),
            ("default = \"other\"", "VALUE", ""),
            ("type = list(string)", "[VALUE]", "[0]"),
            (
                "type = map(object({ path = string, size = optional(number, 1) }))",
                "{ x = { path = VALUE } }",
                ".x.path",
            ),
        ]);
        scope.add_block(&format!("variable \"{name}\""), declaration);
        scope.arguments.borrow_mut().push((name.clone(), given.replace("VALUE", &value)));
        format!("var.{name}{field}")
    }

    fn root_variable(&mut self, scope: &Scope<'_>, wanted: &str) -> String {
        let (name, dir) = (self.name("variable"), &scope.dir);
        let (setting, mut default) = (format!("{name} = \"{wanted}\"\n"), wanted.replace(LETTER, "b"));
        // An edit cannot reach a workflow's words, since the way in which a person plans the root would change with it.
        let fixed = wanted.replace(LETTER, "a");
        match self.rng.u32(..8) {
            0 | 1 if self.has_a_workflow => self.root.variables.push((format!("TF_VAR_{name}"), fixed)),
            2 if self.has_a_workflow => self.root.plan_flags.push(format!("-var={name}={fixed}")),
            0..6 if !self.values_files.is_empty() => {
                self.values_files.clone().iter().for_each(|file| self.write(file, &setting));
            }
            0 | 1 => self.write(&format!("{dir}/terraform.tfvars"), setting),
            2 | 3 => self.write(&format!("{dir}/{name}.auto.tfvars.json"), json!({ &name: wanted }).to_string()),
            4..7 => {
                self.write(&format!("{dir}/{name}.auto.tfvars"), setting);
                self.may_delete(&format!("{dir}/{name}.auto.tfvars"));
            }
            _ => {
                default = wanted.to_owned();
                self.may_add(&format!("{dir}/{name}.auto.tfvars"), &setting);
            }
        }
        scope.add_block(&format!("variable \"{name}\""), &format!("default = \"{default}\""));
        format!("var.{name}")
    }

    fn terragrunt_setting(&mut self, scope: &Scope<'_>, wanted: &str) -> String {
        let name = self.name("settings");
        match (self.rng.u32(..10), scope.caller) {
            (0..5, Some(stack)) => {
                let value = self.text(stack, wanted);
                scope.arguments.borrow_mut().push((name.clone(), value));
                format!("values.{name}")
            }
            (0..3, _) if scope.kind == Kind::Unit => {
                let path = self.settings_file(scope, &name, wanted);
                scope.includes.borrow_mut().push((name.clone(), path));
                format!("include.{name}.locals.text")
            }
            (0..7, _) => format!("read_terragrunt_config({}).locals.text", self.settings_file(scope, &name, wanted)),
            (7, _) => format!("get_env(\"NOT_SET\", {})", self.text(scope, wanted)),
            _ => {
                self.root.is_evaluable = false;
                self.write(
                    &format!("scripts/{name}.sh"),
                    format!("cat \"$(dirname \"$0\")/../accounts/{name}.txt\"\n"),
                );
                self.write(&format!("accounts/{name}.txt"), wanted);
                format!(r#"run_cmd("--terragrunt-quiet", "sh", "${{get_repo_root()}}/scripts/{name}.sh")"#)
            }
        }
    }

    /// Writes a Terragrunt file whose local `text` is `wanted`, and returns an expression for its path.
    fn settings_file(&mut self, reader: &Scope<'_>, name: &str, wanted: &str) -> String {
        let dir = if reader.is_at_the_top() { "common" } else { self.pick(&["common", "."]) };
        let settings = Scope::new(Kind::Settings, dir, None);
        let value = self.text(&settings, wanted);
        settings.add_local("text", value);
        if !settings.is_at_the_top() {
            self.write(&format!("common/{name}.hcl"), settings.code());
            return format!("\"${{get_repo_root()}}/common/{name}.hcl\"");
        }
        self.write(&format!("{name}.hcl"), settings.code());
        self.may_add(&format!("live/{name}.hcl"), &block("locals", &format!("text = \"{wanted}\"")));
        format!("find_in_parent_folders(\"{name}.hcl\")")
    }
}
