use super::*;
use crate::domain::{
    base::RunId,
    pull::{Access, Review, Verdict},
    records::{ApprovalCount, FirstShown, NotCounted, Push},
    samples::{self, at, login, sha},
    terraform::{ChangesDigest, PlanArgs},
};

/// Plan 2 was shown at second 100, and someone comments `/apply` at second 200.
struct Case {
    config: ServerConfig,
    subject: SubjectState,
    entry: RootEntry,
    pull: PullRequest,
    review_facts: ReviewFacts,
    asked_at: i64,
}

type Tweak = fn(&mut Case);
type Uncounted = Option<(&'static str, NotCounted)>;

impl Case {
    fn new(tweak: Tweak) -> Self {
        let mut subject = SubjectState::new(samples::pull_id(1));
        subject.header.last_seen = Some(samples::pull(1));
        subject.header.pushes.push(Push { head: sha('a'), by: login("pusher") });
        let writers = ["author", "pusher", "reviewer", "other"].map(|name| (name, Access::Write));
        let access = writers.into_iter().chain([("visitor", Access::NoWrite), ("hidden", Access::Unknown)]);
        let access = access.map(|(name, access)| (login(name), access)).collect();
        let review_facts = ReviewFacts { access, ..ReviewFacts::default() };
        let entry = RootEntry::new(samples::root("live/dev/app"));
        let mut case =
            Self { config: samples::config(), subject, entry, pull: samples::pull(1), review_facts, asked_at: 200 };
        case.show(samples::plan(2, "same"), 100);
        tweak(&mut case);
        case
    }

    fn show(&mut self, plan: Plan, second: i64) -> &mut Self {
        let fingerprint = plan.fingerprint.clone();
        let args_by = plan.args.by().cloned();
        self.entry.shown_plans.push(FirstShown {
            plan: plan.id,
            fingerprint,
            args_by,
            at: at(second),
            follow_up_limits: None,
        });
        self.entry.status = RootStatus::Planned(Box::new(plan));
        self
    }

    fn review(&mut self, by: &str, verdict: Verdict, second: i64) -> &mut Self {
        self.review_facts.reviews.push(Review {
            by: login(by),
            verdict,
            commit: Some(sha('a')),
            at: at(second),
            environment: None,
        });
        self
    }

    fn approve(&mut self, by: &str, second: i64) -> &mut Self {
        self.review(by, Verdict::Approved, second)
    }

    fn gate(&self) -> Gate<'_> {
        Gate::new(&self.config, &self.subject, &self.pull, &self.review_facts, at(200))
    }

    fn obstacles(&self) -> Vec<Obstacle> {
        self.gate().check_request(&self.entry, ApplyOrigin::Comment { at: at(self.asked_at), by_name: false })
    }

    fn in_environment(&mut self, keys: &str) -> &mut Self {
        self.config = samples::config_of(&format!("repos: [{{id: /.*/, environments: [{{name: dev, {keys}}}]}}]"));
        self
    }
}

fn with_args_by(by: &str, plan: Plan) -> Plan {
    Plan { args: PlanArgs::parse(&["-var=a=b".to_owned()], &login(by)).unwrap(), ..plan }
}

fn lacks_approval(not_counted: Uncounted) -> Obstacle {
    let not_counted = not_counted.map(|(by, why)| (login(by), why)).into_iter().collect();
    Obstacle::TooFewApprovals {
        guards: Vec::new(),
        merged: false,
        needed: 1,
        from: Vec::new(),
        count: ApprovalCount { not_counted, ..ApprovalCount::default() },
    }
}

