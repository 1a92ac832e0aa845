//! Reading the forms that our own pages submit.

use std::fmt::Display;
use std::str::FromStr;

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

/// Parses what was typed into the field that `label` describes.
pub(super) fn required<T: FromStr<Err: Display>>(label: &str, typed: &str) -> Result<T> {
    typed.trim().parse().map_err(|error| bad_request(format!("{label} is not valid: {error}")))
}

/// Like [`required`], for a field that may be left blank.
pub(super) fn optional<T: FromStr<Err: Display>>(label: &str, typed: &str) -> Result<Option<T>> {
    (!typed.trim().is_empty()).then(|| required(label, typed)).transpose()
}
