//! The index of connectors. Each has one passage of its own, and one for each tool.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::Instant;

use mcpdepot_manifests::{Namespace, Repository};

use super::words::WordIndex;
use super::{Document, Traits, Vectors};

pub(super) struct Entry {
    pub(super) repository: Repository,
    /// An index into [`Index::namespaces`].
    namespace: usize,
    pub(super) traits: Traits,
    pub(super) passages: Range<usize>,
    /// The number of words in its own passage, and in all its tools' passages.
    pub(super) lengths: [f32; 2],
    pub(super) vectors: Option<Vectors>,
    added_at: Instant,
}

#[derive(Clone, Copy)]
pub(super) struct Passage {
    pub(super) entry: u32,
    pub(super) length: f32,
    pub(super) is_tool: bool,
    pub(super) is_deprecated: bool,
}

/// Entries and passages are only appended. Those of a connector that has changed stay, unused,
/// until there are enough of them to be worth removing.
#[derive(Default)]
pub(crate) struct Index {
    /// Each connector's current entry.
    current: BTreeMap<Repository, usize>,
    pub(super) entries: Vec<Entry>,
    pub(super) passages: Vec<Passage>,
    unused_passages: usize,
    namespaces: HashMap<Namespace, usize>,
    pub(super) words: WordIndex,
}

impl Index {
    pub(crate) fn set(
        &mut self,
        repository: Repository,
        document: &Document,
        traits: Traits,
        vectors: Option<Vectors>,
    ) {
        self.remove(&repository);
        let (entry, first, mut lengths) = (self.entries.len(), self.passages.len(), [0.0; 2]);
        let mut passages = Vec::from_iter(document.passages(repository.name()));
        let path = repository.as_str().strip_suffix(repository.name()).unwrap_or_default();
        let about = format!("{path} {}", document.about);
        passages[0][1] = &about;
        for (at, length) in self.words.add(first as u32, &passages).into_iter().enumerate() {
            let tool = at.checked_sub(1).map(|at| &document.tools[at]);
            lengths[usize::from(tool.is_some())] += length;
            self.passages.push(Passage {
                entry: entry as u32,
                length,
                is_tool: tool.is_some(),
                is_deprecated: tool.is_some_and(|tool| tool.is_deprecated),
            });
        }
        let unseen = self.namespaces.len();
        let namespace = *self.namespaces.entry(repository.namespace()).or_insert(unseen);
        self.current.insert(repository.clone(), entry);
        let passages = first..self.passages.len();
        self.entries.push(Entry {
            repository,
            namespace,
            traits,
            passages,
            lengths,
            vectors,
            added_at: Instant::now(),
        });
    }

    pub(crate) fn remove(&mut self, repository: &Repository) {
        if let Some(entry) = self.current.remove(repository) {
            self.entries[entry].vectors = None;
            self.unused_passages += self.entries[entry].passages.len();
        }
        if self.unused_passages > self.passages.len() / 4 {
            self.compact();
        }
    }

    /// The current entries in these namespaces, in the order of their names.
    pub(super) fn entries_in(&self, namespaces: &[Namespace]) -> impl Iterator<Item = usize> {
        let mut is_wanted = vec![false; self.namespaces.len()];
        for number in namespaces.iter().filter_map(|name| self.namespaces.get(name)) {
            is_wanted[*number] = true;
        }
        self.current.values().copied().filter(move |at| is_wanted[self.entries[*at].namespace])
    }

    /// For each connector in these namespaces that has no vectors, the time when it was added.
    pub(crate) fn without_vectors(&self, namespaces: &[Namespace]) -> Vec<Instant> {
        let entries = self.entries_in(namespaces).map(|at| &self.entries[at]);
        entries.filter(|entry| entry.vectors.is_none()).map(|entry| entry.added_at).collect()
    }

    fn compact(&mut self) {
        let (entries, passages) =
            (std::mem::take(&mut self.entries), std::mem::take(&mut self.passages));
        let mut numbers = vec![None; passages.len()];
        for (old, mut entry) in entries.into_iter().enumerate() {
            let Some(at) = self.current.get_mut(&entry.repository).filter(|at| **at == old) else {
                continue;
            };
            *at = self.entries.len();
            let first = self.passages.len();
            for old in entry.passages {
                numbers[old] = Some(self.passages.len() as u32);
                self.passages.push(Passage { entry: *at as u32, ..passages[old] });
            }
            entry.passages = first..self.passages.len();
            self.entries.push(entry);
        }
        self.words.renumber(&numbers);
        self.unused_passages = 0;
    }
}
