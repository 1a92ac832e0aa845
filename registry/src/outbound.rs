//! The HTTP client for the requests that the server makes itself.

/// A client for the addresses that the operator has set.
pub(crate) fn http_client() -> reqwest::ClientBuilder {
    reqwest::Client::builder().user_agent(concat!("mcpdepot/", env!("CARGO_PKG_VERSION")))
}

/// Says why a request failed. The URL is left out, because it may contain a secret.
pub(crate) fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
