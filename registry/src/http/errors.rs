//! Turning errors into responses. Routes use the error format of the OCI distribution
//! specification.

use actix_web::http::{StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, ResponseError};
use mcpdepot_manifests::api::{MALWARE, NAMESPACE_DELETED, WITHHELD_HEADER};
use serde_json::json;

use super::peer;
use crate::error::Error;

impl Error {
    fn answer(&self) -> (u16, &'static str) {
        match self {
            Self::Unauthorized { .. } | Self::BadIdToken(_) => (401, "UNAUTHORIZED"),
            Self::NotAllowed { .. } | Self::Denied(_) | Self::Quota { .. } => (403, "DENIED"),
            Self::Malware(_) => (403, MALWARE),
            Self::Withheld(withheld) => (403, withheld.code()),
            Self::KeyPending(_) => (403, "KEY_PENDING"),
            Self::TooMany { .. } => (429, "TOOMANYREQUESTS"),
            Self::RepositoryUnknown => (404, "NAME_UNKNOWN"),
            Self::ManifestUnknown(_) => (404, "MANIFEST_UNKNOWN"),
            Self::BlobUnknown(_) => (404, "BLOB_UNKNOWN"),
            Self::UploadUnknown => (404, "BLOB_UPLOAD_UNKNOWN"),
            Self::NotFound(_) => (404, "NOT_FOUND"),
            Self::Method => (405, "UNSUPPORTED"),
            Self::BadRequest(_) => (400, "UNSUPPORTED"),
            Self::BadName(_) => (400, "NAME_INVALID"),
            Self::BadDigest(_) | Self::Mismatch(_) => (400, "DIGEST_INVALID"),
            Self::BadTag(_) | Self::BadManifest(_) | Self::BadConfig(_) | Self::BadLayer { .. } => {
                (400, "MANIFEST_INVALID")
            }
            Self::PartMissing(_) => (400, "MANIFEST_BLOB_UNKNOWN"),
            Self::PartSize { .. } | Self::ChunkLength { .. } => (400, "SIZE_INVALID"),
            Self::TooLarge(..) => (413, "SIZE_INVALID"),
            Self::BodyBroken => (400, "BLOB_UPLOAD_INVALID"),
            Self::BodyStalled => (408, "BLOB_UPLOAD_INVALID"),
            Self::ChunkOutOfOrder { .. } | Self::UploadBusy => (416, "BLOB_UPLOAD_INVALID"),
            Self::Range { .. } => (416, "SIZE_INVALID"),
            Self::VersionTaken { .. } | Self::InUse { .. } | Self::Conflict(_) => (409, "DENIED"),
            Self::NamespaceDeleted(_) => (409, NAMESPACE_DELETED),
            Self::Upstream | Self::Issuer { .. } => (502, "UNKNOWN"),
            Self::DiskFull => (507, "UNKNOWN"),
            Self::Unavailable(_) => (503, "UNKNOWN"),
            Self::Database(_) | Self::Io(_) => (500, "UNKNOWN"),
        }
    }

    /// The message for the caller. The details of an internal error go only to the log.
    pub(super) fn public_message(&self) -> String {
        let what = match self {
            Self::Unavailable(_) => "cannot reach its database or its store just now",
            Self::Database(_) | Self::Io(_) => "failed",
            refusal => return refusal.to_string(),
        };
        format!("the registry {what}; its log has the cause, under this X-Request-Id")
    }

    /// Turns "unauthorized" into "not found", for callers that cannot answer an authentication
    /// challenge.
    pub(super) fn hide_as_not_found(self) -> Self {
        if matches!(self, Self::Unauthorized { .. }) { Self::RepositoryUnknown } else { self }
    }

    /// The `WWW-Authenticate` header, which sends a client to `/token`.
    pub(super) fn challenge(&self, request: &HttpRequest) -> Option<String> {
        let Self::Unauthorized { scope, .. } = self else { return None };
        let (realm, service) = (peer::url(request, "/token"), peer::registry(request).authority());
        let scope = scope.as_ref().map(|scope| format!(r#",scope="{scope}""#)).unwrap_or_default();
        Some(format!(r#"Bearer realm="{realm}",service="{service}"{scope}"#))
    }
}

impl ResponseError for Error {
    fn status_code(&self) -> StatusCode {
        StatusCode::from_u16(self.answer().0).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status_code());
        match self {
            Self::TooMany { retry_after, .. } => {
                response.insert_header((header::RETRY_AFTER, retry_after.as_secs() + 1));
            }
            // The answer to a HEAD request has no body that could carry the code.
            Self::Withheld(withheld) => {
                response.insert_header((WITHHELD_HEADER, withheld.code()));
            }
            Self::Range { size } => {
                response.insert_header((header::CONTENT_RANGE, format!("bytes */{size}")));
            }
            Self::ChunkOutOfOrder { size } => {
                response.insert_header((header::RANGE, upload_range(*size)));
            }
            _ => {}
        }
        let message = self.public_message();
        response.json(
            json!({ "errors": [{ "code": self.answer().1, "message": message, "detail": null }] }),
        )
    }
}

/// The `Range` of an upload that holds `size` bytes. Clients expect `0-0` for an empty one.
pub(super) fn upload_range(size: u64) -> String {
    format!("0-{}", size.saturating_sub(1))
}
