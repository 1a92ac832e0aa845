//! Errors from mirroring.

use std::io;
use std::path::PathBuf;

use mcpdepot_manifests::graph::TooLarge;
use mcpdepot_manifests::oci::ManifestError;
use mcpdepot_manifests::text::Diagnostic;
use mcpdepot_manifests::verify::VerifyError;
use mcpdepot_manifests::{Digest, NameError, Namespace, Repository, Tag};

use crate::config::{ErrorKind, Explain, Explanation};
use crate::oci::{FromRegistry, OciError, RegistryError};

pub(crate) type Result<T, E = MirrorError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum MirrorError {
    #[error(
        "this version is {target_has} on the target but {source_has} on the source, so the target \
         was left alone"
    )]
    VersionDiffers { source_has: Digest, target_has: Digest },
    #[error(
        "the target's namespace {0} is public, and the content may be private; pass --public to \
         copy it anyway"
    )]
    WouldExpose(Namespace),
    #[error("this version has not been approved on the source")]
    NotApproved,
    #[error("the source has no tag {0}")]
    NoSuchTag(Tag),
    #[error(
        "the source has no such repository, or the repository is empty; to mirror a namespace, \
         write HOST/NAMESPACE/"
    )]
    Empty,
    #[error(
        "cannot prune, because the source is a pull-through cache, which cannot tell what has \
         been deleted"
    )]
    PruneByCache,
    #[error(
        "cannot prune, because the source has lost the history that was mirrored earlier; if the \
         source is correct as it is now, pass --full"
    )]
    PruneAfterLostHistory,
    #[error("a layout cannot be compressed; use a name such as FILE.tar")]
    Compressed,
    #[error(
        "several repositories of the source would all become {0}; to mirror into a namespace, \
         write HOST/NAMESPACE/"
    )]
    NameCollision(Repository),
    #[error("the target names the tag {0}, so the source must name a tag or a digest")]
    SourceNeedsTag(Tag),
    #[error(
        "the layout does not name its repository, so the target must name one, as in \
         HOST/NAMESPACE/mcp/NAME"
    )]
    Unnamed,
    #[error("{} is not an OCI image layout, or is incomplete", .0.display())]
    NotLayout(PathBuf),
    #[error("another mirror is writing to {}", .0.display())]
    Busy(PathBuf),
    #[error("the layout lacks {0}")]
    MissingBlob(Digest),
    #[error(transparent)]
    Name(NameError),
    #[error(transparent)]
    Oci(#[from] OciError),
    #[error(transparent)]
    Verify(#[from] VerifyError),
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error(transparent)]
    Diagnostic(#[from] Diagnostic),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Explain for MirrorError {
    fn explain(&self) -> Explanation {
        match self {
            Self::VersionDiffers { .. } | Self::WouldExpose(_) | Self::Busy(_) => {
                ErrorKind::Conflict.no_hint()
            }
            Self::NoSuchTag(_) | Self::Empty => ErrorKind::NotFound.no_hint(),
            Self::NotApproved => ErrorKind::Untrusted.no_hint(),
            Self::MissingBlob(_) => ErrorKind::Integrity.no_hint(),
            Self::PruneByCache
            | Self::PruneAfterLostHistory
            | Self::Compressed
            | Self::NameCollision(_)
            | Self::SourceNeedsTag(_)
            | Self::Unnamed
            | Self::NotLayout(_)
            | Self::Name(_) => ErrorKind::InvalidInput.no_hint(),
            Self::Oci(error) => error.explain(),
            Self::Verify(error) => error.explain(),
            Self::Manifest(error) => error.explain(),
            Self::TooLarge(error) => error.explain(),
            Self::Diagnostic(error) => error.explain(),
            Self::Io(error) => error.explain(),
        }
    }
}

impl FromRegistry for MirrorError {
    fn registry_error(&self) -> Option<&RegistryError> {
        if let Self::Oci(error) = self { error.registry_error() } else { None }
    }
}
