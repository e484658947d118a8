//! What the engine says about a root's state: after a plan, or after only an `init`.

use std::{collections::BTreeSet, path::Path};

use super::terragrunt::is_in_unit;
use crate::{
    domain::{
        base::{Digest, DigestKey},
        terraform::{
            EngineReport, EngineStep, Parameters, PlanArgs, ReportedState, StateContent, StateKey, StateLocation, Step,
        },
    },
    engine::{Session, calls::context::Context, output::plan_json::StateInPlan},
    fault::Failure,
    forge::StateAddresses,
};

/// A root's state, as the engine has found it.
#[derive(Clone)]
pub struct LocatedState {
    pub location: StateLocation,
    /// The location in words.
    pub address: String,
    pub content: StateContent,
}

impl Session<'_> {
    pub(super) async fn report_state(
        &self,
        context: &Context,
        in_plan: StateInPlan,
        key: &DigestKey,
    ) -> Result<EngineReport, Failure> {
        let StateInPlan { content, changed_outputs, parameters_written, parameters_read } = in_plan;
        let outputs = self.save_outputs_read().await?;
        let values: BTreeSet<_> = outputs.digests().chain(parameters_read.values().cloned()).collect();
        let values_read = (!values.is_empty()).then(|| key.digest(&Digest::of(values.iter().map(Digest::as_str))));
        let addresses_read: Vec<_> =
            outputs.remote_states.iter().filter_map(|state| state.backend().http_address(&context.variables)).collect();
        let aliases = self.forges.state_aliases(addresses_read).await?.aliases;
        Ok(EngineReport {
            location: self.state_location(context).await?,
            backend: context.backend(self.workdir)?,
            workspace: context.workspace(self.workdir)?,
            reads: outputs
                .remote_states
                .iter()
                .filter_map(|state| state.key(context))
                .map(|key| aliases.key(key))
                .collect(),
            parameters: Parameters { read: parameters_read.into_keys().collect(), written: parameters_written },
            state: ReportedState {
                address: self.state_address(context).await?,
                content,
                changed_outputs,
                values_read,
                ..ReportedState::default()
            },
        })
    }

    /// Finds the root's state, and changes nothing. A workflow without an `init` step has to make a whole plan for that.
    /// Returns `None` if the root's workspace is not in use.
    pub async fn locate_state(&mut self, key: &DigestKey) -> Result<Option<LocatedState>, Failure> {
        let Some(steps) = self.root.setup.workflow.steps_to_set_up_backend() else {
            let report = self.plan(&PlanArgs::default(), key).await?.map(|planned| planned.report);
            return Ok(report.map(|EngineReport { location, state, .. }| LocatedState {
                location,
                address: state.address,
                content: state.content,
            }));
        };
        self.fill_provider_cache(self.locked_providers(&self.default_context())).await;
        let located = async {
            let context = self.run_setup(steps).await?;
            if !self.uses_its_workspace(&context).await? {
                return Ok(None);
            }
            let content =
                if self.has_resources(&context).await? { StateContent::HasResources } else { StateContent::Empty };
            Ok(Some(LocatedState {
                location: self.state_location(&context).await?,
                address: self.state_address(&context).await?,
                content,
            }))
        };
        let located = located.await;
        self.store_new_providers().await;
        self.redact_failure(located).await
    }

    pub(super) async fn state_location(&self, context: &Context) -> Result<StateLocation, Failure> {
        let is_our_init = |step: &Step| matches!(step, Step::Engine(EngineStep::Init | EngineStep::Plan, _));
        let has_run_here = context.data_dir().exists()
            || self.dir().join(".terragrunt-cache").exists()
            || self
                .workdir
                .engine_calls()?
                .iter()
                .any(|call| call.is_a_plan() && is_in_unit(&call.context.dir, &self.dir()));
        if !has_run_here && !self.root.setup.workflow.plan.iter().any(is_our_init) {
            // A script has run the engine in several places or not at all, so the root's identity stands in for its
            // state.
            let own = || StateLocation::Backend(StateKey::of_root(&self.repo, &self.root.id));
            return Ok(self.root.state.clone().unwrap_or_else(own));
        }
        let backend = context.backend(self.workdir)?;
        let workspace = context.workspace(self.workdir)?;
        if backend.local_file(&workspace).is_some_and(|file| Path::new(&file).starts_with(self.workdir.path())) {
            return Ok(StateLocation::Checkout);
        }
        let location = backend.location(&workspace, &context.variables).ok_or_else(|| {
            Failure::User(format!(
                "The {} backend's settings do not say where the state is. Add the missing settings.",
                backend.kind
            ))
        })?;
        let StateAddresses { aliases, hidden } =
            self.forges.state_aliases(backend.http_address(&context.variables)).await?;
        if !hidden.is_empty() {
            return Err(Failure::User(
                "The state's address names its project by a path, and the bot cannot see that project, so it cannot \
                 tell which other roots have the same state. Put the project's id in the address, or give the bot the \
                 role Reporter there."
                    .to_owned(),
            ));
        }
        Ok(aliases.location(location))
    }

    async fn state_address(&self, context: &Context) -> Result<String, Failure> {
        let address = context.backend(self.workdir)?.address(&context.workspace(self.workdir)?, &context.variables);
        Ok(self.redactor().await?.matcher.redact(&address))
    }
}
