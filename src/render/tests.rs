use std::collections::BTreeMap;

use proptest::prelude::*;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::*;
use crate::domain::{
    account::{Account, Credential, ForgeKind},
    plan::{Action, Plan},
    report::{Line, NextStep, Shown},
    root::{Fate, RootId},
    samples::{self, seeded},
};

fn planned(action: Action, text: String) -> Line {
    let plan = Box::new(Plan { tally: Some([(action, 1)].into_iter().collect()), ..samples::plan(1, "") });
    Line::Planned(Shown {
        plan,
        text,
        next: NextStep::Nothing,
        fate: Fate::Changed,
        twin: None,
        held_by: None,
        alarms: Vec::new(),
    })
}

fn render(lines: BTreeMap<RootId, Line>) -> String {
    let account = Account {
        kind: ForgeKind::GitHub,
        url: "https://forge.test".parse().unwrap(),
        user: samples::login("bot"),
        credential: Credential::Token("t".into()),
        webhook_secret: "s".into(),
    };
    let setting = Setting { address: &Address::default(), account: &account, repo: &samples::pull_id(1).repo };
    comment(&Report { heading: Heading::Plans { head: samples::sha('a') }, lines, checks: BTreeMap::new() }, &setting)
        .unwrap()
}

/// What a forge would treat as Markdown or HTML, and so search for mentions.
fn outside_code(markdown: &str) -> String {
    let (mut found, mut in_block) = (String::new(), false);
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_block = true,
            Event::End(TagEnd::CodeBlock) => in_block = false,
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) if !in_block => found += &text,
            _ => {}
        }
    }
    found
}

#[test]
fn among_too_many_outputs_a_destroy_is_still_shown_and_every_root_is_named() {
    let root = |index| samples::root_id(&format!("live/dev/root-{index:03}"));
    let mut lines: BTreeMap<_, _> =
        (0..300).map(|index| (root(index), planned(Action::Add, "x".repeat(5000)))).collect();
    lines.insert(root(299), planned(Action::Destroy, "database will be destroyed".to_owned()));
    let body = render(lines);
    assert!(body.len() <= COMMENT_BYTES && body.len() > COMMENT_BYTES - 10_000);
    assert!(body.contains("database will be destroyed") && body.contains("Not all output fits"));
    assert!((0..300).all(|index| body.contains(&format!("| `{}` |", root(index)))));
}

#[test]
fn a_long_output_leaves_the_short_ones_whole() {
    let outputs = [("a", "long\n".repeat(12_000)), ("b", "short\n".repeat(2000))];
    let body = render(outputs.clone().map(|(dir, text)| (samples::root_id(dir), planned(Action::Add, text))).into());
    assert!(body.len() <= COMMENT_BYTES && body.contains(&outputs[1].1));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..seeded() })]

    #[test]
    fn foreign_text_stays_text_and_the_comment_fits(
        roots in prop::collection::vec(
            ("(@team|[`|\\\\\n<>é ]|`{3,6}){1,12}", "(@team|\n|\r|`{1,9}|~~~|</details>|🌍){0,30}", 0..800usize),
            1..12,
        ),
    ) {
        let line = |(dir, text, times): (String, String, usize)| (samples::root_id(&dir), Line::PlanFailed { text: text.repeat(times) });
        let body = render(roots.into_iter().map(line).collect());
        prop_assert!(body.len() <= COMMENT_BYTES);
        prop_assert!(!outside_code(&body).contains('@'), "{}", body);
    }
}
