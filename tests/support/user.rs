//! A simulated user, who runs commands with a temporary home folder.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::{Folder, Value, json};

/// Returns a command that inherits only `PATH` from the real environment, and uses `home` as its
/// home folder.
pub fn isolated(program: impl AsRef<OsStr>, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("HOME", home).envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    if cfg!(windows) {
        command.envs(["SYSTEMROOT", "TEMP"].map(|name| (name, std::env::var_os(name).unwrap())));
        command
            .env("USERPROFILE", home)
            .env("APPDATA", home.join(r"AppData\Roaming"))
            .env("LOCALAPPDATA", home.join(r"AppData\Local"));
    }
    command.env("MCPDEPOT_NO_KEYRING", "1").current_dir(home).stdin(Stdio::null());
    command
}

/// Returns this process's `PATH`, with `first` in front.
fn path_with(first: &Path) -> String {
    let rest = std::env::var_os("PATH").unwrap();
    let folders = std::iter::once(first.to_owned()).chain(std::env::split_paths(&rest));
    std::env::join_paths(folders).unwrap().into_string().unwrap()
}

/// A child process that is killed when this value is dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

pub struct User {
    pub home: Folder,
    pub binary: PathBuf,
    variables: Vec<(String, String)>,
    probes: bool,
    folder: &'static str,
}

impl User {
    /// The variable `MCPDEPOT_TEST_BINARY` can name another build to test, such as an optimized one.
    pub fn new() -> Self {
        let own = env!("CARGO_BIN_EXE_mcpdepot").into();
        let binary = std::env::var_os("MCPDEPOT_TEST_BINARY").unwrap_or(own).into();
        let home = Folder::empty();
        let state = home.join("state").display().to_string();
        Self {
            home,
            binary,
            variables: vec![("MCPDEPOT_HOME".into(), state)],
            probes: false,
            folder: "",
        }
    }

    /// A user whose default registry is at `host`.
    pub fn of(host: &str) -> Self {
        Self::new().with("MCPDEPOT_REGISTRY", host)
    }

    pub fn with(mut self, variable: &str, value: &str) -> Self {
        self.variables.push((variable.into(), value.into()));
        self
    }

    /// Lets this user's `publish` start the connector. By default `--no-probe` is added, because
    /// most tests publish files that are not a working server.
    pub fn probing(self) -> Self {
        Self { probes: true, ..self }
    }

    /// Makes this user's commands run in `folder`, which is created in their home.
    pub fn working_in(self, folder: &'static str) -> Self {
        std::fs::create_dir_all(self.home.join(folder)).unwrap();
        Self { folder, ..self }
    }

    /// Returns the command of the entry `name` in an editor's settings `file`, set up as the editor
    /// would start it: from `/`, with little more than `HOME` in its environment. Only a file that
    /// is committed with the project may rely on the user's shell for `PATH` and `MCPDEPOT_HOME`.
    pub fn entry(&self, file: &str, name: &str) -> Command {
        let text = std::fs::read_to_string(self.home.join(file)).unwrap();
        let settings: Value = if file.ends_with(".toml") {
            toml::from_str(&text).unwrap()
        } else {
            serde_json::from_str(&text).unwrap()
        };
        let entry = &settings.as_object().unwrap().values().next().unwrap()[name];
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let mut command = isolated(text(&entry["command"]), self.home.path());
        command.args(entry["args"].as_array().unwrap().iter().map(text)).current_dir("/");
        // A desktop program on Windows gets the user's whole `PATH`.
        command.envs(cfg!(unix).then_some(("PATH", "/usr/bin:/bin")));
        command.envs(
            entry["env"].as_object().into_iter().flatten().map(|(name, value)| (name, text(value))),
        );
        if file.starts_with("project/") {
            command.env("PATH", path_with(self.binary.parent().unwrap()));
            command.env("MCPDEPOT_HOME", self.state(""));
        }
        command
    }

