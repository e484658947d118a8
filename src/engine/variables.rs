//! The variables that Atlantis gives to hooks and steps.

use super::Session;
use crate::domain::{args::PlanArgs, names::Login, pull::PullRequest, state::Variables};

fn owned<const N: usize>(pairs: [(&str, &str); N]) -> Variables {
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

/// `by` is `None` when a push is what asks.
pub fn of_the_pull(pull: &PullRequest, by: Option<&Login>, args: &PlanArgs) -> Variables {
    let split = |full_name: &'_ str| {
        full_name.rsplit_once('/').map(|(owner, name)| (owner.to_owned(), name.to_owned())).unwrap_or_default()
    };
    let (base, head) = (split(pull.id.repo.full_name()), split(&pull.labels.head_repo));
    // A backslash before every character, so that a shell which reads them takes none for its own.
    let escaped: Vec<String> = args.words().iter().map(|word| word.chars().flat_map(|c| ['\\', c]).collect()).collect();
    owned([
        ("BASE_BRANCH_NAME", pull.base.as_str()),
        ("BASE_REPO_OWNER", &base.0),
        ("BASE_REPO_NAME", &base.1),
        ("HEAD_BRANCH_NAME", &pull.labels.head_branch),
        ("HEAD_COMMIT", pull.head.as_str()),
        ("HEAD_REPO_OWNER", &head.0),
        ("HEAD_REPO_NAME", &head.1),
        ("PULL_AUTHOR", pull.author.as_str()),
        ("PULL_NUM", &pull.id.number.to_string()),
        ("PULL_URL", &pull.labels.url),
        ("USER_NAME", by.unwrap_or(&pull.author).as_str()),
        ("COMMENT_ARGS", &escaped.join(",")),
    ])
}

impl Session<'_> {
    pub(super) fn of_the_root(&self) -> Variables {
        let (id, engine) = (&self.root.id, &self.engine.version);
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
    }
}
