use proptest::prelude::*;
use serde_json::Value;
use strum::VariantNames;

use super::{verify::Tampering, *};
use crate::{
    artifacts::Key,
    domain::{
        base::{Digest, PlanId, RunId},
        command::CommandName,
        records::{AuditEvent, AuditRecord, AuditedPlan, ButtonResult, Witness},
        samples::{self, at, seeded, sha},
    },
};

fn key(letter: &str) -> SigningKey {
    SigningKey::derive(&Key::decode(&format!("{}A=", letter.repeat(42))).unwrap()).unwrap()
}

/// A trail with a record for each letter: `-` is unsigned, and any other letter names the key that signs.
fn trail(letters: &str) -> Vec<String> {
    trail_about("why \u{7f}\"é😀", letters)
}

fn trail_about(reason: &str, letters: &str) -> Vec<String> {
    let mut end = ChainEnd::default();
    let line = |(number, letter): (i64, char)| {
        let begins =
            letters.starts_with('-') && letters.find(|letter| letter != '-') == usize::try_from(number - 1).ok();
        let event =
            if begins { AuditEvent::SigningBegan } else { AuditEvent::EmergencyRequested { reason: reason.into() } };
        let record = AuditRecord::for_the_server(at(number), event);
        if letter != '-' {
            return end.append(&record, &key(&letter.to_string())).unwrap().0;
        }
        let line = Record::line_of_row(number, serde_json::to_string(&record).unwrap());
        end.pass(&Record::parse(&line).unwrap());
        line
    };
    (1..).zip(letters.chars()).map(line).collect()
}

fn with_key_a() -> Expectations {
    Expectations { keys: vec![key("A").public], ..Expectations::default() }
}

fn verdict(lines: &[String], expected: &Expectations) -> String {
    verify(lines.iter().cloned(), expected).map_or_else(|fault| fault.to_string(), |proof| proof.to_string())
}

#[track_caller]
fn assert_verdict(lines: &[String], expected: &Expectations, start: &str) {
    let verdict = verdict(lines, expected);
    assert!(verdict.starts_with(start), "{verdict}");
}

fn picked(lines: &[String], numbers: &[usize]) -> Vec<String> {
    numbers.iter().map(|number| lines[number - 1].clone()).collect()
}

fn witness(line: &str) -> Witness {
    let record = Record::parse(line).unwrap();
    format!("{}:{}", record.number, record.field("digest").as_str().unwrap()).parse().unwrap()
}

