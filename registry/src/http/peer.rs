//! The client's address, and the address at which it reached the registry. `X-Forwarded-*` headers
//! are used only if a trusted proxy sent them.

use std::net::{IpAddr, Ipv4Addr};

use actix_web::HttpRequest;
use mcpdepot_manifests::Registry;

use super::{Shared, header};
use crate::rules::Depot;

pub(super) fn depot(request: &HttpRequest) -> &Depot {
    request.app_data::<Shared>().expect("the app is built with its depot")
}

fn is_proxy(request: &HttpRequest, address: IpAddr) -> bool {
    depot(request).settings.is_proxy(address)
}

fn direct(request: &HttpRequest) -> IpAddr {
    request.peer_addr().map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.ip().to_canonical())
}

/// The client's address: the nearest hop that is not one of our proxies.
pub(super) fn address(request: &HttpRequest) -> IpAddr {
    let lists = request.headers().get_all("x-forwarded-for").filter_map(|list| list.to_str().ok());
    let mut hops: Vec<&str> = lists.flat_map(|list| list.split(',')).collect();
    let mut address = direct(request);
    while is_proxy(request, address)
        && let Some(hop) = hops.pop().and_then(|hop| hop.trim().parse::<IpAddr>().ok())
    {
        address = hop.to_canonical();
    }
    address
}

/// The registry's address as this client knows it.
pub(super) fn registry(request: &HttpRequest) -> Registry {
    let settings = &depot(request).settings;
    settings.public_url.clone().unwrap_or_else(|| {
        let forwarded = |name| {
            let list = header(request, name).filter(|_| is_proxy(request, direct(request)))?;
            list.rsplit(',').next().map(str::trim)
        };
        let own_scheme = if settings.tls.is_some() { "https" } else { "http" };
        let scheme = forwarded("x-forwarded-proto").unwrap_or(own_scheme);
        let host = forwarded("x-forwarded-host").or_else(|| header(request, "host"));
        let named = host.and_then(|host| format!("{scheme}://{host}").parse().ok());
        named.unwrap_or_else(|| settings.local_url())
    })
}

/// The absolute URL of `path`, as some clients need in `Location`.
pub(super) fn url(request: &HttpRequest, path: &str) -> String {
    let registry = registry(request);
    format!("{}://{}{path}", registry.scheme(), registry.authority())
}
