//! Signing in with an ed25519 key.

use std::net::IpAddr;
use std::time::Duration;

use mcpdepot_manifests::Username;
use mcpdepot_manifests::api::{Challenge, IssuedToken, Key, KeyChoice, KeyLogin, Time, Token};
use ssh_key::{Algorithm, HashAlg, PublicKey, SshSig};

use super::accounts::existing_user;
use super::tokens::{ends_after, new_token};
use crate::access::{Caller, require_active};
use crate::db::{Actor, Sql};
use crate::error::{Error, Result};
use crate::rules::Depot;
use crate::sys::random_hex;
use crate::token::PlainToken;

const NONCE_PREFIX: &str = "nonce_";
const NONCE_LIFETIME: Duration = Duration::from_mins(2);
const LOGIN_LIFETIME: Duration = Duration::from_hours(12);
const PENDING_LIFETIME: Duration = Duration::from_hours(7 * 24);

impl Depot {
    /// Issues a nonce. It is signed instead of stored, so that requests for nonces use no storage.
    pub(crate) fn nonce(&self) -> String {
        self.access
            .signer
            .seal(NONCE_PREFIX, &(random_hex::<16>(), Time::now().plus(NONCE_LIFETIME)))
    }

    /// Exchanges a signed challenge for a token.
    pub(crate) async fn log_in_with_key(
        &self,
        login: &KeyLogin,
        from: IpAddr,
    ) -> Result<IssuedToken> {
        self.access.throttle.count(from, self.try_key(login, from).await)
    }

    async fn try_key(&self, login: &KeyLogin, from: IpAddr) -> Result<IssuedToken> {
        let (fingerprint, challenge) = verify(login)?;
        let here = self.settings.own_url();
        if challenge.registry.canonical() != here.canonical() {
            return Err(Error::Denied(format!(
                "the key signed for {}, but this registry's address is {here}; if both are \
                 right, its operator needs to set --public-url",
                challenge.registry
            )));
        }
        let stale = || {
            Error::unauthorized(
                "the nonce was not issued by this registry, has expired or has already been used",
            )
        };
        let (nonce, expires_at): (String, Time) =
            self.access.signer.open(NONCE_PREFIX, &challenge.nonce).ok_or_else(stale)?;

        let key = self.db.read(async |sql| sql.key(&fingerprint).await).await?;
        let user = key.filter(|key| key.approved).and_then(|key| key.user);
        if user.is_none() {
            self.access.throttle.check(from)?;
        }
        // The nonce is used up even if the key still needs approval. Otherwise this request could
        // be replayed after the approval.
        let name = user.as_ref().map_or("(anonymous)", Username::as_str);
        let actor = Actor { name, token: None, address: Some(from) };
        let log_in = async |sql: &mut Sql<'_>| {
            if !sql.use_nonce(&nonce, expires_at).await? {
                return Err(stale());
            }
            match sql.key(&fingerprint).await? {
                Some(Key { approved: true, user: Some(user), .. }) => {
                    require_active(&existing_user(sql, &user).await?)?;
                    let token = token_for_key(&user, &fingerprint, challenge);
                    self.issue(sql, token, PlainToken::generate()).await.map(Some)
                }
                Some(_) => Ok(None),
                None => self.enqueue(sql, &fingerprint, &login.user, from).await.map(|()| None),
            }
        };
        self.db.write(actor, log_in).await?.ok_or(Error::KeyPending(fingerprint))
    }

    async fn enqueue(
        &self,
        sql: &mut Sql<'_>,
        fingerprint: &str,
        claimed_user: &Option<Username>,
        from: IpAddr,
    ) -> Result<()> {
        let max = self.settings.pending_keys;
        if sql.count_pending_keys(Time::now().minus(PENDING_LIFETIME)).await? >= max.into() {
            return Err(Error::TooMany {
                why: format!(
                    "{max} keys are waiting for approval, which is the limit \
                     (the setting `pending_keys` raises it)"
                ),
                retry_after: Duration::from_hours(1),
            });
        }
        sql.add_pending_key(fingerprint, claimed_user, &from.to_string()).await
    }

    /// Lists all login keys, approved or waiting, for an administrator.
    pub(crate) async fn keys(&self, caller: &Caller) -> Result<Vec<Key>> {
        caller.admin()?;
        self.db.read(async |sql| sql.keys().await).await
    }

    /// Approves a waiting key for a user, and creates that user if necessary.
    pub(crate) async fn approve_key(&self, caller: &Caller, choice: KeyChoice) -> Result<Key> {
        let admin = caller.admin()?;
        let approve = async |sql: &mut Sql<'_>| {
            let key = existing_key(sql, &choice.fingerprint).await?;
            if key.approved {
                return Err(Error::Conflict("that key is already approved".to_owned()));
            }
            let unnamed = || Error::BadRequest("say whose key this is, with --user".to_owned());
            let user = choice.user.clone().or(key.user).ok_or_else(unnamed)?;
            // Anyone can claim any name, so the administrator has to name an existing account
            // explicitly.
            if !sql.add_user(&user, false).await? && choice.user.is_none() {
                return Err(Error::Conflict(format!(
                    "the key claims to be that of {user}, who already has an account; \
                     if that is true, approve it with --user {user}"
                )));
            }
            sql.approve_key(&key.fingerprint, &user).await?;
            Ok(Key { user: Some(user), approved: true, ..key })
        };
        self.db.write(admin.actor(), approve).await
    }

    /// Rejects a waiting key, or removes an approved key and ends its logins.
    pub(crate) async fn remove_key(&self, caller: &Caller, fingerprint: &str) -> Result<Key> {
        let admin = caller.admin()?;
        let remove = async |sql: &mut Sql<'_>| {
            let key = existing_key(sql, fingerprint).await?;
            sql.remove_key(fingerprint).await.map(|()| key)
        };
        self.db.write(admin.actor(), remove).await
    }
}

/// The fingerprint of the key that made the signature, and what it signed.
fn verify(login: &KeyLogin) -> Result<(String, Challenge)> {
    let forged =
        || Error::unauthorized("the signature is not an ed25519 signature of the challenge");
    let signature: SshSig = login.signature.parse().map_err(|_| forged())?;
    let key = PublicKey::from(signature.public_key().clone());
    let verified = key.verify(Challenge::PURPOSE, login.challenge.as_bytes(), &signature);
    if verified.is_err() || key.algorithm() != Algorithm::Ed25519 {
        return Err(forged());
    }
    let challenge = serde_json::from_str(&login.challenge)
        .map_err(|error| Error::BadRequest(format!("the challenge is malformed: {error}")))?;
    Ok((key.fingerprint(HashAlg::Sha256).to_string(), challenge))
}

fn token_for_key(user: &Username, fingerprint: &str, challenge: Challenge) -> Token {
    Token {
        scope: challenge.scope,
        expires_at: ends_after(LOGIN_LIFETIME),
        key: Some(fingerprint.to_owned()),
        ..new_token(user, "key login")
    }
}

async fn existing_key(sql: &mut Sql<'_>, fingerprint: &str) -> Result<Key> {
    sql.key(fingerprint).await?.ok_or_else(|| Error::NotFound(format!("key {fingerprint:?}")))
}
