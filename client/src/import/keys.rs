//! Telling keys and passwords from other settings. This is a guess, which is why the user sees
//! everything that is taken to be plain before it is written anywhere.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns are constants")
}

/// Whether a variable, a flag, a header or a parameter with this name usually holds a secret.
pub(super) fn is_secret_name(name: &str) -> bool {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            "(?i)key|token|secret|passw|passphrase|credential|auth|cookie|bearer|signature|header|\
             conn(ection)?[_-]?str|(^|[^a-z])(pat|pwd|pw|pass|sig|jwt|dsn|pin|session)($|[^a-z])|^code$",
        )
    });
    static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
        pattern("(?i)max.?tokens|keyword|author($|[^i])|^.*[_-](file|path|dir|mode|method|type)$")
    });
    SECRET.is_match(&HARMLESS.replace_all(name, ""))
}

/// Whether a value has a secret in it, whatever it is called.
pub(super) fn holds_key(value: &str) -> bool {
    static MARKED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            // A URL with a user or a password, with or without its scheme.
            r"://\S*@|[\w-]+[:/][^\s/]+@[\w(]|(?i:\b(bearer|basic) \S)|PRIVATE KEY",
            r"|\b(sk[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AKIA|AIza|eyJ|ntn_|hf_|tvly-)[\w-]{6}",
            // A UUID.
            r"|[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}",
        ))
    });
    // As in a query, a header, a connection string or JSON.
    static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"([\w-]+)["']?\s*[:=]"#));
    let is_random = |word: &str| {
        let digits = word.chars().filter(char::is_ascii_digit).count();
        let capitals = word.chars().filter(char::is_ascii_uppercase).count();
        word.len() >= 16 && (digits >= 2 || (capitals > 4 && capitals < word.len()))
    };
    let is_encoded = |word: &str| {
        let classes = [char::is_ascii_digit, char::is_ascii_uppercase, char::is_ascii_lowercase];
        word.len() >= 24 && classes.iter().all(|class| word.chars().filter(class).count() >= 3)
    };
    let is_file = Path::new(value).is_absolute() && Path::new(value).exists();
    !is_file
        && (MARKED.is_match(value)
            || ASSIGNMENT.captures_iter(value).any(|found| is_secret_name(&found[1]))
            || value.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random)
            || value
                .split(|c: char| !c.is_ascii_alphanumeric() && !"-_+".contains(c))
                .any(is_encoded))
}

pub(super) fn is_secret(name: &str, value: &str) -> bool {
    let says_nothing = ["", "true", "false"].contains(&&*value.to_ascii_lowercase());
    // After `-p` comes either a port or a password.
    let is_password = name == "-p" && value.parse::<u16>().is_err();
    !says_nothing && (is_password || is_secret_name(name) || holds_key(value))
}

/// One of a program's arguments, and the flag that it is the value of.
pub(super) struct Word<'a> {
    /// The start of the word, if that is `--flag=`.
    pub prefix: &'a str,
    pub value: &'a str,
    pub flag: &'a str,
}

/// Pairs each argument with its flag, whether it is written as `--flag VALUE` or `--flag=VALUE`.
pub(super) fn words(args: &[String]) -> impl Iterator<Item = Word<'_>> {
    let before = std::iter::once("").chain(args.iter().map(String::as_str));
    args.iter().zip(before).map(|(word, before)| match word.split_once('=') {
        Some((flag, value)) if flag.starts_with('-') => {
            Word { prefix: &word[..=flag.len()], value, flag }
        }
        _ => {
            let is_value = before.starts_with('-')
                && !before.contains('=')
                && (!word.starts_with("--") || before.contains("passw"));
            Word { prefix: "", value: word, flag: if is_value { before } else { "" } }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_told_from_settings() {
        for (name, value, expected) in [
            ("GITHUB_PAT", "x", true),
            ("--apiKey", "x", true),
            ("DB_PASS", "1234", true),
            ("Authorization", "x", true),
            ("", "postgres://ada:hush@db/app", true),
            ("", "https://hush@git.example.com/a", true),
            ("", "ada:hush@tcp(db:3306)/app", true),
            ("", "https://example.com/mcp?a=1&api_key=x", true),
            ("", "Server=db;Password=x", true),
            ("", r#"{"token": "x"}"#, true),
            ("SLACK", "xoxb-111-222-333", true),
            ("ID", "3f2504e0-4f89-11d3-9a0c-0305e82c3301", true),
            ("VALUE", "Zk3mQ9vLp2Xc7RtYw8Ab", true),
            ("VALUE", "aB3dE5fG7h-J9kL1mN3pQ5_rS7tU9vW1xY", true),
            ("", "mysql://ada:p/w@[::1]/a", true),
            ("code", "x", true),
            ("-p", "hush", true),
            ("-p", "5432", false),
            ("MEMORY_FILE_PATH", "/notes/memory.json", false),
            ("TOKEN_FILE", "token.json", false),
            ("MAX_TOKENS", "1000", false),
            ("GIT_AUTHOR_NAME", "Ada Lovelace", false),
            ("USE_AUTH", "false", false),
            ("EMAIL", "ada@example.com", false),
            ("--local-timezone", "America/Los_Angeles", false),
            ("", "postgres://db:5432/app", false),
        ] {
            assert_eq!(is_secret(name, value), expected, "{name}={value}");
        }
    }
}
