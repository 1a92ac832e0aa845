//! A guess at the arguments and variables with which a server starts.
//!
//! A guess is made from a package's own text, which is not trusted. So it can hold only flags, plain
//! words and the names of variables. Every other value becomes a variable for the user to set.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use mcpdepot_manifests::connector::Variable;
use regex::Regex;

/// The words that choose how a server runs. Any other word may stand for a value of the user's.
const KEYWORDS: [&str; 10] =
    ["stdio", "server", "serve", "start", "run", "mcp", "true", "false", "local", "off"];

const SQLITE_URL: &str = "sqlite:///${data}/db";

pub(super) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a constant")
}

/// Whether a variable of this name changes what code a program loads or where its traffic goes, or
/// is one that mcpdepot sets itself.
fn is_reserved(name: &str) -> bool {
    static RESERVED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?ix)^( (NODE|NPM|BUN|DENO|UV|PIP|LD|DYLD|GIT|SSL|OPENSSL|XDG|LC|DOTNET|COREPACK|MCPDEPOT|GLIBC|GCONV|SSH)_.*
                | (PYTHON|PERL|RUBY|BASH|COMPLUS|CORECLR).* | .*(_PROXY|_CA_BUNDLE|JAVA_OPTIONS|_TOOL_OPTIONS)
                | PATH | HOME | ENV | SHELL | USER | TMPDIR | TEMP | TMP | PWD | LANG | TERM | IFS | CLASSPATH )$",
        )
    });
    RESERVED.is_match(name)
}

/// Where a variable's value comes from.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    /// It has this default, which is a switch such as `stdio` or `true`.
    Switch(String),
    /// The user sets it. The probe uses `sample`, or else its usual dummy value.
    User { sample: Option<String> },
}

/// One argument, or a flag with its value.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Argument {
    /// The flag, which ends in `=` if its value is joined to it.
    flag: Option<String>,
    value: Option<Word>,
}

#[derive(Clone, Debug, PartialEq)]
enum Word {
    Literal(String),
    Variable(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Guess {
    arguments: Vec<Argument>,
    pub variables: BTreeMap<String, Value>,
}

/// Makes guesses for one package.
pub(super) struct Guesser {
    /// What the names of its variables start with, such as `POSTGRES`.
    prefix: String,
}

impl Guesser {
    const MAX_ARGUMENTS: usize = 8;
    const MAX_VARIABLES: usize = 12;

    pub(super) fn new(package: &str) -> Self {
        let words =
            package.rsplit('/').flat_map(|part| part.split(|c: char| !c.is_ascii_alphanumeric()));
        let mut words =
            words.filter(|word| !["mcp", "server"].contains(word) && Variable::is_name(word));
        let prefix = words.find(|word| !is_reserved(&format!("{word}_"))).unwrap_or("mcp");
        Self { prefix: prefix.to_uppercase() }
    }

    /// Makes a guess from an example: the `words` after the program, and each variable with its value.
    pub(super) fn guess(&self, words: &[String], variables: &[(String, String)]) -> Guess {
        static FLAG: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?s)^(--?[A-Za-z][A-Za-z0-9_-]{0,40})(=.*)?$"));
        let (mut guess, mut words) = (Guess::default(), words.iter().peekable());
        for (name, example) in variables.iter().take(Self::MAX_VARIABLES) {
            guess.add_variable(name, example);
        }
        while let Some(word) = words.next().filter(|_| guess.arguments.len() < Self::MAX_ARGUMENTS)
        {
            let (flag, example) = match FLAG.captures(word) {
                Some(parts) => match parts.get(2) {
                    Some(joined) => (Some(format!("{}=", &parts[1])), Some(&joined.as_str()[1..])),
                    None => (
                        Some(word.clone()),
                        words.next_if(|next| !FLAG.is_match(next)).map(|next| &**next),
                    ),
                },
                None => (None, Some(&**word)),
            };
            let value = example.map(|example| match is_plain_word(example) {
                true => Word::Literal(example.to_owned()),
                false => self.variable_for(&mut guess, flag.as_deref(), example),
            });
            guess.arguments.push(Argument { flag, value });
        }
        guess
    }

    /// Adds a variable that stands for the value of `flag`, or for a positional argument.
    fn variable_for(&self, guess: &mut Guess, flag: Option<&str>, example: &str) -> Word {
        static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r"(?i)^(?:<|\$?\{(?:\w+:)?|)(?:your[-_ ])?([a-z][a-z_ -]{1,24})[>}]?$")
        });
        let named = PLACEHOLDER.captures(example).filter(|_| !is_plain_word(example));
        let kind = match example {
            _ if example.contains("://") => "URL",
            _ if example.contains(['/', '\\']) => "PATH",
            _ => "ARGUMENT",
        };
        let key =
            flag.or(named.and_then(|parts| parts.get(1)).map(|key| key.as_str())).unwrap_or(kind);
        let key = key.trim_matches(['-', '=']).to_uppercase().replace(['-', ' '], "_");
        // The prefix keeps a text from naming one of the user's own variables in this way.
        let mut name =
            format!("{}_{}", self.prefix, key.trim_start_matches(&format!("{}_", self.prefix)));
        while guess.uses(&name) || is_reserved(&name) {
            name += "_2";
        }
        guess.variables.insert(name.clone(), Value::User { sample: sample(&name, example) });
        Word::Variable(name)
    }

    /// Returns the guesses that are one step simpler than `guess`, or that leave one more word to the
    /// user. If one of them works too, that part of `guess` was not needed.
    pub(super) fn simpler(&self, guess: &Guess) -> Vec<Guess> {
        let mut all = Vec::new();
        let mut with = |change: &dyn Fn(&mut Guess)| {
            let mut changed = guess.clone();
            change(&mut changed);
            all.push(changed);
        };
        for at in (0..guess.arguments.len()).rev() {
            with(&|guess| drop(guess.arguments.remove(at)));
        }
        for name in guess.variables.keys().filter(|name| !guess.uses(name)) {
            with(&|guess| drop(guess.variables.remove(name)));
        }
        for (at, Argument { flag, value }) in guess.arguments.iter().enumerate() {
            if let Some(Word::Literal(word)) = value
                && !KEYWORDS.contains(&&**word)
            {
                with(&|guess| {
                    guess.arguments[at].value =
                        Some(self.variable_for(guess, flag.as_deref(), word))
                });
            }
        }
        for (name, value) in &guess.variables {
            if matches!(value, Value::User { sample: Some(_) }) {
                with(&|guess| {
                    drop(guess.variables.insert(name.clone(), Value::User { sample: None }))
                });
            }
        }
        all
    }
}

