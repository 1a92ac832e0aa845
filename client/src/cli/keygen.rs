//! `mcpdepot keygen`.

use std::path::PathBuf;

use serde_json::json;

use super::Context;
use super::prompt::new_passphrase;
use crate::sys::variable;
use crate::trust::generate_keys;

/// Generate a key pair for signing connectors
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot keygen --out acme")]
pub(super) struct Keygen {
    /// Write the private key to NAME.key, and the public key to NAME.pub
    #[arg(long, value_name = "NAME", default_value = "mcpdepot")]
    out: PathBuf,
    /// Encrypt the private key with a passphrase, which you type, pipe to standard input or put in
    /// MCPDEPOT_KEY_PASSPHRASE
    #[arg(long)]
    passphrase: bool,
}

impl Keygen {
    pub(super) fn run(self, Context { terminal, .. }: &Context) -> anyhow::Result<()> {
        let passphrase = self.passphrase.then(new_passphrase).transpose()?;
        if passphrase.is_none() && variable("MCPDEPOT_KEY_PASSPHRASE").is_some() {
            terminal.warn("this key is not encrypted; for that, add --passphrase");
        }
        let (paths, key) = generate_keys(&self.out, passphrase.as_deref())?;
        let [private, public] = paths.map(|path| path.display().to_string());
        let result = json!({
            "private_key": private,
            "public_key": public,
            "fingerprint": key.fingerprint(),
        });
        terminal.result(
            &result,
            [format!("Wrote {private}, to keep secret, and {public}, to give to your users")],
        )
    }
}
