//! A comment by the bot, as snapshots show it.

use std::{collections::BTreeMap, fmt, path::Path};

/// Displays only the bot's own text. The engine's output that follows it is long and differs between versions.
pub struct Reply(pub(super) String);

impl Reply {
    pub fn in_full(&self) -> &str {
        &self.0
    }

    /// The table's rows as `ROOT: RESULT`, for tests that do not care about the rest of the comment.
    pub fn results(&self) -> String {
        self.rows().iter().map(|(root, result)| format!("{root}: {result}")).collect::<Vec<_>>().join("\n")
    }

    /// The table's roots, none of which may have failed or been refused.
    #[track_caller]
    pub fn roots(&self) -> Vec<&str> {
        self.assert_lacks(" failed** |")
            .assert_lacks("| **Not ")
            .assert_lacks("**Not planned**")
            .rows()
            .into_keys()
            .collect()
    }

    /// Each root's result. For a plan that succeeded, the result is only its counts.
    fn rows(&self) -> BTreeMap<&str, String> {
        let lines = || self.bot_text().lines();
        let cells = |line| str::split(line, '|').map(str::trim).skip(1).collect::<Vec<_>>();
        let header = lines().find(|line| line.starts_with("| Root |")).map(cells).unwrap_or_default();
        let mut rows = BTreeMap::new();
        for row in lines().filter(|line| line.starts_with("| ") && !line.starts_with("| Root |")).map(cells) {
            let mut filled = header.iter().zip(&row).filter(|(_, cell)| !cell.is_empty());
            let counts = filled.clone().filter_map(|(column, cell)| match *column {
                "Root" | "Environment" | "Checks" | "Note" => None,
                "Result" | "Other" => Some((*cell).to_owned()),
                action => Some(format!("{} to {}", cell.trim_matches('*'), action.to_lowercase())),
            });
            let counts = Some(counts.collect::<Vec<_>>().join(", ")).filter(|counts| !counts.is_empty());
            let note = filled.rfind(|(column, _)| **column == "Note").map_or("No counts", |(_, cell)| cell);
            let result = counts.unwrap_or_else(|| note.to_owned());
            rows.extend(names_in(row[0]).map(|root| (root, result.clone())));
        }
        let clean = self.bot_text().split_once("No changes in ").map_or("", |(_, rest)| rest);
        let clean =
            clean.split_once("</summary>\n\n").map_or(clean, |(_, names)| names).lines().take(1).flat_map(names_in);
        rows.extend(clean.map(|root| (root, "No changes".to_owned())));
        rows
    }

    #[track_caller]
    pub fn assert_contains(&self, words: &str) -> &Self {
        assert!(self.0.contains(words), "{words:?} is not in:\n{}", self.0);
        self
    }

    #[track_caller]
    pub fn assert_lacks(&self, words: &str) -> &Self {
        assert!(!self.0.contains(words), "{words:?} is in:\n{}", self.0);
        self
    }

    /// A comment about slow runs is posted early, and edited as they end.
    pub(super) fn is_finished(&self) -> bool {
        ![" | Queued", " | Waiting", " | Running", "| ⏳", " being planned"]
            .iter()
            .any(|cell| self.bot_text().contains(cell))
    }

    pub(super) fn is_being_checked(&self) -> bool {
        self.bot_text().lines().any(|line| line.starts_with("| ") && line.contains(" running"))
    }

    /// The id in the `plangate export-state ID` that the comment suggests.
    #[track_caller]
    pub fn rescued_state_id(&self) -> &str {
        self.0.split_once("export-state ").unwrap().1.split(' ').next().unwrap()
    }

    pub fn checks(&self) -> &str {
        self.0.split("\n\n#### ").find_map(|section| section.strip_prefix("Checks\n\n")).unwrap_or_default()
    }

    fn bot_text(&self) -> &str {
        self.0.split_once("\n\n#### ").map_or(&self.0, |(own, _)| own)
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.bot_text())
    }
}

/// Keeps out of snapshots what differs from run to run, or between the engines. Every test compiles these patterns, so
/// they have no Unicode classes, which are slow to compile in a debug build.
pub(super) fn snapshot_settings(world: &Path) -> insta::Settings {
    let mut settings = insta::Settings::clone_current();
    settings.add_filter(r"\A<!-- plangate:[!-~]+ -->\n", "");
    settings.add_filter(r"\n\n<sub>Audit record `[0-9]+:[0-9a-f]{64}`</sub>", "");
    settings.add_filter(&regex::escape(world.to_str().unwrap()), "[world]");
    settings.add_filter(r"`[0-9a-f]{7,40}`", "`[commit]`");
    settings.add_filter(r"<code>[0-9a-f]{7}<", "<code>[commit]<");
    settings.add_filter(r"\[id=[0-9a-f-]{36}\]", "[id]");
    settings.add_filter(r"complete after [0-9]+s", "complete after [time]");
    settings.add_filter(r"export-state [0-9]+", "export-state [id]");
    settings.add_filter(r"OpenTofu|Terraform", "[engine]");
    settings
}

fn names_in(markdown: &str) -> impl Iterator<Item = &str> {
    markdown.split('`').skip(1).step_by(2)
}
