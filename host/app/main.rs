//! The `recap` command.

fn main() -> std::process::ExitCode {
    recap::__main()
}
