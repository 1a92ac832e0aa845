//! Writing a first `connector.toml`, from what the folder's other files say.

use std::io::Write;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::Limits;
use mcpdepot_manifests::describe::{CONNECTOR_TOML, Description};

use super::error::{PublishError, Result};

const EXAMPLES: &str = r#"
# Programs that must be on PATH go above [run], as in: requires = ["git"]

# A variable that the user sets:
# [env.API_TOKEN]
# description = "A read token"
# secret = true
# required = true
"#;

/// The file that was written.
pub(crate) struct Initialized {
    pub path: PathBuf,
    /// Why no start command was found, if none was.
    pub undetected: Option<String>,
}

pub(crate) fn init(limits: &Limits, folder: &Path) -> Result<Initialized> {
    let path = folder.join(CONNECTOR_TOML);
    if path.exists() {
        return Err(PublishError::Exists(path));
    }
    fs_err::create_dir_all(folder)?;
    let description = Description::read(folder, limits)?;
    let found = &description.connector;

    // Do not repeat a field that another file supplies, so that there is one place to change it.
    let mut text = String::from("# How mcpdepot starts this connector, and what it needs.\n");
    if found.description.is_none() {
        text += "description = \"\"\n";
    }
    if found.version.is_none() {
        text += "version = \"0.1.0\"\n";
    }
    let words: Vec<String> = match &found.run {
        Some(run) => run.words(),
        None => vec!["python3".to_owned(), "${root}/server.py".to_owned()],
    };
    let (command, args) = (toml::Value::from(&*words[0]), toml::Value::from(words[1..].to_vec()));
    text += "\n# ${root} is this folder, read-only. ${data} is writable, and outlives updates.\n";
    // Comment out a guessed command, so that it does not override one that is detected later, for
    // example after a build.
    let off = if found.run.is_some() { "" } else { "# " };
    text += &format!("{off}[run]\n{off}command = {command}\n{off}args = {args}\n{EXAMPLES}");

    fs_err::File::create_new(&path)?.write_all(text.as_bytes())?;
    let why = description
        .start_error()
        .map_or("no file in the folder gives a start command".into(), ToString::to_string);
    Ok(Initialized { path, undetected: found.run.is_none().then_some(why) })
}
