//! Comment commands, and who may use them.

use insta::assert_snapshot;

use crate::support::{APP, DATA, World, root};

#[test]
fn help_lists_the_commands_under_each_of_its_names() {
    let world = World::start();
    let pr = world.open_draft(root(APP, "v2"));
    assert_snapshot!(pr.says("author", "/help"), @"
    ### Commands

    | Command | What it does |
    |---|---|
    | `/plan [-d DIR] [-p NAME] [-w WORKSPACE] [-e ENV] [-- ARGS]` | Plans the affected roots, or the named ones. |
    | `/apply [-d DIR] [-p NAME] [-w WORKSPACE] [-e ENV] [--when-ready] [--emergency REASON]` | Applies the plans that are shown, once they are approved. `--when-ready` waits for approvals, layers and windows. `--emergency` passes freezes, on record. |
    | `/approve [-e ENV]` | Approves the plans that are shown, as a review does. It also works after the merge. |
    | `/approve_policies [-d DIR] [-p NAME] [-w WORKSPACE] [-e ENV] [--policy-set NAME] [--clear-policy-approval]` | Waives the failed policies that you own, for the plans that are shown. |
    | `/queue` | Shows this pull request's runs, and what they wait for. |
    | `/cancel [--running]` | Cancels this pull request's waiting runs and running plans. `--running` also interrupts its apply. |
    | `/unlock [-d DIR] [-p NAME] [-w WORKSPACE] [-e ENV]` | Discards this pull request's plans and releases its holds. |
    | `/skip -d DIR [-p NAME] [-w WORKSPACE]` | Lets the pull request merge without applying this root. The audit trail records the skip. |
    | `/resume` | Resumes applies in a group that an interrupted apply has paused. |
    | `/force-unlock -d DIR [-p NAME] [-w WORKSPACE] ID` | Removes the engine's lock on a root's state. |
    | `/version [-d DIR] [-p NAME] [-w WORKSPACE] [-e ENV]` | Shows the engine that made each plan. |
    | `/help` | Shows this list. |

    `ARGS` may be `-var`, `-var-file`, `-target`, `-target-file`, `-exclude`, `-exclude-file`, `-replace`, `-destroy`, `-refresh-only`, `-refresh`, `-parallelism`, `-lock-timeout`, `-compact-warnings`, `-no-color`. Commands need write access, and must be on the comment's first line.
    ");
    for spelling in ["plangate help", "atlantis help", "/help\nand what follows is ignored"] {
        pr.says("author", spelling).assert_contains("### Commands");
    }
}

#[test]
fn an_invalid_command_gets_the_reason() {
    let world = World::start();
    let pr = world.open_draft(root(APP, "v2"));
    assert_snapshot!(
        pr.says("author", "plangate destroy"),
        @"Nothing was done. `destroy` is not a command. `/help` lists them."
    );
    assert_snapshot!(
        pr.says("author", "/apply now"),
        @"Nothing was done. `now` is not expected in this command. Usage: `/apply [-d DIR] [-p NAME] [-w WORKSPACE] [-e ENV] [--when-ready] [--emergency REASON]`."
    );
    assert_snapshot!(pr.says("author", "/plan -d"), @"Nothing was done. `-d` needs a value. Write it after the flag.");
    assert_snapshot!(
        pr.says("author", "/plan -d ../elsewhere"),
        @"Nothing was done. Give `-d` a path inside the repository: `../elsewhere` is not one."
    );
    assert_snapshot!(
        pr.says("author", "/plan -d live/dev/nothing"),
        @"Nothing was done: no root here matches `-d live/dev/nothing`. This pull request has `live/dev/app`."
    );
    assert_snapshot!(
        pr.says("author", "/plan -- -var 'release=v3"),
        @"Nothing was done. A quote is not closed. Close it, or put a backslash before it."
    );
    assert_snapshot!(
        pr.says("author", "/plan -- -state=other.tfstate"),
        @"Nothing was done. `-state` cannot be passed to a plan. These can: `-var`, `-var-file`, `-target`, `-target-file`, `-exclude`, `-exclude-file`, `-replace`, `-destroy`, `-refresh-only`, `-refresh`, `-parallelism`, `-lock-timeout`, `-compact-warnings`, `-no-color`."
    );
}

#[test]
fn what_is_not_addressed_to_the_bot_gets_no_reply() {
    let world = World::start();
    let pr = world.open_draft(root(APP, "v2"));
    for text in ["/lgtm", "/planning", "> /apply", "```\n/apply\n```", "Shall I /apply?", "Looks good.\n/apply"] {
        pr.comment("reviewer", text);
    }
    pr.assert_silence();
}

#[test]
fn a_reader_may_use_no_command() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2"));
    assert_snapshot!(
        pr.says("reader", "/apply"),
        @"Nothing was done, because `reader` has no write access to this repository. Ask someone with write access."
    );
    world.assert_nothing_applied();
}

#[test]
fn a_directory_picks_one_root() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2").and(root(DATA, "v1")));

    assert_snapshot!(pr.says("author", "/apply -d live/dev/data").results(), @"live/dev/data: Applied: 1 added");
    assert_snapshot!(pr.says("author", "/plan -d live/dev/app").results(), @"live/dev/app: 1 to add");
    pr.assert_status("apply", "pending: Not applied yet");

    assert_snapshot!(pr.says("author", "/apply").results(), @"live/dev/app: Applied: 1 added");
    pr.assert_status("apply", "success: 2 roots applied or without changes");
    assert_eq!(world.journal(), ["live/dev/data v1", "live/dev/app v2"]);
}

#[test]
fn a_workspace_is_a_root_of_its_own() {
    let world = World::start();
    let pr = world.open(root(APP, "v2").replacing("${var.release}", "${terraform.workspace}"));
    pr.planned();

    assert_snapshot!(pr.says("author", "/plan -d live/dev/app -w blue").results(), @"live/dev/app (blue): 1 to add");
    pr.approved_by("reviewer");
    assert_snapshot!(pr.says("author", "/apply -w blue").results(), @"live/dev/app (blue): Applied: 1 added");

    assert_eq!(world.journal(), ["live/dev/app blue"]);
    assert!(world.state("live/dev/app/blue").contains("terraform_data"));
    assert!(!world.state(APP).contains("terraform_data"));
}

#[test]
fn unlock_discards_the_plans() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2"));

    assert_snapshot!(
        pr.says("author", "/unlock"),
        @"Discarded what was planned for `live/dev/app`. Comment `/plan` to plan again."
    );
    pr.assert_status("plan", "pending: 1 root without a plan: comment /plan");
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |

    - There is no plan for this commit. Comment `/plan`.
    ");
    assert_snapshot!(pr.says("author", "/unlock"), @"There was no plan to discard, and no hold to release.");
    world.assert_nothing_applied();
}
