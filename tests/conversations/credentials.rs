//! The cloud credentials of plans and applies. The tests verify tokens with a different library from the one that signs
//! them.

use std::collections::BTreeMap;

use openidconnect::{
    ClientId, Nonce,
    core::{CoreIdToken, CoreIdTokenVerifier, CoreJsonWebKeySet, CoreProviderMetadata},
};
use serde_json::Value;

use crate::support::{
    APP, Backend, Builder, PROD, Web, World, eventually, file, outcome, plangate, required_env, root, rsa_key,
};

const ISSUER: &str = "https://plangate.test";
/// A script that saves each stage's variables and token files.
const RECORD_CREDENTIALS: &str = r#"mkdir -p $WORLD/seen-$1; env >$WORLD/seen-$1/env; cp $(dirname "$OIDC_TOKEN_FILE")/*.j* $WORLD/seen-$1 2>/dev/null
if [ $1 = apply ]; then echo "$OIDC_TOKEN_FILE" >$WORLD/token-file; fi"#;

fn with_issuer(prod: &str) -> Builder {
    let keys = file("new.pem", rsa_key()).and(file("old.pem", rsa_key()));
    let builder = World::builder()
        .server_files(keys)
        .env("PLANGATE_OIDC_KEY_FILES", "old.pem")
        .flag(format!("--atlantis-url={ISSUER}"));
    builder.environments(&[&format!("{{name: prod, credentials: {prod}}}")]).before_the_engine(RECORD_CREDENTIALS)
}

/// Verifies a token as a cloud would, from the server's published documents, and returns its subject.
fn verify(world: &World, token: &str, audience: &str) -> Result<String, String> {
    let discovery: CoreProviderMetadata =
        serde_json::from_value(world.get_from_bot("/.well-known/openid-configuration").json()).unwrap();
    let keys: CoreJsonWebKeySet =
        serde_json::from_value(world.get_from_bot(discovery.jwks_uri().strip_prefix(ISSUER).unwrap()).json()).unwrap();
    let verifier =
        CoreIdTokenVerifier::new_public_client(ClientId::new(audience.to_owned()), discovery.issuer().clone(), keys);
    let token: CoreIdToken = token.parse().unwrap();
    token
        .claims(&verifier, |_: Option<&Nonce>| Ok(()))
        .map(|claims| claims.subject().to_string())
        .map_err(|error| error.to_string())
}

fn subject(environment: &str, stage: &str) -> Result<String, String> {
    Ok(format!("repo:127.0.0.1/acme/infra:environment:{environment}:phase:{stage}"))
}

fn variables(world: &World, command: &str) -> BTreeMap<String, String> {
    let seen = world.read(&format!("seen-{command}/env"));
    seen.lines()
        .filter_map(|line| line.split_once('='))
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}

#[test]
fn plan_and_apply_each_get_their_own_roles_variables_and_tokens() {
    const POOL: &str = "projects/1/locations/global/workloadIdentityPools/ci/providers/plangate";
    let world = with_issuer(&format!(
        "{{plan: {{aws: {{role_arn: reader}}, variables: {{MODE: read}}}}, apply: {{aws: {{role_arn: writer}}, \
         google: {{workload_identity_provider: {POOL}, service_account: tf@example.com}}, azure: {{client_id: c, tenant_id: t}}}}}}"
    ));
    let world = world
        .env("AWS_ACCESS_KEY_ID", "the-servers")
        .before_the_engine("\n[ $1 != apply ] || echo token $(cat $OIDC_TOKEN_FILE)")
        .start();
    world
        .open_approved(root(PROD, "v2"))
        .says("author", "/apply")
        .assert_contains("Applied")
        .assert_contains("token (sensitive value)");

    let (plan, apply) = (variables(&world, "plan"), variables(&world, "apply"));
    let values = |seen: &BTreeMap<String, String>| {
        ["AWS_ROLE_ARN", "AWS_ACCESS_KEY_ID", "MODE", "ARM_CLIENT_ID"]
            .map(|name| seen.get(name).cloned().unwrap_or_default())
    };
    assert_eq!([values(&plan), values(&apply)], [["reader", "", "read", ""], ["writer", "", "", "c"]]);

    let file = |stage: &str, path: &str| world.read(&format!("seen-{stage}/{}", path.rsplit('/').next().unwrap()));
    let google: Value = serde_json::from_str(&file("apply", &apply["GOOGLE_APPLICATION_CREDENTIALS"])).unwrap();
    assert_eq!(google["audience"], format!("//iam.googleapis.com/{POOL}"));
    for (stage, path, audience) in [
        ("plan", &*plan["AWS_WEB_IDENTITY_TOKEN_FILE"], "sts.amazonaws.com"),
        ("plan", &plan["OIDC_TOKEN_FILE"], "plangate"),
        ("apply", &apply["AWS_WEB_IDENTITY_TOKEN_FILE"], "sts.amazonaws.com"),
        ("apply", &apply["ARM_OIDC_TOKEN_FILE_PATH"], "api://AzureADTokenExchange"),
        ("apply", google["credential_source"]["file"].as_str().unwrap(), &format!("https://iam.googleapis.com/{POOL}")),
    ] {
        assert_eq!(verify(&world, &file(stage, path), audience), subject("prod", stage));
        assert!(verify(&world, &file(stage, path), "another").is_err());
    }

    world.open(root(APP, "v2")).planned();
    assert_eq!(verify(&world, &world.read("seen-plan/oidc.jwt"), "plangate"), subject("dev", "plan"));
    assert!(!variables(&world, "plan").contains_key("AWS_ROLE_ARN"));
}

