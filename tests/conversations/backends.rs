//! A remote backend that is left locked, or that refuses to write a state.

use axum::http::{Method, StatusCode, Uri};
use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{APP, Backend, DATA, World, file, listen, on_both_engines};

#[test]
fn a_stuck_lock_is_removed_by_an_approver() {
    on_both_engines(|engine| {
        let backend = Backend::start();
        backend.stored().lock = Some(json!({ "ID": "stuck-lock", "Operation": "OperationTypeApply" }).to_string());
        let world = World::builder()
            .engine(engine)
            .environments(&["{name: dev, dirs: [live/**], approvers: [reviewer]}"])
            .start();
        let pr = world.open_approved(backend.root(APP, "v2"));
        assert_snapshot!(pr.says("author", "/apply").assert_contains("stuck-lock"), @"
        ### Apply of `[commit]`

        | Root | Result |
        |---|---|
        | `live/dev/app` | **Not applied** |

        - Nothing was changed: the state is locked. The plan and its approvals still count, so comment `/apply` again once the lock is free. If you are sure that the lock's holder is gone, first comment `/force-unlock -d live/dev/app ID`, with the id from the output.
        ");

        pr.says("author", "/force-unlock -d live/dev/app stuck-lock").assert_contains("Nothing was done");
        assert!(backend.stored().lock.is_some());
        assert_snapshot!(pr.says("reviewer", "/force-unlock -d live/dev/app stuck-lock"), @"
        ### Force-unlock

        | Root | Result |
        |---|---|
        | `live/dev/app` | Lock removed |

        - If the root still has its plan, repeat your `/apply` command. Otherwise comment `/plan`.
        ");
        assert_eq!(backend.stored().lock, None);

        pr.says("author", "/apply");
        assert_eq!(world.journal(), ["live/dev/app v2"]);
    });
}

#[test]
fn the_lock_of_a_running_apply_is_not_removed() {
    let backend = Backend::start();
    let world = World::start();
    let (first, second) = (world.open_approved(backend.root(APP, "v2")), world.open_approved(backend.root(APP, "v3")));
    let running = world.begin_apply(&first);

    assert_snapshot!(second.says("maintainer", "/force-unlock -d live/dev/app any-id"), @"Nothing was done: a run of #1 is using that state, and may be the lock's holder. Try again when the run has ended.");
    assert!(backend.stored().lock.is_some());
    drop(running);
    first.reply().assert_contains("Applied");
}

#[test]
fn a_state_that_the_backend_refused_is_kept_encrypted_for_an_operator() {
    on_both_engines(|engine| {
        let backend = Backend::start();
        let world = World::builder().engine(engine).start();
        let pr = world.open_approved(backend.root(DATA, "v2"));
        backend.stored().refuses_writes = true;

        let reply = pr.says("author", "/apply");
        assert_snapshot!(reply, @"
        ### Apply of `[commit]`

        | Root | Result |
        |---|---|
        | `live/dev/data` | **Apply failed** |

        - **The new state could not be saved to the backend**, so plangate has kept a copy, and applies in this group are paused. Have an operator run `plangate export-state [id] > errored.tfstate` and upload that file with `state push`. Then comment `/resume` and `/plan`.
        ");
        let id = reply.rescued_state_id();
        let state: Value = serde_json::from_str(&world.run_cli(&["export-state", id])).unwrap();
        assert_eq!(state["resources"][0]["name"], "service");

        let lineage = state["lineage"].as_str().unwrap();
        for path in world.files_in("data") {
            let bytes = std::fs::read(&path).unwrap_or_default();
            assert!(!String::from_utf8_lossy(&bytes).contains(lineage), "{} has the state", path.display());
        }
        pr.says("author", "/queue").assert_contains("Applies are paused");
    });
}

#[test]
fn a_plan_that_may_not_create_its_workspace_in_s3_says_how_to_create_it() {
    let read_only_bucket = async |method: Method, uri: Uri| match method {
        Method::GET if uri.path() == "/states" => (StatusCode::OK, "<ListBucketResult></ListBucketResult>"),
        Method::GET | Method::HEAD => (StatusCode::NOT_FOUND, "<Error><Code>NoSuchKey</Code></Error>"),
        _ => (StatusCode::FORBIDDEN, "<Error><Code>AccessDenied</Code></Error>"),
    };
    let (server, listener) = listen();
    let url = format!("http://{}", listener.local_addr().unwrap());
    server.spawn(axum::serve(listener, axum::Router::new().fallback(read_only_bucket)).into_future());
    let root = |dir: &str, use_lockfile: bool| {
        let code = format!(
            r#"terraform {{
              backend "s3" {{
                bucket                      = "states"
                key                         = "{dir}"
                region                      = "eu-west-1"
                use_lockfile                = {use_lockfile}
                endpoints                   = {{ s3 = "{url}" }}
                use_path_style              = true
                access_key                  = "dummy"
                secret_key                  = "dummy"
                skip_credentials_validation = true
                skip_requesting_account_id  = true
                skip_metadata_api_check     = true
              }}
            }}"#
        );
        file(format!("{dir}/main.tf"), code)
    };

    on_both_engines(|engine| {
        let world = World::builder().engine(engine).env("AWS_EC2_METADATA_DISABLED", "true").start();
        let pr = world.open(root(APP, true).and(root(DATA, false)));
        assert_eq!(pr.planned().roots(), [APP, DATA], "the default workspace needs no write");
        for dir in [APP, DATA] {
            let reply = pr.says("author", &format!("/plan -d {dir} -w blue"));
            reply.assert_contains("AccessDenied").assert_contains("`workspace new NAME`");
        }
    });
}
