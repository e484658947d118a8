//! A usual installation, and one of ten times its size.

use base64::{Engine as _, prelude::BASE64_STANDARD};

use super::{percentile, plan, roots, sql, timed};
use crate::support::{World, file, root, send};

/// Before a plan, the engine prints as many megabytes as a file of the root says.
const NOISE: &str = r#"
if [ "$1" = plan ] && [ -e noise ]; then yes 'a line of output, as a provider might log it' | head -c "$(cat noise)000000"; fi
"#;

/// A server with a past.
struct Installation {
    size: String,
    world: World,
    routes: [String; 4],
}

#[test]
#[ignore = "run scripts/bench"]
fn ten_times_the_size() {
    // Roots apart from the rest, since the index of a repository has to grow with it.
    let all = [(1, 2000), (10, 2000), (10, 20_000)].map(|(times, roots)| Installation::of(times, roots));
    let claims = in_turns(&all, 21, |one, turn| claim(&one.world, turn + 1));
    let pages = [0, 1, 2, 3].map(|page| in_turns(&all, 101, |one, _| open(&one.world, &one.routes[page])));
    for (place, one) in all.iter().enumerate() {
        let pages = pages.map(|medians| format!("{:.1}", medians[place])).join(" ");
        let (claim, peak) = (claims[place], one.world.bot().peak_megabytes());
        println!("{}:\n  claim {claim:.1} ms, pages {pages} ms, peak memory {peak:.0} MB", one.size);
    }
}

/// The median for each. They take turns, so that the machine's slow moments fall on all alike.
fn in_turns<T, const N: usize>(all: &[T; N], turns: usize, measure: impl Fn(&T, usize) -> f64) -> [f64; N] {
    let times: Vec<_> = (0..turns).map(|turn| all.each_ref().map(|one| measure(one, turn))).collect();
    std::array::from_fn(|place| percentile(50, times.iter().map(|turn| turn[place])))
}

impl Installation {
    fn of(times: usize, root_count: usize) -> Self {
        let builder = World::builder().with(roots(root_count, "v1")).before_the_engine(NOISE);
        let world = builder.flag("--web-basic-auth").env("PLANGATE_WEB_PASSWORD", "bench").start();
        plan(&world, root("live/dev/r0", "first"));
        world.crash_bot();
        let (pulls, runs, megabytes) = (100 * times, 100_000 * times, 20 * times);
        let run = fill(&world, pulls, runs);
        world.restart_bot();

        let (_, status) = plan(&world, file("live/dev/r0/noise", megabytes.to_string()));
        assert!(status.starts_with("success"), "{status}");
        Self {
            size: format!("{pulls} open pull requests, {runs} past runs, {root_count} roots, {megabytes} MB of output"),
            world,
            routes: ["/", "/pulls/127.0.0.1/acme/infra/1", &format!("/runs/{run}"), "/audit"].map(str::to_owned),
        }
    }
}

/// Copies what the first pull request has left, and returns its run's number.
fn fill(world: &World, pulls: usize, runs: usize) -> i64 {
    let numbers = |count| format!("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})");
    let (pulls, runs) = (numbers(pulls), numbers(runs));
    sql(
        world,
        &[
            format!(
                "{pulls} INSERT INTO pulls (id, cover, statuses) SELECT id || '000' || i, cover, statuses FROM pulls, n"
            ),
            format!("{pulls} INSERT INTO entries SELECT pull || '000' || i, root, record FROM entries, n"),
            format!("{runs} INSERT INTO history SELECT -i, pull || '000' || i % 100, report, record FROM history, n"),
            format!(
                r#"{runs} INSERT INTO audit SELECT i, repos.id, i % 100, 'hold_released', '', '{{"event": "hold_released", "repo": "' || repos.id || '"}}' FROM repos, n"#
            ),
            "SELECT MAX(id) FROM history".to_owned(),
        ],
    )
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

/// In milliseconds.
fn open(world: &World, route: &str) -> f64 {
    let request = http::Request::get(format!("{}{route}", world.bot().url()));
    let request = request.header("authorization", format!("Basic {}", BASE64_STANDARD.encode("atlantis:bench")));
    let (answer, seconds) = timed(|| send(request, Vec::new()));
    assert_eq!(answer.status, 200, "{route}");
    1000.0 * seconds
}
