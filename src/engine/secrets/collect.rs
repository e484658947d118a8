//! Collecting a run's secrets from every engine call that its steps have made.

use std::{
    io::{self, Read},
    sync::Arc,
};

use zip::ZipArchive;

use super::{PlannedSensitivity, Redactor, Secrets, code, lower_layers::LowerLayers, state::StateSecrets};
use crate::{
    domain::terraform::Driver,
    engine::{
        Session, Workdir,
        calls::{
            context::{Context, Subcommand},
            record::{CallKind, EngineCall},
        },
        output::plan_json::PlanJson,
        steps::terragrunt::parse_outputs,
    },
    fault::{Failure, blocking},
};

/// The limit is needed because a step could leave an archive that unpacks to any size.
const MAX_STATE_BYTES: u64 = 1 << 30;

/// How completely the secrets in a run's output are known, from best to worst.
#[derive(Clone, PartialEq, PartialOrd, Eq, Ord)]
pub enum Coverage {
    Complete,
    /// A lower layer's state could not be read, so all its outputs count as sensitive.
    Overbroad,
    /// A state could not be read, so secrets may be missing. The text gives the cause.
    Incomplete(String),
}

impl From<Failure> for Coverage {
    fn from(error: Failure) -> Self {
        Self::Incomplete(match error {
            Failure::User(text) => text,
            Failure::Fault(fault) => fault.to_string(),
        })
    }
}

impl Session<'_> {
    /// Adds the secrets from the code, plans and dependencies. `of_the_plan_file` holds the secrets in the JSON of
    /// `$PLANFILE`, if that has been read.
    pub(in crate::engine) async fn collect_secrets(
        &mut self,
        of_the_plan_file: Option<StateSecrets>,
    ) -> Result<Coverage, Failure> {
        let calls = self.workdir.engine_calls()?;
        let context = self.context()?;
        self.secrets.extend(from_calls(self.workdir, &calls, &context).await?);
        // Before Terragrunt has made its copy of a unit, the code is only in the unit's source.
        if self.root.setup.driver != Driver::Plangate && context.dir == self.dir() {
            for source in &self.root.setup.modules {
                let context = Context { dir: self.workdir.checkout().join(source.as_str()), ..context.clone() };
                self.secrets.extend(from_calls(self.workdir, &[], &context).await?);
            }
        }
        let last_plan = self.workdir.calls_for_the_plan_file()?.pop();
        let is_read = |call: &EngineCall| {
            of_the_plan_file.is_some() && last_plan.as_ref().is_some_and(|last| last.plan_file() == call.plan_file())
        };
        let mut found = Vec::new();
        for call in calls.iter().filter(|call| call.is_a_plan() && !is_read(call)) {
            found.push((&call.context, from_plan_call(self.workdir, call).await));
        }
        // A script can bypass the shim by calling the engine by its path.
        let may_have_planned = self.root.setup.workflow.has_scripts() && context.data_dir().exists();
        match of_the_plan_file {
            Some(marked) => {
                self.lower_layers.clone_from(&marked.remote_states);
                found.push((&context, Ok(marked)));
            }
            None if found.is_empty() && may_have_planned && !self.root.setup.workflow.has_the_plan_step() => {
                found.push((
                    &context,
                    StateSecrets::from_backend(self.workdir, &context, &PlannedSensitivity::default()).await,
                ));
            }
            None => {}
        }
        if found.is_empty() {
            return Ok(Coverage::Complete);
        }
        let mut coverage = Coverage::Complete;
        for (context, marked) in found {
            coverage = coverage.max(add(&mut self.secrets, self.workdir, context, marked).await);
        }
        for dependency in &self.root.dependency_units {
            match self.outputs_of(dependency).await {
                Ok(outputs) => self.secrets.extend(outputs.secrets()),
                Err(error) => coverage = error.into(),
            }
        }
        Ok(coverage)
    }

    /// Adds the secrets of the state as it was before the refresh. That state still has what a data source read the
    /// last time, such as the password of a lower layer that the root no longer reads.
    pub(in crate::engine) async fn collect_former_secrets(&mut self, context: &Context) -> Coverage {
        let sensitivity = PlannedSensitivity::default();
        let workdir = self.workdir.clone();
        let former = match blocking(move || former_state(&workdir)).await {
            Ok(state) => StateSecrets::of_file(io::Cursor::new(state), &sensitivity).await,
            // The plan file is encrypted, so the state is read from the backend.
            Err(_) => StateSecrets::from_backend(self.workdir, context, &sensitivity).await,
        };
        let former = former.map(|mut former| {
            former.remote_states.retain(|state| !self.lower_layers.contains(state));
            former
        });
        add(&mut self.secrets, self.workdir, context, former).await
    }

    /// Redacts the text of a user's failure. The text is shown even if a state cannot be read now, because that is
    /// usually why the step has failed.
    pub(in crate::engine) async fn redact_failure<T>(&mut self, result: Result<T, Failure>) -> Result<T, Failure> {
        let Err(Failure::User(text)) = result else { return result };
        let redactor = self.updated_redactor().await?;
        let workdir = self.workdir.clone();
        let redact = move || workdir.transcribe_setup(&redactor).and_then(|()| redactor.excerpt(text.as_bytes()));
        Err(Failure::User(blocking(redact).await?))
    }

    /// Collects the secrets of the steps so far, and returns a redactor for them. A restored plan has brought its
    /// secrets along, so nothing is collected for it.
    pub(in crate::engine) async fn updated_redactor(&mut self) -> Result<Arc<Redactor>, Failure> {
        if self.replay.is_none() {
            self.collect_secrets(None).await?;
        }
        Ok(self.redactor().await?)
    }

    /// Returns a redactor for the secrets that are known so far.
    pub(in crate::engine) async fn redactor(&self) -> io::Result<Arc<Redactor>> {
        let secrets = self.secrets.clone();
        let workdir = self.workdir.clone();
        let run = self.run;
        blocking(move || Redactor::new(&secrets, &workdir, run).map(Arc::new)).await
    }
}

