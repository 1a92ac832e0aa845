//! Prompts for the user. A prompt is shown only if standard input is a terminal.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use anyhow::{Context as _, ensure};

use super::hinted;
use crate::sys::discard_typed_input;

const MAX_SECRET_SIZE: usize = 64 * 1024;

/// Reads a secret from a hidden prompt, or from standard input if that is not a terminal. A secret
/// is never an argument, because other users and the shell's history would see it.
pub(super) fn read_secret(prompt: &str) -> anyhow::Result<String> {
    let mut secret = String::new();
    if io::stdin().is_terminal() {
        secret = rpassword::prompt_password(format!("{prompt}: "))?;
        // If several lines were pasted, discard the rest, or the shell would run them.
        std::thread::sleep(Duration::from_millis(100));
        if discard_typed_input()? {
            return Err(hinted("the secret has more than one line", "pipe it to standard input"));
        }
    } else {
        io::stdin()
            .take(MAX_SECRET_SIZE as u64 + 1)
            .read_to_string(&mut secret)
            .context("cannot read standard input")?;
    }
    ensure!(secret.len() <= MAX_SECRET_SIZE, "the secret is larger than the limit of 64 KiB");
    ensure!(!secret.contains('\0'), "the secret contains a NUL character; it must be UTF-8 text");
    if secret.trim().is_empty() {
        return Err(hinted(
            "no secret was given",
            "type it when asked, or pipe it to standard input",
        ));
    }
    Ok(secret.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
}

/// Asks a yes-or-no question. Returns `None` if standard input is not a terminal.
pub(super) fn confirm(question: &str) -> io::Result<Option<bool>> {
    if !io::stdin().is_terminal() {
        return Ok(None);
    }
    eprint!("{question} [y/N] ");
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(Some(["y", "yes"].contains(&answer.trim().to_lowercase().as_str())))
}
