//! The variables that Atlantis gives to hooks and steps.

use crate::{
    domain::{command::Invocation, pull::PullRequest, terraform::Variables},
    engine::Session,
};

fn owned<const N: usize>(pairs: [(&str, &str); N]) -> Variables {
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

pub fn for_pull(pull: &PullRequest, invocation: &Invocation) -> Variables {
    let (head_owner, head_name) = pull.details.head_repo.rsplit_once('/').unwrap_or_default();
    // Every character gets a backslash, so that a shell which reads the arguments treats none as special.
    let escaped: Vec<String> =
        invocation.args.with_operands().iter().map(|word| word.chars().flat_map(|c| ['\\', c]).collect()).collect();
    owned([
        ("BASE_BRANCH_NAME", pull.base.as_str()),
        ("BASE_REPO_OWNER", pull.id.repo.owner()),
        ("BASE_REPO_NAME", pull.id.repo.name()),
        ("HEAD_BRANCH_NAME", &pull.details.head_branch),
        ("HEAD_COMMIT", pull.head.as_str()),
        ("HEAD_REPO_OWNER", head_owner),
        ("HEAD_REPO_NAME", head_name),
        ("PULL_AUTHOR", pull.author.as_str()),
        ("PULL_NUM", &pull.details.number.unwrap_or_default().to_string()),
        ("PULL_URL", &pull.details.url),
        ("USER_NAME", invocation.by.as_ref().unwrap_or(&pull.author).as_str()),
        ("COMMAND_NAME", invocation.command.word()),
        ("PROJECT_NAME", invocation.project.as_deref().unwrap_or_default()),
        ("COMMENT_ARGS", &escaped.join(",")),
    ])
}

impl Session<'_> {
    pub(in crate::engine) fn root_variables(&self) -> Variables {
        let id = &self.root.id;
        let engine = &self.engine.version;
        let path =
            [self.workdir.shims()].into_iter().chain(self.env.path()).chain([self.engine_tools.engines.bin.clone()]);
        let path = std::env::join_paths(path);
        let path = path.map(|path| ("PATH".to_owned(), path.to_string_lossy().into_owned()));
        owned([
            ("DIR", &self.dir().to_string_lossy()),
            ("REPO_REL_DIR", id.dir.as_str()),
            ("WORKSPACE", id.workspace.as_str()),
            ("PROJECT_NAME", id.name.as_deref().unwrap_or_default()),
            ("PLANFILE", &self.workdir.plan_file().to_string_lossy()),
            ("SHOWFILE", &self.workdir.show_file().to_string_lossy()),
            ("ATLANTIS_TERRAFORM_VERSION", &engine.version.to_string()),
            ("ATLANTIS_TERRAFORM_DISTRIBUTION", engine.distribution.program()),
        ])
        .into_iter()
        .chain(path)
        .collect()
    }

    /// Returns the `-var` and `-var-file` arguments that Atlantis adds to a plan.
    pub(in crate::engine) fn atlantis_values(&self) -> Vec<String> {
        let value = |name: &str| self.variables.get(name).cloned().unwrap_or_default();
        let owner = value("BASE_REPO_OWNER");
        let name = value("BASE_REPO_NAME");
        let values = [
            ("user", value("USER_NAME")),
            ("repo", format!("{owner}/{name}")),
            ("repo_name", name),
            ("repo_owner", owner),
            ("pull_num", value("PULL_NUM")),
        ];
        let mut args = Vec::new();
        // Engines from 0.12 on refuse a variable that is not declared.
        if !self.engine.version.is_at_least(0, 12) {
            args.extend(values.map(|(name, value)| format!("-var=atlantis_{name}={value}")));
        }
        let file = format!("env/{}.tfvars", self.root.id.workspace);
        if self.dir().join(&file).is_file() {
            args.push(format!("-var-file={file}"));
        }
        args
    }
}
