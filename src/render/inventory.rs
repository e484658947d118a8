//! The inventory as `plangate inventory` and `/api/inventory` give it.

use jiff::Timestamp;
use serde::Serialize;

use crate::domain::{
    base::{EnvName, Login, Repo, RepoPath, Sha},
    records::{ApplyResult, InventoryRow, InventoryStatus},
    terraform::{RootId, Workspace},
};

/// One root. The names of the fields are public.
#[derive(Serialize)]
pub struct InventoryLine {
    repo: Repo,
    dir: RepoPath,
    workspace: Workspace,
    name: Option<String>,
    environment: Option<EnvName>,
    status: InventoryStatus,
    commit: Option<Sha>,
    pull: Option<u64>,
    owed: Vec<u64>,
    /// The owed changes that came without a pull request.
    owed_commits: Vec<Sha>,
    by: Option<Login>,
    at: Option<Timestamp>,
    result: Option<ApplyResult>,
    /// The last apply of other code before that which succeeded, and its pull request.
    last_good_commit: Option<Sha>,
    last_good_pull: Option<u64>,
    state: Option<String>,
    is_former_state: bool,
}

impl InventoryLine {
    /// With `pull`, this lists only the roots that this pull request has applied last, or that it is owed to.
    pub fn list(rows: Vec<InventoryRow>, pull: Option<u64>) -> Vec<Self> {
        let is_wanted = |line: &Self| pull.is_none_or(|pull| line.pull == Some(pull) || line.owed.contains(&pull));
        rows.into_iter().map(Self::of).filter(is_wanted).collect()
    }

    fn of(InventoryRow { entry, environment }: InventoryRow) -> Self {
        let mut owed: Vec<_> = entry.owed().filter_map(|debt| debt.change.pull).collect();
        owed.dedup();
        let without_pull = entry.owed().filter(|debt| debt.change.pull.is_none());
        let last = entry.last_apply.as_ref();
        Self {
            status: entry.status(),
            commit: last.map(|apply| apply.commit.clone()),
            pull: last.and_then(|apply| apply.pull),
            owed,
            owed_commits: without_pull.map(|debt| debt.change.commit.clone()).collect(),
            by: last.and_then(|apply| apply.by.clone()),
            at: last.map(|apply| apply.at),
            result: last.map(|apply| apply.result),
            last_good_commit: entry.last_good.as_ref().map(|apply| apply.commit.clone()),
            last_good_pull: entry.last_good.as_ref().and_then(|apply| apply.pull),
            state: entry.state.map(|state| state.address),
            is_former_state: entry.root.former_state.is_some(),
            environment,
            repo: entry.repo,
            dir: entry.root.dir,
            workspace: entry.root.workspace,
            name: entry.root.name,
        }
    }

    fn cells(&self) -> [String; 7] {
        let Self { dir, workspace, name, .. } = self;
        let root = RootId { dir: dir.clone(), workspace: workspace.clone(), name: name.clone(), former_state: None };
        let applied = self
            .pull
            .map(|pull| format!("#{pull}"))
            .into_iter()
            .chain(self.commit.iter().map(|commit| commit.short().to_owned()));
        let applied = applied.chain(self.at.map(|at| at.strftime("%F").to_string()));
        let owed = self
            .owed
            .iter()
            .map(|pull| format!("#{pull}"))
            .chain(self.owed_commits.iter().map(|commit| commit.short().to_owned()));
        let good = self
            .last_good_pull
            .map(|pull| format!("#{pull}"))
            .into_iter()
            .chain(self.last_good_commit.iter().map(|commit| commit.short().to_owned()));
        let cells = [
            self.repo.to_string(),
            format!("{root}{}", if self.is_former_state { " (former state)" } else { "" }),
            self.environment.as_ref().map(ToString::to_string).unwrap_or_default(),
            <&str>::from(self.status).to_owned(),
            applied.collect::<Vec<_>>().join(" "),
            owed.collect::<Vec<_>>().join(" "),
            good.collect::<Vec<_>>().join(" "),
        ];
        // A folder's name can have characters that a terminal would obey.
        cells.map(|cell| if cell.is_empty() { "-".to_owned() } else { cell.replace(char::is_control, "?") })
    }
}

pub fn table(lines: &[InventoryLine]) -> String {
    let heading = ["REPO", "ROOT", "ENVIRONMENT", "STATUS", "LAST APPLY", "OWED", "LAST GOOD"].map(str::to_owned);
    let rows: Vec<_> = [heading].into_iter().chain(lines.iter().map(InventoryLine::cells)).collect();
    let widths: [usize; 7] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default());
    let line = |row: &[String; 7]| {
        let padded: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        format!("{}\n", padded.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}
