//! Ranking the index's connectors for a query.
//!
//! A connector's score for words is BM25, half over all its text as one document, and half over its
//! own passage and its best tool. The first half suits a task that needs several tools. The second
//! rewards words that occur together.
//!
//! With an embedding model, its score for meaning has the same two halves: the query's similarity
//! to the whole connector, and to its nearest passage. The score for words is added to that.

use mcpdepot_manifests::{Namespace, Repository};

use super::index::{Entry, Index, Passage};
use super::{Traits, Vector, Vectors};

/// BM25's `k1` for a passage, and for a whole connector, in which words are repeated more.
const PASSAGE_SATURATION: f32 = 1.2;
const CONNECTOR_SATURATION: f32 = 2.0;
/// BM25's `b`.
const LENGTH_PENALTY: f32 = 0.75;
/// How much similarity one point of BM25 is worth.
const WEIGHT_OF_WORDS: f32 = 0.02;
/// The similarity from which something matches although it has none of the query's words.
const MIN_SIMILARITY: f32 = 0.22;
const MAX_MATCHING_TOOLS: usize = 3;
/// A tool is shown only if its score is at least this share of the best tool's.
const MIN_SHARE_OF_BEST_TOOL: f32 = 0.6;

pub(crate) struct Query<'a> {
    /// If this is blank, every connector matches, in the order of their names.
    pub text: &'a str,
    /// The text's vector, if there is a model.
    pub meaning: Option<&'a Vector>,
    pub namespaces: &'a [Namespace],
    pub filter: &'a dyn Fn(Traits) -> bool,
}

/// The connectors that match a query.
pub(crate) struct Ranking<'a> {
    index: &'a Index,
    /// Entries, the best first.
    order: Vec<usize>,
    /// Each passage's score for words.
    passage_scores: Vec<f32>,
    meaning: Option<&'a Vector>,
}

impl Index {
    pub(crate) fn rank<'a>(&'a self, query: &Query<'a>) -> Ranking<'a> {
        let passes = |at: &usize| (query.filter)(self.entries[*at].traits);
        let mut order = Vec::from_iter(self.entries_in(query.namespaces).filter(passes));
        let (text, meaning) = (query.text.trim(), query.meaning);
        if text.is_empty() {
            return Ranking { index: self, order, passage_scores: Vec::new(), meaning };
        }
        let (mut scores, passage_scores) = self.score_words(text, &order);
        order.retain(|at| {
            let vectors = meaning.zip(self.entries[*at].vectors.as_ref());
            scores[*at] = combined(scores[*at], vectors.map(similarity_to_connector), meaning);
            scores[*at] > 0.0
        });
        // The sort is stable, so connectors with the same score stay in the order of their names.
        order.sort_by_cached_key(|at| {
            let Entry { repository, traits, .. } = &self.entries[*at];
            let is_named = repository.name().eq_ignore_ascii_case(text);
            // Positive floats have the same order as their bits.
            (traits.is_withdrawn, !is_named, std::cmp::Reverse(scores[*at].to_bits()))
        });
        Ranking { index: self, order, passage_scores, meaning }
    }

    /// Returns the score of each entry, and of each passage. All statistics are taken from the
    /// `candidates` alone, so that connectors which the caller cannot see have no effect.
    fn score_words(&self, text: &str, candidates: &[usize]) -> (Vec<f32>, Vec<f32>) {
        let mut is_candidate = vec![false; self.entries.len()];
        let (mut total_lengths, mut passage_count) = ([0.0; 2], 0);
        for at in candidates {
            let Entry { lengths: [own, tools], passages, .. } = &self.entries[*at];
            is_candidate[*at] = true;
            total_lengths = [total_lengths[0] + own, total_lengths[1] + tools];
            passage_count += passages.len();
        }
        let usual_lengths = total_lengths.map(|total| total / candidates.len() as f32);
        let usual_passage = (total_lengths[0] + total_lengths[1]) / passage_count as f32;
        let is_visible = |at: u32| is_candidate[self.passages[at as usize].entry as usize];

        let (mut scores, mut passage_scores) =
            (vec![0.0; self.entries.len()], vec![0.0; self.passages.len()]);
        let (mut in_entries, mut in_passages) =
            (Counts::new(&scores), Counts::new(&passage_scores));
        for alternatives in self.words.interpret(text, is_visible) {
            for alternative in &alternatives {
                for posting in alternative.postings().filter(|it| is_visible(it.passage)) {
                    let at = posting.passage as usize;
                    let Passage { entry, length, is_tool, .. } = self.passages[at];
                    let (entry, field) = (entry as usize, usize::from(is_tool));
                    let count = alternative.weight * f32::from(posting.count);
                    let field_length = self.entries[entry].lengths[field];
                    in_entries.add(entry, count / dilution(field_length, usual_lengths[field]));
                    in_passages.add(at, count / dilution(length, usual_passage));
                }
            }
            let rarity = rarity(in_entries.nonzero.len(), candidates.len());
            in_entries.move_to(&mut scores, rarity, CONNECTOR_SATURATION);
            in_passages.move_to(&mut passage_scores, rarity, PASSAGE_SATURATION);
        }
        for (score, entry) in scores.iter_mut().zip(&self.entries).filter(|(s, _)| **s > 0.0) {
            let passages = &passage_scores[entry.passages.clone()];
            let best_tool = passages[1..].iter().copied().fold(0.0, f32::max);
            *score = (*score + passages[0] + best_tool) / 2.0;
        }
        (scores, passage_scores)
    }
}

