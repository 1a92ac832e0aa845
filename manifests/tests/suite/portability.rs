//! The names and links that Windows and macOS cannot store. The rules of every system are tested on
//! every system.

use std::collections::BTreeSet;
use std::fs;

use mcpdepot_manifests::archive::{
    self, ArchiveError, Entry, Inventory, Item, Kind, System, Unportable,
};
use mcpdepot_manifests::{Digest, sys};
use proptest::prelude::*;

use crate::raw_tar::tar;
use crate::{limits, open, seeded};

/// Returns the reason why `system` refuses files with these paths, if it does.
fn refusal(paths: &[&str], system: System) -> Option<Unportable> {
    let file = |path: &&str| Entry { path: (*path).into(), kind: Kind::file(0, 0) };
    let entries: Vec<Entry> = paths.iter().map(file).collect();
    match archive::check_portable(&entries, system, &limits("")).err()? {
        ArchiveError::Unportable { reason, .. } => Some(reason),
        other => panic!("{other}"),
    }
}

#[test]
fn windows_alone_refuses_its_special_names() {
    use Unportable::{Character, Device, ShortName, TrailingDotOrSpace};
    for (path, reason) in [
        (r"..\x", Character('\\')),
        ("C:/x", Character(':')),
        ("a.js:stream", Character(':')),
        ("what?", Character('?')),
        ("a\nb", Character('\n')),
        ("lib./a", TrailingDotOrSpace),
        (".. /a", TrailingDotOrSpace),
        ("a/con", Device("con".into())),
        ("Aux.tar.gz", Device("Aux.tar.gz".into())),
        ("NUL .txt", Device("NUL .txt".into())),
        ("COM¹", Device("COM¹".into())),
        ("CONOUT$", Device("CONOUT$".into())),
        ("NODE_M~1/a", ShortName("NODE_M~1".into())),
        ("packag~1.jso", ShortName("packag~1.jso".into())),
    ] {
        assert_eq!(refusal(&[path], System::Windows), Some(reason));
        assert_eq!(
            [System::MacOs, System::Linux].map(|system| refusal(&[path], system)),
            [None, None]
        );
    }
    let ordinary =
        ["console.js", "com10", "a.con", ".env", "..data", "a~", "vendors~1.js", "a b/é"];
    assert_eq!(refusal(&ordinary, System::Windows), None);
}

#[test]
fn names_that_differ_only_in_case_or_unicode_form_collide_except_on_linux() {
    for pair in [
        ["README", "readme"],
        ["SS", "ß"],
        ["Lib/a", "lib/b"],
        ["é", "e\u{301}"],
        ["d/É", "d/e\u{301}"],
    ] {
        for system in [System::Windows, System::MacOs] {
            assert!(matches!(refusal(&pair, system), Some(Unportable::Collision(..))), "{pair:?}");
        }
        assert_eq!(refusal(&pair, System::Linux), None);
    }
    assert_eq!(refusal(&["a/x", "b/X", "e", "é"], System::MacOs), None);
}

/// Returns what Windows stores for a tree, as `PATH=CONTENT` for a file and `PATH/` for a folder.
/// The tree is written in the same way, with `PATH>TARGET` for a link.
fn on_windows(tree: &str, settings: &str) -> Result<String, ArchiveError> {
    let file =
        |text: &str| Item::File { size: 1, executable: false, digest: Digest::of(text.as_bytes()) };
    let item = |word: &str| match (word.split_once('='), word.split_once('>')) {
        (Some((path, content)), _) => (path.to_owned(), file(content)),
        (_, Some((path, target))) => (path.to_owned(), Item::Link { target: target.into() }),
        _ => (word.trim_end_matches('/').to_owned(), Item::Folder),
    };
    let inventory: Inventory = tree.split(' ').map(item).collect();
    let word = |(path, item)| match ["1", "2"].into_iter().find(|content| item == file(content)) {
        Some(content) => format!("{path}={content}"),
        None if item == Item::Folder => format!("{path}/"),
        None => panic!("{path} is still a link"),
    };
    let stored = archive::as_stored(inventory, System::Windows, &limits(settings))?;
    Ok(stored.into_iter().map(word).collect::<Vec<_>>().join(" "))
}

