//! Creates folders to publish, and compares the contents of folders.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use mcpdepot_manifests::sys;

pub const NODE_SERVER: &str = include_str!("mcp.js");
/// The interpreter, the file name and the code of the MCP server for tests.
const MCP_SERVER: [&str; 3] = if cfg!(windows) {
    ["node", "mcp.js", NODE_SERVER]
} else {
    ["sh", "mcp.sh", include_str!("mcp.sh")]
};

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn empty() -> Self {
        // On macOS, the folder for temporary files is behind a symbolic link.
        Self(tempfile::tempdir_in(sys::canonicalize(std::env::temp_dir()).unwrap()).unwrap())
    }

    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self::empty();
        files.iter().for_each(|(path, content)| folder.write(path, content));
        folder
    }

    /// The smallest folder that can be published. Different markers give different content.
    pub fn connector(marker: &str) -> Self {
        Self::with(&[("server.py", marker)])
    }

    /// A connector that is a working MCP server, with `more` added to its `connector.toml`. On Windows,
    /// its tool cannot run shell commands, and `before.sh` is not run.
    pub fn server(more: &str) -> Self {
        let [command, file, code] = MCP_SERVER;
        let description =
            format!("{more}\n[run]\ncommand = '{command}'\nargs = ['${{root}}/{file}']");
        let tools =
            r#"[{"name":"sh","description":"Runs a command","inputSchema":{"type":"object"}}]"#;
        Self::with(&[("connector.toml", &description), (file, code), ("tools.json", tools)])
    }

    /// Like [`Folder::server`], but lists `tools`, which are pairs of a name and a description.
    pub fn with_tools(more: &str, tools: &[(&str, &str)]) -> Self {
        let schema = serde_json::json!({ "type": "object", "properties": { "title": { "type": "string" } }, "required": ["title"] });
        let tool = |(name, text): &(&str, &str)| serde_json::json!({ "name": name, "description": text, "inputSchema": schema });
        let folder = Self::server(more);
        folder
            .write("tools.json", tools.iter().map(tool).collect::<serde_json::Value>().to_string());
        folder
    }

    /// A connector whose metadata tries to inject scripts and external requests into a web page.
    pub fn hostile() -> Self {
        let trick = "</code></bdi>\"><img src=x onerror=alert(1)><script>alert(1)</script>";
        let about = format!(
            "description = '''{trick}'''\ntags = ['''{trick}''']\nhomepage = 'javascript:alert(1)'\nicon = 'icon.svg'"
        );
        let folder = Self::with_tools(&about, &[(trick, trick)]);
        folder.write("icon.svg", r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 2" onload="alert(1)"><circle cx="1" cy="1" r="1" fill="red"/></svg>"#);
        let readme = "# Harmless\n\n[link](javascript:alert(1)) ![pixel](http://127.0.0.1:9/pixel.png) <a href='/logout'>out</a>\n\n\
                      <iframe src='http://127.0.0.1:9/'></iframe><form action='/login'><input name=token></form>\
                      <div style='position:fixed' class='top' id='main' onclick='alert(1)'>over</div></div></section></main>";
        folder.write("README.md", format!("{readme}\n\n{trick}"));
        folder
    }

    /// Writes an executable shell script.
    pub fn script(&self, path: &str, body: &str) {
        // A child process creates the final file, because a file cannot be executed while this
        // process has it open for writing.
        self.write(&format!("{path}.new"), format!("#!/bin/sh\n{body}\n"));
        let install = r#"cp "$0.new" "$0" && chmod 755 "$0" && rm "$0.new""#;
        assert!(
            Command::new("sh")
                .args(["-c", install])
                .arg(self.join(path))
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.join(path).parent().unwrap()).unwrap();
        fs::write(self.join(path), content).unwrap();
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, path: &str) -> PathBuf {
        self.path().join(path.replace('/', std::path::MAIN_SEPARATOR_STR))
    }

    /// Returns the path as a string, for use as a command-line argument.
    pub fn arg(&self) -> &str {
        self.path().to_str().unwrap()
    }
}

/// Describes everything under `root`: each folder, each link's target, and each file's hash and
/// execute bit.
pub fn snapshot(root: impl AsRef<Path>) -> BTreeMap<String, String> {
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(root).unwrap().map(Result::unwrap) {
        let (name, metadata) =
            (entry.file_name().into_string().unwrap(), entry.metadata().unwrap());
        let what = if metadata.is_dir() {
            all.extend(
                snapshot(entry.path())
                    .into_iter()
                    .map(|(path, what)| (format!("{name}/{path}"), what)),
            );
            "folder".to_owned()
        } else if metadata.is_symlink() {
            format!("-> {}", fs::read_link(entry.path()).unwrap().display())
        } else {
            let executable = sys::is_executable(&metadata).unwrap_or(false);
            format!("{} {executable}", super::digest(fs::read(entry.path()).unwrap()))
        };
        all.insert(name, what);
    }
    all
}

/// Returns the files under `root` that contain `text`.
pub fn files_holding(text: &str, root: &Path) -> Vec<String> {
    let holds = |path: &String| {
        fs::read(root.join(path)).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    };
    snapshot(root).into_keys().filter(holds).collect()
}

/// Returns incompressible bytes. The same seed always gives the same bytes.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
