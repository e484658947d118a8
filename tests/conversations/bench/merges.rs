//! What a merge costs the inventory.

use super::{percentile, roots, timed};
use crate::support::{Files, Merge, World, call_of_shared_module, eventually, root, shared_module};

#[test]
#[ignore = "run scripts/bench"]
fn a_merge_of_one_root() {
    let medians = [20, 20_000].map(|count| {
        let world = World::builder().with(roots(count, "v1")).start();
        let (_, first) = timed(|| world.open(root("live/dev/r0", "v2")).planned());
        let merge = |number| {
            let pr = world.open(root(&format!("live/dev/r{number}"), "v2"));
            pr.planned();
            pr.merge(Merge::Squash);
            timed(|| pr.assert_silence()).1 - timed(|| pr.assert_silence()).1
        };
        let median = 1000.0 * percentile(50, (1..=7).map(merge));
        println!("{count} roots: the first plan takes {first:.1} s, and a merge {median:.0} ms");
        median
    });
    println!("ratio {:.1}", medians[1] / medians[0]);
}

#[test]
#[ignore = "run scripts/bench"]
fn a_merge_of_a_module_of_a_thousand_roots() {
    let calls = (0..1000).map(|number| call_of_shared_module(&format!("live/dev/r{number}")));
    let world = World::builder().with(calls.fold(roots(1000, "v1"), Files::and).and(shared_module("one"))).start();
    let other = world.open(root("live/dev/app", "v2"));
    other.planned();
    let answer = || 1000.0 * timed(|| other.assert_silence()).1;
    let usual = percentile(50, (0..7).map(|_| answer()));
    world.push("maintainer", "main", shared_module("two"));
    let mut slowest = 0.0_f64;
    let (_, took) = timed(|| {
        eventually("every root is owed the change", || {
            slowest = slowest.max(answer());
            world.get_from_bot("/metrics").body.contains(r#"plangate_roots{status="behind"} 1000"#)
        });
    });
    println!(
        "1,000 debts are on record after {took:.2} s. Another pull request's slowest answer: {slowest:.0} ms, usually {usual:.0} ms"
    );
}
