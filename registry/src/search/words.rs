//! An inverted index, which says in which passages a word occurs, and finds the words that a
//! query's word may stand for.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use super::synonyms;
use super::text::{Word, is_stop_word, stem, words};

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

/// All the words that have one stem.
struct Term {
    /// One of those words, to compare typos with.
    spelling: Box<str>,
    postings: Vec<Posting>,
}

/// A term that a query's word stands for.
pub(super) struct Alternative<'a> {
    term: &'a Term,
    pub weight: f32,
    only_in_names: bool,
}

impl Alternative<'_> {
    pub(super) fn postings(&self) -> impl Iterator<Item = &Posting> {
        self.term.postings.iter().filter(|posting| posting.is_in_name || !self.only_in_names)
    }
}

#[derive(Default)]
pub(super) struct WordIndex {
    /// Keyed by stem.
    terms: BTreeMap<Box<str>, Term>,
}

impl WordIndex {
    /// Adds a passage whose number is higher than all before it. Returns its length in words.
    pub(super) fn add(&mut self, passage: u32, [name, text]: [&str; 2]) -> f32 {
        let mut length = 0.0;
        for (field, is_in_name, count) in [(name, true, NAME_WEIGHT), (text, false, 1)] {
            let all = words(field).into_iter().flat_map(|w| w.parts.into_iter().chain([w.whole]));
            // A name may be all stop words, and must still be found.
            for word in all.filter(|word| is_in_name || !is_stop_word(word)) {
                length += f32::from(count);
                let entry = self.terms.entry(stem(&word).into());
                let Term { postings, .. } =
                    entry.or_insert_with(|| Term { spelling: word.into(), postings: Vec::new() });
                match postings.last_mut().filter(|last| last.passage == passage) {
                    Some(last) => last.count = last.count.saturating_add(count),
                    None => postings.push(Posting { passage, count, is_in_name }),
                }
            }
        }
        length
    }

    /// Gives each passage its new number, and forgets those that have none.
    pub(super) fn renumber(&mut self, numbers: &[Option<u32>]) {
        self.terms.retain(|_, Term { postings, .. }| {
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
        let occurs = |term: &Term| term.postings.iter().any(|posting| is_visible(posting.passage));
        let find = |stem: &str| self.terms.get(stem).filter(|term| occurs(term));
        let wanted = significant_words(query, |word| find(&stem(word)).is_some());
        let mut corrections = 0..MAX_CORRECTIONS;
        let interpret = |word: &String| {
            let stem = stem(word);
            let anywhere = |term, weight| Alternative { term, weight, only_in_names: false };
            let mut found = Vec::from_iter(find(&stem).map(|term| anywhere(term, 1.0)));
            if is_stop_word(word) {
                return found;
            }
            found.extend(synonyms::of(&stem).filter_map(find).map(|t| anywhere(t, INEXACT_WEIGHT)));
            // A short prefix would match too many unrelated words of a sentence.
            let only_in_names = wanted.len() > 1 && !found.is_empty();
            let longer = self.starting_with(&stem).filter(|term| occurs(term));
            found.extend(longer.take(MAX_EXPANSIONS).map(|term| Alternative {
                term,
                weight: INEXACT_WEIGHT * word.len() as f32
                    / term.spelling.len().max(word.len()) as f32,
                only_in_names,
            }));
            if found.is_empty() && allowed_typos(word) > 0 && corrections.next().is_some() {
                let similar = self.similar_to(word, &stem).filter(|term| occurs(term));
                found.extend(similar.take(MAX_EXPANSIONS).map(|t| anywhere(t, INEXACT_WEIGHT)));
            }
            found
        };
        wanted.iter().map(interpret).collect()
    }

    fn starting_with<'a>(&'a self, prefix: &str) -> impl Iterator<Item = &'a Term> {
        let later = self.terms.range::<str, _>((Bound::Excluded(prefix), Bound::Unbounded));
        let is_long_enough = prefix.len() >= 3;
        later.take_while(move |(stem, _)| is_long_enough && stem.starts_with(prefix)).map(|t| t.1)
    }

    fn similar_to<'a>(&'a self, word: &str, stem: &str) -> impl Iterator<Item = &'a Term> {
        let similar = self.terms.iter().filter(move |(other, term)| {
            is_typo_of(word, &term.spelling) || is_typo_of(stem, other)
        });
        similar.map(|(_, term)| term)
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

fn is_typo_of(typed: &str, meant: &str) -> bool {
    // These two tests are much cheaper than the distance, and rule out most of the vocabulary.
    let shares_an_end = typed.bytes().next() == meant.bytes().next()
        || typed.bytes().next_back() == meant.bytes().next_back();
    shares_an_end
        && typed.len().abs_diff(meant.len()) <= 2
        && strsim::osa_distance(typed, meant) <= allowed_typos(typed)
}
