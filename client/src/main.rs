//! The `mcpdepot` command. Its code is in `cli/`.

fn main() -> std::process::ExitCode {
    mcpdepot::cli::main()
}
