fn main() -> std::process::ExitCode {
    foresight::main()
}
