//! The commands and the editors' settings that a connector's page offers for copying.

use mcpdepot_manifests::Access;
use mcpdepot_manifests::connector::Variable;
use serde_json::json;

pub(super) struct Editor {
    pub title: &'static str,
    /// Its name for `sync --host`.
    host: &'static str,
    /// Where its servers are listed.
    pub file: &'static str,
    key: &'static str,
}

pub(super) const EDITORS: [Editor; 9] = [
    Editor::new("Claude Code", "claude-code", ".mcp.json", "mcpServers"),
    Editor::new("Claude Desktop", "claude-desktop", "claude_desktop_config.json", "mcpServers"),
    Editor::new("Codex", "codex", "~/.codex/config.toml", "mcp_servers"),
    Editor::new("Cursor", "cursor", "~/.cursor/mcp.json", "mcpServers"),
    Editor::new("Devin Desktop", "devin", ".devin/mcp_config.json", "mcpServers"),
    Editor::new("Gemini CLI", "gemini", "~/.gemini/settings.json", "mcpServers"),
    Editor::new("VS Code", "vscode", ".vscode/mcp.json", "servers"),
    Editor::new("Windsurf", "windsurf", "~/.codeium/windsurf/mcp_config.json", "mcpServers"),
    Editor::new("Zed", "zed", "Zed's settings.json", "context_servers"),
];

impl Editor {
    const fn new(
        title: &'static str,
        host: &'static str,
        file: &'static str,
        key: &'static str,
    ) -> Self {
        Self { title, host, file, key }
    }
}

pub(super) struct Commands {
    /// The registry to log in to, if the connector is private.
    login: Option<String>,
    /// The last part of the connector's name.
    name: String,
    reference: String,
    /// The flags for the variables that the user has to give.
    flags: Vec<String>,
    secrets: Vec<String>,
}

impl Commands {
    pub(super) fn new(
        login: Option<String>,
        name: &str,
        reference: String,
        access: &Access,
    ) -> Self {
        // Anyone could have written the config, and visitors paste these names into a shell.
        let required = access.inputs().filter(|(name, variable)| {
            variable.required && variable.default.is_none() && Variable::is_name(name)
        });
        let (secrets, plain): (Vec<_>, Vec<_>) =
            required.partition(|(_, variable)| variable.secret);
        let flag = |(name, _): (&String, _)| ["--env".to_owned(), format!("{name}=VALUE")];
        Self {
            login,
            name: name.to_owned(),
            reference,
            flags: plain.into_iter().flat_map(flag).collect(),
            secrets: secrets.into_iter().map(|(name, _)| name.clone()).collect(),
        }
    }

    pub(super) fn has_placeholders(&self) -> bool {
        !self.flags.is_empty()
    }

    fn arguments(&self) -> Vec<&str> {
        std::iter::once(&self.reference).chain(&self.flags).map(String::as_str).collect()
    }

    fn add_globally(&self) -> String {
        format!("mcpdepot add --global {} && mcpdepot sync --global", self.arguments().join(" "))
    }

    /// Each command, after a label that says what it does.
    pub(super) fn all(&self) -> Vec<(&'static str, String)> {
        let (reference, arguments) = (&self.reference, self.arguments().join(" "));
        let login =
            self.login.iter().map(|host| ("Log in first", format!("mcpdepot login {host}")));
        let uses = [
            ("Add it to your editors, for all your projects", self.add_globally()),
            (
                "Or for one project, from that project's folder",
                format!("mcpdepot add {arguments} && mcpdepot sync"),
            ),
            ("Or run it from any MCP host", format!("mcpdepot run {arguments}")),
            ("Or only fetch it", format!("mcpdepot pull {reference}")),
        ];
        let secrets = self.secrets.iter().map(|secret| {
            ("Store its secret", format!("mcpdepot secret set {reference} {secret}"))
        });
        login.chain(uses).chain(secrets).collect()
    }

    pub(super) fn add_to(&self, editor: &Editor) -> String {
        format!("{} --host {}", self.add_globally(), editor.host)
    }

    /// The entry to paste into an editor's settings file.
    pub(super) fn entry_for(&self, Editor { file, key, host, .. }: &Editor) -> String {
        let (name, args) = (json!(self.name), json!([&["run"], &*self.arguments()].concat()));
        if file.ends_with(".toml") {
            return format!("[{key}.{name}]\ncommand = \"mcpdepot\"\nargs = {args}");
        }
        let kind = if *host == "vscode" { "\n      \"type\": \"stdio\"," } else { "" };
        let fields = format!("{kind}\n      \"command\": \"mcpdepot\",\n      \"args\": {args}");
        format!("{{\n  \"{key}\": {{\n    {name}: {{{fields}\n    }}\n  }}\n}}")
    }
}
