//! What the chart makes of values that were written for Atlantis's chart.

use regex::Regex;
use serde_json::Value;

use super::{
    helm::{ATLANTIS, Base, ONE_POD},
    json::{named, select, text, texts},
};

/// With a database and a bucket, the pods need no volume and may have pools.
const STATELESS: &str = "database: {secretName: d}, artifacts: {url: 's3://b', keySecretName: k}";
const POOL: &str = "workerPools: {a: {duties: [apply]}}";
const VOLUME: &str = "extraVolumes: [{name: v, emptyDir: {}}]";

#[test]
#[ignore = "run scripts/test-chart"]
fn a_version_is_never_taken_for_an_engine_that_the_values_do_not_name() {
    for (values, words) in [
        ("defaultTFVersion: 1.9.8", "defaultTFVersion does not say which engine"),
        ("environment: {ATLANTIS_DEFAULT_TF_VERSION: v1.9.8}", "set defaultTFDistribution"),
        ("extraArgs: [--default-tf-version, 1.9.8]", "set defaultTFDistribution"),
        ("config: 'default-tf-version: 1.9.8'", "set defaultTFDistribution"),
    ] {
        ONE_POD.assert_refuses(values, words);
    }
    assert_eq!(variables("{}", "_TF_"), ["ATLANTIS_TF_DISTRIBUTION=opentofu"]);
    assert_eq!(
        variables("{defaultTFVersion: 1.9.8, defaultTFDistribution: terraform}", "_TF_"),
        ["PLANGATE_DEFAULT_TF_DISTRIBUTION=terraform", "PLANGATE_DEFAULT_TF_VERSION=1.9.8"]
    );
    assert_eq!(
        variables("{defaultTFVersion: 1.9.8, config: 'default-tf-distribution: terraform'}", "_TF_"),
        ["PLANGATE_DEFAULT_TF_VERSION=1.9.8"]
    );
}

#[test]
#[ignore = "run scripts/test-chart"]
fn ingress_values_become_routes() {
    for (values, route) in [
        ("ingress: {enabled: true, host: a, path: /*}", "a/ Prefix plangate"),
        ("ingress: {enabled: true, host: a, path: /events, pathType: Exact}", "a/events Exact plangate"),
        ("ingress: {enabled: true, host: a, path: /events*}", "a/events* ImplementationSpecific plangate"),
        ("{ingress: {enabled: true}, atlantisUrl: 'https://a'}", "any/events Prefix plangate"),
        ("webhook_ingress: {enabled: true, host: hooks}", "hooks/events Prefix plangate"),
    ] {
        assert_eq!(routes(values), [route], "with {values}");
    }
    assert_eq!(
        routes("ingress: {enabled: true, hosts: [{host: a, paths: [/*]}, {host: b, paths: [/api/*], service: proxy}]}"),
        ["a/ Prefix plangate", "b/api Prefix proxy"]
    );
    assert_eq!(
        variables("ingress: {enabled: true, hosts: [{host: a}]}", "_ATLANTIS_URL"),
        ["PLANGATE_ATLANTIS_URL=http://a"]
    );
}

#[test]
#[ignore = "run scripts/test-chart"]
fn an_ingress_must_say_whether_it_is_enabled_and_lead_to_a_service_that_exists() {
    ONE_POD.assert_refuses("ingress: {host: a}", "set ingress.enabled to true or false");
    ONE_POD
        .assert_refuses("ingress: {annotations: {a: b}, path: /*}", "true or false, and with true also ingress.host");
    ONE_POD.assert_accepts("ingress: {enabled: false, annotations: {a: b}, paths: [{path: /*, service: atlantis}]}");

    let old_service = "ingress: {enabled: true, host: a, paths: [{path: /*, service: atlantis, port: 80}]}";
    for values in [old_service, "webhook_ingress: {enabled: true, hosts: [{host: a, service: atlantis}]}"] {
        ONE_POD.assert_refuses(values, "the Service atlantis, which is not");
    }
    let old_name = format!("{{{old_service}, fullnameOverride: atlantis}}");
    assert_eq!(routes(&old_name), ["a/ Prefix atlantis"]);
    assert_eq!(pod_fields(&old_name, "serviceAccountName"), ["atlantis"]);
}

