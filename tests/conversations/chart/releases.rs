//! Installs and upgrades the chart in Kubernetes, and passes pull requests on Gitea through the pods that result.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, TcpListener},
    path::PathBuf,
    time::Duration,
};

use serde_json::{Value, json};

use super::{
    cluster::Namespace,
    helm::{ATLANTIS, GITEA, OTHERS, SINGLE, TEAM},
    json::{named, select, text},
    kubelet::{Node, Pod},
};
use crate::support::{
    APP, ARTIFACT_KEY, Forge, Gitea, PROD, PullRequest, WorkingCopy, eventually, new_database, required_env, root,
    rsa_key, s3_files, s3_login, unique_name,
};

const ALL_PODS: &str = "app.kubernetes.io/instance=plangate";
const MAIN_PODS: &str = "app.kubernetes.io/component=server";

/// The pods share this machine's network, so each gets a loopback address of its own. Webhooks go to the first.
const ADDRESSES: [Ipv4Addr; 4] = [
    Ipv4Addr::new(127, 0, 0, 2),
    Ipv4Addr::new(127, 0, 0, 3),
    Ipv4Addr::new(127, 0, 0, 4),
    Ipv4Addr::new(127, 0, 0, 5),
];

#[test]
#[ignore = "run scripts/test-chart"]
fn one_pod_applies_a_plan_that_it_made_before_an_upgrade() {
    let site = Site::new();
    let namespace = &site.namespace;
    let values = site.values();
    namespace.install("plangate", &[SINGLE, &values]);
    assert_eq!(namespace.wait_for_pods(MAIN_PODS), ["plangate-0"]);
    assert_eq!(namespace.fields("service/plangate", "spec.publishNotReadyAddresses"), ["true"]);
    assert_eq!(namespace.fields("pvc/data-plangate-0", "spec.resources.requests.storage"), ["5Gi"]);
    let old_uid = namespace.fields("pod/plangate-0", "metadata.uid");

    let pod = site.start_pod("plangate-0", 0);
    let pr = site.open_approved(APP);

    // An upgrade replaces the pod if, and only if, something changes that the server reads only at its start.
    let generation_after_upgrade = |changes: &[&str]| {
        namespace.upgrade("plangate", &[&[SINGLE, &values], changes].concat());
        namespace.get("statefulset/plangate")["metadata"]["generation"].clone()
    };
    let new_secret = "api: {secret: another}";
    let new_repos = json!({ "repoConfig": include_str!("fixtures/repos.yaml") }).to_string();
    assert_eq!(generation_after_upgrade(&[]), 1);
    assert_eq!(generation_after_upgrade(&[new_secret]), 2);
    assert_eq!(generation_after_upgrade(&[new_secret, &new_repos]), 2);
    assert_eq!(generation_after_upgrade(&[new_secret, &new_repos, "config: '{tf-download: false}'"]), 3);

    pod.stop();
    // Kubernetes never sees a pod get ready here, so its controller might wait for ever.
    namespace.kubectl(&["delete", "pod", "plangate-0", "--ignore-not-found"]);
    eventually("there is a new pod", || {
        let uids = namespace.fields("pods", "items.*.metadata.uid");
        !uids.is_empty() && uids != old_uid
    });
    let pod = site.start_pod("plangate-0", 0);

    pr.says("author", "/apply").assert_contains("Applied");
    pr.assert_success("apply");
    assert_eq!(site.release_in_state(APP), "v2");
    assert_eq!(site.journal(), ["live/dev/app v2", "user 100, role usual", "from-gitconfig from-netrc from-aws"]);
    pod.assert_doctor_passes();
    pod.stop();
}

