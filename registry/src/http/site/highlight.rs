//! Styling the lines of a comparison, and marking the words that have changed.

use std::time::{Duration, Instant};

use similar::{ChangeTag, TextDiff};

/// How the lines of an old and of a new value start.
const SIGNS: [&str; 2] = ["    - ", "    + "];
/// After this long, the rest of the changed words are marked only roughly.
const TIME_LIMIT: Duration = Duration::from_millis(50);

pub(super) struct Line {
    pub class: &'static str,
    /// The text, in pieces. Those that have changed come with `true`.
    pub pieces: Vec<(bool, String)>,
}

impl Line {
    fn new(text: &str) -> Self {
        let class = match text.trim_start().chars().next() {
            Some('+') if text.starts_with("+ permission") => "warn",
            Some('-') if text.starts_with("- permission") => "changed",
            Some('+') => "added",
            Some('-') => "removed",
            _ => "changed",
        };
        Self { class, pieces: vec![(false, text.to_owned())] }
    }

    fn push(&mut self, is_changed: bool, text: &str) {
        match self.pieces.last_mut() {
            Some((last, piece)) if *last == is_changed => piece.push_str(text),
            _ => self.pieces.push((is_changed, text.to_owned())),
        }
    }
}

/// Takes lines as `diff::lines` writes them. An old value's lines are compared with the new one's
/// in order.
pub(super) fn lines(texts: &[String]) -> Vec<Line> {
    let (mut lines, deadline) = (Vec::new(), Instant::now() + TIME_LIMIT);
    for change in texts.chunk_by(|_, next| next.starts_with(' ')) {
        let mut styled: Vec<_> = change.iter().map(|text| Line::new(text)).collect();
        let [old, new] = SIGNS.map(|sign| {
            change
                .iter()
                .enumerate()
                .filter_map(move |(at, text)| Some((at, text.strip_prefix(sign)?)))
        });
        for ((old_at, old), (new_at, new)) in old.zip(new) {
            let [mut before, mut after] = SIGNS.map(Line::new);
            for word in
                TextDiff::configure().deadline(deadline).diff_words(old, new).iter_all_changes()
            {
                match word.tag() {
                    ChangeTag::Delete => before.push(true, word.value()),
                    ChangeTag::Insert => after.push(true, word.value()),
                    ChangeTag::Equal => {
                        before.push(false, word.value());
                        after.push(false, word.value());
                    }
                }
            }
            (styled[old_at], styled[new_at]) = (before, after);
        }
        lines.extend(styled);
    }
    lines
}
