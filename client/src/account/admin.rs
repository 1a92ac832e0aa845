//! Operations that only a registry's administrators may perform.

use mcpdepot_manifests::api::{
    Change, ChangeFilter, ChangedUser, Collect, Collected, GroupChange, GroupMember,
    IdentityChoice, IssuedToken, Key, KeyChoice, NewUser, Pulls, Scrubbed, User, UserChange,
};
use mcpdepot_manifests::{Reference, Username};
use reqwest::Method;

use super::Account;
use super::error::Result;

impl Account {
    pub(crate) async fn users(&self) -> Result<Vec<User>> {
        Ok(self.connection.get("admin/users", &()).await?)
    }

    /// Adds a user, and returns their first token.
    pub(crate) async fn add_user(&self, name: Username, admin: bool) -> Result<IssuedToken> {
        Ok(self.connection.call(Method::POST, "admin/users", &NewUser { name, admin }).await?)
    }

    pub(crate) async fn set_user_disabled(
        &self,
        name: &Username,
        disabled: bool,
    ) -> Result<ChangedUser> {
        let path = format!("admin/users/{name}");
        Ok(self.connection.call(Method::PATCH, &path, &UserChange { disabled }).await?)
    }

    /// Links a user to a person at the identity provider. `None` removes the link.
    pub(crate) async fn set_identity(
        &self,
        name: &Username,
        choice: Option<IdentityChoice>,
    ) -> Result<User> {
        let method = if choice.is_some() { Method::PUT } else { Method::DELETE };
        Ok(self.connection.call(method, &format!("admin/users/{name}/identity"), &choice).await?)
    }

    pub(crate) async fn group_members(&self) -> Result<Vec<GroupMember>> {
        Ok(self.connection.get("admin/groups", &()).await?)
    }

    /// Puts users in a local group or takes them out of it, and returns the group's members.
    pub(crate) async fn change_group(
        &self,
        change: &GroupChange,
        join: bool,
    ) -> Result<Vec<GroupMember>> {
        let path = if join { "admin/groups/add" } else { "admin/groups/remove" };
        Ok(self.connection.call(Method::POST, path, change).await?)
    }

    /// Lists the SSH keys for `login --key`, both approved and pending.
    pub(crate) async fn keys(&self) -> Result<Vec<Key>> {
        Ok(self.connection.get("admin/keys", &()).await?)
    }

    /// Approves a pending key for `user`. If `user` is `None`, the key is approved for a new user,
    /// with the name that was requested at login.
    pub(crate) async fn approve_key(
        &self,
        fingerprint: String,
        user: Option<Username>,
    ) -> Result<Key> {
        let choice = KeyChoice { fingerprint, user };
        Ok(self.connection.call(Method::POST, "admin/keys/approve", &choice).await?)
    }

    pub(crate) async fn remove_key(&self, fingerprint: String) -> Result<Key> {
        let choice = KeyChoice { fingerprint, user: None };
        Ok(self.connection.call(Method::POST, "admin/keys/remove", &choice).await?)
    }

    pub(crate) async fn audit_log(&self, filter: &ChangeFilter) -> Result<Vec<Change>> {
        Ok(self.connection.get("admin/audit", filter).await?)
    }

    /// Lists who has fetched the digest that `reference` stands for.
    pub(crate) async fn pulls(&self, reference: &Reference) -> Result<Pulls> {
        let path =
            format!("admin/pulls/{}/{}", reference.repository, self.digest_of(reference).await?);
        Ok(self.connection.get(&path, &()).await?)
    }

    pub(crate) async fn collect_garbage(&self, options: &Collect) -> Result<Collected> {
        Ok(self.connection.call(Method::POST, "admin/gc", options).await?)
    }

    /// Asks the registry to hash all its content again and report what is damaged.
    pub(crate) async fn scrub(&self) -> Result<Scrubbed> {
        Ok(self.connection.call(Method::POST, "admin/scrub", &()).await?)
    }
}
