//! Finding the tree to plan, and the roots in it that a pull request affects.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::hooks::{self, Hooked};
use crate::{
    app::App,
    config::{self, Validation},
    domain::{
        base::{Digest, Login, Sha, SubjectId, Tree},
        command::{Invocation, PlanScope},
        decide::{AffectedRoots, ProtectedRoots, with_protected_alias},
        pull::{PullRequest, PullState},
        records::{SubjectState, Unplannable},
        rules::CheckoutStrategy,
        terraform::{AtlantisYaml, HookResult, Root, RootId, Source, Workspace},
    },
    fault::{Failure, Fault, blocking},
    git::{BadLink, Conflict, Mirror, Tips},
    roots::{SIZE_LIMIT, Snapshot, Trees},
};

/// A pull request's commits, just fetched.
pub struct Fetched<'a> {
    app: &'a App,
    pull: &'a PullRequest,
    mirror: Arc<Mirror>,
    tips: Tips,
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
    subject: &SubjectState,
    scope: &PlanScope,
    by: Option<&Login>,
) -> Result<Result<AffectedRoots, Unplannable>, Fault> {
    let trees = match Fetched::new(app, pull)
        .await?
        .trees(subject.kind().checkout_strategy(&app.config), &scope.invoked_by(by))
        .await
    {
        Ok(trees) => trees,
        Err(Stop::Unplannable(why)) => return Ok(Err(why)),
        Err(Stop::Fault(fault)) => return Err(fault),
    };
    let (config, pull, subject, scope) = (app.config.clone(), pull.clone(), subject.clone(), scope.clone());
    blocking(move || {
        Ok(match subject.kind().drift_monitor() {
            None => trees.affected_roots(&config, &pull, &subject, &scope),
            Some(monitor) => trees.monitored_roots(&config, &pull.id.repo, monitor).map(|mut survey| {
                survey.named.retain(|_| scope.roots.has_dir_or_project());
                survey
            }),
        })
    })
    .await
}

/// `root`, with the twin that its state gives it. For a state that only the engine could tell.
pub async fn govern(app: &App, pull: &SubjectId, root: Root) -> Result<Root, Fault> {
    let Some(seen) = app.store.subject(pull).await?.header.last_seen else { return Ok(root) };
    let protected = protected(app, &seen, root.id.workspace.clone()).await?;
    Ok(with_protected_alias(root, &[protected]))
}

/// Reads the default branch as a merge has left it, so that the next pull request does not wait for that.
pub async fn read_ahead(app: &App, merged: &PullRequest) -> Result<(), Fault> {
    protected(app, merged, Workspace::default()).await.map(drop)
}

async fn protected(app: &App, pull: &PullRequest, workspace: Workspace) -> Result<Arc<ProtectedRoots>, Fault> {
    let fetched = Fetched::new(app, pull).await?;
    fetched.trust_the_default_branch().await?;
    let snapshot = fetched.background(&fetched.tips.default_branch, None).await?;
    let (config, repo) = (app.config.clone(), pull.id.repo.clone());
    blocking(move || Ok(snapshot.protected_roots(&config, &repo, &[&workspace]))).await
}

impl<'a> Fetched<'a> {
    pub async fn new(app: &'a App, pull: &'a PullRequest) -> Result<Self, Fault> {
        let repo = &pull.id.repo;
        let mirror = app.mirrors.of(repo).await?;
        let tips = mirror.update(&app.forges.of(repo)?.remote(repo).await?, pull).await?;
        Ok(Self { app, pull, mirror, tips })
    }

    /// The base branch as it is now.
    pub fn base(&self) -> Source {
        Source::Commit(self.tips.base.clone())
    }

    /// `invocation` is what the hooks are told.
    pub async fn trees(&self, checkout: CheckoutStrategy, invocation: &Invocation) -> Result<Trees, Stop> {
        let (tip, head) = (Source::Commit(self.tips.base.clone()), Source::Commit(self.pull.head.clone()));
        let merged = Source::Merge { head: self.pull.head.clone(), base: self.tips.base.clone() };
        let (before, after, planned) = match (self.pull.is_merged(), checkout) {
            (false, CheckoutStrategy::Merge) => (tip, merged.clone(), merged),
            (false, CheckoutStrategy::Branch) => (self.fork_point().await?, head.clone(), head),
            (true, _) => (self.fork_point().await?, head, tip),
        };
        let default_branch = Source::Commit(self.tips.default_branch.clone());
        self.trust_the_default_branch().await?;
        let (foreground, origin, hooks) = self.foreground(&planned, invocation).await?;
        let mut snapshots = HashMap::from([(planned.clone(), foreground)]);
        for source in [&default_branch, &before, &after] {
            if let Source::Commit(commit) = source
                && !snapshots.contains_key(source)
            {
                // Projects are compared with those of these trees, so they need their generated files too.
                let generating = (origin == FileOrigin::Generated).then_some(invocation);
                snapshots.insert(source.clone(), self.background(commit, generating).await?);
            }
        }
        let [before, after, planned, default_branch] =
            [before, after, planned, default_branch].map(|source| snapshots[&source].clone());
        Ok(Trees {
            mistyped: self.mistyped_projects(&planned).await?,
            before,
            after,
            planned,
            default_branch,
            hooks,
            base_is_default: self.pull.base == self.pull.default_branch,
        })
    }

