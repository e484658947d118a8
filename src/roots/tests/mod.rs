mod inputs;
mod terragrunt;
mod variants;

use super::{layers::Layers, *};
use crate::{
    config::{Validation, parse_atlantis_yaml},
    domain::{
        base::{BlobId, FileKind, TreeEntry},
        decide::with_protected_alias,
        samples,
    },
};

const BACKEND: &str = "terraform {\n  backend \"s3\" {}\n}\n";

const SUBMODULE: &str = "a submodule";

/// Content that starts with `-> ` makes a symlink.
fn index(files: &[(&str, &str)]) -> Snapshot {
    index_with(files, "")
}

fn index_with(files: &[(&str, &str)], init_args: &str) -> Snapshot {
    index_reading(files, init_args, &Cache::default(), &mut Vec::new())
}

/// `read` gets the content of each file that git would be asked for.
fn index_reading(files: &[(&str, &str)], init_args: &str, cache: &Cache, read: &mut Vec<String>) -> Snapshot {
    let variables = Variables::from([("TF_CLI_ARGS_init".to_owned(), init_args.to_owned())]);
    let file = |content: &str| match content.strip_prefix("-> ") {
        Some(target) => TreeEntry { kind: FileKind::Symlink, blob: BlobId(target.into()) },
        None if content.starts_with(SUBMODULE) => TreeEntry { kind: FileKind::Submodule, blob: BlobId(content.into()) },
        None => TreeEntry { kind: FileKind::Plain, blob: BlobId(content.into()) },
    };
    let tree = Tree(files.iter().map(|(path, content)| (path.parse().unwrap(), file(content))).collect());
    let config = files.iter().find(|(path, _)| *path == "atlantis.yaml");
    let atlantis_yaml = config
        .map(|(name, text)| parse_atlantis_yaml(name, text.as_bytes(), Validation::FileOnly).unwrap())
        .unwrap_or_default();
    let mut read = |blob: &BlobId| {
        read.push(blob.0.to_string());
        Ok(Some(blob.0.as_bytes().to_vec()))
    };
    let index = Index::build(tree.into(), atlantis_yaml, variables.into(), cache, &mut read);
    Snapshot { source: Source::Commit(samples::sha('a')), index: index.unwrap().into() }
}

fn calls(source: &str) -> String {
    format!("module \"m\" {{\n  source = \"{source}\"\n}}\n")
}

/// The roots that are affected when `changed` is edited or added.
fn affected(files: &[(&str, &str)], changed: &str) -> Vec<String> {
    let old = files.iter().find(|(path, _)| *path == changed).map_or("", |(_, content)| content);
    let new = format!("{old}\n");
    let after = [files, &[(changed, &new)]].concat();
    // The second tree is read with the cache of the first, as on a server.
    let cache = Cache::default();
    let [before, after] = [files, &after].map(|files| index_reading(files, "", &cache, &mut Vec::new()));
    names(diff(&before, &after).affected().keys())
}

fn diff<'a>(before: &'a Index, after: &'a Index) -> Diff<'a> {
    Diff::between(before, after, "atlantis.yaml".parse().unwrap())
}

fn names<'a>(roots: impl IntoIterator<Item = &'a RootId>) -> Vec<String> {
    roots.into_iter().map(ToString::to_string).collect()
}

#[test]
fn what_counts_as_a_root() {
    let index = index(&[
        ("app/main.tf", &calls("../lib")),
        ("app/provider.tf", "-> ../common/provider.tf"),
        ("app/.terraform/modules/x/main.tf", ""),
        ("broken/main.tf", "resource {{{"),
        ("common/provider.tf", ""),
        ("examples/simple/main.tf", ""),
        ("json/main.tf.json", "{}"),
        ("lib/main.tf", ""),
        ("modules/bootstrap/main.tofu", BACKEND),
        ("modules/unused/main.tf", ""),
        ("scripts/run.sh", ""),
    ]);
    let roots: Vec<_> = index.roots.iter().map(ToString::to_string).collect();
    assert_eq!(roots, ["app", "broken", "json", "modules/bootstrap"]);
}

