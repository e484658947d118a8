//! Finding the tree to plan, and the roots in it that a pull request affects.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use super::{hooks, hooks::Hooked};
use crate::{
    app::App,
    config,
    config::Judge,
    domain::{
        command::{Invocation, Scope},
        desk::Survey,
        docket::Docket,
        manifest::Manifest,
        names::{Login, PullId, Sha},
        policy::CheckoutStrategy,
        pull::{PullRequest, PullState},
        report::Unplannable,
        root::{Root, Source},
        tree::{BlobId, Tree},
        workflow::HookResult,
    },
    engine::Workdir,
    fault::{Fault, blocking},
    git::{BadLink, Checkout, Conflict, Repository},
    roots::{Index, Protected, Reader, SIZE_LIMIT, Surroundings, Trees},
};

/// A pull request's commits, just fetched.
pub struct Fetched<'a> {
    app: &'a App,
    pull: &'a PullRequest,
    repository: Repository,
    tip: Sha,
    default_tip: Sha,
}

/// A tree, ready to be indexed.
pub struct Snapshot {
    pub source: Source,
    pub tree: Tree,
    pub manifest: Manifest,
}

#[derive(PartialEq)]
enum FileOrigin {
    Committed,
    Generated,
}

/// The pull request's own doing, or the world's.
pub enum Stop {
    Unplannable(Unplannable),
    Fault(Fault),
}

impl<E: Into<Fault>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Fault(error.into())
    }
}

pub async fn survey(
    app: &App,
    pull: &PullRequest,
    docket: &Docket,
    scope: &Scope,
    by: Option<&Login>,
) -> Result<Result<Survey, Unplannable>, Fault> {
    match Fetched::new(app, pull).await?.trees(app.policy.checkout_for(&pull.id), &scope.invoked_by(by)).await {
        Ok(trees) => Ok(match &docket.cover.watch {
            None => trees.survey(&app.policy, pull, docket, scope),
            Some(watch) => trees.survey_watched(&app.policy, &pull.id.repo, watch).map(|mut survey| {
                survey.named.retain(|_| scope.roots.has_dir_or_project());
                survey
            }),
        }),
        Err(Stop::Unplannable(why)) => Ok(Err(why)),
        Err(Stop::Fault(fault)) => Err(fault),
    }
}

/// `root`, with the twin that its state gives it. For a state that only the engine could tell.
pub async fn govern(app: &App, pull: &PullId, root: Root) -> Result<Root, Fault> {
    let Some(seen) = app.store.docket(pull).await?.cover.seen else { return Ok(root) };
    let fetched = Fetched::new(app, &seen).await?;
    let snapshot = fetched.background(&fetched.default_tip, None).await?;
    let indexes = index(&fetched.repository, app.surroundings.clone(), vec![snapshot]).await?;
    let indexes: Vec<_> = indexes.values().map(Arc::as_ref).collect();
    Ok(Protected::find(&indexes, &app.policy, &pull.repo, [&root.id.workspace]).govern(root))
}

impl<'a> Fetched<'a> {
    pub async fn new(app: &'a App, pull: &'a PullRequest) -> Result<Self, Fault> {
        let repo = &pull.id.repo;
        let mirror = app.mirrors.of(repo).await?;
        mirror.update(&app.forges.of(repo)?.remote(repo).await?, pull).await?;
        let tip = mirror.tip(&pull.base).await?;
        let default_tip =
            if pull.base == pull.default_branch { tip.clone() } else { mirror.tip(&pull.default_branch).await? };
        Ok(Self { app, pull, repository: mirror.repository.clone(), tip, default_tip })
    }

    /// The base branch as it is now.
    pub async fn check_out_base(&self, workdir: &Workdir, dir: PathBuf) -> Result<&Sha, Fault> {
        Checkout::create(&self.repository, &self.tip, dir, workdir.fence()).await.map(|_| &self.tip)
    }

    /// `invocation` is what the hooks are told.
    pub async fn trees(&self, checkout: CheckoutStrategy, invocation: &Invocation) -> Result<Trees, Stop> {
        let (tip, head) = (Source::Commit(self.tip.clone()), Source::Commit(self.pull.head.clone()));
        let merged = Source::Merge { head: self.pull.head.clone(), base: self.tip.clone() };
        let (before, after, planned) = match (self.pull.is_merged(), checkout) {
            (false, CheckoutStrategy::Merge) => (tip, merged.clone(), merged),
            (false, CheckoutStrategy::Branch) => (self.fork_point().await?, head.clone(), head),
            (true, _) => (self.fork_point().await?, head, tip),
        };
        let default_branch = Source::Commit(self.default_tip.clone());
        let (foreground, origin, hooks) = self.foreground(&planned, invocation).await?;
        let mut snapshots = vec![foreground];
        for source in [&before, &after, &default_branch] {
            if let Source::Commit(commit) = source
                && snapshots.iter().all(|snapshot| snapshot.source != *source)
            {
                // Protected roots take their workflows from there, so it needs its generated file too.
                let generating = (origin == FileOrigin::Generated && *source == default_branch).then_some(invocation);
                snapshots.push(self.background(commit, generating).await?);
            }
        }
        let indexes = index(&self.repository, self.app.surroundings.clone(), snapshots).await?;
        let [before, after, planned, default_branch] =
            [before, after, planned, default_branch].map(|source| indexes[&source].clone());
        Ok(Trees {
            before,
            after,
            planned,
            default_branch,
            hooks,
            base_is_default: self.pull.base == self.pull.default_branch,
        })
    }

