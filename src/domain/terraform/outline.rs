//! Splits the engine's text of a plan into blocks, one for each resource.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::{Action, Change};
use crate::domain::base::{Digest, truncate_middle};

/// The size limits of one block and of a whole outline. Once the outline is full, each further block keeps only its
/// first line.
const MAX_BLOCK_BYTES: usize = 50_000;
const MAX_OUTLINE_BYTES: usize = 8 << 20;
const MAX_BLOCKS: usize = 100_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    pub blocks: Vec<PlanBlock>,
    /// How many resources have been left out.
    pub omitted: usize,
    /// Equal for plans that change the same lines, even if the unchanged values around those lines differ.
    #[serde(rename = "likeness")]
    pub diff_digest: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanBlock {
    pub kind: BlockKind,
    /// The resource's address, or empty if the block is not about a resource.
    pub address: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BlockKind {
    Change(Action),
    /// The resource was changed outside the engine.
    Drift,
    /// A warning, or what a script has printed.
    Remark,
    /// The standard text that the engine prints around every plan.
    Boilerplate,
}

/// How a line of a block differs from the state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LineMark {
    Added,
    Removed,
    Changed,
}

/// Builds an outline line by line, while the engine prints the plan.
#[derive(Default)]
pub struct OutlineBuilder {
    outline: Outline,
    current: Option<PlanBlock>,
    marker: LineMarker,
    diff_digest: Sha256,
    bytes: usize,
}

/// Finds the lines of the engine's text that are changes. It must see all lines in order.
#[derive(Default)]
struct LineMarker {
    /// Inside a heredoc, the column of its attribute's name.
    heredoc: Option<usize>,
}

const WARNING: &str = "Warning: ";

const BOILERPLATE: [&str; 16] = [
    "Terraform used the selected providers",
    "OpenTofu used the selected providers",
    "plan. Resource actions are indicated",
    "Resource actions are indicated",
    "An execution plan has been generated",
    "Terraform will perform the following",
    "OpenTofu will perform the following",
    "Plan: ",
    "Note: Objects have changed outside of",
    "Terraform detected the following changes made outside",
    "OpenTofu detected the following changes made outside",
    "Unless you have made equivalent changes",
    "You can apply this plan to save these new output values",
    "This is a refresh-only plan",
    "No changes.",
    "Terraform has compared your real infrastructure",
];

impl LineMarker {
    /// Returns the line's mark and the column of its sign. A `-` in a heredoc's own text is not a mark, which shows in
    /// its deeper indentation.
    fn mark(&mut self, line: &str) -> Option<(LineMark, usize)> {
        let rest = line.trim_start_matches(' ');
        let column = line.len() - rest.len();
        if rest.is_empty() {
            return None;
        }
        let mark = match rest.split(' ').next()? {
            "+" => Some(LineMark::Added),
            "-" => Some(LineMark::Removed),
            "~" => Some(LineMark::Changed),
            "-/+" | "+/-" if column == 0 => Some(LineMark::Removed),
            _ => None,
        };
        match self.heredoc {
            Some(start) if column == start + 2 => return mark.map(|mark| (mark, column)),
            Some(start) if column > start => return None,
            _ => self.heredoc = None,
        }
        if rest.trim_end_matches(" # forces replacement").ends_with("<<-EOT") {
            self.heredoc = Some(if mark.is_some() { column + 2 } else { column });
        }
        mark.map(|mark| (mark, column))
    }
}

/// Each line, with its mark and the column of its sign.
pub fn marked_lines(text: &str) -> Vec<(&str, Option<(LineMark, usize)>)> {
    let mut marker = LineMarker::default();
    let mut lines = Vec::<(&str, _)>::new();
    let depth = |line: &str| line.len() - line.trim_start().len();
    for line in text.lines() {
        // If a whole value is not known yet, the engine marks each of its old lines as removed, although they may stay.
        if matches!(line.trim_start().strip_suffix(" -> (known after apply)"), Some("}" | "]" | ")" | "EOT")) {
            let inside =
                lines.iter_mut().rev().take_while(|(earlier, _)| earlier.is_empty() || depth(earlier) > depth(line));
            for (_, mark) in inside {
                *mark = None;
            }
        }
        lines.push((line, marker.mark(line)));
    }
    lines
}

