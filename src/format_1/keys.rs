//! Values that are compared with stored ones byte for byte: primary keys, digests and the payloads of `NOTIFY`.

use super::{assert_pinned, key, parse_without_loss, records::records};
use crate::{
    artifacts::Keyring,
    domain::{
        base::{Digest, RunId, SubjectId},
        records::{Drift, DriftMonitor, ScanRequest, Unplannable},
        rules::CheckTarget,
        samples::{pull_id, root_id},
        terraform::{
            self, Action, Backend, Change, ChangeCounts, ChangesDigest, ExternalCode, Plan, RootId, Setting, StateEdit,
            StateKey,
        },
    },
    store::Work,
};

fn named(name: &str, value: &impl serde::Serialize) -> (String, String) {
    (name.to_owned(), serde_json::to_string(value).unwrap())
}

/// With a new field or a different order of fields, the store would no longer find its existing rows.
#[test]
fn a_key_of_a_row_is_written_byte_for_byte_as_before() {
    let mut checked = 0;
    for (kind, json) in records() {
        let written = match kind.as_str() {
            "RootId" => serde_json::to_string(&parse_without_loss::<RootId>(&json)),
            "PullId" => serde_json::to_string(&parse_without_loss::<SubjectId>(&json).to_string()),
            "Subject" => serde_json::to_string(&parse_without_loss::<CheckTarget>(&json)),
            _ => continue,
        };
        assert_eq!(written.unwrap(), json);
        checked += 1;
    }
    assert_eq!(checked, 7);
    assert_eq!(serde_json::to_string(&RunId(7)).unwrap(), "7");
}

/// With a different key, a state would lose its holds, and its plans would not become stale when it is written.
#[test]
fn each_backend_gives_the_same_state_key() {
    let mut keys = Vec::new();
    for backend in [
        "local",
        "local path=/srv/state/./app.tfstate workspace_dir=/srv/state",
        "s3 bucket=states key=app region=eu-west-1",
        "s3 bucket=states key=app workspace_key_prefix=spaces",
        "gcs bucket=states prefix=app/",
        "azurerm storage_account_name=acme container_name=states key=app",
        "http address=https://user:dummy@STATES.test:443/app?id=1",
        "pg",
        "pg conn_str=postgres://user@127.0.0.1:5433/states schema_name=app table_name=all",
        "remote organization=acme workspaces.prefix=app-",
        "cloud hostname=cloud.test organization=acme workspaces.name=app",
        "consul path=app address=consul.test access_token=dummy",
    ] {
        let mut words = backend.split(' ');
        let kind = words.next().unwrap().to_owned();
        let settings = words.map(|word| word.split_once('=').unwrap());
        let settings = settings.map(|(name, value)| (name.to_owned(), Setting::Text(value.to_owned()))).collect();
        let parsed = Backend { kind, settings };
        for workspace in ["default", "blue"] {
            let location = parsed.location(&workspace.parse().unwrap(), &Default::default());
            keys.push(named(&format!("{backend} in {workspace}"), &location.unwrap()));
        }
    }
    keys.push(named("a Terragrunt unit", &StateKey::of_unit(&pull_id(1).repo, &"live/prod/app".parse().unwrap())));
    assert_pinned("state-keys.txt", &keys);
}

/// With different digests, known drift would be announced again, or in a second issue.
#[test]
fn drift_has_the_same_digests() {
    use Action::*;
    let changes = [Add, Change, Replace, Destroy, Import, Move, Forget, Read, Output].into_iter().zip(1..);
    let changes: Vec<_> =
        changes.map(|(action, number)| change(number, &[action])).chain([change(10, &[Change, Move])]).collect();
    let found = Drift::of(ChangeCounts::of(&changes), &changes, &[changes[0].address.clone()], &changes[..3]);
    let Drift::Found { digest, .. } = found.clone() else { panic!("{found:?} has no digest") };

    let mut monitor = DriftMonitor::new("prod".parse().unwrap());
    let project = RootId { name: Some("data".to_owned()), workspace: "blue".parse().unwrap(), ..root_id("data") };
    monitor.findings = vec![(root_id("app"), found), (project, Drift::Unknown { cause: "no plan".to_owned() })];
    let blocked =
        DriftMonitor { unplannable: Some(Unplannable::Config { cause: "a typo".to_owned() }), ..monitor.clone() };
    let scan = ScanRequest { environment: "Prod".parse().unwrap(), roots: Vec::new() };
    assert_pinned(
        "drift-digests.txt",
        &[
            named("the drift of a root", &digest),
            named("the findings of a watch", &monitor.findings_digest()),
            named("the findings of a watch with an obstacle", &blocked.findings_digest()),
            named("the id of a watch", &scan.monitor_id(&pull_id(1).repo)),
        ],
    );
}

/// With different digests, an approval would not carry over to a new plan with the same changes.
#[test]
fn plans_have_the_same_digests() {
    let mut digests = Vec::new();
    for (number, (_, json)) in records().iter().filter(|(kind, _)| kind == "Plan").enumerate() {
        let Plan { args, engine, state, head, .. } = parse_without_loss(json);
        let changes = [change(1, &[Action::Add]), change(2, &[Action::Destroy])];
        let changes_digest = terraform::changes_digest(
            &args,
            &engine,
            &ExternalCode { lock_file: b"a lock file".into(), modules: None },
            &state,
            &changes,
        );
        digests.push(named(&format!("the gist of plan {number}"), &changes_digest));
        digests.push(named(
            &format!("the fingerprint of plan {number}"),
            &ChangesDigest::Known(changes_digest).fingerprint_at(&head),
        ));
    }
    let import = StateEdit::Import { address: "terraform_data.one".to_owned(), id: "1".to_owned() };
    let removal = StateEdit::Remove(vec!["terraform_data.one".to_owned()]);
    digests.extend([
        named("an import", &import.changes()[0].values),
        named("a removal from the state", &removal.changes()[0].values),
        named("a keyed digest", &key().for_digests().digest(&Digest::of(["a value"]))),
        named("the id of the key", &Keyring::new(key(), Vec::new()).ids()),
    ]);
    assert_pinned("plan-digests.txt", &digests);
}

/// During a rolling update, servers of both versions wake each other with these payloads.
#[test]
fn the_payloads_of_notify_are_the_same() {
    for (work, payload) in [(Work::Syncs, "Visits"), (Work::Runs, "Runs"), (Work::BackgroundJobs, "Errands")] {
        assert_eq!(<&str>::from(work), payload);
        assert_eq!(payload.parse(), Ok(work));
    }
}

fn change(number: usize, actions: &[Action]) -> Change {
    let address = format!("terraform_data.service[{number}]");
    Change { values: Digest::of([&address]), address, actions: actions.to_vec() }
}
