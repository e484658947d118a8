//! What is planned, and what the bot says when it cannot plan.

use insta::assert_snapshot;

use crate::support::{APP, DATA, World, file, on_both_engines, resource, root};

#[test]
fn a_module_affects_the_roots_that_reach_it() {
    let call = |source: &str| format!(r#"module "called" {{ source = "{source}" }}"#);
    let main = root(DATA, "v1")
        .and(root("live/prod/app", "v1"))
        .and(file("live/dev/app/service.tf", call("../../../modules/service")))
        .and(file("live/prod/app/service.tf", call("../../../modules/service")))
        .and(file("modules/service/main.tf", call("../disk")))
        .and(file("modules/disk/main.tf", ""));
    let world = World::builder().with(main).start();

    let pr = world.open(file("modules/disk/main.tf", r#"resource "terraform_data" "disk" {}"#));
    assert_snapshot!(pr.planned(), @"
    ### Plan for `[commit]`: 4 to add in 2 roots

    - 👀 **`dev`**: 1 root planned · needs 1 approval
    - 👀 **`prod`**: 1 root planned · needs 1 approval

    **Next:** Ask the reviewers of `dev` and `prod` to read the plans and approve this pull request (or comment `/approve`). Then comment `/apply`.

    | Root | Environment | Add | Change | Replace | Destroy |
    |---|---|--:|--:|--:|--:|
    | `live/dev/app` | `dev` | 2 | | | |
    | `live/prod/app` | `prod` | 2 | | | |
    ");
    pr.assert_status("plan", "success: 2 roots planned");
}

#[test]
fn the_head_is_planned_as_merged_into_the_base() {
    let world = World::start();
    let pr = world.open_draft(root(APP, "v2"));
    world.push("maintainer", "main", resource(APP, "cache"));

    pr.says("author", "/plan").assert_contains(r#""v2""#).assert_contains("terraform_data.cache will be created");
}

#[test]
fn a_pull_request_that_affects_no_root_passes_without_a_comment() {
    let world = World::start();
    let pr = world.open(file("README.md", "Our infrastructure"));
    pr.assert_status("plan", "success: No root is affected");
    pr.assert_status("apply", "success: No root is affected");
    assert_snapshot!(
        pr.says("author", "/plan"),
        @"This pull request affects no root. Comment `/plan -d DIR` to plan one anyway."
    );
}

#[test]
fn a_root_without_changes_needs_no_apply() {
    let world = World::start();
    world.apply_by_hand(APP, root(APP, "v1"));
    let pr = world.open(file("live/dev/app/notes.tf", "# Only a comment"));
    assert_snapshot!(pr.planned().in_full(), @"
    ### Plan for `[commit]`: no changes

    - ✅ **`dev`**: 1 root without changes

    **Next:** There is nothing to apply.

    No changes in `live/dev/app`.
    ");
    pr.assert_status("apply", "success: 1 root applied or without changes");
}

#[test]
fn a_draft_is_planned_once_it_is_ready() {
    let world = World::start();
    let pr = world.open_draft(root(APP, "v2"));
    pr.assert_silence();
    assert_eq!(pr.status("plan"), None);

    pr.mark_ready();
    assert_snapshot!(pr.planned().results(), @"live/dev/app: 1 to add");
}

#[test]
fn a_fork_is_not_planned_even_on_request() {
    let world = World::start();
    let pr = world.open_from_fork(root(APP, "v2"));
    assert_snapshot!(
        pr.says("maintainer", "/plan"),
        @"This server does not plan pull requests from forks or from a push to `refs/for/`, because planning runs their code. Push a branch to this repository, or have the server started with `--allow-fork-prs`."
    );
    assert_eq!(pr.status("plan"), None);
}

#[test]
fn flags_let_drafts_and_forks_be_planned() {
    let world = World::builder().flag("--allow-draft-prs").flag("--allow-fork-prs").start();
    for pr in [world.open_draft(root(APP, "v2")), world.open_from_fork(root(APP, "v3"))] {
        assert_eq!(pr.planned().results(), "live/dev/app: 1 to add");
    }
}

#[test]
fn a_conflict_is_reported_with_its_files() {
    let world = World::start();
    let pr = world.open_draft(root(APP, "v2"));
    world.push("maintainer", "main", root(APP, "v3"));
    pr.mark_ready();

    assert_snapshot!(
        pr.reply(),
        @"Nothing was planned. This branch conflicts with `main` in `live/dev/app/main.tf`. Resolve the conflict and push."
    );
    pr.assert_status("plan", "failure: Nothing could be planned: see the comment");
}

#[test]
fn an_engine_error_is_shown_until_a_push_fixes_it() {
    on_both_engines(|engine| {
        let world = World::builder().engine(engine).start();
        let pr = world.open(root(APP, "v2").replacing("= var.release", "= var.relaese"));
        assert_snapshot!(pr.planned().in_full(), @r#"
        ### Plan for `[commit]`: ❌ 1 root failed to plan

        - ❌ **`dev`**: 1 root **failed to plan**

        **Next:** The plan of `live/dev/app` has failed. Push a fix, or comment `/plan` to try again.

        | Root | Environment | Add | Change | Replace | Destroy | Note |
        |---|---|--:|--:|--:|--:|---|
        | `live/dev/app` | `dev` | | | | | ❌ **Plan failed** |

        #### ❌ Failed

        **`live/dev/app`**

        ```text
        Error: Reference to undeclared input variable

          on main.tf line 13, in resource "terraform_data" "service":
          13:   triggers_replace = var.relaese

        An input variable with the name "relaese" has not been declared. Did you mean
        "release"?
        ```
        "#);
        pr.assert_status("plan", "failure: 1 root failed to plan: see the comment");
        pr.approved_by("reviewer");
        assert_snapshot!(pr.says("author", "/apply"), @"
        ### Apply of `[commit]`

        | Root | Result |
        |---|---|
        | `live/dev/app` | **Not applied** |

        - The plan failed. Push a fix, or comment `/plan` to try again.
        ");

        pr.push("author", root(APP, "v2"));
        pr.planned();
        pr.assert_status("plan", "success: 1 root planned");
    });
}

#[test]
fn too_many_roots_are_refused() {
    let world = World::builder().flag("--max-roots=1").start();
    let pr = world.open(root(APP, "v2").and(root(DATA, "v1")));
    assert_snapshot!(
        pr.reply(),
        @"Nothing was planned. This would plan 2 roots, and the limit is 1. Split the pull request, or raise the server's `--max-roots`."
    );
    pr.assert_status("plan", "failure: Nothing could be planned: see the comment");
}

#[test]
fn a_plan_that_takes_too_long_is_stopped() {
    let world = World::builder().flag("--plan-timeout=2s").start();
    let _hold = world.hold_plans();
    let pr = world.open(root(APP, "v2"));
    assert_snapshot!(pr.planned().in_full(), @"
    ### Plan for `[commit]`: ❌ 1 root failed to plan

    - ❌ **`dev`**: 1 root **failed to plan**

    **Next:** The plan of `live/dev/app` has failed. Push a fix, or comment `/plan` to try again.

    | Root | Environment | Add | Change | Replace | Destroy | Note |
    |---|---|--:|--:|--:|--:|---|
    | `live/dev/app` | `dev` | | | | | ❌ **Plan failed** |

    #### ❌ Failed

    **`live/dev/app`**

    ```text
    The plan was stopped after 2s. Split the root, or raise the server's --plan-timeout.
    ```
    ");
    pr.assert_status("plan", "failure: 1 root failed to plan: see the comment");
}

#[test]
fn a_push_stops_the_plan_that_is_running() {
    let world = World::start();
    let hold = world.hold_plans();
    let pr = world.open(root(APP, "v2"));
    world.wait_for_a_held_plan();

    pr.push("author", root(APP, "v3"));
    assert_snapshot!(pr.planned(), @"
    <details><summary><b>Outdated:</b> the plan for <code>[commit]</code>. It has been replaced or discarded.</summary>

    ### Plan for `[commit]`: nothing to apply yet

    | Root | Environment | Add | Change | Replace | Destroy | Note |
    |---|---|--:|--:|--:|--:|---|
    | `live/dev/app` | `dev` | | | | | Stopped |

    - The pull request has a new commit or a new base. See the next plan comment.

    </details>
    ");
    drop(hold);
    pr.planned().assert_contains(r#""v3""#);
}

#[test]
fn a_huge_plan_fits_in_a_comment_with_its_start_and_its_end() {
    let huge = r#"resource "terraform_data" "huge" {
        triggers_replace = [for n in range(1000) : format("größe-%0200d", n)]
    }"#;
    let world = World::start();
    let pr = world.open(file("live/dev/app/huge.tf", huge).and(root(DATA, "v1")));

    // The comment fits, because the forge would have refused a longer one.
    let plan = pr.planned();
    assert_snapshot!(plan, @"
    ### Plan for `[commit]`: 3 to add in 2 roots

    - 👀 **`dev`**: 2 roots planned · needs 1 approval

    **Next:** Ask a reviewer to read the plans and approve this pull request (or comment `/approve`). Then comment `/apply`.

    | Root | Environment | Add | Change | Replace | Destroy |
    |---|---|--:|--:|--:|--:|
    | `live/dev/app` | `dev` | 2 | | | |
    | `live/dev/data` | `dev` | 1 | | | |
    ");
    plan.assert_contains("terraform_data.huge will be created").assert_contains("the middle is left out");
    plan.assert_contains("`live/dev/data`").assert_lacks(&format!("größe-{:0200}", 500));
}
