//! What `scripts/test-stack` runs: a team's stack, with the real AWS provider against moto, on a real Gitea.
//!
//! Each environment has an AWS account with a state bucket, a role for plans and one for applies, and a network and an
//! app above it. Terraform runs dev and prod, and Terragrunt with OpenTofu runs stage.

mod iam_proxy;
mod moto;
mod repository;

use std::collections::BTreeSet;

use serde_json::Value;

use self::{
    iam_proxy::{Call, IamProxy},
    moto::Account,
    repository::{DEV, ENVIRONMENTS, Environment, PROD, STAGE},
};
use crate::support::{Files, Forge, Gitea, PullRequest, Reply, World, eventually, expect_slow_runs, poll};

const ONE_ZONE: &[&str] = &["eu-west-1a"];
const TWO_ZONES: &[&str] = &["eu-west-1a", "eu-west-1b"];

#[test]
#[ignore = "it needs moto and the AWS provider: run scripts/test-stack"]
fn whole() {
    let stack = Stack::start(&ENVIRONMENTS);
    stack.create();
    stack.add_a_zone();
    stack.fix_drift(STAGE);
    stack.fix_drift(PROD);
    stack.revert_the_zone();
    stack.destroy_a_locked_environment(DEV);
    stack.destroy_the_app(STAGE);
    stack.world.assert_inventory(&["live/prod/app current", "live/prod/network current", "live/stage/network current"]);
    stack.world.assert_trail_verifies();
}

#[test]
#[ignore = "it needs moto and the AWS provider: run scripts/test-stack small"]
fn small() {
    let stack = Stack::start(&[PROD]);
    stack.create();
}

struct Stack {
    // Fields are dropped in this order, and the bot's runs need the proxy until they end.
    world: World<Gitea>,
    aws: IamProxy,
    /// The environments that the repository gets, in the order of `after`. The last is always prod.
    environments: &'static [Environment],
}

/// What the plan comment must say about each environment's network, and later about its app.
struct Plans {
    network: &'static str,
    app: &'static str,
}

impl Stack {
    fn start(environments: &'static [Environment]) -> Self {
        // One plan with this provider takes ten seconds of a core, and one wait can cover a dozen runs.
        expect_slow_runs();
        environments.iter().for_each(|environment| Account(*environment).create_state_bucket());
        let gitea = Gitea::new_repository();
        let aws = IamProxy::start(gitea.repository());
        Self { world: repository::start(gitea, &aws), aws, environments }
    }

    fn create(&self) {
        let pr = self.open("Create the shop", repository::roots_of(self.environments, &self.world));
        self.take_to_prod(&pr, Plans { network: "2 to add, 2 outputs", app: "3 to add" }, ONE_ZONE);
    }

    fn add_a_zone(&self) {
        let pr = self.open("Add a second zone", repository::network_module_with_a_second_zone());
        self.take_to_prod(&pr, Plans { network: "1 to add, 1 output", app: "1 to change" }, TWO_ZONES);
    }

    fn revert_the_zone(&self) {
        let pr = self.open("Revert \"Add a second zone\"", repository::first_network_module());
        self.take_to_prod(&pr, Plans { network: "1 to destroy, 1 output", app: "1 to change" }, ONE_ZONE);
    }

    /// Applies a change of the networks, and then of the apps above them, in each environment, and merges it.
    fn take_to_prod(&self, pr: &PullRequest<'_, Gitea>, plans: Plans, zones: &[&str]) {
        let prod = Account(PROD);
        let former_subnets = prod.subnets_of_the_app();
        for environment in self.environments {
            wait_for_result(pr, &environment.network(), plans.network);
            wait_for_result(pr, &environment.app(), "Waits for the layer below");
        }
        pr.assert_success("plan");
        self.assert_only_planned(
            &self.environments.iter().map(|environment| environment.network()).collect::<Vec<_>>(),
        );

        approve(pr);
        if let [.., earlier, _] = self.environments {
            pr.says("author", "/apply -e prod").assert_contains("Not applied").assert_contains(&earlier.network());
        }
        pr.comment("author", "/apply --when-ready");
        for environment in self.environments {
            wait_for_result(pr, &environment.app(), plans.app);
        }
        // Prod is protected, so the plan that its app has got since the approvals must wait for new ones.
        pr.wait_for_top("needs 2 approvals");
        assert_eq!(prod.zones_of_subnets(), zones);
        assert_eq!(prod.subnets_of_the_app(), former_subnets);
        approve(pr);
        wait_until_applied(pr);

        let roots: Vec<_> = self.environments.iter().flat_map(|environment| environment.roots()).collect();
        self.assert_applied_in_order(&roots);
        self.environments.iter().for_each(|environment| assert_deployed(*environment, zones));
        self.merge(pr);
        let current: BTreeSet<_> = roots.iter().map(|root| format!("{root} current")).collect();
        self.world.assert_inventory(&current.iter().map(String::as_str).collect::<Vec<_>>());
    }

