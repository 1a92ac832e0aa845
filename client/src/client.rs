//! The [`Client`], and how it is set up.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use mcpdepot_manifests::oci::Descriptor;
use mcpdepot_manifests::text::Diagnostic;
use mcpdepot_manifests::{Digest, Namespace, Reference, Registry};

use crate::config::{Home, Settings};
use crate::error::{Error, Result};
use crate::sys::variable;
use crate::trust::TrustedKey;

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

/// How a [`Client`] differs from the `mcpdepot` command run with no flags.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// The folder for all state, in place of `MCPDEPOT_HOME`.
    pub home: Option<PathBuf>,
    /// The default registry, in place of `MCPDEPOT_REGISTRY` and the saved one.
    pub registry: Option<Registry>,
    /// Use only the cache.
    pub offline: bool,
    /// Speak plain HTTP to every registry.
    pub insecure: bool,
    listener: Option<Listener>,
}

impl Options {
    /// Has `listener` called with each [`Event`].
    #[must_use]
    pub fn on_event(self, listener: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }
}

/// Pulls and publishes connectors. Any number of clients and processes may share one home.
#[derive(Clone)]
pub struct Client {
    pub(crate) home: Home,
    pub(crate) settings: Settings,
    pub(crate) default_registry: Registry,
    pub(crate) options: Options,
    /// A project's trust rules, which have to be met as well as the user's.
    pub(crate) also_trusted: BTreeMap<Namespace, Vec<TrustedKey>>,
}

impl Client {
    /// Reads the user's settings. Nothing is written or fetched until it is needed.
    pub fn new(options: Options) -> Result<Self, Error> {
        let home = Home::find(options.home.clone())?;
        let settings = Settings::load(&home.settings())?;
        let chosen = match options.registry.clone() {
            Some(registry) => Some(registry),
            None => registry_from_env()?.or_else(|| settings.registry.clone()),
        };
        let mut client = Self {
            home,
            settings,
            default_registry: Registry::default(),
            options,
            also_trusted: BTreeMap::new(),
        };
        client.default_registry = client.registry(chosen.as_ref());
        Ok(client)
    }

    /// The registry that is meant where `named` was, or was not, written.
    pub(crate) fn registry(&self, named: Option<&Registry>) -> Registry {
        let registry = named.unwrap_or(&self.default_registry).clone();
        if self.options.insecure { registry.insecure() } else { registry }
    }

    /// `reference` with its registry spelled out.
    pub(crate) fn qualify(&self, reference: &Reference) -> Reference {
        let mut reference = reference.clone();
        reference.registry = Some(self.registry(reference.registry.as_ref()));
        reference
    }

    pub(crate) fn warn(&self, warning: &str) {
        self.emit(Event::Warning(warning));
    }

    pub(crate) fn note(&self, note: &str) {
        self.emit(Event::Note(note));
    }

    pub(crate) fn report_transfer(&self, blob: &Descriptor, position: u64) {
        self.emit(Event::Transfer { digest: &blob.digest, position, size: blob.size });
    }

    fn emit(&self, event: Event<'_>) {
        if let Some(listener) = &self.options.listener {
            listener(event);
        }
    }
}

fn registry_from_env() -> Result<Option<Registry>> {
    const NAME: &str = "MCPDEPOT_REGISTRY";
    let parsed = variable(NAME).map(|text| text.parse()).transpose();
    Ok(parsed.map_err(|error| Diagnostic::new(NAME.as_ref(), error))?)
}
