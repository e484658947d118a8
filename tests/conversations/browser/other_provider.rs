//! Signing in through `oidc-provider`, a certified OpenID Connect provider, behind a proxy that serves the pages below a
//! path.

use std::{
    net::TcpStream,
    process::{Child, Stdio},
};

use axum::{Router, body::Bytes, http::request::Parts};
use fantoccini::Locator;
use serde_json::json;
use tokio::runtime::Runtime;

use super::chromium::{Browser, free_port};
use crate::support::{APP, World, eventually, isolated, listen, required_env, root, run_page, send};

const PREFIX: &str = "/tools/plangate";
const SECRET: &str = "the-secret-of-the-client";
/// The provider's own development pages take any password. It puts `groups` only in UserInfo.
const PROVIDER: &str = r#"
const [modules, port, client] = process.argv.slice(1);
const { default: Provider } = await import(`${modules}/oidc-provider/lib/index.js`);
new Provider(`http://127.0.0.1:${port}`, {
  clients: [JSON.parse(client)],
  claims: { profile: ["preferred_username"], groups: ["groups"] },
  findAccount: (_, id) => ({
    accountId: id,
    claims: () => ({ sub: id, preferred_username: id, groups: id === "author" ? ["sre"] : ["sales"] }),
  }),
}).listen(Number(port), "127.0.0.1");
"#;

struct Provider(Child);

impl Drop for Provider {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
#[ignore = "it needs Chromium: run scripts/test-pages"]
fn another_provider_signs_a_group_in_to_pages_below_a_path() {
    let (bot_port, provider_port) = (free_port(), free_port());
    let (_proxy, url) = start_proxy(bot_port);
    let flags = [
        format!("--port={bot_port}"),
        format!("--atlantis-url={url}"),
        format!("--web-oidc-issuer=http://127.0.0.1:{provider_port}"),
        "--web-client-id=pages".into(),
        "--web-oidc-allow=groups=sre".into(),
        "--web-oidc-scopes=openid profile groups".into(),
        "--web-oidc-login-claim=preferred_username".into(),
    ];
    let world = flags
        .into_iter()
        .fold(World::builder(), |builder, flag| builder.flag(flag))
        .env("PLANGATE_WEB_CLIENT_SECRET", SECRET)
        .start();
    let client =
        json!({ "client_id": "pages", "client_secret": SECRET, "redirect_uris": [format!("{url}/auth/callback")] });
    let mut node = isolated("node", &world.path(""));
    node.args(["--input-type=module", "--eval", PROVIDER, &required_env("PLANGATE_TEST_NODE_MODULES")]);
    let _provider = Provider(
        node.args([provider_port.to_string(), client.to_string()])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    eventually("the provider listens", || TcpStream::connect(("127.0.0.1", provider_port)).is_ok());

    let (browser, pr) = (Browser::start(), world.open(root(APP, "v2")));
    let run = format!("{url}{}", run_page(&pr.planned()));
    let sign_in = |login: &str| {
        browser.clear_cookies();
        browser.visit(&run);
        browser.fill_in("[name=login]", login);
        browser.fill_in("[name=password]", "any");
        browser.submit();
        browser.click_button("Continue");
    };
    sign_in("stranger");
    browser.assert_text("main", &["does not let your account in"]);
    sign_in("author");
    browser.assert_at(&run);
    pr.approved_by("reviewer");
    eventually("the page follows", || browser.text("#state").contains("To apply"));

    browser.click(Locator::LinkText("acme/infra#1"));
    browser.click_button("Unlock");
    browser.click_button("Yes");
    browser.assert_text("#answer", &["Discarded"]);
    pr.reply();
    browser.click_button("Sign out");
    browser.visit(&run);
    browser.assert_text("main", &["signed out"]);
}

/// Returns the proxy, which takes the prefix off each path, and the address of the pages behind it.
fn start_proxy(bot_port: u16) -> (Runtime, String) {
    let forward = async move |request: Parts, body: Bytes| {
        let route = request.uri.to_string().strip_prefix(PREFIX).unwrap_or("/outside-the-prefix").to_owned();
        let mut forwarded =
            http::Request::builder().method(request.method).uri(format!("http://127.0.0.1:{bot_port}{route}"));
        *forwarded.headers_mut().unwrap() = request.headers;
        let answer = tokio::task::spawn_blocking(|| send(forwarded, body.into())).await.unwrap();
        (http::StatusCode::from_u16(answer.status).unwrap(), answer.headers, answer.body)
    };
    let (server, listener) = listen();
    let url = format!("http://{}{PREFIX}", listener.local_addr().unwrap());
    server.spawn(axum::serve(listener, Router::new().fallback(forward)).into_future());
    (server, url)
}
