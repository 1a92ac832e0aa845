//! `mcpdepot completions`.

use std::io::Write;

use clap::CommandFactory;
use clap_complete::Shell;

/// Print a tab-completion script for your shell
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot completions bash > \
                  ~/.local/share/bash-completion/completions/mcpdepot")]
pub(super) struct Completions {
    /// The shell to print the script for
    shell: Shell,
}

impl Completions {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::Cli::command(), "mcpdepot", &mut script);
        Ok(std::io::stdout().write_all(&script)?)
    }
}