fn similarity_to_connector((query, vectors): (&Vector, &Vectors)) -> f32 {
    let nearest = vectors.passages.iter().map(|it| query.similarity(it)).fold(-1.0, f32::max);
    (query.similarity(&vectors.overall) + nearest) / 2.0
}

/// The score of a connector or a tool, which is zero if it does not match. `similarity` is `None`
/// if the query has no `meaning`, or if the connector has not been embedded yet.
fn combined(for_words: f32, similarity: Option<f32>, meaning: Option<&Vector>) -> f32 {
    if for_words == 0.0 {
        return similarity.filter(|similarity| *similarity >= MIN_SIMILARITY).unwrap_or(0.0);
    }
    let assumed = meaning.map_or(0.0, |_| MIN_SIMILARITY);
    similarity.unwrap_or(assumed).max(0.0) + WEIGHT_OF_WORDS * for_words
}

/// By how much a word counts less in a text of this length.
fn dilution(length: f32, usual: f32) -> f32 {
    1.0 - LENGTH_PENALTY + LENGTH_PENALTY * length / usual
}

/// The inverse document frequency of a word that `count` of `total` connectors have.
fn rarity(count: usize, total: usize) -> f32 {
    (((total - count) as f32 + 0.5) / (count as f32 + 0.5)).ln_1p()
}

/// How often one word of a query occurs in each entry, or in each passage.
struct Counts {
    counts: Vec<f32>,
    nonzero: Vec<usize>,
}

impl Counts {
    fn new(scores: &[f32]) -> Self {
        Self { counts: vec![0.0; scores.len()], nonzero: Vec::new() }
    }

    fn add(&mut self, at: usize, count: f32) {
        if self.counts[at] == 0.0 {
            self.nonzero.push(at);
        }
        self.counts[at] += count;
    }

    /// Adds the word's BM25 scores to `scores`, and clears the counts for the next word.
    fn move_to(&mut self, scores: &mut [f32], rarity: f32, saturation: f32) {
        for at in self.nonzero.drain(..) {
            let count = std::mem::take(&mut self.counts[at]);
            scores[at] += rarity * count * (saturation + 1.0) / (count + saturation);
        }
    }
}

impl Ranking<'_> {
    pub(crate) fn repositories(&self) -> impl ExactSizeIterator<Item = &Repository> {
        self.order.iter().map(|at| &self.index.entries[*at].repository)
    }

    /// The tools of the result at `position` that match best, as indexes into [`Document::tools`].
    /// Deprecated tools come last.
    pub(crate) fn best_tools(&self, position: usize) -> Vec<usize> {
        let Entry { passages, vectors, .. } = &self.index.entries[self.order[position]];
        let tools = passages.start + 1..passages.end;
        let Some(scores) = self.passage_scores.get(tools.clone()) else { return Vec::new() };
        let score = |(tool, for_words): (usize, &f32)| {
            let vectors = self.meaning.zip(vectors.as_ref());
            let similarity = vectors.map(|(query, it)| query.similarity(&it.passages[tool + 1]));
            combined(*for_words, similarity, self.meaning)
        };
        let scores = Vec::from_iter(scores.iter().enumerate().map(score));
        let is_deprecated = |tool: usize| self.index.passages[tools.start + tool].is_deprecated;
        let mut best: Vec<_> = (0..scores.len()).filter(|tool| scores[*tool] > 0.0).collect();
        best.sort_by(|a, b| {
            is_deprecated(*a).cmp(&is_deprecated(*b)).then(scores[*b].total_cmp(&scores[*a]))
        });
        best.truncate(MAX_MATCHING_TOOLS);
        let least = best.first().map_or(0.0, |first| MIN_SHARE_OF_BEST_TOOL * scores[*first]);
        best.retain(|tool| scores[*tool] >= least);
        best
    }
}
