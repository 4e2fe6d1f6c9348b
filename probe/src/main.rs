fn main() -> std::process::ExitCode {
    podsonde::run()
}