    fn fix_drift(&self, environment: Environment) {
        println!("\n==> Drift in {}", environment.name);
        let (world, account) = (&self.world, Account(environment));
        account.set_log_retention_days(1);
        let scan = world.scan_for_drift(environment.name);
        let counts: Value = serde_json::from_str(&scan).unwrap();
        assert_eq!([&counts["total_projects"], &counts["projects_with_drift"]], [2, 1], "{scan}");
        eventually("the issue is open", || world.forge.open_issues().contains(&true));
        let found = world.forge.issues().pop().unwrap();
        let body = found["body"].as_str().unwrap();
        println!("{body}");
        let row = body.lines().find(|line| line.contains(&environment.app()) && line.contains("| 1 to change |"));
        assert!(row.is_some_and(|row| row.ends_with("aws_cloudwatch_log_group.shop` |  |")), "{body}");
        self.assert_only_planned(&environment.roots());

        let issue = world.issue(found["number"].as_u64().unwrap());
        issue.says("author", "/plan").assert_contains("1 -> 30");
        assert_eq!(account.log_retention_days(), Some(1));
        issue.says("reviewer", "/approve");
        issue.says("maintainer", "/approve").assert_contains("Approved by");
        issue.says("author", "/apply").assert_contains("Applied: 1 changed");
        assert_eq!(account.log_retention_days(), Some(30));
        eventually("the issue is closed", || !world.forge.open_issues().contains(&true));
        self.assert_applied_in_order(&[environment.app()]);
        print_comments(&issue);
    }

    fn destroy_the_app(&self, environment: Environment) {
        let (account, app) = (Account(environment), environment.app());
        let pr = self.open(&format!("Remove {app}"), environment.without(&app));
        wait_for_result(&pr, &app, "3 to destroy");
        pr.assert_success("plan");
        self.assert_only_planned(std::slice::from_ref(&app));
        approve(&pr);
        pr.says("author", "/apply").assert_contains("destroyed only by a command that names it");
        assert_deployed(environment, ONE_ZONE);

        pr.comment("author", &format!("/apply -d {app}"));
        wait_until_applied(&pr);
        self.assert_applied_in_order(&[app]);
        assert_has_no_app(environment);
        assert_eq!(account.zones_of_subnets(), ONE_ZONE);
        self.merge(&pr);
    }

    /// Removes both layers, while the app's state has a lock that a killed engine has left.
    fn destroy_a_locked_environment(&self, environment: Environment) {
        const LOCK: &str = "0b1c2d3e-4f50-6172-8394-a5b6c7d8e9f0";
        let (account, [network, app]) = (Account(environment), environment.roots());
        account.lock_state("app", LOCK);
        let files = environment.without(&network).and(environment.without(&app));
        let pr = self.open(&format!("Remove {}", environment.name), files);
        wait_for_result(&pr, &app, "3 to destroy");
        wait_for_result(&pr, &network, "2 to destroy, 2 outputs");
        pr.assert_success("plan");
        self.assert_only_planned(&environment.roots());

        approve(&pr);
        pr.says("author", &format!("/apply -d {network}")).assert_contains("Not applied").assert_contains(&app);
        pr.says("author", &format!("/apply -d {app}")).assert_contains("the state is locked").assert_contains(LOCK);
        pr.says("author", &format!("/force-unlock -d {app} {LOCK}")).assert_contains("Lock removed");
        assert_deployed(environment, ONE_ZONE);

        pr.says("author", &format!("/apply -d {app}")).assert_contains("3 destroyed");
        pr.comment("author", &format!("/apply -d {network}"));
        wait_until_applied(&pr);
        self.assert_applied_in_order(&[app, network]);
        assert_has_no_app(environment);
        assert_eq!([account.vpcs(), account.subnets()], [[""; 0]; 2]);
        self.merge(&pr);
    }