#[test]
fn the_engines_own_aws_client_trades_the_token_for_the_role() {
    let sts = Web::start();
    let builder = with_issuer("{plan: {aws: {role_arn: 'arn:aws:iam::123456789012:role/reader'}}}")
        .env("AWS_EC2_METADATA_DISABLED", "true");
    let world = builder
        .env("AWS_ENDPOINT_URL", &required_env("PLANGATE_TEST_S3_URL"))
        .env("AWS_ENDPOINT_URL_STS", &sts.url)
        .start();
    let backend = "terraform {\n backend \"s3\" {\n bucket = \"b\"\n key = \"k\"\n region = \"us-east-1\"\n max_retries = 1\n }\n}";
    world.open(file("live/prod/app/main.tf", backend)).planned();

    let asked: BTreeMap<_, _> = url::form_urlencoded::parse(sts.received("")[0].text.as_bytes()).into_owned().collect();
    assert_eq!(
        [&asked["Action"], &asked["RoleArn"]],
        ["AssumeRoleWithWebIdentity", "arn:aws:iam::123456789012:role/reader"]
    );
    assert_eq!(verify(&world, &asked["WebIdentityToken"], "sts.amazonaws.com"), subject("prod", "plan"));
}

#[test]
fn no_setting_in_the_code_leads_from_a_role_to_the_servers_aws_credentials() {
    let aws = Web::start();
    let profile = "[server]\naws_access_key_id = SERVERKEY\naws_secret_access_key = dummy\n";
    let world = with_issuer("{plan: {aws: {role_arn: 'arn:aws:iam::123456789012:role/reader'}}}")
        .server_files(file("home/.aws/credentials", profile))
        .env("AWS_ENDPOINT_URL", &aws.url)
        .env("AWS_EC2_METADATA_SERVICE_ENDPOINT", &aws.url)
        .env("AWS_CONTAINER_CREDENTIALS_FULL_URI", &format!("{}/container", aws.url))
        .start();
    let backend = |dir: &str, settings: &str| {
        let common = "bucket = \"b\"\n region = \"us-east-1\"\n max_retries = 1\n profile = \"server\"";
        let text = format!("terraform {{\n backend \"s3\" {{\n key = \"{dir}\"\n {common}\n {settings}\n }}\n}}");
        file(format!("{dir}/main.tf"), text)
    };
    let by_path = format!("shared_credentials_files = [{:?}]", world.path("home/.aws/credentials"));
    let without_keys = backend("live/prod/fallback", "shared_config_files = [\"config\"]")
        .and(file("live/prod/fallback/config", "[profile server]\n"));
    let roots = backend("live/prod/profile", "").and(backend("live/prod/path", &by_path)).and(without_keys);
    world.open(roots).planned().assert_contains("failed to get shared config profile").assert_contains("IMDS");
    assert_eq!(aws.received("").iter().map(|request| &request.path).collect::<Vec<_>>(), [""; 0]);

    world.open(backend("live/dev/without-a-role", "")).planned();
    assert!(aws.received("")[0].headers["authorization"].to_str().unwrap().contains("Credential=SERVERKEY/"));
}

