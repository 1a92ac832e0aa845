//! Working out a variant's platform from the native code in it.

use mcpdepot_manifests::archive::{Entry, Kind};
use mcpdepot_manifests::connector::Platform;

use super::draft::Draft;
use super::error::{PublishError, Result};
use crate::runtime::{Language, Native, this_machine};

/// Returns the variant's platform, or `None` if it runs anywhere. `asked` is the platform that the
/// author named, if any.
///
/// Packages often carry native code for many platforms, or a helper program for Windows. So only
/// the code for the target platform counts, unless the server itself is built for another one.
pub(super) fn platform(draft: &Draft, asked: Option<&Platform>) -> Result<Option<Platform>> {
    let command = draft.connector.run.as_ref().and_then(|run| run.command.path_in_root());
    let (mut required, mut modules, mut all) = (Vec::new(), Vec::new(), Vec::new());
    for Entry { path, kind } in draft.code.iter().chain(&draft.deps) {
        if matches!(kind, Kind::File { .. })
            && let Some(Native { mut platforms, needs_node_abi }) =
                Native::read(&draft.folder.join(path))?
        {
            for platform in platforms.iter_mut().filter(|_| needs_node_abi) {
                platform.abi = draft.installed_with.as_ref().map(|node| node.abi.clone());
            }
            if Some(path.as_str()) == command {
                required.clone_from(&platforms);
            } else if [".node", ".so", ".pyd"].iter().any(|end| path.ends_with(end)) {
                modules.extend(platforms.clone());
            }
            all.extend(platforms);
        }
    }
    // Native modules that the author installed or built by hand may all be for one other platform.
    // In that case, they decide the platform.
    if required.is_empty()
        && draft.deps.is_empty()
        && modules.iter().all(|one| one.same_machine(&modules[0]))
    {
        required = modules;
    }

    let wanted = asked.unwrap_or(this_machine());
    let mut label =
        match (required.iter().any(|built| built.same_machine(wanted)), required.first(), asked) {
            (false, Some(built), Some(asked)) => {
                return Err(PublishError::BuiltFor {
                    built: built.to_string(),
                    asked: asked.to_string(),
                });
            }
            (false, Some(built), None) => built.clone(),
            _ => wanted.clone(),
        };
    all.retain(|found| found.same_machine(&label));
    if all.is_empty() && asked.is_none() && !draft.is_os_specific {
        return Ok(None);
    }
    let explicit = asked.cloned().unwrap_or_default();
    if let Some((abi, language)) = explicit.abi.as_deref().zip(Language::of(&draft.connector))
        && Language::of_abi(abi) != language
    {
        return Err(PublishError::Invalid(format!(
            "{abi} is not an ABI of {}, which starts this connector",
            language.name()
        )));
    }
    label.libc = explicit.libc.or_else(|| all.iter().filter_map(|found| found.libc.clone()).min());
    let abis = || all.iter().filter_map(|found| found.abi.clone());
    let used = draft.installed_with.as_ref().map(|runtime| &runtime.abi);
    label.abi =
        explicit.abi.or_else(|| abis().find(|abi| Some(abi) == used)).or_else(|| abis().max());
    Ok(Some(label))
}
