//! Reading the forms that our own pages submit.

use actix_web::{HttpRequest, web};
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::http::{bad_request, body, header, peer};

const MAX_FORM_SIZE: u64 = 8192;

pub(super) async fn read<T: DeserializeOwned>(
    request: &HttpRequest,
    body: web::Payload,
) -> Result<T> {
    refuse_other_sites(request)?;
    let bytes = body::read_all(peer::depot(request), body, MAX_FORM_SIZE).await?;
    let bytes = bytes.ok_or_else(|| bad_request("the form is too long"))?;
    let form = web::Query::from_query(&String::from_utf8_lossy(&bytes));
    form.map(web::Query::into_inner).map_err(bad_request)
}

pub(super) fn refuse_other_sites(request: &HttpRequest) -> Result<()> {
    let is_ours = match header(request, "sec-fetch-site") {
        Some(site) => site == "same-origin",
        None => header(request, "origin").is_none_or(|origin| origin == peer::url(request, "")),
    };
    is_ours
        .then_some(())
        .ok_or_else(|| Error::Denied("this form came from another site".to_owned()))
}