/// Adds the secrets of a plan or a state, and the sensitive outputs of the lower layers that it reads.
pub async fn add(
    secrets: &mut Secrets,
    workdir: &Workdir,
    context: &Context,
    marked: Result<StateSecrets, Failure>,
) -> Coverage {
    let marked = match marked {
        Ok(marked) => marked,
        Err(error) => return error.into(),
    };
    let lower = LowerLayers::of(workdir, context, &marked.remote_states).await;
    secrets.extend(marked.secrets);
    secrets.extend(lower.secrets);
    if lower.has_an_unreadable_state { Coverage::Overbroad } else { Coverage::Complete }
}

/// Returns the values that the code marks as sensitive in `own` and in each call's context, and the sensitive outputs
/// that the calls have printed.
pub async fn from_calls(workdir: &Workdir, calls: &[EngineCall], own: &Context) -> io::Result<Secrets> {
    let mut contexts = vec![own.clone()];
    let mut outputs = Vec::new();
    for EngineCall { context, kind } in calls {
        match kind {
            CallKind::Outputs { file } => outputs.push(workdir.open(file)?),
            _ if contexts.iter().any(|known| known.has_the_values_of(context)) => {}
            _ => contexts.push(context.clone()),
        }
    }
    let workdir = workdir.clone();
    blocking(move || {
        let mut secrets = Secrets::default();
        contexts.iter().for_each(|context| secrets.extend(code::from_code(&workdir, context)));
        outputs.into_iter().filter_map(parse_outputs).for_each(|outputs| secrets.extend(outputs.secrets()));
        Ok(secrets)
    })
    .await
}

/// Reads the state that the plan was made for from the plan file, which is a zip archive.
fn former_state(workdir: &Workdir) -> io::Result<Vec<u8>> {
    let mut archive = ZipArchive::new(workdir.open(&workdir.plan_file())?)?;
    let mut state = Vec::new();
    archive.by_name("tfstate-prev")?.take(MAX_STATE_BYTES).read_to_end(&mut state)?;
    Ok(state)
}

/// Returns the secrets of the plan that `call` has saved. The engines save a failed plan too. Without a plan file, the
/// secrets come from the state.
async fn from_plan_call(workdir: &Workdir, call: &EngineCall) -> Result<StateSecrets, Failure> {
    if let Some(file) = call.plan_file().filter(|file| file.exists())
        && let Ok(json) = call.context.query(workdir, Subcommand::ShowJson, &[file.display().to_string()]).await
        && let Ok(marked) = blocking(move || PlanJson::parse(json)?.secrets()).await
    {
        return Ok(marked);
    }
    StateSecrets::from_backend(workdir, &call.context, &PlannedSensitivity::default()).await
}
