//! Passes progress, notes and warnings to a listener that shows them. The library never prints.

use std::sync::Arc;

use mcpdepot_manifests::Digest;
use mcpdepot_manifests::oci::Descriptor;

/// Something that a user interface may want to show.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A blob is being transferred, and `position` of its `size` bytes are done.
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

/// Returns the first 12 hex digits of a digest, which are enough for a person to recognize it.
pub(crate) fn short(digest: &Digest) -> &str {
    &digest.hex()[..12]
}
