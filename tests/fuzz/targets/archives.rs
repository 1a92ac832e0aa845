//! Checks that the server and the client agree on whether a layer is valid, and that unpacking
//! writes nothing outside the target folder.
#![no_main]

#[allow(dead_code)]
#[path = "../../../manifests/tests/suite/raw_tar.rs"]
mod raw_tar;

use cap_std::fs::Dir;
use mcpdepot_manifests::Limits;
use mcpdepot_manifests::archive::{check, unpack};
use tar::EntryType;

/// A tar entry: its type, name, link target, a value that offsets its declared size, and
/// its content. The input is structured because random bytes would rarely have a valid header
/// checksum.
type Entry<'a> = (u8, &'a [u8], &'a str, i8, &'a [u8]);

libfuzzer_sys::fuzz_target!(|entries: Vec<Entry<'_>>| {
    let add = |tar: raw_tar::RawTar, (kind, name, link, error, content): Entry<'_>| {
        let names = (&name[..name.len().min(100)], &link[..link.floor_char_boundary(100)]);
        let size = (content.len() as u64).saturating_add_signed((error / 100).into());
        // Choose an allowed entry type most of the time, so that the reader reaches later entries.
        let kind = b"0000555222111xLKgS3467".get(usize::from(kind % 24)).unwrap_or(&kind);
        tar.raw((EntryType::new(*kind), 0o755), names, size, content)
    };
    let (layer, limits) = (entries.into_iter().fold(raw_tar::tar(), add).gz(), Limits::default());
    let outer = tempfile::tempdir().unwrap();
    let inner = outer.path().join("inner");
    std::fs::create_dir(&inner).unwrap();
    let folder = Dir::open_ambient_dir(&inner, cap_std::ambient_authority()).unwrap();

    let (checked, unpacked) = (check(&*layer, &limits), unpack([&*layer], &folder, &limits));
    assert_eq!(checked.is_ok(), unpacked.is_ok(), "{checked:?} {unpacked:?}");
    assert_eq!(outer.path().read_dir().unwrap().count(), 1);
    for path in unpacked.unwrap_or_default().into_keys().map(|path| inner.join(path)) {
        assert!(path.symlink_metadata().is_ok());
        assert!(path.canonicalize().ok().is_none_or(|real| real.starts_with(&inner)));
    }
});