#[test]
fn what_affects_a_root() {
    let reads = r#"locals {
      a = file("../data/plain.json")
      b = templatefile("${path.module}/../data/template.tpl", {})
      c = file("../by-env/${terraform.workspace}.yaml")
      d = fileset(path.module, "../policies/*.json")
    }"#;
    let files = [
        ("app/main.tf", &*calls("../modules/net")),
        ("app/reads.tf", reads),
        ("app/shared.tfvars", "-> ../shared/values.tfvars"),
        ("app/inner/main.tf", BACKEND),
        ("other/main.tf", &calls("terraform-aws-modules/vpc/aws")),
        ("modules/net/main.tf", &calls("../linked")),
        ("modules/linked", "-> leaf"),
        ("modules/leaf/main.tf", &calls("../net")),
        ("modules/leaf/reads.tf.json", r#"{"locals": {"x": "${file(\"${path.module}/../../data/deep.txt\")}"}}"#),
        ("shared/values.tfvars", ""),
    ];
    for (changed, expected) in [
        ("app/main.tf", &["app"][..]),
        ("app/.terraform.lock.hcl", &["app"]),
        ("app/templates/user-data.sh", &["app"]),
        ("app/inner/main.tf", &["app/inner"]),
        ("modules/leaf/main.tf", &["app"]),
        ("data/plain.json", &["app"]),
        ("data/template.tpl", &["app"]),
        ("data/deep.txt", &["app"]),
        ("by-env/prod.yaml", &["app"]),
        ("policies/read.json", &["app"]),
        ("shared/values.tfvars", &["app"]),
        ("data/unread.json", &[]),
        ("app/README.md", &[]),
        ("app-notes.txt", &[]),
    ] {
        assert_eq!(affected(&files, changed), expected, "{changed}");
    }
}

#[test]
fn a_file_saved_on_windows_is_read_the_same() {
    let saved = format!("\u{feff}{}x = <<EOT\n  a\nEOT\n", calls("../modules/net")).replace('\n', "\r\n");
    assert_eq!(affected(&[("app/main.tf", &saved), ("modules/net/main.tf", "")], "modules/net/main.tf"), ["app"]);
}

#[test]
fn both_sides_of_a_move_are_affected() {
    let before = index(&[("a/main.tf", ""), ("a/dns.tf", "# dns"), ("b/main.tf", "")]);
    let after = index(&[("a/main.tf", ""), ("b/dns.tf", "# dns"), ("b/main.tf", "")]);
    let because: Vec<_> =
        diff(&before, &after).affected().into_values().flatten().map(|file| file.to_string()).collect();
    assert_eq!(because, ["a/dns.tf", "b/dns.tf"]);
}

#[test]
fn inputs_follow_content_that_is_read_and_nothing_else() {
    let inputs = |module, other| {
        let files = [("app/main.tf", &*calls("../modules/m")), ("modules/m/main.tf", module), ("other/main.tf", other)];
        index(&files).root(&samples::root_id("app"), &PlanArgs::default()).unwrap().inputs
    };
    assert_eq!(inputs("# 1", "# 1"), inputs("# 1", "# 2"));
    assert_ne!(inputs("# 1", "# 1"), inputs("# 2", "# 1"));
}

#[test]
fn hostile_code_is_only_unreadable() {
    let nested = format!("x = {}", "(".repeat(100_000));
    let files = [("a/main.tf", &*nested), ("a/loop.tf", "-> loop.tf"), ("a/out.tf", "-> /etc/passwd")];
    assert_eq!(affected(&files, "a/main.tf"), ["a"]);
}

#[test]
fn a_variable_file_from_a_comment_is_an_input() {
    let args = PlanArgs::parse(&["-var-file=../shared.tfvars".to_owned()], &samples::login("author")).unwrap();
    let inputs =
        |values| index(&[("app/main.tf", ""), ("shared.tfvars", values)]).root(&samples::root_id("app"), &args);
    assert_ne!(inputs("a = 1"), inputs("a = 2"));
}

#[test]
fn a_root_that_does_not_parse_is_still_affected_by_its_modules() {
    let broken = format!("{}oops {{", calls("../modules/net"));
    assert_eq!(affected(&[("app/main.tf", &broken), ("modules/net/main.tf", "")], "modules/net/main.tf"), ["app"]);
}

fn backend(kind: &str, settings: &str) -> String {
    format!("terraform {{\n  backend \"{kind}\" {{\n{}\n  }}\n}}\n", settings.replace("; ", "\n"))
}

fn reads(kind: &str, settings: &str) -> String {
    format!(
        "data \"terraform_remote_state\" \"r\" {{\n  backend = \"{kind}\"\n  config = {{\n{}\n  }}\n}}\n",
        settings.replace("; ", "\n")
    )
}

fn below(index: &Index, root: &str) -> Vec<String> {
    Layers::new(index, &BTreeSet::new()).below(&samples::root_id(root)).iter().map(ToString::to_string).collect()
}

