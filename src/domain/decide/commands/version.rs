//! `/version`: lists the engine that made each root's plan.

use crate::domain::{command::Selector, decide::SubjectTx, records::Reply};

impl SubjectTx {
    pub(super) fn show_versions(&self, asked: &Selector) -> Reply {
        let selected = self.selected(asked);
        if selected.is_empty() && !asked.is_everything() {
            return self.no_such_root(asked);
        }
        Reply::Versions(
            selected
                .into_iter()
                .filter_map(|entry| Some((entry.root.id.clone(), entry.plan()?.engine.clone())))
                .collect(),
        )
    }
}
