//! Files as editors save them, templates write them and people paste them.

use insta::assert_snapshot;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{APP, PROD, World, file, outcome, plangate, root};

const PROD_RULES: &str = "repos:\n- id: /.*/\n  environments:\n  - name: prod\n";

fn run_with(name: &str, bytes: impl AsRef<[u8]>, args: &[&str]) -> String {
    let home = TempDir::new().unwrap();
    std::fs::write(home.path().join(name), bytes).unwrap();
    outcome(plangate(home.path()).args(args))
}

fn validate_rules(bytes: impl AsRef<[u8]>) -> String {
    run_with("repos.yaml", bytes, &["validate", "--repo-config=repos.yaml"])
}

#[test]
fn quoted_numbers_and_booleans_have_their_values() {
    let world = World::builder()
        .repos(&format!("{PROD_RULES}    approvals: \"2\"\n    protected: 'true'\n"))
        .with(file(
            "atlantis.yaml",
            format!("version: \"3\"\nprojects:\n- {{dir: {PROD}}}\n- {{dir: {APP}, autoplan: {{enabled: \"false\"}}}}"),
        ))
        .start();
    let pr = world.open(root(PROD, "v2").and(root(APP, "v2")));
    pr.reply();
    pr.says("author", "/apply -e prod").assert_contains("needs 2 approvals");
    pr.assert_status("plan", "pending: 1 root without a plan: comment /plan");
}

#[test]
fn every_number_and_boolean_of_the_schemas_may_be_quoted() {
    fn check(key: &str, schema: &Value) {
        let types: Vec<_> = schema["type"].as_array().into_iter().flatten().chain([&schema["type"]]).collect();
        let has = |name: &str| types.iter().any(|kind| *kind == name);
        assert!(has("string") || !["integer", "number", "boolean"].into_iter().any(has), "make {key} a Quotable");
        schema.as_object().into_iter().flatten().for_each(|(key, inner)| check(key, inner));
        schema.as_array().into_iter().flatten().for_each(|inner| check(key, inner));
    }
    let home = TempDir::new().unwrap();
    for kind in ["repos", "atlantis"] {
        check(kind, &serde_json::from_str(&outcome(plangate(home.path()).args(["schema", kind]))).unwrap());
    }
}

#[test]
fn a_quoted_value_is_checked_like_a_plain_one() {
    let settings = [
        "approvals: \"0\"",
        "approvals: \"two\"",
        "approvals: \"\"",
        "approvals: \"-1\"",
        "parallel_plans: '0'",
        "protected: \"maybe\"",
        "guards: [{max_monthly_cost: \"1,200\"}]",
        "guards: [{max_monthly_cost: \"1200.50\", extra_approvals: \"1\"}]",
    ];
    assert_snapshot!(settings.map(|setting| validate_rules(format!("{PROD_RULES}    {setting}\n"))).concat(), @"
    exit 1: plangate: repos.yaml:5: a protected environment needs an approval: write 1 or more, or protected: false
    exit 1: plangate: repos.yaml:5: wrong type: write a whole number that is not negative
    exit 1: plangate: repos.yaml:5: wrong type: write a whole number that is not negative
    exit 1: plangate: repos.yaml:5: wrong type: write a whole number that is not negative
    exit 1: plangate: repos.yaml:5: expected a nonzero number: write 1 or more, or remove the key
    exit 1: plangate: repos.yaml:5: wrong type: write true or false
    exit 1: plangate: repos.yaml:5: wrong type: write a plain number such as 1200.50, with no unit
    repos.yaml is valid.
    ");
}

#[test]
fn a_no_break_space_is_a_space_except_in_quotes() {
    // Each error quotes a value, which shows how the value was read.
    let clean = format!("{PROD_RULES}    after: [dev, nowhere] \n");
    assert_eq!(validate_rules(clean.replace(' ', "\u{a0}")), validate_rules(&clean));
    assert!(validate_rules(&clean).contains("repos.yaml:5: after names nowhere,"));
    assert!(validate_rules(format!("# é\n{PROD_RULES}    after:\u{a0}['no\u{a0}where']")).contains("no\u{a0}where"));
}

#[test]
fn encodings_and_line_ends_make_no_difference() {
    let clean = format!("# Règles\n{PROD_RULES}    after: [qualité]\n");
    let marked = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let utf_16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [clean.replace('\n', "\r").into_bytes(), marked.into_bytes(), utf_16] {
        assert!(validate_rules(saved).contains("repos.yaml:6: after names qualité,"));
    }
}

#[test]
fn what_cannot_be_read_safely_is_named() {
    let files = [
        format!("{PROD_RULES}    dirs: [“live/prod/**”]").into_bytes(),
        format!("{PROD_RULES}    dirs: [live/\u{200b}prod/**]").into_bytes(),
        format!("{PROD_RULES}\tapprovals: 2").into_bytes(),
        format!("```yaml\n{PROD_RULES}```").into_bytes(),
        [PROD_RULES.as_bytes(), b"    after: [qualit\xe9]"].concat(),
    ];
    assert_snapshot!(files.map(validate_rules).concat(), @r#"
    exit 1: plangate: repos.yaml:5: this line has curly quotes, which YAML reads as part of the text: write " instead
    exit 1: plangate: repos.yaml:5: this line has an invisible zero-width character: type the line again
    exit 1: plangate: repos.yaml:5: this line has a tab where YAML allows only spaces: indent it with spaces
    exit 1: plangate: repos.yaml:1: this line is a Markdown code fence: remove it, and the one at the end
    exit 1: plangate: repos.yaml:5: this line is not in UTF-8: save the file as UTF-8
    "#);
}

#[test]
fn the_config_files_values_reach_the_flags_as_they_are_written() {
    for written in ["1.10", "no", "007", "1e3"] {
        let said = run_with("config.yaml", format!("data-dir:\u{a0}{written}"), &["inventory", "--config=config.yaml"]);
        assert!(said.contains(&format!("no server has used {written}:")), "{said}");
    }
    let config = file("config.yaml", "max-roots: \"1\"\nallow-draft-prs: \"true\"");
    let world = World::builder().server_files(config).flag("--config=config.yaml").start();
    world.open_draft(root(APP, "v2").and(root(PROD, "v2"))).reply().assert_contains("--max-roots");
}
