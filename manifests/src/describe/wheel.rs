//! A folder that one Python wheel was installed into: its `METADATA` and `entry_points.txt`.

use std::collections::BTreeMap;

use super::{CoreMetadata, Description, Folder, fill, python};
use crate::text::Diagnostic;

pub(super) fn read(folder: &Folder<'_>, into: &mut Description) -> Result<(), Diagnostic> {
    let mut names = folder.names("");
    names.retain(|name| name.ends_with(".dist-info"));
    let [info] = &names[..] else { return Ok(()) };
    let Some(file) = folder.read(&format!("{info}/METADATA"))? else { return Ok(()) };

    let metadata = CoreMetadata::new(&file.text);
    let field = |name: &str| metadata.field(name);
    let link = metadata.fields("Project-URL").find_map(|link| {
        let (label, url) = link.split_once(", ")?;
        label.eq_ignore_ascii_case("homepage").then(|| url.to_owned())
    });
    if into.lacks_start() {
        into.start_error = start(folder, info, &field("Name").unwrap_or_default(), into).err();
    }
    into.constrain_runtime("python", field("Requires-Python"));
    into.readme = Some(metadata.body.clone()).filter(|body| !body.trim().is_empty());

    let connector = &mut into.connector;
    fill(&mut connector.name, field("Name"));
    fill(&mut connector.description, field("Summary"));
    fill(&mut connector.homepage, field("Home-page").or(link));
    fill(&mut connector.license, field("License-Expression").or_else(|| field("License")));
    if connector.tags.is_empty() {
        let keywords = field("Keywords").unwrap_or_default();
        connector.tags = keywords.split_terminator(',').map(|word| word.trim().into()).collect();
    }
    if connector.version.is_none() {
        connector.version = field("Version").as_deref().and_then(python::to_semver);
    }
    Ok(())
}

/// Sets the start command from the wheel's console scripts and the compiled programs that it put in
/// `bin/`. If both have the same name, the console script is used.
fn start(
    folder: &Folder<'_>,
    info: &str,
    name: &str,
    into: &mut Description,
) -> Result<(), Diagnostic> {
    let path = format!("{info}/entry_points.txt");
    let text = folder.read(&path)?.map(|file| file.text).unwrap_or_default();
    let section = text.lines().map(str::trim).skip_while(|line| *line != "[console_scripts]");
    let scripts = section.skip(1).take_while(|line| !line.starts_with('['));
    let scripts = scripts.filter_map(|line| line.split_once('='));
    let compiled =
        folder.names("bin").into_iter().map(|name| (name.clone(), format!("bin/{name}")));
    let programs: BTreeMap<String, String> =
        compiled.chain(scripts.map(|(name, to)| (name.trim().into(), to.trim().into()))).collect();

    let diagnostic = |message: &str| Diagnostic::new(&folder.path.join(&path), message);
    match into.select_program(folder, name, &programs) {
        Ok(Some(file)) if folder.has_file(file) => into.start_file(folder, file),
        Ok(Some(script)) => python::start_script(folder, script, diagnostic, into)?,
        Ok(None) => {}
        Err(suggestion) => return Err(diagnostic(python::SEVERAL_SCRIPTS).suggest(suggestion)),
    }
    Ok(())
}
