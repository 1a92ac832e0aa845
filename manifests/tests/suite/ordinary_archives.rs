//! Valid archives in the forms that other archivers write. All of them must unpack.

use std::fs;

use mcpdepot_manifests::archive;
use tar::EntryType::{Directory, GNULongLink, GNULongName, XGlobalHeader, XHeader};
use tempfile::TempDir;

use crate::raw_tar::{gzip, tar};
use crate::{limits, open};

fn unpacked(layer: &[u8]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    archive::check(layer, &limits("")).unwrap();
    archive::unpack([layer], &open(folder.path()), &limits("")).unwrap();
    folder
}

fn read(folder: &TempDir, path: &str) -> String {
    fs::read_to_string(folder.path().join(path)).unwrap()
}

#[test]
fn long_names_and_link_targets_unpack_in_gnu_and_pax_form() {
    let (gnu, pax) = ("g".repeat(150), format!("{}/é", "p".repeat(150)));
    let archive = tar()
        .entry(GNULongName, 0, "././@LongLink", format!("{gnu}\0").as_bytes())
        .file("cut", "gnu")
        .entry(GNULongLink, 0, "././@LongLink", format!("{gnu}\0").as_bytes())
        .link("to-gnu", "cut")
        .pax(XHeader, "path", &pax)
        .file("cut", "pax")
        .pax(XHeader, "linkpath", &pax)
        .link("to-pax", "cut");
    let folder = unpacked(&archive.gz());
    assert_eq!([read(&folder, "to-gnu"), read(&folder, "to-pax")], ["gnu", "pax"]);
}

#[test]
fn a_global_header_a_leading_dot_and_odd_names_unpack() {
    let archive = tar().pax(XGlobalHeader, "comment", "a commit").folder("./");
    let folder = unpacked(&archive.file("./a", "1").file("..data", "2").file("old/", "").gz());
    assert_eq!([read(&folder, "a"), read(&folder, "..data")], ["1", "2"]);
    assert!(folder.path().join("old").is_dir());
    assert_eq!(folder.path().read_dir().unwrap().count(), 3);
}

#[test]
fn a_folder_may_be_read_only_or_come_after_its_files() {
    let archive = tar().entry(Directory, 0o555, "ro", b"").file("ro/a", "1");
    let folder = unpacked(&archive.file("late/a", "2").folder("late").gz());
    assert_eq!([read(&folder, "ro/a"), read(&folder, "late/a")], ["1", "2"]);
    assert!(!folder.path().join("ro").metadata().unwrap().permissions().readonly());
}

#[test]
fn several_gzip_members_are_one_archive() {
    let bytes = tar().file("a", "1").file("b", "2").0;
    let folder = unpacked(&[gzip(&bytes[..700]), gzip(&bytes[700..])].concat());
    assert_eq!(read(&folder, "b"), "2");
}

#[test]
fn a_hard_link_becomes_a_second_file_and_a_link_may_dangle() {
    let folder = unpacked(&tar().file("a", "1").hard_link("d/b", "./a").link("c", "no/such").gz());
    assert_eq!(read(&folder, "d/b"), "1");
    assert_eq!(fs::read_link(folder.path().join("c")).ok(), cfg!(unix).then(|| "no/such".into()));
}

#[test]
#[cfg(unix)]
fn setuid_is_dropped_and_execute_is_kept() {
    use std::os::unix::fs::PermissionsExt;
    let folder =
        unpacked(&tar().entry(tar::EntryType::Regular, 0o7777, "a", b"").file("b", "").gz());
    let mode = |name| folder.path().join(name).metadata().unwrap().permissions().mode();
    assert_eq!((mode("a") & 0o7722, mode("b") & 0o7722), (0o500, 0o400));
}
