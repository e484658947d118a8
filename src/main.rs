// The C library's allocator keeps a heap for each thread, which together grow to twice what the server uses.
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

fn main() -> std::process::ExitCode {
    plangate::main()
}
