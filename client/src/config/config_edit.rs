//! Editing a file that users also edit by hand. Everything that we do not change is preserved:
//! comments, order, line endings, a byte-order mark, the file's mode, and symbolic links to it.

use std::path::{Path, PathBuf};

use mcpdepot_manifests::text::{Diagnostic, TextFile};
use toml_edit::{DocumentMut, Item, Table, Value};

use super::error::Result;
use crate::sys::{Readers, atomic, tree, unless_missing};

const BOM: &str = "\u{feff}";

pub(crate) struct EditableFile {
    /// The text, with LF line endings and no byte-order mark. It is empty if the file does not
    /// exist.
    pub file: TextFile,
    original: Option<String>,
}

fn has_crlf(text: &str) -> bool {
    text.contains('\n') && text.matches('\n').count() == text.matches("\r\n").count()
}

impl EditableFile {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let not_text =
            |_| Diagnostic::new(path, "this is not UTF-8 text").suggest("save it as UTF-8");
        let original = unless_missing(fs_err::read(path))?
            .map(String::from_utf8)
            .transpose()
            .map_err(not_text)?;
        let text = original.as_deref().unwrap_or_default().trim_start_matches(BOM);
        let text = if has_crlf(text) { text.replace("\r\n", "\n") } else { text.to_owned() };
        Ok(Self { file: TextFile { path: path.to_owned(), text }, original })
    }

    pub(crate) fn toml(&self) -> Result<DocumentMut, Diagnostic> {
        let diagnostic = |error: toml_edit::TomlError| {
            self.file.diagnostic(error.span().unwrap_or(0..0), error.message())
        };
        self.file.text.parse().map_err(diagnostic)
    }

    /// Writes `text` to the file, and fails if another program has changed the file since it was
    /// read. `readers` applies only to a new file. An existing file keeps its mode.
    pub(crate) fn replace(&self, text: &str, readers: Readers) -> Result<()> {
        let (path, original) = (&self.file.path, self.original.as_deref().unwrap_or_default());
        let bom = if original.starts_with(BOM) { BOM } else { "" };
        let text = if has_crlf(original) { text.replace('\n', "\r\n") } else { text.to_owned() };
        if Self::read(path)?.original != self.original {
            return Err(Diagnostic::new(
                path,
                "another program changed this file while mcpdepot was editing it",
            )
            .suggest("try again")
            .into());
        }
        let old = path.metadata().ok().map(|file| file.permissions());
        Ok(atomic::replace(&followed(path), format!("{bom}{text}").as_bytes(), readers, old)?)
    }
}

/// Returns the file that a write to `path` would change. This follows symbolic links, even one
/// whose target does not exist yet.
pub(crate) fn followed(path: &Path) -> PathBuf {
    let links = std::iter::successors(Some(path.to_owned()), |at| {
        Some(at.parent()?.join(at.read_link().ok()?))
    });
    tree::real(&links.take(40).last().unwrap_or_default())
}

/// Replaces a value, and keeps the comments around it.
pub(crate) fn set_value(item: &mut Item, new: impl Into<Value>) {
    let mut new = new.into();
    if let Some(old) = item.as_value() {
        *new.decor_mut() = old.decor().clone();
    }
    *item = new.into();
}

/// Returns the table `[group.name]`, and adds it if it is missing. `group` must be a table, or must
/// not exist yet.
pub(crate) fn table_in<'a>(document: &'a mut DocumentMut, group: &str, name: &str) -> &'a mut Item {
    let is_first = document.is_empty();
    let is_new = document.get(group).and_then(|group| group.get(name)).is_none();
    let mut table = Table::new();
    if is_new && !document.get(group).is_some_and(Item::is_inline_table) {
        // Move the comments at the end of the file above the new table. Otherwise they would end up
        // below it.
        let trailing_comments =
            document.trailing().as_str().unwrap_or_default().trim_end().to_owned();
        let end = if trailing_comments.is_empty() { "" } else { "\n" };
        let gap = if is_first && trailing_comments.is_empty() { "" } else { "\n" };
        table.decor_mut().set_prefix(format!("{trailing_comments}{end}{gap}"));
        table.set_position(Some(isize::MAX));
        document.set_trailing("");
    }
    let group = document.entry(group).or_insert_with(|| {
        let mut group = Table::new();
        group.set_implicit(true);
        group.into()
    });
    if is_new {
        group[name] =
            if group.is_inline_table() { table.into_inline_table().into() } else { table.into() };
    }
    &mut group[name]
}

/// Removes the table `[group.name]`. The comments above it are kept, because they may be about
/// something else.
pub(crate) fn remove_table(document: &mut DocumentMut, group: &str, name: &str) {
    let removed = document
        .get_mut(group)
        .and_then(Item::as_table_like_mut)
        .and_then(|group| group.remove(name));
    let Some(Item::Table(removed)) = removed else { return };
    let above = removed.decor().prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default();
    let comments = above.trim_end();
    if comments.is_empty() {
        return;
    }
    let joined = |after: Option<&str>| format!("{comments}\n{}", after.unwrap_or_default());
    match next_table(document, removed.position()) {
        Some(next) => {
            let prefix = joined(next.decor().prefix().and_then(|prefix| prefix.as_str()));
            next.decor_mut().set_prefix(prefix);
        }
        None => document.set_trailing(joined(document.trailing().as_str())),
    }
}

/// Returns the first table whose header comes after `position` in the file.
fn next_table(table: &mut Table, position: Option<isize>) -> Option<&mut Table> {
    let inside = table.iter_mut().filter_map(|(_, item)| item.as_table_mut());
    let is_after = |table: &Table| !table.is_implicit() && table.position() > position;
    inside
        .filter_map(|table| if is_after(table) { Some(table) } else { next_table(table, position) })
        .min_by_key(|table| table.position())
}
