//! `plangate validate`.

use insta::assert_snapshot;
use tempfile::TempDir;

use crate::support::{outcome, plangate};

const PROJECT: &str = "version: 3\nprojects:\n- dir: app\n";

/// Runs `plangate validate` in a folder that has only these `files`.
fn validate(files: &[(&str, &str)], args: &[&str]) -> String {
    let home = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(home.path().join(name), text).unwrap());
    outcome(plangate(home.path()).arg("validate").args(args))
}

#[test]
fn validate_reads_the_named_file_or_the_default_one() {
    assert_snapshot!(validate(&[("atlantis.yaml", PROJECT)], &[]), @"atlantis.yaml is valid. Projects: 1.");
    assert_snapshot!(validate(&[("atlantis.yaml", "["), ("other.yaml", "version: 2")], &["other.yaml"]), @"other.yaml is valid. Projects: 0.");
    assert_snapshot!(validate(&[], &[]), @"exit 1: plangate: there is no atlantis.yaml here: name a file, or give --repo-config");
    assert_snapshot!(validate(&[], &["missing.yaml"]), @"exit 1: plangate: cannot read missing.yaml: No such file or directory (os error 2)");
}

#[test]
fn an_error_has_its_file_line_and_cause() {
    let with = |more: &str| validate(&[("atlantis.yaml", &format!("{PROJECT}{more}"))], &[]);
    let outcomes = [
        "  autoplan:\n    when_modifed: []",
        "automerg: true",
        "  apply_requirements: [aproved]",
        "  autoplan: {enabled: perhaps}",
        "  terraform_version: '~> 1.5'",
        "  branch: main",
        "  depends_on: [network]",
        "  dir: again",
        "- dir: app",
        "- dir: ../app",
        "- name: lost",
        "- {dir: 'live/*', name: all}",
        "- *nowhere",
        "workflows:\n  own:\n    plan:\n      steps:\n      - init\n      - apply",
        "workflows:\n  own:\n    plan:\n      steps:\n      - plan:\n          extra_arg: []",
    ];
    assert_snapshot!(outcomes.map(with).concat(), @r#"
    exit 1: plangate: atlantis.yaml:5: unknown field `when_modifed`: did you mean `when_modified`?
    exit 1: plangate: atlantis.yaml:4: unknown field `automerg`: did you mean `automerge`?
    exit 1: plangate: atlantis.yaml:4: unknown variant `aproved`: did you mean `approved`?
    exit 1: plangate: atlantis.yaml:4: wrong type: write true or false
    exit 1: plangate: atlantis.yaml:4: "~> 1.5" is not an exact version, such as 1.9.8
    exit 1: plangate: atlantis.yaml:4: "main" must be a regex between slashes, as in /^main$/
    exit 1: plangate: atlantis.yaml:4: depends_on names network, and no project has that name
    exit 1: plangate: atlantis.yaml:4: duplicate mapping key `dir` is not allowed here
    exit 1: plangate: atlantis.yaml:4: the project app is listed twice: give each a name
    exit 1: plangate: atlantis.yaml:4: the dir "../app" must be a path inside the repository, with no `..`
    exit 1: plangate: atlantis.yaml:4: missing field `dir`
    exit 1: plangate: atlantis.yaml:4: the dir live/* is a glob, so its projects cannot share a name: remove the name
    exit 1: plangate: atlantis.yaml:4: the alias has no anchor above it: add the anchor, or put quotes around a text that starts with `*`
    exit 1: plangate: atlantis.yaml:9: the step apply cannot run in this stage: remove it
    exit 1: plangate: atlantis.yaml:9: unknown field `extra_arg`: did you mean `extra_args`?
    "#);
    assert_snapshot!(["", "version: 4", "projects: []"].map(|text| validate(&[("atlantis.yaml", text)], &[])).concat(), @"
    exit 1: plangate: atlantis.yaml:1: the file is empty: write `version: 3`, or delete it
    exit 1: plangate: atlantis.yaml:1: the version must be 2 or 3
    exit 1: plangate: atlantis.yaml:1: missing field `version`
    ");
}

#[test]
fn the_file_is_checked_against_the_servers_rules_only_when_they_are_given() {
    let project = format!("{PROJECT}  apply_requirements: []");
    let rules = "repos:\n- id: github.com/acme/trusted\n  allowed_overrides: [apply_requirements]";
    let files = [("atlantis.yaml", project.as_str()), ("repos.yaml", rules)];
    let for_repo = |repo| validate(&files, &["--repo-config=repos.yaml", "--repo", repo]);

    assert_snapshot!(validate(&files, &[]), @"atlantis.yaml is valid. Projects: 1.");
    assert_snapshot!(for_repo("github.com/acme/trusted"), @"
    repos.yaml is valid.
    atlantis.yaml is valid. Projects: 1.
    ");
    assert_snapshot!(for_repo("github.com/acme/other"), @"exit 1: plangate: atlantis.yaml:4: a project may set apply_requirements only if the server's repos.yaml has it in allowed_overrides");
}

#[test]
fn the_servers_rules_are_checked_by_themselves() {
    let with = |rules| validate(&[("repos.yaml", rules)], &["--repo-config=repos.yaml"]);
    assert_snapshot!(with("repos:\n- id: /.*/"), @"repos.yaml is valid.");
    assert_snapshot!(with("repos:\n- id: /.*/\n  allowed_override: []"), @"exit 1: plangate: repos.yaml:3: unknown field `allowed_override`: did you mean `allowed_overrides`?");
    assert_snapshot!(with("repos:\n- id: /.*/\n  workflow: missing"), @"exit 1: plangate: repos.yaml:3: the workflow missing is not defined: add it under workflows");
}

#[test]
fn a_value_of_the_wrong_type_gets_the_expected_type() {
    for (more, advice) in [
        ("automerge: maybe", "true or false"),
        ("  execution_order_group: first", "a whole number"),
        ("  name: [a]", "expected a string"),
        ("  depends_on: a", "expected a list"),
        ("  autoplan: false", "expected a map"),
        ("- dir:", "the value is missing"),
        ("  autoplan: {when_modified: [*.tf]}", "put quotes around"),
    ] {
        let said = validate(&[("atlantis.yaml", &format!("{PROJECT}{more}"))], &[]);
        assert!(said.contains("atlantis.yaml:4: ") && said.contains(advice), "{said}");
    }
}