impl OutlineBuilder {
    pub fn push(&mut self, line: &str) {
        let mark = self.marker.mark(line);
        let is_in_a_resource =
            self.current.as_ref().is_some_and(|block| matches!(block.kind, BlockKind::Change(_) | BlockKind::Drift));
        if let Some((kind, address)) = heading(line) {
            self.start(kind, address);
        } else if line.is_empty() && !is_in_a_resource {
            // An empty line ends a paragraph of boilerplate, but not a remark.
            if self.current.as_ref().is_none_or(|block| block.kind == BlockKind::Boilerplate) {
                return self.close();
            }
        } else if BOILERPLATE.iter().any(|start| line.starts_with(start)) {
            self.start(BlockKind::Boilerplate, "");
        } else if line.trim_start_matches("│ ").starts_with(WARNING)
            || self.current.as_ref().is_none_or(|block| block.text.starts_with("Plan: "))
            || (is_in_a_resource && !line.is_empty() && !line.starts_with(' ') && mark.is_none())
        {
            self.start(BlockKind::Remark, "");
        }

        let Some(block) = &mut self.current else { return };
        let is_context = matches!(
            block.kind,
            BlockKind::Change(Action::Change | Action::Replace | Action::Output) | BlockKind::Drift
        ) && mark.is_none()
            && self.marker.heredoc.is_none()
            && !line.starts_with("  # ");
        if block.kind != BlockKind::Boilerplate && !is_context {
            self.diff_digest.update([line, "\n"].concat());
        }
        block.text.extend([line, "\n"]);
        if block.text.len() > 4 * MAX_BLOCK_BYTES {
            block.text = truncate_middle(&block.text, 2 * MAX_BLOCK_BYTES).into_owned();
        }
    }

    pub fn finish(mut self) -> Outline {
        self.close();
        Outline { diff_digest: Some(Digest::from_bytes(self.diff_digest.finalize())), ..self.outline }
    }

    fn start(&mut self, kind: BlockKind, address: &str) {
        self.close();
        self.current = Some(PlanBlock { kind, address: address.to_owned(), text: String::new() });
    }

    fn close(&mut self) {
        let Some(mut block) = self.current.take() else { return };
        if self.outline.blocks.len() >= MAX_BLOCKS || self.bytes > 2 * MAX_OUTLINE_BYTES {
            self.outline.omitted += usize::from(!block.address.is_empty());
            return;
        }
        block.text = if self.bytes < MAX_OUTLINE_BYTES {
            truncate_middle(block.text.trim_end(), MAX_BLOCK_BYTES).into_owned()
        } else {
            format!(
                "{:.300}\n    (the plan is too large to keep the rest: see its log)",
                block.text.lines().next().unwrap_or_default()
            )
        };
        self.bytes += block.text.len();
        self.outline.blocks.push(block);
    }
}

/// Parses a block's first line, such as `  # aws_instance.web["a b"] will be created`, into its kind and address.
fn heading(line: &str) -> Option<(BlockKind, &str)> {
    if line == "Changes to Outputs:" {
        return Some((BlockKind::Change(Action::Output), ""));
    }
    let about = line.strip_prefix("  # ").filter(|about| !about.starts_with('('))?;
    let (address, change) = about.split_at(first_unquoted_space(about)?);
    let action = |action| BlockKind::Change(action);
    let kinds = [
        (" has moved to ", action(Action::Move)),
        ("replaced", action(Action::Replace)),
        ("no longer be managed", action(Action::Forget)),
        ("will be removed from", action(Action::Forget)),
        ("destroyed", action(Action::Destroy)),
        ("created", action(Action::Add)),
        ("updated", action(Action::Change)),
        ("imported", action(Action::Import)),
        ("read during", action(Action::Read)),
        ("will be invoked", action(Action::Invoke)),
        ("has changed", BlockKind::Drift),
        ("has been ", BlockKind::Drift),
    ];
    kinds.into_iter().find(|(words, _)| change.contains(words)).map(|(_, kind)| (kind, address))
}

/// The position of the first space that is not inside an instance's quoted key.
fn first_unquoted_space(text: &str) -> Option<usize> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let ends = |c: char| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        c == ' ' && !is_quoted
    };
    text.find(ends)
}

impl PlanBlock {
    /// With colour on, the engines draw a bar before each line of a warning.
    pub fn is_a_warning(&self) -> bool {
        self.kind == BlockKind::Remark && self.text.trim_start_matches("│ ").starts_with(WARNING)
    }

    pub fn destroys(&self) -> bool {
        matches!(self.kind, BlockKind::Change(Action::Destroy | Action::Replace))
    }
}

impl Outline {
    pub fn of(text: &str) -> Self {
        let mut builder = OutlineBuilder::default();
        for line in text.lines() {
            builder.push(line);
        }
        builder.finish()
    }

    pub fn text(&self) -> String {
        let blocks = self.blocks.iter().map(|block| block.text.clone());
        let cut =
            (self.omitted > 0).then(|| format!("[... too long: {} more resources are left out ...]", self.omitted));
        blocks.chain(cut).collect::<Vec<_>>().join("\n\n")
    }