#[test]
#[ignore = "run scripts/test-chart"]
fn pod_values_reach_the_pods() {
    assert_eq!(pod_fields("serviceAccount: {create: false}", "serviceAccountName"), ["default"]);
    assert_eq!(pod_fields("serviceAccount: {create: false, name: ours}", "serviceAccountName"), ["ours"]);

    let other_user = "statefulSet: {securityContext: {runAsUser: 200}}";
    assert_eq!(pod_fields(other_user, "securityContext.runAsUser"), ["200"]);
    assert_eq!(pod_fields(other_user, "securityContext.runAsNonRoot"), ["true"]);

    let priority = format!("{{{STATELESS}, {POOL}, statefulSet: {{priorityClassName: high}}}}");
    assert_eq!(pod_fields(&priority, "priorityClassName"), ["high", "high"]);

    let nulls =
        "{github: null, githubApp: null, gitlab: null, api: null, basicAuth: null, podTemplate: null, extraArgs: null}";
    assert_eq!(pod_fields(nulls, "containers.0.args.*"), ["server"]);

    assert_eq!(pod_fields("{}", "containers.0.livenessProbe").len(), 1);
    assert_eq!(pod_fields("livenessProbe: {enabled: false}", "containers.0.livenessProbe"), [""; 0]);
    assert_eq!(
        variables("environment: {ATLANTIS_LOG_LEVEL: debug}", "LOG_LEVEL|SANDBOX"),
        ["ATLANTIS_LOG_LEVEL=debug"]
    );
}

#[test]
#[ignore = "run scripts/test-chart"]
fn gitlab_values_reach_the_pods_from_the_charts_secret_or_an_existing_one() {
    let inline = "gitlab: {hostname: 'https://git.test/gitlab', user: bot, token: t, secret: s}";
    assert_eq!(
        variables(inline, "GITLAB_(HOSTNAME|USER)"),
        ["PLANGATE_GITLAB_HOSTNAME=https://git.test/gitlab", "PLANGATE_GITLAB_USER=bot"]
    );
    let objects = ONE_POD.render(inline);
    assert_eq!(texts(&objects, "*.data.gitlab_token"), ["dA=="]);
    assert_eq!(texts(&objects, "*.data.gitlab_secret"), ["cw=="]);

    let existing = "{gitlab: {user: bot}, gitea: null, vcsSecretName: forge}";
    for (values, secret) in [(inline, "plangate"), (existing, "forge")] {
        let objects = ONE_POD.render(values);
        let env = select(&objects, "*.spec.template.spec.containers.0.env")[0];
        for (flag, key) in [("TOKEN", "gitlab_token"), ("WEBHOOK_SECRET", "gitlab_secret")] {
            let source = &named(env, &format!("PLANGATE_GITLAB_{flag}"))["valueFrom"]["secretKeyRef"];
            assert_eq!([text(&source["name"]), text(&source["key"])], [secret, key]);
        }
    }
}

#[test]
#[ignore = "run scripts/test-chart"]
fn storage_values_decide_the_volume_claim() {
    let objects = ONE_POD.render(&format!("{{{STATELESS}, volumeClaim: {{enabled: false}}}}"));
    let workloads = select(&objects, "*").into_iter().filter(|object| object["spec"]["template"].is_object());
    assert_eq!(workloads.map(|workload| text(&workload["kind"])).collect::<Vec<_>>(), ["Deployment"]);

    let objects = ONE_POD.render("{dataStorage: 9Gi, storageClassName: fast}");
    assert_eq!(texts(&objects, "*.spec.volumeClaimTemplates.*.spec.resources.requests.storage"), ["9Gi"]);
    assert_eq!(texts(&objects, "*.spec.volumeClaimTemplates.*.spec.storageClassName"), ["fast"]);
}

#[test]
#[ignore = "run scripts/test-chart"]
fn credential_files_are_kept_in_secrets_and_out_of_pools() {
    let google = format!("{{{STATELESS}, {POOL}, googleServiceAccountSecrets: [{{name: g, secretName: s}}]}}");
    assert_eq!(cloud_mounts(&google), [vec!["/home/plangate/.aws", "/var/secrets/g"], vec![]]);
    assert_eq!(cloud_mounts("aws: {directory: /aws}"), [["/aws"]]);
    assert_eq!(variables("aws: {directory: /aws}", "^AWS_CONFIG"), ["AWS_CONFIG_FILE=/aws/config"]);

    // A Secret holds its texts in Base64, so a plain copy would be in some other object.
    let objects = ONE_POD.render("{}").to_string();
    for secret in ["from-gitconfig", "from-netrc", "from-aws"] {
        assert!(!objects.contains(secret), "{secret} is in {objects}");
    }
}