#[test]
fn hooks_and_an_apply_without_a_role_keep_the_credentials_that_a_plan_with_a_role_lacks() {
    let repos = "repos: [{id: /.*/, pre_workflow_hooks: [run: wc -c <~/.aws/credentials >live/prod/app/size],
                 environments: [{name: prod, credentials: {plan: {aws: {role_arn: reader}}}}]}]";
    let search = "\ngrep -rls server[-]key $HOME/.. $WORLD/home/.aws | wc -l >$WORLD/found-by-$1; cp size $WORLD";
    let builder =
        with_issuer("{}").server_files(file("repos.yaml", repos).and(file("home/.aws/credentials", "server-key")));
    let world = builder.before_the_engine(search).start();
    world.open_approved(root(PROD, "v2")).says("author", "/apply").assert_contains("Applied");
    assert_eq!(["size", "found-by-plan", "found-by-apply"].map(|name| world.read(name)), ["10\n", "0\n", "2\n"]);
}

#[test]
fn a_long_apply_gets_new_tokens_also_from_a_server_that_has_changed_its_key() {
    let world = with_issuer("{}").flag("--oidc-token-lifetime=6s").start();
    let pr = world.open_approved(root(PROD, "v2"));
    let running = world.begin_apply(&pr);
    let current = || std::fs::read_to_string(world.read("token-file").trim()).unwrap();
    let first = current();
    eventually("the first token has expired", || {
        verify(&world, &first, "plangate").is_err_and(|why| why.contains("xpired"))
    });
    assert_eq!(verify(&world, &current(), "plangate"), subject("prod", "apply"));

    let key_ids = || {
        world.get_from_bot("/.well-known/jwks.json").json()["keys"]
            .as_array()
            .unwrap()
            .iter()
            .map(|key| key["kid"].clone())
            .collect::<Vec<_>>()
    };
    let old = key_ids().remove(0);
    world.set_bot_env("PLANGATE_OIDC_KEY_FILES", "new.pem,old.pem");
    world.restart_bot();
    assert_eq!(key_ids()[1..], [old]);
    eventually("the new key signs", || key_ids()[0] == jsonwebtoken::decode_header(current()).unwrap().kid.unwrap());
    assert_eq!(verify(&world, &current(), "plangate"), subject("prod", "apply"));
    drop(running);
    pr.reply().assert_contains("Applied");
}

#[test]
fn a_secret_of_the_apply_reaches_no_plan_and_no_output() {
    let prod = "{name: prod, credentials: {apply: {secrets: {PASSWORD: PLANGATE_PROD_PASSWORD}}}}";
    let builder = World::builder().environments(&[prod]).env("PLANGATE_PROD_PASSWORD", "open-sesame");
    let world =
        builder.before_the_engine("env >$WORLD/$1.env; if [ $1 = apply ]; then echo it is $PASSWORD; fi").start();
    world.open_approved(root(PROD, "v2")).says("author", "/apply").assert_contains("it is (sensitive value)");
    assert_eq!(["plan.env", "apply.env"].map(|seen| world.read(seen).contains("open-sesame")), [false, true]);

    world.set_bot_env("PLANGATE_PROD_PASSWORD", world.forge.token());
    assert!(world.doctor(&[]).1.contains("PLANGATE_PROD_PASSWORD, which is one of the bot's own secrets"));
}

#[test]
fn force_unlock_gets_an_applys_credentials_only_for_code_that_has_passed_the_gate() {
    let (world, backend) = (with_issuer("{}").start(), Backend::start());
    let pr = world.open_approved(backend.root(PROD, "v2"));
    let unlock = |stage| {
        backend.stored().lock = Some(r#"{"ID": "stuck"}"#.to_owned());
        pr.says("author", &format!("/force-unlock -d {PROD} stuck")).assert_contains("Lock removed");
        assert_eq!(verify(&world, &world.read("seen-force-unlock/oidc.jwt"), "plangate"), subject("prod", stage));
    };
    unlock("plan");
    pr.says("author", "/apply").assert_contains("Applied");
    unlock("apply");
    world.push("author", "own", file("live/prod/app/unreviewed.tf", ""));
    pr.retarget("own");
    pr.planned();
    unlock("plan");
}

#[test]
fn a_role_without_keys_to_sign_with_stops_the_start() {
    let world = World::builder()
        .server_files(file(
            "roles.yaml",
            "repos: [{id: /.*/, environments: [{name: prod, credentials: {plan: {aws: {role_arn: r}}}}]}]",
        ))
        .start();
    let mut server = plangate(&world.path(""));
    server
        .args(["server", "--data-dir=other", "--port=0", "--bind=127.0.0.1", "--repo-config=roles.yaml"])
        .envs(crate::support::Forge::bot_settings(&world.forge));
    assert_eq!(
        outcome(&mut server),
        "exit 1: plangate: the credentials of prod in repos.yaml take OIDC tokens: give --oidc-key-files\n"
    );
}
