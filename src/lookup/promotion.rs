//! Gathers what the gate needs to know of the changes that earlier environments are owed.

use super::FetchedPull;
use crate::{
    domain::{
        command::PlanScope,
        decide::{PromotionFacts, carried_changes, owed_earlier},
        records::{InventoryKey, SubjectState},
        rules::CheckoutStrategy,
        terraform::{Root, RootId},
    },
    fault::{Fault, split},
    roots::Trees,
};

impl FetchedPull<'_> {
    /// `roots` are the roots that the gate will be asked about. `trees` spares a search, if the caller has made one.
    pub async fn promotion_facts(
        &self,
        subject: &SubjectState,
        roots: &[&Root],
        trees: Option<&Trees>,
    ) -> Result<PromotionFacts, Fault> {
        let (config, store) = (&self.fetcher.config.current(), &self.fetcher.store);
        let repo = &subject.id.repo;
        // Another base is taken to contain all of the default branch.
        let position = if self.pull.base == self.pull.default_branch {
            self.follow_default_branch().await?
        } else {
            Some(store.branch_mark(repo).await?.map(|mark| mark.position).unwrap_or_default())
        };
        let Some(position) = position else { return Ok(PromotionFacts::unknown_for(roots)) };
        let owed = owed_earlier(store.inventory_with(repo, &InventoryKey::Owed).await?, roots, subject, config);
        if owed.is_empty() {
            return Ok(PromotionFacts::default());
        }
        let planned = match trees {
            Some(trees) => trees.planned.clone(),
            None => match split(self.trees(CheckoutStrategy::Merge, &PlanScope::default().invoked_by(None)).await)? {
                Ok(trees) => trees.planned,
                Err(_) => return Ok(PromotionFacts::unknown_for(roots)),
            },
        };
        let ids: Vec<_> = roots.iter().map(|root| &root.id).collect();
        let entries = store.inventory_entries(repo, ids.clone()).await?;
        let carried_by = |id: &RootId| carried_changes(entries.get(id), position, &owed, planned.reads(id));
        let carried = ids.into_iter().map(|id| (id.clone(), Some(carried_by(id)))).collect();
        Ok(PromotionFacts { owed, carried, outdated: Vec::new() })
    }
}
