//! What an event needs from git and the inventory: its merge, its roots, and the debts that its applies would carry.

use super::Inbox;
use crate::{
    domain::{
        decide::{EventContext, Lookups, PromotionFacts, SearchPurpose, needs_new_search},
        records::{SubjectState, Unplannable},
    },
    fault::{Fault, split},
    git::Tips,
};

impl Inbox {
    /// `tips` are those of the context's pull request, if the caller has just asked for them.
    pub(super) async fn look_up_in_git(
        &self,
        context: &EventContext<'_>,
        subject: &SubjectState,
        tips: Option<Tips>,
    ) -> Result<Lookups, Fault> {
        let pull = context.pull;
        let purpose = context.search_purpose(subject, &self.config.current());
        let to_promote = context.roots_to_promote(subject, &self.config.current());
        let mut lookups = Lookups { recheck_for: subject.header.recheck_for, ..Lookups::default() };
        if context.avoids_the_head(subject) {
            return Ok(Lookups { promotion: PromotionFacts::unknown_for(&to_promote), ..lookups });
        }
        if purpose.is_none() && to_promote.is_empty() && !subject.awaits_merge_record(pull) {
            return Ok(lookups);
        }
        let look_up = async {
            let fetched = match tips {
                Some(tips) => self.fetcher.fetch_at(pull, tips).await?,
                None => self.fetcher.fetch(pull).await?,
            };
            let mut base = Some(fetched.base_tip().clone());
            if subject.awaits_merge_record(pull) {
                let merge = fetched.merge(subject.header.checked_base.as_ref()).await?;
                (lookups.merged_commits, base) = merge.map_or((None, None), |merge| (Some(merge.commits), merge.base));
            }
            if subject.follows_the_base(pull) {
                lookups.state_writes = self.store.state_writes(&subject.matched_states()).await?;
            }
            let is_needed = |purpose| {
                purpose != SearchPurpose::Recheck || needs_new_search(subject, base.as_ref(), &lookups.state_writes)
            };
            if purpose.is_some_and(is_needed) {
                let found = fetched.affected_roots(subject, &context.search_scope(), context.searcher()).await;
                lookups.roots = Some(split(found)?);
            }
            if !to_promote.is_empty() {
                lookups.promotion = fetched.promotion_facts(subject, &to_promote, None).await?;
            }
            Ok(())
        };
        match look_up.await {
            // The event itself may be a merge, whose holds must be released whatever git says.
            Err(Fault::Broken(cause)) if purpose.is_none_or(|purpose| purpose == SearchPurpose::Recheck) => {
                tracing::warn!(cause, "cannot compare the pull request with its base");
                let roots = Some(Err(Unplannable::Unreadable { cause }));
                Ok(Lookups { roots, promotion: PromotionFacts::unknown_for(&to_promote), ..lookups })
            }
            ended => ended.map(|()| lookups),
        }
    }
}
