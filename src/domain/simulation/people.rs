//! Random actions of people: pushes, reviews, merges and commands.

use fastrand::Rng;

use super::world::{ROOTS, World};
use crate::domain::pull::{PullState, Verdict};

pub const PULLS: u64 = 4;

pub fn act(rng: &mut Rng, world: &mut World) {
    let number = rng.u64(1..=PULLS.min(world.pulls.len() as u64 + 1));
    let root = &ROOTS[rng.usize(..ROOTS.len()).min(rng.usize(..ROOTS.len() + 3))];
    let anyone = ["sre-one", "sre-one", "sre-two", "sre-two", "reviewer", "author", "visitor"][rng.usize(..7)];
    let Some(state) = world.pulls.get(&number).map(|pull| pull.facts.state.clone()) else {
        return world.push(number, "author", root);
    };
    match (rng.u8(0..100), state) {
        (0..9, PullState::Open) => world.push(number, ["author", "author", "sre-two"][rng.usize(..3)], root),
        (9..13, PullState::Open) => world.merge(number),
        (13..15, PullState::Open) => world.close(number),
        (0..15, PullState::Closed) => world.set_state(number, PullState::Open),
        (15..42, _) => world.review(number, anyone, Verdict::Approved),
        (42..45, _) => world.review(number, anyone, [Verdict::ChangesRequested, Verdict::Dismissed][rng.usize(..2)]),
        (45..49, _) => world.comment(number, anyone, "/plan"),
        (49..53, _) => world.comment(number, "sre-one", "/unlock"),
        (53..55, _) => world.comment(number, anyone, "/cancel"),
        (55..56, _) => world.comment(number, anyone, &format!("/skip -d {}", root.dir)),
        (56..60, _) => world.comment(number, "sre-one", "/resume"),
        (60..66, _) => world.comment(number, anyone, &format!("/apply -d {}", root.dir)),
        _ => world.comment(number, anyone, "/apply"),
    }
}
