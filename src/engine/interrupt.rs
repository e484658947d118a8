//! Giving the engine its one SIGINT, whatever has started it.

use rustix::process::{Pid, Signal, getpgid, kill_process, kill_process_group};

/// Terragrunt passes a signal on after 15 seconds, so an engine that had it too would get a second, destructive one.
/// The whole group gets it only where no engine runs, or none can be seen.
pub fn engines_in(group: Pid) -> rustix::io::Result<()> {
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let engines: Vec<Pid> = processes
        .filter_map(|process| {
            let id = Pid::from_raw(process.file_name().to_str()?.parse().ok()?)
                .filter(|id| getpgid(Some(*id)) == Ok(group))?;
            is_engine(&std::fs::read_to_string(process.path().join("comm")).ok()?).then_some(id)
        })
        .collect();
    if engines.is_empty() {
        return kill_process_group(group, Signal::INT);
    }
    // An old Terraform is two processes, and one may have ended.
    engines.into_iter().map(|engine| kill_process(engine, Signal::INT)).fold(Ok(()), Result::and)
}

/// The kernel keeps 15 bytes of a name.
fn is_engine(name: &str) -> bool {
    (name.starts_with("terraform") || name.starts_with("tofu")) && !name.starts_with("terraform-prov")
}
