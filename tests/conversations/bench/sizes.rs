//! A usual installation, and one of ten times its size.

use base64::{Engine as _, prelude::BASE64_STANDARD};

use super::{percentile, plan, roots, timed};
use crate::support::{World, file, root, send};

/// Before a plan, the engine prints as many megabytes as a file of the root says.
const NOISE: &str = r#"
if [ "$1" = plan ] && [ -e noise ]; then yes 'a line of output, as a provider might log it' | head -c "$(cat noise)000000"; fi
"#;

/// The SQL in this root spreads the audit records over 2,000 roots.
const AUDIT_ROOT: &str = r#"{"dir":"live/dev/r' || (i % 2000) || '","workspace":"default","name":null}"#;
/// An unsigned record of the usual size.
const AUDIT_RECORD: &str = concat!(
    r#"{"at":"2026-12-31T05:54:52Z","event":"apply_finished","run":9,"plan":{"id":5,"commit":"' || hex(randomblob(20)) || '","#,
    r#""digest":"' || hex(randomblob(32)) || '","engine":"tofu 1.11.5","args":[],"changes":{"add":1}},"result":"succeeded","#,
    r#""by":"author","repo":"' || id || '","pull":1,"through":"pull_request","#,
    r#""root":ROOT,"rules":{"environment":"dev","#,
    r#""protected":false,"approvals":1,"approvers":[],"approval_covers":"changes","apply":"comment","group":"dev"}}"#,
);

const TURNS: usize = 7;
/// `RUN` stands for a run's id.
const ROUTES: [&str; 7] = [
    "/",
    "/?root=r19",
    "/roots/127.0.0.1/acme/infra?dir=live/dev/r0",
    "/pulls/127.0.0.1/acme/infra/1",
    "/runs/RUN",
    "/audit",
    "/audit?environment=prod",
];

struct Installation {
    world: World,
    run: i64,
}

#[test]
#[ignore = "run scripts/bench"]
fn ten_times_the_size() {
    // The number of roots varies separately, because a repository's index has to grow with it.
    let all = [(1, 2000), (10, 2000), (10, 20_000)].map(|(times, root_count)| install(times, root_count));
    print_in_turns("claim", &all, |one, turn| claim(&one.world, turn));
    for route in ROUTES {
        print_in_turns(route, &all, |one, _| open(&one.world, &route.replace("RUN", &one.run.to_string())));
    }
    println!("peak memory in MB: {:.0?}", all.each_ref().map(|one| one.world.bot().peak_megabytes()));
}

/// The installations take turns, so that whatever else the machine does slows all of them alike.
fn print_in_turns(what: &str, all: &[Installation], measure: impl Fn(&Installation, usize) -> f64) {
    let turns: Vec<Vec<_>> = (1..=TURNS).map(|turn| all.iter().map(|one| measure(one, turn)).collect()).collect();
    let medians: Vec<_> = (0..all.len()).map(|index| percentile(50, turns.iter().map(|turn| turn[index]))).collect();
    println!("{what} in ms: {medians:.1?}");
}

fn install(times: usize, root_count: usize) -> Installation {
    let builder = World::builder().with(roots(root_count, "v1")).before_the_engine(NOISE);
    let world = builder.flag("--web-basic-auth").env("PLANGATE_WEB_PASSWORD", "bench").start();
    plan(&world, root("live/dev/r0", "first"));
    world.crash_bot();
    let (pulls, runs, megabytes) = (100 * times, 100_000 * times, 20 * times);
    let run = fill(&world, pulls, runs);
    let ((), first_start) = timed(|| world.restart_bot());
    let (_, status) = plan(&world, file("live/dev/r0/noise", megabytes.to_string()));
    assert!(status.starts_with("success"), "{status}");
    println!("{pulls} open pull requests, {runs} past runs, {root_count} roots, {megabytes} MB of output:");
    println!("  first start {first_start:.1} s");
    Installation { world, run }
}

/// Fills the database with copies of the first pull request's records, and returns the id of its run.
fn fill(world: &World, pulls: usize, runs: usize) -> i64 {
    let numbers = |count| format!("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})");
    let (pulls, runs) = (numbers(pulls), numbers(runs));
    let audit_row = format!("'{}', '{AUDIT_ROOT}'", AUDIT_RECORD.replace("ROOT", AUDIT_ROOT));
    // Pull requests with one head would all read each other, for their statuses.
    let with_own_head = |column| format!("replace({column}, cover ->> '$.seen.head', printf('%040d', i))");
    let [cover, statuses, record] = ["cover", "statuses", "record"].map(with_own_head);
    world
        .sql(&[
            format!("{pulls} INSERT INTO pulls (id, cover, statuses) SELECT id || '000' || i, {cover}, {statuses} FROM pulls, n"),
            format!("{pulls} INSERT INTO entries SELECT pull || '000' || i, root, {record} FROM entries, pulls, n WHERE id = pull"),
            // Each past run belongs to a report of its own, because a real report has only the runs of one command.
            format!(
                "{runs} INSERT INTO reports (id, pull, marker, heading, opened_at) \
                 SELECT -i, pull || '000' || (1 + i % 100), marker, heading, opened_at \
                 FROM (SELECT * FROM reports LIMIT 1), n"
            ),
            "INSERT INTO history SELECT reports.id, reports.pull, reports.id, record FROM history, reports \
             WHERE reports.id < 0"
                .to_owned(),
            format!(
                "{runs} INSERT INTO audit SELECT i, id, i % 100, 'apply_finished', 'author', {audit_row} FROM repos, n"
            ),
            "SELECT MAX(id) FROM history".to_owned(),
        ])
        .unwrap()
}

/// Milliseconds from the decision to plan a root until a worker has it, by the server's own metric.
fn claim(world: &World, root_number: usize) -> f64 {
    let waited = || {
        let metrics = world.get_from_bot("/metrics").body;
        let sums = metrics.lines().filter(|line| line.starts_with("plangate_queue_wait_seconds_sum"));
        sums.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum::<f64>()
    };
    let before = waited();
    plan(world, root(&format!("live/dev/r{root_number}"), "v2"));
    1000.0 * (waited() - before)
}

/// The time to load the page at `route`, in milliseconds.
fn open(world: &World, route: &str) -> f64 {
    let request = http::Request::get(format!("{}{route}", world.bot().url()));
    let request = request.header("authorization", format!("Basic {}", BASE64_STANDARD.encode("atlantis:bench")));
    let (answer, seconds) = timed(|| send(request, Vec::new()));
    assert_eq!(answer.status, 200, "{route}");
    1000.0 * seconds
}
