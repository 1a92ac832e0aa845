//! The one error type of the public API. It wraps the error of whichever module failed.

use std::fmt;

use crate::config::{ErrorKind, Explain, Explanation};

/// An operation failed. The message and its chain of sources say what failed and why.
///
/// ```
/// use mcpdepot::{Client, ErrorKind, Options};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let home = tempfile::tempdir()?;
/// let mut options = Options::default();
/// options.offline = true;
/// # options.home = Some(home.path().into());
/// let error = Client::new(options)?.pull(&"acme/mcp/git:1.2.0".parse()?).await.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Offline);
/// assert!(error.hint().is_some());
/// # Ok(()) }
/// ```
pub struct Error {
    inner: Box<dyn Explain>,
    explanation: Box<Explanation>,
}

impl Error {
    pub(crate) fn new(inner: impl Explain) -> Self {
        Self { explanation: Box::new(inner.explain()), inner: Box::new(inner) }
    }

    /// The category of the error, for a program to match on.
    pub fn kind(&self) -> ErrorKind {
        self.explanation.kind
    }

    /// What the user can do about it, where that is known.
    pub fn hint(&self) -> Option<String> {
        self.explanation.hint.clone()
    }

    /// The last lines that an installer or a connector wrote before it failed.
    pub fn output(&self) -> Option<&str> {
        self.explanation.output.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.inner, f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Error").field(&self.inner).finish()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.inner.source()
    }
}

impl Explain for Error {
    fn explain(&self) -> Explanation {
        self.inner.explain()
    }
}
