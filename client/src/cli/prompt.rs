//! Prompts for the user. A prompt is shown only if standard input is a terminal.

use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, ensure};
use mcpdepot_manifests::signature::PrivateKey;

use super::hinted;
use crate::sys::{discard_typed_input, variable};
use crate::trust::PrivateKeyFile;

const MAX_SECRET_SIZE: usize = 64 * 1024;
const PASSPHRASE: &str = "MCPDEPOT_KEY_PASSPHRASE";

/// Reads a secret from a hidden prompt, or from standard input if that is not a terminal. A secret
/// is never an argument, because other users and the shell's history would see it.
pub(super) fn read_secret(prompt: &str) -> anyhow::Result<String> {
    if !io::stdin().is_terminal() {
        return read_piped_secret()?.ok_or_else(no_secret);
    }
    let secret = rpassword::prompt_password(format!("{prompt}: "))?;
    // If several lines were pasted, discard the rest, or the shell would run them.
    std::thread::sleep(Duration::from_millis(100));
    if discard_typed_input()? {
        return Err(hinted("the secret has more than one line", "pipe it to standard input"));
    }
    checked(&secret)
}

/// Reads a secret from standard input. Returns `None` if that is a terminal or has no bytes at all.
pub(super) fn read_piped_secret() -> anyhow::Result<Option<String>> {
    let mut secret = String::new();
    if !io::stdin().is_terminal() {
        io::stdin()
            .take(MAX_SECRET_SIZE as u64 + 1)
            .read_to_string(&mut secret)
            .context("cannot read standard input")?;
    }
    (!secret.is_empty()).then(|| checked(&secret)).transpose()
}

fn no_secret() -> anyhow::Error {
    hinted("no secret was given", "type it when asked, or pipe it to standard input")
}

fn checked(secret: &str) -> anyhow::Result<String> {
    ensure!(secret.len() <= MAX_SECRET_SIZE, "the secret is larger than the limit of 64 KiB");
    ensure!(!secret.contains('\0'), "the secret contains a NUL character; it must be UTF-8 text");
    if secret.trim().is_empty() {
        return Err(no_secret());
    }
    Ok(secret.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
}

/// Reads a signing key, and asks for its passphrase if it has one.
pub(super) fn read_private_key(path: &Path) -> anyhow::Result<PrivateKey> {
    let file = PrivateKeyFile::read(path)?;
    let ask = || passphrase(&format!("Passphrase for {}", path.display()));
    Ok(file.key(file.has_passphrase().then(ask).transpose()?.as_deref())?)
}

/// Reads the passphrase for a new key. One that is typed has to be typed twice.
pub(super) fn new_passphrase() -> anyhow::Result<String> {
    let first = passphrase("Passphrase for the new key")?;
    if variable(PASSPHRASE).is_none() && io::stdin().is_terminal() {
        ensure!(read_secret("The same passphrase again")? == first, "the passphrases differ");
    }
    Ok(first)
}

fn passphrase(prompt: &str) -> anyhow::Result<String> {
    match variable(PASSPHRASE) {
        Some(given) => checked(&given),
        None if io::stdin().is_terminal() => read_secret(prompt),
        None => read_piped_secret()?.ok_or_else(|| {
            let hint = format!("put it in {PASSPHRASE}, or pipe it to standard input");
            hinted("the key is encrypted with a passphrase, and none was given", hint)
        }),
    }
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