#[test]
fn the_gate_opens() {
    let cases: &[(&str, Tweak)] = &[
        ("a writer approves in the next second", |c| _ = c.approve("reviewer", 101)),
        ("/apply in the second of the plan", |c| c.approve("reviewer", 101).asked_at = 100),
        ("the objector comes round", |c| {
            _ = c.review("reviewer", Verdict::ChangesRequested, 101).approve("reviewer", 102)
        }),
        ("only a reader objects", |c| _ = c.approve("reviewer", 101).review("visitor", Verdict::ChangesRequested, 102)),
        ("a later plan has the same changes", |c| _ = c.approve("reviewer", 101).show(samples::plan(3, "same"), 150)),
        ("the pusher of an earlier commit approves", |c| {
            c.approve("pusher", 101).subject.header.pushes[0].head = sha('b')
        }),
        ("the pull request is merged", |c| c.approve("reviewer", 101).pull.state = PullState::Merged { commit: None }),
        ("the server asks for no approval", |c| {
            c.config = samples::config_of("repos: [{id: forge.test/ACME/infra, apply_requirements: []}]");
        }),
    ];
    for (name, tweak) in cases {
        assert_eq!(Case::new(*tweak).obstacles(), [], "{name}");
    }
}

#[test]
fn an_approval_does_not_count() {
    use NotCounted::*;
    let cases: &[(&str, Tweak, Uncounted)] = &[
        ("none is given", |_| {}, None),
        ("a reader", |c| _ = c.approve("visitor", 101), Some(("visitor", NoWriteAccess))),
        ("someone whose access is hidden", |c| _ = c.approve("hidden", 101), Some(("hidden", AccessUnknown))),
        ("the author", |c| _ = c.approve("author", 101), Some(("author", Author))),
        ("the pusher", |c| _ = c.approve("pusher", 101), Some(("pusher", Pusher))),
        ("before the plan", |c| _ = c.approve("reviewer", 99), Some(("reviewer", BeforeThePlan))),
        ("in the plan's second", |c| _ = c.approve("reviewer", 100), Some(("reviewer", BeforeThePlan))),
        ("dismissed", |c| _ = c.approve("reviewer", 101).review("reviewer", Verdict::Dismissed, 102), None),
        (
            "on another commit",
            |c| c.approve("reviewer", 101).review_facts.reviews[0].commit = Some(sha('b')),
            Some(("reviewer", OtherCommit)),
        ),
        (
            "they gave the arguments",
            |c| _ = c.show(with_args_by("reviewer", samples::plan(3, "other")), 110).approve("reviewer", 120),
            Some(("reviewer", GaveArguments)),
        ),
        (
            "they gave the arguments, and someone repeats them",
            |c| {
                c.show(with_args_by("reviewer", samples::plan(3, "other")), 110).approve("reviewer", 120);
                c.show(with_args_by("author", samples::plan(4, "other")), 130);
            },
            Some(("reviewer", GaveArguments)),
        ),
        (
            "a later plan differs",
            |c| _ = c.approve("reviewer", 101).show(samples::plan(3, "other"), 150),
            Some(("reviewer", BeforeThePlan)),
        ),
        (
            "they approved the plan between two equal ones",
            |c| _ = c.show(samples::plan(3, "other"), 110).approve("reviewer", 120).show(samples::plan(4, "same"), 130),
            Some(("reviewer", BeforeThePlan)),
        ),
        (
            "the engine gives no JSON to compare",
            |c| {
                let blind = |id| Plan { fingerprint: ChangesDigest::NoJson, ..samples::plan(id, "same") };
                c.show(blind(3), 110).approve("reviewer", 120).show(blind(4), 130);
            },
            Some(("reviewer", BeforeThePlan)),
        ),
    ];
    for (name, tweak, not_counted) in cases {
        assert_eq!(Case::new(*tweak).obstacles(), [lacks_approval(*not_counted)], "{name}");
    }
}

