//! Keeping a pull request from configuring its own checks.

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use crate::{
    domain::{
        base::RepoPath,
        rules::{BuiltInTool, Check, CheckMode, CheckTool},
    },
    system::disk::remove,
};

/// Returns the settings files that the tool reads in its working directory.
fn files_of(tool: BuiltInTool) -> &'static [&'static str] {
    match tool {
        BuiltInTool::Tflint => &[".tflint.hcl", ".tflint.json", ".tflint.d"],
        BuiltInTool::Checkov => &[".checkov.yaml", ".checkov.yml", ".checkov.baseline"],
        BuiltInTool::Trivy => &["trivy.yaml", ".trivyignore", ".trivyignore.yaml"],
        _ => &[],
    }
}

/// Returns the markers, in lower case, with which a comment in the code turns one of the tool's rules off.
fn markers_of(tool: BuiltInTool) -> &'static [&'static str] {
    match tool {
        BuiltInTool::Tflint => &["tflint-ignore"],
        BuiltInTool::Checkov => &["checkov:skip", "bridgecrew:skip", "cortex:skip"],
        BuiltInTool::Trivy => &["trivy:", "tfsec:"],
        _ => &[],
    }
}

/// Links the tool's settings files into `dir`. Each comes from the nearest directory of `source`, in or above the root.
/// A settings file that `source` lacks is removed.
pub fn link_settings_files(tool: BuiltInTool, source: &Path, root: &RepoPath, dir: &Path) -> io::Result<()> {
    for name in files_of(tool) {
        let place = dir.join(name);
        let nearest =
            root.clone().ancestors().map(|dir| source.join(dir.as_str()).join(name)).find(|file| file.exists());
        if nearest.as_ref() == Some(&place) {
            continue;
        }
        remove(&place)?;
        nearest.map_or(Ok(()), |file| symlink(file, place))?;
    }
    Ok(())
}

/// Returns the markers of the comments that would silence a blocking check among `checks`.
pub fn blocking_markers(checks: &[Check]) -> Vec<&'static str> {
    let blocking = checks.iter().filter(|check| check.mode == CheckMode::Block);
    let tools = blocking.filter_map(|check| if let CheckTool::BuiltIn(tool) = check.tool { Some(tool) } else { None });
    tools.flat_map(markers_of).copied().collect()
}

/// Disables the ignore comments that the `changed` files have in `checkout` but not in `base`.
pub fn disable_new_comments(markers: &[&str], changed: &[PathBuf], base: &Path, checkout: &Path) -> io::Result<()> {
    if markers.is_empty() {
        return Ok(());
    }
    for file in changed {
        let path = checkout.join(file);
        if path.symlink_metadata().is_ok_and(|found| found.is_file()) {
            let new = fs::read(&path)?;
            let text = with_new_markers_broken(markers, &fs::read(base.join(file)).unwrap_or_default(), &new);
            if text != new {
                fs::write(path, text)?;
            }
        }
    }
    Ok(())
}

/// Returns `new` with the `markers` broken on each line that `old` does not have as often. No line or column moves.
pub fn with_new_markers_broken(markers: &[&str], old: &[u8], new: &[u8]) -> Vec<u8> {
    let places = |line: &[u8]| -> Vec<usize> {
        let starts_one = |at: &usize| {
            markers.iter().any(|mark| {
                line.get(*at..at + mark.len()).is_some_and(|part| part.eq_ignore_ascii_case(mark.as_bytes()))
            })
        };
        (0..line.len()).filter(starts_one).collect()
    };
    let mut reviewed: Vec<_> =
        old.split(|byte| *byte == b'\n').filter(|line| !places(line).is_empty()).map(<[u8]>::trim_ascii).collect();
    let mut text = new.to_vec();
    for line in text.split_mut(|byte| *byte == b'\n') {
        match reviewed.iter().position(|known| *known == line.trim_ascii()) {
            Some(index) => _ = reviewed.swap_remove(index),
            None => {
                for at in places(line) {
                    line[at] = b'_';
                }
            }
        }
    }
    text
}

/// Restores the base branch's version of each `changed` file that a policy stage's script may use as its rules.
pub fn revert_policies(changed: &[PathBuf], base: &Path, checkout: &Path) -> io::Result<()> {
    let is_a_rule = |file: &&PathBuf| {
        file.extension().is_some_and(|extension| ["rego", "sh", "py"].iter().any(|known| extension == *known))
            || file.file_stem().is_some_and(|stem| stem == "conftest")
            || file.iter().any(|name| name == "policy")
    };
    for file in changed.iter().filter(is_a_rule).map(|file| checkout.join(file)) {
        if file.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
            fs::remove_file(file)?;
        }
    }
    for file in changed
        .iter()
        .filter(is_a_rule)
        .filter(|file| base.join(file).symlink_metadata().is_ok_and(|found| !found.is_dir()))
    {
        let place = checkout.join(file);
        fs::create_dir_all(place.parent().unwrap_or(checkout))?;
        symlink(base.join(file), place)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_comments_that_the_base_has_stay() {
        let old = "#trivy:ignore:A\n";
        let new = "  #trivy:ignore:A\r\n#trivy:ignore:A\n# TFSEC:ignore:* trivy:ignore:B\n";
        let text = with_new_markers_broken(markers_of(BuiltInTool::Trivy), old.as_bytes(), new.as_bytes());
        assert_eq!(
            String::from_utf8(text).unwrap(),
            "  #trivy:ignore:A\r\n#_rivy:ignore:A\n# _FSEC:ignore:* _rivy:ignore:B\n"
        );
    }
}
