//! What a comment says of the changed files that no root reads.

use std::{collections::BTreeSet, fmt::Display};

use super::{
    Spelling,
    markdown::{code, code_list},
    spelling::dir_flag,
};
use crate::domain::{
    base::RepoPath,
    command::CommandName,
    terraform::{TruncatedList, Unclaimed},
};

/// A comment lists at most this many of the files that keep `apply` pending. The reply to each `/skip` lists the next
/// ones.
const MAX_LISTED: usize = 30;

fn names<T: Display>(TruncatedList { first, left_out }: &TruncatedList<T>) -> String {
    let listed = first.iter().map(code).collect::<Vec<_>>().join(", ");
    if *left_out == 0 { listed } else { format!("{listed} and {left_out} more") }
}

fn file_names(files: &[RepoPath]) -> String {
    names(&TruncatedList {
        first: files.iter().take(MAX_LISTED).collect(),
        left_out: files.len().saturating_sub(MAX_LISTED),
    })
}

/// Explains that `files` keep the `apply` status pending, and the two ways to resolve that. `files` must not be empty.
pub fn blocking_paragraph(files: &[RepoPath], spelling: Spelling<'_>) -> String {
    let plan_dir = spelling.with_args(CommandName::Plan, "-d DIR");
    let example = files.first().map_or("", RepoPath::as_str);
    format!(
        "**No root is known to read {}**, so no plan covers that change and the `apply` status stays pending. Comment \
         {plan_dir} with the root that uses it, adding `-- -var-file=PATH` for values. To merge without applying it, \
         comment {}.",
        file_names(files),
        spelling.with_args(CommandName::Skip, &dir_flag(example))
    )
}

/// Returns one paragraph for each kind of unclaimed file, or an empty string if there are none.
pub fn paragraphs(unclaimed: &Unclaimed, spelling: Spelling<'_>) -> String {
    let plan = spelling.code(CommandName::Plan);
    let plan_dir = spelling.with_args(CommandName::Plan, "-d DIR");
    let Unclaimed { settings: files, blocks_apply_status, assigned, unused_values, modules, other_files, open_roots } =
        unclaimed;
    let mut paragraphs = Vec::new();
    match (files.is_empty(), blocks_apply_status) {
        (true, _) => {}
        (false, true) => paragraphs.push(blocking_paragraph(files, spelling)),
        (false, false) => paragraphs.push(format!(
            "No listed project is known to read {}, so that change is in no plan. If one does, comment {plan_dir} and \
             add the file to its `when_modified`.",
            file_names(files)
        )),
    }
    if !assigned.is_empty() {
        let (files, roots): (Vec<_>, BTreeSet<_>) = assigned.iter().map(|(file, root)| (file.clone(), root)).unzip();
        paragraphs.push(format!(
            "A {plan} has named {} as the root of {}. Check that its plan shows that change. A plain {plan} undoes \
             this assignment.",
            code_list(roots),
            file_names(&files)
        ));
    }
    if !unused_values.first.is_empty() {
        paragraphs.push(format!(
            "No plan has the values in {}. If a root needs them, list the root in `atlantis.yaml` with a workflow \
             that passes them.",
            names(unused_values)
        ));
    }
    if !modules.first.is_empty() {
        paragraphs.push(format!(
            "The code in {} is not a root, and no root is known to call it, so that change is in no plan. Comment \
             {plan_dir} to plan a directory anyway.",
            names(modules)
        ));
    }
    if !open_roots.first.is_empty() {
        let files = if other_files.first.is_empty() { "any file named above".to_owned() } else { names(other_files) };
        paragraphs.push(format!(
            "plangate cannot tell whether {files} is read by {}, because some inputs there cannot be determined from \
             the code. If it is, comment {plan_dir}. `plangate affected` lists those inputs.",
            names(open_roots)
        ));
    }
    paragraphs.join("\n\n")
}
