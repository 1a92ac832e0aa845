//! Signing in through the identity provider, keeping each account in step with it, and linking
//! accounts to the people there.

use std::net::IpAddr;
use std::time::Duration;

use futures_util::future::join_all;
use mcpdepot_manifests::Username;
use mcpdepot_manifests::api::{IdentityChoice, Time, Token, TokenKind, User};
use tokio::sync::MutexGuard;
use url::Url;

use super::accounts::existing_user;
use super::check_label;
use super::tokens::{ends_after, new_token};
use crate::access::{Caller, SESSION_LIFETIME, first_admin, require_active};
use crate::db::{Actor, Confirmation, DueCheck, Sql};
use crate::error::{Error, Result};
use crate::oidc::{Attempt, Person, Provider, Recheck};
use crate::rules::Depot;
use crate::token::PlainToken;

const ACTOR: &str = "(identity provider)";
const CONCURRENT_CHECKS: u64 = 8;
/// How long a check is hidden from other servers. It is longer than all its requests can take.
const CHECK_LEASE: Duration = Duration::from_mins(2);
/// After a failure, the next check comes this soon, unless the usual interval is shorter.
const RETRY_INTERVAL: Duration = Duration::from_mins(1);

impl Depot {
    pub(crate) fn has_provider(&self) -> bool {
        self.provider.is_some()
    }

    pub(super) fn provider(&self) -> Result<&Provider> {
        let none = || Error::NotFound("identity provider for this registry".to_owned());
        self.provider.as_ref().ok_or_else(none)
    }

    /// Returns the address at which a person signs in, and is then sent back to `callback`.
    pub(crate) async fn begin_sign_in(&self, callback: String) -> Result<(Url, Attempt)> {
        self.provider()?.begin(callback).await
    }

