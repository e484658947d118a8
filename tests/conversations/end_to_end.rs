//! The main job from end to end, on each engine, database and forge.

use insta::{allow_duplicates, assert_snapshot};

use crate::support::{APP, Engine, Forge, World, root};

#[test]
fn with_tofu() {
    allow_duplicates!(plan_approve_and_apply(&World::start()));
}

#[test]
fn with_terraform() {
    allow_duplicates!(plan_approve_and_apply(&World::builder().engine(Engine::Terraform).start()));
}

#[test]
fn on_postgres() {
    let world = World::builder().on_postgres().start();
    allow_duplicates!(plan_approve_and_apply(&world));
    assert!(!world.path("data/plangate.db").exists());
}

#[test]
fn on_gitea() {
    allow_duplicates!(plan_approve_and_apply(&World::builder().start_on_gitea()));
}

fn plan_approve_and_apply(world: &World<impl Forge>) {
    let pr = world.open(root(APP, "v2"));
    assert_snapshot!(pr.planned().in_full(), @r#"
    ### Plan for `[commit]`: 1 to add

    - 👀 **`dev`**: 1 root planned · needs 1 approval

    **Next:** Ask a reviewer to read the plans and approve this pull request (or comment `/approve`). Then comment `/apply`.

    | Root | Environment | Add | Change | Replace | Destroy |
    |---|---|--:|--:|--:|--:|
    | `live/dev/app` | `dev` | 1 | | | |

    #### Changes

    **`live/dev/app`**

    <details open><summary>1 resource</summary>

    ```diff
      # terraform_data.service will be created
    +   resource "terraform_data" "service" {
    +       id               = (known after apply)
    +       triggers_replace = "v2"
        }
    ```

    </details>
    "#);
    pr.assert_status("plan", "success: 1 root planned");
    pr.assert_status("apply", "pending: Not applied yet");

    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |

    - The plan needs 1 approval and has none. Ask a reviewer to approve this pull request (or comment `/approve`). Then comment `/apply`.
    ");
    world.assert_nothing_applied();

    pr.approved_by("reviewer");
    assert_snapshot!(pr.says("author", "/apply").in_full(), @r#"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | Applied: 1 added |

    #### `live/dev/app`

    <details open><summary>Output</summary>

    ```text
    terraform_data.service: Creating...
    terraform_data.service: Provisioning with 'local-exec'...
    terraform_data.service (local-exec): Executing: ["/bin/sh" "-c" "sh [world]/deploy live/dev/app v2"]
    terraform_data.service: Creation complete after [time] [id]

    Apply complete! Resources: 1 added, 0 changed, 0 destroyed.
    ```

    </details>
    "#);
    pr.assert_status("apply", "success: 1 root applied or without changes");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}
