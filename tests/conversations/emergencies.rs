//! `/apply --emergency`, and the way back from a bad apply.

use insta::assert_snapshot;
use serde_json::Value;

use crate::support::{APP, Merge, PROD, STAGE, Web, World, eventually, file, root};

const FROZEN: &str = "{name: prod, approvals: 2, after: [stage], emergency: {by: [maintainer]}, \
                      freezes: [{from: 2020-01-01, to: 2099-01-01, reason: stocktaking}]}";
const ASK: &str = r#"/apply -e prod --emergency "@all checkout is down""#;

#[test]
fn an_emergency_passes_a_freeze_and_stage_with_one_approval_and_on_record() {
    let web = Web::start();
    web.serve("/emergencies", "");
    let config = format!("webhooks: [{{event: emergency, kind: http, url: '{}/emergencies'}}]", web.url);
    let world = World::builder()
        .environments(&[FROZEN])
        .server_files(file("config.yaml", config))
        .flag("--config=config.yaml")
        .start();
    let pr = world.open(root(STAGE, "v2").and(root(PROD, "v2")));
    assert_snapshot!(pr.planned(), @r#"
    ### Plan for `[commit]`: 2 to add in 2 roots

    - 👀 **`stage`**: 1 root planned · needs 1 approval
    - 👀 **`prod`**: 1 root planned · needs 2 approvals · comes after `stage`
      - ❄️ A freeze keeps the environment's apply window closed: `stocktaking`. Applies can start from Fri 2099-01-02 00:00 UTC. In an emergency, `maintainer` can comment `/apply -e prod --emergency "REASON"`.

    **Next:** Ask the reviewers of `stage` and `prod` to read the plans and approve this pull request (or comment `/approve`). Then comment `/apply --when-ready`, which applies each plan as soon as it may be applied.

    | Root | Environment | Add | Change | Replace | Destroy |
    |---|---|--:|--:|--:|--:|
    | `live/prod/app` | `prod` | 1 | | | |
    | `live/stage/app` | `stage` | 1 | | | |
    "#);
    pr.says("maintainer", ASK)
        .assert_contains("needs 1 approval and has none")
        .assert_contains("Then give the command again.");

    pr.approved_by("reviewer");
    pr.says("author", ASK).assert_contains("Only `maintainer` may declare an emergency");
    pr.says("maintainer", "/apply --emergency").assert_contains("needs a reason");
    pr.says("maintainer", "/apply --emergency down --when-ready").assert_contains("cannot wait");
    pr.says("maintainer", "/apply -e stage --emergency down").assert_contains("allows no emergency");
    world.assert_nothing_applied();

    assert_snapshot!(pr.says("maintainer", ASK), @"
    ### 🚨 Emergency apply of `[commit]`, asked for by `maintainer`

    **Reason:** `@all checkout is down`

    | Root | Result |
    |---|---|
    | `live/prod/app` | Applied: 1 added |
    ");
    assert_eq!(world.journal(), ["live/prod/app v2"]);
    assert_eq!(world.audited("apply_started")[0]["emergency"], "@all checkout is down");
    eventually("the notification arrives", || web.received("").len() == 1);
    assert_eq!(web.received("")[0].body["EmergencyReason"], "@all checkout is down");
}

#[test]
fn the_inventory_names_the_last_good_commit_and_a_revert_goes_back_to_it() {
    let world = World::start();
    let apply_and_merge = |release: &str| {
        let pr = world.open_approved(root(APP, release));
        pr.says("author", "/apply").assert_contains("Applied");
        pr.merge(Merge::Commit);
        world.assert_inventory(&["live/dev/app current"]);
        pr.head()
    };
    let good = apply_and_merge("good");
    apply_and_merge("bad");
    let rows: Value = serde_json::from_str(&world.run_cli(&["inventory", "--json"])).unwrap();
    assert_eq!(
        (rows[0]["last_good_commit"].as_str(), rows[0]["last_good_pull"].as_u64()),
        (Some(good.as_str()), Some(1))
    );

    apply_and_merge("good");
    assert_eq!(world.journal(), ["good", "bad", "good"].map(|release| format!("{APP} {release}")));
}
