//! Reads the examples that a package gives of how to start it: in its `server.json`, its MCPB
//! manifest and its README.

use std::path::Path;

use jsonc_parser::cst::CstRootNode;
use mcpdepot_manifests::Limits;
use mcpdepot_manifests::connector::{Argument, Template, Variable};
use mcpdepot_manifests::describe::Description;
use mcpdepot_manifests::text::TextFile;
use serde_json::Value;

/// The arguments that follow the program, and each variable with its value.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Example {
    pub words: Vec<String>,
    pub variables: Vec<(String, String)>,
}

/// Returns the text of the README in `root`, which is empty if there is none that can be read.
pub(super) fn readme(root: &Path) -> String {
    let mut files = root.read_dir().into_iter().flatten().flatten();
    let found = files.find(|file| file.file_name().eq_ignore_ascii_case("readme.md"));
    found
        .and_then(|file| TextFile::required(&file.path()).ok())
        .map(|file| file.text)
        .unwrap_or_default()
}

/// Returns the examples in the description files in `root`. One that cannot be read gives none.
pub(super) fn in_descriptions(root: &Path, limits: &Limits) -> Vec<Example> {
    let read = |name| Description::read_file(&root.join(name), "", limits).ok();
    let example = |Description { connector, package, .. }| {
        let arguments =
            package.map(|package| package.args).or(connector.run.map(|run| run.args))?;
        let fill = |word: &Template| match word.variables().next() {
            Some(name) => connector.env.get(name)?.default.as_ref().map(Template::to_string),
            None => None,
        };
        // The argument under `${root}` is the server's own file.
        let words = arguments.iter().flat_map(|argument| match argument {
            Argument::Plain(word) if word.path_in_root().is_some() => Vec::new(),
            Argument::Plain(word) => {
                vec![fill(word).unwrap_or(word.to_string().replace("${env.", "${"))]
            }
            Argument::Repeated { .. } => Argument::words(std::slice::from_ref(argument)),
            _ => Vec::new(),
        });
        let is_needed = |(_, variable): &(&String, &Variable)| {
            variable.required || variable.secret || variable.fixed
        };
        let variables = connector.env.iter().filter(is_needed).map(|(name, variable)| {
            (name.clone(), variable.default.as_ref().map(Template::to_string).unwrap_or_default())
        });
        Some(Example { words: words.collect(), variables: variables.collect() })
    };
    ["server.json", "manifest.json"].into_iter().filter_map(read).filter_map(example).collect()
}

/// Returns the examples in the code blocks of `readme`: editors' settings, and then shell commands.
pub(super) fn in_readme(readme: &str, package: &str) -> Vec<Example> {
    let (mut settings, mut commands) = (Vec::new(), Vec::new());
    for block in readme.split("```").skip(1).step_by(2) {
        let code = block.split_once('\n').map_or("", |(_, code)| code);
        // An example often shows only one member of an object.
        let parse =
            |text: &str| CstRootNode::parse(text, &Default::default()).ok()?.to_serde_value();
        let mut pending = Vec::from_iter(parse(code).or_else(|| parse(&format!("{{{code}}}"))));
        while let Some(value) = pending.pop() {
            settings.extend(in_settings(&value, package));
            match value {
                Value::Object(members) => {
                    pending.extend(members.into_iter().map(|(_, value)| value))
                }
                Value::Array(items) => pending.extend(items),
                _ => {}
            }
        }
        let lines = code.replace("\\\r\n", " ").replace("\\\n", " ");
        commands.extend(lines.lines().filter_map(|line| in_command(line, package)));
    }
    settings.into_iter().chain(commands).collect()
}

/// Reads an entry such as those under `mcpServers`.
fn in_settings(entry: &Value, package: &str) -> Option<Example> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let list = |key| entry[key].as_array().into_iter().flatten().map(text);
    let command = entry["command"].as_str().map(str::to_owned);
    let words: Vec<_> = command.into_iter().chain(list("command")).chain(list("args")).collect();
    let variables = entry["env"].as_object().into_iter().flatten();
    let variables = variables.map(|(name, value)| (name.clone(), text(value))).collect();
    // The arguments of a container are Docker's, but its variables are the server's.
    let own = after_program(&words, package).filter(|_| words[0] != "docker");
    (!words.is_empty()).then(|| Example { words: own.unwrap_or_default().to_vec(), variables })
}

/// Reads a line such as `KEY=value npx -y package --stdio`.
fn in_command(line: &str, package: &str) -> Option<Example> {
    let words = shlex::split(line)?;
    let (before, command) =
        words.split_at(words.iter().position(|word| ["npx", "uvx", "bunx"].contains(&&**word))?);
    let variables = before.iter().filter_map(|word| word.split_once('='));
    let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let own = after_program(command, package)?
        .iter()
        .take_while(|word| !["|", "&&", ">"].contains(&&***word));
    Some(Example { words: own.cloned().collect(), variables })
}

/// Returns the words after the one that names the package or its script.
fn after_program<'a>(words: &'a [String], package: &str) -> Option<&'a [String]> {
    let plain = |name: &str| name.to_lowercase().replace('_', "-");
    let is_program = |word: &String| {
        let rest = plain(word).strip_prefix(&plain(package)).map(str::to_owned);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['@', '=', '[']))
            || [".js", ".mjs", ".py"].iter().any(|end| word.ends_with(end))
    };
    let at = words.iter().position(is_program)?;
    // With `--from` or `--package`, the next word is the name of the package's program.
    let names_program = at > 0 && ["--from", "--package", "-p"].contains(&&*words[at - 1]);
    words.get(at + 1 + usize::from(names_program)..)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_readme_gives_its_settings_and_its_commands_in_the_forms_that_people_write() {
        let readme = r#"
```sh
KEY=1 uvx --from wiki_mcp==1.0 wiki \
  serve | tee log
npx another-package --stdio
```
```jsonc
"wiki": { // only a part of the file
  "command": "npx", "args": ["-y", "wiki-mcp@latest", "--stdio",], "env": { "PORT": 80 } }
```
```json
{ "mcpServers": { "wiki": { "command": "docker", "args": ["run", "wiki-mcp"], "env": { "A": "" } } } }
```"#;
        let found = in_readme(readme, "wiki-mcp");
        let found =
            found.iter().map(|Example { words, variables }| format!("{words:?} {variables:?}"));
        let expected =
            [r#"["--stdio"] [("PORT", "80")]"#, r#"[] [("A", "")]"#, r#"["serve"] [("KEY", "1")]"#];
        assert_eq!(found.collect::<Vec<_>>(), expected);
    }
}