    /// The tree to plan. Its configuration may come from the hooks, and must be sound.
    async fn foreground(
        &self,
        source: &Source,
        invocation: &Invocation,
    ) -> Result<(Snapshot, FileOrigin, HookResult), Stop> {
        let conflict =
            |Conflict(files)| Stop::Unplannable(Unplannable::Conflict { base: self.pull.base.clone(), files });
        let wrong = |cause: String| Stop::Unplannable(Unplannable::Config { cause });
        let commit = self.repository.realize(source).await?.map_err(conflict)?;
        let tree = self.repository.tree(&commit).await?;
        let committed = self.committed_file(&commit, &tree).await?.map_err(|bad| wrong(bad.to_string()))?;
        let Hooked { file, made_other_files, hooks } =
            match hooks::due_before(self.app, self.pull, invocation).is_empty() {
                true => Hooked { file: committed.clone(), made_other_files: false, hooks: HookResult::Passed },
                false => hooks::try_out(self.app, self.pull, invocation, &self.repository, &commit)
                    .await?
                    .map_err(Stop::Unplannable)?,
            };
        let expected = self.app.policy.of(&self.pull.id.repo).file();
        if let Some(misnamed) = file.is_none().then(|| tree.lookalike_of(&expected)).flatten() {
            return Err(wrong(format!("{misnamed} would be ignored: rename it to {expected}")));
        }
        let origin = if file == committed { FileOrigin::Committed } else { FileOrigin::Generated };
        let mut manifest = self.manifest(file).map_err(|error| wrong(error.to_string()))?;
        for recipe in manifest.projects.iter_mut().map(|project| &mut project.recipe).chain([&mut manifest.recipe]) {
            recipe.needs_hooks = made_other_files;
        }
        Ok((Snapshot { source: source.clone(), tree, manifest }, origin, hooks))
    }

    /// A tree to compare with. If its configuration is broken, this may be the pull request that mends it.
    async fn background(&self, commit: &Sha, hooks: Option<&Invocation>) -> Result<Snapshot, Fault> {
        let tree = self.repository.tree(commit).await?;
        let mut file = self.committed_file(commit, &tree).await?.unwrap_or_default();
        if let Some(invocation) = hooks
            && let Ok(hooked) = hooks::try_out(self.app, self.pull, invocation, &self.repository, commit).await?
        {
            file = hooked.file;
        }
        let manifest = self.manifest(file).or_else(|_| self.manifest(None));
        Ok(Snapshot { source: Source::Commit(commit.clone()), tree, manifest: manifest.map_err(Fault::broken)? })
    }

    async fn committed_file(&self, commit: &Sha, tree: &Tree) -> Result<Result<Option<Vec<u8>>, BadLink>, Fault> {
        self.repository.file(commit, tree, &self.app.policy.of(&self.pull.id.repo).file(), SIZE_LIMIT).await
    }

    fn manifest(&self, file: Option<Vec<u8>>) -> anyhow::Result<Manifest> {
        let rules = self.app.policy.of(&self.pull.id.repo);
        file.map_or(Ok(config::bare_manifest(rules)), |file| {
            config::parse_manifest(rules.file().as_str(), &file, Judge::Server(rules, Some(&self.pull.base)))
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

pub async fn index(
    repository: &Repository,
    surroundings: Arc<Surroundings>,
    snapshots: Vec<Snapshot>,
) -> Result<HashMap<Source, Arc<Index>>, Fault> {
    let mut blobs = repository.blobs()?;
    let built = blocking(move || {
        let mut read = |blob: &BlobId| blobs.read(blob, SIZE_LIMIT);
        let mut reader = Reader::new(&mut read);
        let build = |Snapshot { source, tree, manifest }| {
            Ok((source.clone(), Arc::new(Index::build(source, tree, manifest, surroundings.clone(), &mut reader)?)))
        };
        snapshots.into_iter().map(build).collect::<std::io::Result<_>>()
    });
    Ok(built.await?)
}