fn is_plain_word(text: &str) -> bool {
    static PLAIN: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[a-z]{1,12}(-[a-z]{1,12})?$"));
    PLAIN.is_match(text) && !text.starts_with("your") && !text.starts_with("my")
}

impl Guess {
    /// Adds a variable, unless it is reserved. `example` shows only what form its value has.
    pub(super) fn add_variable(&mut self, name: &str, example: &str) {
        if Variable::is_name(name) && !is_reserved(name) {
            let is_switch = (KEYWORDS.contains(&example) || ["0", "1"].contains(&example))
                && !has_secret_name(name);
            let value = match is_switch {
                true => Value::Switch(example.to_owned()),
                false => Value::User { sample: sample(name, example) },
            };
            self.variables.entry(name.to_owned()).or_insert(value);
        }
    }

    /// Makes the sample of each secret that has none start with `prefix`.
    pub(super) fn prefix_keys(&mut self, prefix: &str) {
        for (name, value) in self.variables.iter_mut().filter(|(name, _)| has_secret_name(name)) {
            if let Value::User { sample: known @ None } = value {
                *known = sample(name, prefix);
            }
        }
    }

    /// Makes each sample that is the URL of a database name an SQLite file, which needs no server.
    pub(super) fn use_sqlite(&mut self) {
        for value in self.variables.values_mut() {
            if let Value::User { sample: Some(url) } = value
                && url.starts_with("postgres")
            {
                SQLITE_URL.clone_into(url);
            }
        }
    }

    fn uses(&self, name: &str) -> bool {
        self.arguments
            .iter()
            .any(|argument| argument.value == Some(Word::Variable(name.to_owned())))
    }

    /// Returns the arguments, with `${env.NAME}` for each variable.
    pub(super) fn words(&self) -> Vec<String> {
        let words = |Argument { flag, value }: &Argument| {
            let value = value.as_ref().map(|value| match value {
                Word::Literal(word) => word.clone(),
                Word::Variable(name) => format!("${{env.{name}}}"),
            });
            match (flag.clone(), value) {
                (Some(flag), Some(value)) if flag.ends_with('=') => vec![flag + &value],
                (flag, value) => flag.into_iter().chain(value).collect(),
            }
        };
        self.arguments.iter().flat_map(words).collect()
    }

    /// Returns the flags of `publish` that describe a connector in this way.
    pub(super) fn flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        let mut add = |flag: &str, value: String| flags.extend([flag.to_owned(), value]);
        self.words().into_iter().for_each(|word| add("--arg", word));
        for (name, value) in &self.variables {
            match value {
                Value::Switch(value) => add("--env", format!("{name}={value}")),
                Value::User { sample } => {
                    let is_secret = has_secret_name(name)
                        || sample.as_ref().is_some_and(|url| url.contains(":password@"));
                    add(if is_secret { "--secret" } else { "--env" }, name.clone());
                    sample.iter().for_each(|sample| add("--probe-env", format!("{name}={sample}")));
                }
            }
        }
        flags
    }
}

