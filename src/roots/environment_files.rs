//! One directory that serves several environments, each with a values file and perhaps a backend file.

use std::{collections::BTreeMap, sync::Arc};

use crate::domain::{
    base::RepoPath,
    terraform::{
        EngineStep, RootCondition, RootId, SAMPLE_FOLDERS, Step, Workflow, is_auto_loaded, is_code, is_hidden,
        is_named_as_a_backend_file, is_values, may_be_for_terragrunt, without_json,
    },
};

/// Words that say what a file is, and not which environment it is for.
const GENERIC_WORDS: [&str; 12] =
    ["backend", "terraform", "variables", "vars", "values", "auto", "config", "main", "s3", "gcs", "azurerm", "local"];

/// The values files and backend files among a directory's own files, by the environment that they name.
#[derive(Default)]
pub struct EnvironmentFiles(BTreeMap<String, Files>);

#[derive(Default)]
struct Files {
    values: Vec<RepoPath>,
    backends: Vec<RepoPath>,
}

/// A root that values files or backend files define.
pub struct Variant {
    pub workflow: Arc<Workflow>,
    pub condition: RootCondition,
}

/// Values files in a root's directory that define no root, and that no root is given.
pub struct UnusedValues {
    pub alone: Vec<RepoPath>,
    /// These files most likely describe an environment, but it is not clear which files belong together.
    pub with_a_backend_file: Vec<RepoPath>,
}

/// Whether `file`, among the own files of the root in `dir`, is of a kind that can belong to one environment.
pub fn is_environment_file(file: &RepoPath, dir: &RepoPath) -> bool {
    // A file of code is never one, and most files are code, so this saves working out their relative paths.
    if is_code(file) {
        return false;
    }
    let Ok(relative) = file.relative_to(dir).parse::<RepoPath>() else { return false };
    let is_loaded_anyway = is_auto_loaded(file) && relative.segments().count() == 1;
    let has_its_type = is_values(file) || may_be_for_terragrunt(file) || is_named_as_a_backend_file(&relative);
    has_its_type && !is_loaded_anyway && !is_hidden(&relative)
}

/// The environment that a file is named after: `prod` for `envs/prod.tfvars`, `envs/prod.backend.hcl`,
/// `backend-prod.conf` and `env/prod/terraform.tfvars`.
fn environment_of(relative: &RepoPath) -> Option<String> {
    let (stem, _) = without_json(relative.file_name()).rsplit_once('.')?;
    let stem = ["-", "_"].iter().fold(stem.to_owned(), |stem, dash| {
        stem.replace(&format!("backend{dash}"), "backend.").replace(&format!("{dash}backend"), ".backend")
    });
    let words: Vec<_> = stem.split('.').filter(|word| !GENERIC_WORDS.contains(word)).collect();
    let name = if words.is_empty() { relative.segments().nth_back(1)?.to_owned() } else { words.join(".") };
    Some(name).filter(|name| !name.is_empty())
}

