//! Packing gives the same bytes every time, and unpacking gives back what was packed.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use mcpdepot_manifests::archive::{self, Entry, Kind};
use mcpdepot_manifests::{Digest, sys};
use proptest::prelude::*;

use crate::{limits, open, seeded};

#[derive(Clone, Debug, PartialEq)]
enum Node {
    File(Vec<u8>, bool),
    Link(String),
    Folder(BTreeMap<String, Node>),
}

/// Makes the files, and returns their entries.
fn write(root: &Path, prefix: &str, nodes: &BTreeMap<String, Node>) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (name, node) in nodes {
        let path = format!("{prefix}{name}");
        let kind = match node {
            Node::File(content, executable) => {
                fs::write(root.join(&path), content).unwrap();
                Kind::File { size: content.len() as u64, executable: *executable }
            }
            Node::Link(target) => Kind::Link { target: target.clone() },
            Node::Folder(inner) => {
                fs::create_dir(root.join(&path)).unwrap();
                entries.extend(write(root, &format!("{path}/"), inner));
                Kind::Folder
            }
        };
        entries.push(Entry { path, kind });
    }
    entries
}

fn read(folder: &Path) -> BTreeMap<String, Node> {
    let node = |entry: fs::DirEntry| {
        let (path, metadata) = (entry.path(), entry.metadata().unwrap());
        let node = match metadata.file_type() {
            kind if kind.is_dir() => Node::Folder(read(&path)),
            kind if kind.is_symlink() => {
                Node::Link(fs::read_link(path).unwrap().to_str().unwrap().into())
            }
            _ => {
                Node::File(fs::read(path).unwrap(), sys::is_executable(&metadata).unwrap_or(false))
            }
        };
        (entry.file_name().into_string().unwrap(), node)
    };
    folder.read_dir().unwrap().map(Result::unwrap).map(node).collect()
}

/// Returns what Windows stores for a tree whose links all lead to nothing.
fn without_modes(nodes: BTreeMap<String, Node>) -> BTreeMap<String, Node> {
    let stored = |(name, node)| match node {
        Node::File(content, _) => Some((name, Node::File(content, false))),
        Node::Link(_) => None,
        Node::Folder(inner) => Some((name, Node::Folder(without_modes(inner)))),
    };
    nodes.into_iter().filter_map(stored).collect()
}

fn pack(root: &Path, entries: &[Entry], threads: usize) -> Result<Vec<u8>, archive::ArchiveError> {
    let mut layer = Vec::new();
    let described =
        archive::pack(&open(root), entries, &mut layer, threads.try_into().unwrap(), &limits(""))?;
    assert_eq!(described, (Digest::of(&layer), layer.len() as u64));
    Ok(layer)
}

fn trees() -> impl Strategy<Value = BTreeMap<String, Node>> {
    let name = || {
        if cfg!(target_os = "linux") {
            "[a-z][a-z. _-]{0,8}|\\.\\.[a-z]|[é日🦀\\\\\n]{1,30}|[a-z]{95,105}"
        } else {
            "x[a-z. _-]{0,7}[a-z]|\\.\\.[a-z]|[é日🦀]{1,30}|[a-z]{95,105}"
        }
    };
    let leaf = prop_oneof![
        4 => (prop::collection::vec(any::<u8>(), 0..1100), any::<bool>()).prop_map(|(c, x)| Node::File(c, x)),
        1 => "(\\./)?[0-9]{1,120}(//?[A-Z]{1,9}/?)?".prop_map(Node::Link),
    ];
    let folder = move |inner| prop::collection::btree_map(name(), inner, 0..5);
    folder(leaf.prop_recursive(3, 24, 5, move |inner| folder(inner).prop_map(Node::Folder)).boxed())
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn any_tree_round_trips_and_entry_order_does_not_change_the_layer(tree in trees()) {
        let (from, to) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let mut entries = write(from.path(), "", &tree);
        let layer = pack(from.path(), &entries, 1).unwrap();
        entries.reverse();
        prop_assert_eq!(&layer, &pack(from.path(), &entries, 2).unwrap());

        let inventory = archive::unpack([&layer[..]], &open(to.path()), &limits("")).unwrap();
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        prop_assert_eq!(archive::entries_in(&inventory, ""), entries);
        prop_assert_eq!(read(to.path()), if cfg!(windows) { without_modes(tree) } else { tree });
    }
}

/// If this fails after an upgrade of flate2 or zlib-rs, the compressed bytes have changed, and
/// republishing an unchanged connector would give a different digest.
#[test]
fn a_layer_of_several_blocks_has_one_known_digest_on_any_number_of_threads() {
    let text: String = (0..400_000u64).map(|n| format!("line {}\n", n * n % 9973)).collect();
    let tree = BTreeMap::from([
        ("big".to_owned(), Node::File(text.into(), true)),
        ("empty".to_owned(), Node::Folder(BTreeMap::new())),
        ("link".to_owned(), Node::Link("big".to_owned())),
    ]);
    let (from, to) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let entries = write(from.path(), "", &tree);
    for threads in [1, 2, 3, 8] {
        assert_eq!(
            Digest::of(&pack(from.path(), &entries, threads).unwrap()).as_str(),
            "sha256:197214ca1185139731a2bf92b9937272519c5e9f58deb45b5b48120a2ab48ef6"
        );
    }
    let layer = pack(from.path(), &entries, 2).unwrap();
    archive::unpack([&layer[..]], &open(to.path()), &limits("")).unwrap();
    assert!(
        fs::read(to.path().join("link")).unwrap() == fs::read(from.path().join("big")).unwrap()
    );
}

#[test]
fn a_file_that_changes_size_during_packing_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a"), "12").unwrap();
    for size in [1, 3] {
        let entries = [Entry { path: "a".into(), kind: Kind::file(size, 0o644) }];
        assert!(format!("{:?}", pack(folder.path(), &entries, 1)).contains("changed while"));
    }
}