#[test]
#[ignore = "run scripts/test-chart"]
fn prod_is_planned_and_applied_in_its_own_pools() {
    let site = Site::new();
    let namespace = &site.namespace;
    let artifacts = format!("s3://{}/{}", required_env("PLANGATE_TEST_S3_BUCKET"), unique_name());
    site.create_team_secrets();
    let own_artifacts = json!({ "artifacts": { "url": artifacts } }).to_string();
    namespace.install("plangate", &[SINGLE, &site.values(), TEAM, &site.pool_values(), &own_artifacts]);
    let [first, second] = namespace.wait_for_pods(MAIN_PODS);
    let [planner] = namespace.wait_for_pods("app.kubernetes.io/component=pool-prod-plan");
    let [applier] = namespace.wait_for_pods("app.kubernetes.io/component=pool-prod-apply");

    let first = site.start_pod(&first, 0);
    let second = site.start_pod(&second, 1);
    let _planner = site.start_pod(&planner, 2);
    assert_eq!(select(&second.get("http", "/.well-known/jwks.json").json(), "keys.*").len(), 2);
    assert_eq!(
        second.get("http", "/.well-known/openid-configuration").json()["issuer"],
        "https://plangate.example.com"
    );

    let pr = site.open_approved(PROD);
    assert!(!s3_files(&artifacts).is_empty(), "the bucket holds no plan");

    pr.comment("author", "/apply -e prod");
    // Nothing should happen, so there is no condition to wait for. This is time enough for a wrong pod to apply.
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!(site.journal(), [""; 0]);
    let applier = site.start_pod(&applier, 3);
    pr.reply().assert_contains("Applied");
    pr.assert_success("apply");
    assert_eq!(site.release_in_state(PROD), "v2");
    assert_eq!(site.journal(), ["live/prod/app v2", "user 100, role prod-writer", "from-gitconfig from-netrc"]);
    applier.assert_doctor_passes();

    // Prometheus finds the pod's port by way of the ServiceMonitor and its Service, and learns the environments' names.
    let service_port = text(&namespace.get("servicemonitor/plangate")["spec"]["endpoints"][0]["port"]);
    let pod_port = text(&named(&namespace.get("service/plangate-pods")["spec"]["ports"], &service_port)["targetPort"]);
    let metrics = applier.get(&pod_port, "/metrics").body;
    assert!(metrics.contains(r#"environment="prod""#), "{metrics}");
    // The port behind the ingress gives only totals.
    let totals = first.get("http", "/metrics").body;
    assert!(totals.contains("plangate_") && !totals.contains("environment="), "{totals}");
}

#[test]
#[ignore = "run scripts/test-chart"]
fn a_release_grows_from_one_pod_to_replicas_and_pools() {
    let namespace = Namespace::create();
    namespace.install("plangate", &[SINGLE, GITEA]);
    assert_eq!(namespace.wait_for_pods(MAIN_PODS), ["plangate-0"]);

    // The namespace refuses the same pod as root, so it means something that it admits the chart's pods.
    let mut as_root = namespace.get("pod/plangate-0");
    as_root["metadata"] = json!({ "name": "as-root" });
    as_root["spec"]["securityContext"]["runAsUser"] = 0.into();
    let answer = namespace.dry_run_create(&as_root);
    assert!(answer.contains(r#"violates PodSecurity "restricted"#), "{answer}");

    namespace.upgrade("plangate", &[SINGLE, GITEA, TEAM]);
    namespace.wait_for_pods::<0>("statefulset.kubernetes.io/pod-name");
    let all_pods = namespace.wait_for_pods::<4>(ALL_PODS);
    let main_pods = namespace.wait_for_pods::<2>(MAIN_PODS);
    assert_eq!(namespace.pods_with(&namespace.get("service/plangate")["spec"]["selector"]), main_pods);
    assert_eq!(namespace.pods_with(&namespace.get("pdb/plangate")["spec"]["selector"]["matchLabels"]), main_pods);
    assert_eq!(namespace.pods_with(&namespace.get("service/plangate-pods")["spec"]["selector"]), all_pods);
    assert_eq!(namespace.fields("service/plangate", "spec.ports.*.targetPort"), ["http"]);
    assert_eq!(
        namespace.fields("ingress/plangate", "spec.rules.*.http.paths.*.path"),
        ["/.well-known/jwks.json", "/.well-known/openid-configuration", "/events"]
    );

    let policy = namespace.get("networkpolicy/plangate-prod-apply");
    assert_eq!(select(&policy, "spec.ingress.*").len(), 1, "{policy}");
    assert_eq!(select(&policy, "spec.ingress.0.from.*").len(), 1, "{policy}");
    assert_eq!(select(&policy, "spec.ingress.0.ports.*.port"), ["http", "metrics"]);
    let [applier] = namespace.wait_for_pods("app.kubernetes.io/component=pool-prod-apply");
    let account = text(&namespace.get(&format!("pod/{applier}"))["spec"]["serviceAccountName"]);
    let account = namespace.get(&format!("serviceaccount/{account}"));
    assert_eq!(account["metadata"]["annotations"]["example.com/role"], "prod-writer");

    // Kubernetes also admits the pods of all the values that no started pod uses.
    namespace.upgrade("plangate", &[SINGLE, GITEA, TEAM, OTHERS]);
    namespace.wait_for_pods::<1>("example.com/team=platform");
    namespace.wait_for_pods::<1>("app.kubernetes.io/component=pool-apply");
    let deployment = namespace.get("deployment/plangate");
    let variables = &deployment["spec"]["template"]["spec"]["containers"][0]["env"];
    assert_eq!(named(variables, "PLANGATE_GH_APP_ID")["value"], "12345678");
    assert_eq!(namespace.fields("configmap/plangate-extra", "kind"), ["ConfigMap"]);

    namespace.uninstall("plangate");
    assert_eq!(namespace.fields("pvc", "items.*.metadata.name"), ["data-plangate-0"]);
}

#[test]
#[ignore = "run scripts/test-chart"]
fn the_atlantis_defaults_install_once_the_steps_of_their_refusal_are_taken() {
    let steps = "
        github: {user: bot}
        vcsSecretName: forge
        orgAllowlist: '*'
        ingress: {host: example.com}
        image: {repository: plangate}
        defaultTFVersion: 1.9.8";
    let namespace = Namespace::create();
    namespace.install("atlantis", &[ATLANTIS, steps]);
    namespace.wait_for_pods::<1>("app.kubernetes.io/instance=atlantis");
    assert_eq!(namespace.fields("pod/atlantis-plangate-0", "spec.terminationGracePeriodSeconds"), ["7200"]);
    let route = |field| namespace.fields("ingress/atlantis-plangate", &format!("spec.rules.*.http.paths.*.{field}"));
    assert_eq!(route("path"), ["/"]);
    assert_eq!(route("pathType"), ["Prefix"]);
    assert_eq!(route("backend.service.port.name"), ["atlantis"]);
    assert_eq!(namespace.fields("service/atlantis-plangate", "spec.ports.*.name"), ["atlantis"]);

    // Kubernetes would refuse this upgrade if the labels reached a field that may not change.
    let labels = "{commonLabels: {team: platform}, statefulSet: {labels: {tier: bots}}}";
    namespace.upgrade("atlantis", &[ATLANTIS, steps, labels]);
    let labels = &namespace.get("statefulset/atlantis-plangate")["metadata"]["labels"];
    assert_eq!([&labels["team"], &labels["tier"]], ["platform", "bots"]);
}

/// All that a release needs to run: a namespace, a node, and a repository on Gitea with the roots `APP` and `PROD`.
struct Site {
    namespace: Namespace,
    node: Node,
    gitea: Gitea,
    /// The variables that would sign a bot in to `gitea`.
    gitea_settings: BTreeMap<&'static str, String>,
    copy: WorkingCopy,
    /// This folder stands in for the cloud: it holds the roots' states and the journal. Every pod mounts it.
    cloud: PathBuf,
    /// The pods use the same two port numbers at their own addresses. These listeners keep other tests off them.
    reserved_ports: [TcpListener; 2],
}

impl Site {
    fn new() -> Self {
        let namespace = Namespace::create();
        namespace.create_secret("usual-cloud", &[("CLOUD_ROLE", "usual")]);
        let node = Node::new();
        let cloud = node.volume("cloud");
        std::fs::write(cloud.join("deploy"), include_str!("fixtures/deploy.sh")).unwrap();

        let gitea = Gitea::new_repository();
        gitea.make_the_bot_an_admin();
        let gitea_settings = gitea.bot_settings().into_iter().collect();
        let copy = WorkingCopy::init(&cloud, &root(APP, "v1").and(root(PROD, "v1")));
        copy.git(&["push", &gitea.remote("maintainer"), "main"]);

        let reserved_ports = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let site = Self { namespace, node, gitea, gitea_settings, copy, cloud, reserved_ports };
        site.gitea.send_webhooks_to(&format!("http://{}:{}/events", ADDRESSES[0], site.port(0)));
        site
    }

    fn port(&self, index: usize) -> u16 {
        self.reserved_ports[index].local_addr().unwrap().port()
    }

    /// The values that differ from run to run.
    fn values(&self) -> String {
        let mut values = self.cloud_volume();
        values["service"] = json!({ "targetPort": self.port(0), "metricsPort": self.port(1) });
        values["gitea"] = json!({
            "baseUrl": self.gitea_settings["PLANGATE_GITEA_BASE_URL"],
            "token": self.gitea_settings["PLANGATE_GITEA_TOKEN"],
            "secret": self.gitea_settings["PLANGATE_GITEA_WEBHOOK_SECRET"],
        });
        values.to_string()
    }

    /// A pool inherits no volumes, so each pool of [`TEAM`] must mount the cloud itself.
    fn pool_values(&self) -> String {
        json!({ "workerPools": { "prod-plan": self.cloud_volume(), "prod-apply": self.cloud_volume() } }).to_string()
    }

    fn cloud_volume(&self) -> Value {
        json!({
            "extraVolumes": [{ "name": "cloud", "persistentVolumeClaim": { "claimName": "cloud" } }],
            "extraVolumeMounts": [{ "name": "cloud", "mountPath": self.cloud }],
        })
    }

    /// Creates the Secrets that [`TEAM`] names.
    fn create_team_secrets(&self) {
        let Self { namespace, gitea_settings, .. } = self;
        let token = &gitea_settings["PLANGATE_GITEA_TOKEN"];
        let secret = &gitea_settings["PLANGATE_GITEA_WEBHOOK_SECRET"];
        namespace.create_secret("forge", &[("gitea_token", token), ("gitea_secret", secret)]);
        namespace.create_secret("database", &[("uri", &new_database(&self.cloud))]);
        namespace.create_secret("artifact-keys", &[("key", ARTIFACT_KEY)]);
        let [(_, url), _, (_, id), (_, key)] = &s3_login();
        namespace.create_secret(
            "bucket",
            &[("AWS_ENDPOINT", url), ("AWS_ACCESS_KEY_ID", id), ("AWS_SECRET_ACCESS_KEY", key)],
        );
        namespace
            .create_secret("oidc", &[("new.pem", &rsa_key()), ("old.pem", &rsa_key()), ("unused.pem", &rsa_key())]);
        namespace.create_secret("prod-cloud", &[("CLOUD_ROLE", "prod-writer")]);
    }

    /// `address` is an index into [`ADDRESSES`].
    fn start_pod(&self, name: &str, address: usize) -> Pod {
        self.node.start(&self.namespace, name, ADDRESSES[address])
    }

    /// Opens a pull request that moves the root at `dir` to `v2`, waits for its plan, and approves it.
    fn open_approved(&self, dir: &str) -> PullRequest<'_, Gitea> {
        self.copy.push(&self.gitea, "author", "change", &root(dir, "v2"));
        let pr = PullRequest::new(&self.gitea, &self.copy, self.gitea.open("change", "main"), "change".to_owned());
        assert_eq!(pr.planned().roots(), [dir]);
        pr.assert_success("plan");
        pr.approved_by("reviewer");
        pr
    }

    /// The lines that `fixtures/deploy.sh` has written.
    fn journal(&self) -> Vec<String> {
        let journal = std::fs::read_to_string(self.cloud.join("journal")).unwrap_or_default();
        journal.lines().map(str::to_owned).collect()
    }

    fn release_in_state(&self, dir: &str) -> String {
        let state = std::fs::read(self.cloud.join(format!("state/{dir}/terraform.tfstate"))).unwrap();
        let state: Value = serde_json::from_slice(&state).unwrap();
        text(&state["resources"][0]["instances"][0]["attributes"]["triggers_replace"]["value"])
    }
}
