//! Tells from its path what kind of file a file is: code, values, documentation and so on.

use crate::domain::base::RepoPath;

/// Whether the file's name has one of the `endings`, with or without `.json` after it.
pub(super) fn has_ending(file: &RepoPath, endings: &[&str]) -> bool {
    endings.iter().any(|ending| without_json(file.as_str()).ends_with(ending))
}

/// The name that the file would have in the native syntax. The engines ignore a name that ends in `.json.json`.
pub fn without_json(name: &str) -> &str {
    name.strip_suffix(".json").unwrap_or(name)
}

/// Whether the engine would load the file as code.
pub fn is_code(file: &RepoPath) -> bool {
    has_ending(file, &[".tf", ".tofu"]) && !file.file_name().starts_with('.')
}

/// Whether the file is an override file. The engine reads those last, so their settings win.
pub fn is_override(file: &RepoPath) -> bool {
    file.file_name().split('.').next().is_some_and(|stem| stem == "override" || stem.ends_with("_override"))
}

pub fn is_values(file: &RepoPath) -> bool {
    has_ending(file, &[".tfvars"])
}

/// Whether the engine loads this values file without `-var-file`, if it lies in the root's directory.
pub fn is_auto_loaded(file: &RepoPath) -> bool {
    has_ending(file, &[".auto.tfvars"]) || without_json(file.file_name()) == "terraform.tfvars"
}

/// Whether the file may be one of Terragrunt's. Other tools that use HCL mark their files with a second extension.
pub fn may_be_for_terragrunt(file: &RepoPath) -> bool {
    let of_other_tools =
        [".pkr.hcl", ".pkrvars.hcl", ".nomad.hcl", ".tftest.hcl", ".tofutest.hcl", ".tfmock.hcl", ".tm.hcl"];
    has_ending(file, &[".hcl"]) && !has_ending(file, &of_other_tools)
}

/// Whether the name of the file, or of its folder, suggests that the file is for `-backend-config`.
pub fn is_named_as_a_backend_file(path: &RepoPath) -> bool {
    let has_the_word =
        |name: &str| name.to_lowercase().split(['.', '-', '_']).any(|word| matches!(word, "backend" | "backends"));
    let is_named = || path.segments().rev().take(2).any(has_the_word);
    has_ending(path, &[".tfbackend"]) || (has_ending(path, &[".hcl", ".tfvars", ".conf", ".config"]) && is_named())
}

pub fn is_markdown(file: &RepoPath) -> bool {
    file.as_str().rsplit_once('.').is_some_and(|(_, extension)| extension.eq_ignore_ascii_case("md"))
}

pub fn is_documentation(file: &RepoPath) -> bool {
    let name = file.file_name().to_lowercase();
    let has_its_extension = [".md", ".markdown", ".mdx", ".rst", ".adoc"].iter().any(|ending| name.ends_with(ending));
    let stem = name.strip_suffix(".txt").unwrap_or(&name);
    let has_its_name = ["readme", "license", "licence", "notice", "changelog", "codeowners"].contains(&stem);
    let is_in_its_folder = file.segments().rev().skip(1).any(|folder| matches!(folder, "doc" | "docs"));
    has_its_extension || has_its_name || (is_in_its_folder && !is_code_or_values(file))
}

/// Whether the file or a folder above it starts with a dot.
pub fn is_hidden(path: &RepoPath) -> bool {
    path.segments().any(|name| name.starts_with('.'))
}

/// Whether the file lies in a cache folder of the engine or Terragrunt. Such a file was committed by mistake.
pub fn is_in_a_cache(file: &RepoPath) -> bool {
    let is_a_cache = |folder| matches!(folder, ".terraform" | ".terragrunt-cache" | ".terragrunt-stack");
    file.as_str().contains(".terra") && file.segments().any(is_a_cache)
}

/// Whether only the engines and Terragrunt read this kind of file. Such a file matters only to the roots that have it
/// as an input.
pub fn is_code_or_values(file: &RepoPath) -> bool {
    has_ending(file, &[".tf", ".tofu", ".tfvars", ".tfbackend"]) || may_be_for_terragrunt(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_json_ending_counts() {
        let path = |name: &str| name.parse::<RepoPath>().unwrap();
        for name in ["terraform.tfvars.json", "a.auto.tfvars.json"] {
            assert!(is_auto_loaded(&path(name)) && !is_auto_loaded(&path(&format!("{name}.json"))));
        }
        assert!(is_code(&path("main.tf.json")) && !is_code(&path("main.tf.json.json")));
    }
}