#[test]
fn on_windows_a_link_becomes_a_copy_and_a_dangling_one_is_left_out() {
    assert_eq!(on_windows("a=1 b>c c>./a gone>no/such", "").unwrap(), "a=1 b=1 c=1");
    assert_eq!(
        on_windows("a=1 d/ d/f=2 d/up>../a e>d g>e/f", "").unwrap(),
        "a=1 d/ d/f=2 d/up=1 e/ e/f=2 e/up=1 g=2"
    );
}

#[test]
fn on_windows_a_copy_cannot_be_endless_or_exceed_the_limits() {
    for (tree, settings) in [
        ("here>.", ""),
        ("d/ d/e/ d/e/up>..", ""),
        ("a/ a/x>../b b/ b/x>../a", ""),
        ("a=1 b>a c>a", "unpacked_size = 2"),
        ("d/ d/a=1 d/b=1 e>d", "entries = 5"),
    ] {
        let error = on_windows(tree, settings).unwrap_err();
        assert!(
            matches!(error, ArchiveError::Unportable { reason: Unportable::LinkCopy, .. }),
            "{tree}: {error}"
        );
    }
}

#[test]
fn links_and_paths_longer_than_260_characters_can_be_read_after_unpacking() {
    let (folder, long) = (tempfile::tempdir().unwrap(), vec!["d".repeat(100); 4].join("/"));
    let layer =
        tar().pax(tar::EntryType::XHeader, "path", &format!("top/{long}")).file("cut", "deep");
    let layer = layer.link("again", "top").gz();
    archive::unpack([&layer[..]], &open(folder.path()), &limits("")).unwrap();
    for top in ["top", "again"] {
        assert_eq!(fs::read_to_string(folder.path().join(top).join(&long)).unwrap(), "deep");
    }
}

/// Names that are built from the pieces that Windows and macOS treat specially.
fn tricky_names() -> impl Strategy<Value = String> {
    "(a|A|b|é|É|e\u{301}|con|NUL|com1|~1|\\.|\\.txt| |:|\\\\|ß|SS){1,3}"
        .prop_filter("not a name", |name| name != "." && name != "..")
}

proptest! {
    #![proptest_config(seeded(300))]

    /// This is a model of how Windows finds a file, written apart from the rules.
    #[test]
    fn names_that_windows_accepts_mean_distinct_plain_files(
        names in prop::collection::btree_set(tricky_names(), 1..3)
    ) {
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        if refusal(&names, System::Windows).is_none() {
            let opened = |name: &&str| {
                name.split([':', '\\']).next().unwrap().trim_end_matches(['.', ' ']).to_uppercase()
            };
            prop_assert!(names.iter().all(|name| opened(name) == name.to_uppercase()));
            prop_assert_eq!(names.iter().map(opened).collect::<BTreeSet<_>>().len(), names.len());
            let stem = |name: &&str| opened(name).split('.').next().unwrap().trim_end().to_owned();
            prop_assert!(names.iter().all(|name| !["CON", "NUL", "COM1"].contains(&&*stem(name))));
            prop_assert_eq!(refusal(&names, System::MacOs), None);
        }
    }

    #[test]
    fn this_system_either_refuses_an_archive_or_stores_each_name_as_its_own_file(
        names in prop::collection::btree_set(tricky_names(), 1..4)
    ) {
        let layer = names.iter().fold(tar(), |tar, name| tar.file(name, name)).gz();
        let folder = tempfile::tempdir().unwrap();
        prop_assert!(archive::check(&layer[..], &limits("")).is_ok());
        let unpacked = archive::unpack([&layer[..]], &open(folder.path()), &limits(""));
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        match (unpacked, refusal(&names, System::current())) {
            (Err(ArchiveError::Unportable { reason, .. }), Some(expected)) => prop_assert_eq!(reason, expected),
            (Ok(_), None) => {
                prop_assert_eq!(folder.path().read_dir().unwrap().count(), names.len());
                for name in names {
                    let path = sys::canonicalize(folder.path()).unwrap().join(name);
                    prop_assert_eq!(fs::read_to_string(path).unwrap(), name);
                }
            }
            other => prop_assert!(false, "{other:?}"),
        }
    }
}
