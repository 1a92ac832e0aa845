//! Finds the login that uv would send to a package index. uv cannot download a source archive
//! without building it, so we download that ourselves, and uv leaves the login out of its URL.

use std::path::PathBuf;

use etcetera::BaseStrategy;
use mcpdepot_manifests::text::TextFile;
use percent_encoding::percent_decode_str;
use reqwest::Url;

use crate::sys::variable;

const INDEX_VARIABLES: [&str; 4] =
    ["UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"];

/// Returns the user name and the password for `url`. They are those of an index with the same
/// origin, or else those that `.netrc` has for its host.
pub(super) fn login_for(url: &Url) -> Option<(String, String)> {
    let login = |(name, index): (Option<String>, String)| {
        let index = Url::parse(&index).ok().filter(|index| index.origin() == url.origin())?;
        let name = name.unwrap_or_default().to_uppercase();
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let part = |key, in_url: &str| {
            variable(&format!("UV_INDEX_{name}_{key}"))
                .unwrap_or_else(|| percent_decode_str(in_url).decode_utf8_lossy().into())
        };
        let login =
            (part("USERNAME", index.username()), part("PASSWORD", index.password().unwrap_or("")));
        Some(login).filter(|login| *login != Default::default())
    };
    indexes().into_iter().find_map(login).or_else(|| {
        let hosts = netrc::Netrc::new().ok()?.hosts;
        let entry = hosts.get(url.host_str()?)?;
        Some((entry.login.clone(), entry.password.clone()))
    })
}

/// Returns the name, if it has one, and the URL of each index in uv's variables and settings.
fn indexes() -> Vec<(Option<String>, String)> {
    let mut all = Vec::new();
    for list in INDEX_VARIABLES.into_iter().filter_map(variable) {
        all.extend(list.split_whitespace().map(|index| match index.split_once('=') {
            Some((name, url)) if !name.contains(':') => (Some(name.to_owned()), url.to_owned()),
            _ => (None, index.to_owned()),
        }));
    }
    let users =
        etcetera::choose_base_strategy().map(|folders| folders.config_dir().join("uv/uv.toml"));
    let files = variable("UV_CONFIG_FILE").map(PathBuf::from).into_iter().chain(users);
    for file in files.chain(["/etc/uv/uv.toml".into()]) {
        let Ok(settings) =
            TextFile::required(&file).and_then(|file| file.toml::<serde_json::Value>())
        else {
            continue;
        };
        let text = |value: &serde_json::Value| value.as_str().map(str::to_owned);
        let named = settings["index"].as_array().into_iter().flatten();
        all.extend(named.filter_map(|index| Some((text(&index["name"]), text(&index["url"])?))));
        for table in [&settings, &settings["pip"]] {
            let extra = table["extra-index-url"].as_array().into_iter().flatten();
            all.extend(
                extra.chain([&table["index-url"]]).filter_map(|url| Some((None, text(url)?))),
            );
        }
    }
    all
}
