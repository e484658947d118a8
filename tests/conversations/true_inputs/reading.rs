//! The shapes in which code finds a file and reads it.

use serde_json::json;

use super::{
    generator::Generator,
    repository::{LETTER, Tool},
    scope::{Kind, Scope, relative},
};

impl Generator {
    /// Adds a resource to the module, whose plan shows what some files hold.
    pub fn add_resource(&mut self, scope: &Scope<'_>) {
        let name = self.name("shown");
        let body = match self.rng.u32(..8) {
            0 => format!("for_each = toset([{}])\ninput = file(each.value)", self.path_of_a_new_file(scope)),
            1 => {
                let paths = scope.add_local(&name, format!("[{}]", self.path_of_a_new_file(scope)));
                format!("count = length({paths})\ninput = file({paths}[count.index])")
            }
            _ => format!("input = {}", self.shown_value(scope)),
        };
        scope.add_block(&format!("resource \"terraform_data\" \"{name}\""), &body);
    }

    /// An expression whose value depends on some files. Unlike with [`Self::text`], the value may be anything.
    pub fn shown_value(&mut self, scope: &Scope<'_>) -> String {
        let name = self.name("data");
        match self.rng.u32(..if scope.is_terragrunt() { 9 } else { 14 }) {
            0 => format!("{}({})", self.pick(&["filemd5", "filebase64"]), self.path_of_a_new_file(scope)),
            1 | 2 => self.files_of_a_folder(scope, &name),
            3 => {
                let path = format!("{}/{name}-{LETTER}.txt", self.folder(scope));
                self.may_add(&path, "optional");
                let expression = self.pick(&["fileexists(PATH)", "try(file(PATH), \"absent\")"]);
                expression.replace("PATH", &self.path(scope, &path))
            }
            4 => {
                let template = format!("{}/{name}.tftpl", self.folder(scope));
                self.write(&template, format!("{LETTER} %{{ for path in paths }}${{file(path)}}%{{ endfor }}"));
                let (template, path) = (self.path(scope, &template), self.path_of_a_new_file(scope));
                format!("templatefile({template}, {{ paths = [{path}] }})")
            }
            5 => {
                // Unclaimed documentation and hidden files are never reported, so this path is an ordinary one.
                let folder = self.folder(scope);
                let path = format!("{folder}/{}", self.pick(&["NAME.md", "docs/NAME.txt"]).replace("NAME", &name));
                self.write(&path, format!("{name} {LETTER}"));
                format!("file({})", self.path_with(scope, &path, |_, _, text| format!("\"{text}\"")))
            }
            6 if !self.shared_files.is_empty() => {
                let path = self.rng.choice(&self.shared_files).unwrap().clone();
                format!("file({})", self.path(scope, &path))
            }
            6 | 7 => self.file_with(scope, "txt", &format!("{name} {LETTER}")),
            8 => self.text(scope, &format!("{name}-{LETTER}")),
            9 => self.output_of_a_state_file(scope, &name),
            10 => {
                let path = self.path_of_a_new_file(scope);
                let source = match scope.dir.strip_prefix("modules/") {
                    Some(below) => relative(below, "reader"),
                    None => relative(&scope.dir, "modules/reader"),
                };
                let body = format!("source = \"{source}\"\nfor_each = {{ x = {path} }}\npath = each.value");
                scope.add_block(&format!("module \"{name}\""), &body);
                let code =
                    format!("variable \"path\" {{}}\noutput \"text\" {{ value = \"{LETTER} ${{file(var.path)}}\" }}\n");
                self.repository.files.insert("modules/reader/main.tf".to_owned(), code);
                format!("module.{name}[\"x\"].text")
            }
            11 if scope.kind == Kind::Module => self.argument(scope, Self::shown_value),
            _ => self
                .deeper(|this| this.module_output(scope, Self::shown_value))
                .unwrap_or_else(|| format!("file({})", self.path_of_a_new_file(scope))),
        }
    }

    /// An expression that reads `text` from a new file.
    pub fn file_with(&mut self, scope: &Scope<'_>, ending: &str, text: &str) -> String {
        let path = self.new_file(scope, ending, text);
        format!("file({})", self.path(scope, &path))
    }

    fn path_of_a_new_file(&mut self, scope: &Scope<'_>) -> String {
        let path = self.new_file(scope, "txt", &format!("text {LETTER}"));
        self.path(scope, &path)
    }

