//! The search engine: an index of connectors in memory, and the ranking of them for a query. It
//! knows nothing of the database or of permissions, so it ranks in the same way on every database.

mod document;
pub(crate) mod hub;
mod index;
mod model;
mod ranking;
mod synonyms;
mod text;
mod vectors;
mod words;

pub(crate) use self::document::{Document, MAX_TEXT_LENGTH, Traits};
pub(crate) use self::index::Index;
pub(crate) use self::model::Model;
pub(crate) use self::ranking::Query;
pub(crate) use self::text::shortened;
pub(crate) use self::vectors::{Vector, Vectors};