    /// Opens a browser session for the person whom `code` stands for. Their first sign-in creates
    /// their account.
    pub(crate) async fn finish_sign_in(
        &self,
        attempt: Attempt,
        code: String,
        from: IpAddr,
    ) -> Result<String> {
        let provider = self.provider()?;
        let (person, issuer) = (provider.finish(attempt, code).await?, &provider.settings.issuer);
        if person.refresh_token.is_none() {
            tracing::warn!(
                "the identity provider sent no refresh token, so this person will have to sign in \
                 again after `outage_grace`; allow this client offline access there"
            );
        }
        let sign_in = async |sql: &mut Sql<'_>| {
            let user = match sql.linked_user(issuer, &person.subject).await? {
                Some(user) => user,
                None => {
                    let user = add_account(sql, &person.name).await?;
                    sql.link_identity(&user, issuer, &person.subject).await.map(|()| user)?
                }
            };
            confirm(sql, provider, &user, &person).await?;
            require_active(&existing_user(sql, &user).await?)?;
            let (kind, expires_at) = (TokenKind::Browser, ends_after(SESSION_LIFETIME));
            let token = Token { kind, expires_at, ..new_token(&user, "browser session") };
            self.issue(sql, token, PlainToken::generate()).await
        };
        let issued = self.db.write(Actor { address: Some(from), ..ACTOR.into() }, sign_in).await?;
        self.access.open_session(&issued.token, from).await
    }

    /// Asks the provider about everyone who is due, whether or not they are using the registry.
    pub(crate) async fn recheck_people(&self) -> Result<()> {
        let Some(provider) = &self.provider else { return Ok(()) };
        let issuer = &provider.settings.issuer;
        // Only one server may use a refresh token, because a provider that rotates them takes a
        // second use as theft.
        let claim = async |sql: &mut Sql<'_>| {
            let due = sql.due_checks(issuer, CONCURRENT_CHECKS).await?;
            for check in &due {
                sql.confirm_identity(&check.user, postponed(CHECK_LEASE, None)).await?;
            }
            Ok(due)
        };
        while !self.db.read(async |sql| sql.due_checks(issuer, 1).await).await?.is_empty() {
            let _busy = self.pause_rechecks().await;
            let due = self.db.write(ACTOR, &claim).await?;
            let checks = due.iter().map(|check| self.recheck(provider, check));
            join_all(checks).await.into_iter().collect::<Result<()>>()?;
        }
        Ok(())
    }

    /// Waits for the checks that are under way, and keeps others from starting. To cut one off would
    /// lose the person's new refresh token, and so suspend them.
    pub(crate) async fn pause_rechecks(&self) -> MutexGuard<'_, ()> {
        self.rechecking.lock().await
    }

    /// Logs a warning if nobody could sign in now.
    pub(crate) async fn check_provider(&self) {
        if let Some(provider) = &self.provider
            && let Err(error) = provider.check().await
        {
            tracing::warn!(%error, "nobody can sign in yet; check `issuer` in [oidc]");
        }
    }

    async fn recheck(&self, provider: &Provider, check: &DueCheck) -> Result<()> {
        let answer = provider.recheck(&check.subject, &check.refresh_token).await;
        let record = async |sql: &mut Sql<'_>| {
            let Some(user) = sql.checked_user(&provider.settings.issuer, check).await? else {
                return Ok(());
            };
            match &answer {
                Recheck::Confirmed(person) => confirm(sql, provider, &user, person).await,
                Recheck::Refused => {
                    // The provider may have ended the sessions of a stolen laptop, so the logins
                    // must not come back when the person signs in again.
                    sql.revoke_logins(&user).await?;
                    sql.suspend_identity(&user).await
                }
                Recheck::Failed { cause, refresh_token } => {
                    tracing::warn!(%user, error = %cause, "cannot recheck a person");
                    let pause = RETRY_INTERVAL.min(provider.settings.recheck);
                    sql.confirm_identity(&user, postponed(pause, refresh_token.as_deref())).await
                }
            }
        };
        self.db.write(ACTOR, record).await
    }

    /// Makes a person at the provider sign in to the existing account `name`. If they have another
    /// account, its roles move over, and it is disabled.
    pub(crate) async fn link_user(
        &self,
        caller: &Caller,
        name: &Username,
        choice: IdentityChoice,
    ) -> Result<User> {
        let (admin, issuer) = (caller.admin()?, &self.provider()?.settings.issuer);
        let link = async |sql: &mut Sql<'_>| {
            let user = existing_user(sql, name).await?;
            if user.robot_of.is_some() || *name == first_admin() {
                let why = format!("{name} is not a person's account, so it cannot be linked");
                return Err(Error::Conflict(why));
            } else if user.identity.is_some() {
                let why = format!(
                    "{name} is already linked; name the older account first and this one after \
                     --from, or run `admin user unlink {name}`"
                );
                return Err(Error::Conflict(why));
            }
            match &choice {
                IdentityChoice::From(other) => merge(sql, other, name).await?,
                IdentityChoice::Subject(subject) if subject.is_empty() => {
                    return Err(Error::BadRequest("the subject is empty".to_owned()));
                }
                IdentityChoice::Subject(subject) => {
                    check_label("the subject", subject)?;
                    match sql.linked_user(issuer, subject).await? {
                        Some(other) => merge(sql, &other, name).await?,
                        None => sql.link_identity(name, issuer, subject).await?,
                    }
                }
            }
            Ok(self.access.effective_user(existing_user(sql, name).await?))
        };
        self.db.write(admin.actor(), link).await
    }

    /// Makes an account a local one, which the provider no longer affects.
    pub(crate) async fn unlink_user(&self, caller: &Caller, name: &Username) -> Result<User> {
        let admin = caller.admin()?;
        let unlink = async |sql: &mut Sql<'_>| {
            require_linked(sql, name).await?;
            sql.unlink_identity(name).await?;
            sql.revoke_logins(name).await?;
            sql.set_groups(name, true, &Default::default()).await?;
            Ok(self.access.effective_user(existing_user(sql, name).await?))
        };
        self.db.write(admin.actor(), unlink).await
    }
}

