//! Sending the engine exactly one SIGINT, whether plangate, a script or Terragrunt has started it.

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// Interrupts the engines in the process group. Terragrunt passes a signal on after 15 seconds, so signalling the whole
/// group would give the engine a second, destructive signal. The whole group is signalled only if no engine is found.
pub fn engines_in(group: Pid) -> rustix::io::Result<()> {
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let stats = processes.filter_map(|process| std::fs::read_to_string(process.path().join("stat")).ok());
    let engines: Vec<Pid> = stats.filter_map(|stat| engine_of(&stat, group)).collect();
    if engines.is_empty() {
        return kill_process_group(group, Signal::INT);
    }
    // An old Terraform runs as two processes, and one of them may have ended, so every process is tried.
    engines.into_iter().map(|engine| kill_process(engine, Signal::INT)).fold(Ok(()), Result::and)
}

/// Returns the id of the process if it is an engine in `group`. `stat` has the form `ID (NAME) STATE PARENT GROUP …`,
/// and the kernel keeps only 15 bytes of the name.
fn engine_of(stat: &str, group: Pid) -> Option<Pid> {
    let ((id, _), (start, rest)) = (stat.split_once(" (")?, stat.rsplit_once(") ")?);
    let name = start.get(id.len() + 2..)?;
    let is_engine = (name.starts_with("terraform") || name.starts_with("tofu")) && !name.starts_with("terraform-prov");
    let is_in_group = rest.split(' ').nth(2)?.parse() == Ok(group.as_raw_nonzero());
    if is_engine && is_in_group { Pid::from_raw(id.parse().ok()?) } else { None }
}