impl EnvironmentFiles {
    pub fn among<'a>(own_files: impl Iterator<Item = &'a RepoPath>, dir: &RepoPath) -> Self {
        let mut found = Self::default();
        for file in own_files.filter(|file| is_environment_file(file, dir)) {
            let Ok(relative) = file.relative_to(dir).parse::<RepoPath>() else { continue };
            // The second folder of `envs/test/terraform.tfvars` names an environment, so only the first is checked.
            let is_a_sample = relative.segments().next().is_some_and(|folder| SAMPLE_FOLDERS.contains(&folder));
            // A workflow's arguments cannot carry these characters as they are.
            if is_a_sample || relative.as_str().contains(['$', '=']) {
                continue;
            }
            let Some(name) = environment_of(&relative) else { continue };
            let files = found.0.entry(name).or_default();
            if is_values(file) && !is_named_as_a_backend_file(&relative) {
                files.values.push(file.clone());
            } else {
                files.backends.push(file.clone());
            }
        }
        found.0.retain(|_, files| !files.values.is_empty());
        found
    }

    /// All of the files. Each is an input only of the root that it defines, if it defines one.
    pub fn all(&self) -> impl Iterator<Item = &RepoPath> {
        self.0.values().flat_map(|files| files.values.iter().chain(&files.backends))
    }

    /// Defines a root for each pair: the values files of one name and folder, with their one backend file. Removes
    /// those values files from `self`.
    pub fn take_pairs(&mut self, dir: &RepoPath, workflow: &Workflow) -> Vec<(RootId, Variant)> {
        let mut pairs = Vec::new();
        for (name, Files { values, backends }) in &mut self.0 {
            values.sort_by_cached_key(|file| (file.parent(), file.file_name().contains(".auto.")));
            let by_folder: Vec<_> =
                values.chunk_by(|one, other| one.parent() == other.parent()).map(<[_]>::to_vec).collect();
            for own in &by_folder {
                let beside: Vec<_> = backends.iter().filter(|file| file.parent() == own[0].parent()).collect();
                let backend = match (&beside[..], &backends[..]) {
                    (&[backend], _) => backend,
                    ([], [backend]) if by_folder.len() == 1 => backend,
                    _ => continue,
                };
                let name = if by_folder.len() == 1 { name.clone() } else { qualified(name, &own[0], dir) };
                let flag = format!("-backend-config={}", backend.relative_to(dir));
                let workflow = with_values(with_flag(workflow.clone(), &[EngineStep::Init], flag), own, dir);
                let condition = RootCondition::WhileFilesExist(own.iter().chain([backend]).cloned().collect());
                pairs.push((RootId { name: Some(name), ..RootId::at(dir.clone()) }, Variant { workflow, condition }));
                values.retain(|file| !own.contains(file));
            }
        }
        pairs
    }

    /// Defines a root for each values file that is the only one of its name, in the workspace of that name. Removes
    /// that file from `self`.
    pub fn take_workspaces(&mut self, dir: &RepoPath, workflow: &Workflow) -> Vec<(RootId, Variant)> {
        let workspace = |(name, files): (&String, &mut Files)| {
            let id = RootId { workspace: name.parse().ok()?, ..RootId::at(dir.clone()) };
            let is_alone = files.values.len() == 1 && files.backends.is_empty();
            let values = files.values.pop_if(|_| is_alone)?;
            let workflow = with_values(workflow.clone(), std::slice::from_ref(&values), dir);
            let condition = if id.workspace.is_default() {
                RootCondition::Always
            } else {
                RootCondition::IfWorkspaceExists { values, is_changed: false }
            };
            Some((id, Variant { workflow, condition }))
        };
        self.0.iter_mut().filter_map(workspace).collect()
    }

    /// The values files that no root has taken. `None` if there are none.
    pub fn into_unused(self) -> Option<UnusedValues> {
        let (alone, with_a_backend_file): (Vec<_>, Vec<_>) =
            self.0.into_values().partition(|files| files.backends.is_empty());
        let values = |all: Vec<Files>| all.into_iter().flat_map(|files| files.values).collect::<Vec<_>>();
        let unused = UnusedValues { alone: values(alone), with_a_backend_file: values(with_a_backend_file) };
        Some(unused).filter(|unused| !unused.alone.is_empty() || !unused.with_a_backend_file.is_empty())
    }
}

/// Prefixes a name that two folders have with the folder: `eu-prod` for `envs/eu/prod.tfvars`.
fn qualified(name: &str, file: &RepoPath, dir: &RepoPath) -> String {
    let folder = file.parent().map(|folder| folder.relative_to(dir)).unwrap_or_default();
    let words = folder.split('/').filter(|word| ![".", "env", "envs", "environments", name].contains(word));
    words.chain([name]).collect::<Vec<_>>().join("-")
}

/// The name of the file's environment, if one of `roots` is named after that environment.
pub fn environment_among<'a>(
    file: &RepoPath,
    dir: &RepoPath,
    mut roots: impl Iterator<Item = &'a RootId>,
) -> Option<String> {
    environment_of(&file.relative_to(dir).parse().ok()?).filter(|name| roots.any(|root| is_named_after(root, name)))
}

pub fn is_named_after(root: &RootId, environment: &str) -> bool {
    root.name.as_deref().into_iter().chain([root.workspace.as_str()]).any(|name| name.contains(environment))
}

fn with_values(workflow: Workflow, files: &[RepoPath], dir: &RepoPath) -> Arc<Workflow> {
    let flags = files.iter().map(|file| format!("-var-file={}", file.relative_to(dir)));
    flags.fold(workflow, |workflow, flag| with_flag(workflow, &[EngineStep::Plan, EngineStep::Import], flag)).into()
}

fn with_flag(mut workflow: Workflow, commands: &[EngineStep], flag: String) -> Workflow {
    for step in
        [&mut workflow.plan, &mut workflow.apply, &mut workflow.import, &mut workflow.state_rm].into_iter().flatten()
    {
        if let Step::Engine(command, args) = step
            && commands.contains(command)
        {
            args.push(flag.clone());
        }
    }
    workflow
}
