// The hidden part of the examples in the API's documentation, which `cargo test` runs.

type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Starts a private registry on loopback, publishes `acme/mcp/wiki:1.2.0` to it, and runs `example`
/// with options for a scratch home and with a token for that registry.
fn with_registry(example: impl AsyncFnOnce(mcpdepot::Options, String) -> Outcome) -> Outcome {
    use mcpdepot_registry::{Server, Settings};

    let scratch = tempfile::tempdir()?;
    let token = Server::generate_token();
    // SAFETY: each example runs in its own process, which has no other thread yet.
    unsafe {
        std::env::set_var("HOME", scratch.path());
        std::env::set_var("USERPROFILE", scratch.path());
        std::env::set_var("MCPDEPOT_NO_KEYRING", "1");
    }
    let wiki = scratch.path().join("wiki");
    std::fs::create_dir(&wiki)?;
    let run = if cfg!(windows) {
        r#"run.command = "node"
        run.args = ["-e", """process.stdin.on('data', () => console.log('{"jsonrpc":"2.0","id":1,"result":{}}'))"""]"#
    } else {
        r#"run.command = "sh"
        run.args = ["-c", """while read -r _; do echo '{"jsonrpc":"2.0","id":1,"result":{}}'; done"""]"#
    };
    let secret = "env.WIKI_TOKEN = { secret = true, required = true }";
    std::fs::write(wiki.join("connector.toml"), format!("{secret}\n{run}"))?;

    tokio::runtime::Runtime::new()?.block_on(async {
        let mut settings = Settings::default();
        (settings.listen, settings.private) = ("127.0.0.1:0".parse()?, Some(true));
        let server = Server::open(settings, &scratch.path().join("registry"), None).await?;
        server.set_admin_token(&token).await?;

        let login = mcpdepot::RegistryCredentials::token(&token);
        let mut options = mcpdepot::Options::default().credentials(move |_| Some(login.clone()));
        (options.home, options.registry) = (Some(scratch.path().join("home")), Some(server.local_url()));
        let run = async {
            let (author, mut packing) = (mcpdepot::Client::new(options.clone())?, mcpdepot::PackOptions::default());
            packing.no_probe = true;
            let package = author.pack(&wiki, packing).await?;
            author.publish(&package, &"acme/mcp/wiki:1.2.0".parse()?).await?;
            example(options, token).await
        };
        tokio::select! {
            outcome = run => outcome,
            stopped = server.run(std::future::pending()) => Err(format!("{stopped:?}").into()),
        }
    })
}
