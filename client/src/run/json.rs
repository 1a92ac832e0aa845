//! Reading the JSON that real servers write.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

/// Parses `text`, and reads a lone surrogate such as `\ud83d` as U+FFFD. A JavaScript server writes
/// one when it cuts a text inside an emoji. JSON allows that, but a Rust string cannot hold it.
pub(super) fn parse(text: &str) -> serde_json::Result<Value> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let pair = r"ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}";
        Regex::new(&format!(r"(?i)\\(?:{pair}|(ud[89a-f][0-9a-f]{{2}})|.)"))
            .expect("it is a constant")
    });
    let mend = |escape: &Captures<'_>| escape.get(1).map_or(&escape[0], |_| r"\ufffd").to_owned();
    serde_json::from_str(text).or_else(|_| serde_json::from_str(&ESCAPE.replace_all(text, mend)))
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
