//! Users, and the secrets that all servers share.

use mcpdepot_manifests::api::{Identity, Time, User};
use mcpdepot_manifests::{Namespace, Username};

use super::query::{parse, parse_optional};
use super::{Change, Sql};
use crate::error::Result;

type Text = Option<String>;
type UserRow = (String, i64, i64, i64, Text, Text, Text, Option<i64>);

macro_rules! select_users {
    ($rest:literal) => {
        concat!(
            "SELECT name, admin, disabled, created_at, robot_of, issuer, subject, confirmed_until
             FROM users LEFT JOIN identities ON username = name ",
            $rest
        )
    };
}

/// A user, without their groups.
fn user(
    (name, admin, disabled, created_at, robot_of, issuer, subject, until): UserRow,
) -> Result<User> {
    let confirmed_until = until.map(Time::from_millis);
    let identity = parse_optional(issuer)?.zip(subject);
    Ok(User {
        name: parse(&name)?,
        admin: admin != 0,
        disabled: disabled != 0,
        created_at: Time::from_millis(created_at),
        groups: Default::default(),
        identity: identity.map(|(issuer, subject)| Identity { issuer, subject, confirmed_until }),
        robot_of: parse_optional(robot_of)?,
    })
}

impl Sql<'_> {
    pub(crate) async fn secret(&mut self, name: &str) -> Result<Option<String>> {
        Ok(self.column("SELECT value FROM secrets WHERE name = $1", &[&name]).await?.pop())
    }

    pub(crate) async fn add_secret(&mut self, name: &str, value: &str) -> Result<()> {
        let insert = "INSERT INTO secrets (name, value) VALUES ($1, $2)";
        self.send(insert, &[&name, &value]).await
    }

    /// Whether a server has ever kept this registry's blobs in a bucket.
    pub(crate) async fn has_bucket(&mut self) -> Result<bool> {
        Ok(self.secret("bucket").await?.is_some())
    }

    pub(crate) async fn record_bucket_use(&mut self) -> Result<()> {
        self.send("INSERT INTO secrets VALUES ('bucket', '') ON CONFLICT DO NOTHING", &[]).await
    }

    pub(crate) async fn user(&mut self, name: &Username) -> Result<Option<User>> {
        let Some(row) = self.first(select_users!("WHERE name = $1"), &[name]).await? else {
            return Ok(None);
        };
        Ok(Some(User { groups: self.groups_of(name).await?, ..user(row)? }))
    }

    pub(crate) async fn users(&mut self) -> Result<Vec<User>> {
        let rows = self.all(select_users!("ORDER BY name"), &[]).await?;
        let mut users = rows.into_iter().map(user).collect::<Result<Vec<_>>>()?;
        for member in self.group_members().await? {
            if let Ok(at) = users.binary_search_by(|user| user.name.cmp(&member.user)) {
                users[at].groups.insert(member.group);
            }
        }
        Ok(users)
    }

    /// A namespace's robots, without those that have been removed.
    pub(crate) async fn robots(&mut self, namespace: &Namespace) -> Result<Vec<Username>> {
        let query = "SELECT name FROM users WHERE robot_of = $1 AND disabled = 0 ORDER BY name";
        self.column(query, &[namespace]).await
    }

    /// Makes `name` an enabled robot of `namespace`. Returns false if another account has the name.
    pub(crate) async fn ensure_robot(
        &mut self,
        name: &Username,
        namespace: &Namespace,
    ) -> Result<bool> {
        if self.add_user(name, false).await? {
            self.send("UPDATE users SET robot_of = $2 WHERE name = $1", &[name, namespace]).await?;
        }
        let query = "SELECT 1 FROM users WHERE name = $1 AND robot_of = $2";
        if !self.exists(query, &[name, namespace]).await? {
            return Ok(false);
        }
        self.set_disabled(name, false).await.map(|()| true)
    }

    /// Returns false if the name is taken.
    pub(crate) async fn add_user(&mut self, name: &Username, admin: bool) -> Result<bool> {
        let insert = "INSERT INTO users (name, admin, created_at) VALUES ($1, $2, $3)
                      ON CONFLICT DO NOTHING";
        let added = self.execute(insert, &[name, &admin, &Time::now()]).await?;
        if added {
            self.record(Change::new("user.add", name).detail(if admin { "admin" } else { "" }));
        }
        Ok(added)
    }

    pub(crate) async fn set_disabled(&mut self, name: &Username, disabled: bool) -> Result<()> {
        let update = "UPDATE users SET disabled = $2 WHERE name = $1 AND disabled <> $2";
        if self.execute(update, &[name, &disabled]).await? {
            let action = if disabled { "user.disable" } else { "user.enable" };
            self.record(Change::new(action, name).narrowing(disabled));
        }
        Ok(())
    }
}
