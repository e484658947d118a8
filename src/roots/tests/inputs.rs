//! What the code of a root works out to, and which roots are open.

use super::*;
use crate::domain::terraform::{OpenReason, UnclaimedKind};

const DATA: [(&str, &str); 5] = [
    ("data/a.txt", ""),
    ("data/b.txt", ""),
    ("data/where.yaml", "teams:\n  web: {file: ../data/a.txt}\n  db: {name: b}\n"),
    ("data/page.tpl", "%{ for name in names }${file(\"../data/${name}.txt\")}%{ endfor }"),
    (
        "modules/reads/main.tf",
        r#"
        variable "settings" {
          type    = object({ name = optional(string, "a") })
          default = {}
        }
        output "path" { value = "${path.module}/../../data/${var.settings.name}.txt" }"#,
    ),
];

fn with_code(code: &str) -> Snapshot {
    index(&[&DATA[..], &[("app/main.tf", code)]].concat())
}

fn open_reason(index: &Index) -> Option<OpenReason> {
    index.open_reason(&samples::root_id("app"))
}

/// The `.txt` files among the root's inputs, without folder and extension.
fn texts_read(index: &Index) -> String {
    let inputs = index.inputs(&samples::root_id("app")).among(&index.tree);
    inputs.iter().filter_map(|file| file.file_name().strip_suffix(".txt")).collect()
}

#[test]
fn a_path_is_evaluated_wherever_it_comes_from() {
    for (code, read) in [
        ("locals {\n dir = \"../data\"\n a = file(\"${local.dir}/a.txt\")\n}", "a"),
        (
            "variable \"n\" { default = \"b\" }\nlocals { a = filemd5(format(\"%s/../data/%s.txt\", path.root, var.n)) }",
            "b",
        ),
        ("locals { a = file(\"../data/${true ? \"a\" : \"b\"}.txt\") }", "ab"),
        ("locals { a = file(\"../data/${aws_vpc.x.ok ? \"a\" : \"b\"}.txt\") }", "ab"),
        ("locals { a = file(join(\"/\", [dirname(abspath(path.module)), \"data\", lower(\"A.txt\")])) }", "a"),
        ("locals { a = file(\"../data/${yamldecode(file(\"../data/where.yaml\")).teams.db.name}.txt\") }", "b"),
        ("locals { a = templatefile(\"../data/page.tpl\", { names = [\"b\"] }) }", "b"),
        ("locals { a = [for name in fileset(\"..\", \"data/{a,c}.*\") : file(\"../${name}\")] }", "a"),
        ("locals { a = file(\"../data/${try({}.name, lookup({ x = \"b\" }, \"x\"))}.txt\") }", "b"),
        ("locals { a = file(\"../data/${regex(\"^(?P<n>.)-\", \"a-b\").n}.txt\") }", "a"),
        ("module \"m\" { source = \"../modules/reads\" }\nlocals { a = file(module.m.path) }", "a"),
        (
            "module \"m\" {\n for_each = toset([\"b\"])\n source = \"../modules/reads\"\n settings = { name = each.key }\n}",
            "b",
        ),
        ("locals { base = \"../modules\" }\nmodule \"m\" { source = \"${local.base}/reads\" }", "a"),
        ("module \"m\" {\n source = \"acme/lambda/aws\"\n code = \"${path.module}/../data\"\n}", "ab"),
        ("resource \"x\" \"y\" {\n count = 1\n source = \"../data/${[\"b\"][count.index]}.txt\"\n}", "b"),
        (
            "resource \"x\" \"y\" {\n dynamic \"z\" {\n for_each = [\"a\"]\n content { a = file(\"../data/${z.value}.txt\") }\n}\n}",
            "a",
        ),
        ("resource \"x\" \"y\" {\n provisioner \"local-exec\" { command = \"cat '../data/b.txt' | wc\" }\n}", "b"),
        ("data \"archive_file\" \"z\" { source_dir = \"${path.module}/..\" }", "ab"),
        ("resource \"x\" \"y\" { name = \"b\" }\nlocals { a = file(\"../data/${x.y.name}.txt\") }", "b"),
        (
            "locals {\n up = \"..\"\n none = \"\"\n key = file(\"~/.ssh/key\")\n}\noutput \"o\" { value = [local.up, local.none] }",
            "",
        ),
        ("resource \"x\" \"y\" {\n for_each = {}\n a = file(each.value.path)\n}", ""),
        ("locals { a = file(\"../data/${try([{}.none, \"b\"], [\"\", \"a\"])[1]}.txt\") }", "a"),
        ("locals { a = fileset(\"../{data,other}\", \"a.*\") }", "ab"),
        ("module \"m\" {\n source = \"acme/a/b\"\n lifecycle { enabled = fileexists(\"../data/b.txt\") }\n}", "b"),
        ("locals {\n a = { k = \"b\", k = \"a\" }\n b = file(\"../data/${local.a.k}.txt\")\n}", "a"),
    ] {
        let index = with_code(code);
        assert_eq!((texts_read(&index).as_str(), open_reason(&index)), (read, None), "{code}");
    }
}

