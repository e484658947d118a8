//! Previewing a state edit (`import`, `state rm` or `state mv`). The preview is reviewed and applied like a plan.

use super::plan::Planned;
use crate::{
    domain::{
        base::DigestKey,
        terraform::{ChangeCounts, ChangedOutputs, Outline, PlanArgs, PlanHints, StateEdit},
    },
    engine::{
        Session, Workdir,
        calls::{
            context::{Context, Subcommand},
            replay::ExpectedSecrets,
        },
        inputs::{root_values::PlannedVariables, values},
        output::plan_json::StateInPlan,
    },
    fault::{Failure, blocking},
};

impl Session<'_> {
    /// Runs the edit's stage up to the step that writes the state, and saves the edit as the plan file.
    pub(in crate::engine) async fn preview(
        &mut self,
        edit: &StateEdit,
        args: &PlanArgs,
        key: &DigestKey,
    ) -> Result<Option<Planned>, Failure> {
        let root = self.root;
        let Some(steps) = root.setup.workflow.steps_to_preview(edit) else {
            return self.preview_scripts(edit, key).await;
        };
        let context = self.run_setup(&steps).await?;
        let edit = self.resolve(&context, edit).await?;
        self.workdir.write_json(&self.workdir.plan_file(), &edit)?;

        self.collect_secrets(None).await?;
        let redactor = self.redactor().await?;
        let workdir = self.workdir.clone();
        blocking(move || workdir.transcribe_setup(&redactor)).await?;
        let names: Vec<_> = values::in_environment(&self.all_variables()).map(|(name, _)| name.to_owned()).collect();
        self.save_for_the_apply(&context, &names, ExpectedSecrets::default())?;
        self.save_for_the_checks(&context, PlannedVariables::new())?;
        let changes = edit.changes();

        let text = format!("{}\n{}", describe(&edit), args.words().join(" ")).trim_end().to_owned();
        Ok(Some(Planned {
            counts: Some(ChangeCounts::of(&changes)),
            changes: Some(changes),
            has_unknown_parts: false,
            refreshed: Vec::new(),
            outline: Outline::of(&text),
            hints: PlanHints::default(),
            report: self.report_state(&context, StateInPlan::default(), key).await?,
            external_code: self.external_code(&context).await?,
            data_dir: context.data_dir(),
        }))
    }

    /// Previews an edit whose stage has only scripts. Any of the scripts may write the state, so none runs. The plan
    /// stage runs instead, to find out where the state is.
    async fn preview_scripts(&mut self, edit: &StateEdit, key: &DigestKey) -> Result<Option<Planned>, Failure> {
        if let StateEdit::Move { .. } = edit {
            return Err(Failure::User(
                "A move runs in the place of the built-in step `state_rm`, which this root's workflow lacks. Add a \
                 `moved` block to the code instead."
                    .to_owned(),
            ));
        }
        self.variables.insert("COMMENT_ARGS".to_owned(), String::new());
        self.comment_args.clear();
        let planned = self.plan_changes(&PlanArgs::default(), key).await?;
        if self.workdir.plan_file().exists() {
            self.workdir.sandbox().inside(|| std::fs::remove_file(self.workdir.plan_file()))?;
        }
        Ok(planned.map(|mut planned| {
            planned.report.state.changed_outputs = ChangedOutputs::default();
            Planned {
                counts: Some(ChangeCounts::of(&edit.changes())),
                changes: None,
                outline: Outline::of(&describe(edit)),
                hints: PlanHints::default(),
                ..planned
            }
        }))
    }

    /// Expands the addresses of a `state rm` or a `state mv`. One address can stand for many instances, and the reviewer
    /// must see them all.
    async fn resolve(&self, context: &Context, edit: &StateEdit) -> Result<StateEdit, Failure> {
        match edit {
            StateEdit::Import { .. } => Ok(edit.clone()),
            StateEdit::Remove(addresses) => self.instances_at(context, addresses).await.map(StateEdit::Remove),
            StateEdit::Move { from, to, .. } => {
                let instances = self.instances_at(context, std::slice::from_ref(from)).await?;
                // A move that the engine would refuse must not cost a round of approvals.
                let dry_run = ["-dry-run", "-lock=false", from, to].map(str::to_owned);
                context.query(self.workdir, Subcommand::StateMv, &dry_run).await?;
                Ok(StateEdit::Move { from: from.clone(), to: to.clone(), instances })
            }
        }
    }

    async fn instances_at(&self, context: &Context, addresses: &[String]) -> Result<Vec<String>, Failure> {
        let listed = context.query(self.workdir, Subcommand::StateList, addresses).await?;
        match std::io::read_to_string(listed)?.lines().map(str::to_owned).collect::<Vec<_>>() {
            instances if instances.is_empty() => Err(Failure::User(
                "The state has nothing at that address. Check the address, and give the command again.".to_owned(),
            )),
            instances => Ok(instances),
        }
    }
}

/// Loads the edit that the preview has saved and shown.
pub fn saved(workdir: &Workdir) -> std::io::Result<StateEdit> {
    workdir.read_json(&workdir.plan_file())
}

fn describe(edit: &StateEdit) -> String {
    match edit {
        StateEdit::Import { address, id } => format!("{address} will be imported from {id}"),
        StateEdit::Move { from, to, instances } => {
            let moved = |instance: &String| {
                format!("{instance} will be moved to {to}{}", instance.strip_prefix(from.as_str()).unwrap_or_default())
            };
            instances.iter().map(moved).collect::<Vec<_>>().join("\n")
        }
        StateEdit::Remove(addresses) => addresses
            .iter()
            .map(|address| format!("{address} will be removed from the state, and not destroyed"))
            .collect::<Vec<_>>()
            .join("\n"),
    }
}