    /// The tree that an earlier plan was made in.
    pub async fn snapshot_of(&self, source: &Source, invocation: &Invocation) -> Result<Snapshot, Stop> {
        let repo = &self.pull.id.repo;
        self.mirror.fetch_and_resolve(&self.app.forges.of(repo)?.remote(repo).await?, source).await?;
        Ok(self.foreground(source, invocation).await?.0)
    }

    /// A project whose directory was deleted once may stay listed, as it may in Atlantis.
    async fn mistyped_projects(&self, planned: &Snapshot) -> Result<BTreeSet<RootId>, Fault> {
        let dirs = planned.missing_projects().map(|project| project.dir.clone()).collect();
        let never = self
            .app
            .tree_cache
            .dirs_that_never_existed(&self.mirror.repository, [&self.tips.base, &self.pull.head], dirs)
            .await?;
        Ok(planned.missing_projects().filter(|project| never.contains(&project.dir)).cloned().collect())
    }

    async fn trust_the_default_branch(&self) -> Result<(), Fault> {
        self.app.tree_cache.trust(&self.mirror.repository, &self.mirror.tree_of(&self.tips.default_branch).await?).await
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
        let commit = self.mirror.resolve(source).await.map_err(|failure| failure.into_error(conflict))?;
        let tree = self.app.tree_cache.tree(&self.mirror.repository, &commit.tree).await?;
        let committed = self
            .committed_file(&commit.id, &tree)
            .await
            .map_err(|failure| failure.into_error(|bad| wrong(bad.to_string())))?;
        let Hooked { file, made_other_files, hooks } =
            match hooks::due_before(self.app, self.pull, invocation).is_empty() {
                true => Hooked { file: committed.clone(), made_other_files: false, hooks: HookResult::Passed },
                false => hooks::try_out(self.app, self.pull, invocation, source).await?.map_err(Stop::Unplannable)?,
            };
        let expected = self.app.config.for_repo(&self.pull.id.repo).file();
        if let Some(misnamed) = file.is_none().then(|| tree.similar_name_to(&expected)).flatten() {
            return Err(wrong(format!("{misnamed} would be ignored: rename it to {expected}")));
        }
        let origin = if file == committed { FileOrigin::Committed } else { FileOrigin::Generated };
        let mut atlantis_yaml = self.atlantis_yaml(file.as_deref()).map_err(|error| wrong(error.to_string()))?;
        for setup in
            atlantis_yaml.projects.iter_mut().map(|project| &mut project.setup).chain([&mut atlantis_yaml.setup])
        {
            setup.needs_hooks = made_other_files;
        }
        let key = self.key(file.as_deref(), made_other_files);
        let index = self.app.tree_cache.index(&self.mirror.repository, &commit.tree, atlantis_yaml, key).await?;
        Ok((Snapshot { source: source.clone(), index }, origin, hooks))
    }

    /// A tree to compare with. If its configuration is broken, this may be the pull request that mends it.
    async fn background(&self, commit: &Sha, hooks: Option<&Invocation>) -> Result<Snapshot, Fault> {
        let (source, id) = (Source::Commit(commit.clone()), self.mirror.tree_of(commit).await?);
        let tree = self.app.tree_cache.tree(&self.mirror.repository, &id).await?;
        let mut file = match self.committed_file(commit, &tree).await {
            Ok(file) => file,
            Err(Failure::User(_)) => None,
            Err(Failure::Fault(fault)) => return Err(fault),
        };
        if let Some(invocation) = hooks
            && let Ok(hooked) = hooks::try_out(self.app, self.pull, invocation, &source).await?
        {
            file = hooked.file;
        }
        let atlantis_yaml =
            self.atlantis_yaml(file.as_deref()).or_else(|_| self.atlantis_yaml(None)).map_err(Fault::broken)?;
        let index = self
            .app
            .tree_cache
            .index(&self.mirror.repository, &id, atlantis_yaml, self.key(file.as_deref(), false))
            .await?;
        Ok(Snapshot { source, index })
    }

    async fn committed_file(&self, commit: &Sha, tree: &Tree) -> Result<Option<Vec<u8>>, Failure<BadLink>> {
        self.mirror
            .repository
            .file(commit, tree, &self.app.config.for_repo(&self.pull.id.repo).file(), SIZE_LIMIT)
            .await
    }

    /// All that a manifest depends on, beside the server's settings.
    fn key(&self, file: Option<&[u8]>, needs_hooks: bool) -> Digest {
        Digest::of([self.pull.base.as_str().as_bytes(), &[needs_hooks.into()]].into_iter().chain(file))
    }

    fn atlantis_yaml(&self, file: Option<&[u8]>) -> anyhow::Result<AtlantisYaml> {
        let rules = self.app.config.for_repo(&self.pull.id.repo);
        file.map_or(Ok(config::default_atlantis_yaml(rules)), |file| {
            config::parse_atlantis_yaml(rules.file().as_str(), file, Validation::Server(rules, Some(&self.pull.base)))
        })
    }

    /// Where the head left the base. After a merge the base contains the head, so this asks the base as it was before.
    async fn fork_point(&self) -> Result<Source, Fault> {
        let before_merge = match &self.pull.state {
            PullState::Merged { commit: Some(commit) } => self.mirror.repository.commit(&format!("{commit}^")).await?,
            _ => None,
        };
        self.mirror
            .repository
            .merge_base(before_merge.as_ref().unwrap_or(&self.tips.base), &self.pull.head)
            .await
            .map(Source::Commit)
    }
}
