//! Giving the engine its one SIGINT, whatever has started it.

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// Terragrunt passes a signal on after 15 seconds, so an engine that had it too would get a second, destructive one.
/// The whole group gets it only where no engine runs, or none can be seen.
pub fn engines_in(group: Pid) -> rustix::io::Result<()> {
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let stats = processes.filter_map(|process| std::fs::read_to_string(process.path().join("stat")).ok());
    let engines: Vec<Pid> = stats.filter_map(|stat| engine_of(&stat, group)).collect();
    if engines.is_empty() {
        return kill_process_group(group, Signal::INT);
    }
    // An old Terraform is two processes, and one may have ended.
    engines.into_iter().map(|engine| kill_process(engine, Signal::INT)).fold(Ok(()), Result::and)
}

/// From `ID (NAME) STATE PARENT GROUP …`, where the kernel keeps 15 bytes of the name.
fn engine_of(stat: &str, group: Pid) -> Option<Pid> {
    let ((id, _), (start, rest)) = (stat.split_once(" (")?, stat.rsplit_once(") ")?);
    let name = start.get(id.len() + 2..)?;
    let is_engine = (name.starts_with("terraform") || name.starts_with("tofu")) && !name.starts_with("terraform-prov");
    let is_in_group = rest.split(' ').nth(2)?.parse() == Ok(group.as_raw_nonzero());
    Pid::from_raw(id.parse().ok()?).filter(|_| is_engine && is_in_group)
}
