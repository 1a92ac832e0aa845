//! The two cookies of the web pages. Scripts cannot read them, and other sites' forms do not send
//! them.

use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::header::{HeaderName, SET_COOKIE};

use crate::http::{header, peer};

#[derive(Clone, Copy)]
pub(super) enum Cookie {
    Session,
    /// Ties the provider's answer to the browser that asked for it.
    Attempt,
}

impl Cookie {
    /// A browser sends a host's cookies to all its ports. The name therefore includes the port, so
    /// that registries on one host do not overwrite each other's sessions.
    fn name(self, request: &HttpRequest) -> String {
        let host = peer::registry(request).authority();
        let host = host.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        match self {
            Self::Session => format!("mcpdepot_{host}"),
            Self::Attempt => format!("mcpdepot-attempt_{host}"),
        }
    }

    pub(super) fn read(self, request: &HttpRequest) -> Option<&str> {
        let start = self.name(request) + "=";
        header(request, "cookie")?.split(';').find_map(|cookie| cookie.trim().strip_prefix(&start))
    }

    /// The header that sets this cookie.
    pub(super) fn set(
        self,
        request: &HttpRequest,
        value: &str,
        lifetime: Duration,
    ) -> (HeaderName, String) {
        let secure = if peer::registry(request).scheme() == "https" { "; Secure" } else { "" };
        let (name, seconds) = (self.name(request), lifetime.as_secs());
        let attributes = format!("Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
        (SET_COOKIE, format!("{name}={value}; {attributes}"))
    }

    pub(super) fn clear(self, request: &HttpRequest) -> (HeaderName, String) {
        self.set(request, "", Duration::ZERO)
    }
}
