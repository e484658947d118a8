use super::*;
use crate::domain::{
    samples,
    terraform::{CustomStep, EngineStep, OutputFilter, Step},
};

const SERVER: &str = "
repos:
- {id: /.*/, allowed_overrides: [workflow], allowed_workflows: [open], workflow: strict}
- {id: /infra/, allow_custom_workflows: true}
workflows:
  open:
  strict: {plan: {steps: [init, {plan: {extra_args: [-refresh=false]}}]}}
";

fn parse_on_server(file: &str) -> anyhow::Result<AtlantisYaml> {
    let (config, pull) = (samples::config_of(SERVER), samples::pull(1));
    parse("atlantis.yaml", file.as_bytes(), Validation::Server(config.for_repo(&pull.id.repo), Some(&pull.base)))
}

#[test]
fn an_error_is_reported_with_its_line() {
    for (third_line, cause) in [
        ("- {dir: a, workspce: b}", "did you mean `workspace`"),
        ("- {name: a}", "missing field `dir`"),
        ("- {dir: ../a}", "inside the repository"),
        ("- {dir: 'a/*', name: a}", "is a glob"),
        ("- {dir: a, name: 'a b'}", "only letters"),
        ("- {dir: a, dir: b}", "duplicate"),
        ("- {dir: a, terraform_version: '~> 1.5'}", "not an exact version"),
        ("- {dir: a, branch: main}", "between slashes"),
        ("- {dir: a, depends_on: [b]}", "no project has that name"),
        ("- {dir: a, apply_requirements: []}", "may set apply_requirements only if"),
        ("- {dir: a, workflow: missing}", "defined neither here nor"),
        ("- {dir: a, workflow: strict}", "not among the server's allowed_workflows"),
        ("  [{dir: a}, {dir: ./a/}]", "listed twice"),
        ("  [{dir: a, name: n}, {dir: b, name: n}]", "used twice"),
        ("workflows: {w: {plan: {steps: [plan -x]}}}", "not a step type"),
        ("workflows: {w: {plan: {steps: [init, apply]}}}", "apply cannot run in this stage"),
        ("workflows: {w: {apply: {steps: [plan, apply]}}}", "plan cannot run in this stage"),
        ("workflows: {w: {plan: {steps: [{run: a, output: hide}]}}}", "second key"),
        ("workflows: {w: {plan: {steps: [{run: {command: a, output: [{filter_regex: '('}]}}]}}}", "unclosed group"),
    ] {
        let error = parse_on_server(&format!("version: 3\nprojects:\n{third_line}\n")).unwrap_err().to_string();
        assert!(error.starts_with("atlantis.yaml:3: ") && error.contains(cause), "{third_line}: {error}");
    }
}

#[test]
fn anchors_branches_and_workflows_are_resolved() {
    let atlantis_yaml = parse_on_server(
        "
version: 3
projects:
- &first {dir: a, name: a, terraform_version: v1.5}
- {<<: *first, name: b, workflow: open}
- {<<: *first, name: a, branch: /^release$/}
- {dir: c, workflow: strict}
workflows:
  strict:
    plan:
      steps:
      - init: {extra_args: ['-backend-config x.hcl', -lock, false]}
      - env: {name: COUNT, value: 1.10}
      - multienv: make env
",
    )
    .unwrap();
    let [a, b, c] = &atlantis_yaml.projects[..] else { panic!("{:?}", atlantis_yaml.projects) };
    assert_eq!(a.setup.workflow.plan[1], Step::Engine(EngineStep::Plan, vec!["-refresh=false".to_owned()]));
    assert_eq!(
        (&*b.setup.workflow, &b.setup.engine),
        (&Workflow::default(), &EngineRequirement::new(b.setup.engine.distribution, "1.5.0".parse().ok()))
    );
    assert_eq!(c.setup.own_workflow.as_deref(), Some("strict"));
    let [Step::Engine(_, args), Step::Custom(set), Step::Custom(CustomStep::ComputeVariables(_, filters))] =
        &c.setup.workflow.plan[..]
    else {
        panic!()
    };
    assert_eq!(args, &["-backend-config", "x.hcl", "-lock", "false"]);
    assert_eq!(
        (set, &filters[..]),
        (&CustomStep::SetVariable { name: "COUNT".into(), value: "1.10".into() }, &[OutputFilter::Hide][..])
    );
}

#[test]
fn many_aliases_are_allowed_unless_they_expand_past_the_size_limit() {
    let projects: String = (0..5000).map(|index| format!("- {{<<: *first, dir: d{index}}}\n")).collect();
    let file = format!("version: 3\nprojects:\n- &first {{dir: a, autoplan: {{when_modified: ['*.tf']}}}}\n{projects}");
    assert_eq!(parse_on_server(&file).unwrap().projects.len(), 5001);

    let bomb =
        format!("version: 3\nallowed_regexp_prefixes: [&long {}, {}]", "x".repeat(1 << 20), ["*long"; 20].join(", "));
    assert!(parse_on_server(&bomb).unwrap_err().to_string().contains("16 MiB"));
}