#[test]
fn a_root_is_open_where_its_inputs_cannot_all_be_known() {
    let path = |text: &str| text.parse().unwrap();
    let unknown_in = |address: &str| OpenReason::UnknownPath(path("app"), Some(address.to_owned()));
    let doubling: String = (1..60).map(|n| format!("a{n} = \"${{local.a{0}}}${{local.a{0}}}\"\n", n - 1)).collect();
    let chain: String = (0..5000).map(|n| format!("a{n} = [local.a{}]\n", n + 1)).collect();
    for (code, read, reason) in [
        ("locals { a = file(aws_vpc.x.id) }", "", unknown_in("local.a")),
        ("locals { a = file(\"../data/${aws_vpc.x.id}.txt\") }", "ab", unknown_in("local.a")),
        ("locals { a = fileset(aws_vpc.x.id, \"*\") }", "", unknown_in("local.a")),
        ("data \"local_file\" \"a\" { filename = aws_vpc.x.id }", "", unknown_in("data.local_file.a")),
        ("module \"m\" {\n source = \"acme/a/b\"\n top = \"..\"\n}", "", unknown_in("module.m")),
        ("variable \"s\" {}\nmodule \"m\" { source = var.s }", "", OpenReason::UnknownSource(path("app"))),
        ("data \"external\" \"a\" {}", "", OpenReason::RunsAProgram("data.external.a".into())),
        ("oops {{{\nlocals { a = file(\"../data/a.txt\") }", "a", OpenReason::UnreadableFile(path("app/main.tf"))),
        (&format!("locals {{\na0 = \"x\"\n{doubling}b = file(local.a59)\n}}"), "", OpenReason::TooComplex),
        (&format!("locals {{\n{chain}}}"), "", OpenReason::TooComplex),
    ] {
        let index = with_code(code);
        assert_eq!((texts_read(&index).as_str(), open_reason(&index)), (read, Some(reason)), "{code:.200}");
    }
}

#[test]
fn markdown_counts_only_where_the_code_may_read_it() {
    for (code, is_read) in [
        ("locals { a = fileset(path.module, \"*.md\") }", true),
        ("data \"archive_file\" \"a\" { source_dir = path.module }", true),
        ("data \"external\" \"a\" {}", true),
        ("resource \"x\" \"y\" { description = \"See README.md\" }", false),
    ] {
        assert_eq!(!affected(&[("app/main.tf", code)], "app/README.md").is_empty(), is_read, "{code}");
    }
}

#[test]
fn a_submodule_is_an_input_of_the_root_that_reads_in_it() {
    let files = [
        ("calls/main.tf", &*calls("../vendor/library/net")),
        ("reads/main.tf", "locals { a = file(\"../vendor/library/a.txt\") }"),
        ("other/main.tf", ""),
        ("vendor/library", SUBMODULE),
    ];
    assert_eq!(affected(&files, "vendor/library"), ["calls", "reads"]);
    let may_read = |dir| root_of(&index(&files), dir).may_read(&"vendor/library".parse().unwrap());
    assert_eq!(["calls", "reads", "other"].map(may_read), [true, true, false]);
}