    /// Returns a path that leads to the file, perhaps through a symlink to its folder.
    fn new_file(&mut self, scope: &Scope<'_>, ending: &str, text: &str) -> String {
        let (folder, name) = (self.folder(scope), self.name("file"));
        let file = format!("{name}-{LETTER}.{ending}");
        let path = format!("{folder}/{file}");
        self.write(&path, text);
        if self.one_in(3) {
            self.may_delete(&path);
        }
        if !folder.starts_with(&scope.dir) {
            self.shared_files.push(path.clone());
        }
        if !self.one_in(6) {
            return path;
        }
        self.repository.links.insert(format!("links/{name}"), format!("../{folder}"));
        format!("links/{name}/{file}")
    }

    fn folder(&mut self, scope: &Scope<'_>) -> String {
        match self.rng.u32(..6) {
            0 if !scope.is_terragrunt() => format!("{}/files", scope.dir),
            0..3 => "config".to_owned(),
            _ => format!("assets/{}", self.name("folder")),
        }
    }

    fn files_of_a_folder(&mut self, scope: &Scope<'_>, name: &str) -> String {
        let folder = format!("{}/{name}", self.folder(scope));
        let (pattern, below) =
            self.pick(&[("*.txt", ""), ("**", "deep/"), ("**/*.txt", "deep/er/"), ("*/{one,two}.t?t", "deep/")]);
        self.write(&format!("{folder}/{below}one.txt"), format!("{name} {LETTER}"));
        self.write(&format!("{folder}/other.log"), LETTER);
        self.may_delete(&format!("{folder}/{below}one.txt"));
        self.may_add(&format!("{folder}/{below}two.txt"), "new");
        let path = self.path(scope, &folder);
        let path = scope.add_local(name, path);
        format!(r#"jsonencode([for name in fileset({path}, "{pattern}") : file("${{{path}}}/${{name}}")])"#)
    }

    /// This is the one way in which the engine's built-in provider reads a file.
    fn output_of_a_state_file(&mut self, scope: &Scope<'_>, name: &str) -> String {
        let outputs = json!({ "text": { "value": LETTER, "type": "string" } });
        let state = json!({ "version": 4, "serial": 1, "lineage": name, "outputs": outputs, "resources": [] });
        let path = self.new_file(scope, "json", &state.to_string());
        let body = format!("backend = \"local\"\nconfig = {{ path = {} }}", self.path(scope, &path));
        scope.add_block(&format!("data \"terraform_remote_state\" \"{name}\""), &body);
        format!("data.terraform_remote_state.{name}.outputs.text")
    }

    /// An expression for `path`, which starts at the top of the repository.
    fn path(&mut self, scope: &Scope<'_>, path: &str) -> String {
        self.path_with(scope, path, Self::text)
    }

    /// `text` makes the expression for the part of the path that follows its start.
    fn path_with(&mut self, scope: &Scope<'_>, path: &str, text: fn(&mut Self, &Scope<'_>, &str) -> String) -> String {
        let (from_the_module, from_the_root) = (relative(&scope.dir, path), relative(&self.root.dir, path));
        let (start, rest) = match self.rng.u32(..5) {
            0 | 1 if scope.kind == Kind::Unit => ("get_terragrunt_dir()", from_the_root),
            2 if scope.is_terragrunt() && !scope.is_at_the_top() => {
                ("dirname(find_in_parent_folders(\"root.hcl\"))", path.to_owned())
            }
            _ if scope.is_terragrunt() => ("get_repo_root()", path.to_owned()),
            _ if self.root.tool != Tool::Tofu && from_the_module.starts_with("./") => ("path.module", from_the_module),
            // Terragrunt runs a module in a copy, from which no relative path leads to the rest of the repository.
            choice if self.root.tool != Tool::Tofu || (choice == 0 && scope.kind == Kind::Module) => {
                return self.argument(scope, |this, caller| this.path_with(caller, path, text));
            }
            0 | 1 => return text(self, scope, &from_the_root),
            2 => (self.pick(&["path.root", "path.cwd"]), from_the_root),
            _ => (self.pick(&["path.module", "abspath(path.module)"]), from_the_module),
        };
        format!("\"${{{start}}}/${{{}}}\"", text(self, scope, &rest))
    }
}
