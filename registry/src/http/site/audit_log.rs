//! The page with the audit log, for administrators.

use actix_web::{HttpRequest, HttpResponse};
use askama::Template;
use mcpdepot_manifests::api::{Change, ChangeFilter};

use super::forms::{self, Fields};
use super::{Frame, display, show};
use crate::access::Caller;
use crate::error::Result;
use crate::http::{Shared, query};
use crate::rules::reading::Page as Rows;

const PAGE_SIZE: u32 = 100;

#[derive(Template)]
#[template(path = "audit_log.html")]
struct Page<'a> {
    frame: &'a Frame,
    asked: Fields,
    changes: Rows<Change>,
}

pub(super) async fn page(
    depot: Shared,
    caller: Result<Caller>,
    request: HttpRequest,
) -> HttpResponse {
    show(&request, caller, async |caller, frame| {
        let asked: Fields = query(&request)?;
        let filter = ChangeFilter {
            before: forms::optional("before", asked.get("before"))?,
            limit: Some(PAGE_SIZE + 1),
            actor: forms::optional("the user", asked.get("user"))?,
            action: forms::optional("the action", asked.get("action"))?,
            namespace: forms::optional("the namespace", asked.get("namespace"))?,
        };
        let changes = Rows::cut(depot.audit_log(caller, &filter).await?, PAGE_SIZE as usize);
        Ok(Page { frame, asked, changes }.to_string())
    })
    .await
}
