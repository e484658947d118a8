//! Fetches a pull request's commits, and indexes the tree to plan and the trees to compare it with.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::hooks::{Hooks, TreeConfig};
use crate::{
    config::{self, LiveConfig, Validation},
    domain::{
        base::{Branch, Digest, Repo, Sha, SubjectId, Tree, TreeId},
        command::Invocation,
        pull::{PullRequest, PullState},
        records::{InventoryKey, Unplannable},
        rules::{CheckoutStrategy, ServerConfig},
        terraform::{AtlantisYaml, HookResult, RootId, Source},
    },
    fault::{Failure, Fault, split},
    forge::Forges,
    git::{BadLink, Conflict, Mirror, Mirrors, Tips},
    roots::{SIZE_LIMIT, Snapshot, Trees, tree_cache::TreeCache},
    store::Store,
};

/// Fetches commits into the mirrors, and finds the roots in them.
pub struct TreeFetcher {
    pub config: LiveConfig,
    pub forges: Arc<Forges>,
    pub mirrors: Arc<Mirrors>,
    pub tree_cache: Arc<TreeCache>,
    pub hooks: Arc<Hooks>,
    pub store: Arc<Store>,
}

/// A pull request whose commits have just been fetched.
pub struct FetchedPull<'a> {
    pub(super) fetcher: &'a TreeFetcher,
    pub(super) pull: &'a PullRequest,
    pub(super) mirror: Arc<Mirror>,
    pub(super) tips: Tips,
}

pub(super) struct TreeToPlan {
    pub snapshot: Snapshot,
    /// Whether the pre-workflow hooks have written or changed `atlantis.yaml`.
    pub has_generated_config: bool,
    pub hooks: HookResult,
}

pub(super) struct TreeToCompare {
    pub snapshot: Snapshot,
    /// False if `atlantis.yaml` is invalid or its hook has failed, so that the tree may have other roots than it seems to.
    pub has_valid_config: bool,
}

impl TreeFetcher {
    pub async fn fetch<'a>(&'a self, pull: &'a PullRequest) -> Result<FetchedPull<'a>, Fault> {
        self.fetch_at(pull, self.tips(pull).await?).await
    }

    pub async fn tips(&self, pull: &PullRequest) -> Result<Tips, Fault> {
        let repo = &pull.id.repo;
        self.mirrors.of(repo).await?.tips_for(&self.forges.of(repo)?.remote(repo).await?, pull).await
    }

    /// Like [`Self::fetch`], with `tips` that the caller has just asked for.
    pub async fn fetch_at<'a>(&'a self, pull: &'a PullRequest, tips: Tips) -> Result<FetchedPull<'a>, Fault> {
        let repo = &pull.id.repo;
        let mirror = self.mirrors.of(repo).await?;
        mirror.update(&self.forges.of(repo)?.remote(repo).await?, pull, &tips).await?;
        Ok(FetchedPull { fetcher: self, pull, mirror, tips })
    }

    /// Fetches only a pull request's head, which is possible before the pull request has been read from the forge.
    pub async fn fetch_head(&self, id: &SubjectId, head: &Sha) -> Result<(), Fault> {
        let mirror = self.mirrors.of(&id.repo).await?;
        mirror.fetch_head(&self.forges.of(&id.repo)?.remote(&id.repo).await?, id, head).await
    }

    /// Returns the name of the default branch, and the commit that `reference` points to.
    pub async fn resolve_ref(&self, repo: &Repo, reference: &Branch) -> Result<(Branch, Sha), Fault> {
        let mirror = self.mirrors.of(repo).await?;
        mirror.look_up(&self.forges.of(repo)?.remote(repo).await?, reference).await
    }
}