/// Auditors keep exports and public keys for years, so neither the derived key nor the signed bytes may change.
#[test]
fn the_format_is_pinned() {
    insta::assert_snapshot!(key("A").public.to_pem(), @"
    -----BEGIN PUBLIC KEY-----
    MCowBQYDK2VwAyEAzCbPbw0RSK08MX0TLru7+FPoq2pYCVrBO4A4X/Rumds=
    -----END PUBLIC KEY-----
    ");
    insta::assert_snapshot!(trail_about("why", "-AA").join("\n"), @r#"
    {"at":"1970-01-01T00:00:01Z","event":"emergency_requested","reason":"why","by":null,"repo":null,"pull":null,"through":"server","root":null,"rules":null,"number":1}
    {"at":"1970-01-01T00:00:02Z","event":"signing_began","by":null,"repo":null,"pull":null,"through":"server","root":null,"rules":null,"number":2,"previous":"c015ef2fa4586ccbc023bead89e9a10a738bd8f027d1830a239bcbf53c7ca30a","key":"55e58c23b07221bc","digest":"4be0a1787ed4c9e1dbed594fe36946f16d66e7b374247c612eb9d1a749958e9a","signature":"exQTB5FBmBvkJbTtQpsZOsyTXmKfdbsK4qOD8Xr4Dv7XZPmKe69Xpnr5nbNXc/+KBkVVFB/vCzKp2kCoY1SsCQ=="}
    {"at":"1970-01-01T00:00:03Z","event":"emergency_requested","reason":"why","by":null,"repo":null,"pull":null,"through":"server","root":null,"rules":null,"number":3,"previous":"4be0a1787ed4c9e1dbed594fe36946f16d66e7b374247c612eb9d1a749958e9a","key":"55e58c23b07221bc","digest":"4554811bf6ad044da594a2a7663c1425f49a2bbf59c84c2021b779a18117bf65","signature":"kAOYvRh7mF3hSQ8CLBoOCQG6xv0rLkpR+DwGz+99AeuqK9ICMORkj70yF4P8DWR6Tmx5v/5hLU/cErnSz+ZVAA=="}
    "#);
}

/// Returns one event of each kind. A field that is left out of the JSON when it is `None` has a value here.
fn every_event() -> Vec<AuditEvent> {
    let (run, digest) = (RunId(3), Digest::of(["text"]));
    let plan = || AuditedPlan::from(&samples::plan(1, "changes"));
    vec![
        AuditEvent::ApplyRequested { run, plan: plan() },
        AuditEvent::refused(&[]),
        AuditEvent::ApplyDropped { run, requested_by: None, reason: "cancelled" },
        AuditEvent::ApplyStarted {
            run,
            plan: plan(),
            reviewed_plan: PlanId(1),
            approved_by: Vec::new(),
            emergency: Some("why".into()),
        },
        AuditEvent::EmergencyRequested { reason: "why".into() },
        AuditEvent::WhenReadyRequested { commit: sha('a') },
        AuditEvent::WhenReadyEnded { reason: "closed" },
        AuditEvent::RulesChanged { rules_digest: digest.clone(), previous_rules_digest: digest.clone() },
        AuditEvent::ApplyFinished { run, plan: plan(), result: "succeeded" },
        AuditEvent::InterruptRequested { run },
        AuditEvent::Skipped { commit: sha('a'), pushes_up_to: Some(sha('b')) },
        AuditEvent::PolicyWaived { policy_set: "tags".into(), plan: plan() },
        AuditEvent::WaiversCleared,
        AuditEvent::button_pressed(CommandName::Apply, ButtonResult::Done),
        AuditEvent::SigningBegan,
        AuditEvent::RecordsLost { witness: Witness { number: 1, digest } },
        AuditEvent::AppliesStopped,
        AuditEvent::AppliesAllowed,
        AuditEvent::HoldReleased,
        AuditEvent::Resumed { run },
        AuditEvent::ForceUnlocked { lock: "lock".into(), succeeded: true },
    ]
}

/// An event with a field that the record or its signature also has would give a line that cannot be read back.
#[test]
fn a_record_of_every_event_is_read_back_with_a_good_signature() {
    let events = every_event();
    assert_eq!(events.iter().map(<&str>::from).collect::<Vec<_>>(), AuditEvent::VARIANTS);
    for event in events {
        let record = AuditRecord::for_the_server(at(0), event);
        let (line, witness) = ChainEnd::default().append(&record, &key("A")).unwrap();
        let read = Record::parse(&line).expect(&line);
        assert_eq!(read.check_signature(&[key("A").public]).expect(&line).1, witness.digest);
    }
}

#[test]
fn the_first_fault_is_named() {
    let whole = trail("AAAA");
    assert_verdict(&whole, &with_key_a(), "Verified: records 1 to 4");
    for (numbers, start) in [
        (&[2, 3, 4][..], "record 1 was removed"),
        (&[1, 2, 4], "record 3 was removed"),
        (&[1, 3, 2, 4], "record 2 was moved: it is on line 3"),
        (&[1, 2, 2, 3], "record 2 was added again"),
        (&[], "the export has no signed record"),
    ] {
        assert_verdict(&picked(&whole, numbers), &with_key_a(), start);
    }
    for (third, start) in [
        (whole[2].replace("why", "how"), "record 3, on line 3, was changed or added"),
        (whole[2].replacen('{', r#"{"by":"someone","#, 1), "line 3, where record 3 belongs"),
        (whole[2][..40].to_owned(), "line 3, where record 3 belongs"),
        (trail("AAB").remove(2), "record 3, on line 3, is signed with a key that was not given"),
        (trail("AA-").remove(2), "record 3, on line 3, has no signature"),
        (trail_about("another", "AAA").remove(2), "record 3 does not follow"),
    ] {
        assert_verdict(&[&whole[..2], &[third], &whole[3..]].concat(), &with_key_a(), start);
    }
}

#[test]
fn another_spelling_of_the_same_json_verifies() {
    let respell = |line: &String| {
        let spaced = format!("{:#}", serde_json::from_str::<Value>(line).unwrap());
        format!("{}\r", spaced.replace('\n', "").replace('é', "\\u00e9"))
    };
    let lines: Vec<_> = trail("-AA").iter().map(respell).chain([String::new()]).collect();
    assert_verdict(&lines, &with_key_a(), "Verified: records 2 to 3");
}

#[test]
fn unsigned_records_are_fixed_by_the_first_signature() {
    let mut lines = trail("--AA");
    assert!(verdict(&lines, &with_key_a()).contains("Records 1 to 2 were written before signing began"));
    assert_verdict(&lines[..2], &with_key_a(), "the export has no signed record");
    assert_verdict(&lines[1..], &with_key_a(), "record 1 was removed");
    lines[0] = lines[0].replace("why", "how");
    assert_eq!(verify(lines.into_iter(), &with_key_a()), Err(Tampering::UnsignedChanged(2)));
}

#[test]
fn a_check_can_start_later_span_two_keys_or_allow_gaps() {
    let lines = trail("A-ABAB");
    let both = || Expectations { keys: vec![key("A").public, key("B").public], ..Expectations::default() };
    let from = |number| Expectations { from: Some(number), ..both() };
    assert_verdict(&lines, &both(), "record 2, on line 2, has no signature");
    assert_verdict(&lines, &from(3), "Verified: records 3 to 6");
    assert!(verdict(&lines, &from(3)).contains("Not checked: 2 lines before record 3"));
    assert_verdict(&[&["{}".to_owned()], &lines[..1]].concat(), &from(1), "line 1, where record 1 belongs");
    assert_verdict(&lines[2..], &from(3), "Verified: records 3 to 6");
    assert_verdict(&lines[3..], &from(3), "record 3 was removed");

    let filtered = Expectations { is_filtered: true, ..both() };
    assert_verdict(&picked(&lines, &[1, 4, 5]), &filtered, "Verified: 3 of the records 1 to 5");
    assert_verdict(&picked(&lines, &[5, 3]), &filtered, "record 3 was moved");
    assert_verdict(&picked(&lines, &[2, 3]), &filtered, "record 2, on line 1, has no signature");
}

#[test]
fn a_witness_shows_a_shortened_or_rewritten_trail() {
    let whole = trail("AAA");
    let expected = Expectations { witnesses: vec![witness(&whole[2])], ..with_key_a() };
    assert_verdict(&whole, &expected, "Verified");
    assert_verdict(&whole[..2], &expected, "record 3, which a witness names, is not among");
    assert_verdict(&trail_about("another", "AAAA"), &expected, "record 3 has another digest");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_changed_character_goes_unnoticed(line in 0..3usize, place: prop::sample::Index, new in "[!-~]") {
        let mut lines = trail_about("why", "-AA");
        let (old, place) = (lines[line].clone(), place.index(lines[line].len()));
        lines[line].replace_range(place..=place, &new);
        prop_assert_eq!(verify(lines.iter().cloned(), &with_key_a()).is_ok(), lines[line] == old);
    }
}
