//! The links between accounts and people at the identity provider.

use mcpdepot_manifests::Username;
use mcpdepot_manifests::api::{IssuerUrl, Time};

use super::query::parse;
use super::{Change, Sql};
use crate::error::Result;

/// An identity that the provider has to be asked about again.
pub(crate) struct DueCheck {
    pub user: Username,
    pub subject: String,
    pub refresh_token: String,
}

/// What is stored after the provider has been asked about a person.
pub(crate) struct Confirmation<'a> {
    /// `None` keeps the stored one.
    pub refresh_token: Option<&'a str>,
    pub check_at: Time,
    /// `None` keeps the stored time, as when the provider did not answer.
    pub confirmed_until: Option<Time>,
}

impl Sql<'_> {
    pub(crate) async fn linked_user(
        &mut self,
        issuer: &IssuerUrl,
        subject: &str,
    ) -> Result<Option<Username>> {
        let query = "SELECT username FROM identities WHERE issuer = $1 AND subject = $2";
        Ok(self.column(query, &[issuer, &subject]).await?.pop())
    }

    pub(crate) async fn link_identity(
        &mut self,
        user: &Username,
        issuer: &IssuerUrl,
        subject: &str,
    ) -> Result<()> {
        self.record(Change::new("user.link", user).detail(format!("to {subject} at {issuer}")));
        let insert = "INSERT INTO identities (username, issuer, subject) VALUES ($1, $2, $3)";
        self.send(insert, &[user, issuer, &subject]).await
    }

    /// Gives the identity of `from` to `to`, along with the provider's last confirmation.
    pub(crate) async fn move_identity(&mut self, from: &Username, to: &Username) -> Result<()> {
        self.record(Change::new("user.link", to).detail(format!("in place of {from}")));
        self.send("UPDATE identities SET username = $2 WHERE username = $1", &[from, to]).await
    }

    pub(crate) async fn unlink_identity(&mut self, user: &Username) -> Result<()> {
        self.record(Change::new("user.unlink", user));
        self.send("DELETE FROM identities WHERE username = $1", &[user]).await
    }

    pub(crate) async fn confirm_identity(
        &mut self,
        user: &Username,
        Confirmation { refresh_token, check_at, confirmed_until }: Confirmation<'_>,
    ) -> Result<()> {
        let update = "UPDATE identities SET refresh_token = COALESCE($2, refresh_token),
                      check_at = CASE WHEN COALESCE($2, refresh_token) IS NOT NULL THEN $3 END,
                      confirmed_until = COALESCE($4, confirmed_until) WHERE username = $1";
        self.send(update, &[user, &refresh_token, &check_at, &confirmed_until]).await
    }

    pub(crate) async fn suspend_identity(&mut self, user: &Username) -> Result<()> {
        self.record(Change::new("user.suspend", user).narrowing(true));
        let update = "UPDATE identities SET refresh_token = NULL, check_at = NULL,
                      confirmed_until = 0 WHERE username = $1";
        self.send(update, &[user]).await
    }

    /// The identities that are due, the most overdue first.
    pub(crate) async fn due_checks(
        &mut self,
        issuer: &IssuerUrl,
        limit: u64,
    ) -> Result<Vec<DueCheck>> {
        let query = "SELECT username, subject, refresh_token FROM identities
                     WHERE check_at <= $2 AND issuer = $1 ORDER BY check_at LIMIT $3";
        let check = |(user, subject, refresh_token): (String, _, _)| {
            Ok(DueCheck { user: parse(&user)?, subject, refresh_token })
        };
        self.all(query, &[issuer, &Time::now(), &limit]).await?.into_iter().map(check).collect()
    }

    /// The user who has the identity of `check` now. It is `None` if the person has since signed in
    /// again or been unlinked, which makes the result of the check out of date.
    pub(crate) async fn checked_user(
        &mut self,
        issuer: &IssuerUrl,
        check: &DueCheck,
    ) -> Result<Option<Username>> {
        let query = "SELECT username FROM identities
                     WHERE issuer = $1 AND subject = $2 AND refresh_token = $3";
        Ok(self.column(query, &[issuer, &check.subject, &check.refresh_token]).await?.pop())
    }
}
