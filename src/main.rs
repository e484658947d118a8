fn main() -> std::process::ExitCode {
    plangate::main()
}
