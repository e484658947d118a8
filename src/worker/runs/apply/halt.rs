//! Turns an error during an apply's preparation into the [`Halt`] that is recorded.

use crate::{
    domain::{
        decide::{Halt, PlanFailure, Retry},
        records::{NotStarted, Unplannable},
    },
    fault::{Failure, Fault},
    worker::runs::restore::RestoreError,
};

impl<E: Into<Halt>> From<Failure<E>> for Halt {
    fn from(failure: Failure<E>) -> Self {
        match failure {
            Failure::User(error) => error.into(),
            Failure::Fault(fault) => fault.into(),
        }
    }
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Outage { cause, .. } => Self::Retry(Retry::AfterOutage(cause)),
            Fault::Broken(text) => NotStarted::Failed { text }.into(),
        }
    }
}

impl From<Unplannable> for Halt {
    fn from(why: Unplannable) -> Self {
        NotStarted::Unplannable(why).into()
    }
}

impl From<PlanFailure> for Halt {
    fn from(failure: PlanFailure) -> Self {
        Self::ReplanFailed(failure)
    }
}

impl From<RestoreError> for Halt {
    fn from(error: RestoreError) -> Self {
        match error {
            RestoreError::Artifact(cause) => NotStarted::Artifact { cause }.into(),
            RestoreError::Setup(text) => NotStarted::Failed { text }.into(),
        }
    }
}
