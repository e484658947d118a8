//! Many roots, many resources and many webhooks.

use std::{
    io::{self, Write},
    net::TcpStream,
};

use super::{percentile, plan, roots, timed};
use crate::support::{APP, Forge, World, eventually, file, root};

#[test]
#[ignore = "run scripts/bench"]
fn writes_to_the_forge() {
    for count in [1, 10, 100] {
        let world = World::start();
        let ((_, status), seconds) = timed(|| plan(&world, roots(count, "v1")));
        assert!(status.starts_with("success"), "{status}");
        world.stop_bot();
        println!("a round of {count} roots: {} writes in {seconds:.1} s", world.forge.writes());
    }
}

#[test]
#[ignore = "run scripts/bench"]
fn a_plan_of_5000_resources() {
    let world = World::builder().flag("--atlantis-url=http://plangate.test").start();
    let many = "resource \"terraform_data\" \"many\" {\n count = 5000\n input = { name = \"item-${count.index}\" }\n}";
    let (number, _) = plan(&world, file(format!("{APP}/many.tf"), many));
    let ended: jiff::Timestamp =
        world.bot().logged("a run has ended")[0]["timestamp"].as_str().unwrap().parse().unwrap();
    let to_comment = jiff::Timestamp::now().duration_since(ended).as_secs_f64();
    let comment = world.forge.comments(number).remove(0).body;
    let link = comment
        .split("(http://plangate.test")
        .find(|rest| rest.starts_with("/pulls"))
        .unwrap()
        .split(')')
        .next()
        .unwrap();
    let (page, to_page) = timed(|| world.get_from_bot(&format!("{link}&q=item-4999")));
    let (_, to_first_page) = timed(|| world.get_from_bot(link));
    assert!(comment.contains("5001 to add") && page.body.contains("many[4999]"));
    println!(
        "5,000 resources: comment {to_comment:.2} s after the plan, page {to_first_page:.2} s, search {to_page:.2} s"
    );
}

#[test]
#[ignore = "run scripts/bench"]
fn a_burst_of_webhooks() {
    const PULLS: usize = 1000;
    const SENDERS: usize = 20;
    let world = World::start();
    world.push("author", "busy", roots(50, "v1"));
    world.push("author", "small", root(APP, "v2"));
    let open = |_| world.forge.without_webhooks(|| (world.forge.open("small", "main"), world.forge.last_webhook()).1);
    let opened: Vec<_> = (0..PULLS).map(open).collect();
    let edits = (0..4).flat_map(|_| opened.iter().map(|webhook| webhook.replacing("opened", "edited")));
    // The webhooks are prepared beforehand, because the senders share the processor with the server.
    let webhooks: Vec<_> = opened.iter().cloned().chain(edits).map(|webhook| webhook.on_the_wire()).collect();
    world.forge.open("busy", "main");
    eventually("plans run", || !world.bot().logged("a run has ended").is_empty());

    let address = world.bot().url().replace("http://", "");
    let deliver = |webhook: &String| {
        let mut connection = TcpStream::connect(&address).unwrap();
        connection.write_all(webhook.as_bytes()).and_then(|()| io::read_to_string(connection)).unwrap()
    };
    let send = |share: &[String]| share.iter().map(|webhook| timed(|| deliver(webhook))).collect::<Vec<_>>();
    let (answers, seconds) = timed(|| {
        std::thread::scope(|scope| {
            let senders: Vec<_> =
                webhooks.chunks(webhooks.len() / SENDERS).map(|share| scope.spawn(move || send(share))).collect();
            senders.into_iter().flat_map(|sender| sender.join().unwrap()).collect::<Vec<_>>()
        })
    });
    let (planned, peak) = (world.bot().logged("a run has ended").len(), world.bot().peak_megabytes());
    world.crash_bot();
    assert!(answers.iter().all(|(answer, _)| answer.starts_with("HTTP/1.1 200") && answer.ends_with("\nstored")));
    assert_eq!(
        world.sql(&["SELECT COUNT(*) FROM inbox WHERE event <> '\"revisit\"'"]).unwrap(),
        webhooks.len() as i64 + 1
    );
    let [median, tail] =
        [50, 99].map(|percent| 1000.0 * percentile(percent, answers.iter().map(|(_, seconds)| *seconds)));
    println!(
        "{} webhooks from {SENDERS} senders in {seconds:.1} s, all stored: median {median:.0} ms, 99th percentile {tail:.0} ms",
        answers.len()
    );
    println!("{planned} plans had ended by then, peak memory {peak:.0} MB");
}
