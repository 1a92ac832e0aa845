//! Working out what kind of source a path passed to `publish` or `show` is, and reading its
//! description.

use std::path::{Path, PathBuf};

use mcpdepot_manifests::archive::{self, Entry};
use mcpdepot_manifests::describe::{CONNECTOR_TOML, Description, ReadOptions};

use super::bundle;
use super::error::Result;
use crate::config::Config;

pub(crate) struct Described {
    pub description: Description,
    /// Where the connector's files are.
    pub folder: PathBuf,
    /// The bundle's entries, if the source is a bundle.
    pub bundled: Option<Vec<Entry>>,
    /// The description file, if the path named that file and not a folder.
    pub file: Option<PathBuf>,
}

/// Reads the description of the source at `path`, without using the network. `work` is a scratch
/// folder for anything that has to be unpacked or copied.
pub(crate) fn describe_path(
    config: &Config,
    path: &Path,
    read_options: ReadOptions<'_>,
    work: &Path,
) -> Result<Described> {
    let (limits, scratch) = (&config.settings.limits, work.join("source"));
    let in_folder = |folder: &Path, read_options| -> Result<Described> {
        let description =
            Description::read_for(folder, read_options, limits)?.require_start_command(folder)?;
        Ok(Described { description, folder: folder.to_owned(), bundled: None, file: None })
    };
    let is_description = path.extension().is_some_and(|extension| {
        extension.eq_ignore_ascii_case("json") || extension.eq_ignore_ascii_case("toml")
    });
    let parent = std::path::absolute(path)?.with_file_name("");
    let described = if path.is_dir() {
        in_folder(path, read_options)?
    } else if path.ends_with(CONNECTOR_TOML) && path.exists() {
        in_folder(&parent, read_options)?
    } else if bundle::is_bundle(path) {
        let bundled = Some(archive::entries_in(&bundle::unzip(path, &scratch, limits)?, ""));
        let manifest = scratch.join(bundle::MANIFEST);
        let read = Description::read_file(&manifest, read_options.os, limits)
            .and_then(|read| read.require_files(&manifest));
        let description =
            read.map_err(|diagnostic| diagnostic.in_file(&path.join(bundle::MANIFEST)))?;
        Described { description, folder: scratch, bundled, file: None }
    } else if is_description {
        let description = Description::read_file(path, read_options.os, limits)?;
        // Use the files next to the description only if its command refers to one. They are
        // unrelated if it describes a package or a remote server.
        let has_files = description
            .connector
            .run
            .iter()
            .flat_map(|run| run.templates())
            .any(|word| word.path_in_root().is_some());
        fs_err::create_dir(&scratch)?;
        Described {
            description,
            folder: if has_files { parent } else { scratch },
            bundled: None,
            file: Some(path.to_owned()),
        }
    } else {
        let name = path.file_name().unwrap_or_default();
        fs_err::create_dir(&scratch)?;
        fs_err::copy(path, scratch.join(name))?;
        in_folder(&scratch, ReadOptions { bin: name.to_str(), ..read_options })?
    };
    described.description.warnings.iter().for_each(|warning| config.reporter.warn(warning));
    Ok(described)
}