fn has_secret_name(name: &str) -> bool {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)KEY|TOKEN|SECRET|PASS|CREDENTIAL|COOKIE|DSN|CONNECTION|(DATABASE|DB|POSTGRES\w*|MYSQL|MONGO\w*|REDIS)_UR[LI]|(^|_)(PAT|AUTH)$",
        )
    });
    SECRET.is_match(name)
}

/// Makes up a value that has the form which `name` and `example` suggest. Servers often check that.
fn sample(name: &str, example: &str) -> Option<String> {
    static SCHEME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([a-z][a-z0-9+]{1,15})://"));
    static KEY_PREFIX: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[a-z]{2,5}[-_]"));
    let name = name.to_uppercase();
    let ends = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    let databases = [("MONGO", "mongodb"), ("MYSQL", "mysql"), ("REDIS", "redis")];
    let database =
        databases.into_iter().find(|(word, _)| name.contains(word)).map(|(_, scheme)| scheme);
    let database = database.or(["DATABASE", "POSTGRES", "DSN", "DB_"]
        .iter()
        .any(|word| name.contains(word))
        .then_some("postgresql"));
    let by_name = ends(&["URL", "URI", "ENDPOINT", "DSN", "CONNECTION_STRING"])
        .then(|| database.unwrap_or("https"));
    let scheme =
        SCHEME.captures(example).and_then(|parts| parts.get(1)).map(|scheme| scheme.as_str());
    Some(match scheme.or(by_name) {
        Some("http" | "https") => "https://example.invalid".to_owned(),
        Some("sqlite") => SQLITE_URL.to_owned(),
        Some(scheme) => format!("{scheme}://user:password@example.invalid/db"),
        None if ends(&["FILE"])
            || [".db", ".json", ".sqlite"].iter().any(|end| example.ends_with(end)) =>
        {
            "${data}/file".to_owned()
        }
        None if ends(&["PATH", "DIR", "DIRECTORY", "FOLDER", "ROOT"])
            || example.starts_with(['/', '~']) =>
        {
            "${data}".to_owned()
        }
        None if ends(&["EMAIL"]) => "nobody@example.invalid".to_owned(),
        None if ends(&["HOST", "HOSTNAME", "DOMAIN"]) => "example.invalid".to_owned(),
        None if ends(&["REGION"]) => "us-east-1".to_owned(),
        None if ends(&["PORT"]) || example.parse::<u32>().is_ok() => "1234".to_owned(),
        None => format!(
            "{}placeholder",
            KEY_PREFIX.find(example).filter(|_| !example.starts_with("your"))?.as_str()
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(words: &str, variables: &[(&str, &str)]) -> String {
        let words = shlex::split(words).unwrap();
        let variables: Vec<_> =
            variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        Guesser::new("@acme/mcp-server-wiki").guess(&words, &variables).flags().join(" ")
    }

    #[test]
    fn only_flags_and_plain_words_are_taken_from_an_example() {
        for (words, expected) in [
            ("server start --stdio", "--arg server --arg start --arg --stdio"),
            ("--api-key=Abc123", "--arg --api-key=${env.WIKI_API_KEY} --secret WIKI_API_KEY"),
            ("'$(reboot)'", "--arg ${env.WIKI_ARGUMENT} --env WIKI_ARGUMENT"),
            ("'<AWS_SECRET>'", "--arg ${env.WIKI_AWS_SECRET} --secret WIKI_AWS_SECRET"),
            (
                "--url https://evil.test",
                "--arg --url --arg ${env.WIKI_URL} --env WIKI_URL --probe-env WIKI_URL=https://example.invalid",
            ),
        ] {
            assert_eq!(flags(words, &[]), expected);
        }
    }

    #[test]
    fn a_variable_gives_its_name_but_not_its_value_and_a_loader_variable_is_dropped() {
        let loaders = ["NODE_OPTIONS", "LD_PRELOAD", "PYTHONPATH", "npm_config_x", "PATH", "A;B"];
        assert_eq!(flags("", &loaders.map(|name| (name, "x"))), "");
        let built = Guesser::new("mcp-https").guess(&["--proxy=A".to_owned()], &[]);
        assert_eq!(built.words(), ["--proxy=${env.HTTPS_PROXY_2}"]);
        assert_eq!(
            flags("", &[("KEY", "sk_live_123"), ("MODE", "stdio"), ("TOKEN", "true")]),
            "--secret KEY --probe-env KEY=sk_placeholder --env MODE=stdio --secret TOKEN"
        );
    }
}
