//! Where a real Gitea differs from GitHub: its reviews, and who may write.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{APP, DATA, Gitea, PullRequest, World, file, root};

#[test]
fn only_current_verdicts_count() {
    let world = World::builder().start_on_gitea();
    let pr = world.open(root(APP, "v2"));
    pr.planned();

    pr.dismiss(pr.approved_by("reviewer"));
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |

    - The plan needs 1 approval and has none. Ask a reviewer to approve this pull request (or comment `/approve`). Then comment `/apply`.
    ");

    pr.approved_by("reviewer");
    pr.changes_requested_by("maintainer");
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |

    - Changes are requested by `maintainer`. That review must be dismissed, or followed by their approval.
    ");
    world.assert_nothing_applied();

    pr.approved_by("maintainer");
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn a_push_needs_a_new_approval_and_not_the_pushers() {
    let world = World::builder().start_on_gitea();
    let pr = world.open_approved(root(APP, "v2"));

    pr.push("maintainer", root(APP, "v3"));
    pr.planned().assert_contains(r#""v3""#);
    pr.approved_by("maintainer");
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |

    - The plan needs 1 approval and has none. The approval of `maintainer` does not count: they pushed this commit. The approval of `reviewer` does not count: it is for another commit. Ask a reviewer to approve this pull request (or comment `/approve`). Then comment `/apply`.
    ");
    world.assert_nothing_applied();
}

#[test]
fn an_approval_dates_from_when_it_was_submitted() {
    let world = World::builder().start_on_gitea();
    let hold = world.hold_plans();
    let pr = world.open(root(APP, "v2"));
    world.forge.begin_review(pr.number, "reviewer");
    let early = pr.approved_by("maintainer");
    pr.dismiss(early);
    drop(hold);
    pr.planned();

    world.forge.undo_dismissal(pr.number, early);
    pr.says("author", "/apply").assert_contains("The approval of `maintainer` does not count");
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("Applied");
}

#[test]
fn a_head_that_a_reader_can_push_is_a_fork() {
    let world = World::builder().before_the_engine("touch $WORLD/engine-$1").start_on_gitea();
    let pr = world.open_by_agit("reader", root(APP, "v2"));
    pr.says("maintainer", "/plan")
        .assert_contains("does not plan pull requests from forks or from a push to `refs/for/`");
    assert_eq!(pr.status("plan"), None);
    assert!(!world.path("engine-init").exists());

    world.open(root(APP, "v2")).planned();
    assert!(world.path("engine-init").exists());
}

#[test]
fn a_bot_that_is_an_admin_knows_who_writes() {
    let world = World::builder().start_on_gitea();
    let pr = world.open(file("README.md", "Our infrastructure"));
    world.forge.make_the_bot_an_admin();
    // Gitea shows a team's members only to other members, even if the caller is the repository's admin.
    world.forge.add_team("coders", writes_code(), &["coder", "bot"]);
    world.forge.add_team("triagers", writes_only_pull_requests(), &["triager"]);

    assert_eq!(
        accepted_commenters(&pr, &["reviewer", "reader", "coder", "triager", "stranger"]),
        ["reviewer", "coder"]
    );
}

#[test]
fn a_bot_that_is_not_an_admin_never_mistakes_a_reader_for_a_writer() {
    let world = World::builder().start_on_gitea();
    let pr = world.open(file("README.md", "Our infrastructure"));
    world.forge.add_team("coders", writes_code(), &["coder"]);
    assert_eq!(accepted_commenters(&pr, &["reviewer", "reader", "coder", "stranger"]), ["reviewer", "coder"]);

    world.forge.add_team("triagers", writes_only_pull_requests(), &["triager"]);
    assert_eq!(accepted_commenters(&pr, &["triager"]), [""; 0]);
}

#[test]
fn a_team_approves_for_a_protected_environment() {
    let gitea = Gitea::new_repository();
    gitea.add_team("sre", writes_code(), &["coder", "bot"]);
    let prod =
        format!("{{name: prod, dirs: [live/**], protected: true, approvers: ['@{}/sre']}}", gitea.organization());
    let world = World::builder().environments(&[&prod]).start_with(gitea);
    let pr = world.open_approved(root(APP, "v2"));

    pr.says("author", "/apply").assert_contains("`reviewer` does not count: they are not among these approvers");
    world.assert_nothing_applied();

    pr.approved_by("coder");
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

fn writes_code() -> Value {
    json!({ "repo.code": "write", "repo.pulls": "write" })
}

fn writes_only_pull_requests() -> Value {
    json!({ "repo.code": "read", "repo.pulls": "write" })
}

/// The `logins` whose commands the bot accepts.
fn accepted_commenters<'a>(pr: &PullRequest<'_, Gitea>, logins: &[&'a str]) -> Vec<&'a str> {
    let is_obeyed = |login: &&str| {
        let reply = pr.says(login, "/help");
        let is_obeyed = reply.in_full().contains("### Commands");
        if !is_obeyed {
            reply.assert_contains("Nothing was done").assert_contains("write access");
        }
        is_obeyed
    };
    logins.iter().copied().filter(is_obeyed).collect()
}

#[test]
fn every_commit_of_a_fast_forward_merge_is_the_pull_requests() {
    let world = World::builder()
        .repos("repos: [{id: /.*/, apply_requirements: [], environments: [{name: dev, apply: after_merge}]}]")
        .start_on_gitea();
    world.forge.allow_fast_forwards();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    pr.push("author", root(DATA, "v1"));
    pr.planned();
    world.forge.merge_pull_by(pr.number, "maintainer", "fast-forward-only");
    assert_eq!(pr.says("author", "/plan").roots(), [APP, DATA]);
}
