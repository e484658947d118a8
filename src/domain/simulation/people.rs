//! Random actions of people: pushes, reviews, merges and commands.

use fastrand::Rng;

use super::{
    code::{NEW_STAGE, ROOTS},
    world::{Edit, World},
};
use crate::domain::pull::{PullState, Verdict};

pub const PULLS: u64 = 5;

pub fn act(rng: &mut Rng, world: &mut World) {
    let number = rng.u64(1..=PULLS.min(world.pulls.len() as u64 + 1));
    let root = &ROOTS[[0, 0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 5][rng.usize(..12)]];
    let edit = match rng.u8(0..20) {
        0..4 => Edit::Module,
        4..6 => Edit::Call(&ROOTS[rng.usize(1..4)]),
        6 => Edit::Untraced,
        7 => Edit::MoveStage,
        8..11 => Edit::Readme,
        _ => Edit::Root(root),
    };
    let named = if rng.u8(0..8) == 0 { NEW_STAGE.dir } else { root.dir };
    let anyone = ["sre-one", "sre-one", "sre-two", "sre-two", "reviewer", "author", "visitor"][rng.usize(..7)];
    let Some(state) = world.pulls.get(&number).map(|pull| pull.facts.state.clone()) else {
        return world.push(number, "author", edit);
    };
    match (rng.u8(0..100), state) {
        (0..9, PullState::Open) => world.push(number, ["author", "author", "sre-two"][rng.usize(..3)], edit),
        (9..13 | 66..69, PullState::Open) => world.merge(number),
        (13..15, PullState::Open) => world.close(number),
        (0..15, PullState::Closed) => world.set_state(number, PullState::Open),
        (15..42, _) => world.review(number, anyone, Verdict::Approved),
        (42..45, _) => world.review(number, anyone, [Verdict::ChangesRequested, Verdict::Dismissed][rng.usize(..2)]),
        (45..49, _) => world.comment(number, anyone, "/plan"),
        (49..53, _) => world.comment(number, "sre-one", "/unlock"),
        (53..55, _) => world.comment(number, anyone, "/cancel"),
        (55..56 | 69, _) => world.comment(number, anyone, &format!("/skip -d {named}")),
        (56..60, _) => world.comment(number, "sre-one", "/resume"),
        (60..66, _) => world.comment(number, anyone, &format!("/apply -d {named}")),
        (70, _) => world.push_to_main(edit),
        (71..79, _) => world.comment(number, anyone, "/apply --when-ready"),
        (79..82, _) => world.comment(number, anyone, "/apply --emergency down"),
        _ => world.comment(number, anyone, "/apply"),
    }
}
