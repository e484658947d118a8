//! Finding the tree to plan, and the roots in it that a pull request affects.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use crate::{
    app::App,
    domain::{
        command::Scope,
        desk::Survey,
        docket::Docket,
        names::{PullId, Sha},
        policy::CheckoutStrategy,
        pull::{PullRequest, PullState},
        report::Unplannable,
        root::{Root, Source},
        tree::BlobId,
    },
    fault::{Fault, blocking},
    git::{Conflict, Repository},
    roots::{Index, Protected, Reader, SIZE_LIMIT, Surroundings, Trees},
};

/// A pull request's commits, just fetched.
pub struct Fetched<'a> {
    pull: &'a PullRequest,
    repository: Repository,
    surroundings: Arc<Surroundings>,
    tip: Sha,
    default_tip: Sha,
}

pub async fn survey(
    app: &App,
    pull: &PullRequest,
    docket: &Docket,
    scope: &Scope,
) -> Result<Result<Survey, Unplannable>, Fault> {
    let trees = Fetched::new(app, pull).await?.trees(app.policy.planning.checkout).await?;
    Ok(trees.map(|trees| trees.survey(&app.policy, pull, docket, scope)))
}

impl<'a> Fetched<'a> {
    pub async fn new(app: &App, pull: &'a PullRequest) -> Result<Self, Fault> {
        let repo = &pull.id.repo;
        let mirror = app.mirrors.of(repo).await?;
        mirror.update(&app.forges.of(repo)?.remote(repo).await?, pull).await?;
        let tip = mirror.tip(&pull.base).await?;
        let default_tip =
            if pull.base == pull.default_branch { tip.clone() } else { mirror.tip(&pull.default_branch).await? };
        Ok(Self {
            pull,
            repository: mirror.repository.clone(),
            surroundings: app.surroundings.clone(),
            tip,
            default_tip,
        })
    }

    pub async fn trees(&self, checkout: CheckoutStrategy) -> Result<Result<Trees, Unplannable>, Fault> {
        let (tip, head) = (Source::Commit(self.tip.clone()), Source::Commit(self.pull.head.clone()));
        let merged = Source::Merge { head: self.pull.head.clone(), base: self.tip.clone() };
        let (before, after, planned) = match (self.pull.is_merged(), checkout) {
            (false, CheckoutStrategy::Merge) => (tip, merged.clone(), merged),
            (false, CheckoutStrategy::Branch) => (self.fork_point().await?, head.clone(), head),
            (true, _) => (self.fork_point().await?, head, tip),
        };
        let sources = [before, after, planned, Source::Commit(self.default_tip.clone())];
        Ok(match index(&self.repository, self.surroundings.clone(), sources).await? {
            Ok([before, after, planned, default_branch]) => Ok(Trees { before, after, planned, default_branch }),
            Err(Conflict(files)) => Err(Unplannable::Conflict { base: self.pull.base.clone(), files }),
        })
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

/// Sources that are equal share one index.
pub async fn index<const N: usize>(
    repository: &Repository,
    surroundings: Arc<Surroundings>,
    sources: [Source; N],
) -> Result<Result<[Arc<Index>; N], Conflict>, Fault> {
    let mut trees = HashMap::new();
    for source in sources.iter().collect::<HashSet<_>>() {
        match repository.realize(source).await? {
            Ok(commit) => trees.insert(source.clone(), repository.tree(&commit).await?),
            Err(conflict) => return Ok(Err(conflict)),
        };
    }
    let mut blobs = repository.blobs()?;
    let built = blocking(move || {
        let mut read = |blob: &BlobId| blobs.read(blob, SIZE_LIMIT);
        let mut reader = Reader::new(&mut read);
        let build = |(source, tree): (Source, _)| {
            Ok((source.clone(), Arc::new(Index::build(source, tree, surroundings.clone(), &mut reader)?)))
        };
        trees.into_iter().map(build).collect::<std::io::Result<HashMap<_, _>>>()
    });
    let built = built.await?;
    Ok(Ok(sources.map(|source| built[&source].clone())))
}

/// `root`, with the twin that its state gives it. For a state that only the engine could tell.
pub async fn govern(app: &App, pull: &PullId, root: Root) -> Result<Root, Fault> {
    let Some(seen) = app.store.docket(pull).await?.cover.seen else { return Ok(root) };
    let fetched = Fetched::new(app, &seen).await?;
    let indexed = index(&fetched.repository, fetched.surroundings, [Source::Commit(fetched.default_tip)]).await?;
    let [default_branch] = indexed.map_err(|_| Fault::broken("the default branch cannot be read"))?;
    Ok(Protected::find(&[&default_branch], &app.policy, &pull.repo, [&root.id.workspace]).govern(root))
}
