//! Who is calling, and what they may do.

mod authenticate;
mod authorize;
mod grant;
mod session;
mod signer;
mod throttle;

use mcpdepot_manifests::Username;
use mcpdepot_manifests::api::Token;

pub(crate) use self::authorize::{Readable, Writable};
pub(crate) use self::grant::{GRANT_LIFETIME, Grant};
pub(crate) use self::session::SESSION_LIFETIME;
pub(crate) use self::signer::Signer;
pub(crate) use self::throttle::Throttle;
use crate::error::{Error, Result};
use crate::token::Proof;

/// Whoever made a request.
#[derive(Clone, Default)]
pub(crate) struct Caller {
    /// `None` for an anonymous caller.
    pub account: Option<Account>,
    /// Present if the credential came from `/token`, which narrows it further.
    pub grant: Option<Grant>,
}

/// A caller who has proved who they are.
#[derive(Clone)]
pub(crate) struct Account {
    pub user: Username,
    pub admin: bool,
    /// `None` only under `--no-auth`.
    pub token: Option<Token>,
    /// Stands for the token inside a [`Grant`].
    proof: Option<Proof>,
}

/// The user that the first start creates.
pub(crate) fn first_admin() -> Username {
    "admin".parse().expect("the name is a constant")
}

impl Caller {
    /// Refuses an anonymous caller.
    pub(crate) fn signed_in(&self) -> Result<&Account> {
        let why = "you need to log in";
        self.account.as_ref().ok_or(Error::Unauthorized { why, scope: None })
    }

    /// Refuses a grant too, which is only for the repositories that it names.
    pub(crate) fn account_token(&self) -> Result<&Account> {
        let account = self.signed_in()?;
        if self.grant.is_some() {
            return Err(Error::Denied("this needs your own token, not one from /token".to_owned()));
        }
        Ok(account)
    }

    /// Refuses a caller whose credential is narrower than their account.
    pub(crate) fn unlimited(&self) -> Result<&Account> {
        let account = self.account_token()?;
        if account.token.as_ref().is_some_and(|t| !t.scope.is_unlimited()) {
            let why = "this needs a token that is not limited to some namespaces or actions";
            return Err(Error::Denied(why.to_owned()));
        }
        Ok(account)
    }

    /// Refuses anyone but an administrator.
    pub(crate) fn admin(&self) -> Result<&Account> {
        if !self.signed_in()?.admin {
            return Err(Error::Denied("only an administrator may do this".to_owned()));
        }
        self.unlimited()
    }

    pub(crate) fn viewer(&self) -> crate::db::Viewer<'_> {
        (self.user(), self.account.as_ref().is_some_and(|account| account.admin))
    }

    pub(crate) fn user(&self) -> Option<&Username> {
        self.account.as_ref().map(|account| &account.user)
    }
}

impl Account {
    /// The name that this caller's changes are logged under.
    pub(crate) fn actor(&self) -> &str {
        self.user.as_str()
    }
}