#[test]
#[ignore = "run scripts/test-chart"]
fn values_that_the_chart_cannot_honour_are_refused_with_what_to_write_instead() {
    for (values, words) in [
        ("disableApply: true", "allow-commands: version,plan,"),
        ("extraArgs: [--disable-apply]", "remove --disable-apply: to turn applies off"),
        ("config: 'disable-apply: true'", "remove disable-apply: to turn applies off"),
        ("environment: {ATLANTIS_DISABLE_APPLY: true}", "remove ATLANTIS_DISABLE_APPLY: to turn applies off"),
        ("volumeClaim: {enabled: false}", "set volumeClaim.enabled to true"),
        ("netrcSecretName: netrc", "set either netrc or netrcSecretName, not both"),
        ("awsSecretName: aws", "set either aws.config or awsSecretName"),
        ("statefulSet: {securityContext: {runAsUser: 0}}", "runAsUser 0 would not start"),
        (&format!("{{{STATELESS}, statefulSet: {{updateStrategy: {{type: OnDelete}}}}}}"), "the pods are a Deployment"),
        ("commonLabels: {app.kubernetes.io/name: atlantis}", "remove the label app.kubernetes.io/name"),
        ("extraVolumes: [{name: tmp, emptyDir: {}}]", "rename the volume tmp"),
        (r#"extraManifests: [{metadata: {name: '{{ include "atlantis.fullname" . }}'}}]"#, "write plangate.name"),
    ] {
        ONE_POD.assert_refuses(values, words);
    }
    ONE_POD.assert_accepts("{environment: {ATLANTIS_DISABLE_APPLY: false}, extraArgs: [--disable-apply-all]}");
}

#[test]
#[ignore = "run scripts/test-chart"]
fn one_refusal_lists_every_step() {
    assert_eq!(ONE_POD.refusal_steps("{replicaCount: 2, lockingDbType: redis}"), ["more than", "remove lockingDbType"]);

    let unsupported = "{
        azuredevops: {user: a}, bitbucket: {user: a}, command: [sh], containerPort: 8080, disableRepoLocking: true,
        enableKubernetesBackend: true, github: {org: a}, hostNetwork: true,
        initConfig: {enabled: true}, lifecycle: {preStop: {}}, livenessProbe: {scheme: HTTPS}, lockingDbType: redis,
        podMonitor: {enabled: true}, redis: {host: a}, route: {main: {enabled: true}}, serviceAccountSecrets: {a: b},
        servicemonitor: {auth: {basicAuth: {enabled: true}}, path: /stats}, statefulSet: {shareProcessNamespace: true},
        tlsSecretName: a}";
    let keys = "azuredevops bitbucket command containerPort disableRepoLocking enableKubernetesBackend github.org
        hostNetwork initConfig.enabled lifecycle livenessProbe.scheme lockingDbType podMonitor.enabled redis.host
        route.main.enabled serviceAccountSecrets servicemonitor.auth.basicAuth.enabled servicemonitor.path
        statefulSet.shareProcessNamespace tlsSecretName";
    let removals: Vec<_> = keys.split_whitespace().map(|key| format!("remove {key}")).collect();
    assert_eq!(ONE_POD.refusal_steps(unsupported), removals);

    let defaults = Base(&[ATLANTIS, "github: {user: bot, token: t, secret: s}"]);
    assert_eq!(
        defaults.refusal_steps("{}"),
        ["set orgAllowlist", "set ingress.host", "image.repository is", "plangate's image"]
    );
    assert_eq!(
        defaults.refusal_steps("image: {repository: acme/with-terraform}"),
        ["set orgAllowlist", "set ingress.host"]
    );
}

#[test]
#[ignore = "run scripts/test-chart"]
fn a_mount_must_name_a_volume_of_its_pod() {
    for values in [
        "extraVolumeMounts: [{name: atlantis-data, mountPath: /data}]",
        "initContainers: [{name: c, volumeMounts: [{name: atlantis-data, mountPath: /data}]}]",
        "extraContainers: [{name: c, volumeMounts: [{name: atlantis-data, mountPath: /data}]}]",
    ] {
        ONE_POD.assert_refuses(values, "no such volume: write data");
    }
    ONE_POD
        .assert_refuses("extraVolumeMounts: [{name: tmp-dir, mountPath: /scratch}]", "or name one of data, home, tmp");

    let mounts = "[{name: data, mountPath: /atlantis-data}, {name: v, mountPath: /v}]";
    ONE_POD.assert_accepts(&format!("{VOLUME}\ninitContainers: [{{name: c, volumeMounts: {mounts}}}]"));
}

