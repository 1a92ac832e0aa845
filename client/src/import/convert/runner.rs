//! Reading the package from a command such as `npx -y PACKAGE`.

use std::sync::LazyLock;

use mcpdepot_manifests::connector::{Argument, Template};
use mcpdepot_manifests::describe::Package;
use regex::Regex;

use super::Result;

/// Returns the package that a command runs, and the arguments that the package gets.
pub(super) fn package_of(command: &str, mut args: Vec<String>) -> Result<(Package, Vec<String>)> {
    /// Only a name and a version. A URL may hold a password, and a path exists only here.
    static SPEC: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(@[\w.-]+/)?\w[\w.-]*(\[[\w,-]+\])?([@=<>~!][\w.*+^~<>=!,-]*)?$")
            .expect("it is a constant")
    });
    let file = command.rsplit(['/', '\\']).next().unwrap_or_default().to_ascii_lowercase();
    let program = file.trim_end_matches(".exe").trim_end_matches(".cmd");
    let (runner, skipped) =
        match (program, &args.iter().map(String::as_str).collect::<Vec<_>>()[..]) {
            ("cmd", ["/c" | "/C", _, ..]) => {
                return package_of(&args[1].clone(), args.split_off(2));
            }
            ("pnpm" | "yarn", ["dlx", ..]) | ("bun", ["x", ..]) => ("npx", 1),
            ("uv", ["tool", "run", ..]) => ("uvx", 2),
            _ => (program, 0),
        };
    let words: Vec<_> =
        args[skipped..].iter().map(|word| Argument::Plain(Template::literal(word))).collect();
    let package = Package::run_by(runner, &words)?;
    let mut package = package.ok_or("it starts a program on this machine, and not npx or uvx")?;
    let rest = args.split_off(args.len() - std::mem::take(&mut package.args).len());
    let is_published = package.bin.iter().chain([&package.spec]).all(|text| SPEC.is_match(text));
    match is_published {
        true => Ok((package, rest)),
        false => Err("its package does not come from npm or PyPI".to_owned()),
    }
}

/// Returns a package's name, without a version or extras.
pub(in crate::import) fn name_of(package: &Package) -> &str {
    let mut ends =
        package.spec.match_indices(['@', '=', '<', '>', '~', '!', '[']).map(|(at, _)| at);
    &package.spec[..ends.find(|at| *at > 0).unwrap_or(package.spec.len())]
}
