//! The page of the audit trail, its exports and the command line select the same records.

use regex::Regex;
use serde_json::Value;

use crate::support::{APP, PAGES_URL, PROD, PageText, Visitor, World, root};

#[test]
fn every_way_to_read_the_trail_takes_the_same_filters() {
    let number = Regex::new(r#"<td class="time">(\d+)"#).unwrap();
    for builder in [World::builder(), World::builder().on_postgres()] {
        let world = builder.with_sign_in(PAGES_URL).start();
        world.open_approved(root(APP, "v2")).says("author", "/apply");
        world.open_approved(root(PROD, "v2")).says("maintainer", "/apply");
        let visitor = Visitor::sign_in(&world, "reader");
        let day = |event: usize| world.audited("apply_requested")[event]["at"].as_str().unwrap()[..10].to_owned();
        let since_the_first = format!("since={}", day(0));
        for (filter, expected) in [
            ("repo=127.0.0.1/ACME/infra", "1 2 3 4 5 6"),
            ("pull=1", "1 2 3"),
            ("repo=acme/infra&pull=!2&by=@maintainer", "4 5 6"),
            ("environment=Production", "4 5 6"),
            ("dir=./live/dev/app/", "1 2 3"),
            ("dir=live/dev", ""),
            ("by=Maintainer&event=apply_started", "5"),
            (&format!("{since_the_first}&until=2999-01-01"), "1 2 3 4 5 6"),
            (&format!("until={}&event=apply_requested", day(1)), "1 4"),
            ("since=2999-01-01", ""),
            ("until=2000-01-01", ""),
        ] {
            let flags: Vec<_> = filter.split('&').map(|pair| format!("--{pair}")).collect();
            let printed =
                world.run_cli(&["audit"].into_iter().chain(flags.iter().map(String::as_str)).collect::<Vec<_>>());
            assert_eq!(visitor.get(&format!("/audit/export?{filter}")).body.trim_end(), printed, "{filter}");
            let in_json = printed
                .lines()
                .map(|line| serde_json::from_str::<Value>(line).unwrap()["number"].to_string())
                .collect();
            let csv = visitor.get(&format!("/audit/export?{filter}&format=csv")).body;
            let in_csv = csv.lines().skip(1).map(|row| row.rsplit(',').nth(1).unwrap().to_owned()).collect();
            let page = visitor.get(&format!("/audit?{filter}")).body;

            let mut on_the_page: Vec<_> = number.captures_iter(&page).map(|found| found[1].to_owned()).collect();
            on_the_page.reverse();
            assert_eq!(
                [in_json, in_csv, on_the_page].map(|numbers: Vec<String>| numbers.join(" ")),
                [expected; 3],
                "{filter}"
            );
        }
        let prod = visitor.get("/audit/export?repo=acme/infra&environment=prod").body;
        assert!(world.verify_export(prod, &["--filtered"]).starts_with("Verified: 3 of the records 4 to 6"));

        for (filter, problem) in [
            ("since=31.12.2026", "YYYY-MM-DD"),
            ("pull=x", "write its number"),
            ("since=2026-02-01&until=2026-01-01", "swap them"),
        ] {
            for route in ["/audit", "/audit/export"] {
                PageText::of(&visitor.get(&format!("{route}?{filter}"))).assert_says(&["The filter is wrong", problem]);
            }
        }
    }
}