    /// Adds the `changes` to the diff digest. A workflow may hide or summarize the text, so two plans with equal text
    /// can still have different changes.
    pub fn with_changes_in_digest(self, changes: &[Change]) -> Self {
        let addresses: BTreeSet<_> = self.blocks.iter().map(|block| &block.address).collect();
        let has_outputs = self.blocks.iter().any(|block| block.kind == BlockKind::Change(Action::Output));
        let is_listed = |change: &Change| {
            if change.actions == [Action::Output] { has_outputs } else { addresses.contains(&change.address) }
        };
        let key = |change: &Change| {
            if is_listed(change) { change.address.clone() } else { change.values.as_str().to_owned() }
        };
        let diff_digest =
            self.diff_digest.iter().map(|digest| digest.as_str().to_owned()).chain(changes.iter().map(key));
        Self { diff_digest: Some(Digest::of(diff_digest)), ..self }
    }

    /// Keeps the whole blocks that fit in `bytes`, in their order. Blocks that destroy something are dropped last.
    pub fn within(&self, mut bytes: usize) -> Self {
        let mut by_priority: Vec<_> = self.blocks.iter().enumerate().collect();
        by_priority.sort_by_key(|(_, block)| {
            (!block.destroys(), block.kind != BlockKind::Boilerplate, block.kind == BlockKind::Drift)
        });
        let mut fits = |block: &PlanBlock| bytes.checked_sub(block.text.len() + 2).map(|left| bytes = left).is_some();
        by_priority.retain(|(_, block)| fits(block));
        by_priority.sort_by_key(|(index, _)| *index);
        let blocks: Vec<_> = by_priority.into_iter().map(|(_, block)| block.clone()).collect();
        Self { omitted: self.omitted + self.blocks.len() - blocks.len(), blocks, diff_digest: self.diff_digest.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAN: &str = r#"from a script

Note: Objects have changed outside of Terraform

  # local_file.motd has been deleted
  - resource "local_file" "motd" {
    }

Terraform will perform the following actions:

  # a.b["x will be created"] must be replaced
-/+ resource "a" "b" {
        id   = "ID"
      ~ zone = "a" -> "b" # forces replacement
      ~ yaml = <<-EOT
            - kept

            EOT
          - - gone
          + - new
        EOT
      + more = <<-EOT
            - item
        EOT
    }

Plan: 1 to add, 0 to change, 1 to destroy.

Changes to Outputs:
  + name = "a"

Warning: mind this"#;

    #[test]
    fn a_plan_is_split_into_its_resources() {
        let outline = Outline::of(PLAN);
        let blocks: Vec<_> = outline
            .blocks
            .iter()
            .filter(|block| block.kind != BlockKind::Boilerplate)
            .map(|block| (block.kind, &*block.address))
            .collect();
        let changes = [
            (BlockKind::Change(Action::Replace), r#"a.b["x will be created"]"#),
            (BlockKind::Change(Action::Output), ""),
        ];
        assert_eq!(
            blocks,
            [
                (BlockKind::Remark, ""),
                (BlockKind::Drift, "local_file.motd"),
                changes[0],
                changes[1],
                (BlockKind::Remark, "")
            ]
        );
        assert_eq!(outline.text(), PLAN);
    }

    #[test]
    fn a_list_in_a_heredoc_is_no_change() {
        let marked: Vec<_> = marked_lines(PLAN)
            .into_iter()
            .filter_map(|(line, mark)| mark.map(|_| line.trim()))
            .filter(|line| !line.contains(['"', '<']))
            .collect();
        assert_eq!(marked, ["- - gone", "+ - new"]);
    }

    #[test]
    fn a_value_that_is_not_known_yet_is_not_removed() {
        let text =
            "      ~ output = {\n          - name = 1\n        } -> (known after apply)\n      - gone = 2 -> null";
        let marks: Vec<_> = marked_lines(text).into_iter().map(|(_, mark)| mark.map(|(mark, _)| mark)).collect();
        assert_eq!(marks, [Some(LineMark::Changed), None, None, Some(LineMark::Removed)]);
    }

    #[test]
    fn plans_that_change_the_same_lines_have_the_same_diff_digest() {
        let is_alike = |old, new| Outline::of(PLAN).diff_digest == Outline::of(&PLAN.replace(old, new)).diff_digest;
        assert_eq!(
            [
                is_alike("\"ID\"", "\"other\""),
                is_alike("- new", "- newer"),
                is_alike("a.b[", "a.c["),
                is_alike("- item", "- other")
            ],
            [true, false, false, false]
        );
    }
}
