/// One heap for all threads. The system's keeps one for each, and so holds on to a third more.
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

fn main() -> std::process::ExitCode {
    plangate::main()
}
