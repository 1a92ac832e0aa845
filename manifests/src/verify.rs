//! The one verifying reader. No bytes are trusted until they have passed through it.

use std::io;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, stream};

use crate::oci::Descriptor;
use crate::{Digest, Hasher};

/// Some bytes are not what their descriptor promised.
#[derive(Debug, thiserror::Error)]
pub enum VerifyError {
    /// There are too many.
    #[error("{digest} should be {expected} bytes long, but there is more")]
    #[allow(missing_docs)]
    TooLong { digest: Digest, expected: u64 },
    /// There are too few.
    #[error("{digest} should be {expected} bytes long, but its size is {actual}")]
    #[allow(missing_docs)]
    TooShort { digest: Digest, expected: u64, actual: u64 },
    /// They hash to something else.
    #[error("the content does not match its digest: expected {expected}, got {actual}")]
    #[allow(missing_docs)]
    Digest { expected: Digest, actual: Digest },
}

/// Holds a run of bytes to a digest and, where one is known, a size.
#[derive(Clone)]
pub struct Verifier {
    digest: Digest,
    size: Option<u64>,
    hasher: Hasher,
    seen: u64,
}

impl Verifier {
    /// Expects what `descriptor` describes.
    pub fn new(descriptor: &Descriptor) -> Self {
        Self { size: Some(descriptor.size), ..Self::of_any_size(&descriptor.digest) }
    }

    /// Expects the bytes that `digest` names.
    pub fn of_any_size(digest: &Digest) -> Self {
        Self {
            digest: digest.clone(),
            size: None,
            hasher: Hasher::new(digest.algorithm()),
            seen: 0,
        }
    }

    /// How many bytes have been added.
    pub fn seen(&self) -> u64 {
        self.seen
    }

    /// Adds the next bytes, refusing at once any past the size.
    pub fn update(&mut self, bytes: &[u8]) -> Result<(), VerifyError> {
        self.seen += bytes.len() as u64;
        if let Some(expected) = self.size.filter(|size| self.seen > *size) {
            return Err(VerifyError::TooLong { digest: self.digest.clone(), expected });
        }
        self.hasher.update(bytes);
        Ok(())
    }

    /// Succeeds if exactly the expected bytes were added.
    pub fn finish(self) -> Result<(), VerifyError> {
        if let Some(expected) = self.size.filter(|size| self.seen < *size) {
            return Err(VerifyError::TooShort { digest: self.digest, expected, actual: self.seen });
        }
        match self.hasher.finish() {
            actual if actual == self.digest => Ok(()),
            actual => Err(VerifyError::Digest { expected: self.digest, actual }),
        }
    }

    /// Verifies bytes that are all at hand.
    pub fn check(mut self, bytes: &[u8]) -> Result<(), VerifyError> {
        self.update(bytes)?;
        self.finish()
    }

    /// Adds all of `reader`. Too many bytes are left for [`finish`](Self::finish) to report.
    pub fn absorb(&mut self, reader: impl io::Read) -> io::Result<()> {
        let mut reader = io::BufReader::with_capacity(256 * 1024, reader);
        loop {
            let bytes = io::BufRead::fill_buf(&mut reader)?;
            let length = bytes.len();
            self.seen += length as u64;
            self.hasher.update(bytes);
            if length == 0 {
                return Ok(());
            }
            io::BufRead::consume(&mut reader, length);
        }
    }

    /// Passes `chunks` on, holding back the last until all are known to be right, so that a
    /// consumer never has the whole of a blob that is wrong.
    pub fn stream<E: From<VerifyError>>(
        self,
        chunks: impl Stream<Item = Result<Bytes, E>> + Unpin,
    ) -> impl Stream<Item = Result<Bytes, E>> {
        stream::try_unfold(Some((self, chunks)), |state| async move {
            let Some((mut verifier, mut chunks)) = state else { return Ok(None) };
            let mut last = Bytes::new();
            while let Some(chunk) = chunks.try_next().await? {
                verifier.update(&chunk)?;
                if verifier.size != Some(verifier.seen) {
                    return Ok(Some((chunk, Some((verifier, chunks)))));
                } else if !chunk.is_empty() {
                    last = chunk;
                }
            }
            verifier.finish()?;
            Ok(Some((last, None)))
        })
    }
}

#[cfg(test)]
mod tests {
    use futures_util::StreamExt;

    use super::*;

    /// What a consumer gets of `chunks` when `abcd` was promised, and how the stream ends.
    async fn receive(chunks: &[&'static str]) -> (String, Option<VerifyError>) {
        let verifier = Verifier::new(&Descriptor::new("", Digest::of(b"abcd"), 4));
        let chunks = stream::iter(chunks).map(|chunk| Ok(Bytes::from(*chunk)));
        let mut received = String::new();
        for chunk in verifier.stream(chunks).collect::<Vec<_>>().await {
            match chunk {
                Ok(chunk) => received += str::from_utf8(&chunk).unwrap(),
                Err(error) => return (received, Some(error)),
            }
        }
        (received, None)
    }

    #[tokio::test]
    async fn the_last_chunk_is_yielded_only_if_the_size_and_digest_match() {
        assert!(matches!(receive(&["ab", "cd", ""]).await, (all, None) if all == "abcd"));
        assert!(matches!(
            receive(&["ab", "cX"]).await,
            (part, Some(VerifyError::Digest { .. })) if part == "ab"
        ));
        assert!(matches!(
            receive(&["ab", "cd", "e"]).await,
            (part, Some(VerifyError::TooLong { .. })) if part == "ab"
        ));
        assert!(matches!(receive(&["abc"]).await, (_, Some(VerifyError::TooShort { .. }))));
    }
}
