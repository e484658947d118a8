//! Plays random histories against the real code of `decide/`, with models in place of the forge, git and the engine.
//!
//! The [`oracle`] knows what people saw and what the states hold, and shares no logic with the code that it checks.
//! `PLANGATE_HISTORIES` sets how many histories run, and `PLANGATE_SEED` the first of them.

mod bot;
mod code;
mod handlers;
mod lookups;
mod oracle;
mod people;
mod store;
mod workers;
mod world;

use fastrand::Rng;

use self::{bot::Bot, world::World};
use crate::domain::command::ApplyMode;

/// A history has up to this many periods of random steps, and the bot comes to rest after each.
const MAX_PERIODS: usize = 3;
const STEPS: usize = 350;

struct History {
    rng: Rng,
    world: World,
    bot: Bot,
}

/// Names the history in which a check has failed.
struct Seed(u64);

impl Drop for Seed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("to repeat: PLANGATE_SEED={} PLANGATE_HISTORIES=1", self.0);
        }
    }
}

impl History {
    fn play(seed: u64) -> World {
        let _seed = Seed(seed);
        let mut rng = Rng::with_seed(seed);
        let world = World::new(&mut rng);
        let mut history = Self { bot: Bot::new(world.setup.config()), world, rng };
        for _ in 0..history.rng.usize(1..=MAX_PERIODS) {
            history.world.is_calm = false;
            for _ in 0..STEPS {
                history.step();
                oracle::check_one_at_a_time(&history.world);
            }
            history.rest();
            history.check_at_rest();
        }
        history.clear_every_cause();
        assert_eq!(history.bot.store.queue, Default::default(), "work is left although nothing is in its way");
        history.world
    }

    fn step(&mut self) {
        let Self { rng, world, bot } = self;
        world.clock += rng.i64(0..2);
        match rng.u8(0..200) {
            0..18 => people::act(rng, world),
            18..50 => bot.receive(rng, world),
            50..80 => bot.handle_an_event(rng, world),
            80..110 => bot.deliver_comments(world, rng.u64(1..=people::PULLS)),
            110..135 => bot.claim(rng),
            135..197 => bot.advance_a_task(rng, world),
            197 => bot.crash(rng, world),
            198 => bot.lose_leases(rng),
            _ => bot.poll(world),
        }
    }

    /// Lets the bot work, with no more faults and nobody asking for more, until it has nothing to do.
    fn rest(&mut self) {
        let Self { rng, world, bot } = self;
        world.is_calm = true;
        bot.poll(world);
        // A lost webhook about the default branch is made up for by the next look at that branch, whoever takes it.
        bot.follow_default_branch(world);
        for _ in 0..2000 {
            world.clock += 5;
            bot.receive(rng, world);
            (1..=people::PULLS).for_each(|number| bot.deliver_comments(world, number));
            bot.handle_an_event(rng, world);
            bot.advance_a_task(rng, world);
            bot.claim(rng);
            oracle::check_one_at_a_time(world);
            if bot.is_idle() && world.webhooks.is_empty() {
                return;
            }
        }
        panic!("the bot never comes to rest");
    }

    fn check_at_rest(&self) {
        oracle::check_every_wait_has_a_cause(&self.world, &self.bot.store.queue);
        for number in self.world.pulls.keys() {
            self.bot.green_head(*number).inspect(|head| oracle::check_green(&self.world, *number, head));
        }
    }

    fn clear_every_cause(&mut self) {
        for number in 1..=self.world.pulls.len() as u64 {
            self.world.close(number);
            self.world.comment(number, "sre-one", "/resume");
        }
        self.rest();
    }
}

#[test]
fn the_guarantees_hold_in_every_history() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse::<u64>().unwrap());
    let first = setting("PLANGATE_SEED", 0);
    let histories = setting("PLANGATE_HISTORIES", 200);
    let mut applies = 0;
    let mut in_prod = 0;
    let mut replanned = 0;
    let mut standing = 0;
    let mut promoted = 0;
    let (mut when_ready, mut emergencies) = (0, 0);
    for world in (first..first + histories).map(History::play) {
        let plans = || world.started.keys().map(|plan| (plan, &world.plans[plan]));
        applies += plans().count();
        when_ready += world.modes.iter().filter(|mode| **mode == ApplyMode::WhenReady).count();
        emergencies += world.modes.iter().filter_map(ApplyMode::emergency).count();
        in_prod += plans().filter(|(_, made)| made.root.is_prod()).count();
        promoted += world.states["prod"].intersection(&world.seen_in_stage).count();
        standing += plans().filter(|(plan, made)| world.started[plan] != made.head).count();
        replanned += plans().filter(|(plan, _)| world.displays.iter().all(|display| display.plan != **plan)).count();
    }
    println!(
        "{histories} histories: {applies} applies, {in_prod} in prod, {replanned} replanned, {standing} after a push, \
         {promoted} changes promoted, {when_ready} when ready, {emergencies} emergencies"
    );
    // Histories in which nothing is applied would keep every guarantee too.
    assert!(
        histories < 200
            || (applies as u64 > histories
                && ![in_prod, replanned, standing, promoted, when_ready, emergencies].contains(&0))
    );
}
