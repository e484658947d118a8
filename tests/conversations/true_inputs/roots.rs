//! The shapes of a root: plain, listed in `atlantis.yaml`, one for each environment, a unit, or a unit of a stack.

use serde_json::{Map, json};

use super::{
    generator::Generator,
    repository::{LETTER, Root, Tool},
    scope::{Kind, Scope, block, lines, relative},
};

impl Generator {
    pub fn add_roots(&mut self) {
        let count = self.rng.usize(2..=3);
        while self.repository.roots.len() < count {
            let name = self.name("app");
            let dir = self.pick(&["live/NAME", "live/dev/NAME"]).replace("NAME", &name);
            self.root = Root { dir, is_evaluable: true, ..Root::default() };
            (self.values_files, self.has_a_workflow) = (Vec::new(), false);
            match self.rng.u32(..10) {
                0..3 => self.add_plain_root(),
                3 | 4 => self.add_listed_root(&name),
                5 => self.add_environments(),
                6..9 => self.add_unit(),
                _ => self.add_stack(&name),
            }
        }
        if !self.projects.is_empty() {
            let (projects, workflows): (Vec<_>, Vec<_>) = self.projects.drain(..).unzip();
            let names = projects.iter().map(|project| project["workflow"].as_str().unwrap().to_owned());
            let workflows: Map<_, _> = names.zip(workflows).collect();
            let discovery = json!({ "mode": "enabled" });
            let atlantis_yaml =
                json!({ "version": 3, "autodiscover": discovery, "projects": projects, "workflows": workflows });
            // JSON is YAML too.
            self.write("atlantis.yaml", format!("{atlantis_yaml:#}"));
        }
    }

    fn write_module(&mut self, module: &Scope<'_>) {
        for _ in 0..self.rng.u32(1..=2) {
            self.add_resource(module);
        }
        self.write(&format!("{}/main.tf", module.dir), module.code());
    }

    fn write_root_module(&mut self) {
        let module = Scope::new(Kind::Root, &self.root.dir, None);
        module.add_block("terraform", "backend \"local\" {}");
        self.write_module(&module);
    }

    fn add_plain_root(&mut self) {
        self.write_root_module();
        self.repository.roots.push(self.root.clone());
    }

    /// Its workflow names a values file, through a variable that an `env` step sets.
    fn add_listed_root(&mut self, name: &str) {
        let file = format!("values/{name}.tfvars");
        self.write(&file, "");
        (self.values_files, self.has_a_workflow) = (vec![file.clone()], true);
        self.root.name = Some(name.to_owned());
        self.write_root_module();

        let flag = format!("-var-file={}", relative(&self.root.dir, &file));
        let mut args = self.root.plan_flags.clone();
        let mut variables = self.root.variables.clone();
        if self.one_in(3) {
            variables.push(("TF_CLI_ARGS_plan".to_owned(), flag.clone()));
        } else {
            variables.push(("TIER".to_owned(), name.to_owned()));
            args.push(flag.replace(name, "${TIER}"));
        }
        let set = |(name, value)| json!({ "env": { "name": name, "value": value } });
        let steps = variables.into_iter().map(set).chain([json!("init"), json!({ "plan": { "extra_args": args } })]);
        let project = json!({ "name": name, "dir": self.root.dir, "workflow": name });
        self.projects.push((project, json!({ "plan": { "steps": steps.collect::<Vec<_>>() } })));
        self.root.plan_flags.push(flag);
        self.repository.roots.push(self.root.clone());
    }

    /// One directory, with a values file and a backend file for each of two environments.
    fn add_environments(&mut self) {
        let (values, backend) = self.pick(&[
            ("envs/NAME.tfvars", "envs/NAME.hcl"),
            ("envs/NAME.tfvars", "backends/NAME.tfbackend"),
            ("env/NAME/terraform.tfvars", "env/NAME/backend.tfvars"),
        ]);
        let (dir, names) = (self.root.dir.clone(), ["blue", "green"]);
        self.values_files = names.map(|name| format!("{dir}/{}", values.replace("NAME", name))).into();
        self.write_root_module();
        for name in names {
            let (values, backend) = (values.replace("NAME", name), backend.replace("NAME", name));
            self.write(&format!("{dir}/{values}"), "");
            self.write(&format!("{dir}/{backend}"), format!("path = \"{name}.tfstate\"\n"));
            self.repository.roots.push(Root {
                name: Some(name.to_owned()),
                init_flags: vec![format!("-backend-config={backend}")],
                plan_flags: vec![format!("-var-file={values}")],
                ..self.root.clone()
            });
        }
    }

