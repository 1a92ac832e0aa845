//! Popular servers, published as a newcomer would, and the recipes. Each server runs only in the
//! sandbox, or with the network cut off.

use crate::support::*;
use crate::{cut_off, prepared};

fn with_node(major: u32, user: User) -> User {
    let node = prepared(&format!("network/node{major}/bin"));
    let path = format!("{}:{}", node.display(), std::env::var("PATH").unwrap());
    with_indexes(user).with("PATH", &path)
}

/// Returns an author who has Node 22, which many servers now need.
fn author(user: User) -> User {
    with_node(22, user)
}

/// Publishes `package` with no flags, and then with the suggested command if there is one. Returns
/// the flags with which it listed tools, or else the last lines of the output.
fn publish(package: &str) -> Result<String, String> {
    let (user, typed) =
        (author(User::new()), ["publish", package, "acme/real:dev", "--dry-run", "--json"]);
    let (mut outcome, mut flags) = (user.run(&typed), String::new());
    if let Some(command) = suggested_command(&outcome) {
        outcome = user.run(&command.iter().map(String::as_str).collect::<Vec<_>>());
        flags = command[typed.len()..].join(" ");
    }
    match outcome.stdout.parse::<Value>() {
        Ok(result) if result["variants"][0]["tools"][0].is_string() => Ok(flags),
        _ => Err(outcome.stderr),
    }
}

#[test]
fn a_server_that_needs_arguments_a_key_or_older_dependencies_works_at_the_second_command() {
    for (package, flags) in [
        ("npm:figma-developer-mcp@0.13.2", "--arg --stdio --secret FIGMA_API_KEY"),
        ("pypi:excel-mcp-server==2.2.2", "--arg stdio"),
        ("pypi:office-powerpoint-mcp-server==2.0.7", "--before 2025-12-31"),
    ] {
        assert_eq!(publish(package).as_deref(), Ok(flags));
    }
}

#[test]
fn a_package_that_asks_for_a_newer_node_is_tried_on_the_one_that_is_installed() {
    let user = with_node(20, User::new());
    let typed = ["publish", "npm:@sentry/mcp-server@0.39.0", "acme/real", "--dry-run"];
    let command = suggested_command(&user.run(&typed).fails("install that version")).unwrap();
    assert_eq!(command[typed.len()..][..2], ["--runtime", ">=20"]);
}

#[test]
#[ignore = "takes half an hour"]
fn the_share_of_popular_servers_that_work_at_the_first_or_second_command() {
    let list = std::env::var("MCPDEPOT_POPULAR").unwrap_or(include_str!("popular.txt").to_owned());
    let packages: Vec<_> =
        list.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let works = |package: &&&str| {
        let outcome = publish(package);
        println!(
            "{package}: {}",
            outcome
                .as_ref()
                .map_or_else(|output| format!("FAILED\n{output}"), |flags| format!("ok {flags}"))
        );
        outcome.is_ok()
    };
    let working = packages.iter().filter(works).count();
    println!("{working} of {} work", packages.len());
    // This guards against a regression. docs/reference/testing.md has the share and the goal.
    assert!(working * 10 >= packages.len() * 7);
}

/// Publishes a recipe, and has another user start it with the network cut off.
fn starts(recipe: &str) -> Outcome {
    let server = Server::start();
    let published =
        author(server.admin()).run(&["publish", &format!("recipe:{recipe}"), "acme/real"]);
    if published.code != Some(0) {
        return published;
    }
    let user = author(server.visitor());
    user.pull("acme/real");
    user.home.write("work/a", "");
    let mut doctor = cut_off(&user, &user.binary);
    for (name, variable) in
        user.json(&["show", "acme/real"])["config"]["env"].as_object().into_iter().flatten()
    {
        let value = match name {
            _ if name.ends_with("_DIR") || name.ends_with("_PATH") => {
                user.home.join("work").display().to_string()
            }
            _ if name.contains("REDIS") => "redis://example.invalid".to_owned(),
            _ if name.ends_with("_URL") || name.ends_with("_HOSTS") => {
                "https://example.invalid".to_owned()
            }
            _ => "dummy".to_owned(),
        };
        doctor.envs((variable["required"] == true).then_some((name, value)));
    }
    Outcome::of(doctor.args(["doctor", "acme/real"]), "")
}

#[test]
fn a_recipe_is_published_with_its_secret_and_its_hosts() {
    starts("github").ok().prints("ready, with 26 tools").prints("network api.github.com");
}

#[test]
#[ignore = "takes ten minutes"]
fn every_recipe_is_published_and_starts() {
    let recipes = User::new().json(&["recipes"]);
    let names = recipes.as_array().unwrap().iter().map(|recipe| recipe["name"].as_str().unwrap());
    let failed: Vec<_> = names
        .map(|name| (name, starts(name)))
        .filter(|(_, outcome)| outcome.code != Some(0))
        .collect();
    assert!(failed.is_empty(), "{failed:#?}");
}