#[test]
fn another_workspace_reads_the_files_of_any_workspace() {
    let code = "locals { a = file(\"../data/${terraform.workspace}.txt\") }";
    let blue = RootId { workspace: "b".parse().unwrap(), ..samples::root_id("app") };
    let inputs = |content| {
        index(&[("app/main.tf", code), ("data/b.txt", content)]).root(&blue, &PlanArgs::default()).unwrap().inputs
    };
    assert_ne!(inputs("1"), inputs("2"));
}

#[test]
fn a_second_tree_reads_only_the_roots_that_may_have_changed() {
    let code =
        |name: &str| format!("{}resource \"x\" \"{name}\" {{ source = \"../{name}.zip\" }}", calls("../modules/m"));
    let one = code("one");
    let two = code("two");
    let files = [("one/main.tf", &*one), ("two/main.tf", &two), ("modules/m/main.tf", "# shared")];
    let cache = Cache::default();
    let read_with = |added| {
        let mut read = Vec::new();
        index_reading(&[&files[..], &[added]].concat(), "", &cache, &mut read);
        read
    };
    assert_eq!(read_with(("README.md", "1")).len(), 3);
    assert_eq!(read_with(("README.md", "2")), [""; 0]);
    assert_eq!(read_with(("two.zip", "")), [&two, "# shared"]);
}

#[test]
fn a_changed_file_that_no_root_reads_is_unclaimed() {
    let changed =
        ["values/db.tfvars", "modules/spare/main.tf", "accounts.txt", "docs/guide.md", ".editorconfig", "app/a.txt"];
    let unclaimed = |code| {
        let files = [("app/main.tf", ""), ("script/main.tf", code)];
        let before = index(&files);
        let after = index(&[&files[..], &changed.map(|file| (file, ""))].concat());
        let diff = diff(&before, &after);
        let files = diff.unclaimed_files(&after, &diff.affected().into_keys().collect());
        files.into_iter().map(|(file, kind)| (file.to_string(), kind)).collect::<Vec<_>>()
    };
    let always = || {
        [
            (changed[1].to_owned(), UnclaimedKind::Module("modules/spare".parse().unwrap())),
            (changed[0].to_owned(), UnclaimedKind::Setting),
        ]
    };
    assert_eq!(unclaimed(""), always());
    let beside_a_program = unclaimed("data \"external\" \"a\" {}");
    assert_eq!(beside_a_program.first(), Some(&(changed[2].to_owned(), UnclaimedKind::Other)));
    assert_eq!(beside_a_program.last(), Some(&(changed[5].to_owned(), UnclaimedKind::Shared)));
}

#[test]
fn an_unclaimed_file_is_a_setting_by_its_name_and_its_content() {
    let module = |dir: &str| Some(UnclaimedKind::Module(dir.parse().unwrap()));
    let files = [("live/app/terragrunt.hcl", ""), ("live/off/terragrunt.hcl", ""), ("examples/small/main.tf", "")];
    for (file, content, expected) in [
        ("variables/blue/db.tfvars", "", Some(UnclaimedKind::Setting)),
        ("docs/prod.tfvars.json", "{}", Some(UnclaimedKind::Setting)),
        ("backends/prod.hcl", "key = \"prod\"", Some(UnclaimedKind::Setting)),
        ("prod.s3.tfbackend", "key = \"prod\"", Some(UnclaimedKind::Setting)),
        ("live/env.hcl", "locals {}", Some(UnclaimedKind::Setting)),
        ("vendor/library", SUBMODULE, Some(UnclaimedKind::Setting)),
        ("live/off/terragrunt.hcl", "skip = true", module("live/off")),
        ("examples/small/terraform.tfvars", "", module("examples/small")),
        ("docker-bake.hcl", "target \"app\" {}", None),
        ("images/base.pkr.hcl", "locals {}", None),
        ("nginx/backend.conf", "upstream app { server 10.0.0.1:80; }", None),
        ("examples/small/README.md", "", None),
        (".github/ci.tfvars", "", None),
    ] {
        let before = index(&files);
        let after = index(&[&files[..], &[(file, content)]].concat());
        let kind = diff(&before, &after).unclaimed_files(&after, &BTreeSet::new()).pop().map(|(_, kind)| kind);
        assert_eq!(kind, expected, "{file}");
    }
}
