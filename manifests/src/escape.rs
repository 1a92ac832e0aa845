//! Showing other people's text so that it cannot mislead its reader.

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
