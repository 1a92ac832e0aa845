//! Starts third-party servers on loopback, and gives users access to the package indexes.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

#[cfg(unix)]
use rustix::process::{Pid, Signal, kill_process_group};

use super::{Running, User, eventually};

pub fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

/// Starts a program that cannot choose its own port, and waits until it listens.
pub fn daemon(command: impl FnOnce(&str) -> Command) -> (Running, String) {
    let host = free_address();
    (listening(command(&host), &host), host)
}

pub fn listening(mut command: Command, host: &str) -> Running {
    let process = Running(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    eventually("it listens", || TcpStream::connect(host).is_ok());
    process
}

pub fn docker_registry(operator: &User, more_settings: &str) -> (Running, String) {
    daemon(|host| {
        let storage =
            format!("storage: {{filesystem: {{rootdirectory: {}/store}}}}", operator.home.arg());
        operator.home.write(
            "registry.yml",
            format!("version: 0.1\n{storage}\nhttp: {{addr: '{host}'}}\n{more_settings}"),
        );
        let mut command = operator.program("docker-registry");
        command.args(["serve", "registry.yml"]);
        command
    })
}

/// nginx, which leads a process group with its workers.
pub struct Nginx(Running);

impl Drop for Nginx {
    fn drop(&mut self) {
        #[cfg(unix)]
        let _ = kill_process_group(Pid::from_child(&self.0.0), Signal::KILL);
    }
}

/// Starts nginx, with extra settings for its `http` and `server` blocks.
pub fn nginx(user: &User, http: &str, server: &str) -> (Nginx, String) {
    let (process, host) = daemon(|host| {
        let kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let folders = kinds.map(|kind| format!("{kind}_temp_path {kind};")).concat();
        let settings = format!(
            "daemon off; user root; worker_processes auto; pid pid; events {{}}
             http {{ access_log off; {folders} {http} server {{ listen {host}; {server} }} }}"
        );
        user.home.write("nginx.conf", settings);
        let mut command = user.program("nginx");
        command.args(["-p", user.home.arg(), "-c", "nginx.conf", "-e", "stderr"]);
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command
    });
    (Nginx(process), host)
}

/// Gives `user` this machine's npm, uv, proxy and certificate variables, so that npm and uv can
/// reach the package indexes. Also turns on [`User::probing`].
pub fn with_indexes(user: User) -> User {
    let is_for_them = |name: &str| {
        ["NPM_CONFIG_", "UV_", "SSL_CERT_", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"]
            .iter()
            .any(|start| name.starts_with(start))
            || name.ends_with("_PROXY")
    };
    let settings = std::env::vars().filter(|(name, _)| is_for_them(&name.to_uppercase()));
    settings.fold(user.probing(), |user, (name, value)| user.with(&name, &value))
}
