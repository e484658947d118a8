//! Tries each limit just below and just above its value, with a cap on memory.

use rustix::process::{Resource, Rlimit, prlimit};

use super::{plan, roots, timed};
use crate::support::{APP, Builder, Forge, Webhook, World, atlantis_yaml, root};

/// The cap applies to the server, and to each of its children.
const MEMORY_CAP: u64 = 512 << 20;

fn attempt(name: &str, builder: Builder, expected: &str, action: impl FnOnce(&World) -> String) {
    let world = builder.start();
    let cap = Rlimit { current: Some(MEMORY_CAP), maximum: Some(MEMORY_CAP) };
    prlimit(Some(world.bot().id()), Resource::Data, cap).unwrap();
    let (answer, seconds) = timed(|| action(&world));
    assert!(answer.contains(expected), "{name}: {answer:.2000}");
    println!(
        "{name}: {expected}, in {seconds:.1} s and {:.0} MB, with {} writes",
        world.bot().peak_megabytes(),
        world.forge.writes()
    );
}

/// Opens a pull request, and returns its status and its first comment.
fn status_and_comment(world: &World, files: crate::support::Files) -> String {
    let (number, status) = plan(world, files);
    world.forge.comments(number).into_iter().take(1).fold(status, |all, comment| all + "\n" + &comment.body)
}

#[test]
#[ignore = "run scripts/bench"]
fn a_webhooks_body() {
    for (bytes, expected) in [(25 << 20, "200"), ((25 << 20) + 1, "413")] {
        let webhook = Webhook::new("ping", format!("{{}}{}", " ".repeat(bytes - 2)));
        attempt(&format!("a webhook of {bytes} bytes"), World::builder(), expected, |world| {
            world.forge.deliver(&webhook).to_string()
        });
    }
}

#[test]
#[ignore = "run scripts/bench"]
fn a_configuration_file() {
    let projects = |count: usize| {
        let project =
            |number| format!("- {{name: {}{number}, dir: live/dev/unused/{number}, branch: /x/}}\n", "p".repeat(187));
        atlantis_yaml(&format!("projects:\n- dir: {APP}\n{}", (0..count).map(project).collect::<String>()))
    };
    let aliases =
        atlantis_yaml(&format!("allowed_regexp_prefixes: [&a {}{}]", "a".repeat(1 << 20), ", *a".repeat(10_000)));
    for (name, files, expected) in [
        ("15 MiB", projects(64_000), "success"),
        ("17 MiB", projects(73_000), "16 MiB"),
        ("10 GiB of aliases", aliases, "16 MiB"),
    ] {
        attempt(&format!("an atlantis.yaml of {name}"), World::builder(), expected, |world| {
            status_and_comment(world, files.and(root(APP, "v2")))
        });
    }
}

#[test]
#[ignore = "run scripts/bench"]
fn roots_in_one_pull_request() {
    for (count, expected) in [(1001, "--max-roots"), (1000, "success")] {
        attempt(&format!("{count} roots"), World::builder(), expected, |world| {
            status_and_comment(world, roots(count, "v1"))
        });
    }
}

#[test]
#[ignore = "run scripts/bench"]
fn a_plans_time_and_output() {
    let slow = World::builder().flag("--plan-timeout=2s").before_the_engine(r#"[ "$1" != plan ] || sleep 600"#);
    attempt("a plan that never ends, with 2 s allowed", slow, "stopped after 2s", |world| {
        status_and_comment(world, root(APP, "v2"))
    });
    let loud = World::builder().before_the_engine(
        r#"[ "$1" != plan ] || yes 'a line of output, as a provider might log it' | head -c 300000000"#,
    );
    attempt("a plan that prints 300 MB", loud, "1 to add", |world| status_and_comment(world, root(APP, "v2")));
}
