//! The origin of a remote connector, which identifies the server that receives its credentials.
//!
//! If the URL has a literal host name, the origin is the ordinary URL origin, such as
//! `https://example.com`. If a variable supplies the host name, the origin consists of everything
//! that the publisher controls: the start of the URL and the variables' defaults. For example,
//! `https://${env.H}/mcp` with the default `a.test` has the origin `https://${env.H} H=a.test`.

use url::{Origin, Url};

use super::{Connector, Part, Template, Variable};

pub(super) fn of(connector: &Connector) -> Option<String> {
    let url = &connector.remote.as_ref()?.url;
    if let Some(origin) = literal_origin(url) {
        return Some(origin);
    }
    let start = origin_prefix(url);
    let defaults = connector.env.values().filter_map(|variable| variable.default.as_ref());
    let used: std::collections::BTreeSet<_> =
        defaults.chain([&start]).flat_map(Template::variables).collect();
    // The user cannot override a fixed variable, so making a variable fixed must change the origin.
    let is_fixed = |name: &&str| connector.env.get(*name).is_some_and(|variable| variable.fixed);
    let fixed: String =
        used.into_iter().filter(is_fixed).map(|name| format!(" ({name} is fixed)")).collect();
    Some(format!("{start}{}{fixed}", format_defaults(connector)))
}

/// The part of `url` that determines its origin: the text before the third `/` if that contains a
/// placeholder, and otherwise the whole URL.
///
/// After the variables are substituted, this part and the whole URL must have the same origin. If
/// they do not, the caller must not send the credentials.
pub fn origin_prefix(url: &Template) -> Template {
    let (mut start, mut slashes) = (Vec::new(), 0);
    for part in url.parts() {
        let Part::Text(text) = part else {
            start.push(part.clone());
            continue;
        };
        if let Some((at, _)) = text.match_indices('/').nth(2 - slashes) {
            start.push(Part::Text(text[..at].to_owned()));
            break;
        }
        slashes += text.matches('/').count();
        start.push(part.clone());
    }
    let has_placeholder = start.iter().any(|part| !matches!(part, Part::Text(_)));
    if has_placeholder { start.into_iter().collect() } else { url.clone() }
}

/// Converts a stored origin, which may be in the first release's format, to the current format. An
/// ambiguous origin such as `http://` is returned unchanged, so it matches no connector.
pub fn normalize(stored: &str) -> String {
    let (text, rest) = stored.split_once("${").unzip();
    parse(text.unwrap_or(stored), rest.is_some()).unwrap_or_else(|| stored.to_owned())
}

/// The origin in the first release's format, or in the current format if the old one is ambiguous.
/// Use this to derive file names, so that files written by the first release are still found.
pub fn for_file_names(connector: &Connector) -> Option<String> {
    let url = connector.remote.as_ref()?.url.to_string();
    let mut legacy = url.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
    if legacy.contains("${") {
        legacy += &format_defaults(connector);
    }
    of(connector).map(|origin| if normalize(&legacy) == origin { legacy } else { origin })
}

/// Formats each variable that has a default as ` NAME=default`.
fn format_defaults(connector: &Connector) -> String {
    let default =
        |(name, variable): (_, &Variable)| Some(format!(" {name}={}", variable.default.as_ref()?));
    connector.env.iter().filter_map(default).collect()
}

/// The origin of `url`, if no placeholder in it can affect the origin.
fn literal_origin(url: &Template) -> Option<String> {
    let [Part::Text(text), rest @ ..] = url.parts() else { return None };
    parse(text, !rest.is_empty())
}

/// The origin of the URL `text`. If `more_follows` is set, `text` is only the start of a URL, and
/// the result is `None` if the rest could change the origin. For example, `https://a.test/` is
/// safe, but `https://a.test` could continue with `@other.invalid`.
fn parse(text: &str, more_follows: bool) -> Option<String> {
    let origin =
        |text: &str| Url::parse(text).ok().map(|url| url.origin()).filter(Origin::is_tuple);
    let parsed = origin(text)?;
    let is_final =
        !more_follows || origin(&format!("{text}@other.invalid")).as_ref() == Some(&parsed);
    is_final.then(|| parsed.ascii_serialization())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(url: &str) -> Connector {
        let url: Template = url.parse().unwrap();
        let config = json!({ "remote": { "url": url }, "env": { "H": { "default": ["a.test"] } } });
        serde_json::from_value(config).unwrap()
    }

    #[test]
    fn an_origin_stored_by_the_first_release_still_matches_unless_it_is_ambiguous() {
        for (url, origin, stored, is_found) in [
            ("https://a.test/mcp", "https://a.test", "https://a.test", true),
            ("HTTPS://me@A.test:443/mcp", "https://a.test", "HTTPS://me@A.test:443", true),
            (
                "https://a.test?k=${env.H}",
                "https://a.test",
                "https://a.test?k=${env.H} H=a.test",
                true,
            ),
            (
                "https://${env.H}/mcp",
                "https://${env.H} H=a.test",
                "https://${env.H} H=a.test",
                true,
            ),
            (
                "https://a.test${env.H}/",
                "https://a.test${env.H} H=a.test",
                "https://a.test${env.H} H=a.test",
                true,
            ),
            ("http:///a.test/mcp", "http://a.test", "http://", false),
            ("http:///${env.H}/mcp", "http:///${env.H}/mcp H=a.test", "http://", false),
        ] {
            assert_eq!(of(&at(url)).unwrap(), origin);
            assert_eq!(normalize(origin), origin);
            assert_eq!(normalize(stored) == origin, is_found, "{url}");
            assert_eq!(for_file_names(&at(url)).unwrap(), if is_found { stored } else { origin });
        }
    }
}
