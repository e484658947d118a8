//! What Helm makes of good and bad values.

use super::{
    helm::{ONE_POD, OTHERS, WITH_POOLS},
    json::{named, select, text},
};

#[test]
#[ignore = "run scripts/test-chart"]
fn the_chart_passes_helm_lint() {
    ONE_POD.assert_passes_lint("{}");
    WITH_POOLS.assert_passes_lint("{}");
    WITH_POOLS.assert_passes_lint(OTHERS);
}

#[test]
#[ignore = "run scripts/test-chart"]
fn bad_values_are_refused() {
    for (values, words) in [
        ("replicaCount: 2", "more than one replica needs"),
        ("{replicaCount: 2, database: {secretName: d}}", "more than one replica needs"),
        (r#"{replicaCount: 2, artifacts: {url: "s3://b", keySecretName: k}}"#, "more than one replica needs"),
        ("workerPools: {apply: {duties: [apply]}}", "worker pools need"),
        ("replicas: 1", "'replicas' not allowed"),
        ("ingress: {hostname: a}", "'hostname' not allowed"),
        ("atlantisDataDirectory: /home/plangate/data", "a folder outside /home"),
        (r#"orgAllowlist: """#, "set orgAllowlist"),
        ("github: {user: bot, secret: s}", "either github.token or vcsSecretName\n"),
        ("gitlab: {user: bot, token: t}", "either gitlab.secret or vcsSecretName\n"),
        ("vcsSecretName: forge", "or vcsSecretName, not both"),
        (r#"artifacts: {url: "s3://b"}"#, "either artifacts.key or"),
        ("basicAuth: {username: team}", "either basicAuth.password or"),
        ("service: {targetPort: 4142}", "set service.metricsPort"),
        ("oidc: {secretName: oidc}", "needs an address"),
        (r#"repoConfig: "repos: [""#, "repoConfig is not YAML"),
    ] {
        ONE_POD.assert_refuses(values, words);
    }
}

#[test]
#[ignore = "run scripts/test-chart"]
fn bad_worker_pools_are_refused() {
    for (values, words) in [
        ("workerPools: {more: {duties: [apply], environments: [stage]}}", "nothing would plan in stage"),
        ("workerPools: {more: {duties: [plan], environments: [stage]}}", "nothing would apply in stage"),
        ("workerPools: {more: {duties: [apply], environments: [PRD]}}", "would both apply in prod"),
        ("workerPools: {prod-apply: {environments: [prdo]}}", "prdo, which is no environment"),
        ("workerPools: {prod-apply: {duties: [apply, events]}}", "'/workerPools/prod-apply/duties/1'"),
        ("workerPools: {prod-apply: {environmets: [prod]}}", "'environmets' not allowed"),
        ("workerPools: {prod-apply: {serviceAccount: {name: plangate}}}", "share the main pods' service account"),
        ("workerPools: {prod-apply: {serviceAccount: {create: false}}}", "has no service account"),
        (
            "{extraVolumes: [{name: keys, emptyDir: {}}], workerPools: {prod-apply: {extraVolumeMounts: [{name: keys, mountPath: /keys}]}}}",
            "plangate-prod-apply mount keys, but have no such volume",
        ),
        ("extraArgs: [--except-environments=dev]", "use the value workerPools"),
        (r#"config: "only-environments: prod""#, "use the value workerPools"),
        ("workerPools: {prod-apply: {environment: {PLANGATE_DUTIES: events}}}", "use the value workerPools"),
    ] {
        WITH_POOLS.assert_refuses(values, words);
    }
}

#[test]
#[ignore = "run scripts/test-chart"]
fn pools_take_their_work_away_from_the_main_pods() {
    assert_eq!(duties("{}"), ["events,plan,apply except prod", "apply only production", "plan only prod"]);
    assert_eq!(
        duties("workerPools: {rest: {duties: [apply]}}"),
        ["events,plan except prod", "apply only production", "plan only prod", "apply except prod"]
    );
    let custom_environment = "
        repoConfig: 'repos: [{environments: [{name: EU}]}]'
        workerPools: {eu: {duties: [plan, apply], environments: [eu]}}";
    assert_eq!(
        duties(custom_environment),
        ["events,plan,apply except eu,prod", "plan,apply only eu", "apply only production", "plan only prod"]
    );
}

/// The duties and environments of the main pods, and then those of each pool.
fn duties(values: &str) -> Vec<String> {
    let describe = |variables| {
        let mut duties = text(&named(variables, "PLANGATE_DUTIES")["value"]);
        for variable in select(variables, "*") {
            match variable["name"].as_str().unwrap() {
                "PLANGATE_EXCEPT_ENVIRONMENTS" => duties += &format!(" except {}", text(&variable["value"])),
                "PLANGATE_ONLY_ENVIRONMENTS" => duties += &format!(" only {}", text(&variable["value"])),
                _ => {}
            }
        }
        duties
    };
    let objects = WITH_POOLS.render(values);
    select(&objects, "*.spec.template.spec.containers.0.env").into_iter().map(describe).collect()
}
