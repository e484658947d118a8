//! What a comment says of the changed files that no root reads.

use std::{collections::BTreeSet, fmt::Display};

use super::markdown::{code, code_list};
use crate::domain::{
    base::RepoPath,
    terraform::{TruncatedList, Unclaimed},
};

/// A comment lists this many of the files that `apply` waits for. Each `/skip` answers with the next.
const LISTED: usize = 30;

fn names<T: Display>(TruncatedList { first, left_out }: &TruncatedList<T>) -> String {
    let listed = first.iter().map(code).collect::<Vec<_>>().join(", ");
    if *left_out == 0 { listed } else { format!("{listed} and {left_out} more") }
}

fn settings(files: &[RepoPath]) -> String {
    names(&TruncatedList { first: files.iter().take(LISTED).collect(), left_out: files.len().saturating_sub(LISTED) })
}

/// Why `apply` is pending, and the two ways on. `files` must not be empty.
pub fn awaited(files: &[RepoPath]) -> String {
    let example = files.first().and_then(|file| shlex::try_quote(file.as_str()).ok()).unwrap_or_default();
    format!(
        "**No root is known to read {}**, so no plan covers that and the `apply` status stays pending. Comment \
         `/plan -d DIR` with the root that uses it, adding `-- -var-file=PATH` for values. To merge without applying it, \
         comment {}.",
        settings(files),
        code(format!("/skip -d {example}"))
    )
}

/// One paragraph for each kind of file. Empty if nothing is unclaimed.
pub fn paragraphs(unclaimed: &Unclaimed) -> String {
    let Unclaimed { settings: files, is_waiting, assigned, unused_values, modules, other_files, open_roots } =
        unclaimed;
    let mut paragraphs = Vec::new();
    match (files.is_empty(), is_waiting) {
        (true, _) => {}
        (false, true) => paragraphs.push(awaited(files)),
        (false, false) => paragraphs.push(format!(
            "No listed project is known to read {}, so that change is in no plan. If one does, comment `/plan -d DIR` \
             and add the file to its `when_modified`.",
            settings(files)
        )),
    }
    if !assigned.is_empty() {
        let (files, roots): (Vec<_>, BTreeSet<_>) = assigned.iter().map(|(file, root)| (file.clone(), root)).unzip();
        paragraphs.push(format!(
            "A `/plan` has named {} as the root of {}. Check that its plan shows that change. A plain `/plan` takes this back.",
            code_list(roots),
            settings(&files)
        ));
    }
    if !unused_values.first.is_empty() {
        paragraphs.push(format!(
            "No plan has the values in {}. If a root needs them, list it in `atlantis.yaml` with a workflow that gives them.",
            names(unused_values)
        ));
    }
    if !modules.first.is_empty() {
        paragraphs.push(format!(
            "The code in {} is no root, and no root is known to call it, so that change is in no plan. `/plan -d DIR` \
             plans a directory all the same.",
            names(modules)
        ));
    }
    if !open_roots.first.is_empty() {
        let files = if other_files.first.is_empty() { "what is named above".to_owned() } else { names(other_files) };
        paragraphs.push(format!(
            "The code does not tell whether {files} is read by {}, whose inputs cannot all be worked out. If it is, \
             comment `/plan -d DIR`. `plangate affected` says what could not be worked out.",
            names(open_roots)
        ));
    }
    paragraphs.join("\n\n")
}
