//! Checks that `atlantis-compat.md` matches the code.

use std::collections::{BTreeMap, BTreeSet};

use clap::{Args, Command};
use regex::Regex;
use serde_json::Value;
use strum::VariantArray;

use super::{
    FileKind, ServerFlags,
    flags::unsupported::{IGNORED, REFUSED, UnsupportedGroup},
};
use crate::domain::command::CommandName;

const PAGE: &str = include_str!("../../atlantis-compat.md");

/// Each name in the first column of these sections' tables, with its row's notes.
fn rows(sections: &[&str]) -> BTreeMap<&'static str, &'static str> {
    let sections =
        PAGE.split("\n## ").filter(|section| section.lines().next().is_some_and(|title| sections.contains(&title)));
    let rows = sections.flat_map(str::lines).filter(|line| line.starts_with("| `"));
    rows.flat_map(|row| {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        assert!(["same", "differs", "not yet"].contains(&cells[2]), "{row}");
        let notes = cells[3];
        cells[1].split('`').skip(1).step_by(2).map(move |name| (name, notes))
    })
    .collect()
}

fn names(sections: &[&str]) -> BTreeSet<String> {
    rows(sections).into_keys().map(str::to_owned).collect()
}

fn found(pattern: &str, code: &[&str]) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(&code.concat()).map(|found| found[1].to_owned()).collect()
}

#[test]
fn the_page_has_every_flag_and_says_which_are_ignored_or_refused() {
    let command = ServerFlags::augment_args(Command::new("server"));
    let flags: BTreeSet<_> = command.get_arguments().map(|arg| format!("--{}", arg.get_long().unwrap())).collect();
    assert_eq!(names(&["Flags"]), flags);

    let check = |groups: &[UnsupportedGroup], word: &str| {
        let flags = groups.iter().flat_map(|group| group.flags).map(|(flag, _)| format!("--{flag}"));
        let marked =
            rows(&["Flags"]).into_iter().filter(|(_, notes)| notes.starts_with(word)).map(|(flag, _)| flag.to_owned());
        assert_eq!(marked.collect::<BTreeSet<_>>(), flags.collect());
    };
    check(IGNORED, "Ignored");
    check(REFUSED, "Refused");
}

#[test]
fn the_page_has_every_key() {
    fn collect(schema: &Value, into: &mut BTreeSet<String>) {
        into.extend(schema["properties"].as_object().into_iter().flat_map(|keys| keys.keys().cloned()));
        // These types are plangate's own, so the page does not list their keys.
        let is_ours = |name: &str| {
            [
                "EnvironmentEntry",
                "WindowEntry",
                "EmergencyEntry",
                "FreezeEntry",
                "StageCredentials",
                "Credentials",
                "Aws",
                "Google",
                "Azure",
                "CheckEntry",
                "GuardEntry",
                "DriftEntry",
            ]
            .contains(&name)
        };
        let fields =
            schema.as_object().into_iter().flatten().filter(|(name, _)| !is_ours(name)).map(|(_, inner)| inner);
        fields.chain(schema.as_array().into_iter().flatten()).for_each(|inner| collect(inner, into));
    }
    let mut keys = BTreeSet::new();
    [FileKind::Atlantis, FileKind::Repos].iter().for_each(|kind| collect(&kind.schema(), &mut keys));
    assert_eq!(names(&["atlantis.yaml", "repos.yaml", "Workflows"]), keys);
}

#[test]
fn the_page_has_every_command_route_and_variable() {
    let scripts = [
        include_str!("../engine/steps/variables.rs"),
        include_str!("../engine/hooks.rs"),
        include_str!("../engine/checks/policies.rs"),
        include_str!("../lookup/hooks.rs"),
        include_str!("../handlers/authorization.rs"),
    ];
    let mut variables = found(r#"\("([A-Z_]+)""#, &scripts);
    variables.remove("PWD");
    for (section, in_code) in [
        ("Commands", CommandName::VARIANTS.iter().map(|command| command.word().to_owned()).collect()),
        (
            "Routes",
            found(r#"route\("([^"]+)""#, &[include_str!("../http/mod.rs"), include_str!("../web/routes/mod.rs")]),
        ),
        ("Variables", variables),
    ] {
        let missing = &in_code - &names(&[section]);
        assert!(!in_code.is_empty() && missing.is_empty(), "{section} lacks {missing:?}");
    }
}
