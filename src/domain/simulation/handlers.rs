//! Stand-ins for `http/` and `handlers/`.

use fastrand::Rng;

use super::{
    bot::Bot,
    lookups::{access, review_facts},
    world::{Display, World},
};
use crate::domain::{
    base::{BranchPosition, Login},
    decide::{EventContext, Lookups, SearchPurpose, needs_new_search},
    pull::{PullRequest, PullState},
    records::Event,
    samples::at,
    terraform::MergedChange,
};

/// An event whose facts have been looked up. The world can change before it is decided.
pub struct Handling {
    number: u64,
    event: Event,
    pull: PullRequest,
    lookups: Lookups,
}

impl Bot {
    /// Webhooks come in any order, and some twice or never.
    pub fn receive(&mut self, rng: &mut Rng, world: &mut World) {
        self.store.clock = world.clock;
        let Some(index) = rng.choice(0..world.webhooks.len().min(2)) else { return };
        let change = if world.is_calm { 99 } else { rng.u8(0..100) };
        let (delivery, number, event) =
            if change < 8 { world.webhooks[index].clone() } else { world.webhooks.remove(index) };
        if !(8..14).contains(&change) && self.deliveries.insert(delivery) {
            self.store.inbox.push_back((number, event));
        }
    }

    /// Looks up the facts for the next event, or decides the event whose facts have been looked up.
    pub fn handle_an_event(&mut self, rng: &mut Rng, world: &mut World) {
        if let Some(handling) = self.handling.take() {
            return self.decide(world, handling);
        }
        let Some((number, event)) = self.store.inbox.pop_front() else { return };
        if number == 0 {
            return self.follow_default_branch(world);
        }
        if rng.bool() {
            self.deliver_comments(world, number);
        }
        let pull = world.pulls[&number].facts.clone();
        let lookups = self.look_up(world, number, &self.context(&event, &pull));
        let handling = Handling { number, event, pull, lookups };
        if rng.bool() { self.handling = Some(handling) } else { self.decide(world, handling) }
    }

    fn context<'a>(&self, event: &'a Event, pull: &'a PullRequest) -> EventContext<'a> {
        EventContext::new(event, pull, access(event.sender().map_or("", Login::as_str)), &self.store.config)
    }

    fn look_up(&mut self, world: &World, number: u64, context: &EventContext<'_>) -> Lookups {
        let (pull, subject, config) = (context.pull, self.store.subject(number), self.store.config.clone());
        let mut lookups = Lookups { recheck_for: subject.header.recheck_for, ..Lookups::default() };
        let mut base = &world.tip().id;
        if let (true, PullState::Merged { commit: Some(commit) }) = (subject.awaits_merge_record(pull), &pull.state) {
            self.follow_default_branch(world);
            lookups.merged_commits = Some(vec![MergedChange {
                position: BranchPosition::default().after(world.position_of(commit)),
                commit: commit.clone(),
                pull: Some(number),
            }]);
            base = &world.main[world.position_of(commit) - 1].id;
        }
        if subject.follows_the_base(pull) {
            lookups.state_writes = self.store.writes.clone();
        }
        let purpose = context.search_purpose(&subject, &config);
        if purpose.is_some_and(|purpose| {
            purpose != SearchPurpose::Recheck || needs_new_search(&subject, Some(base), &lookups.state_writes)
        }) {
            let trees = self.trees(world, pull);
            let roots = self.affected_roots(world, &trees, &subject);
            if purpose == Some(SearchPurpose::Autoplan) && !context.asks_for_plans() {
                lookups.standing_plans = self.standing_plans(world, &subject, &roots);
            }
            lookups.roots = Some(Ok(roots));
        }
        let to_promote = context.roots_to_promote(&subject, &config);
        if !to_promote.is_empty() {
            let trees = self.trees(world, pull);
            lookups.promotion = self.promotion_facts(&trees, &subject, &to_promote);
        }
        if context.needs_review_facts(&subject, &config) {
            lookups.review_facts = review_facts(world, number);
            lookups.has_read_reviews = true;
        }
        lookups
    }

    fn decide(&mut self, world: &mut World, Handling { number, event, pull, lookups }: Handling) {
        match (&event, event.comment().map(|comment| comment.body.as_str())) {
            // Whoever resumes has made sure that no engine is left over.
            (_, Some("/resume"))
                if self.tasks.iter().any(|(claim, _)| self.store.queue.claimed_run(claim).is_none()) =>
            {
                return self.store.inbox.push_back((number, event));
            }
            (_, Some("/unlock")) => world.pull(number).claims.clear(),
            (Event::Pushed(push), _) => self.pushes.push(push.clone()),
            _ => {}
        }
        let starts_to_follow = self.store.subject(number).starts_to_follow_default_branch(&pull);
        let context = self.context(&event, &pull);
        self.store.with_subject(number, |tx| tx.handle_event(&context, &lookups));
        if starts_to_follow
            && matches!(&lookups.roots, Some(Ok(found)) if found.base_tip.as_ref() != Some(&world.main[self.store.mark].id))
        {
            self.store.resync(number);
        }

        self.store.audited_skips.drain(..).for_each(|root| world.skip(number, root.state));
    }

    pub fn deliver_comments(&mut self, world: &mut World, number: u64) {
        // One sync handles a pull request's events and sends its comments, so the two never overlap.
        if self.handling.as_ref().is_some_and(|handling| handling.number == number) {
            return;
        }
        let due: Vec<_> =
            self.store.unsent.iter().copied().filter(|report| self.store.reports[report].0 == number).collect();
        for report in due {
            self.store.unsent.remove(&report);
            let report = self.store.reports[&report].1.clone();
            world.displays.extend(report.plans().map(|(_, plan)| Display {
                plan: plan.id,
                head: plan.head.clone(),
                second: world.clock,
            }));
            self.store.with_subject(number, |tx| tx.mark_shown(&report, at(world.clock)));
        }
    }
}
