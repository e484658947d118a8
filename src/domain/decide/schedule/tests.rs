use super::*;
use crate::domain::{
    base::{AttemptId, ReportId, Serial, SubjectNumber},
    decide::{Capacity, QueueTx},
    records::{Lease, ServerId},
    rules::WorkerRole,
    samples,
    terraform::{PlanArgs, Root},
};

/// Each run is `PULL plan|apply DIR`, then `running` or `@STATE` if need be. A pull request's runs are one request.
fn queue(runs: &[&str]) -> Queue {
    let run = |(index, text): (usize, &&str)| {
        let words: Vec<_> = text.split(' ').collect();
        let id = index as i64;
        let number = words[0].parse().unwrap();
        let mut pull = samples::pull_id(number);
        if words.contains(&"elsewhere") {
            pull.repo = "forge.test/acme/other".parse().unwrap();
        }
        let state = words.iter().find_map(|word| word.strip_prefix('@')).unwrap_or(words[2]);
        let lease = Lease { server: ServerId(String::new()), attempt: AttemptId(id) };
        let run = Run {
            id: RunId(id),
            request: RunRequest {
                mode: Default::default(),
                is_recheck: false,
                id: RequestId(number as i64),
                holder: Some(pull.clone()),
                subject: pull,
                head: samples::sha('a'),
                by: None,
                concurrency: if words[1] == "plan" { Concurrency::Parallel } else { Concurrency::Sequential },
                at: samples::at(0),
            },
            report: ReportId(0),
            previous_claim: None,
            lost_attempts: 0,
            outages: 0,
            root: Root { state: Some(samples::state(state)), ..samples::root(words[2]) },
            job: if words[1] == "plan" {
                Job::Plan(PlanArgs::default())
            } else {
                Job::Apply(Box::new(samples::plan(id, "")))
            },
            run_state: if words.contains(&"running") { RunState::Working(lease) } else { RunState::Queued(None) },
        };
        (run.id, run)
    };
    Queue { runs: runs.iter().enumerate().map(run).collect(), ..Queue::default() }
}

/// For each waiting run in the order given, what it waits for.
fn waits(environments: &str, queue: &Queue) -> String {
    let config = samples::config_of(&format!("repos: [{{id: /.*/, environments: [{environments}]}}]"));
    let by_run: BTreeMap<_, _> = readiness_of_due_runs(queue, &config, samples::at(0)).into_iter().collect();
    let words = by_run.into_values().map(|readiness| match readiness {
        Readiness::Ready => "ready".to_owned(),
        Readiness::WaitsSilently => "soon".to_owned(),
        Readiness::Waits(Wait::InLine { place, behind, .. }) => format!("{place} behind #{}", behind.number),
        Readiness::Waits(Wait::Apply { of, .. }) => format!("apply of #{}", of.number),
        Readiness::Waits(Wait::Hold { holder, .. }) => format!("held by #{}", holder.number),
        Readiness::Waits(Wait::EarlierApply(root)) => format!("after {root}"),
        Readiness::Waits(Wait::Calendar(_)) => "window".to_owned(),
        Readiness::Waits(Wait::Paused { .. }) => "paused".to_owned(),
        Readiness::Waits(Wait::Stopped(_)) => "stopped".to_owned(),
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
        ("{name: dev, resource_group: g}", &["1 apply dev/a running", "2 apply dev/b elsewhere"], "1 behind #1"),
        ("", &["1 apply dev/a running @one", "1 apply stage/a @one"], "soon"),
        ("", &["1 apply dev/a running @one", "2 plan other @one"], "apply of #1"),
        ("", &["1 plan dev/a running", "2 plan dev/a"], "ready"),
        ("", &["1 plan dev/a running", "2 plan dev/b", "3 apply dev/c"], "apply of #3, 1 behind #1"),
        ("{name: dev, parallel_plans: 2}", &["1 plan dev/a running", "1 plan dev/b", "2 plan dev/c"], "soon, ready"),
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
        assert_eq!(waits(environments, &queue(runs)), *expected, "{environments} {runs:?}");
    }
}

fn with_holds(runs: &[&str], holds: &[&str]) -> Queue {
    let holders = queue(holds);
    let holds = holders.runs.values().filter_map(|run| Hold::for_run(run, HoldState::Applied));
    Queue { holds: holds.map(|hold| (hold.state.clone(), hold)).collect(), ..queue(runs) }
}

#[test]
fn a_request_waits_for_all_its_holds_and_blocks_nobody() {
    let queue =
        with_holds(&["2 apply dev/a", "2 apply stage/a", "3 apply stage/a", "4 plan dev/a"], &["1 apply dev/a"]);
    assert_eq!(waits("", &queue), "held by #1, held by #1, ready, ready");
}

#[test]
fn the_wait_that_closes_a_cycle_is_the_one_to_go() {
    let holds = ["1 apply a", "2 apply b", "3 apply c"];
    assert!(with_holds(&["1 apply b", "2 apply c"], &holds).deadlock().is_none());
    let queue = with_holds(&["1 apply b", "2 apply c", "3 apply a", "4 apply a"], &holds);
    let deadlock = queue.deadlock().unwrap();
    assert_eq!(
        (deadlock.run.subject().number, deadlock.theirs.holder.number, deadlock.ours.root.dir.as_str()),
        (SubjectNumber::Pull(3), SubjectNumber::Pull(1), "c")
    );
}

#[test]
fn repositories_and_pull_requests_take_turns_at_the_free_places() {
    let large = ["1 plan dev/a", "1 plan dev/b", "1 plan dev/c", "1 plan dev/d"];
    let others = ["2 plan dev/e", "2 plan dev/f", "3 plan dev/g elsewhere", "3 plan dev/h elsewhere"];
    let config = std::sync::Arc::new(samples::config());
    let mut queue_tx = QueueTx::new(config, samples::at(0), queue(&[large, others].concat()), Serial(100));
    let mut order = Vec::new();
    // With one place, no owner has more runs under way than another, and only the record of turns can be fair.
    while let Some(claim) =
        queue_tx.claim(&ServerId(String::new()), &WorkerRole::default(), Capacity { plans: 1, applies: 1 }).pop()
    {
        order.push(claim.run.root.id.dir.to_string());
        queue_tx.queue.runs.remove(&claim.run.id);
    }
    assert_eq!(order.join(" "), "dev/a dev/g dev/e dev/h dev/b dev/f dev/c dev/d");
}
