//! Starts one packed server with guess after guess, until it lists its tools.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::Instant;

use super::complaints;
use super::examples::{self, Example};
use super::guess::{Guess, Guesser, Value};
use crate::config::program_output::plain_lines;
use crate::publish::error::Result;
use crate::publish::probe::{Observed, Probe};

/// How many examples of each kind are tried.
const MAX_EXAMPLES: usize = 6;
/// How many times a guess is extended with the variables that the server then asks for.
const MAX_ROUNDS: usize = 6;
/// The ways in which servers are usually told to speak on stdin and stdout.
const STDIO: [&[&str]; 5] =
    [&["stdio"], &["--stdio"], &["--transport", "stdio"], &["serve"], &["mcp"]];

/// What a search found out.
#[derive(Default)]
pub(super) struct Found {
    /// The simplest guess with which the server lists tools.
    pub working: Option<Guess>,
    /// Failing that, the simplest guess with which it asks for hosts, and those hosts.
    pub needs_network: Option<(Guess, Vec<String>)>,
    pub listens: bool,
    /// The output of every start.
    pub output: Vec<String>,
}

pub(super) struct Search<'a> {
    probe: Probe<'a>,
    scratch: PathBuf,
    package: String,
    guesser: Guesser,
    /// No new guess is tried after this, though one that works is still simplified.
    deadline: Instant,
    /// How long one start may take.
    limit: Duration,
    tried: Vec<Guess>,
    found: Found,
}

impl<'a> Search<'a> {
    pub(super) fn new(probe: Probe<'a>, scratch: &Path, package: &str, deadline: Instant) -> Self {
        let (limit, guesser) = (probe.config.settings.probe_timeout / 2, Guesser::new(package));
        let (scratch, package) = (scratch.to_owned(), package.to_owned());
        Self {
            probe,
            scratch,
            package,
            guesser,
            deadline,
            limit,
            tried: Vec::new(),
            found: Found::default(),
        }
    }

    pub(super) async fn run(mut self) -> Result<Found> {
        let (plain, lines) = self.attempt(&Guess::default()).await?;
        let mut working = (plain.tools > Some(0)).then(Guess::default);
        let readme = examples::readme(&plain.root);
        let described = examples::in_descriptions(&plain.root, &self.probe.config.settings.limits);
        let examples: Vec<_> =
            described.into_iter().chain(examples::in_readme(&readme, &self.package)).collect();
        for seed in self.seeds(&lines, &examples, &readme) {
            if working.is_none() {
                working = self.extend(seed, &examples).await?;
            }
        }
        if let Some(guess) = working {
            self.found.working = Some(self.simplify(guess, |start| start.tools > Some(0)).await?);
        } else if let Some((guess, hosts)) = self.found.needs_network.take() {
            let guess = self.simplify(guess, |start| start.hosts == hosts).await?;
            self.found.needs_network = Some((guess, hosts));
        }
        Ok(self.found)
    }

    /// Returns the guesses to start from, with the likeliest first.
    fn seeds(&self, lines: &[String], examples: &[Example], readme: &str) -> Vec<Guess> {
        let asked = complaints::variables(lines);
        let mut seeds = vec![with_variables(Guess::default(), &asked, examples)];
        let mut from_examples = Vec::new();
        for Example { words, variables } in examples {
            let guess = self.guesser.guess(words, variables);
            if guess != Guess::default() && !from_examples.contains(&guess) {
                from_examples.push(guess);
            }
        }
        let mut from_examples = from_examples.into_iter().take(MAX_EXAMPLES);
        seeds.extend(from_examples.by_ref().take(2));
        // A server may offer a choice of variables, and refuse to have them all.
        let singly = asked.iter().take(3).map(std::slice::from_ref);
        seeds.extend(singly.map(|name| with_variables(Guess::default(), name, examples)));

        let is_mentioned = |words: &&&[&str]| {
            let word = if words[0] == "--stdio" { "stdio" } else { words[0] };
            lines.iter().any(|line| line.contains(word))
                || readme.contains(&format!(" {}", words.join(" ")))
        };
        let stdio = STDIO
            .iter()
            .filter(is_mentioned)
            .map(|words| words.iter().map(|word| word.to_string()).collect());
        let arguments = stdio.chain(complaints::arguments(lines));
        seeds.extend(arguments.map(|words: Vec<String>| self.guesser.guess(&words, &[])));
        seeds.extend(from_examples);
        seeds
    }

    /// Tries `guess`, and again with each set of variables that the server asks for. Returns the
    /// guess that worked, if one did.
    async fn extend(&mut self, mut guess: Guess, examples: &[Example]) -> Result<Option<Guess>> {
        for _ in 0..MAX_ROUNDS {
            if self.tried.contains(&guess) || Instant::now() > self.deadline {
                break;
            }
            let (start, lines) = self.attempt(&guess).await?;
            if start.tools > Some(0) {
                return Ok(Some(guess));
            }
            guess = with_variables(guess, &complaints::variables(&lines), examples);
            complaints::key_prefix(&lines).into_iter().for_each(|prefix| guess.prefix_keys(prefix));
            if self.found.output.iter().any(|line| line.contains("sqlite://")) {
                guess.use_sqlite();
            }
        }
        Ok(None)
    }

    /// Removes from `guess` every part without which the server's start is still `good_enough`.
    async fn simplify(
        &mut self,
        mut guess: Guess,
        good_enough: impl Fn(&Observed) -> bool,
    ) -> Result<Guess> {
        // This many simpler guesses have failed. They come in a fixed order, so they are skipped.
        let mut needed = 0;
        while let Some(simpler) = self.guesser.simpler(&guess).into_iter().nth(needed) {
            match good_enough(&self.attempt(&simpler).await?.0) {
                true => guess = simpler,
                false => needed += 1,
            }
        }
        Ok(guess)
    }

    async fn attempt(&mut self, guess: &Guess) -> Result<(Observed, Vec<String>)> {
        let mut options = self.probe.options.clone();
        options.args.splice(..0, guess.words().into_iter().map(Into::into));
        for (name, value) in &guess.variables {
            let value = match value {
                Value::Switch(value) | Value::User { sample: Some(value) } => value,
                Value::User { sample: None } => "one-placeholder",
            };
            options.variables.entry(name.clone()).or_insert(value.into());
        }
        let start =
            Probe { options: &options, ..self.probe }.observe(&self.scratch, self.limit).await?;
        let lines = plain_lines(&start.output);
        self.tried.push(guess.clone());
        self.found.listens |= start.listens;
        self.found.output.extend(lines.iter().cloned());
        // A guess that reaches more hosts has got further. The first may be only for telemetry.
        let known = self.found.needs_network.as_ref().map_or(0, |(_, hosts)| hosts.len());
        if start.tools.is_none() && start.hosts.len() > known {
            self.found.needs_network = Some((guess.clone(), start.hosts.clone()));
        }
        Ok((start, lines))
    }
}

/// Adds the variables `names` to `guess`, each in the form that an example shows for it.
fn with_variables(mut guess: Guess, names: &[String], examples: &[Example]) -> Guess {
    for name in names.iter().take(MAX_EXAMPLES) {
        let mut shown = examples.iter().flat_map(|example| &example.variables);
        guess.add_variable(
            name,
            shown.find(|(known, _)| known == name).map_or("", |(_, value)| value),
        );
    }
    guess
}
