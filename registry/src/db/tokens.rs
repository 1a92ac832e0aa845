//! Tokens.

use mcpdepot_manifests::Username;
use mcpdepot_manifests::api::{Time, Token};

use super::query::{from_json, parse, to_json};
use super::{Change, Sql};
use crate::error::Result;
use crate::token::HashedToken;

type Text = Option<String>;
type When = Option<i64>;
type TokenRow = (String, String, String, String, i64, When, i64, Text, String, Text, When, Text);

macro_rules! select_tokens {
    ($condition:literal) => {
        concat!(
            "SELECT id, username, name, scope, created_at, expires_at, revoked, fingerprint,
                    kind, parent, last_used_at, build
             FROM tokens WHERE ",
            $condition
        )
    };
}

fn token(row: TokenRow) -> Result<Token> {
    let (id, user, name, scope, created, expires, revoked, key, kind, parent, used, build) = row;
    Ok(Token {
        id,
        user: parse(&user)?,
        name,
        scope: from_json(&scope)?,
        created_at: Time::from_millis(created),
        expires_at: expires.map(Time::from_millis),
        revoked: revoked != 0,
        key,
        kind: parse(&kind)?,
        parent,
        last_used_at: used.map(Time::from_millis),
        suspended: false,
        build: build.as_deref().map(from_json).transpose()?,
    })
}

impl Sql<'_> {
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

    /// The tokens that were made from `parent`, and from those in turn.
    pub(crate) async fn descendants(&mut self, parent: &str) -> Result<Vec<Token>> {
        let query = select_tokens!(
            "id IN (WITH RECURSIVE family (id) AS (
                 SELECT id FROM tokens WHERE parent = $1
                 UNION SELECT t.id FROM tokens t JOIN family f ON t.parent = f.id
             ) SELECT id FROM family) ORDER BY created_at, id"
        );
        self.all(query, &[&parent]).await?.into_iter().map(token).collect()
    }

    /// The tokens of other accounts that `user` made, and those that were made from them in turn.
    pub(crate) async fn tokens_made_by(&mut self, user: &Username) -> Result<Vec<Token>> {
        let query = select_tokens!(
            "username <> $1 AND id IN (WITH RECURSIVE family (id) AS (
                 SELECT id FROM tokens WHERE username = $1
                 UNION SELECT t.id FROM tokens t JOIN family f ON t.parent = f.id
             ) SELECT id FROM family) ORDER BY created_at, id"
        );
        self.all(query, &[user]).await?.into_iter().map(token).collect()
    }

    /// Returns false if there already is a token with that hash.
    pub(crate) async fn add_token(&mut self, token: &Token, hash: &HashedToken) -> Result<bool> {
        let Token { id, user, name, scope, created_at, expires_at, key, parent, .. } = token;
        self.record(Change::new("token.create", id).detail(format!("for {user}: {scope}")));
        let (scope, kind) = (to_json(scope)?, token.kind.to_string());
        let (hash, build) = (hash.as_str(), token.build.as_ref().map(to_json).transpose()?);
        self.execute(
            "INSERT INTO tokens (id, hash, username, name, scope, created_at, expires_at,
                                 fingerprint, kind, parent, build)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT DO NOTHING",
            &[id, &hash, user, name, &scope, created_at, expires_at, key, &kind, parent, &build],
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

    /// Revokes the tokens of the clients and browsers in which a user signed in through the
    /// identity provider.
    pub(crate) async fn revoke_logins(&mut self, user: &Username) -> Result<()> {
        let query = "SELECT id FROM tokens
                     WHERE username = $1 AND kind IN ('login', 'browser') AND revoked = 0";
        for id in self.column::<String>(query, &[user]).await? {
            self.revoke_token(&id).await?;
        }
        Ok(())
    }

    /// Deletes a user's expired tokens that were issued for a key, a sign-in or a job. One that has
    /// children is kept, so that they can still be traced to it.
    pub(crate) async fn forget_expired_logins(&mut self, user: &Username) -> Result<()> {
        let delete = "DELETE FROM tokens WHERE username = $1 AND expires_at < $2
                      AND (fingerprint IS NOT NULL OR kind <> 'token')
                      AND NOT EXISTS (SELECT 1 FROM tokens c WHERE c.parent = tokens.id)";
        self.send(delete, &[user, &Time::now()]).await
    }

    pub(crate) async fn set_last_used(&mut self, id: &str, at: Time) -> Result<()> {
        let update =
            "UPDATE tokens SET last_used_at = $2 WHERE id = $1 AND COALESCE(last_used_at, 0) < $2";
        self.send(update, &[&id, &at]).await
    }
}
