//! Trusted publishing: a CI job proves what it is with an ID token from its CI system, and gets a
//! short-lived token that can push to one namespace.

mod matching;

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use mcpdepot_manifests::api::{
    Action, Build, IssuedToken, IssuerUrl, JobLogin, PublisherRule, Role, Scope, Time, Token,
    TokenKind, TrustedPublisher,
};
use mcpdepot_manifests::{Digest, Namespace};

use super::robots::{enlist, job_robot, retire};
use super::tokens::{ends_after, new_token};
use crate::access::{Caller, Readable};
use crate::db::{Actor, Sql};
use crate::error::{Error, Result};
use crate::oidc::{CLOCK_LEEWAY, Claims, Issuer};
use crate::rules::Depot;
use crate::sys::random_hex;
use crate::token::PlainToken;

const JOB_TOKEN_LIFETIME: Duration = Duration::from_mins(30);
const MAX_PUBLISHERS: usize = 1000;

impl Depot {
    pub(crate) async fn publishers(
        &self,
        caller: &Caller,
        namespace: &Namespace,
    ) -> Result<Vec<TrustedPublisher>> {
        caller.account_token()?;
        let list = async |sql: &mut Sql<'_>| {
            self.require_manager(sql, caller, namespace).await?;
            sql.publishers(namespace).await
        };
        self.db.read(list).await
    }

    /// Adds a trusted publisher. If the namespace has the same one already, returns that.
    pub(crate) async fn add_publisher(
        &self,
        caller: &Caller,
        namespace: &Namespace,
        rule: PublisherRule,
    ) -> Result<TrustedPublisher> {
        let account = caller.account_token()?;
        let add = async |sql: &mut Sql<'_>| {
            self.require_right_to_automate(sql, caller, namespace).await?;
            matching::check_rule(&rule)?;
            self.ci_issuer(&rule.issuer).map_err(Error::BadRequest)?;
            let existing = sql.publishers(namespace).await?;
            // A second, unpinned copy of a rule would undo its pin.
            if let Some(same) = existing.iter().find(|old| matching::is_same(&old.rule, &rule)) {
                return Ok(same.clone());
            } else if let Some(old) =
                existing.iter().find(|old| matching::is_same(&rule, &old.rule))
            {
                let pinned = TrustedPublisher { rule, ..old.clone() };
                return sql.set_publisher(&pinned).await.map(|()| pinned);
            } else if existing.len() >= MAX_PUBLISHERS {
                let why = format!("a namespace can have at most {MAX_PUBLISHERS} publishers");
                return Err(Error::Conflict(why));
            }
            enlist(sql, namespace, &job_robot(namespace)?, Role::Publisher).await?;
            let new =
                TrustedPublisher { id: random_hex::<6>(), namespace: namespace.clone(), rule };
            sql.set_publisher(&new).await.map(|()| new)
        };
        self.db.write(account.actor(), add).await
    }

    pub(crate) async fn remove_publisher(
        &self,
        caller: &Caller,
        namespace: &Namespace,
        id: &str,
    ) -> Result<TrustedPublisher> {
        let remove = async |sql: &mut Sql<'_>| {
            self.require_manager(sql, caller, namespace).await?;
            let mut others = sql.publishers(namespace).await?;
            let removed = others.extract_if(.., |publisher| publisher.id == id).next();
            let removed = removed.ok_or_else(|| Error::NotFound("such publisher".to_owned()))?;
            sql.remove_publisher(&removed).await?;
            if others.is_empty() {
                retire(sql, &job_robot(namespace)?).await?;
            }
            Ok(removed)
        };
        self.db.write(caller.account_token()?.actor(), remove).await
    }

    /// Exchanges a job's ID token, once.
    pub(crate) async fn log_in_job(&self, login: &JobLogin, from: IpAddr) -> Result<IssuedToken> {
        self.access.throttle.count(from, self.try_job(login, from).await)
    }

    async fn try_job(&self, login: &JobLogin, from: IpAddr) -> Result<IssuedToken> {
        let JobLogin { id_token, namespace } = login;
        let (issuer, claims) = self.verify_job(id_token).await?;
        matching::refuse_pull_request(&claims)?;
        // A signature can be altered and stay valid, so a token with no `jti` is known by the rest.
        let signed = || id_token.rsplit_once('.').unwrap_or_default().0.to_owned();
        let key = format!("{issuer} {}", claims.text("jti").unwrap_or_else(signed));
        let nonce = format!("job {}", Digest::of(key.as_bytes()));
        let usable_until = claims.time("exp").unwrap_or(Time::now()).plus(CLOCK_LEEWAY);

        let exchange = async |sql: &mut Sql<'_>| {
            let mut accepting = sql.publishers(namespace).await?;
            accepting.retain(|publisher| matching::accepts(&publisher.rule, issuer, &claims));
            let first = accepting.first().ok_or_else(|| matching::mismatch(namespace, &claims))?;
            let parent = Some(first.id.clone());
            if !sql.use_nonce(&nonce, usable_until).await? {
                let why = "it has been used before, and each publish needs a new one";
                return Err(Error::BadIdToken(why.to_owned()));
            }
            for mut publisher in accepting {
                if let Some(claim) = publisher.rule.pin.take() {
                    publisher.rule.claims.extend(claims.text(&claim).map(|value| (claim, value)));
                    sql.set_publisher(&publisher).await?;
                }
            }
            let token = Token {
                kind: TokenKind::Job,
                scope: Scope {
                    namespaces: [namespace.clone()].into(),
                    actions: [Action::Push].into(),
                },
                expires_at: ends_after(JOB_TOKEN_LIFETIME),
                parent,
                build: Some(matching::build(issuer, &claims).into()),
                ..new_token(&job_robot(namespace)?, "CI job")
            };
            self.issue(sql, token, PlainToken::generate()).await
        };
        self.db.write(Actor { address: Some(from), .."(CI job)".into() }, exchange).await
    }

    /// Verifies an ID token. Only an issuer that the operator has listed is ever contacted.
    async fn verify_job(&self, id_token: &str) -> Result<(&IssuerUrl, Claims)> {
        let unverified = Issuer::peek(id_token)?;
        let named = unverified.text("iss").unwrap_or_default().parse::<IssuerUrl>();
        let named = named.map_err(|error| Error::BadIdToken(error.to_string()))?;
        let issuer = self.ci_issuer(&named).map_err(Error::BadIdToken)?;
        // `localhost` and `127.0.0.1` name the same registry.
        let (spelled, canonical) = (self.settings.own_url(), self.settings.own_url().canonical());
        let audience = match unverified.list("aud").contains(&&*canonical.authority()) {
            true => canonical.authority(),
            false => spelled.authority(),
        };
        Ok((&issuer.url, issuer.verify(id_token, &audience, None).await?))
    }

    fn ci_issuer(&self, url: &IssuerUrl) -> Result<&Issuer, String> {
        let unlisted = || format!("{url} is not in the registry's setting `ci_issuers`");
        self.ci_issuers.iter().find(|issuer| issuer.url == *url).ok_or_else(unlisted)
    }

    /// The CI job that published each of a repository's connectors, where one did.
    pub(crate) async fn builds(&self, permit: &Readable) -> Result<HashMap<Digest, Build>> {
        self.db.read(async |sql| sql.builds(&permit.repository).await).await
    }
}
