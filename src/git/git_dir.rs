//! The `.git` of a checkout or of one of its submodules. It is written anew for each run, with no process started.

use std::{fs, io, os::unix::ffi::OsStrExt, path::Path};

use super::{CheckoutRepo, Origin};

/// Writes what `git clone` would, except that the objects stay in the mirror. This function blocks.
pub(super) fn write(git_dir: &Path, repo: &CheckoutRepo) -> io::Result<()> {
    fs::create_dir(git_dir)?;
    for folder in ["objects/info", "refs/remotes/origin"] {
        fs::create_dir_all(git_dir.join(folder))?;
    }
    let objects = repo.mirror.repository.dir.join("objects");
    fs::write(git_dir.join("objects/info/alternates"), objects.as_os_str().as_bytes())?;
    fs::write(git_dir.join("HEAD"), format!("{}\n", repo.commit))?;
    fs::write(git_dir.join("config"), config(&repo.origin))?;

    // With all refs in one file, a branch's name never becomes a path.
    let branches = &repo.origin.branches;
    let refs: String = branches.iter().map(|(name, tip)| format!("{tip} refs/remotes/origin/{name}\n")).collect();
    fs::write(git_dir.join("packed-refs"), refs)?;
    if let Some((default_branch, _)) = branches.first() {
        fs::write(git_dir.join("refs/remotes/origin/HEAD"), format!("ref: refs/remotes/origin/{default_branch}\n"))?;
    }
    Ok(())
}

fn config(origin: &Origin) -> String {
    let mut text = "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n".to_owned();
    text += &format!("[remote \"origin\"]\n\turl = {}\n", quoted(&origin.url));
    text += "\tfetch = +refs/heads/*:refs/remotes/origin/*\n";
    for submodule in &origin.submodules {
        text +=
            &format!("[submodule {}]\n\tactive = true\n\turl = {}\n", quoted(&submodule.name), quoted(&submodule.url));
    }
    text
}

/// A submodule's name comes from a pull request, so it must not be able to end its string or its line.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace(['\n', '\r', '\0'], " "))
}
