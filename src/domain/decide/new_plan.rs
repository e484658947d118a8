//! From what the engine has produced to the record of a plan, which approvals and applies are bound to.

use std::path::PathBuf;

use jiff::Timestamp;

use crate::domain::{
    base::Digest,
    records::Claim,
    terraform::{
        Action, Change, ChangesDigest, Driver, EngineVersion, ExternalCode, MergedChange, NewPlan, Outline, Plan,
        PlanArgs, PlanFile, PlanHints, PlanSummary, Root, StateKey, StateLocation, changes_digest,
    },
};

/// What a worker has found by running a root's plan stage.
pub struct PlanOutput {
    pub started_at: Timestamp,
    pub workdir: PathBuf,
    pub engine: EngineVersion,
    pub external_code: ExternalCode,
    pub state: StateLocation,
    pub summary: PlanSummary,
    /// `None` if the engine gave no JSON.
    pub changes: Option<Vec<Change>>,
    /// True if the JSON has parts that plangate does not know.
    pub has_unknown_parts: bool,
    pub file: PlanFile,
    pub outline: Outline,
    pub hints: PlanHints,
    pub base_state: Option<StateKey>,
    pub owed: Vec<MergedChange>,
}

/// The name of the root's workflow, if the pull request defines it although the state is a protected root's.
pub fn forbidden_workflow(root: &Root) -> Option<&str> {
    root.protected_alias.as_ref().and(root.setup.own_workflow.as_deref())
}

pub fn new_plan(claim: &Claim, root: Root, args: &PlanArgs, output: PlanOutput) -> NewPlan {
    let id = claim.attempt.plan_id();
    let head = claim.run.request.head.clone();
    let changes_digest = match &output.changes {
        None => ChangesDigest::NoJson,
        // Nobody can tell whether another plan does the same, so this plan equals only itself.
        Some(_) if output.has_unknown_parts => ChangesDigest::Known(Digest::of([id.to_string()])),
        Some(changes) => {
            ChangesDigest::Known(changes_digest(args, &output.engine, &output.external_code, &output.state, changes))
        }
    };
    // An apply stage that makes its own plan is not bound by this file, and the gate must know that.
    let apply_ignores_file = args.edit().is_none() && root.setup.workflow.ignores_plan_file();
    let is_program_free = output.changes.as_ref().is_some_and(|changes| !may_run_a_program(&root, changes, &output));
    let changes = output.changes.unwrap_or_default();
    let destroyed = changes.iter().filter(|change| change.destroys()).map(|change| change.address.clone());
    let plan = Plan {
        id,
        fingerprint: changes_digest.fingerprint_at(&head),
        changes_digest,
        file: if apply_ignores_file { PlanFile::Absent } else { output.file },
        head,
        source: root.source.clone(),
        inputs: root.inputs.clone(),
        args: args.clone(),
        heads: Vec::new(),
        is_program_free,
        dependencies: Some(output.external_code.digest_with(&output.engine)),
        engine: output.engine,
        state: output.state,
        summary: output.summary,
        destroyed: destroyed.chain(output.hints.former_addresses.clone()).collect(),
        workdir: output.workdir,
        made_at: output.started_at,
    };
    NewPlan {
        root,
        plan,
        outline: output.outline.with_changes_in_digest(&changes),
        changes,
        hints: output.hints,
        base_state: output.base_state,
        owed: output.owed,
    }
}

/// A data source that is read during the apply may be `external`, and Terragrunt has hooks.
fn may_run_a_program(root: &Root, changes: &[Change], output: &PlanOutput) -> bool {
    let is_opaque =
        |change: &Change| change.actions.iter().any(|action| matches!(action, Action::Read | Action::Invoke));
    output.hints.has_provisioners
        || output.has_unknown_parts
        || changes.iter().any(is_opaque)
        || matches!(root.setup.driver, Driver::Terragrunt { .. })
        || root.setup.workflow.apply.iter().any(|step| step.script().is_some())
}
