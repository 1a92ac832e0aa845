//! Grouping incoming bytes into batches that can be written to disk efficiently.

use std::collections::VecDeque;

use bytes::{Buf, Bytes, BytesMut};
use futures_util::{Stream, StreamExt};

use crate::error::Result;

/// The size of a full batch. Direct I/O needs alignment, so a full batch starts at a multiple of
/// this size in the file. All but the first also start on a page boundary in memory.
pub(super) const BATCH: usize = 1 << 20;
const PAGE: usize = 4096;

pub(crate) struct Batches<S> {
    source: S,
    /// Where in the file the next batch goes.
    offset: u64,
    is_eager: bool,
    left_over: Bytes,
    ending: Option<Result<()>>,
    /// The full batches that have been returned, oldest first. Their memory is used again, because
    /// a new megabyte costs more in page faults than it does to fill.
    lent: VecDeque<Bytes>,
}

impl<S: Stream<Item = Result<Bytes>> + Unpin> Batches<S> {
    /// If `is_eager` is set, each piece is returned as soon as it arrives, without waiting for a
    /// full batch.
    pub(crate) fn new(source: S, offset: u64, is_eager: bool) -> Self {
        Self {
            source,
            offset,
            is_eager,
            left_over: Bytes::new(),
            ending: None,
            lent: VecDeque::new(),
        }
    }

    /// Whether the batches that have been returned are all that there will be.
    pub(crate) fn has_ended(&self) -> bool {
        self.ending.is_some()
    }

    /// Returns an empty buffer for a full batch, which starts on a page boundary.
    fn aligned_buffer(&mut self) -> BytesMut {
        let returned = self.lent.pop_front_if(|oldest| oldest.is_unique());
        if let Some(Ok(mut buffer)) = returned.map(Bytes::try_into_mut) {
            buffer.clear();
            return buffer;
        }
        let mut buffer = BytesMut::with_capacity(PAGE + BATCH);
        buffer.resize(buffer.as_ptr().align_offset(PAGE), 0);
        buffer.advance(buffer.len());
        buffer
    }

    /// Returns the next batch. Returns `None` once the source has ended or failed, and everything
    /// received before that has been returned.
    pub(crate) async fn next(&mut self) -> Option<Bytes> {
        let remaining = BATCH - (self.offset % BATCH as u64) as usize;
        let is_aligned = remaining == BATCH && self.offset > 0;
        let mut batch = if is_aligned { self.aligned_buffer() } else { BytesMut::new() };
        while batch.len() < remaining && self.ending.is_none() {
            if !self.left_over.is_empty() {
                let fits = self.left_over.len().min(remaining - batch.len());
                batch.extend_from_slice(&self.left_over.split_to(fits));
            } else if self.is_eager && !batch.is_empty() {
                break;
            } else {
                match self.source.next().await.transpose() {
                    Ok(Some(bytes)) => self.left_over = bytes,
                    ending => self.ending = Some(ending.map(drop)),
                }
            }
        }
        self.offset += batch.len() as u64;
        let batch = batch.freeze();
        self.lent.extend(is_aligned.then(|| batch.clone()));
        (!batch.is_empty()).then_some(batch)
    }

    /// Reads and discards the rest of the source, and returns its error if it failed.
    pub(crate) async fn end(mut self) -> Result<()> {
        while self.next().await.is_some() {}
        self.ending.unwrap_or(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::stream;

    use super::*;
    use crate::error::Error;

    #[tokio::test]
    async fn a_batch_that_has_been_dropped_lends_its_memory_to_a_later_one() {
        let pieces = (0..4).map(|number| Ok(Bytes::from(vec![number; BATCH])));
        let (mut batches, mut seen) = (Batches::new(stream::iter(pieces), 0, false), Vec::new());
        while let Some(batch) = batches.next().await {
            assert!(batch == vec![seen.len() as u8; BATCH]);
            seen.push(batch.as_ptr().addr());
        }
        assert!(seen[1].is_multiple_of(PAGE) && seen[1..] == [seen[1]; 3]);
    }

    #[tokio::test]
    async fn full_batches_are_aligned_and_what_came_before_a_failure_is_not_lost() {
        let all = Bytes::from_iter((0..3 * BATCH).map(|at| (at % 251) as u8));
        let pieces = all.chunks(70_001).map(|piece| Ok(all.slice_ref(piece)));
        let mut batches =
            Batches::new(stream::iter(pieces.chain([Err(Error::BodyBroken)])), 10, false);
        let mut given = Vec::new();
        while let Some(batch) = batches.next().await {
            given.push(batch);
        }
        assert_eq!(Vec::from_iter(given.iter().map(Bytes::len)), [BATCH - 10, BATCH, BATCH, 10]);
        assert!(given[1..3].iter().all(|batch| batch.as_ptr().addr().is_multiple_of(PAGE)));
        assert!(given.concat() == all && matches!(batches.end().await, Err(Error::BodyBroken)));
    }
}
