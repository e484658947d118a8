//! Records which rules are in force.

use jiff::Timestamp;

use super::{Store, from_json, to_json};
use crate::{
    domain::records::{AuditEvent, AuditRecord},
    fault::Fault,
};

impl Store {
    /// Returns whether this server's rules have replaced others. Replicas with the same rules make one audit record.
    pub async fn record_rules(&self) -> Result<bool, Fault> {
        let digest = self.config.current().rules_digest.clone();
        let _guard = self.decision_lock.lock().await;
        let (mut transaction, _) = self.lock_database().await?;
        let previous: Option<String> =
            sqlx::query_scalar("DELETE FROM rules RETURNING digest").fetch_optional(&mut transaction).await?;
        sqlx::query("INSERT INTO rules (digest) VALUES ($1)").bind(to_json(&digest)?).execute(&mut transaction).await?;
        let replaced = previous.as_deref().map(from_json).transpose()?.filter(|previous| *previous != digest);
        let changed = |previous_rules_digest| {
            let event = AuditEvent::RulesChanged { rules_digest: digest, previous_rules_digest };
            AuditRecord::for_the_server(Timestamp::now(), event)
        };
        let record = replaced.clone().map(changed);
        let witness = self.add_to_audit_trail(&mut transaction, &Vec::from_iter(&record)).await?;
        transaction.commit().await?;
        self.remember_witness(witness);
        Ok(replaced.is_some())
    }
}
