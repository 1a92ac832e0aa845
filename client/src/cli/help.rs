//! The top-level `--help`, which groups the commands by who uses them.

use clap::{Command, CommandFactory};

use super::Cli;

const GROUPS: [(&str, &[&str]); 8] = [
    (
        "Find and run connectors",
        &["search", "show", "diff", "pull", "run", "call", "doctor", "list", "remove", "cache"],
    ),
    (
        "Give a connector its secrets and access",
        &["secret", "authorize", "grant", "trust", "verify"],
    ),
    (
        "Share connectors with a team",
        &["add", "import", "sync", "update", "outdated", "drop", "enable", "disable"],
    ),
    ("Publish connectors", &["init", "publish", "recipes", "yank", "keygen", "sign", "export"]),
    (
        "Vet connectors, and stop bad ones",
        &["sbom", "audit", "review", "approve", "reject", "revoke", "delete"],
    ),
    ("Manage your account", &["login", "logout", "whoami", "token", "namespace"]),
    ("Run a registry", &["serve", "mirror", "runtime", "admin"]),
    ("Set up your shell", &["completions"]),
];

/// Prints the help or the usage error that parsing ended with, and exits. The groups are built only
/// here, so that they do not slow down a normal start.
pub(super) fn exit(error: clap::Error) -> ! {
    grouped().try_get_matches().err().unwrap_or(error).exit()
}

/// Builds the command with grouped help. clap has only one heading for all subcommands, so each
/// group is rendered as a separate command.
fn grouped() -> Command {
    let cli = Cli::command();
    let style = *cli.get_styles().get_header();
    let section = |(heading, names): (&str, &[&str])| {
        let commands = names.iter().filter_map(|name| cli.find_subcommand(name)).cloned();
        let in_order = commands.enumerate().map(|(order, command)| command.display_order(order));
        let mut group = Command::new("")
            .subcommands(in_order)
            .disable_help_subcommand(true)
            .help_template("{subcommands}");
        format!("{style}{heading}:{style:#}\n{}\n", group.render_help().ansi())
    };
    let sections = GROUPS.map(section).concat();
    cli.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{sections}\
         {style}Options:{style:#}\n{{options}}{{after-help}}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_in_exactly_one_group() {
        for command in Cli::command().get_subcommands().map(Command::get_name) {
            let groups = GROUPS.iter().filter(|(_, names)| names.contains(&command));
            assert_eq!(groups.count(), 1, "{command}");
        }
    }
}
