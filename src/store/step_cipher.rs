//! Encrypts the workflow steps that give a variable its value. A stored root includes its workflow, and such a step may
//! hold a secret.

use std::sync::Arc;

use crate::{
    artifacts::Keyring,
    domain::terraform::{Root, Step},
    fault::Fault,
};

const PURPOSE: &str = "workflow step";

/// The commands other than `server` have no keys, and store no root.
#[derive(Default)]
pub(super) struct StepCipher(pub Option<Keyring>);

impl StepCipher {
    pub fn encrypt(&self, root: &mut Root) -> Result<(), Fault> {
        let Some(keys) = &self.0 else { return Ok(()) };
        if root.setup.workflow.steps().any(Step::may_contain_values) {
            for step in Arc::make_mut(&mut root.setup.workflow).steps_mut().filter(|step| step.may_contain_values()) {
                *step = Step::Encrypted(keys.encrypt(PURPOSE, step)?);
            }
        }
        Ok(())
    }

    /// A step whose key is gone stays as it is, so that the rest of its record can still be used.
    pub fn decrypt(&self, root: &mut Root) {
        let Some(keys) = &self.0 else { return };
        if !root.setup.workflow.is_encrypted() {
            return;
        }
        for step in Arc::make_mut(&mut root.setup.workflow).steps_mut() {
            if let Step::Encrypted(text) = step
                && let Some(plain) = keys.decrypt(PURPOSE, text)
            {
                *step = plain;
            }
        }
    }
}
