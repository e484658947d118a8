//! Letting `ssh` see what a run writes to `~/.ssh`. `ssh` takes the home from `/etc/passwd`, and so would find only the
//! server's files.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use super::create_once;
use crate::system::child::ChildEnv;

/// The script adds an option only for a file that the run has written, so that everything else works as it does outside
/// a run.
const SCRIPT: &str = r#"
is_the_runs() { [ -f "$run/.ssh/$1" ] && ! cmp -s "$run/.ssh/$1" "$server/.ssh/$1"; }
for key in id_ed25519 id_ecdsa id_rsa; do
  if is_the_runs $key; then set -- -o "IdentityFile=\"$run/.ssh/$key\"" "$@"; fi
done
if is_the_runs known_hosts; then
  set -- -o "GlobalKnownHostsFile=\"$run/.ssh/known_hosts\" /etc/ssh/ssh_known_hosts /etc/ssh/ssh_known_hosts2" "$@"
fi
if is_the_runs config; then
  config=$(mktemp "$here/config.XXXXXX") || exit 255
  while IFS= read -r line || [ -n "$line" ]; do
    case $line in *'~/'*) line=${line%%'~/'*}$run/${line#*'~/'} ;; esac
    printf '%s\n' "$line"
  done <"$run/.ssh/config" >"$config"
  printf 'Match all\nInclude /etc/ssh/ssh_config\n' >>"$config"
  set -- -F "$config" "$@"
fi
exec "$ssh" "$@"
"#;

/// Writes a wrapper for `ssh` into `dir`, and returns `dir` for the run's `PATH`. Returns `None` if `ssh` is not
/// installed, or if the run shares the server's home.
pub fn wrapper(env: &ChildEnv, dir: &Path, server_home: Option<&Path>, run_home: &Path) -> io::Result<Option<PathBuf>> {
    if server_home == Some(run_home) {
        return Ok(None);
    }
    let Some(ssh) = env.find("ssh") else { return Ok(None) };
    if create_once(dir)? {
        let mut script = "#!/bin/sh\n".to_owned();
        let server_home = server_home.unwrap_or(Path::new("/dev/null"));
        for (name, path) in [("ssh", ssh.as_path()), ("here", dir), ("server", server_home), ("run", run_home)] {
            script += &format!("{name}={}\n", shlex::try_quote(&path.to_string_lossy()).map_err(io::Error::other)?);
        }
        let mut file = File::options().write(true).create_new(true).mode(0o700).open(dir.join("ssh"))?;
        file.write_all((script + SCRIPT).as_bytes())?;
    }
    Ok(Some(dir.to_owned()))
}
