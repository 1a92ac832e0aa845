//! Who is calling, and what they may do.

mod access_token;
mod authenticate;
mod authorize;
mod grant;
mod session;
mod signer;
mod throttle;
mod token_use;

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use mcpdepot_manifests::api::{Build, Token, User};
use mcpdepot_manifests::{Namespace, Username};

pub(crate) use self::authenticate::require_active;
pub(crate) use self::authorize::{Readable, Writable};
pub(crate) use self::grant::{GRANT_LIFETIME, Grant};
pub(crate) use self::session::SESSION_LIFETIME;
pub(crate) use self::signer::Signer;
use self::throttle::Throttle;
use self::token_use::TokenUse;
use crate::db::{Actor, Database, NamespaceAccess, Viewer};
use crate::error::{Error, Result};
use crate::read_cache::ReadCache;
use crate::settings::Settings;
use crate::token::Proof;

/// Authenticates callers, and decides what they may do.
pub(crate) struct AccessControl {
    settings: Arc<Settings>,
    db: Arc<Database>,
    pub signer: Signer,
    pub throttle: Throttle,
    pub request_rate: Option<Throttle>,
    pub token_use: TokenUse,
    /// The value of `MCPDEPOT_ADMIN_TOKEN`, if it came too late to become a token.
    ignored_token: OnceLock<Proof>,
    /// Whether this is a pull-through cache that can log in to its upstream. Such a cache may have
    /// private content to offer before it has any private namespace.
    upstream_has_login: bool,
    tokens: ReadCache<Proof, Arc<(User, Token)>>,
    namespaces: ReadCache<(Namespace, Option<Username>), NamespaceAccess>,
}

impl AccessControl {
    pub(crate) async fn open(
        settings: Arc<Settings>,
        db: Arc<Database>,
        upstream_has_login: bool,
    ) -> Result<Self> {
        Ok(Self {
            signer: Signer::load(&db).await?,
            throttle: Throttle::of_failed_logins(settings.failed_logins),
            request_rate: settings.requests_per_second.map(Throttle::of_requests),
            token_use: TokenUse::default(),
            ignored_token: OnceLock::new(),
            upstream_has_login,
            tokens: ReadCache::new(1 << 20, |_| 0),
            namespaces: ReadCache::new(1 << 20, |_| 0),
            settings,
            db,
        })
    }
}

/// Whoever made a request.
#[derive(Clone, Default)]
pub(crate) struct Caller {
    /// `None` for an anonymous caller.
    pub account: Option<Account>,
    /// Present if the credential came from `/token`. The grant further restricts what the caller
    /// may do.
    pub grant: Option<Grant>,
}

/// A caller who has proved who they are.
#[derive(Clone)]
pub(crate) struct Account {
    pub user: Username,
    pub admin: bool,
    pub is_robot: bool,
    /// `None` only under `--no-auth`.
    pub token: Option<Token>,
    /// The token's hash, which identifies the token inside a [`Grant`] or a session.
    proof: Option<Proof>,
    /// Where the request came from, for the audit log.
    address: Option<IpAddr>,
}

/// The name of the token that the first start creates.
pub(crate) const FIRST_TOKEN: &str = "administrator";

/// The user that the first start creates.
pub(crate) fn first_admin() -> Username {
    "admin".parse().expect("the name is a constant")
}

impl Caller {
    /// Refuses an anonymous caller.
    pub(crate) fn signed_in(&self) -> Result<&Account> {
        self.account.as_ref().ok_or(Error::unauthorized("you need to log in"))
    }

    /// Refuses anonymous callers and grants. A grant is valid only for the repositories that it
    /// names.
    pub(crate) fn account_token(&self) -> Result<&Account> {
        let account = self.signed_in()?;
        if self.grant.is_some() {
            return Err(Error::Denied("this needs your own token, not one from /token".to_owned()));
        }
        Ok(account)
    }

    /// Like [`Self::account_token`], but also refuses a token that is limited to some namespaces or
    /// actions.
    pub(crate) fn unlimited(&self) -> Result<&Account> {
        let account = self.account_token()?;
        if account.token.as_ref().is_some_and(|t| !t.scope.is_unlimited()) {
            let why = "this needs a token that is not limited to some namespaces or actions";
            return Err(Error::Denied(why.to_owned()));
        }
        Ok(account)
    }

    /// Like [`Self::unlimited`], but also refuses a robot.
    pub(crate) fn person(&self) -> Result<&Account> {
        match self.unlimited()? {
            Account { is_robot: true, .. } => Err(Error::Denied(
                "a robot may not do this, but an owner of its namespace may".to_owned(),
            )),
            account => Ok(account),
        }
    }

    /// Refuses anyone but an administrator.
    pub(crate) fn admin(&self) -> Result<&Account> {
        if !self.signed_in()?.admin {
            return Err(Error::Denied("only an administrator may do this".to_owned()));
        }
        self.unlimited()
    }

    pub(crate) fn viewer(&self) -> Viewer<'_> {
        (self.user(), self.account.as_ref().is_some_and(|account| account.admin))
    }

    pub(crate) fn user(&self) -> Option<&Username> {
        self.account.as_ref().map(|account| &account.user)
    }
}

impl Account {
    /// What this caller's changes are logged under.
    pub(crate) fn actor(&self) -> Actor<'_> {
        Actor { name: self.user.as_str(), token: self.token_id(), address: self.address }
    }

    pub(crate) fn token_id(&self) -> Option<&str> {
        self.token.as_ref().map(|token| token.id.as_str())
    }

    /// The CI job that is calling, if a trusted publisher is.
    pub(crate) fn build(&self) -> Option<&Build> {
        self.token.as_ref()?.build.as_deref()
    }
}
