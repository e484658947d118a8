//! `/version`: lists the engine that made each root's plan.

use super::ReplyOrRefusal;
use crate::domain::{
    command::Selector,
    decide::SubjectTx,
    records::{Reply, RootEntry},
};

impl SubjectTx {
    pub(super) fn show_versions(&self, asked: &Selector) -> ReplyOrRefusal {
        let version = |entry: &RootEntry| Some((entry.root.id.clone(), entry.plan()?.engine.clone()));
        Ok(Reply::Versions(self.require_selected(asked)?.into_iter().filter_map(version).collect()))
    }
}
