//! Asking the user. Nothing prompts unless standard input is a terminal.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use anyhow::{Context as _, ensure};
use rustix::termios::QueueSelector;

use super::hinted;

const MAX_SECRET_SIZE: usize = 64 * 1024;

/// Never an argument, where other users and the shell's history would see it.
pub(super) fn read_secret(prompt: &str) -> anyhow::Result<String> {
    let mut secret = String::new();
    if io::stdin().is_terminal() {
        secret = rpassword::prompt_password(format!("{prompt}: "))?;
        // The rest of a paste would go to the shell.
        std::thread::sleep(Duration::from_millis(100));
        let has_more = rustix::io::ioctl_fionread(io::stdin())? > 0;
        rustix::termios::tcflush(io::stdin(), QueueSelector::IFlush)?;
        if has_more {
            return Err(hinted("this was more than one line", "pipe it to standard input"));
        }
    } else {
        io::stdin()
            .take(MAX_SECRET_SIZE as u64 + 1)
            .read_to_string(&mut secret)
            .context("cannot read standard input")?;
    }
    ensure!(secret.len() <= MAX_SECRET_SIZE, "a secret can have at most 64 KiB");
    ensure!(!secret.contains('\0'), "this is not UTF-8 text");
    if secret.trim().is_empty() {
        return Err(hinted(
            "no secret was given",
            "type it when asked, or pipe it to standard input",
        ));
    }
    Ok(secret.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
}

/// Whether the user says yes; `None` if there is no terminal to ask at.
pub(super) fn confirm(question: &str) -> io::Result<Option<bool>> {
    if !io::stdin().is_terminal() {
        return Ok(None);
    }
    eprint!("{question} [y/N] ");
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(Some(["y", "yes"].contains(&answer.trim().to_lowercase().as_str())))
}
