//! Parsing JSON from outside within a limit on memory. A tree of [`Value`]s can take a hundred times
//! the memory of its text, so a limit on the text's size is not enough.

use std::fmt;

use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

const OBJECT_SIZE: usize = 704;
const ARRAY_SIZE: usize = 144;
/// The size of a key or of a value, apart from its own members and the bytes of its text.
const MEMBER_SIZE: usize = 96;
/// A member that does not fit is left out if less than this is available for it.
const MIN_PARTIAL_SIZE: usize = 64 << 10;

/// Estimates the memory that `json` takes as a tree, apart from the bytes of its strings.
pub fn tree_size(json: &[u8]) -> usize {
    let (mut size, mut is_in_string, mut bytes) = (0_usize, false, json.iter());
    while let Some(byte) = bytes.next() {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'{', false) => size = size.saturating_add(OBJECT_SIZE),
            (b'[', false) => size = size.saturating_add(ARRAY_SIZE),
            (b',' | b':', false) => size = size.saturating_add(MEMBER_SIZE),
            _ => {}
        }
    }
    size
}

/// As much of a document as fits in a limit.
pub struct Abridged {
    /// The document, without the parts that did not fit.
    pub value: Value,
    /// Whether nothing was left out.
    pub is_whole: bool,
}

/// Parses `json` into a tree of at most `max_size`, as [`tree_size`] measures it.
///
/// If the document is larger, each member may take at most half of what its parent has left. So a
/// huge array loses its last items, and the small fields before and after it are kept.
pub fn abridged(json: &str, max_size: usize) -> serde_json::Result<Abridged> {
    let mut budget = Budget { remaining: max_size, is_whole: true };
    let value = budget.parse(json, tree_size(json.as_bytes()))?;
    Ok(Abridged { value, is_whole: budget.is_whole })
}

struct Budget {
    remaining: usize,
    is_whole: bool,
}

impl Budget {
    /// Parses `json`, whose whole tree has the given `size`.
    fn parse(&mut self, json: &str, size: usize) -> serde_json::Result<Value> {
        if size <= self.remaining {
            self.remaining -= size;
            return serde_json::from_str(json);
        }
        self.remaining = self.remaining.saturating_sub(OBJECT_SIZE);
        let mut parser = serde_json::Deserializer::from_str(json);
        let value = parser.deserialize_any(self)?;
        parser.end().map(|()| value)
    }

    /// Parses one member of an array or an object, unless there is no room for it.
    fn member<E: Error>(&mut self, member: &RawValue) -> Result<Option<Value>, E> {
        let (share, size) = (self.remaining / 2, tree_size(member.get().as_bytes()));
        if share < 2 * MEMBER_SIZE || (size > share && share < MIN_PARTIAL_SIZE) {
            self.is_whole = false;
            return Ok(None);
        }
        let mut own = Self { remaining: share, is_whole: true };
        let value = own.parse(member.get(), size).map_err(E::custom)?;
        self.remaining -= share - own.remaining + 2 * MEMBER_SIZE;
        self.is_whole &= own.is_whole;
        Ok(Some(value))
    }
}

impl<'de> Visitor<'de> for &mut Budget {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an array or an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut all: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = all.next_element()? {
            let Some(item) = self.member(item)? else {
                while all.next_element::<IgnoredAny>()?.is_some() {}
                break;
            };
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut all: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some((key, value)) = all.next_entry()? {
            fields.extend(self.member(value)?.map(|value| (key, value)));
        }
        Ok(fields.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn punctuation_inside_a_string_takes_no_memory() {
        assert_eq!(tree_size(br#""{[,:\"{\\""#), 0);
        assert_eq!(tree_size(br#"{"\\":[1,"{"]}"#), OBJECT_SIZE + ARRAY_SIZE + 2 * MEMBER_SIZE);
    }

    #[test]
    fn a_huge_member_is_cut_short_and_its_neighbours_are_kept() {
        let huge = vec![json!({ "a": [] }); 20_000];
        let whole =
            json!({ "before": [1], "deep": { "huge": huge, "last": "x" }, "later": { "id": 2 } });
        let text = whole.to_string();
        let kept = abridged(&text, tree_size(text.as_bytes())).unwrap();
        assert!(kept.is_whole && kept.value == whole);

        let Abridged { mut value, is_whole } = abridged(&text, 1 << 20).unwrap();
        assert!(!is_whole && tree_size(value.to_string().as_bytes()) <= 1 << 20);
        let items = value["deep"]["huge"].take().as_array().unwrap().clone();
        assert!(items.len() > 50 && items[..] == huge[..items.len()]);
        assert_eq!(
            value,
            json!({ "before": [1], "deep": { "huge": null, "last": "x" }, "later": { "id": 2 } })
        );
    }

    #[test]
    fn a_mistake_in_the_part_that_is_left_out_is_still_an_error() {
        for end in ["oops]", "1] trailing", "1"] {
            assert!(abridged(&format!("[{}{end}", "{},".repeat(1000)), 10_000).is_err(), "{end}");
        }
    }
}
