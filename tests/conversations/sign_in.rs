//! Signing in with OpenID Connect: through the real Gitea, and through a stand-in for what other providers do.

use base64::{Engine as _, prelude::BASE64_STANDARD};
use http::Request;
use jsonwebtoken::{EncodingKey, Header};
use serde_json::{Value, json};

use crate::support::{Browser, PAGES_URL, Web, World, location, required_env, send, unique_name};

const SECRET: &str = "the-secret-of-the-client";

fn server_with(issuer: &str, [id, secret]: [&str; 2], flags: &[&str]) -> World {
    let builder = World::builder().flag(format!("--atlantis-url={PAGES_URL}")).flag(format!("--web-client-id={id}"));
    let builder = builder.flag(format!("--web-oidc-issuer={issuer}")).env("PLANGATE_WEB_CLIENT_SECRET", secret);
    flags.iter().fold(builder, |builder, flag| builder.flag(*flag)).start()
}

/// With the scope `openid` alone, Gitea's ID token has no name.
#[test]
fn gitea_signs_someone_in_by_a_claim_that_only_its_user_info_has() {
    let (gitea, login) = (required_env("PLANGATE_TEST_GITEA_URL"), unique_name());
    let create = |route: &str, body: Value| {
        let request = Request::post(format!("{gitea}/api/v1{route}")).header("content-type", "application/json");
        let token = format!("token {}", required_env("PLANGATE_TEST_GITEA_TOKEN"));
        send(request.header("authorization", token), body.to_string().into()).json()
    };
    let email = format!("{login}@example.com");
    create(
        "/admin/users",
        json!({ "username": login, "email": email, "password": SECRET, "must_change_password": false }),
    );
    let callback = format!("{PAGES_URL}/auth/callback");
    let application = create(
        "/user/applications/oauth2",
        json!({ "name": login, "confidential_client": true, "redirect_uris": [callback] }),
    );
    let client = ["client_id", "client_secret"].map(|key| application[key].as_str().unwrap());
    let allow = format!("--web-oidc-allow=preferred_username={login}");
    let world = server_with(&gitea, client, &["--web-oidc-scopes=openid", &allow]);

    let mut browser = Browser::default();
    let (entrance, mut consent) = browser.begin_sign_in(&world);
    let password =
        [("user_name", login.as_str()), ("password", SECRET)].map(|(name, value)| (name.into(), value.into()));
    browser.send("POST", &format!("{gitea}/user/login"), &password.into());
    assert_eq!(browser.get(&entrance).status, 200);
    consent.insert("granted".into(), "true".into());
    consent.extend(browser.0.get("_csrf").map(|token| ("_csrf".into(), token.clone())));
    let back = location(&browser.send("POST", &format!("{gitea}/login/oauth/grant"), &consent));
    assert_eq!(location(&browser.get(&back.replace(PAGES_URL, &world.bot().url()))), "/");
    assert!(browser.get(&world.bot().url()).body.contains(&login));
}

#[test]
fn the_secret_is_sent_as_the_provider_expects_and_only_the_persons_own_claims_count() {
    let provider = Web::start();
    let at = |path: &str| format!("{}{path}", provider.url);
    let world = server_with(
        &provider.url,
        ["bot", SECRET],
        &["--web-oidc-allow=groups=sre", "--web-oidc-scopes=openid,groups"],
    );
    provider.serve("/keys", r#"{"keys": []}"#);
    // Returns the callback's status, and how the secret was sent in each request for a token.
    let sign_in = |methods: Value, in_token: Value, at_user_info: Value| {
        let discovery = json!({
            "issuer": provider.url,
            "authorization_endpoint": at("/authorize"),
            "token_endpoint": at("/token"),
            "userinfo_endpoint": at("/userinfo"),
            "jwks_uri": at("/keys"),
            "response_types_supported": ["code"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["HS256"],
            "token_endpoint_auth_methods_supported": methods,
        });
        provider.serve("/.well-known/openid-configuration", discovery.to_string());
        let mut browser = Browser::default();
        let (_, query) = browser.begin_sign_in(&world);
        assert_eq!(query["scope"], "openid groups");
        let now = jiff::Timestamp::now().as_second();
        let mut claims = json!({
            "iss": provider.url, "aud": "bot", "sub": "1", "iat": now, "exp": now + 600, "nonce": query["nonce"],
        });
        claims.as_object_mut().unwrap().extend(in_token.as_object().unwrap().clone());
        let token =
            jsonwebtoken::encode(&Header::default(), &claims, &EncodingKey::from_secret(SECRET.as_bytes()).unwrap());
        let tokens = json!({ "access_token": "access", "token_type": "Bearer", "id_token": token.unwrap() });
        provider.serve("/token", tokens.to_string());
        provider.serve("/userinfo", at_user_info.to_string());

        let before = provider.received("/token").len();
        let status =
            browser.get(&format!("{}/auth/callback?code=c&state={}", world.bot().url(), query["state"])).status;
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("bot:{SECRET}")));
        let ways = provider.received("/token").split_off(before).into_iter().map(|request| {
            match (
                request.headers.get("authorization").is_some_and(|value| *value == basic),
                request.text.contains(SECRET),
            ) {
                (true, false) => "basic",
                (false, true) => "form",
                _ => "neither or both",
            }
        });
        format!("{status} {}", ways.collect::<Vec<_>>().join(" "))
    };
    let member = || json!({ "sub": "1", "groups": ["sre"], "email_verified": "true" });
    assert_eq!(sign_in(Value::Null, json!({}), member()), "303 basic");
    assert_eq!(provider.received("/userinfo")[0].headers["authorization"], "Bearer access");
    assert_eq!(sign_in(json!(["client_secret_post"]), json!({}), member()), "303 form");
    provider.fail_once_at("/token", 401);
    assert_eq!(sign_in(json!(["client_secret_basic", "client_secret_post"]), json!({}), member()), "303 basic form");

    for (in_token, at_user_info, status) in [
        (json!({ "groups": ["sre"], "aud": ["bot", "project"], "azp": "bot" }), json!("broken"), 303),
        (json!({}), json!({ "sub": "1", "groups": ["dev"] }), 403),
        (json!({}), json!({ "sub": "2", "groups": ["sre"] }), 403),
        (json!({ "nonce": "another" }), member(), 403),
        (json!({ "aud": "another" }), member(), 403),
        (json!({ "aud": ["bot", "another"], "azp": "another" }), member(), 403),
        (json!({ "exp": 1 }), member(), 403),
    ] {
        assert_eq!(sign_in(Value::Null, in_token.clone(), at_user_info), format!("{status} basic"), "{in_token}");
    }
    let log = world.bot().log();
    assert!(log.lines().any(|line| line.contains("a sign-in is refused") && line.contains("groups")), "{log}");
}
