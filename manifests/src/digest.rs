//! Content digests, and the hashing that computes them.

use std::io;

use sha2::{Digest as _, Sha256, Sha512};

use crate::validated::{NameError, name};

name! {
    /// A hash that identifies content, such as `sha256:2c26…`.
    Digest, "digest", "sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}", 135,
    "write `sha256:` and 64 lower-case hexadecimal digits, or `sha512:` and 128"
}

/// A hash function that digests may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Algorithm {
    /// The algorithm of every digest that mcpdepot creates.
    #[default]
    Sha256,
    /// Accepted in digests that other tools created.
    Sha512,
}

impl Algorithm {
    /// The part of a digest before the colon.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Sha256 => "sha256",
            Self::Sha512 => "sha512",
        }
    }

    /// The digest of `bytes`.
    pub fn digest(self, bytes: &[u8]) -> Digest {
        let mut hasher = Hasher::new(self);
        hasher.update(bytes);
        hasher.finish()
    }
}

impl Digest {
    /// The SHA-256 digest of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Algorithm::Sha256.digest(bytes)
    }

    /// The hash function that made this digest.
    pub fn algorithm(&self) -> Algorithm {
        if self.0.starts_with("sha512") { Algorithm::Sha512 } else { Algorithm::Sha256 }
    }

    /// The part after the colon.
    pub fn hex(&self) -> &str {
        &self.0["sha256:".len()..]
    }
}

/// Computes a digest incrementally.
#[derive(Clone)]
pub struct Hasher(State);

#[derive(Clone)]
enum State {
    Sha256(Sha256),
    Sha512(Sha512),
}

impl Hasher {
    /// Creates a hasher with no input yet.
    pub fn new(algorithm: Algorithm) -> Self {
        Self(match algorithm {
            Algorithm::Sha256 => State::Sha256(Sha256::new()),
            Algorithm::Sha512 => State::Sha512(Sha512::new()),
        })
    }

    /// Adds the next bytes.
    pub fn update(&mut self, bytes: &[u8]) {
        match &mut self.0 {
            State::Sha256(state) => state.update(bytes),
            State::Sha512(state) => state.update(bytes),
        }
    }

    /// The digest of everything added.
    pub fn finish(self) -> Digest {
        Digest(match self.0 {
            State::Sha256(state) => format!("sha256:{}", hex::encode(state.finalize())),
            State::Sha512(state) => format!("sha512:{}", hex::encode(state.finalize())),
        })
    }

    /// Copies `from` to `to`, and returns the SHA-256 digest and the size of the copied bytes.
    pub fn copy(mut from: impl io::Read, to: impl io::Write) -> io::Result<(Digest, u64)> {
        let mut writer = HashingWriter::new(to);
        io::copy(&mut from, &mut writer)?;
        io::Write::flush(&mut writer)?;
        Ok(writer.finish())
    }
}

/// Hashes and counts what is written through it.
pub(crate) struct HashingWriter<W> {
    inner: W,
    hasher: Hasher,
    size: u64,
}

impl<W> HashingWriter<W> {
    pub(crate) fn new(inner: W) -> Self {
        Self { inner, hasher: Hasher::new(Algorithm::Sha256), size: 0 }
    }

    pub(crate) fn finish(self) -> (Digest, u64) {
        (self.hasher.finish(), self.size)
    }
}

impl<W: io::Write> io::Write for HashingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.size += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digests_match_the_published_test_vectors() {
        assert!(Digest::of(b"abc").as_str().starts_with("sha256:ba7816bf8f01cfea414140de5dae"));
        assert!(Algorithm::Sha512.digest(b"abc").hex().starts_with("ddaf35a193617abacc417349"));
    }

    #[test]
    fn only_complete_lower_case_digests_of_known_algorithms_parse() {
        let good = Digest::of(b"").to_string();
        assert_eq!(good.parse::<Digest>().unwrap().as_str(), good);
        for bad in
            [&good[..70], &good.to_uppercase(), &format!("{good}\n"), "md5:00", "sha256:../x"]
        {
            assert!(bad.parse::<Digest>().is_err(), "{bad}");
        }
    }
}
