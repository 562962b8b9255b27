fn main() -> std::process::ExitCode {
    resolvent::cli::main()
}
