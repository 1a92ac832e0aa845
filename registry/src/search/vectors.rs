//! Embedding vectors, stored with one byte for each dimension, and their similarity.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;

pub(crate) struct Vector {
    values: Box<[i8]>,
    inverse_length: f32,
}

impl Vector {
    pub(super) fn of(exact: &[f32]) -> Self {
        let largest = exact.iter().fold(f32::MIN_POSITIVE, |largest, x| x.abs().max(largest));
        Self::new(exact.iter().map(|x| (x / largest * 127.0).round() as i8).collect())
    }

    fn new(values: Box<[i8]>) -> Self {
        Self { inverse_length: dot(&values, &values).max(1.0).sqrt().recip(), values }
    }

    /// The cosine similarity, from -1 to 1.
    pub(super) fn similarity(&self, other: &Self) -> f32 {
        dot(&self.values, &other.values) * self.inverse_length * other.inverse_length
    }
}

fn dot(a: &[i8], b: &[i8]) -> f32 {
    a.iter().zip(b).map(|(a, b)| i32::from(i16::from(*a) * i16::from(*b))).sum::<i32>() as f32
}

/// A connector's vectors.
pub(crate) struct Vectors {
    /// For the connector as a whole. Its own passage has as much weight as all its tools together.
    pub(super) overall: Vector,
    pub(super) passages: Vec<Vector>,
}

impl Vectors {
    /// `passages` begins with the connector's own.
    pub(super) fn of(passages: &[Vec<f32>]) -> Self {
        let overall = match passages {
            [own, tools @ ..] if !tools.is_empty() => mean(&[own.clone(), mean(tools)]),
            _ => mean(passages),
        };
        let passages = passages.iter().map(|exact| Vector::of(exact)).collect();
        Self { overall: Vector::of(&overall), passages }
    }

    pub(crate) fn to_base64(&self) -> String {
        let all = std::iter::once(&self.overall).chain(&self.passages);
        BASE64.encode(Vec::from_iter(all.flat_map(|it| &it.values).map(|x| x.cast_unsigned())))
    }

    /// Reads the vectors of a connector that has this many tools.
    pub(crate) fn from_base64(text: &str, tools: usize) -> Option<Self> {
        let (bytes, count) = (BASE64.decode(text).ok()?, tools + 2);
        let dimensions =
            Some(bytes.len() / count).filter(|n| *n > 0 && n * count == bytes.len())?;
        let vector = |bytes: &[u8]| Vector::new(bytes.iter().map(|x| x.cast_signed()).collect());
        let mut all = bytes.chunks(dimensions).map(vector);
        Some(Self { overall: all.next()?, passages: all.collect() })
    }
}

pub(super) fn mean(vectors: &[Vec<f32>]) -> Vec<f32> {
    let average = |at| vectors.iter().map(|vector| vector[at]).sum::<f32>() / vectors.len() as f32;
    (0..vectors.first().map_or(0, Vec::len)).map(average).collect()
}

/// Scales a vector to the length 1.
pub(super) fn unit(vector: impl IntoIterator<Item = f32>) -> Vec<f32> {
    let vector = Vec::from_iter(vector);
    let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
    vector.into_iter().map(|x| x / length).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_vectors_keep_their_similarity_to_within_a_hundredth() {
        let mut random = fastrand::Rng::with_seed(1);
        let exact = Vec::from_iter((0..4).map(|_| unit((0..384).map(|_| random.f32() - 0.3))));
        let text = Vectors::of(&exact[1..]).to_base64();
        let stored = Vectors::from_base64(&text, 2).expect("there are two tools");
        for (vector, other) in stored.passages.iter().zip(&exact[1..]) {
            let cosine: f32 = exact[0].iter().zip(other).map(|(a, b)| a * b).sum();
            assert!((Vector::of(&exact[0]).similarity(vector) - cosine).abs() < 0.01);
        }
        assert!(Vectors::from_base64(&text, 3).is_none());
    }
}
