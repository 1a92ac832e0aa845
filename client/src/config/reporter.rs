//! Passing progress, notes and warnings to whoever shows them. The library itself never prints.

use std::sync::Arc;

use mcpdepot_manifests::Digest;
use mcpdepot_manifests::oci::Descriptor;

/// Something that a user interface may want to show.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A blob is on its way, and `position` of its `size` bytes have moved.
    #[non_exhaustive]
    #[allow(missing_docs)]
    Transfer { digest: &'a Digest, position: u64, size: u64 },
    /// Something that the user should know. The text may come from a registry or a publisher.
    Warning(&'a str),
    /// A step that may take a while has begun.
    Note(&'a str),
}

type Listener = Arc<dyn Fn(Event<'_>) + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Reporter(Option<Listener>);

impl Reporter {
    pub(crate) fn new(listener: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(listener)))
    }

    pub(crate) fn warn(&self, warning: &str) {
        self.emit(Event::Warning(warning));
    }

    pub(crate) fn note(&self, note: &str) {
        self.emit(Event::Note(note));
    }

    pub(crate) fn transfer(&self, blob: &Descriptor, position: u64) {
        self.emit(Event::Transfer { digest: &blob.digest, position, size: blob.size });
    }

    fn emit(&self, event: Event<'_>) {
        if let Some(listener) = &self.0 {
            listener(event);
        }
    }
}

/// The start of a digest, which is enough for a person to recognize it.
pub(crate) fn short(digest: &Digest) -> &str {
    &digest.hex()[..12]
}
