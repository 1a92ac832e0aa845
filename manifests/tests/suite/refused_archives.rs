//! Invalid archives. The registry's check and the client's unpacking must both refuse each of them.

use std::time::{Duration, Instant};

use mcpdepot_manifests::archive::{self, ArchiveError, Violation};
use tar::EntryType::{self, Regular, XGlobalHeader, XHeader};

use crate::raw_tar::{RawTar, gzip, tar};
use crate::{limits, open};

/// Returns the error for `layer`. Asserts that `check` and `unpack` give the same error, and that
/// nothing was written outside the target folder.
#[track_caller]
fn error(layer: &[u8], settings: &str) -> ArchiveError {
    let outer = tempfile::tempdir().unwrap();
    let inner = outer.path().join("inner");
    std::fs::create_dir(&inner).unwrap();
    let unpacked = archive::unpack([layer], &open(&inner), &limits(settings)).unwrap_err();
    assert_eq!(outer.path().read_dir().unwrap().count(), 1, "something was written outside");
    let checked = archive::check(layer, &limits(settings)).unwrap_err();
    assert_eq!(checked.to_string(), unpacked.to_string());
    checked
}

#[track_caller]
fn refuses(tar: RawTar, name: &str, expected: Violation) {
    match error(&tar.gz(), "") {
        ArchiveError::Refused { entry, violation } => {
            assert_eq!((&*entry, violation), (name, expected))
        }
        other => panic!("{other:?}"),
    }
}

#[track_caller]
fn too_large(tar: &RawTar, settings: &str, setting: &str) {
    let message = error(&tar.gz(), settings).to_string();
    assert!(message.contains(&format!("`limits.{setting}`")), "{message}");
}

#[test]
fn a_path_cannot_be_absolute_or_contain_dot_dot() {
    refuses(tar().file("../x", ""), "../x", Violation::ParentPart);
    refuses(tar().file("a/../b", ""), "a/../b", Violation::ParentPart);
    refuses(tar().file("/x", ""), "/x", Violation::Absolute);
    refuses(tar().pax(XHeader, "path", "../x").file("harmless", ""), "../x", Violation::ParentPart);
}

#[test]
fn a_link_cannot_lead_outside() {
    refuses(tar().link("a", "/etc"), "a", Violation::LinkOutside);
    refuses(tar().link("a", ".."), "a", Violation::LinkOutside);
    refuses(tar().link("d/a", "../../inner/x"), "d/a", Violation::LinkOutside);
}

#[test]
fn a_link_cannot_lead_outside_through_other_links_in_either_order() {
    refuses(tar().link("d/up", "..").link("a", "d/up/.."), "a", Violation::LinkOutside);
    refuses(tar().link("a", "d/up/..").link("d/up", ".."), "a", Violation::LinkOutside);
}

#[test]
fn a_link_target_cannot_use_dot_dot_after_a_path_that_is_not_in_the_archive() {
    refuses(tar().link("HERE", ".").link("a", "here/.."), "a", Violation::LinkUndecidable);
}

#[test]
fn links_cannot_loop() {
    refuses(tar().link("a", "b").link("b", "a"), "a", Violation::LinkLoop);
}

#[test]
fn nothing_is_written_through_a_link_or_beneath_a_file() {
    let through = tar().folder("d").link("a", "d").file("a/x", "");
    refuses(through, "a/x", Violation::ThroughLink("a".into()));
    refuses(tar().file("d/a", "").file("d/a/x", ""), "d/a/x", Violation::BeneathFile("d/a".into()));
}

#[test]
fn a_hard_link_must_name_an_earlier_file() {
    for target in ["../x", "/etc/passwd", "later", "link"] {
        let tar = tar().link("link", "later").hard_link("a", target).file("later", "");
        refuses(tar, "a", Violation::HardLink(target.into()));
    }
}