#[test]
fn an_approved_plan_is_still_refused() {
    let cases: &[(Tweak, Obstacle)] = &[
        (|c| _ = c.review("other", Verdict::ChangesRequested, 50), Obstacle::ChangesRequested(vec![login("other")])),
        (|c| _ = c.review("hidden", Verdict::ChangesRequested, 50), Obstacle::ChangesRequested(vec![login("hidden")])),
        (|c| c.asked_at = 99, Obstacle::NotShown),
        (|c| c.entry.status = RootStatus::Planned(Box::new(samples::plan(3, "same"))), Obstacle::NotShown),
        (|c| c.pull.head = sha('b'), Obstacle::PullChanged),
        (|c| c.pull.state = PullState::Closed, Obstacle::Closed),
        (|c| c.entry.status = RootStatus::Unplanned, Obstacle::NotPlanned),
        (|c| c.entry.status = RootStatus::Planning(RunId(9)), Obstacle::StillPlanning),
        (|c| c.entry.status = RootStatus::PlanFailed, Obstacle::PlanFailed),
        (|c| c.entry.status = RootStatus::ApplyFailed, Obstacle::PlanUsed),
        (|c| c.entry.status = RootStatus::Interrupted(RunId(9)), Obstacle::PlanUsed),
        (
            |c| _ = c.show(Plan { state: StateLocation::Checkout, ..samples::plan(3, "same") }, 150),
            Obstacle::StateInCheckout,
        ),
    ];
    for (tweak, obstacle) in cases {
        let mut case = Case::new(*tweak);
        assert_eq!(case.approve("reviewer", 101).obstacles(), std::slice::from_ref(obstacle));
    }
}

#[test]
fn a_refusal_gives_all_its_reasons() {
    let case = Case::new(|c| c.pull.base = "release".parse().unwrap());
    let wrong_base = Obstacle::WrongBase { base: case.pull.base.clone(), default: case.pull.default_branch.clone() };
    assert_eq!(case.obstacles(), [Obstacle::PullChanged, wrong_base, lacks_approval(None)]);
}

#[test]
fn a_plan_that_was_never_shown_starts_only_with_the_changes_of_one_that_was() {
    let case = Case::new(|c| _ = c.approve("reviewer", 101));
    let start = |changes| case.gate().check_start(&case.entry, &samples::plan(7, changes));
    assert_eq!(start("same").unwrap(), [login("reviewer")]);
    assert!(start("other").unwrap_err().contains(&Obstacle::NotShown));
}

#[test]
fn an_environment_tightens_the_gate() {
    let cases: &[(&str, Tweak, &[&str])] = &[
        (
            "one of two approvals",
            |c| _ = c.in_environment("approvals: 2").approve("reviewer", 102),
            &["too_few_approvals"],
        ),
        ("two of two", |c| _ = c.in_environment("approvals: 2").approve("other", 102), &[]),
        (
            "not among the approvers",
            |c| _ = c.in_environment("approvers: [other, '@acme/sre']"),
            &["too_few_approvals"],
        ),
        ("an approver by login", |c| _ = c.in_environment("approvers: [Reviewer]"), &[]),
        (
            "an approver by team",
            |c| {
                let team = crate::domain::base::Team::in_org("acme", "sre");
                c.in_environment("approvers: ['@acme/SRE']").review_facts.memberships.insert((team, login("reviewer")));
            },
            &[],
        ),
        (
            "another plan file",
            |c| _ = c.in_environment("protected: true").show(samples::plan(3, "same"), 150),
            &["too_few_approvals"],
        ),
        (
            "approved for another environment",
            |c| c.review_facts.reviews[0].environment = "prod".parse().ok(),
            &["too_few_approvals"],
        ),
        ("approved for this one", |c| c.review_facts.reviews[0].environment = "Development".parse().ok(), &[]),
        ("before the merge", |c| _ = c.in_environment("apply: after_merge"), &["not_merged"]),
        ("after it", |c| c.in_environment("apply: after_merge").pull.state = PullState::Merged { commit: None }, &[]),
        (
            "frozen",
            |c| _ = c.in_environment("freezes: [{from: 1970-01-01, to: 1970-01-01, timezone: UTC}]"),
            &["outside_window"],
        ),
        ("a deleted root", |c| c.entry.root.change = RootChange::Removed, &["destroy_not_named"]),
        (
            "prod's state under another name",
            |c| {
                c.show(samples::plan(3, "same"), 150).entry.root.protected_alias =
                    Some(samples::root_id("live/prod/app").into())
            },
            &["too_few_approvals"],
        ),
    ];
    for (name, tweak, expected) in cases {
        let mut case = Case::new(|c| _ = c.approve("reviewer", 101));
        tweak(&mut case);
        assert_eq!(case.obstacles().iter().map(<&str>::from).collect::<Vec<_>>(), *expected, "{name}");
    }
}
