//! Reading the forms that our own pages submit.

use std::fmt::Display;
use std::str::FromStr;

use actix_web::{HttpRequest, web};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::http::{bad_request, body, header, peer};

const MAX_FORM_SIZE: u64 = 8192;

/// A form's fields, by name. A name may be repeated.
#[derive(Clone, Default, Deserialize)]
#[serde(transparent)]
pub(super) struct Fields(Vec<(String, String)>);

impl Fields {
    pub(super) fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.trim())
    }

    /// The value of a field, which is empty if the form does not have it.
    pub(super) fn get(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    pub(super) fn has(&self, name: &str, value: &str) -> bool {
        self.all(name).any(|given| given == value)
    }
}

/// The error for a form whose field `action` is not one that its page has.
pub(super) fn unknown_action() -> Error {
    bad_request("the form does not say what to do")
}

/// Reads a form, unless another site has made the browser send it.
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
