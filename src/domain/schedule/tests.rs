use super::*;
use crate::domain::{
    args::PlanArgs,
    ids::{ReportId, TurnId},
    names::Number,
    queue::{Lease, ServerId},
    root::Root,
    samples,
};

/// Each run is `PULL plan|apply DIR`, then `running` or `@STATE` if need be. A pull request's runs are one request.
fn queue(runs: &[&str]) -> Queue {
    let run = |(index, text): (usize, &&str)| {
        let words: Vec<_> = text.split(' ').collect();
        let (id, number) = (index as i64, words[0].parse().unwrap());
        let mut pull = samples::pull_id(number);
        if words.contains(&"elsewhere") {
            pull.repo = "forge.test/acme/other".parse().unwrap();
        }
        let state = words.iter().find_map(|word| word.strip_prefix('@')).unwrap_or(words[2]);
        let lease = Lease { server: ServerId(String::new()), turn: TurnId(id) };
        let run = Run {
            id: RunId(id),
            request: Request {
                id: RequestId(number as i64),
                holder: Some(pull.clone()),
                pull,
                head: samples::sha('a'),
                by: None,
                pace: if words[1] == "plan" { Pace::SideBySide } else { Pace::OneByOne },
                at: samples::at(0),
            },
            report: ReportId(0),
            root: Root { state: Some(samples::state(state)), ..samples::root(words[2]) },
            job: if words[1] == "plan" {
                Job::Plan(PlanArgs::default())
            } else {
                Job::Apply(Box::new(samples::plan(id, "")))
            },
            phase: if words.contains(&"running") { Phase::Working(lease) } else { Phase::Queued(None) },
        };
        (run.id, run)
    };
    Queue { runs: runs.iter().enumerate().map(run).collect(), ..Queue::default() }
}

/// For each waiting run in the order given, what it waits for.
fn fates(environments: &str, queue: &Queue) -> String {
    let policy = samples::policy_of(&format!("repos: [{{id: /.*/, environments: [{environments}]}}]"));
    let outlooks: BTreeMap<_, _> = outlooks(queue, &policy, samples::at(0)).into_iter().collect();
    let words = outlooks.into_values().map(|outlook| match outlook {
        Outlook::Ready => "ready".to_owned(),
        Outlook::Soon => "soon".to_owned(),
        Outlook::Waits(Wait::Turn { place, behind, .. }) => format!("{place} behind {behind}"),
        Outlook::Waits(Wait::Apply { of, .. }) => format!("apply of {of}"),
        Outlook::Waits(Wait::Hold { holder, .. }) => format!("held by {holder}"),
        Outlook::Waits(Wait::Layer(root)) => format!("after {root}"),
        Outlook::Waits(Wait::Calendar(_)) => "window".to_owned(),
        Outlook::Waits(Wait::Paused { .. }) => "paused".to_owned(),
        Outlook::Waits(Wait::Stopped(_)) => "stopped".to_owned(),
    });
    words.collect::<Vec<_>>().join(", ")
}

#[test]
fn who_runs_next() {
    let line = ["1 apply dev/a running", "2 apply dev/b", "3 apply dev/c"];
    let frozen = "{name: dev, resource_group: g, freezes: [{from: 1970-01-01, to: 1970-01-02}]}, {name: stage, \
                  resource_group: g}";
    let cases: &[(&str, &[&str], &str)] = &[
        ("", &line, "1 behind #1, 2 behind #2"),
        ("{name: dev, process_mode: newest_first}", &line, "2 behind #3, 1 behind #1"),
        ("{name: dev, exclusive: state}", &line, "ready, ready"),
        ("", &["1 apply dev/a running", "2 apply stage/a"], "ready"),
        ("", &["1 apply dev/a running", "2 apply dev/b elsewhere"], "ready"),
        (
            "{name: dev, resource_group: g}",
            &["1 apply dev/a running", "2 apply dev/b elsewhere"],
            "1 behind acme/infra#1",
        ),
        ("", &["1 apply dev/a running @one", "1 apply stage/a @one"], "soon"),
        ("", &["1 apply dev/a running @one", "2 plan other @one"], "apply of #1"),
        ("", &["1 plan dev/a running", "2 plan dev/a"], "ready"),
        ("", &["1 plan dev/a running", "2 plan dev/b", "3 apply dev/c"], "apply of #3, 1 behind #1"),
        ("{name: dev, parallel_plans: 2}", &["1 plan dev/a running", "1 plan dev/b", "2 plan dev/c"], "ready, soon"),
        (
            "{name: stage, after: [dev]}",
            &["1 apply dev/a", "1 apply stage/a", "2 apply stage/b"],
            "ready, after dev/a, ready",
        ),
        ("", &["1 apply dev/a", "1 apply prod/a"], "ready, after dev/a"),
        (frozen, &["1 apply dev/a", "2 apply stage/a"], "window, ready"),
        ("", &["1 apply dev/a", "1 apply prod/a", "2 apply prod/a"], "ready, after dev/a, held by #1"),
    ];
    for (environments, runs, expected) in cases {
        assert_eq!(fates(environments, &queue(runs)), *expected, "{environments} {runs:?}");
    }
}

fn with_holds(runs: &[&str], holds: &[&str]) -> Queue {
    let holds = queue(holds).runs.into_values().filter_map(|run| Hold::for_run(&run, Grip::Applied));
    Queue { holds: holds.map(|hold| (hold.state.clone(), hold)).collect(), ..queue(runs) }
}

#[test]
fn a_request_waits_for_all_its_holds_and_blocks_nobody() {
    let queue =
        with_holds(&["2 apply dev/a", "2 apply stage/a", "3 apply stage/a", "4 plan dev/a"], &["1 apply dev/a"]);
    assert_eq!(fates("", &queue), "held by #1, held by #1, ready, ready");
}

#[test]
fn the_wait_that_closes_a_cycle_is_the_one_to_go() {
    let holds = ["1 apply a", "2 apply b", "3 apply c"];
    assert!(with_holds(&["1 apply b", "2 apply c"], &holds).deadlock().is_none());
    let queue = with_holds(&["1 apply b", "2 apply c", "3 apply a", "4 apply a"], &holds);
    let deadlock = queue.deadlock().unwrap();
    assert_eq!(
        (deadlock.run.pull().number, deadlock.theirs.pull.number, deadlock.ours.root.dir.as_str()),
        (Number::Pull(3), Number::Pull(1), "c")
    );
}
