//! The rules that every archive must follow. They are checked against an in-memory model of the
//! tree, and never access the file system.

use std::collections::{BTreeMap, HashMap};

use super::{ArchiveError, Kind, Violation};
use crate::Limits;

/// An index into [`Rules::nodes`].
type Id = usize;
const ROOT: Id = 0;
/// The number of symbolic links that Linux follows when it resolves one path.
const MAX_LINK_HOPS: usize = 40;
const MAX_COMPONENT_BYTES: usize = 255;

struct Node {
    parent: Id,
    kind: Kind,
    /// False for a folder that has had no entry of its own so far. For example, the entry `a/b`
    /// implies the folder `a`.
    listed: bool,
}

/// Checks the entries of one tree. They may be added in any order.
pub(super) struct Rules {
    limits: Limits,
    nodes: Vec<Node>,
    children: HashMap<(Id, Box<str>), Id>,
    links: Vec<(Id, String)>,
    entries: u64,
    size: u64,
    names_size: u64,
}

impl Rules {
    pub(super) fn new(limits: &Limits) -> Self {
        Self {
            limits: *limits,
            nodes: vec![Node { parent: ROOT, kind: Kind::Folder, listed: false }],
            children: HashMap::new(),
            links: Vec::new(),
            entries: 0,
            size: 0,
            names_size: 0,
        }
    }

    /// Checks and adds an entry. Returns its normalized path, which is empty for the root folder.
    pub(super) fn admit(&mut self, name: &str, kind: &Kind) -> Result<String, Violation> {
        let parts = self.split(name)?;
        let path = parts.join("/");
        let Some((last, folders)) = parts.split_last() else {
            self.count(0)?;
            return if *kind == Kind::Folder { Ok(path) } else { Err(Violation::BadName) };
        };

        let (mut parent, mut length) = (ROOT, 0);
        for part in folders {
            length += part.len();
            parent = match self.child(parent, part) {
                Some(id) => id,
                None => self.insert(parent, part, length, Kind::Folder)?,
            };
            match self.nodes[parent].kind {
                Kind::Folder => length += 1,
                Kind::File { .. } => return Err(Violation::BeneathFile(path[..length].into())),
                Kind::Link { .. } => return Err(Violation::ThroughLink(path[..length].into())),
            }
        }
        let id = match self.child(parent, last) {
            None => self.insert(parent, last, path.len(), kind.clone())?,
            Some(id) if !self.nodes[id].listed && *kind == Kind::Folder => id,
            Some(_) => return Err(Violation::Duplicate),
        };
        self.nodes[id].listed = true;

        match kind {
            Kind::Folder => {}
            Kind::File { size, .. } => {
                self.size = self.size.saturating_add(*size);
                self.limits.unpacked_size().check(self.size)?;
            }
            Kind::Link { target } => {
                if target.is_empty() || target.contains('\0') {
                    return Err(Violation::BadName);
                }
                self.limits.path_length().check(target.len() as u64)?;
                self.count_name_bytes(target.len())?;
                self.links.push((id, path.clone()));
            }
        }
        Ok(path)
    }

    /// Looks up the target of a hard link, which must be an earlier file. Returns its normalized
    /// path and its kind.
    pub(super) fn earlier_file(&self, name: &str) -> Result<(String, Kind), Violation> {
        let refusal = || Violation::HardLink(name[..name.floor_char_boundary(512)].to_owned());
        let parts = self.split(name).map_err(|_| refusal())?;
        let found = parts.iter().try_fold(ROOT, |parent, part| self.child(parent, part));
        match found.map(|id| &self.nodes[id].kind) {
            Some(kind @ Kind::File { .. }) => Ok((parts.join("/"), kind.clone())),
            _ => Err(refusal()),
        }
    }

    /// Counts an entry against the limits. Entries that create nothing, such as global headers,
    /// count too.
    pub(super) fn count(&mut self, path_length: usize) -> Result<(), Violation> {
        self.entries += 1;
        self.limits.entries().check(self.entries)?;
        self.count_name_bytes(path_length)
    }

    /// What is left of the limits after the entries so far.
    pub(super) fn remaining(&self) -> Limits {
        self.limits.minus(self.entries, self.size, self.names_size)
    }