    fn open(&self, title: &str, files: Files) -> PullRequest<'_, Gitea> {
        println!("\n==> {title}");
        self.world.open_as("author", title, files)
    }

    fn merge(&self, pr: &PullRequest<'_, Gitea>) {
        print_comments(pr);
        self.world.forge.merge_pull(pr.number, "author");
        self.world.pull_main();
    }

    /// Checks that only the roles for plans have been used since the last check, and the provider of each of `roots` has.
    #[track_caller]
    fn assert_only_planned(&self, roots: &[String]) {
        let calls = self.aws.take_calls();
        assert!(calls.iter().all(|call| call.session.role == "plan"), "{calls:#?}");
        for root in roots {
            let is_from_its_provider = |call: &Call| call.session.root == *root && !call.is_for_the_state();
            assert!(calls.iter().any(is_from_its_provider), "the provider of {root} has made no call: {calls:#?}");
        }
    }

    /// Checks that since the last check `roots` have been written one after the other, each under its state's lock, and
    /// that no run has had a role for applies unless it has written. The proxy lets only those roles write.
    #[track_caller]
    fn assert_applied_in_order(&self, roots: &[String]) {
        let calls = self.aws.take_calls();
        let writes: Vec<_> = calls.iter().filter(|call| call.is_write()).collect();
        let by_root: Vec<_> = writes.chunk_by(|one, next| one.session.root == next.session.root).collect();
        assert_eq!(by_root.iter().map(|writes| writes[0].session.root.as_str()).collect::<Vec<_>>(), roots);
        for writes in by_root {
            let is_on_the_lock =
                |call: &Call, method| call.action.starts_with(method) && call.action.contains(".tflock");
            assert!(
                is_on_the_lock(writes[0], "PUT") && is_on_the_lock(writes[writes.len() - 1], "DELETE"),
                "{writes:#?}"
            );
        }
        for call in calls.iter().filter(|call| call.session.role == "apply") {
            assert!(writes.iter().any(|write| write.session.run == call.session.run), "{call:?} is from no apply");
        }
    }
}

#[track_caller]
fn assert_deployed(environment: Environment, zones: &[&str]) {
    let account = Account(environment);
    assert_eq!(account.vpcs().len(), 1);
    assert_eq!(account.zones_of_subnets(), zones);
    assert_eq!(account.vpcs_of_security_groups(), account.vpcs());
    assert_eq!(account.subnets_of_the_app(), account.subnets());
    assert_eq!(account.log_retention_days(), Some(30));
    assert_eq!(account.state_files(), ["app/terraform.tfstate", "network/terraform.tfstate"]);
}

#[track_caller]
fn assert_has_no_app(environment: Environment) {
    let account = Account(environment);
    assert_eq!([account.vpcs_of_security_groups(), account.subnets_of_the_app()], [[""; 0]; 2]);
    assert_eq!(account.log_retention_days(), None);
}

fn approve(pr: &PullRequest<'_, Gitea>) {
    pr.approved_by("reviewer");
    pr.approved_by("maintainer");
}

/// Waits until any of the bot's comments gives `result` for `root`. How the bot groups results into comments depends on
/// how fast the runs are.
#[track_caller]
fn wait_for_result(pr: &PullRequest<'_, Gitea>, root: &str, result: &str) {
    let row = format!("{root}: {result}");
    let has_the_row = |comment: &Reply| comment.results().lines().any(|line| line == row);
    wait_until(pr, &format!("a comment has {row:?}"), || pr.read_all().iter().any(has_the_row));
}

#[track_caller]
fn wait_until_applied(pr: &PullRequest<'_, Gitea>) {
    wait_until(pr, "all is applied", || pr.status("apply").is_some_and(|status| status.starts_with("success")));
}

/// A failed run ends the wait at once, because the deadline is long.
#[track_caller]
fn wait_until(pr: &PullRequest<'_, Gitea>, what: &str, holds: impl Fn() -> bool) {
    let has_failed = || pr.read_all().iter().any(|comment| comment.in_full().contains(" failed**"));
    if poll(|| if has_failed() { Some(false) } else { holds().then_some(true) }) != Some(true) {
        print_comments(pr);
        panic!("gave up waiting until {what}");
    }
}

fn print_comments(pr: &PullRequest<'_, Gitea>) {
    pr.read_all().iter().for_each(|comment| println!("\n{}", comment.in_full()));
}
