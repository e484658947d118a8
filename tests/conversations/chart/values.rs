//! What Helm makes of good and bad values.

use super::{
    helm::{ONE_POD, OTHERS, WITH_POOLS},
    json::{named, select, text, texts},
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

#[test]
#[ignore = "run scripts/test-chart"]
fn the_rules_are_mounted_so_that_kubernetes_updates_them() {
    let objects = ONE_POD.render("{}");
    let pod = select(&objects, "*.spec.template.spec")[0];
    let container = &pod["containers"][0];
    let mount = named(&container["volumeMounts"], "plangate-repo-config");
    assert!(mount["subPath"].is_null());
    let file = text(&named(&container["env"], "PLANGATE_REPO_CONFIG")["value"]);
    assert_eq!(file, format!("{}/repos.yaml", text(&mount["mountPath"])));
    assert_eq!(texts(named(&pod["volumes"], "plangate-repo-config"), "configMap.items.*.path"), ["repos.yaml"]);
}

#[test]
#[ignore = "run scripts/test-chart"]
fn new_rules_replace_only_the_pods_that_would_not_take_them() {
    const NEW_RULES: &str = "repos: [{id: /other/}]";
    for (values, rules, expected) in [
        ("", NEW_RULES, [false; 3]),
        ("sandbox: required", NEW_RULES, [false; 3]),
        ("config: 'sandbox: required'", NEW_RULES, [false; 3]),
        ("extraArgs: [--sandbox, required]", NEW_RULES, [false; 3]),
        ("", "policies: {policy_sets: [{name: a, path: policies}]}", [false; 3]),
        ("", "policies: {policy_sets: [{name: a, path: /policies}]}", [true; 3]),
        ("", "", [true; 3]),
        ("sandbox: 'off'", NEW_RULES, [true; 3]),
        ("config: 'sandbox: off'", NEW_RULES, [true; 3]),
        ("extraArgs: [--sandbox=off]", NEW_RULES, [true; 3]),
        ("extraArgs: [--sandbox, 'off']", NEW_RULES, [true; 3]),
        ("environmentSecrets: [{name: ATLANTIS_SANDBOX, secretKeyRef: {name: a, key: b}}]", NEW_RULES, [true; 3]),
        ("workerPools: {prod-apply: {environment: {PLANGATE_SANDBOX: 'off'}}}", NEW_RULES, [false, true, false]),
    ] {
        let [before, after] =
            ["repos: []", rules].map(|rules| WITH_POOLS.render(&format!("repoConfig: '{rules}'\n{values}")));
        let pods = select(&before, "*.spec.template").into_iter().zip(select(&after, "*.spec.template"));
        assert_eq!(pods.map(|(old, new)| old != new).collect::<Vec<_>>(), expected, "{rules} with {values}");
    }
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
