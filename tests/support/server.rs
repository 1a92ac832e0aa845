//! A running `mcpdepot serve`.

use std::fs;
use std::io::BufReader;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};

use super::{Api, Backends, Running, User, Value, eventually, json};

pub struct Server {
    process: Running,
    /// The user who started the server, and is therefore logged in as its administrator.
    pub operator: User,
    /// `127.0.0.1:PORT`, which changes with each restart.
    pub host: String,
    pub url: String,
    args: Vec<String>,
}

impl Server {
    pub fn start() -> Self {
        Self::with("", &[])
    }

    /// Starts a server with `settings` as its settings file, and with extra `flags`.
    pub fn with(settings: &str, flags: &[&str]) -> Self {
        Self::by(User::new(), settings, flags)
    }

    pub fn by(operator: User, settings: &str, flags: &[&str]) -> Self {
        Self::under(&[], operator, settings, flags)
    }

    /// Starts a server through `wrapper`, which gets the `serve` command as its last arguments.
    pub fn under(wrapper: &[&str], operator: User, settings: &str, flags: &[&str]) -> Self {
        operator.home.write("server.toml", settings);
        let serve =
            [operator.binary.to_str().unwrap(), "serve", "--json", "--config", "server.toml"];
        let any_port =
            if flags.contains(&"--listen") { &[][..] } else { &["--listen", "127.0.0.1:0"] };
        let args = [wrapper, &serve, any_port, flags].concat();
        let args: Vec<String> = args.into_iter().map(str::to_owned).collect();
        let (process, host, url) = spawn(&operator, &args);
        Self { process, operator, host, url, args }
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    /// The most memory that the server has used, in MiB. Its own code is left out, because a debug
    /// build has over 80 MiB of that.
    pub fn peak_memory(&self) -> f64 {
        let [peak, code] =
            ["VmHWM", "RssFile"].map(|field| super::memory(self.pid(), field).unwrap());
        peak - code
    }

    /// Kills the server, as `kill -9` does, and waits for it to exit.
    pub fn kill(&mut self) {
        self.process.0.kill().unwrap();
        self.wait();
    }

    pub fn terminate(&self) {
        super::terminate(self.pid());
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.process.0.wait().unwrap()
    }

    /// Kills the server, and starts it again on the same data.
    pub fn restart(&mut self) {
        self.kill();
        (self.process, self.host, self.url) = spawn(&self.operator, &self.args);
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.operator.home.join("server.log")).unwrap()
    }

    /// Waits until every request answered so far has been logged, and returns the log.
    pub fn whole_log(&self) -> String {
        let id = self.anonymous().get("/healthz").header("x-request-id");
        eventually("the log has caught up", || self.log().contains(&id));
        self.log()
    }

    pub fn data(&self) -> PathBuf {
        self.operator.state("registry")
    }

    pub fn blob_file(&self, digest: &str) -> PathBuf {
        let (algorithm, hex) = digest.split_once(':').unwrap();
        self.data().join("blobs").join(algorithm).join(&hex[..2]).join(hex)
    }

    pub fn upload_files(&self) -> usize {
        self.data().join("uploads").read_dir().unwrap().count()
    }

    /// Returns the administrator's token, which the server saved when it first started.
    pub fn token(&self) -> String {
        let saved: Value =
            serde_json::from_slice(&fs::read(self.operator.state("credentials.json")).unwrap())
                .unwrap();
        saved["registries"].as_object().unwrap().values().next().unwrap()["secret"]
            .as_str()
            .unwrap()
            .into()
    }

    pub fn anonymous(&self) -> Api {
        Api::new(&self.url, None)
    }

    pub fn api(&self) -> Api {
        self.api_as(&self.token())
    }

    pub fn api_as(&self, token: &str) -> Api {
        Api::new(&self.url, Some(token))
    }

    /// Returns a user of this registry who has an empty home and is not logged in.
    pub fn visitor(&self) -> User {
        User::of(&self.url)
    }

    pub fn admin(&self) -> User {
        self.user_with(&self.token())
    }

    pub fn user_with(&self, token: &str) -> User {
        self.visitor().with("MCPDEPOT_TOKEN", token)
    }

    /// Returns the names and digests of everything in a repository.
    pub fn contents(&self, repository: &str) -> Value {
        self.api().get(&format!("/api/v1/repositories/{repository}/contents")).is(200).json()
    }

    /// Adds a user, and returns their token.
    pub fn add_user(&self, name: &str) -> String {
        self.api().post("/api/v1/admin/users", json!({ "name": name })).is(200).text("token")
    }

    /// Collects garbage with no grace period, and returns the report.
    pub fn collect(&self) -> Value {
        self.api().post("/api/v1/admin/gc", json!({ "grace": "0s" })).is(200).json()
    }
}

fn spawn(operator: &User, args: &[String]) -> (Running, String, String) {
    let log = operator.home.join("server.log");
    let stderr = fs::File::options().create(true).append(true).open(&log).unwrap();
    let mut command = operator.program(&args[0]);
    if let Some(backends) = Backends::from_env() {
        let data = args.iter().skip_while(|arg| *arg != "--data").nth(1);
        let data = data.map_or(operator.state("registry"), |data| operator.home.join(data));
        command.envs(backends.variables(data.to_str().unwrap()));
    }
    let mut process =
        Running(command.args(&args[1..]).stdout(Stdio::piped()).stderr(stderr).spawn().unwrap());
    let stdout = BufReader::new(process.0.stdout.take().unwrap());
    let Some(Ok(started)) =
        serde_json::Deserializer::from_reader(stdout).into_iter::<Value>().next()
    else {
        panic!("the server did not start: {}", fs::read_to_string(log).unwrap());
    };
    let [host, url] = ["address", "url"].map(|key| started[key].as_str().unwrap().to_owned());
    (process, host, url)
}
