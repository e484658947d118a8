//! One directory that serves several environments, each with a values file and perhaps a backend file.

use std::{collections::BTreeMap, sync::Arc};

use crate::domain::{
    inputs::{is_auto_loaded, is_hidden, is_named_as_a_backend_file, is_values, may_be_for_terragrunt},
    path::RepoPath,
    root::{Presence, RootId},
    unclaimed::SAMPLE_FOLDERS,
    workflow::{EngineStep, Step, Workflow},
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

/// A root that such files make.
pub struct Variant {
    pub workflow: Arc<Workflow>,
    pub presence: Presence,
}

/// Whether `file`, among the own files of the root in `dir`, is of a kind that can belong to one environment.
pub fn is_environment_file(file: &RepoPath, dir: &RepoPath) -> bool {
    let Ok(relative) = file.seen_from(dir).parse::<RepoPath>() else { return false };
    let is_loaded_anyway = is_auto_loaded(file) && relative.segments().count() == 1;
    let has_its_type = is_values(file) || may_be_for_terragrunt(file) || is_named_as_a_backend_file(&relative);
    has_its_type && !is_loaded_anyway && !is_hidden(&relative)
}

/// `prod` for `envs/prod.tfvars`, `envs/prod.backend.hcl`, `backend-prod.conf` and `env/prod/terraform.tfvars`.
fn environment_of(relative: &RepoPath) -> Option<String> {
    let (stem, _) = relative.file_name().trim_end_matches(".json").rsplit_once('.')?;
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
            let Ok(relative) = file.seen_from(dir).parse::<RepoPath>() else { continue };
            // The second folder of `envs/test/terraform.tfvars` names an environment, so only the first is judged.
            let is_a_sample = relative.segments().next().is_some_and(|folder| SAMPLE_FOLDERS.contains(&folder));
            // A workflow's arguments cannot carry these characters as they are.
            let is_usable = !is_a_sample && !relative.as_str().contains(['$', '=']);
            let Some(name) = environment_of(&relative).filter(|_| is_usable) else { continue };
            let files = found.0.entry(name).or_default();
            match is_values(file) && !is_named_as_a_backend_file(&relative) {
                true => files.values.push(file.clone()),
                false => files.backends.push(file.clone()),
            }
        }
        found.0.retain(|_, files| !files.values.is_empty());
        found
    }

    /// Each belongs only to the root that it makes, if it makes one.
    pub fn all(&self) -> impl Iterator<Item = &RepoPath> {
        self.0.values().flat_map(|files| files.values.iter().chain(&files.backends))
    }

    /// One root for each values file with a backend file of its name. Files whose names are ambiguous make none.
    pub fn pairs(&self, dir: &RepoPath, workflow: &Workflow) -> Vec<(RootId, Variant)> {
        let pair = |(name, files): (&String, &Files)| {
            let ([values], [backend]) = (&files.values[..], &files.backends[..]) else { return None };
            let workflow =
                with_flag(workflow.clone(), &[EngineStep::Init], format!("-backend-config={}", backend.seen_from(dir)));
            let presence = Presence::WhileFilesExist(vec![values.clone(), backend.clone()]);
            let id = RootId { name: Some(name.clone()), ..RootId::at(dir.clone()) };
            Some((id, Variant { workflow: with_values(workflow, values, dir), presence }))
        };
        self.0.iter().filter_map(pair).collect()
    }

    /// One root for each values file alone, in the workspace of its name.
    pub fn workspaces(&self, dir: &RepoPath, workflow: &Workflow) -> Vec<(RootId, Variant)> {
        let workspace = |(name, files): (&String, &Files)| {
            let [values] = &files.values[..] else { return None };
            let id = RootId { workspace: name.parse().ok()?, ..RootId::at(dir.clone()) };
            let presence = match id.workspace.is_default() {
                true => Presence::Always,
                false => Presence::IfWorkspaceExists { values: values.clone(), is_changed: false },
            };
            Some((id, Variant { workflow: with_values(workflow.clone(), values, dir), presence }))
        };
        self.0.iter().filter_map(workspace).collect()
    }
}

fn with_values(workflow: Workflow, values: &RepoPath, dir: &RepoPath) -> Arc<Workflow> {
    with_flag(workflow, &[EngineStep::Plan, EngineStep::Import], format!("-var-file={}", values.seen_from(dir))).into()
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