impl FetchedPull<'_> {
    pub fn base_tip(&self) -> &Sha {
        &self.tips.base
    }

    /// Returns the tip of the base branch.
    pub fn base(&self) -> Source {
        Source::Commit(self.tips.base.clone())
    }

    /// `invocation` describes the command to the pre-workflow hooks.
    pub async fn trees(
        &self,
        strategy: CheckoutStrategy,
        invocation: &Invocation,
    ) -> Result<Trees, Failure<Unplannable>> {
        let head = Source::Commit(self.pull.head.clone());
        let merged = Source::Merge { head: self.pull.head.clone(), base: self.tips.base.clone() };
        let (before, after, planned) = match (self.pull.is_merged(), strategy) {
            (false, CheckoutStrategy::Merge) => (self.base(), merged.clone(), merged),
            (false, CheckoutStrategy::Branch) => (self.fork_point().await?, head.clone(), head),
            (true, _) => (self.fork_point().await?, head, self.base()),
        };
        let default_branch = Source::Commit(self.tips.default_branch.clone());
        self.trust_default_branch().await?;
        let TreeToPlan { snapshot, has_generated_config, hooks } = self.tree_to_plan(&planned, invocation).await?;
        let mut default_has_valid_config = planned != default_branch || hooks == HookResult::Passed;
        let mut snapshots = HashMap::from([(planned.clone(), snapshot)]);
        // Projects are compared with the projects of these trees, which so need their generated files too.
        let for_hooks = has_generated_config.then_some(invocation);
        for source in [&default_branch, &before, &after] {
            if let Source::Commit(commit) = source
                && !snapshots.contains_key(source)
            {
                let TreeToCompare { snapshot, has_valid_config } = self.tree_to_compare(commit, for_hooks).await?;
                default_has_valid_config &= has_valid_config || *source != default_branch;
                snapshots.insert(source.clone(), snapshot);
            }
        }
        let tip =
            TreeToCompare { snapshot: snapshots[&default_branch].clone(), has_valid_config: default_has_valid_config };
        let position = self.follow_default_branch_to(&tip, for_hooks).await?;
        let is_built_on_the_tip = self.pull.is_merged() || before == self.base();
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
            base_tip: self.tips.base.clone(),
            position: position.filter(|_| is_built_on_the_tip),
            inventory: self.fetcher.store.inventory_with(&self.pull.id.repo, &InventoryKey::BeyondCode).await?,
        })
    }

    /// Indexes the tree that an earlier plan was made in.
    pub async fn snapshot_of(
        &self,
        source: &Source,
        invocation: &Invocation,
    ) -> Result<Snapshot, Failure<Unplannable>> {
        self.tree_id(source).await?;
        Ok(self.tree_to_plan(source, invocation).await?.snapshot)
    }

    /// Whether the two sources have the same files. A source that the forge no longer has counts as different.
    pub async fn have_same_files(&self, earlier: &Source, current: &Source) -> Result<bool, Fault> {
        match self.tree_id(earlier).await {
            Err(Fault::Broken(_)) => Ok(false),
            earlier => Ok(earlier? == self.tree_id(current).await?),
        }
    }

    /// Fetches `source` if the mirror lacks it.
    pub(super) async fn tree_id(&self, source: &Source) -> Result<TreeId, Fault> {
        let repo = &self.pull.id.repo;
        Ok(self.mirror.fetch_and_resolve(&self.fetcher.forges.of(repo)?.remote(repo).await?, source).await?.tree)
    }

    /// Indexes the default branch as it is committed, without running hooks.
    pub(super) async fn default_branch(&self) -> Result<Snapshot, Fault> {
        self.trust_default_branch().await?;
        Ok(self.tree_to_compare(&self.tips.default_branch, None).await?.snapshot)
    }

    /// Returns the projects whose directory has never existed. A project whose directory was deleted may stay listed,
    /// as it may in Atlantis.
    async fn mistyped_projects(&self, planned: &Snapshot) -> Result<BTreeSet<RootId>, Fault> {
        let dirs = planned.missing_projects().map(|project| project.dir.clone()).collect();
        let tips = [&self.tips.base, &self.pull.head];
        let never_existed =
            self.fetcher.tree_cache.dirs_that_never_existed(&self.mirror.repository, tips, dirs).await?;
        Ok(planned.missing_projects().filter(|project| never_existed.contains(&project.dir)).cloned().collect())
    }

    pub(super) async fn trust_default_branch(&self) -> Result<(), Fault> {
        let tree = self.mirror.tree_of(&self.tips.default_branch).await?;
        self.fetcher.tree_cache.trust(&self.mirror.repository, &tree).await
    }

    /// Indexes the tree to plan. Its `atlantis.yaml` may come from the hooks, and must be valid.
    pub(super) async fn tree_to_plan(
        &self,
        source: &Source,
        invocation: &Invocation,
    ) -> Result<TreeToPlan, Failure<Unplannable>> {
        let TreeFetcher { config, tree_cache, hooks, .. } = self.fetcher;
        let config = config.current();
        let conflict = |Conflict(files)| Failure::User(Unplannable::Conflict { base: self.pull.base.clone(), files });
        let invalid = |cause: String| Failure::User(Unplannable::Config { cause });
        let commit = split(self.mirror.resolve(source).await)?.map_err(conflict)?;
        let tree = tree_cache.tree(&self.mirror.repository, &commit.tree).await?;
        let committed =
            split(self.committed_file(&commit.id, &tree).await)?.map_err(|link| invalid(link.to_string()))?;
        let TreeConfig { file, made_other_files, hooks } = if hooks.pre_hooks(self.pull, invocation).is_empty() {
            TreeConfig { file: committed.clone(), made_other_files: false, hooks: HookResult::Passed }
        } else {
            hooks.generate_config(self.pull, invocation, source).await?
        };
        let expected = config.for_repo(&self.pull.id.repo).file();
        if file.is_none()
            && let Some(misnamed) = tree.similar_name_to(&expected)
        {
            return Err(invalid(format!("{misnamed} would be ignored: rename it to {expected}")));
        }
        let mut atlantis_yaml =
            self.parse_atlantis_yaml(&config, file.as_deref()).map_err(|error| invalid(error.to_string()))?;
        atlantis_yaml.setup.needs_hooks = made_other_files;
        for project in &mut atlantis_yaml.projects {
            project.setup.needs_hooks = made_other_files;
        }
        let key = self.cache_key(&config, file.as_deref(), made_other_files);
        let index = tree_cache.index(&self.mirror.repository, &commit.tree, atlantis_yaml, key).await?;
        let snapshot = Snapshot { source: source.clone(), index };
        Ok(TreeToPlan { snapshot, has_generated_config: file != committed, hooks })
    }

    /// Indexes a tree to compare with. An invalid `atlantis.yaml` counts as none, because this pull request may be the
    /// one that fixes it. The hooks run only if `for_hooks` is given.
    pub(super) async fn tree_to_compare(
        &self,
        commit: &Sha,
        for_hooks: Option<&Invocation>,
    ) -> Result<TreeToCompare, Fault> {
        let TreeFetcher { config, tree_cache, hooks, .. } = self.fetcher;
        let config = config.current();
        let source = Source::Commit(commit.clone());
        let tree_id = self.mirror.tree_of(commit).await?;
        let tree = tree_cache.tree(&self.mirror.repository, &tree_id).await?;
        let mut file = split(self.committed_file(commit, &tree).await)?.unwrap_or_default();
        let mut hooks_have_passed = true;
        if let Some(invocation) = for_hooks {
            let generated = split(hooks.generate_config(self.pull, invocation, &source).await)?.ok();
            hooks_have_passed = generated.as_ref().is_some_and(|generated| generated.hooks == HookResult::Passed);
            file = generated.map_or(file, |generated| generated.file);
        }
        let parsed = self.parse_atlantis_yaml(&config, file.as_deref());
        let has_valid_config = hooks_have_passed && parsed.is_ok();
        let parsed = parsed.or_else(|_| self.parse_atlantis_yaml(&config, None));
        let key = self.cache_key(&config, file.as_deref(), false);
        let index = tree_cache.index(&self.mirror.repository, &tree_id, parsed.map_err(Fault::broken)?, key).await?;
        Ok(TreeToCompare { snapshot: Snapshot { source, index }, has_valid_config })
    }

    /// Reads `atlantis.yaml` as it is committed.
    async fn committed_file(&self, commit: &Sha, tree: &Tree) -> Result<Option<Vec<u8>>, Failure<BadLink>> {
        let path = self.fetcher.config.current().for_repo(&self.pull.id.repo).file();
        self.mirror.repository.file(commit, tree, &path, SIZE_LIMIT).await
    }

    /// Digests everything that the parsed `atlantis.yaml` depends on. Parse with the same `config`.
    fn cache_key(&self, config: &ServerConfig, file: Option<&[u8]>, needs_hooks: bool) -> Digest {
        let rules = config.rules_digest.as_str().as_bytes();
        Digest::of([rules, self.pull.base.as_str().as_bytes(), &[needs_hooks.into()]].into_iter().chain(file))
    }

    fn parse_atlantis_yaml(&self, config: &ServerConfig, file: Option<&[u8]>) -> anyhow::Result<AtlantisYaml> {
        let rules = config.for_repo(&self.pull.id.repo);
        file.map_or(Ok(config::default_atlantis_yaml(rules)), |file| {
            config::parse_atlantis_yaml(rules.file().as_str(), file, Validation::Server(rules, Some(&self.pull.base)))
        })
    }

    /// Finds where the head branched off. After a merge the base contains the head, so this uses the base as it was
    /// before the merge.
    async fn fork_point(&self) -> Result<Source, Fault> {
        let repository = &self.mirror.repository;
        let before_merge = match &self.pull.state {
            PullState::Merged { commit: Some(commit) }
                if *commit == self.pull.head && self.pull.merge_base.is_some() =>
            {
                self.pull.merge_base.clone()
            }
            PullState::Merged { commit: Some(commit) } => repository.commit(&format!("{commit}^")).await?,
            _ => None,
        };
        let base = before_merge.as_ref().unwrap_or(&self.tips.base);
        repository.merge_base(base, &self.pull.head).await.map(Source::Commit)
    }
}
