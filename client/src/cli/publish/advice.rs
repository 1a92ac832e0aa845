//! Shows what `publish` found out about starting a server, and offers to publish it that way.

use std::ffi::OsString;

use crate::cli::error::{Reported, explain};
use crate::cli::prompt::confirm;
use crate::cli::terminal::Terminal;
use crate::config::{ErrorKind, Explanation};
use crate::publish::Advice;
use crate::sys::shell_word;

/// Prints `error` with what was found out, and offers the command that works, if there is one.
pub(super) fn fail(terminal: &Terminal, error: anyhow::Error, advice: &Advice) -> anyhow::Error {
    let explanation = explain(&error).unwrap_or(ErrorKind::Other.no_hint());
    terminal
        .fail(&error, Some(Explanation { hint: hint(advice).or(explanation.hint), ..explanation }));
    let offered = if advice.works { offer(&print_command(terminal, advice, None)) } else { Ok(()) };
    offered.err().unwrap_or(Reported.into())
}

/// Returns the hint for a failure, if the advice gives a better one than the error does.
fn hint(advice: &Advice) -> Option<String> {
    let flags: String = advice.flags.iter().map(|flag| shell_word(flag) + " ").collect();
    Some(match advice {
        Advice { works: true, flags, .. } if flags.iter().any(|flag| flag == "--runtime") => {
            "install that version; or use the command below, with which it starts on the version \
             that you have, although its authors do not support that"
                .to_owned()
        }
        Advice { works: true, .. } => "it starts with the flags in the command below".to_owned(),
        Advice { scripts, .. } if !scripts.is_empty() => format!(
            "it may need an install script; if you trust that, pass {flags}--allow-scripts {}",
            shell_word(&scripts.join(","))
        ),
        Advice { hosts, .. } if !hosts.is_empty() => format!(
            "it seems to need the network to start, for {}; pass {flags}--probe-network, with real \
             values in --probe-env if it checks them; with --no-probe in place of --probe-network, \
             it is published without a test start",
            hosts.join(", ").replace("example.invalid", "the address that it is given")
        ),
        Advice { listens: true, .. } => {
            "it tried to listen on a port; if it serves MCP over HTTP, use --arg or --env to make \
             it speak on stdin and stdout, and if it needs the port anyway, pass --probe-network"
                .to_owned()
        }
        Advice { blames_dependency: true, .. } => {
            "if one of its dependencies is too new for it, choose an older one with --with or \
             --before; if it lacks a setting, give that with --arg, --env or --secret"
                .to_owned()
        }
        _ => return None,
    })
}

/// Prints this command with the flags that worked, and the variables that they declare. Returns the
/// arguments. If the version is already taken, `renamed` holds the reference as typed, if it was,
/// and the one to use in its place.
pub(super) fn print_command(
    terminal: &Terminal,
    advice: &Advice,
    renamed: Option<(Option<&str>, String)>,
) -> Vec<OsString> {
    let mut words: Vec<OsString> = std::env::args_os().skip(1).collect();
    if let Some((typed, reference)) = renamed {
        match words.iter().rposition(|word| word.to_str() == typed) {
            Some(at) => words[at] = reference.into(),
            None => words.push(reference.into()),
        }
    }
    let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
    words.splice(end..end, advice.flags.iter().map(Into::into));
    for name in &advice.variables {
        terminal.print_stderr(&format!(
            "The connector will get {name} from each user's environment or vault."
        ));
    }
    let quoted: Vec<_> = words.iter().map(|word| shell_word(&word.to_string_lossy())).collect();
    terminal.print_stderr(&format!("try: mcpdepot {}", quoted.join(" ")));
    words
}

/// In a terminal, offers to run mcpdepot with `arguments`. If the user agrees, this process exits as
/// that one does.
pub(super) fn offer(arguments: &[OsString]) -> anyhow::Result<()> {
    if confirm("Run that command now?")? == Some(true) {
        let status =
            std::process::Command::new(std::env::current_exe()?).args(arguments).status()?;
        std::process::exit(status.code().unwrap_or(1));
    }
    Ok(())
}