#[test]
#[ignore = "run scripts/test-chart"]
fn paths_in_the_atlantis_data_directory_are_refused_where_they_lead_nowhere() {
    let mount = format!("{VOLUME}\nextraVolumeMounts: [{{name: v, mountPath: /atlantis-data/cache}}]");
    let variable = "environment: {TF_PLUGIN_CACHE_DIR: /atlantis-data/cache}";
    let hook = r#"repoConfig: 'repos: [{pre_workflow_hooks: [{run: "cd\n/atlantis-data/hook"}]}]'"#;
    ONE_POD.assert_refuses(variable, "change the path /atlantis-data/cache");
    ONE_POD.assert_refuses("extraPath: /plugins:/atlantis-data/bin", "change the path /atlantis-data/bin");
    ONE_POD.assert_refuses(hook, "change the path /atlantis-data/hook");
    ONE_POD.assert_refuses(&mount, "change the mount of /atlantis-data/cache");

    ONE_POD.assert_accepts(&format!("{mount}\n{variable}"));
    ONE_POD.assert_accepts(&format!("{mount}\natlantisDataDirectory: /atlantis-data"));
    ONE_POD.assert_accepts(&format!("{variable}\natlantisDataDirectory: /atlantis-data"));
    let lookalikes = "
        repoConfig: 'repos: [{id: /atlantis-data/}] # /atlantis-data'
        environment:
          A: s3://atlantis-data/a
          B: ${DIR}/atlantis-data
          C: /atlantis-database
          D: /home/atlantis/in-the-image";
    ONE_POD.assert_accepts(lookalikes);
}

#[test]
#[ignore = "run scripts/test-chart"]
fn paths_in_the_atlantis_home_are_refused_where_they_lead_nowhere() {
    let variable = "environment: {AWS_SHARED_CREDENTIALS_FILE: /home/atlantis/.aws/credentials}";
    ONE_POD
        .assert_refuses(&format!("{variable}\naws: {{credentials: c}}"), "write /home/plangate/.aws/credentials for");
    ONE_POD.assert_accepts(&format!("{variable}\naws: {{credentials: c, directory: /home/atlantis/.aws}}"));

    let ssh = format!("{VOLUME}\nextraVolumeMounts: [{{name: v, mountPath: /home/atlantis/.ssh}}]");
    let hook = "repoConfig: 'repos: [{pre_workflow_hooks: [{run: cd /home/atlantis; /home/atlantis/hook}]}]'";
    ONE_POD.assert_refuses(&ssh, "in the mount of /home/atlantis/.ssh");
    ONE_POD.assert_refuses(&format!("{ssh}\n{hook}"), "in the mount of /home/atlantis/.ssh");
    ONE_POD.assert_accepts(&format!("{ssh}\nenvironment: {{GIT_SSH_COMMAND: ssh -i /home/atlantis/.ssh/key}}"));
    ONE_POD.assert_accepts(&format!("{ssh}\nenvironment: {{HOME: /home/atlantis}}"));
}

#[test]
#[ignore = "run scripts/test-chart"]
fn the_notes_say_how_to_keep_the_atlantis_status_names() {
    let notes = ONE_POD.notes("{}");
    assert!(notes.contains("plangate/plan") && notes.contains("vcs-status-name: atlantis"), "{notes}");
    let notes = ONE_POD.notes("config: 'vcs-status-name: atlantis'");
    assert!(!notes.contains("plangate/plan"), "{notes}");
}

/// The values at `path` in the spec of each pod template.
fn pod_fields(values: &str, path: &str) -> Vec<String> {
    texts(&ONE_POD.render(values), &format!("*.spec.template.spec.{path}"))
}

/// The pods' variables, as `NAME=VALUE`, that match the regular expression `pattern`.
fn variables(values: &str, pattern: &str) -> Vec<String> {
    let pattern = Regex::new(pattern).unwrap();
    let objects = ONE_POD.render(values);
    let variables = select(&objects, "*.spec.template.spec.containers.0.env.*").into_iter();
    let lines = variables.map(|variable| format!("{}={}", text(&variable["name"]), text(&variable["value"])));
    lines.filter(|line| pattern.is_match(line)).collect()
}

/// For each pod template, the paths at which it mounts a cloud's credentials.
fn cloud_mounts(values: &str) -> Vec<Vec<String>> {
    let cloud_paths = |container: &Value| {
        let mut paths = texts(container, "volumeMounts.*.mountPath");
        paths.retain(|path| path.contains("aws") || path.contains("secrets"));
        paths
    };
    select(&ONE_POD.render(values), "*.spec.template.spec.containers.0").into_iter().map(cloud_paths).collect()
}

/// Each path of each ingress, as `HOST/PATH TYPE SERVICE`.
fn routes(values: &str) -> Vec<String> {
    let mut routes = Vec::new();
    for rule in select(&ONE_POD.render(values), "*.spec.rules.*") {
        let host = rule["host"].as_str().unwrap_or("any");
        for route in select(rule, "http.paths.*") {
            let service = text(&route["backend"]["service"]["name"]);
            routes.push(format!("{host}{} {} {service}", text(&route["path"]), text(&route["pathType"])));
        }
    }
    routes
}
