//! Who may apply where, when, and in which order.

use insta::assert_snapshot;
use jiff::{Timestamp, ToSpan, tz::TimeZone};

use crate::support::{APP, PROD, World, failure_in, outcome, root, root_on_state_of, server_without_data_dir};

const GUARDED: &str =
    "{name: prod, dirs: [live/prod/**], protected: true, approvals: 2, approvers: ['@acme/sre', maintainer]}";

#[test]
fn prod_needs_its_own_approvers_and_dev_is_decided_separately() {
    let world = World::builder().environments(&[GUARDED]).start();
    let pr = world.open(root(APP, "v2").and(root(PROD, "v2")));
    assert_snapshot!(pr.planned(), @"
    ### Plan for `[commit]`: 2 to add in 2 roots

    - 👀 **`dev`**: 1 root planned · needs 1 approval
    - 👀 **`prod`**: 1 root planned · needs 2 approvals from among `maintainer`, `@acme/sre`

    **Next:** Ask the reviewers of `dev` and `prod` to read the plans and approve this pull request (or comment `/approve`). Then comment `/apply`.

    | Root | Environment | Add | Change | Replace | Destroy |
    |---|---|--:|--:|--:|--:|
    | `live/dev/app` | `dev` | 1 | | | |
    | `live/prod/app` | `prod` | 1 | | | |
    ");
    pr.approved_by("reviewer");
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | Applied: 1 added |
    | `live/prod/app` | **Not applied** |

    - `live/prod/app`: The plan needs 2 approvals from among `maintainer`, `@acme/sre` and has none. The approval of `reviewer` does not count: they are not among these approvers, or the bot cannot see their team. Ask `maintainer` or `@acme/sre` to approve this pull request (or comment `/approve`). Then comment `/apply`.
    ");
    assert_eq!(world.journal(), ["live/dev/app v2"]);

    world.forge.set_team("sre", &["reviewer"]);
    assert_snapshot!(pr.says("author", "/apply -e prod"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/prod/app` | **Not applied** |

    - The plan needs 2 approvals from among `maintainer`, `@acme/sre` and has 1, from `reviewer`. Ask `maintainer` or `@acme/sre` to approve this pull request (or comment `/approve`). Then comment `/apply`.
    ");
    assert_snapshot!(pr.says("maintainer", "/approve -e prod"), @"Approved by `maintainer`. Comment `/apply` to apply.");
    pr.says("author", "/apply -e prod");
    assert_eq!(world.journal(), ["live/dev/app v2", "live/prod/app v2"]);
}

#[test]
fn nobody_is_asked_to_approve_who_already_has() {
    let rules = "{name: prod, dirs: [live/prod/**], approvals: 2, approvers: [maintainer, reviewer]}";
    let world = World::builder().environments(&[rules]).start();
    let pr = world.open_approved(root(PROD, "v2"));
    pr.wait_for_top("Ask `maintainer` to read");
    pr.says("author", "/apply").assert_contains("Ask `maintainer` to approve");
}

#[test]
fn commands_reach_only_the_environment_that_they_name() {
    let world = World::start();
    let pr = world.open(root(APP, "v2").and(root(PROD, "v2")));
    pr.planned();
    assert_snapshot!(pr.says("author", "/plan -e prod").results(), @"live/prod/app: 1 to add");
    assert_snapshot!(pr.says("author", "/apply -e moon"), @"Nothing was done: no root here matches `-e moon`. This pull request has `live/dev/app`, `live/prod/app`.");

    pr.says("reviewer", "/approve -e dev");
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn prod_goes_last() {
    let world = World::start();
    let pr = world.open_approved(root(PROD, "v2").and(root("live/stage/app", "v2")));
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/stage/app v2", "live/prod/app v2"]);
}

#[test]
fn prod_is_left_alone_when_dev_fails() {
    let world = World::start();
    let pr = world.open_approved(root(PROD, "v2").and(failure_in(APP)));
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Apply failed** |
    | `live/prod/app` | Stopped |

    - `live/dev/app`: Some changes may have been made. Fix the cause, then comment `/plan` to see what is left. To go back instead, revert the change and apply the revert's plan.
    - `live/prod/app`: This root comes after `live/dev/app`, which was not applied. Once that root is applied, comment `/apply`.
    ");
    assert!(!world.journal().contains(&"live/prod/app v2".to_owned()));
}

#[test]
fn an_environment_waits_for_those_that_it_comes_after() {
    let environments = ["{name: dev, dirs: [live/dev/**]}", "{name: prod, dirs: [live/prod/**], after: [dev]}"];
    let world = World::builder().environments(&environments).start();
    let pr = world.open_approved(root(APP, "v2").and(root(PROD, "v2")));
    assert_snapshot!(pr.says("author", "/apply -e prod"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/prod/app` | **Not applied** |

    - `live/dev/app` must be applied first, or skipped with `/skip`. Then comment `/apply`.
    ");

    pr.says("author", "/apply -e dev");
    pr.says("author", "/apply -e prod");
    assert_eq!(world.journal(), ["live/dev/app v2", "live/prod/app v2"]);
}

#[test]
fn a_root_that_points_at_prods_state_takes_its_rules() {
    let world = World::builder().with(root(PROD, "v1")).environments(&[GUARDED]).start();
    let pr = world.open(root_on_state_of(PROD, APP, "v2"));
    assert_snapshot!(pr.planned(), @"
    ### Plan for `[commit]`: 1 to add

    - 👀 **`prod`**: 1 root planned · needs 2 approvals from among `maintainer`, `@acme/sre`

    **Next:** Ask `maintainer` or `@acme/sre` to read the plans and approve this pull request (or comment `/approve`). Then comment `/apply`.

    | Root | Environment | Add | Change | Replace | Destroy |
    |---|---|--:|--:|--:|--:|
    | `live/dev/app` | `prod` | 1 | | | |

    - This root uses, or may use, the state of the protected root `live/prod/app`, so that root's rules apply.
    ");

    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("needs 2 approvals");
    world.assert_nothing_applied();
}

#[test]
fn a_root_takes_prods_rules_if_init_reveals_that_it_has_prods_state() {
    let redirect = r#"export TF_CLI_ARGS_init="-backend-config=path=$WORLD/state/live/prod/app/terraform.tfstate""#;
    let world = World::builder().with(root(PROD, "v1")).environments(&[GUARDED]).before_the_engine(redirect).start();
    let pr = world.open_approved(root(APP, "v2"));

    pr.says("author", "/apply").assert_contains("needs 2 approvals");
    world.assert_nothing_applied();
}

#[test]
fn outside_its_window_an_apply_is_refused_with_the_next_opening() {
    let day = TimeZone::UTC.to_datetime(Timestamp::now()).date() + 3.days();
    let weekday = day.strftime("%a").to_string().to_lowercase();
    let window = format!("{{days: [{weekday}], from: '09:00', to: '17:00', timezone: Europe/Berlin}}");
    let world =
        World::builder().environments(&[&format!("{{name: dev, dirs: [live/**], windows: [{window}]}}")]).start();
    let pr = world.open_approved(root(APP, "v2"));

    pr.says("author", "/apply").assert_contains("outside its apply window").assert_contains(&format!("{day} 09:00"));
    world.assert_nothing_applied();
}

#[test]
fn a_freeze_is_refused_with_its_reason() {
    let freeze = "{from: 2020-01-01, to: 2999-01-01, timezone: Europe/Berlin, reason: migration}";
    let world =
        World::builder().environments(&[&format!("{{name: dev, dirs: [live/**], freezes: [{freeze}]}}")]).start();
    let pr = world.open_approved(root(APP, "v2"));

    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |

    - A freeze keeps the environment's apply window closed: `migration`. Comment `/apply` from Wed 2999-01-02 00:00 Europe/Berlin, or `/apply --when-ready` now to have it applied then, if that is within a week.
    ");
    world.assert_nothing_applied();
}

#[test]
fn a_wrong_entry_stops_the_start_with_file_line_and_cause() {
    let home = tempfile::tempdir().unwrap();
    let complaint = |lines: &str| {
        let repos = format!("repos:\n- id: /.*/\n  environments:\n  - name: prod\n    dirs: [live/**]\n    {lines}\n");
        std::fs::write(home.path().join("repos.yaml"), repos).unwrap();
        outcome(server_without_data_dir(home.path()).arg("--repo-config=repos.yaml"))
    };
    let complaints = [
        "protect: true",
        "process_mode: random",
        "windows: [{days: [mon], from: '09:00', to: '17:00', timezone: Europe/Atlantis}]",
        "approvals: 2\n    approvers: [reviewer]",
        "resource_group: shared\n  - {name: dev, dirs: [dev], resource_group: shared, process_mode: newest_first}",
    ];
    assert_snapshot!(complaints.map(complaint).concat(), @"
    exit 1: plangate: repos.yaml:6: unknown field `protect`: did you mean `protected`?
    exit 1: plangate: repos.yaml:6: unknown variant `random`, expected one of `oldest_first`, `unordered`, `newest_first`, `newest_ready_first`
    exit 1: plangate: repos.yaml:6: Europe/Atlantis is not a time zone: write one such as Europe/Berlin
    exit 1: plangate: repos.yaml:6: approvals is 2, and approvers names only 1: name more, or ask for fewer
    exit 1: plangate: repos.yaml:7: the group shared has another process_mode on line 6: give both the same
    ");
}

#[test]
fn asking_again_does_not_take_prod_past_a_failed_apply() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2").and(failure_in(APP)).and(root(PROD, "v2")));
    pr.says("author", "/apply").assert_contains("Apply failed");
    pr.says("author", "/apply").assert_lacks("Applied:");
    pr.says("author", "/apply -e prod").assert_contains("Applied:");
}