    /// Checks the targets of all symbolic links. They can be resolved only after every entry has
    /// been added.
    pub(super) fn finish(self) -> Result<(), ArchiveError> {
        let mut resolved = HashMap::new();
        for (id, path) in &self.links {
            self.follow(*id, 0, &mut resolved).map_err(|violation| violation.in_entry(path))?;
        }
        Ok(())
    }

    /// Checks all symbolic links, as [`finish`](Self::finish) does, and returns the path of the
    /// file or folder that each one leads to. That is `None` if the tree has no such path.
    pub(super) fn link_targets(self) -> Result<BTreeMap<String, Option<String>>, ArchiveError> {
        let names: HashMap<Id, &str> =
            self.children.iter().map(|((_, name), id)| (*id, &**name)).collect();
        let path_of = |id| {
            let upwards = std::iter::successors(Some(id), |id: &Id| Some(self.nodes[*id].parent));
            let mut parts: Vec<&str> = upwards.map_while(|id| names.get(&id).copied()).collect();
            parts.reverse();
            parts.join("/")
        };
        let (mut resolved, mut targets) = (HashMap::new(), BTreeMap::new());
        for (id, path) in &self.links {
            let target = self.follow(*id, 0, &mut resolved).map_err(|rule| rule.in_entry(path))?;
            targets.insert(path.clone(), target.map(path_of));
        }
        Ok(targets)
    }

    /// Resolves `id` to a file or a folder, following links. Returns `None` if it resolves to a
    /// path that does not exist. `resolved` caches the result for each link.
    fn follow(
        &self,
        id: Id,
        hops: usize,
        resolved: &mut HashMap<Id, Option<Id>>,
    ) -> Result<Option<Id>, Violation> {
        let target = match &self.nodes[id].kind {
            Kind::Folder | Kind::File { .. } => return Ok(Some(id)),
            Kind::Link { target } => target,
        };
        if let Some(current) = resolved.get(&id) {
            return Ok(*current);
        } else if hops > MAX_LINK_HOPS {
            return Err(Violation::LinkLoop);
        } else if target.starts_with('/') {
            return Err(Violation::LinkOutside);
        }
        let mut current = Some(self.nodes[id].parent);
        for part in components(target) {
            current = match (current.filter(|id| self.nodes[*id].kind == Kind::Folder), part) {
                (Some(ROOT), "..") => return Err(Violation::LinkOutside),
                (Some(folder), "..") => Some(self.nodes[folder].parent),
                // A path that is missing from the archive may still exist on disk, on a
                // case-insensitive file system or because it is added later. If it is a link there,
                // `..` could lead anywhere.
                (None, "..") => return Err(Violation::LinkUndecidable),
                (Some(folder), _) => match self.child(folder, part) {
                    Some(next) => self.follow(next, hops + 1, resolved)?,
                    None => None,
                },
                (None, _) => None,
            };
        }
        resolved.insert(id, current);
        Ok(current)
    }

    fn split<'a>(&self, name: &'a str) -> Result<Vec<&'a str>, Violation> {
        self.limits.path_length().check(name.len() as u64)?;
        let parts: Vec<&str> = components(name).collect();
        if name.starts_with('/') {
            Err(Violation::Absolute)
        } else if name.contains('\0') {
            Err(Violation::BadName)
        } else if parts.contains(&"..") {
            Err(Violation::ParentPart)
        } else if parts.iter().any(|part| part.len() > MAX_COMPONENT_BYTES) {
            Err(Violation::PartTooLong)
        } else {
            Ok(parts)
        }
    }

    fn child(&self, parent: Id, name: &str) -> Option<Id> {
        self.children.get(&(parent, name.into())).copied()
    }

    fn insert(
        &mut self,
        parent: Id,
        name: &str,
        path_length: usize,
        kind: Kind,
    ) -> Result<Id, Violation> {
        self.count(path_length)?;
        let id = self.nodes.len();
        self.nodes.push(Node { parent, kind, listed: false });
        self.children.insert((parent, name.into()), id);
        Ok(id)
    }

    fn count_name_bytes(&mut self, length: usize) -> Result<(), Violation> {
        self.names_size += length as u64;
        Ok(self.limits.names_size().check(self.names_size)?)
    }
}

fn components(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|part| !matches!(*part, "" | "."))
}
