//! `/api/v1/`: search, accounts, namespaces, versions and administration.

mod accounts;
mod admin;
mod automation;
mod content;
mod login;
mod namespaces;
mod operation;
mod vetting;

use actix_web::web;
use mcpdepot_manifests::api::{
    AdvisoryBatch, AdvisoryQuery, ChangeFilter, Collect, Decision, DependentsQuery, DeviceCode,
    GroupChange, GroupRoleChange, IdentityChoice, JobLogin, KeyChoice, KeyLogin, MemberChange,
    NamespaceChange, NamespaceDeletion, NewRobot, NewSigningKey, NewToken, NewUser, NewWebhook,
    PublisherRule, RefreshToken, Renewal, Search, TokenRevocation, UserChange, Yank,
};

use self::operation::{Operation, delete, get, patch, post, put};
use super::resource;

/// Every route. The router and `openapi.json` are both made from this.
#[rustfmt::skip]
fn table() -> Vec<(&'static str, Vec<Operation>)> {
    vec![
        ("/search", vec![get(content::search, "Find connectors").query::<Search>()]),
        ("/whoami", vec![get(accounts::whoami, "The caller's account and token")]),
        ("/tokens", vec![
            get(accounts::tokens, "List tokens").query::<accounts::UserFilter>(),
            post(accounts::create_token, "Make a token").body::<NewToken>(),
        ]),
        ("/tokens/{id}", vec![delete(accounts::revoke_token, "Revoke a token").body::<TokenRevocation>()]),
        ("/login/nonce", vec![post(login::nonce, "A nonce for a key to sign")]),
        ("/login/key", vec![post(login::with_key, "Sign in with a key").body::<KeyLogin>()]),
        ("/login/device", vec![post(login::begin_device, "Ask to log in through a browser")]),
        ("/login/device/token", vec![post(login::collect_device, "Collect that login, once it is confirmed").body::<DeviceCode>()]),
        ("/login/renew", vec![post(login::renew, "Get an access token for a login").body::<RefreshToken>()]),
        ("/login/job", vec![post(login::as_job, "Exchange a CI job's ID token").body::<JobLogin>()]),
        ("/namespaces", vec![get(namespaces::list, "List the caller's namespaces")]),
        ("/namespaces/{name}", vec![
            get(namespaces::get, "A namespace"),
            put(namespaces::change, "Make or change a namespace").body::<NamespaceChange>(),
            delete(namespaces::delete, "Delete a namespace").body::<NamespaceDeletion>(),
        ]),
        ("/namespaces/{name}/members/{user}", vec![
            put(namespaces::set_member, "Give a user a role").body::<MemberChange>(),
            delete(namespaces::remove_member, "Take a user's role away"),
        ]),
        ("/namespaces/{name}/groups", vec![put(namespaces::set_group_role, "Set a group's role").body::<GroupRoleChange>()]),
        ("/namespaces/{name}/robots", vec![
            get(automation::robots, "List robots"),
            post(automation::add_robot, "Add a robot, with a first token").body::<NewRobot>(),
        ]),
        ("/namespaces/{name}/robots/{robot}", vec![delete(automation::remove_robot, "Remove a robot")]),
        ("/namespaces/{name}/publishers", vec![
            get(automation::publishers, "List trusted publishers"),
            post(automation::add_publisher, "Add a trusted publisher").body::<PublisherRule>(),
        ]),
        ("/namespaces/{name}/publishers/{id}", vec![delete(automation::remove_publisher, "Remove a trusted publisher")]),
        ("/namespaces/{name}/keys", vec![
            get(namespaces::signing_keys, "List signing keys"),
            post(namespaces::add_signing_key, "Register a signing key").body::<NewSigningKey>(),
        ]),
        ("/namespaces/{name}/keys/{key}", vec![delete(namespaces::remove_signing_key, "Remove a signing key")]),
        ("/repositories/{name:.+}/versions/{tag}/yank", vec![
            put(namespaces::yank, "Yank a version").body::<Yank>(),
            delete(namespaces::unyank, "Undo a yank"),
        ]),
        ("/repositories/{name:.+}/contents", vec![get(content::contents, "All that a repository holds")]),
        ("/repositories/{name:.+}/releases", vec![get(content::releases, "A connector's tags, and who published each")]),
        ("/repositories/{name:.+}/tags/{tag}/digest", vec![get(content::digest_of, "The digest of a tag, or of a deleted version")]),
        ("/repositories/{name:.+}/layers/{digest}/packages", vec![get(vetting::packages, "The packages in a layer")]),
        ("/repositories/{name:.+}/manifests/{digest}/approval", vec![put(vetting::decide, "Approve or reject a version").body::<Decision>()]),
        ("/reviews", vec![get(vetting::waiting, "The versions that wait for approval")]),
        ("/dependents", vec![get(vetting::dependents, "The connectors that contain a package").query::<DependentsQuery>()]),
        ("/advisories/query", vec![post(vetting::advisories, "The advisories about some packages").body::<AdvisoryQuery>()]),
        ("/freshness", vec![
            get(vetting::freshness, "Up to when each repository's revocations are known"),
            post(vetting::renew, "Renew those times for mirrored repositories").body::<Renewal>(),
        ]),
        ("/changes", vec![get(content::changes, "The change feed").query::<content::FeedPosition>()]),
        ("/admin/users", vec![
            get(admin::users, "List users"),
            post(admin::add_user, "Add a user, with a first token").body::<NewUser>(),
        ]),
        ("/admin/users/{name}", vec![patch(admin::change_user, "Disable or enable a user").body::<UserChange>()]),
        ("/admin/users/{name}/identity", vec![
            put(admin::link_user, "Link a user to a person at the identity provider").body::<IdentityChoice>(),
            delete(admin::unlink_user, "Remove that link"),
        ]),
        ("/admin/groups", vec![get(admin::groups, "List the members of all groups")]),
        ("/admin/groups/add", vec![post(admin::change_group::<true>, "Put users in a group").body::<GroupChange>()]),
        ("/admin/groups/remove", vec![post(admin::change_group::<false>, "Take users out of a group").body::<GroupChange>()]),
        ("/admin/keys", vec![get(admin::keys, "List login keys")]),
        ("/admin/keys/approve", vec![post(admin::approve_key, "Approve a key").body::<KeyChoice>()]),
        ("/admin/keys/remove", vec![post(admin::remove_key, "Remove a key").body::<KeyChoice>()]),
        ("/admin/audit", vec![get(admin::audit, "The audit log").query::<ChangeFilter>()]),
        ("/admin/advisories", vec![post(vetting::import_advisories, "Import advisories").body::<AdvisoryBatch>()]),
        ("/admin/pulls/{name:.+}/{digest}", vec![get(admin::pulls, "Who fetched a manifest")]),
        ("/admin/webhooks", vec![
            get(admin::webhooks, "List webhooks"),
            post(admin::add_webhook, "Add a webhook").body::<NewWebhook>(),
        ]),
        ("/admin/webhooks/{id}", vec![delete(admin::remove_webhook, "Remove a webhook")]),
        ("/admin/gc", vec![post(admin::collect, "Collect garbage").body::<Collect>()]),
        ("/admin/scrub", vec![post(admin::scrub, "Check every blob and manifest")]),
        ("/admin/backup", vec![get(admin::backup, "A backup, as a tar")]),
    ]
}

pub(super) fn routes(config: &mut web::ServiceConfig) {
    for (path, operations) in table() {
        config.service(
            operations
                .into_iter()
                .fold(resource(path), |path, operation| path.route(operation.route)),
        );
    }
    config.service(resource("/openapi.json").get(async || web::Json(operation::openapi(&table()))));
}
