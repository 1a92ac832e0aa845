//! A PostgreSQL server and an S3 server that many registries share. Each registry has its own
//! database schema and key prefix.

use std::process::Command;

use super::{Outcome, digest};

#[derive(Clone)]
pub struct Backends {
    /// The address of PostgreSQL. Both this and `s3` have the form `127.0.0.1:PORT`.
    pub postgres: String,
    pub s3: String,
}

impl Backends {
    /// If this environment variable holds the two addresses, separated by a space, every `Server`
    /// uses these backends.
    pub const VARIABLE: &str = "MCPDEPOT_TEST_BACKENDS";
    /// Used as the user name, the password and the bucket name.
    pub const WORD: &str = "depottest";

    pub fn from_env() -> Option<Self> {
        let both = std::env::var(Self::VARIABLE).ok()?;
        let (postgres, s3) = both.split_once(' ').unwrap();
        Some(Self { postgres: postgres.into(), s3: s3.into() })
    }

    fn url(&self) -> String {
        format!("postgres://{0}:{0}@{1}/postgres", Self::WORD, self.postgres)
    }

    pub fn sql(&self, statement: &str) -> Outcome {
        Outcome::of(Command::new("psql").args([&self.url(), "-XAtc", statement]), "")
    }

    /// Creates the schema for the registry `name`, and returns its servers' environment variables.
    pub fn variables(&self, name: &str) -> [(&'static str, String); 6] {
        let name = format!("r{}", &digest(name)[7..23]);
        self.sql(&format!("CREATE SCHEMA IF NOT EXISTS {name}")).ok();
        [
            ("MCPDEPOT_DATABASE", format!("{}?options[search_path]={name}", self.url())),
            ("MCPDEPOT_STORAGE", format!("s3://{}/{name}", Self::WORD)),
            ("AWS_ENDPOINT_URL", format!("http://{}", self.s3)),
            ("AWS_ALLOW_HTTP", "true".into()),
            ("AWS_ACCESS_KEY_ID", Self::WORD.into()),
            ("AWS_SECRET_ACCESS_KEY", Self::WORD.into()),
        ]
    }
}
