//! `/api/v1/`: accounts, namespaces, versions and administration.

mod accounts;
mod admin;
mod feed;
mod namespaces;

use actix_web::web;

use super::resource;

pub(super) fn routes(config: &mut web::ServiceConfig) {
    config
        .service(resource("/whoami").get(accounts::whoami))
        .service(resource("/tokens").get(accounts::tokens).post(accounts::create_token))
        .service(resource("/tokens/{id}").delete(accounts::revoke_token))
        .service(resource("/login/nonce").post(accounts::nonce))
        .service(resource("/login/key").post(accounts::log_in_with_key))
        .service(resource("/namespaces").get(namespaces::list))
        .service(resource("/namespaces/{name}").get(namespaces::get).put(namespaces::change))
        .service(
            resource("/namespaces/{name}/members/{user}")
                .put(namespaces::set_member)
                .delete(namespaces::remove_member),
        )
        .service(
            resource("/repositories/{name:.+}/versions/{tag}/yank")
                .put(namespaces::yank)
                .delete(namespaces::unyank),
        )
        .service(resource("/repositories/{name:.+}/contents").get(feed::contents))
        .service(resource("/changes").get(feed::changes))
        .service(resource("/admin/users").get(admin::users).post(admin::add_user))
        .service(resource("/admin/users/{name}").patch(admin::change_user))
        .service(resource("/admin/keys").get(admin::keys))
        .service(resource("/admin/keys/approve").post(admin::approve_key))
        .service(resource("/admin/keys/remove").post(admin::remove_key))
        .service(resource("/admin/audit").get(admin::audit))
        .service(resource("/admin/gc").post(admin::collect))
        .service(resource("/admin/scrub").post(admin::scrub))
        .service(resource("/admin/backup").get(admin::backup));
}
