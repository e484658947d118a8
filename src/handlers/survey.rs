//! Finding the tree to plan, and the roots in it that a pull request affects.

use crate::{
    app::App,
    domain::{
        command::Scope,
        desk::Survey,
        docket::Docket,
        names::Sha,
        policy::CheckoutStrategy,
        pull::{PullRequest, PullState},
        report::Unplannable,
        root::Source,
        tree::BlobId,
    },
    fault::{Fault, blocking},
    git::{Conflict, Repository},
    roots::{Index, Reader, SIZE_LIMIT, Trees},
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
    scope: &Scope,
) -> Result<Result<Survey, Unplannable>, Fault> {
    let trees = Fetched::new(app, pull).await?.trees(app.policy.planning.checkout).await?;
    Ok(trees.map(|trees| trees.survey(pull, docket, scope)))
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

    async fn trees(&self, checkout: CheckoutStrategy) -> Result<Result<Trees, Unplannable>, Fault> {
        let (tip, head) = (Source::Commit(self.tip.clone()), Source::Commit(self.pull.head.clone()));
        let two = |[before, after]: [Index; 2]| Trees { before, after, merged_since: None };
        Ok(match (self.pull.is_merged(), checkout) {
            (false, CheckoutStrategy::Merge) => self.index([tip, self.merged()]).await?.map(two),
            (false, CheckoutStrategy::Branch) => self.index([self.fork_point().await?, head]).await?.map(two),
            (true, _) => (self.index([self.fork_point().await?, head, tip]).await?).map(|[before, after, tip]| Trees {
                before,
                after,
                merged_since: Some(tip),
            }),
        })
    }

    pub async fn index<const N: usize>(&self, sources: [Source; N]) -> Result<Result<[Index; N], Unplannable>, Fault> {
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

pub async fn index<const N: usize>(
    repository: &Repository,
    sources: [Source; N],
) -> Result<Result<[Index; N], Conflict>, Fault> {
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
        trees.into_iter().map(|(source, tree)| Index::build(source, tree, &mut reader)).collect::<Result<Vec<_>, _>>()
    });
    built.await?.try_into().map(Ok).map_err(|_| Fault::broken("a tree is missing"))
}
