//! Showing other people's text so that it cannot mislead its reader.

use icu_properties::CodePointSetData;
use icu_properties::props::DefaultIgnorableCodePoint;

/// Returns `line` with control characters escaped, so that it stays one line and reads in order.
pub fn printable(line: &str) -> String {
    escaped(line, |c| c.escape_default().to_string())
}

/// Returns `line` with `escape` applied to control characters other than tab, to Unicode line
/// separators, and to characters that change the direction of text.
pub fn escaped(line: &str, escape: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(line.len());
    for c in line.chars() {
        match (c.is_control() && c != '\t')
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            true => safe.push_str(&escape(c)),
            false => safe.push(c),
        }
    }
    safe
}

/// Returns `text` with the characters escaped that show as nothing, such as Unicode's tag
/// characters. A model reads those, so whoever vets a connector has to see them too.
///
/// A joiner or an emoji's selector is kept directly after a character that is not ASCII, because
/// emoji and several scripts need it there.
pub fn revealed(text: &str) -> String {
    let invisible = CodePointSetData::new::<DefaultIgnorableCodePoint>();
    let (mut shown, mut previous) = (String::with_capacity(text.len()), ' ');
    for c in text.chars() {
        let is_needed = match (previous, c) {
            ('\u{fe0f}', '\u{200d}') => true,
            (_, '\u{200c}' | '\u{200d}' | '\u{fe0e}' | '\u{fe0f}') => {
                !previous.is_ascii() && !invisible.contains(previous)
            }
            _ => false,
        };
        match invisible.contains(c) && !is_needed {
            true => shown.extend(c.escape_unicode()),
            false => shown.push(c),
        }
        previous = c;
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_shows_as_nothing_is_revealed_unless_a_script_or_an_emoji_needs_it() {
        for kept in ["two\nlines", "⚠\u{fe0f}", "❤\u{fe0f}\u{200d}🔥", "می\u{200c}خواهم", "日本語"]
        {
            assert_eq!(revealed(kept), kept);
        }
        for (text, expected) in [
            ("a\u{e0068}\u{e0069}", r"a\u{e0068}\u{e0069}"),
            ("lib\u{200b}.js", r"lib\u{200b}.js"),
            ("lib\u{200d}.js", r"lib\u{200d}.js"),
            ("r\u{202e}txt.sh", r"r\u{202e}txt.sh"),
            ("é\u{200d}\u{200c}", "é\u{200d}\\u{200c}"),
        ] {
            assert_eq!(revealed(text), expected);
        }
    }
}
