//! Servers that use a real PostgreSQL and MinIO.

mod distance;
mod hosted;
mod migrate;
mod outages;
mod samples;
mod sharing;

use rustix::process::{Pid, Signal, kill_process};

use crate::prepared;
use crate::support::*;

const TOKEN: &str = "the-token-of-the-administrator-of-all";

struct Cluster {
    backends: Backends,
    postgres: Running,
    s3: Running,
    owner: User,
}

/// Returns a command that runs a PostgreSQL program in a user namespace, because PostgreSQL refuses
/// to run as root.
fn postgres_program(owner: &User, name: &str) -> std::process::Command {
    let mut command = owner.program("unshare");
    command.args(["--map-user=1", "--map-group=1"]).arg(prepared("postgres").join(name));
    command
}

fn start_postgres(owner: &User, backends: &Backends) -> Running {
    let mut command = postgres_program(owner, "postgres");
    let (address, port) = backends.postgres.split_once(':').unwrap();
    command.args(["-D", "db", "-k", "", "-h", address, "-p", port]);
    let process = listening(command, &backends.postgres);
    eventually("PostgreSQL answers", || backends.sql("SELECT 1").code == Some(0));
    process
}

fn start_s3(owner: &User, backends: &Backends) -> Running {
    let mut command = owner.program("minio");
    command.args(["server", "s3", "--address", &backends.s3, "--console-address", &free_address()]);
    command.envs(["MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD"].map(|name| (name, Backends::WORD)));
    command
        .envs(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off")));
    let (process, api) =
        (listening(command, &backends.s3), Api::new(&format!("http://{}", backends.s3), None));
    eventually("MinIO answers", || api.get("/minio/health/cluster").status == 200);
    process
}

fn signal(process: &Running, signal: Signal) {
    kill_process(Pid::from_child(&process.0), signal).unwrap();
}

impl Cluster {
    fn start() -> Self {
        let (owner, backends) =
            (User::new(), Backends { postgres: free_address(), s3: free_address() });
        let init = ["db", "--no-sync", "--encoding=UTF8", "--username", Backends::WORD];
        Outcome::of(postgres_program(&owner, "initdb").args(init), "").ok();
        std::fs::create_dir_all(owner.home.join("s3").join(Backends::WORD)).unwrap();
        Self {
            postgres: start_postgres(&owner, &backends),
            s3: start_s3(&owner, &backends),
            backends,
            owner,
        }
    }

    /// Returns a user whose `serve` command starts a node of the registry `name`.
    fn operator_of(&self, name: &str) -> User {
        let variables = self.backends.variables(name);
        variables.iter().fold(User::new(), |user, (name, value)| user.with(name, value))
    }

    /// Starts a node, and returns it with an API client that has the administrator's token.
    fn node(&self, settings: &str, flags: &[&str]) -> (Server, Api) {
        let node =
            Server::by(self.operator_of("").with("MCPDEPOT_ADMIN_TOKEN", TOKEN), settings, flags);
        let api = node.api_as(TOKEN);
        (node, api)
    }

    /// Stops PostgreSQL as a crash would, so that it recovers from its log at the next start.
    fn stop_postgres(&mut self) {
        if self.postgres.0.try_wait().unwrap().is_none() {
            signal(&self.postgres, Signal::QUIT);
            self.postgres.0.wait().unwrap();
        }
    }

    fn restart_postgres(&mut self) {
        self.stop_postgres();
        self.postgres = start_postgres(&self.owner, &self.backends);
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.stop_postgres();
    }
}

/// These tests inspect the data folder, or depend on SQLite.
const NEED_A_DISK: [&str; 8] = [
    "a_chosen_token_counts",
    "a_data_folder_that_is_newer",
    "a_flag_wins_over_its_variable",
    "in_a_folder_that_others_can_read",
    "a_backup_taken_under_pushes",
    "a_backup_of_a_private_registry",
    "a_damaged_blob_can_be_put_back",
    "scrub_sets_a_damaged_blob_aside",
];

#[test]
fn the_servers_own_tests_pass() {
    let cluster = Cluster::start();
    let mut tests = std::process::Command::new(env!("CARGO"));
    tests.args([
        "test",
        "--locked",
        "--test",
        "e2e",
        "--",
        "registry::",
        "catalogue::",
        "mirrors::",
        "vetting::",
        "identity::",
    ]);
    tests.args(NEED_A_DISK.iter().flat_map(|test| ["--skip", test]));
    let Backends { postgres, s3 } = &cluster.backends;
    Outcome::of(tests.env(Backends::VARIABLE, format!("{postgres} {s3}")), "").ok();
    let schemas =
        cluster.backends.sql("SELECT COUNT(*) FROM pg_tables WHERE tablename = 'tags'").ok();
    assert!(schemas.stdout.trim().parse::<u32>().unwrap() > 50);
}