#[test]
fn devices_pipes_and_unknown_types_are_refused() {
    for (kind, what) in [
        (EntryType::Char, "a device"),
        (EntryType::Block, "a device"),
        (EntryType::Fifo, "a pipe"),
        (EntryType::new(b'Z'), "of an unknown type"),
    ] {
        refuses(tar().entry(kind, 0o644, "a", b""), "a", Violation::Special(what));
    }
    let sparse = tar().pax(XHeader, "GNU.sparse.major", "1").file("a", "");
    refuses(sparse, "a", Violation::Special("a sparse file in PAX form"));
    let hiding = tar().entry(EntryType::Directory, 0o755, "a", &tar().file("b", "").0);
    refuses(hiding, "a", Violation::Special("a folder or link with content of its own"));
}

#[test]
fn a_duplicate_path_is_refused_however_it_is_spelled() {
    refuses(tar().file("a", "1").file("./a", "2"), "./a", Violation::Duplicate);
    refuses(tar().link("a", "b").file("a", ""), "a", Violation::Duplicate);
    refuses(tar().file("d/a", "").link("d", "e"), "d", Violation::Duplicate);
    refuses(tar().folder("d").folder("d/"), "d/", Violation::Duplicate);
}

#[test]
fn invalid_file_names_are_refused() {
    refuses(tar().raw((Regular, 0o644), (b"\xff", ""), 0, b""), "\u{fffd}", Violation::BadName);
    refuses(tar().pax(XHeader, "path", "a\0b").file("x", ""), "a\0b", Violation::BadName);
    refuses(tar().file(".", ""), ".", Violation::BadName);
    refuses(tar().link("a", ""), "a", Violation::BadName);
    let long = "n".repeat(256);
    refuses(tar().pax(XHeader, "path", &long).file("x", ""), &long, Violation::PartTooLong);
}

#[test]
fn each_limit_is_enforced_at_its_exact_value_and_the_error_names_its_setting() {
    let three = tar().file("d/aa", "12").hard_link("b", "d/aa");
    let linked = tar().link("a", "bcde");
    for (tar, setting, least) in [
        (&three, "entries", 3),
        (&three, "unpacked_size", 4),
        (&three, "path_length", 4),
        (&three, "names_size", 6),
        (&linked, "path_length", 4),
        (&linked, "names_size", 5),
    ] {
        archive::check(&tar.gz()[..], &limits(&format!("{setting} = {least}"))).unwrap();
        too_large(tar, &format!("{setting} = {}", least - 1), setting);
    }
}

#[test]
fn a_huge_size_is_refused_on_its_header_alone() {
    too_large(&tar().raw((Regular, 0o644), (b"bomb", ""), 5 << 30, b""), "", "unpacked_size");
}

#[test]
fn extended_headers_are_bounded_one_by_one_and_together() {
    let padding = "x".repeat(1100 * 1024);
    too_large(&tar().pax(XHeader, "comment", &padding).file("a", ""), "", "header_size");
    too_large(&tar().pax(XGlobalHeader, "comment", &padding), "", "header_size");
    let many = (0..5).fold(tar(), |tar, _| tar.pax(XGlobalHeader, "comment", &padding[..20_000]));
    too_large(&many, "names_size = 50000", "names_size");
    too_large(&many, "entries = 4", "entries");
}

#[test]
fn links_that_expand_exponentially_are_checked_quickly() {
    let doubling = |tar: RawTar, n: u32| tar.link(&format!("l{n}"), &format!("l{0}/l{0}", n - 1));
    let (layer, started) = ((1..39).fold(tar().link("l0", "."), doubling).gz(), Instant::now());
    archive::check(&layer[..], &limits("")).unwrap();
    assert!(started.elapsed() < Duration::from_secs(5));
}

#[test]
fn a_truncated_or_corrupt_tar_gz_is_malformed() {
    let whole = tar().file("a", &"x".repeat(2000));
    let mut bad_checksum = whole.gz();
    *bad_checksum.iter_mut().nth_back(5).unwrap() ^= 1;
    let cut_gzip = whole.gz()[..40].to_vec();
    for layer in
        [whole.0.clone(), gzip(&whole.0[..1024]), gzip(&[7; 600]), cut_gzip, bad_checksum, vec![]]
    {
        assert!(matches!(error(&layer, ""), ArchiveError::Malformed(_)));
    }
}