#[test]
fn layers_are_found_for_each_kind_of_backend() {
    for (kind, settings) in [
        ("local", r#"path = "/states/NAME.tfstate""#),
        ("s3", r#"bucket = "b"; key = "NAME"; region = "eu""#),
        ("gcs", r#"bucket = "b"; prefix = "NAME""#),
        ("azurerm", r#"storage_account_name = "a"; container_name = "c"; key = "NAME""#),
        ("http", r#"address = "https://states.test/NAME""#),
        ("pg", r#"conn_str = "postgres://db.test/tf"; schema_name = "NAME""#),
    ] {
        let own = |name| backend(kind, &settings.replace("NAME", name));
        let on = |name, lower| own(name) + &reads(kind, &settings.replace("NAME", lower));
        let (network, data, app, other) =
            (own("network"), on("data", "network"), on("app", "data"), on("other", "elsewhere"));
        let index =
            index(&[("network/a.tf", &network), ("data/a.tf", &data), ("app/a.tf", &app), ("other/a.tf", &other)]);
        assert_eq!(below(&index, "app"), ["data", "network"], "{kind}");
        assert_eq!(below(&index, "other"), [""; 0], "{kind}");
    }
}

#[test]
fn layers_are_found_through_backend_config_variables_and_locals() {
    let values = r#"
        variable "env" { default = "unused" }
        locals {
          state = { bucket = "acme-${var.env}" }
          loop  = "${local.loop}${local.loop}"
        }"#;
    let app = reads("s3", r#"bucket = local.state.bucket; key = "${var.env}/network"; region = local.loop"#)
        + BACKEND
        + values;
    let files = [
        ("network/main.tf", BACKEND),
        ("network/state.tfbackend", "key = \"prod/network\"\r\n"),
        ("app/main.tf", &app),
        ("app/state.tfbackend", "key = \"prod/app\""),
        ("app/terraform.tfvars", "env = \"overridden\""),
        ("app/env.auto.tfvars.json", r#"{"env": "prod"}"#),
    ];
    assert_eq!(
        below(&index_with(&files, "-backend-config=state.tfbackend -backend-config bucket=acme-prod"), "app"),
        ["network"]
    );
    assert_eq!(below(&index(&files), "app"), [""; 0]);
}

#[test]
fn a_parameter_makes_a_layer_within_its_environment() {
    let block =
        |kind: &str, name: &str| format!("{BACKEND}{kind} \"aws_ssm_parameter\" \"p\" {{\n  name = \"{name}\"\n}}\n");
    let (writer, reader) = (block("resource", "/net/vpc"), block("data", "arn:aws:ssm:eu:1:parameter/net/vpc:2"));
    let index = index(&[
        ("live/dev/net/a.tf", &writer),
        ("live/prod/net/a.tf", &writer),
        ("live/dev/app/a.tf", &reader),
        ("live/dev/other/a.tf", &block("data", "/net/subnet")),
    ]);
    assert_eq!(below(&index, "live/dev/app"), ["live/dev/net"]);
    assert_eq!(below(&index, "live/dev/other"), [""; 0]);
}

#[test]
fn a_cycle_is_named_in_order_and_reading_ones_own_state_is_no_cycle() {
    let on = |name: &str, lower: &str| {
        backend("gcs", &format!("bucket = \"{name}\"")) + &reads("gcs", &format!("bucket = \"{lower}\""))
    };
    let (a, b, c, above, own) = (on("a", "b"), on("b", "c"), on("c", "a"), on("above", "a"), on("own", "own"));
    let index = index(&[("a/x.tf", &a), ("b/x.tf", &b), ("c/x.tf", &c), ("above/x.tf", &above), ("own/x.tf", &own)]);
    let cycle = |root| Layers::new(&index, &BTreeSet::new()).cycle(&samples::root_id(root));
    assert_eq!(cycle("b"), Some(["b", "c", "a"].map(samples::root_id).into()));
    assert_eq!((cycle("above"), cycle("own")), (None, None));
}

#[test]
fn a_protected_workspaces_state_is_known_under_any_name() {
    let app = backend("s3", r#"bucket = "b"; key = "k""#);
    let web = backend("http", r#"address = "https://states.test/web""#);
    let sandbox = backend("s3", r#"bucket = "b"; key = "env:/prod/k""#);
    let base = [("app/main.tf", &*app), ("web/main.tf", &web)];
    let protected = [index(&base).protected_roots(&samples::config(), &samples::pull_id(1).repo, &[])];
    let head = index(&[&base[..], &[("sandbox/main.tf", &sandbox)]].concat());
    let protected_alias = |dir| {
        with_protected_alias(head.root(&samples::root_id(dir), &PlanArgs::default()).unwrap(), &protected)
            .protected_alias
            .map(|protected_alias| protected_alias.id.to_string())
    };
    assert_eq!(["sandbox", "app", "web"].map(protected_alias), [Some("app (prod)".to_owned()), None, None]);
}

#[test]
fn listed_projects_are_affected_by_their_own_patterns() {
    let config = "
version: 3
autodiscover: {mode: enabled, ignore_paths: ['old/**']}
projects:
- {dir: app, autoplan: {when_modified: ['*.tf', '../settings', '!../settings/*.md', '../modules/**.tf']}}
- {dir: 'envs/*', workspace: blue, autoplan: {when_modified: ['*.tf', '../common.tfvars']}}
- {dir: script}
- {dir: missing}
";
    let dirs = ["app/main.tf", "envs/a/main.tf", "envs/b/main.tf", "found/main.tf", "old/main.tf", "script/run.sh"];
    let files = [&dirs.map(|path| (path, ""))[..], &[("atlantis.yaml", config)]].concat();
    for (changed, expected) in [
        ("app/main.tf", &["app"][..]),
        ("app/values.yaml", &[]),
        ("settings/deep/limits.json", &["app"]),
        ("settings/README.md", &[]),
        ("modules/a/b/main.tf", &["app"]),
        ("envs/a/main.tf", &["envs/a (blue)"]),
        ("envs/common.tfvars", &["envs/a (blue)", "envs/b (blue)"]),
        ("script/run.sh", &["script"]),
        ("found/main.tf", &["found"]),
        ("old/main.tf", &[]),
    ] {
        assert_eq!(affected(&files, changed), expected, "{changed}");
    }
}

fn root_of(index: &Snapshot, dir: &str) -> Root {
    index.root(&samples::root_id(dir), &PlanArgs::default()).unwrap()
}

#[test]
fn a_version_comes_from_the_project_then_the_nearest_file_then_the_code() {
    let requires = |constraint: &str| format!("terraform {{\n  required_version = \"{constraint}\"\n}}\n");
    let index = index(&[
        (
            "atlantis.yaml",
            "version: 3\nautodiscover: {mode: enabled}\nprojects:\n- {dir: old/listed, terraform_version: v1.3.9}",
        ),
        ("old/.terraform-version", "\u{feff}# pinned\r\n0.13.7\r\n"),
        ("old/app/main.tf", &requires(">= 0.13")),
        ("old/listed/main.tf", ""),
        ("old/new/.terraform-version", "latest"),
        ("old/new/main.tf", &(requires(">= 1.5") + &calls("../../lib"))),
        ("lib/main.tf", &requires("< 1.9")),
        ("both/main.tf", &requires("1.5.7")),
        ("both/main.tofu", &requires("~> 1.8.0")),
    ]);
    let wishes = |dir| root_of(&index, dir).setup.engine.versions.values().map(ToString::to_string).collect::<Vec<_>>();
    assert_eq!(wishes("old/listed"), ["= 1.3.9", "= 1.3.9"]);
    assert_eq!(wishes("old/app"), ["= 0.13.7", ">= 0.13.0"]);
    assert_eq!(wishes("old/new"), ["< 1.9.0, >= 1.5.0", "< 1.9.0, >= 1.5.0"]);
    assert_eq!(wishes("both"), ["= 1.5.7", ">= 1.8.0, < 1.9.0"]);
}

#[test]
fn a_root_knows_the_symlinks_that_it_reads_through() {
    let index = index(&[
        ("atlantis.yaml", "version: 3\nprojects:\n- dir: app\n- dir: alias\n- dir: away"),
        ("app/main.tf", &calls("../shared/vpc")),
        ("app/secret.tf", "-> /etc/passwd"),
        ("shared", "-> ../outside"),
        ("alias", "-> app"),
        ("away", "-> /"),
    ]);
    let links = |dir| root_of(&index, dir).setup.links.iter().map(ToString::to_string).collect::<Vec<_>>();
    assert_eq!(links("app"), ["app/secret.tf", "shared"]);
    assert_eq!(links("alias"), ["alias", "app/secret.tf", "shared"]);
    assert_eq!(links("away"), ["away"]);
}
