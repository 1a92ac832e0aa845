//! Users and their tokens.

use mcpdepot_manifests::Username;
use mcpdepot_manifests::api::{Time, Token, User};

use super::query::{parse, undecodable};
use super::{Change, Sql};
use crate::error::Result;
use crate::token::HashedToken;

type UserRow = (String, i64, i64, i64);
type TokenRow = (String, String, String, String, i64, Option<i64>, i64, Option<String>);

macro_rules! select_tokens {
    ($condition:literal) => {
        concat!(
            "SELECT id, username, name, scope, created_at, expires_at, revoked, fingerprint
             FROM tokens WHERE ",
            $condition
        )
    };
}

fn user((name, admin, disabled, created_at): UserRow) -> Result<User> {
    let created_at = Time::from_millis(created_at);
    Ok(User { name: parse(&name)?, admin: admin != 0, disabled: disabled != 0, created_at })
}

fn token((id, user, name, scope, created_at, expires_at, revoked, key): TokenRow) -> Result<Token> {
    Ok(Token {
        id,
        user: parse(&user)?,
        name,
        scope: serde_json::from_str(&scope).map_err(undecodable)?,
        created_at: Time::from_millis(created_at),
        expires_at: expires_at.map(Time::from_millis),
        revoked: revoked != 0,
        key,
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
        let query = "SELECT name, admin, disabled, created_at FROM users WHERE name = $1";
        self.first(query, &[name]).await?.map(user).transpose()
    }

    pub(crate) async fn users(&mut self) -> Result<Vec<User>> {
        let query = "SELECT name, admin, disabled, created_at FROM users ORDER BY name";
        self.all(query, &[]).await?.into_iter().map(user).collect()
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

    pub(crate) async fn token_by_hash(&mut self, hash: &HashedToken) -> Result<Option<Token>> {
        self.first(select_tokens!("hash = $1"), &[&hash.as_str()]).await?.map(token).transpose()
    }

    pub(crate) async fn token(&mut self, id: &str) -> Result<Option<Token>> {
        self.first(select_tokens!("id = $1"), &[&id]).await?.map(token).transpose()
    }

    pub(crate) async fn tokens(&mut self, user: &Username) -> Result<Vec<Token>> {
        let query = select_tokens!("username = $1 ORDER BY created_at, id");
        self.all(query, &[user]).await?.into_iter().map(token).collect()
    }

    /// Returns false if there already is a token with that hash.
    pub(crate) async fn add_token(&mut self, token: &Token, hash: &HashedToken) -> Result<bool> {
        let Token { id, user, name, scope, created_at, expires_at, key, .. } = token;
        let json = serde_json::to_string(scope).map_err(undecodable)?;
        self.record(Change::new("token.create", id).detail(format!("for {user}: {scope}")));
        self.execute(
            "INSERT INTO tokens (id, hash, username, name, scope, created_at, expires_at, fingerprint)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING",
            &[id, &hash.as_str(), user, name, &json, created_at, expires_at, key],
        )
        .await
    }

    pub(crate) async fn revoke_token(&mut self, id: &str) -> Result<()> {
        let update = "UPDATE tokens SET revoked = 1 WHERE id = $1 AND revoked = 0";
        if self.execute(update, &[&id]).await? {
            self.record(Change::new("token.revoke", id).narrowing(true));
        }
        Ok(())
    }
}
