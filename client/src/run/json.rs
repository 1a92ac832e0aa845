//! Reading the JSON that real servers write, without building a large tree of it.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use mcpdepot_manifests::json::{Abridged, abridged, tree_size};
use regex::{Captures, Regex};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// The most memory that each field of a message takes as a tree.
const MAX_FIELD_TREE: usize = 1 << 20;

/// Replaces each lone surrogate, such as `\ud83d`, with U+FFFD. A JavaScript server writes one when
/// it cuts a text inside an emoji. JSON allows that, but a Rust string cannot hold it.
pub(super) fn without_lone_surrogates(text: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let pair = r"ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}";
        Regex::new(&format!(r"(?i)\\(?:{pair}|(ud[89a-f][0-9a-f]{{2}})|.)"))
            .expect("it is a constant")
    });
    ESCAPE.replace_all(text, |escape: &Captures<'_>| {
        escape.get(1).map_or(&escape[0], |_| r"\ufffd").to_owned()
    })
}

/// Parses as much of `text` as fits in a tree of `max_size`.
pub(super) fn parse_within(text: &str, max_size: usize) -> serde_json::Result<Abridged> {
    abridged(text, max_size).or_else(|_| abridged(&without_lone_surrogates(text), max_size))
}

/// Parses all of `text`. Count it against a [`ListBudget`](crate::config::ListBudget) first.
pub(super) fn parse(text: &str) -> serde_json::Result<Value> {
    parse_within(text, usize::MAX).map(|all| all.value)
}

/// Parses a JSON-RPC message. In a large one, each field is cut short separately, so that one cannot
/// crowd out another.
pub(super) fn parse_message(text: &str) -> serde_json::Result<Abridged> {
    const FIELDS: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];
    if tree_size(text.as_bytes()) <= MAX_FIELD_TREE {
        return parse_within(text, MAX_FIELD_TREE);
    }
    let mut message = Map::new();
    for (name, field) in FIELDS.into_iter().zip(fields(text, FIELDS)?) {
        if let Some(field) = field {
            message.insert(name.to_owned(), parse_within(field, MAX_FIELD_TREE)?.value);
        }
    }
    Ok(Abridged { value: message.into(), is_whole: false })
}

/// Returns the text of the fields `names` of an object. If a name is repeated, the last one counts,
/// as it does for editors.
pub(super) fn fields<'a, const N: usize>(
    object: &'a str,
    names: [&str; N],
) -> serde_json::Result<[Option<&'a str>; N]> {
    struct Fields<'n, const N: usize>([&'n str; N]);

    impl<'a, const N: usize> Visitor<'a> for Fields<'_, N> {
        type Value = [Option<&'a str>; N];

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut all: A) -> Result<Self::Value, A::Error> {
            let mut found = [None; N];
            while let Some((key, value)) = all.next_entry::<String, &RawValue>()? {
                if let Some(at) = self.0.iter().position(|name| *name == key) {
                    found[at] = Some(value.get());
                }
            }
            Ok(found)
        }
    }

    let mut parser = serde_json::Deserializer::from_str(object);
    let found = parser.deserialize_map(Fields(names))?;
    parser.end().map(|()| found)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_surrogate_with_no_partner_is_replaced() {
        for (written, expected) in [
            (r"a\ud83d", "a\u{fffd}"),
            (r"\uDE00\ud83d\ude00", "\u{fffd}😀"),
            (r"\ud83d\ud83d\ude00\n", "\u{fffd}😀\n"),
            (r"\\ud83d\ud83d", "\\ud83d\u{fffd}"),
        ] {
            assert_eq!(super::parse(&format!("\"{written}\"")).expect(written), expected);
        }
    }
}
