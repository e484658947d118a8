//! Random repositories, in which `plangate affected` is checked against the plans of the real engine.
//!
//! Each case changes one file. If that changes a root's plan, plangate must plan the root or warn of the change.
//! `PLANGATE_REPOSITORIES` sets how many cases run, and `PLANGATE_SEED` the first of them.

mod answer;
mod expressions;
mod generator;
mod planning;
mod reading;
mod repository;
mod roots;
mod scope;

use std::collections::BTreeMap;

use tempfile::TempDir;

use self::{answer::Answer, generator::Generator, planning::plans, repository::Root};
use crate::support::seeds;

/// The result of one case. A case with several roots gets the last of these variants that any of its roots has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    NoPlanChanged,
    Planned,
    OnlyNamed,
    /// The root was only named in a warning, although all its paths can be evaluated without running anything.
    NamedButNotPlanned,
    Missed,
    /// The engine refuses the repository before the change, which is a fault of the generator.
    Invalid,
}

/// The outcome for a root whose plan changes with `file`.
fn outcome_of(root: &Root, file: &str, answer: &Answer) -> Outcome {
    match (answer.plans(root), answer.warns_of(root, file)) {
        (true, _) => Outcome::Planned,
        (false, true) if root.is_evaluable => Outcome::NamedButNotPlanned,
        (false, true) => Outcome::OnlyNamed,
        (false, false) => Outcome::Missed,
    }
}

/// Runs one case. If the case fails, this prints everything that is needed to understand it.
fn try_repository(seed: u64) -> Outcome {
    let (repository, change) = Generator::generate(seed);
    let home = TempDir::new().unwrap();
    let copy = repository.commit(&change, home.path());
    let [before, after] = ["main", "change"].map(|branch| plans(&repository.roots, &copy, branch, home.path()));
    let answer = Answer::of(&copy, home.path());

    let (mut worst, mut failures) = (Outcome::NoPlanChanged, String::new());
    for (root, (before, after)) in repository.roots.iter().zip(before.iter().zip(&after)) {
        let outcome = match before {
            Err(_) => Outcome::Invalid,
            Ok(_) if before == after => Outcome::NoPlanChanged,
            Ok(_) => outcome_of(root, &change.path, &answer),
        };
        if outcome > Outcome::OnlyNamed {
            let [before, after] = [before, after].map(|plan| plan.as_ref().unwrap_or_else(|error| error));
            failures += &format!("{outcome:?}: {root}\n## Its plan before\n{before}\n## Its plan after\n{after}\n");
        }
        worst = worst.max(outcome);
    }
    if !failures.is_empty() {
        println!("# Seed {seed}\n{repository}## The change\n{change}\n## The answer\n{answer}\n{failures}");
        println!("to repeat: PLANGATE_SEED={seed} PLANGATE_REPOSITORIES=1");
    }
    worst
}

#[test]
fn a_root_whose_plan_changes_is_planned_or_named() {
    let cases = seeds("PLANGATE_REPOSITORIES", 8);
    let repositories = cases.end - cases.start;
    let mut seeds: BTreeMap<Outcome, Vec<u64>> = BTreeMap::new();
    for seed in cases {
        seeds.entry(try_repository(seed)).or_default().push(seed);
    }
    let counts: BTreeMap<_, _> = seeds.iter().map(|(outcome, seeds)| (*outcome, seeds.len() as u64)).collect();
    println!("{repositories} repositories: {counts:?}");

    let failed = seeds.split_off(&Outcome::NamedButNotPlanned);
    assert!(failed.is_empty(), "the repositories of these seeds are printed above: {failed:?}");
    // The property also holds if no change alters any plan, so this checks that enough changes did.
    let planned = counts.get(&Outcome::Planned).copied().unwrap_or_default();
    assert!(repositories < 8 || planned * 3 >= repositories, "too few of the changes alter a plan");
}
