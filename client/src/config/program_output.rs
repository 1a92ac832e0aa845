//! Prepares another program's output for reading, so that its message is not lost in a stack trace
//! or a usage text.

use std::sync::LazyLock;

use regex::{NoExpand, Regex};

const MAX_LINE_LENGTH: usize = 300;
/// How many lines of a long output are kept from its start, its middle and its end.
const KEPT: [usize; 3] = [12, 6, 12];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a constant")
}

/// Returns the lines of `output`, without colour codes, and with one frame of each stack trace.
pub(crate) fn plain_lines(output: &str) -> Vec<String> {
    static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;]*m"));
    static IN_CACHE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(file://)?/[^\s'"(]*/trees/sha256-[0-9a-f]{64}/files"#));
    // The frame that matters is the first one in JavaScript, and the last one in Python.
    static JAVASCRIPT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?m)^( +at .*\n)(?: +at .*[^{\n]\n)+"));
    static PYTHON: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?m)^(?:  File ".*\n(?:    .*\n)*)+(  File ".*\n)"#));
    let text = COLOUR.replace_all(output, "").replace("\r\n", "\n") + "\n";
    let text = IN_CACHE.replace_all(&text, NoExpand("${root}"));
    let text = JAVASCRIPT.replace_all(&text, "$1");
    let text = PYTHON.replace_all(&text, "$1");
    text.trim_end().lines().map(str::to_owned).collect()
}

/// Like [`plain_lines`], but short enough for a terminal. Of a long output, this keeps the start,
/// the end, and the lines between them that look like errors.
pub(crate) fn excerpt(output: &str) -> Vec<String> {
    static ERROR: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)^\W*([\w.]*(error|exception)\b|fatal\b|panic\b)"));
    let (lines, [start, middle, end]) = (plain_lines(output), KEPT);
    let (mut kept, mut errors, mut skipped) = (Vec::new(), 0, 0);
    for (index, line) in lines.iter().enumerate() {
        if lines.len() > start + middle + end && (start..lines.len() - end).contains(&index) {
            if errors == middle || !ERROR.is_match(line) {
                skipped += 1;
                continue;
            }
            errors += 1;
        }
        kept.extend((std::mem::take(&mut skipped) > 0).then(|| "…".to_owned()));
        let length = line.floor_char_boundary(MAX_LINE_LENGTH);
        kept.push(format!("{}{}", &line[..length], if length < line.len() { "…" } else { "" }));
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_message_survives_a_stack_trace_a_usage_text_and_colours() {
        let frames = "    at one (a.js:1)\n".to_owned() + &"    at more (b.js:2)\n".repeat(99);
        let node = format!("\x1b[31mError: no key\x1b[39m\n{frames}Node.js v20");
        assert_eq!(excerpt(&node), ["Error: no key", "    at one (a.js:1)", "Node.js v20"]);

        let frames = "  File \"a.py\", line 1\n    call()\n    ^^^^^^\n".repeat(99);
        let python = format!("Traceback:\n{frames}  File \"b.py\", line 2\nKeyError: 'KEY'");
        assert_eq!(excerpt(&python), ["Traceback:", "  File \"b.py\", line 2", "KeyError: 'KEY'"]);

        let filler = "  --flag  does a thing\n".repeat(99);
        let usage = excerpt(&format!("no config\n{filler}Error: in the middle\n{filler}the end"));
        assert_eq!(usage.len(), 27);
        assert_eq!(
            [&usage[0], &usage[13], &usage[26]],
            ["no config", "Error: in the middle", "the end"]
        );
    }
}
