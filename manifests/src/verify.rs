//! Verifies content against its digest and size. No content is trusted until it has passed through
//! a [`Verifier`].

use std::io;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, stream};

use crate::oci::Descriptor;
use crate::{Digest, Hasher};

/// The content does not match its descriptor.
#[derive(Debug, thiserror::Error)]
pub enum VerifyError {
    /// The content is longer than the descriptor says.
    #[error("{digest} should be {expected} bytes long, but it is longer")]
    #[allow(missing_docs)]
    TooLong { digest: Digest, expected: u64 },
    /// The content is shorter than the descriptor says.
    #[error("{digest} should be {expected} bytes long, but its size is {actual}")]
    #[allow(missing_docs)]
    TooShort { digest: Digest, expected: u64, actual: u64 },
    /// The content has a different digest.
    #[error("the content does not match its digest: expected {expected}, got {actual}")]
    #[allow(missing_docs)]
    Digest { expected: Digest, actual: Digest },
}

/// Checks a sequence of bytes against an expected digest, and against an expected size if one is
/// known.
#[derive(Clone)]
pub struct Verifier {
    digest: Digest,
    size: Option<u64>,
    hasher: Hasher,
    seen: u64,
}

impl Verifier {
    /// Creates a verifier for the digest and size in `descriptor`.
    pub fn new(descriptor: &Descriptor) -> Self {
        Self { size: Some(descriptor.size), ..Self::for_digest(&descriptor.digest) }
    }

    /// Creates a verifier that checks only the digest.
    pub fn for_digest(digest: &Digest) -> Self {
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

    /// Adds the next bytes. Fails as soon as the total exceeds the expected size.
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

    /// Verifies content that is entirely in memory.
    pub fn check(mut self, bytes: &[u8]) -> Result<(), VerifyError> {
        self.update(bytes)?;
        self.finish()
    }

    /// Adds everything that `reader` yields. Unlike [`update`](Self::update), this does not fail on
    /// excess bytes: [`finish`](Self::finish) reports them as a digest mismatch.
    pub fn update_from(&mut self, reader: impl io::Read) -> io::Result<()> {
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

    /// Verifies a stream while passing it on. The chunk that reaches the expected size is held back
    /// until the digest has been checked, so a consumer never receives a complete blob that is
    /// corrupt.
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

    /// Streams `chunks` through a verifier that expects `abcd`. Returns the text that the consumer
    /// received, and the error if there was one.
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
