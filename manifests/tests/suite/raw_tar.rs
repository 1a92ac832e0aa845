//! Archives written byte by byte, with none of the checks that an archiver would make.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use tar::{EntryType, Header};

#[derive(Clone, Default)]
pub struct RawTar(pub Vec<u8>);

impl RawTar {
    /// Appends a header that declares `size`, followed by `content`, whose length may differ.
    pub fn raw(
        mut self,
        (kind, mode): (EntryType, u32),
        (name, link): (&[u8], &str),
        size: u64,
        content: &[u8],
    ) -> Self {
        let mut header = Header::new_ustar();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(size);
        header.as_old_mut().name[..name.len()].copy_from_slice(name);
        header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
        header.set_cksum();
        self.0.extend(header.as_bytes());
        self.0.extend(content);
        self.0.resize(self.0.len().next_multiple_of(512), 0);
        self
    }

    pub fn entry(self, kind: EntryType, mode: u32, name: &str, content: &[u8]) -> Self {
        self.raw((kind, mode), (name.as_bytes(), ""), content.len() as u64, content)
    }

    pub fn file(self, name: &str, content: &str) -> Self {
        self.entry(EntryType::Regular, 0o644, name, content.as_bytes())
    }

    pub fn folder(self, name: &str) -> Self {
        self.entry(EntryType::Directory, 0o755, name, b"")
    }

    pub fn link(self, name: &str, target: &str) -> Self {
        self.raw((EntryType::Symlink, 0o777), (name.as_bytes(), target), 0, b"")
    }

    pub fn hard_link(self, name: &str, target: &str) -> Self {
        self.raw((EntryType::Link, 0o644), (name.as_bytes(), target), 0, b"")
    }

    /// Appends a PAX header with one record. `kind` decides whether it applies to the next entry or
    /// to all entries.
    pub fn pax(self, kind: EntryType, key: &str, value: &str) -> Self {
        let body = format!(" {key}={value}\n");
        let length = (body.len()..).find(|n| n.to_string().len() + body.len() == *n).unwrap();
        self.entry(kind, 0o644, "pax", format!("{length}{body}").as_bytes())
    }

    pub fn gz(&self) -> Vec<u8> {
        gzip(&[&self.0[..], &[0; 1024]].concat())
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn tar() -> RawTar {
    RawTar::default()
}
