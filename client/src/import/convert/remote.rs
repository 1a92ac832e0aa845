//! Converting an entry for a remote server. Only its origin, the ordinary words in its path, and the
//! names of its parameters and headers are published.

use base64::prelude::{BASE64_STANDARD, Engine};
use mcpdepot_manifests::connector::{Part, Template};
use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::{Converter, Result, Source};
use crate::import::keys;
use crate::import::placeholders::UNKNOWN;
use crate::run::is_loopback;

impl Converter<'_> {
    /// `mcp-remote` is a bridge to a remote server, as `mcpdepot run` is.
    pub(super) fn behind_mcp_remote(&mut self, args: &[String]) -> Result<Source> {
        let (mut url, mut headers) = (None, Vec::new());
        for keys::Word { value, flag, .. } in keys::words(args) {
            match (flag, value.split_once(':')) {
                (_, Some(("http" | "https", _))) => url = Some(value),
                ("--header", Some((name, value))) => {
                    headers.push((name.trim().to_owned(), value.trim().to_owned()))
                }
                ("--transport", _) => {}
                _ if ["--header", "--transport", "--allow-http", "--debug", "--silent"]
                    .contains(&value) => {}
                _ => {
                    return Err(
                        "it runs mcp-remote with an option that mcpdepot does not have".to_owned()
                    );
                }
            }
        }
        self.remote(url.ok_or("it runs mcp-remote with no URL")?, headers)
    }

    pub(super) fn remote_entry(&mut self, url: &str) -> Result<Source> {
        let mut headers = self.filled(self.entry.headers())?;
        for (header, name) in self.entry.pairs("env_http_headers") {
            headers.push((header, self.placeholders.variable(&name)));
        }
        if let Some(name) = self.entry.fields["bearer_token_env_var"].as_str() {
            headers.push((
                "Authorization".into(),
                format!("Bearer {}", self.placeholders.variable(name)),
            ));
        }
        let url = self.placeholders.fill(url)?;
        self.remote(&url, headers)
    }

    fn remote(&mut self, url: &str, mut headers: Vec<(String, String)>) -> Result<Source> {
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.filter(|url| url.host_str().is_some_and(|host| !host.contains(UNKNOWN)));
        let url = url.ok_or("its address is not a complete HTTP URL")?;
        let host = url.host_str().unwrap_or_default();
        if keys::holds_key(host)
            || self.placeholders.hides_part_of(host)
            || self.placeholders.hides_all_of(host)
        {
            return Err("its host name may be a secret, and would be published".to_owned());
        } else if url.scheme() == "http" && !is_loopback(&url) {
            return Err("it uses plain HTTP to another machine".to_owned());
        }
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
        if !url.username().is_empty() || url.password().is_some() {
            let login = format!(
                "{}:{}",
                decoded(url.username()),
                decoded(url.password().unwrap_or_default())
            );
            let encoded =
                if login.contains(UNKNOWN) { login } else { BASE64_STANDARD.encode(login) };
            headers.insert(0, ("Authorization".into(), format!("Basic {encoded}")));
        }

        let (mut parts, mut before) = (vec![Part::Text(url.origin().ascii_serialization())], "");
        for segment in url.path_segments().into_iter().flatten() {
            let is_secret = self.is_secret(before, &decoded(segment))
                || self.placeholders.hides_all_of(segment)
                || (segment.len() >= 8 && !is_ordinary(segment));
            let part = match is_secret {
                _ if ["", "mcp", "sse"].contains(&segment) => Part::Text(segment.to_owned()),
                true => self.new_variable("key", segment, true),
                false if is_ordinary(segment) => Part::Text(segment.to_owned()),
                false => self.new_variable("path", segment, false),
            };
            parts.extend([Part::Text("/".into()), part]);
            before = segment;
        }
        for (index, pair) in url.query().into_iter().flat_map(|query| query.split('&')).enumerate()
        {
            let (name, value) =
                url::form_urlencoded::parse(pair.as_bytes()).next().unwrap_or_default();
            parts.push(Part::Text(if index == 0 { "?" } else { "&" }.into()));
            match pair.split_once('=').filter(|_| !value.is_empty()) {
                Some((written, _)) => {
                    let variable = self.new_variable(&name, &value, self.is_secret(&name, &value));
                    parts.extend([Part::Text(format!("{written}=")), variable]);
                }
                None if self.is_secret("", &name) => {
                    parts.push(self.new_variable("key", &name, true))
                }
                None => parts.push(Part::Text(pair.to_owned())),
            }
        }

        let mut header = |(name, value): (String, String)| {
            let scheme = ["Bearer ", "Basic "].into_iter().find(|scheme| value.starts_with(scheme));
            let (label, is_secret) = match scheme {
                Some(_) => ("token", true),
                None => (&*name, self.is_secret(&name, &value)),
            };
            let scheme = scheme.unwrap_or_default();
            let variable = self.new_variable(label, &value[scheme.len()..], is_secret);
            (name, Template::from_iter([Part::Text(scheme.to_owned()), variable]))
        };
        let headers =
            headers.into_iter().filter(|(_, value)| !value.is_empty()).map(&mut header).collect();
        Ok(Source::Remote { url: parts.into_iter().collect(), headers })
    }
}

/// Whether a part of a path is made of short words in lower case, or is a version such as `v1`.
fn is_ordinary(segment: &str) -> bool {
    let is_word =
        |word: &str| word.len() <= 12 && word.bytes().all(|byte| byte.is_ascii_lowercase());
    let is_version = segment.strip_prefix('v').is_some_and(|number| number.parse::<u8>().is_ok());
    is_version || (segment.len() <= 24 && segment.split(['-', '_', '.']).all(is_word))
}