/// Stores what the provider has just said about a person.
async fn confirm(
    sql: &mut Sql<'_>,
    Provider { settings, .. }: &Provider,
    user: &Username,
    person: &Person,
) -> Result<()> {
    let next = postponed(settings.recheck, person.refresh_token.as_deref());
    let confirmed_until = Some(next.check_at.plus(settings.outage_grace));
    sql.confirm_identity(user, Confirmation { confirmed_until, ..next }).await?;
    sql.set_groups(user, true, &person.groups).await
}

fn postponed(pause: Duration, refresh_token: Option<&str>) -> Confirmation<'_> {
    Confirmation { refresh_token, check_at: Time::now().plus(pause), confirmed_until: None }
}

async fn require_linked(sql: &mut Sql<'_>, name: &Username) -> Result<()> {
    let unlinked = || Error::Conflict(format!("{name} is not linked to an identity provider"));
    existing_user(sql, name).await?.identity.map(drop).ok_or_else(unlinked)
}

/// Gives the identity, the groups and the roles of `from` to `to`, and disables `from`.
async fn merge(sql: &mut Sql<'_>, from: &Username, to: &Username) -> Result<()> {
    require_linked(sql, from).await?;
    sql.move_identity(from, to).await?;
    for from_provider in [true, false] {
        let mut groups = sql.groups_from(from, from_provider).await?;
        groups.extend(sql.groups_from(to, from_provider).await?);
        sql.set_groups(to, from_provider, &groups).await?;
        sql.set_groups(from, from_provider, &Default::default()).await?;
    }
    let held = sql.own_memberships(to).await?;
    for moved in sql.own_memberships(from).await? {
        if !held.iter().any(|own| own.namespace == moved.namespace && own.role >= moved.role) {
            sql.set_member(&moved.namespace, to, Some(moved.role)).await?;
        }
        sql.set_member(&moved.namespace, from, None).await?;
    }
    // With its tokens revoked, the old account's clients are told to log in again.
    for token in sql.tokens(from).await? {
        sql.revoke_token(&token.id).await?;
    }
    sql.set_disabled(from, true).await
}

/// Adds an account that is named after `wanted`. If that name is taken, it gets a number.
async fn add_account(sql: &mut Sql<'_>, wanted: &str) -> Result<Username> {
    let stem = name_stem(wanted);
    for number in 1.. {
        let name = if number == 1 { stem.clone() } else { format!("{stem}-{number}") };
        let name = name.parse().map_err(Error::BadName)?;
        if sql.add_user(&name, false).await? {
            return Ok(name);
        }
    }
    unreachable!("there are more numbers than users")
}

/// Turns a name or an email address into a valid user name, which cannot be that of a robot.
fn name_stem(wanted: &str) -> String {
    const MAX_LENGTH: usize = 48;
    let (local, mut stem) = (wanted.split('@').next().unwrap_or_default(), String::new());
    for c in local.chars().map(|c| c.to_ascii_lowercase()).take(MAX_LENGTH) {
        if c.is_ascii_alphanumeric() {
            stem.push(c);
        } else if stem.ends_with(|last: char| last.is_ascii_alphanumeric()) {
            stem.push(if c == '.' || c == '_' { c } else { '-' });
        }
    }
    match stem.trim_end_matches(['.', '_', '-']) {
        "" => "user".to_owned(),
        stem => stem.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_at_the_provider_gives_a_valid_name_that_is_not_a_robots() {
        let long = "x".repeat(100);
        for (wanted, expected) in [
            ("Ada.Lovelace@example.com", "ada.lovelace"),
            ("CORP\\ada", "corp-ada"),
            (" Zoë  O'Neil ", "zo-o-neil"),
            ("acme__deploy", "acme_deploy"),
            ("李雷", "user"),
            (&long, &long[..48]),
        ] {
            assert_eq!(name_stem(wanted).parse::<Username>().expect(wanted).as_str(), expected);
        }
    }
}