    fn add_unit(&mut self) {
        self.root.tool = Tool::Terragrunt;
        self.write_unit(&Scope::new(Kind::Unit, &self.root.dir.clone(), None));
        self.repository.roots.push(self.root.clone());
    }

    fn add_stack(&mut self, name: &str) {
        let stack = Scope::new(Kind::Settings, &self.root.dir, None);
        self.root.tool = Tool::Stack(stack.dir.clone());
        self.root.dir += "/.terragrunt-stack/unit";
        let unit = Scope::new(Kind::Unit, &format!("catalog/{name}"), Some(&stack));
        self.write_unit(&unit);
        let (source, values) = (relative(&stack.dir, &unit.dir), block("values =", &lines(&unit.arguments)));
        stack.add_block("unit \"unit\"", &format!("source = \"{source}\"\npath = \"unit\"\n{values}"));
        self.write(&format!("{}/terragrunt.stack.hcl", stack.dir), stack.code());
        self.repository.roots.push(self.root.clone());
    }

    fn write_unit(&mut self, unit: &Scope<'_>) {
        let name = self.name("source");
        let module = Scope::new(Kind::Module, &format!("modules/{name}"), Some(unit));
        self.write_module(&module);
        self.include_generated_code(unit);

        let absolute = format!("\"${{get_repo_root()}}/modules//{name}\"");
        let source = match self.rng.u32(..4) {
            0 => format!("\"{}//{name}\"", relative(&self.root.dir, "modules")),
            1 => format!("get_env(\"PINNED\", \"no\") == \"yes\" ? \"../pinned//{name}\" : {absolute}"),
            2 => format!("\"${{get_repo_root()}}/modules//${{{}}}\"", unit.add_local(&name, format!("\"{name}\""))),
            _ => absolute,
        };
        if unit.caller.is_none() && self.one_in(4) {
            return self
                .write(&format!("{}/terragrunt.hcl.json", unit.dir), unit.unit_as_json(&source, &module.arguments));
        }
        let mut settings = format!("source = {source}\n");
        if self.one_in(3) {
            settings += &self.extra_values_file(&module);
        }
        unit.add_block("terraform", &settings);
        unit.add_block("inputs =", &lines(&module.arguments));
        self.write(&format!("{}/terragrunt.hcl", unit.dir), unit.code());
    }

    /// All units include `root.hcl`. Some include a second file, which generates a resource from what it reads.
    fn include_generated_code(&mut self, unit: &Scope<'_>) {
        let generate = |name: &str, input: &str| {
            let code = format!("resource \"terraform_data\" \"{name}\" {{ input = ${{jsonencode({input})}} }}");
            let body = format!("path = \"{name}.tf\"\nif_exists = \"overwrite\"\ncontents = <<EOF\n{code}\nEOF");
            block(&format!("generate \"{name}\""), &body)
        };
        self.repository.files.insert("root.hcl".to_owned(), generate("shared", &format!("\"{LETTER}\"")));
        unit.includes.borrow_mut().push(("root".to_owned(), "find_in_parent_folders(\"root.hcl\")".to_owned()));
        if self.one_in(3) {
            let (name, parent) = (self.name("generated"), Scope::new(Kind::Settings, "common", None));
            let input = self.shown_value(&parent);
            self.write(&format!("common/{name}.hcl"), parent.code() + &generate(&name, &input));
            unit.includes.borrow_mut().push((name.clone(), format!("\"${{get_repo_root()}}/common/{name}.hcl\"")));
        }
    }

    /// Returns the `extra_arguments` block for a values file that may not exist yet.
    fn extra_values_file(&mut self, module: &Scope<'_>) -> String {
        let name = self.name("extra");
        let (file, setting) = (format!("values/{name}.tfvars"), format!("{name} = \"{LETTER}\"\n"));
        let code = block(&format!("variable \"{name}\""), "default = \"none\"")
            + &block(&format!("output \"{name}\""), &format!("value = var.{name}"));
        self.write(&format!("{}/{name}.tf", module.dir), code);
        if self.one_in(2) {
            self.write(&file, setting)
        } else {
            self.may_add(&file, &setting)
        }
        let body = format!("commands = [\"plan\"]\noptional_var_files = [\"${{get_repo_root()}}/{file}\"]");
        block("extra_arguments \"values\"", &body)
    }
}
