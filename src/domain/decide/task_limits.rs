//! Limits on a server's tasks, so that a repository whose forge or git hangs cannot take them all.

use crate::domain::base::Repo;

/// How many tasks of one kind may run at once.
#[derive(Clone, Copy)]
pub struct TaskLimits {
    pub per_repo: usize,
    /// A repository with no task may pass this limit, because the others may all hang.
    pub total: usize,
}

impl TaskLimits {
    /// `running` has the repository of each task that runs.
    pub fn admit<'a>(self, repo: Option<&Repo>, running: impl ExactSizeIterator<Item = Option<&'a Repo>>) -> bool {
        let total = running.len();
        let own = running.filter(|other| *other == repo).count();
        own == 0 || (own < self.per_repo && total < self.total)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_repository_gets_a_task_and_none_gets_all() {
        let [one, two, three] =
            ["one", "two", "three"].map(|name| format!("forge.test/acme/{name}").parse::<Repo>().unwrap());
        let limits = TaskLimits { per_repo: 2, total: 3 };
        let admits = |repo, running: &[&Repo]| limits.admit(Some(repo), running.iter().map(|repo| Some(*repo)));
        assert!(admits(&one, &[&one]));
        assert!(!admits(&one, &[&one, &one]));
        assert!(!admits(&two, &[&one, &one, &two]));
        assert!(admits(&three, &[&one, &one, &two]));
    }
}
