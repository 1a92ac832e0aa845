//! Turning text into the words that are indexed and searched for.

use std::collections::HashSet;
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Anything longer is a hash or a key, which nobody searches for.
const MAX_WORD_LENGTH: usize = 64;

/// English words that say nothing about a subject, and those that fit every connector.
const STOP_WORDS: &str = "a about above after again against all also am an and any are as at be \
    because been before being below between both but by can cannot connector connectors could d \
    did do does doing down during each few for from further had has have having he her here hers \
    him his how i if in into is it its itself just let lets ll m may mcp me might more most must my \
    myself no nor not of off on once only or other ought our ours out over own please re s same \
    server shall she should so some such t than that the their theirs them then there these they \
    this those through to too tool under until up ve very was we were what when where which while \
    who whom why will with would you your yours yourself";

pub(super) fn is_stop_word(word: &str) -> bool {
    static SET: LazyLock<HashSet<&str>> = LazyLock::new(|| STOP_WORDS.split(' ').collect());
    SET.contains(word)
}

/// Removes an English word's ending, so that "creates" and "creating" are the same.
pub(super) fn stem(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(word).into_owned()
}

/// A word in lower case, and without accents.
#[derive(Debug, PartialEq)]
pub(super) struct Word {
    pub whole: String,
    /// What it is made of, if it is written like `createIssue` or `GitHub`. Stop words are left out.
    pub parts: Vec<String>,
    pub is_capitalized: bool,
}

pub(super) fn words(text: &str) -> Vec<Word> {
    let is_accent = |c: &char| ('\u{300}'..='\u{36f}').contains(c);
    let plain: Vec<char> = text.nfkd().filter(|c| !is_accent(c)).nfc().collect();
    let runs = plain.split(|c| !c.is_alphanumeric() && !is_combining_mark(*c));
    let mut words = Vec::new();
    for run in runs.flat_map(|run| run.chunk_by(|a, b| is_unspaced(*a) == is_unspaced(*b))) {
        if is_unspaced(run[0]) {
            words.extend(run.windows(run.len().min(2)).map(word));
        } else if run.len() <= MAX_WORD_LENGTH {
            words.push(word(run));
        }
    }
    words
}

/// Whether `c` is Thai, Japanese, Chinese or Korean. Spaces do not mark the words of those scripts,
/// so each pair of characters counts as a word.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

fn word(chars: &[char]) -> Word {
    let lower = |chars: &[char]| String::from_iter(chars).to_lowercase();
    let mut parts: Vec<_> = camel_case_parts(chars).into_iter().map(lower).collect();
    if parts.len() == 1 {
        parts.clear();
    }
    parts.retain(|part| !is_stop_word(part));
    Word { whole: lower(chars), parts, is_capitalized: chars[0].is_uppercase() }
}

/// Splits `s3Upload` before the "U", and `HTTPRequest` before the "R". `URLs` stays whole.
fn camel_case_parts(chars: &[char]) -> Vec<&[char]> {
    let is_start = |at: &usize| {
        let is_lower = |at: usize| chars.get(at).is_some_and(|c| c.is_lowercase());
        chars[*at].is_uppercase()
            && (!chars[at - 1].is_uppercase() || (is_lower(at + 1) && is_lower(at + 2)))
    };
    let mut start = 0;
    let ends = (1..chars.len()).filter(is_start).chain([chars.len()]);
    ends.map(|end| &chars[std::mem::replace(&mut start, end)..end]).collect()
}

/// Writes a name as a phrase: `create_issue` becomes "create issue".
pub(super) fn spaced(name: &str) -> String {
    let chars = Vec::from_iter(name.chars());
    let runs = chars.split(|c| !c.is_alphanumeric()).filter(|run| !run.is_empty());
    Vec::from_iter(runs.flat_map(camel_case_parts).map(String::from_iter)).join(" ")
}

/// Shortens `text` to at most `max` characters. It also removes NULs, which a database may refuse.
pub(crate) fn shortened(text: &str, max: usize) -> String {
    let mut chars = text.trim().chars().filter(|c| *c != '\0');
    let mut short: String = chars.by_ref().take(max).collect();
    if chars.next().is_some() {
        short.pop();
        short.push('…');
    }
    short
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_split_into_words_and_their_parts() {
        for (text, expected) in [
            ("create_issue, list-files", "create issue list files"),
            ("s3Upload HTTPRequest URLs", "s3upload(s3 upload) httprequest(http request) urls"),
            ("YouTube", "youtube(tube)"),
            ("Öffnen ＡＢＣ e\u{301}", "offnen abc e"),
            ("用Bing搜索网页", "用 bing 搜索 索网 网页"),
            ("हिन्दी", "हिन्दी"),
            ("\u{345} * \0", ""),
        ] {
            let show = |Word { whole, parts, .. }| match parts.is_empty() {
                true => whole,
                false => format!("{whole}({})", parts.join(" ")),
            };
            assert_eq!(words(text).into_iter().map(show).collect::<Vec<_>>().join(" "), expected);
        }
    }
}
