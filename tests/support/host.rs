//! A minimal MCP host, which exchanges one JSON message per line with a child process.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use super::{Running, Value, json};

/// Each editor, and the file that `sync` writes for it when run in `project`. The paths are
/// relative to the user's home.
pub const HOSTS: [(&str, &str); 9] = [
    (
        "claude-desktop",
        if cfg!(windows) {
            "AppData/Roaming/Claude/claude_desktop_config.json"
        } else if cfg!(target_os = "macos") {
            "Library/Application Support/Claude/claude_desktop_config.json"
        } else {
            ".config/Claude/claude_desktop_config.json"
        },
    ),
    ("claude-code", "project/.mcp.json"),
    ("cursor", "project/.cursor/mcp.json"),
    ("vscode", "project/.vscode/mcp.json"),
    ("codex", "project/.codex/config.toml"),
    ("gemini", "project/.gemini/settings.json"),
    (
        "zed",
        if cfg!(windows) {
            "AppData/Roaming/Zed/settings.json"
        } else {
            ".config/zed/settings.json"
        },
    ),
    ("windsurf", ".codeium/windsurf/mcp_config.json"),
    ("devin", "project/.devin/mcp_config.json"),
];

pub struct Host {
    process: Running,
    lines: Receiver<String>,
    asked: u64,
}

impl Host {
    /// Starts `command`, and does the handshake.
    pub fn of(mut command: Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (output, (send, lines)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| send.send(line))
        });
        let mut host = Self { process: Running(child), lines, asked: 0 };
        let ourselves = json!({ "name": "host", "version": "1" });
        let params =
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": ourselves });
        let answer = host.ask("initialize", params);
        assert!(answer["result"].is_object(), "{answer}");
        host.send(json!({ "method": "notifications/initialized" }));
        host
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        drop(writeln!(self.process.0.stdin.as_ref().unwrap(), "{message}"));
    }

    #[track_caller]
    pub fn receive(&mut self) -> Value {
        match self.lines.recv_timeout(Duration::from_secs(30)) {
            Ok(line) => serde_json::from_str(&line).unwrap(),
            Err(error) => {
                drop(self.process.0.kill());
                panic!("{error}: {}", self.finish());
            }
        }
    }

    /// Sends a request and returns its response, skipping any messages that arrive first.
    #[track_caller]
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        self.asked += 1;
        self.send(json!({ "id": self.asked, "method": method, "params": params }));
        loop {
            let message = self.receive();
            if message["id"] == self.asked && message["method"].is_null() {
                return message;
            }
        }
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str) -> Value {
        self.ask("tools/call", json!({ "name": tool, "arguments": {} }))
    }

    #[track_caller]
    pub fn tools(&mut self) -> Vec<String> {
        let tools = self.ask("tools/list", json!({}))["result"]["tools"].take();
        tools
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().to_owned())
            .collect()
    }

    /// Closes the process's stdin, and returns what the process wrote to stderr.
    pub fn finish(&mut self) -> String {
        self.process.0.stdin.take();
        std::io::read_to_string(self.process.0.stderr.take().unwrap()).unwrap()
    }
}
