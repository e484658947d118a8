//! A comment by the bot, as snapshots show it.

use std::{fmt, path::Path};

/// Displays the bot's own words. The engine's, which follow them, are long and differ between versions.
pub struct Reply(pub(super) String);

impl Reply {
    pub fn in_full(&self) -> &str {
        &self.0
    }

    /// The table's rows as `ROOT: RESULT`, for when the rest is not the point.
    pub fn results(&self) -> String {
        self.rows().map(|(root, result)| format!("{root}: {result}")).collect::<Vec<_>>().join("\n")
    }

    /// The table's roots, none of which may have failed or been refused.
    #[track_caller]
    pub fn roots(&self) -> Vec<&str> {
        self.assert_lacks(" failed** |").assert_lacks("| **Not ").rows().map(|(root, _)| root).collect()
    }

    fn rows(&self) -> impl Iterator<Item = (&str, &str)> {
        self.own_words().lines().filter_map(|line| line.strip_prefix("| `")?.strip_suffix(" |")?.split_once("` | "))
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
        !["` | Queued", "` | Waiting", "` | Running"].iter().any(|cell| self.own_words().contains(cell))
    }

    pub(super) fn is_being_checked(&self) -> bool {
        self.own_words().lines().any(|line| line.starts_with("| `") && line.contains(" running"))
    }

    pub fn checks(&self) -> &str {
        self.0.split("\n\n#### ").find_map(|section| section.strip_prefix("Checks\n\n")).unwrap_or_default()
    }

    fn own_words(&self) -> &str {
        self.0.split_once("\n\n#### ").map_or(&self.0, |(own, _)| own)
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.own_words())
    }
}

/// Keeps out of snapshots what differs from run to run, or between the engines.
pub(super) fn snapshot_settings(world: &Path) -> insta::Settings {
    let mut settings = insta::Settings::clone_current();
    settings.add_filter(r"\A<!-- plangate:\S+ -->\n", "");
    settings.add_filter(&regex::escape(world.to_str().unwrap()), "[world]");
    settings.add_filter(r"`[0-9a-f]{7,40}`", "`[commit]`");
    settings.add_filter(r"\[id=[0-9a-f-]{36}\]", "[id]");
    settings.add_filter(r"complete after \d+s", "complete after [time]");
    settings.add_filter(r"export-state \d+", "export-state [id]");
    settings.add_filter(r"OpenTofu|Terraform", "[engine]");
    settings
}
