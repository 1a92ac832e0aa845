//! Logging a client in through a browser, in the manner of OAuth's device flow (RFC 8628). The
//! client talks only to this registry, so the provider needs no client for the command line.

use std::net::IpAddr;
use std::time::Duration;

use mcpdepot_manifests::api::{AccessToken, DeviceLogin, IssuedToken, Time, Token, TokenKind};

use super::accounts::existing_user;
use super::tokens::{ends_after, new_token};
use crate::access::{Account, Caller, require_active};
use crate::db::{Actor, Sql};
use crate::error::{Error, Result};
use crate::rules::Depot;
use crate::sys::random_bytes;
use crate::token::PlainToken;

const LIFETIME: Duration = Duration::from_mins(10);
const MAX_WAITING: u64 = 10_000;
const MAX_WAITING_PER_ADDRESS: u64 = 100;
/// Sixteen consonants, so that a code spells no word and has no letter that looks like a digit.
const ALPHABET: &[u8; 16] = b"BCDFGHJKMNPRSTVX";

/// Writes a code as it is shown and stored, however it was typed.
fn spell(typed: &str) -> String {
    let mut code: String = typed.chars().filter(char::is_ascii_alphanumeric).collect();
    code.insert(code.len() / 2, '-');
    code.to_ascii_uppercase()
}

fn new_code() -> String {
    let letters = random_bytes::<8>().map(|byte| char::from(ALPHABET[usize::from(byte % 16)]));
    spell(&String::from_iter(letters))
}

/// The caller's account, if they have signed in through the provider. A session that was opened
/// with a token must not be able to turn that token into a login.
fn confirmer(caller: &Caller) -> Option<&Account> {
    caller.account.as_ref().filter(|account| account.has_token_of_kind(TokenKind::Browser))
}

impl Depot {
    pub(crate) async fn begin_device_login(&self, from: IpAddr) -> Result<DeviceLogin> {
        self.provider()?;
        let (secret, address) = (PlainToken::generate(), from.to_string());
        let expires_at = Time::now().plus(LIFETIME);
        let add = async |sql: &mut Sql<'_>| {
            let [all, own] = sql.count_device_logins(&address).await?;
            if all >= MAX_WAITING || own >= MAX_WAITING_PER_ADDRESS {
                let why = "too many logins are waiting to be confirmed".to_owned();
                return Err(Error::TooMany { why, retry_after: Duration::from_mins(1) });
            }
            loop {
                let code = new_code();
                if sql.add_device_login(&secret.hashed(), &code, &address, expires_at).await? {
                    return Ok(code);
                }
            }
        };
        let user_code = self.db.write("(anonymous)", add).await?;
        Ok(DeviceLogin { device_code: secret.expose(), user_code, expires_at })
    }

    /// Returns `None` if the caller has to sign in through the provider before they can confirm a
    /// login. Otherwise returns what to fill the form with. That is `code` only if the request came
    /// from the caller's own address, because anyone can send a link that has their own code in it.
    pub(crate) async fn code_to_offer(
        &self,
        caller: &Caller,
        code: &str,
        from: IpAddr,
    ) -> Result<Option<String>> {
        self.provider()?;
        if confirmer(caller).is_none() {
            return Ok(None);
        }
        let (code, address) = (spell(code), from.to_string());
        let is_own = self.db.read(async |sql| sql.is_device_login_from(&code, &address).await);
        Ok(Some(if is_own.await? { code } else { String::new() }))
    }

    pub(crate) async fn confirm_device_login(
        &self,
        caller: &Caller,
        code: &str,
        from: IpAddr,
    ) -> Result<()> {
        let why = "sign in with your company account, and then enter the code again";
        let account = confirmer(caller).ok_or_else(|| Error::Denied(why.to_owned()))?;
        self.access.throttle.check(from)?;
        let confirm = async |sql: &mut Sql<'_>| {
            let is_waiting = sql.confirm_device_login(&spell(code), &account.user).await?;
            let why = "that code is wrong, has expired or has been used";
            is_waiting.then_some(()).ok_or_else(|| Error::BadRequest(why.to_owned()))
        };
        self.access.throttle.count(from, self.db.write(account.actor(), confirm).await)
    }

    /// Returns the login's refresh token, once, or `None` while nobody has confirmed the request.
    pub(crate) async fn collect_device_login(
        &self,
        device_code: &str,
        from: IpAddr,
    ) -> Result<Option<IssuedToken>> {
        let lifetime = self.provider()?.settings.login_lifetime;
        let hash = PlainToken::new(device_code).hashed();
        let gone = || Error::unauthorized("the code has expired, or has been used");
        let found = self.db.read(async |sql| sql.device_login(&hash).await).await?;
        let Some(user) = found.ok_or_else(gone)? else { return Ok(None) };
        let collect = async |sql: &mut Sql<'_>| {
            if !sql.remove_device_login(&hash).await? {
                return Err(gone());
            }
            require_active(&existing_user(sql, &user).await?)?;
            let (kind, expires_at) = (TokenKind::Login, ends_after(lifetime));
            let token =
                Token { kind, expires_at, ..new_token(&user, &format!("login from {from}")) };
            self.issue(sql, token, PlainToken::generate()).await
        };
        let actor = Actor { name: user.as_str(), token: None, address: Some(from) };
        self.db.write(actor, collect).await.map(Some)
    }

    pub(crate) async fn renew_login(
        &self,
        refresh_token: &str,
        from: IpAddr,
    ) -> Result<AccessToken> {
        let lifetime = self.provider()?.settings.access_token_lifetime;
        self.access.issue_access_token(&PlainToken::new(refresh_token), lifetime, from).await
    }
}
