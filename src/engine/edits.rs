//! The preview of an `import` or a `state rm`, which stands where a plan would.

use super::{Session, StepError, Workdir, planning::Planned, replay::Replay};
use crate::domain::{
    args::PlanArgs,
    edit::StateEdit,
    highlights::Clues,
    outline::Outline,
    plan::{DigestKey, Tally},
    workflow::{EngineStep, Step},
};

impl Session<'_> {
    /// Runs the edit's stage up to the step that writes. What that step is to do is saved as the plan file.
    pub(super) async fn preview(
        &mut self,
        edit: &StateEdit,
        args: &PlanArgs,
        key: &DigestKey,
    ) -> Result<Option<Planned>, StepError> {
        let root = self.root;
        let Some(steps) = root.recipe.workflow.steps_to_preview(edit) else {
            return self.preview_scripts(edit, key).await;
        };
        self.run_setup(steps).await?;
        let edit = self.resolve(edit).await?;
        self.workdir.write(&self.workdir.plan_file(), &serde_json::to_vec(&edit).map_err(std::io::Error::from)?)?;

        let (mut replay, variables) = (Replay::new(root.id.workspace.clone(), &[]), self.all_variables());
        replay.remember(variables.keys().filter_map(|name| name.strip_prefix("TF_VAR_")), &variables);
        replay.save(self.workdir, &[])?;
        let (changes, state) = (edit.changes(), self.state_home(&root.id.workspace)?);
        let text = format!("{}\n{}", describe(&edit), args.words().join(" ")).trim_end().to_owned();
        Ok(Some(Planned {
            tally: Some(Tally::of(&changes)),
            changes: Some(changes),
            refreshed: Vec::new(),
            outline: Outline::of(&text),
            clues: Clues::default(),
            state,
            lock_file: self.lock_file(),
        }))
    }

    /// Any of the scripts may be the one that writes, so none runs. The plan stage finds the state in their place.
    async fn preview_scripts(&mut self, edit: &StateEdit, key: &DigestKey) -> Result<Option<Planned>, StepError> {
        self.variables.insert("COMMENT_ARGS".to_owned(), String::new());
        let planned = self.plan_changes(&PlanArgs::default(), key).await?;
        if self.workdir.plan_file().exists() {
            self.workdir.fence().inside(|| std::fs::remove_file(self.workdir.plan_file()))?;
        }
        Ok(planned.map(|planned| Planned {
            tally: Some(Tally::of(&edit.changes())),
            changes: None,
            outline: Outline::of(&describe(edit)),
            clues: Clues::default(),
            ..planned
        }))
    }

    /// Steps that change no state, and then the choice of the workspace.
    pub(super) async fn run_setup(&mut self, steps: &[Step]) -> Result<(), StepError> {
        for step in steps {
            match step {
                Step::Engine(EngineStep::Init, extra) => self.init(extra).await?,
                Step::Engine(..) => {}
                Step::Custom(step) => _ = self.custom(step).await?,
            }
        }
        self.select_workspace().await
    }

    /// One address can stand for many instances, and the reviewer must see them all.
    async fn resolve(&self, edit: &StateEdit) -> Result<StateEdit, StepError> {
        let StateEdit::Remove(addresses) = edit else { return Ok(edit.clone()) };
        let (mut list, listed) = (self.engine(&["state", "list"]), self.workdir.scratch("instances"));
        list.args(addresses);
        self.step(self.in_workspace(list, &self.root.id.workspace)?, self.workdir.create(&listed)?).await?;
        match std::io::read_to_string(self.workdir.open(&listed)?)?.lines().map(str::to_owned).collect::<Vec<_>>() {
            instances if instances.is_empty() => {
                Err(StepError::Failed("The state has nothing at that address. Check it, and ask again.".to_owned()))
            }
            instances => Ok(StateEdit::Remove(instances)),
        }
    }
}

/// As it was shown.
pub(super) fn saved(workdir: &Workdir) -> std::io::Result<StateEdit> {
    Ok(serde_json::from_slice(&workdir.read(&workdir.plan_file())?)?)
}

fn describe(edit: &StateEdit) -> String {
    match edit {
        StateEdit::Import { address, id } => format!("{address} will be imported from {id}"),
        StateEdit::Remove(addresses) => addresses
            .iter()
            .map(|address| format!("{address} will be removed from the state, and not destroyed"))
            .collect::<Vec<_>>()
            .join("\n"),
    }
}
