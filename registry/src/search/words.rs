//! An inverted index, which says in which passages a word occurs, and finds the words that a
//! query's word may stand for.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Bound;

use super::synonyms;
use super::text::{Word, is_stop_word, stem, words};

/// The most different terms in one connector. A term takes far more memory than its text.
const MAX_TERMS: usize = 4000;
const MAX_QUERY_WORDS: usize = 64;
/// The most words that one of a query's words stands for as a prefix, or as a typo.
const MAX_EXPANSIONS: usize = 50;
/// The most words of a query that are corrected. Each correction reads the whole vocabulary.
const MAX_CORRECTIONS: usize = 4;
/// How much a match counts if it is not the word itself.
const INEXACT_WEIGHT: f32 = 0.4;
/// How many words of text one word in a name counts as.
const NAME_WEIGHT: u8 = 3;

/// A word's occurrences in one passage.
#[derive(Clone, Copy)]
pub(super) struct Posting {
    pub passage: u32,
    /// How often it occurs, with [`NAME_WEIGHT`] for each time in the name.
    pub count: u8,
    is_in_name: bool,
}

/// A term that a query's word stands for.
pub(super) struct Alternative<'a> {
    postings: &'a [Posting],
    pub weight: f32,
    only_in_names: bool,
}

impl Alternative<'_> {
    pub(super) fn postings(&self) -> impl Iterator<Item = &Posting> {
        self.postings.iter().filter(|posting| posting.is_in_name || !self.only_in_names)
    }
}

#[derive(Default)]
pub(super) struct WordIndex {
    /// A term is a word's stem.
    terms: BTreeMap<Box<str>, Vec<Posting>>,
}

impl WordIndex {
    /// Adds a connector's passages, numbered from `first`. Returns the length of each in words.
    pub(super) fn add(&mut self, first: u32, passages: &[[&str; 2]]) -> Vec<f32> {
        let (mut lengths, mut seen) = (vec![0.0; passages.len()], HashSet::new());
        // All names go first, so that long descriptions cannot use up the terms that they need.
        for (field, is_in_name, count) in [(0, true, NAME_WEIGHT), (1, false, 1)] {
            for ((passage, fields), length) in (first..).zip(passages).zip(&mut lengths) {
                let all = words(fields[field])
                    .into_iter()
                    .flat_map(|w| w.parts.into_iter().chain([w.whole]));
                // A name may be all stop words, and must still be found.
                for word in all.filter(|word| is_in_name || !is_stop_word(word)) {
                    *length += f32::from(count);
                    let term = stem(&word);
                    if seen.contains(&term) || (seen.len() < MAX_TERMS && seen.insert(term.clone()))
                    {
                        self.count(term, Posting { passage, count, is_in_name });
                    }
                }
            }
        }
        lengths
    }

    fn count(&mut self, term: String, new: Posting) {
        let postings = self.terms.entry(term.into()).or_default();
        match postings.binary_search_by_key(&new.passage, |posting| posting.passage) {
            Ok(at) => postings[at].count = postings[at].count.saturating_add(new.count),
            Err(at) => postings.insert(at, new),
        }
    }

    /// Gives each passage its new number, and forgets those that have none.
    pub(super) fn renumber(&mut self, numbers: &[Option<u32>]) {
        self.terms.retain(|_, postings| {
            postings.retain_mut(|posting| {
                numbers[posting.passage as usize].map(|new| posting.passage = new).is_some()
            });
            postings.shrink_to_fit();
            !postings.is_empty()
        });
    }

    /// For each word of `query`, returns the terms that it stands for. Only passages that are
    /// `is_visible` decide whether a word is known, so the results reveal nothing about the others.
    pub(super) fn interpret(
        &self,
        query: &str,
        is_visible: impl Fn(u32) -> bool,
    ) -> Vec<Vec<Alternative<'_>>> {
        let occurs = |postings: &[Posting]| postings.iter().any(|it| is_visible(it.passage));
        let find = |term: &str| self.terms.get(term).map(Vec::as_slice).filter(|it| occurs(it));
        let wanted = significant_words(query, |word| find(&stem(word)).is_some());
        let mut corrections = 0..MAX_CORRECTIONS;
        let interpret = |word: &String| {
            let stem = stem(word);
            let anywhere =
                |postings, weight| Alternative { postings, weight, only_in_names: false };
            let mut found = Vec::from_iter(find(&stem).map(|it| anywhere(it, 1.0)));
            if is_stop_word(word) {
                return found;
            }
            found.extend(
                synonyms::of(&stem).filter_map(find).map(|it| anywhere(it, INEXACT_WEIGHT)),
            );
            // A prefix would match too many unrelated words of a sentence.
            let only_in_names = wanted.len() > 1 && !found.is_empty();
            let later = self.terms.range::<str, _>((Bound::Excluded(&*stem), Bound::Unbounded));
            let longer = later.take_while(|(term, _)| stem.len() >= 3 && term.starts_with(&stem));
            for (term, postings) in longer.filter(|(_, it)| occurs(it)).take(MAX_EXPANSIONS) {
                let weight = INEXACT_WEIGHT * stem.len() as f32 / term.len() as f32;
                found.push(Alternative { postings, weight, only_in_names });
            }
            if found.is_empty() && allowed_typos(word) > 0 && corrections.next().is_some() {
                let similar = self.terms.iter().filter(|(term, _)| may_mean([word, &stem], term));
                let similar = similar.filter(|(_, it)| occurs(it)).take(MAX_EXPANSIONS);
                found.extend(similar.map(|(_, it)| anywhere(it, INEXACT_WEIGHT)));
            }
            found
        };
        wanted.iter().map(interpret).collect()
    }
}

/// The words of a query that are searched for, each once. Stop words count only if there are no
/// others.
fn significant_words(query: &str, is_known: impl Fn(&str) -> bool) -> Vec<String> {
    let (mut all, mut seen) = (Vec::new(), BTreeSet::new());
    for Word { whole, parts, is_capitalized } in words(query) {
        // `GitHub` is one name, but `createIssue` should also find `create_issue`.
        if !is_capitalized || !is_known(&whole) {
            all.extend(parts);
        }
        all.push(whole);
    }
    let has_others = !all.iter().all(|word| is_stop_word(word));
    all.retain(|word| !(has_others && is_stop_word(word)) && seen.insert(stem(word)));
    all.truncate(MAX_QUERY_WORDS);
    all
}

/// How many letters may be wrong, missing, extra or swapped. A word with a digit has to be exact.
fn allowed_typos(word: &str) -> usize {
    match word.chars().count() {
        _ if word.contains(char::is_numeric) => 0,
        0..5 => 0,
        5..9 => 1,
        _ => 2,
    }
}

/// Whether a mistyped word may be one whose stem is `term`.
fn may_mean([word, stem]: [&str; 2], term: &str) -> bool {
    // A typo in the ending, as in "navigaton", keeps that ending from being removed.
    let has_other_ending =
        term.len() >= 5 && word.strip_prefix(term).is_some_and(|it| it.len() <= 6);
    has_other_ending || is_typo_of(word, term) || is_typo_of(stem, term)
}

fn is_typo_of(typed: &str, meant: &str) -> bool {
    // These two tests are much cheaper than the distance, and rule out most of the vocabulary.
    let shares_an_end = typed.bytes().next() == meant.bytes().next()
        || typed.bytes().next_back() == meant.bytes().next_back();
    shares_an_end
        && typed.len().abs_diff(meant.len()) <= 2
        && strsim::osa_distance(typed, meant) <= allowed_typos(typed)
}