    /// Puts the `bin` folder of this user's home first on `PATH`.
    pub fn with_own_bin(self) -> Self {
        let path = path_with(&self.home.join("bin"));
        self.with("PATH", &path)
    }

    /// Runs a shell command inside a [`Folder::server`] connector, and returns its output.
    #[track_caller]
    pub fn inside(&self, connector: &str, command: &str) -> String {
        self.text(&["call", connector, "sh", &json!({ "run": command }).to_string()], "text")
    }

    /// Returns the value that the variable `name` has inside a [`Folder::server`] connector.
    #[track_caller]
    pub fn variable_inside(&self, connector: &str, name: &str) -> String {
        if cfg!(windows) {
            serde_json::from_str(&self.inside(connector, &format!("process.env.{name}"))).unwrap()
        } else {
            self.inside(connector, &format!("echo ${name}"))
        }
    }

    #[track_caller]
    pub fn set_secret(&self, connector: &str, name: &str, value: &str) -> Outcome {
        self.run_with_input(&["secret", "set", connector, name], value).ok()
    }

    /// A path in `MCPDEPOT_HOME`.
    pub fn state(&self, path: &str) -> PathBuf {
        self.home.join(&format!("state/{path}"))
    }

    /// Returns a command that runs `program` in this user's environment.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = isolated(program, self.home.path());
        command.envs(self.variables.iter().cloned()).current_dir(self.home.join(self.folder));
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(&self.binary);
        command.args(args).args((args[0] == "publish" && !self.probes).then_some("--no-probe"));
        command
    }

    pub fn run(&self, args: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(args), "")
    }

    pub fn run_with_input(&self, args: &[&str], input: &str) -> Outcome {
        Outcome::of(&mut self.command(args), input)
    }

    /// Runs a command with `--json`, asserts that it succeeded, and returns its result.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.run(&[args, &["--json"]].concat()).json()
    }

    /// Publishes, and returns the digest.
    #[track_caller]
    pub fn publish(&self, folder: &Folder, reference: &str) -> String {
        self.text(&["publish", folder.arg(), reference], "digest")
    }

    /// Creates `NAME.key` and `NAME.pub` in the user's working folder, and returns their paths.
    pub fn keygen(&self, name: &str) -> [String; 2] {
        self.run(&["keygen", "--out", name]).ok();
        ["key", "pub"].map(|end| {
            self.home.join(self.folder).join(format!("{name}.{end}")).display().to_string()
        })
    }

    /// Pulls, and returns the connector's folder.
    #[track_caller]
    pub fn pull(&self, reference: &str) -> PathBuf {
        self.text(&["pull", reference], "path").into()
    }

    /// Like [`User::json`], but returns only the string field `key`.
    #[track_caller]
    pub fn text(&self, args: &[&str], key: &str) -> String {
        self.json(args)[key].as_str().unwrap().to_owned()
    }

    /// Returns the paths of the entries in one folder of the cache.
    pub fn cached(&self, folder: &str) -> Vec<PathBuf> {
        let entries = self.state(&format!("cache/v1/{folder}")).read_dir().into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command, input: &str) -> Self {
        let child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child =
            child.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        drop(child.stdin.take().unwrap().write_all(input.as_bytes()));
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        Self { code: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok().stdout).unwrap()
    }

    /// Asserts exit code 1, with `needle` in the error.
    #[track_caller]
    pub fn fails(self, needle: &str) -> Self {
        assert_eq!(self.code, Some(1), "{}{}", self.stdout, self.stderr);
        self.says(needle)
    }

    #[track_caller]
    pub fn says(self, needle: &str) -> Self {
        assert!(self.stderr.contains(needle), "{needle:?} is not in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, needle: &str) -> Self {
        assert!(
            self.stdout.contains(needle),
            "{needle:?} is not in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }
}

/// Returns the arguments of the command that `publish` suggested, as a shell would read them.
pub fn suggested_command(outcome: &Outcome) -> Option<Vec<String>> {
    shlex::split(outcome.stderr.lines().find_map(|line| line.strip_prefix("try: mcpdepot "))?)
}
