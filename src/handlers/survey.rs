//! Finding the tree to plan, and the roots in it that a pull request affects.

use std::collections::BTreeSet;

use crate::{
    app::App,
    domain::{
        desk::Survey,
        docket::Docket,
        names::Sha,
        policy::CheckoutStrategy,
        pull::{PullRequest, PullState},
        report::Unplannable,
        root::{RootId, Selector, Source},
        tree::BlobId,
    },
    fault::{Fault, blocking},
    git::{Conflict, Repository},
    roots::{Index, Reader, SIZE_LIMIT},
};

/// A pull request's commits, just fetched.
pub struct Fetched<'a> {
    pull: &'a PullRequest,
    repository: Repository,
    tip: Sha,
}

pub async fn survey(
    app: &App,
    pull: &PullRequest,
    docket: &Docket,
    asked: &Selector,
) -> Result<Result<Survey, Unplannable>, Fault> {
    let fetched = Fetched::new(app, pull).await?;
    let (tip, head) = (Source::Commit(fetched.tip.clone()), Source::Commit(pull.head.clone()));
    // The trees before and after the change, and the one to plan if that is a third.
    let sources = match (pull.is_merged(), app.policy.planning.checkout) {
        (true, _) => vec![fetched.fork_point().await?, head, tip],
        (false, CheckoutStrategy::Branch) => vec![fetched.fork_point().await?, head],
        (false, CheckoutStrategy::Merge) => vec![tip, fetched.merged()],
    };
    let indexes = match fetched.index(sources).await? {
        Ok(indexes) => indexes,
        Err(why) => return Ok(Err(why)),
    };
    let ([before, after, ..], Some(planned)) = (&indexes[..], indexes.last()) else {
        return Err(Fault::broken("a tree is missing"));
    };
    let mut affected: BTreeSet<RootId> = after.affected_since(before).into_keys().collect();
    let carried =
        docket.entries.values().filter(|entry| entry.applied.is_some() || (pull.is_merged() && docket.describes(pull)));
    affected.extend(carried.map(|entry| entry.root.id.clone()));
    let named = planned.named_by(asked, &affected);
    let roots = |ids: BTreeSet<RootId>| ids.iter().filter_map(|id| planned.root(id)).collect();
    Ok(Ok(Survey { named: roots(named), affected: roots(affected) }))
}

impl<'a> Fetched<'a> {
    pub async fn new(app: &App, pull: &'a PullRequest) -> Result<Self, Fault> {
        let repo = &pull.id.repo;
        let mirror = app.mirrors.of(repo).await?;
        mirror.update(&app.forges.of(repo)?.remote(repo).await?, pull).await?;
        Ok(Self { pull, tip: mirror.tip(&pull.base).await?, repository: mirror.repository.clone() })
    }

    /// What the base has, or would have after the merge.
    pub fn merged(&self) -> Source {
        match self.pull.is_merged() {
            true => Source::Commit(self.tip.clone()),
            false => Source::Merge { head: self.pull.head.clone(), base: self.tip.clone() },
        }
    }

    pub async fn index(&self, sources: Vec<Source>) -> Result<Result<Vec<Index>, Unplannable>, Fault> {
        let conflict = |Conflict(files)| Unplannable::Conflict { base: self.pull.base.clone(), files };
        Ok(index(&self.repository, sources).await?.map_err(conflict))
    }

    /// Where the head left the base. After a merge the base contains the head, so this asks the base as it was before.
    async fn fork_point(&self) -> Result<Source, Fault> {
        let before_merge = match &self.pull.state {
            PullState::Merged { commit: Some(commit) } => self.repository.commit(&format!("{commit}^")).await?,
            _ => None,
        };
        self.repository
            .merge_base(before_merge.as_ref().unwrap_or(&self.tip), &self.pull.head)
            .await
            .map(Source::Commit)
    }
}

pub async fn index(repository: &Repository, sources: Vec<Source>) -> Result<Result<Vec<Index>, Conflict>, Fault> {
    let mut trees = Vec::new();
    for source in sources {
        match repository.realize(&source).await? {
            Ok(commit) => trees.push((source, repository.tree(&commit).await?)),
            Err(conflict) => return Ok(Err(conflict)),
        }
    }
    let mut blobs = repository.blobs()?;
    let built = blocking(move || {
        let mut read = |blob: &BlobId| blobs.read(blob, SIZE_LIMIT);
        let mut reader = Reader::new(&mut read);
        trees.into_iter().map(|(source, tree)| Index::build(source, tree, &mut reader)).collect::<Result<_, _>>()
    });
    Ok(Ok(built.await?))
}
