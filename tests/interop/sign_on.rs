//! Single sign-on with npm's `oidc-provider` and Chromium, and signing keys with OpenSSL.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;
use crate::{node, prepared, screenshots, tool, tool_with_input};

pub const CLIENT_SECRET: &str = "a secret/with+symbols";

pub struct Provider {
    pub url: String,
    process: Running,
    owner: User,
}

impl Provider {
    /// Starts a provider for the registry at `host`. It knows Ada, who is in the group `engineering`.
    pub fn for_registry(host: &str) -> Self {
        let owner = User::new();
        let (process, address) = daemon(|address| {
            let mut node = node(&owner, include_str!("provider.mjs"));
            node.args([address, &format!("http://{host}/login/callback")]);
            node
        });
        let provider = Self { url: format!("http://{address}"), process, owner };
        provider.set_groups(&["engineering"]);
        provider
    }

    fn set_groups(&self, groups: &[&str]) {
        let claims = json!({ "preferred_username": "ada@example.com", "groups": groups });
        Api::new(&self.url, None).post("/people/u-17", claims).is(200);
    }

    /// The settings of a registry that is reached at `host`.
    pub fn settings(&self, host: &str) -> String {
        let url = &self.url;
        format!(
            "public_url = '{host}'\nci_issuers = ['{url}']\n[oidc]\nissuer = '{url}'\n\
             client_id = 'depot'\nclient_secret = '{CLIENT_SECRET}'\n\
             recheck = '1s'\naccess_token_lifetime = '2s'"
        )
    }

    /// Writes a program for `BROWSER`, in which Ada signs in, and returns its path. A second
    /// argument is a code that she types. It ends by writing what it printed to the file `done`.
    pub fn browser(&self) -> String {
        let (home, npm, shots) = (&self.owner.home, prepared("npm"), screenshots());
        home.write("sign_on.mjs", include_str!("sign_on.mjs"));
        let (at, npm) = (home.arg(), npm.display());
        home.write(
            "browser",
            format!(
                "#!/bin/sh\ncd '{npm}' && HOME='{at}' node --input-type=module - '{shots}' u-17 \"$@\" \
                 < '{at}/sign_on.mjs' > '{at}/log' 2>&1; mv '{at}/log' '{at}/done'"
            ),
        );
        std::fs::set_permissions(home.join("browser"), PermissionsExt::from_mode(0o755)).unwrap();
        home.join("browser").display().to_string()
    }

    fn assert_browser_succeeds(&self) {
        let done = self.owner.home.join("done");
        eventually("the browser has finished", || done.exists());
        assert_eq!(std::fs::read_to_string(done).unwrap(), "");
    }

    /// Takes Ada from her first login to her removal, at the registry that is reached at `host`.
    /// `admin` is its administrator.
    pub fn follow_ada(&self, host: &str, admin: &User) {
        admin.run(&["publish", Folder::server("").arg(), "acme/a:1.0.0", "--private"]).ok();
        admin.run(&["namespace", "share", "acme", "--group", "engineering"]).ok();
        let ada = User::of(host);
        let login = PendingLogin::of(ada.command(&["login", "--no-browser"]));
        Outcome::of(ada.program(self.browser()).args([&login.page, &login.code]), "").ok();
        self.assert_browser_succeeds();
        login.finish().ok().prints("as ada");
        let token = ada.text(&["token", "create"], "token");
        let script = Api::new(&format!("http://{host}"), Some(&token));
        let read = || script.manifest("acme/mcp/a", "1.0.0").status;

        // Each round needs a recheck with the refresh token that the one before it got.
        for (groups, status) in
            [(&[][..], 404), (&["engineering"], 200), (&[], 404), (&["engineering"], 200)]
        {
            self.set_groups(groups);
            eventually("the registry has heard", || (0..4).all(|_| read() == status));
        }
        // Her access token has expired by now, and the connector is started with no terminal.
        assert!(!Host::of(ada.command(&["run", "acme/a"])).tools().is_empty());

        Api::new(&self.url, None).post("/people/u-17", Value::Null).is(200);
        eventually("her token has stopped", || (0..4).all(|_| read() == 401));
        ada.run(&["pull", "acme/a"]).fails("no longer confirms");
    }

    pub fn job_token(&self, claims: Value) -> String {
        String::from_utf8(Api::new(&self.url, None).post("/job", claims).is(200).body).unwrap()
    }
}

/// Starts a registry with a provider. The provider has to know the registry's address in advance.
fn stage() -> (Provider, Server) {
    let host = free_address();
    let provider = Provider::for_registry(&host);
    let server = Server::by(User::new(), &provider.settings(&host), &["--listen", &host]);
    (provider, server)
}

#[test]
fn a_person_enters_a_code_follows_their_groups_and_is_removed() {
    let (provider, server) = stage();
    provider.follow_ada(&server.host, &server.admin());
}

#[test]
fn login_opens_the_browser_and_a_cached_connector_starts_while_the_provider_is_down() {
    let (mut provider, server) = stage();
    server.admin().run(&["publish", Folder::server("").arg(), "acme/a:1.0.0", "--private"]).ok();
    server.admin().run(&["namespace", "share", "acme", "--group", "engineering"]).ok();
    let ada = server.visitor().with("BROWSER", &provider.browser());
    let login = PendingLogin::of(ada.command(&["login"]));
    provider.assert_browser_succeeds();
    login.finish().ok().prints("as ada");
    ada.pull("acme/a");

    provider.process.0.kill().unwrap();
    eventually("a recheck has failed", || server.log().contains("cannot recheck"));
    ada.home.write("state/settings.toml", "revocation_refresh = '0s'");
    assert!(!Host::of(ada.command(&["run", "acme/a"])).tools().is_empty());
    ada.run(&["whoami"]).ok();
}

#[test]
fn openssl_and_mcpdepot_read_each_others_keys_with_a_passphrase() {
    let server = Server::start();
    let user = server.admin().with("MCPDEPOT_KEY_PASSPHRASE", "hush");
    user.run(&["keygen", "--passphrase", "--out", "ours"]).ok();
    let public = tool(&user, "openssl pkey -in ours.key -passin pass:hush -pubout").ok().stdout;
    assert_eq!(public, std::fs::read_to_string(user.home.join("ours.pub")).unwrap());

    let plain =
        tool(&user, "openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256").ok().stdout;
    tool_with_input(&user, "openssl pkey -pubout -out theirs.pub", &plain).ok();
    tool_with_input(&user, "openssl pkcs8 -topk8 -passout pass:hush -out theirs.key", &plain).ok();
    user.run(&["publish", Folder::connector("").arg(), "acme/a:1.0.0", "--sign", "theirs.key"])
        .ok();
    user.run(&["verify", "acme/a:1.0.0", "--key", "theirs.pub"]).ok();
}
