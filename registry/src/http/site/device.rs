//! The page on which a person confirms that a client may log in as them.

use actix_web::{HttpRequest, HttpResponse, web};
use askama::Template;

use super::forms::Fields;
use super::{Done, Frame, show, sign_in, submit};
use crate::access::Caller;
use crate::error::Result;
use crate::http::{Shared, peer, query};

#[derive(Template)]
#[template(path = "device.html")]
struct Page<'a> {
    frame: &'a Frame,
    code: &'a str,
    is_confirmed: bool,
}

pub(super) async fn form(
    depot: Shared,
    request: HttpRequest,
    caller: Result<Caller>,
) -> HttpResponse {
    let mut must_sign_in = false;
    let page = show(&request, caller, async |caller, frame| {
        let asked: Fields = query(&request)?;
        let code = depot.code_to_offer(caller, asked.get("code"), peer::address(&request)).await?;
        must_sign_in = code.is_none();
        let code = &code.unwrap_or_default();
        Ok(Page { frame, code, is_confirmed: false }.to_string())
    })
    .await;
    match must_sign_in {
        true => {
            sign_in::redirect(&sign_in::provider_url(&request, &super::here(&request))).finish()
        }
        false => page,
    }
}

pub(super) async fn confirm(
    depot: Shared,
    request: HttpRequest,
    caller: Result<Caller>,
    body: web::Payload,
) -> HttpResponse {
    let confirm = async |caller: &Caller, frame: &Frame, fields: &Fields| {
        depot.confirm_device_login(caller, fields.get("code"), peer::address(&request)).await?;
        Ok(Done::Show(Page { frame, code: "", is_confirmed: true }.to_string()))
    };
    submit(&request, (caller, body), confirm, async |_, frame| {
        Ok(Page { frame, code: frame.typed.get("code"), is_confirmed: false }.to_string())
    })
    .await
}
