use proptest::prelude::*;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::*;
use crate::domain::{
    pull::Account,
    records::{NextStep, Reply, RootLine, ShownPlan},
    samples::{self, seeded},
    terraform::{Action, Outline, Plan, PlanSummary, RootChange, RootId},
};

fn planned(action: Action, text: String) -> RootLine {
    let plan =
        Box::new(Plan { summary: PlanSummary::Changes([(action, 1)].into_iter().collect()), ..samples::plan(1, "") });

    RootLine::Planned(Box::new(ShownPlan {
        carries: Vec::new(),
        reported: None,
        plan,
        outline: Outline::of(&text),
        highlights: Default::default(),
        comparison: None,
        made_for: None,
        next: NextStep::Nothing,
        change: RootChange::Changed,
        protected_alias: None,
        rules_root: None,
        held_by: None,
        guards: Vec::new(),
    }))
}

fn render(lines: BTreeMap<RootId, RootLine>) -> String {
    let account = Account::sample("https://forge.test");
    let context =
        CommentContext { config: &samples::config(), account: &account, subject_id: &samples::pull_id(1), links: None };
    let heading = ReportHeading::Plans {
        is_recheck: false,
        head: samples::sha('a'),
        dropped: Vec::new(),
        part: None,
        unclaimed: Default::default(),
    };
    comment(
        &Report {
            heading,
            lines,
            checks: BTreeMap::new(),
            runs: BTreeMap::new(),
            is_outdated: false,
            progress: None,
            witness: None,
        },
        &context,
    )
    .unwrap()
}

fn resources(change: &str, name: &str, count: usize) -> String {
    (0..count)
        .map(|index| {
            format!(
                "  # a.{name}[{index}] will be {change}\n  + resource {{\n      + value = \"{}\"\n    }}\n\n",
                "x".repeat(200)
            )
        })
        .collect()
}

/// Returns the text outside code, which a forge treats as Markdown or HTML and searches for mentions.
fn outside_code(markdown: &str) -> String {
    let mut found = String::new();
    let mut in_block = false;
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
fn among_too_many_changes_a_destroy_is_unfolded_every_root_is_named_and_no_resource_is_cut_in_two() {
    let root = |index| samples::root_id(&format!("live/dev/root-{index:03}"));
    let mut lines: BTreeMap<_, _> = (0..300)
        .map(|index| (root(index), planned(Action::Add, resources("created", &format!("r{index}"), 20))))
        .collect();
    lines.insert(root(299), planned(Action::Destroy, resources("destroyed", "database", 1)));

    let body = render(lines);
    assert!(body.len() <= MAX_COMMENT_BYTES && body.len() > MAX_COMMENT_BYTES - 15_000, "{}", body.len());
    assert!(
        body.find("a.database[0] will be destroyed").unwrap() < body.find("<details").unwrap()
            && body.contains("some output is cut")
    );
    assert!((0..300).all(|index| body.contains(&format!("| `{}` |", root(index)))));
    assert_eq!(body.matches("  # a.").count(), body.matches("\n    }").count());
}

#[test]
fn a_long_plan_leaves_the_short_ones_whole() {
    let plans = [("a", resources("created", "long", 5000)), ("b", resources("created", "short", 40))];
    let body = render(plans.map(|(dir, text)| (samples::root_id(dir), planned(Action::Add, text))).into());
    assert!(body.len() <= MAX_COMMENT_BYTES && body.contains("a.short[39]"));
}

#[test]
fn a_server_with_its_own_name_spells_its_commands_with_it_and_leaves_quoted_text_alone() {
    let (mut config, repo) = (samples::config(), samples::pull_id(1).repo);
    config.commands.bot_name.own_name = Some("infra".to_owned());
    let reply = Reply::UnlockForbidden { label: "/plan".to_owned() };
    assert_eq!(
        replies::reply(&reply, Spelling::new(&config, &repo)).unwrap(),
        "Nothing was done, because of the label `/plan`. Remove it, then comment `infra unlock`."
    );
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
        let line = |(dir, text, times): (String, String, usize)| {
            let line = match times % 3 {
                0 => RootLine::PlanFailed { text: text.repeat(times) },
                1 => planned(Action::Add, text.repeat(times)),
                _ => planned(Action::Destroy, format!("  # a.b will be destroyed\n  - {text}\n").repeat(times)),
            };
            (samples::root_id(&dir), line)
        };
        let body = render(roots.into_iter().map(line).collect());
        prop_assert!(body.len() <= MAX_COMMENT_BYTES);
        prop_assert!(!outside_code(&body).contains('@'), "{}", body);
    }
}
