//! Adds signed records to the audit trail. That happens under the database lock and in the transaction of what they
//! record, so replicas share one chain and a crash leaves no gap.

use jiff::Timestamp;

use super::{Connection, Cursor, Store, Transaction, audit, to_json};
use crate::{
    audit::{ChainEnd, Record},
    domain::{
        base::Login,
        records::{AuditEvent, AuditFilter, AuditRecord},
    },
    fault::Fault,
};

const INSERT: &str = "INSERT INTO audit (id, repo, number, event, login, record) VALUES ($1, $2, $3, $4, $5, $6)";
const LAST_SIGNED: &str = r#"SELECT id FROM audit WHERE record LIKE '%,"signature":"%' ORDER BY id DESC LIMIT 1"#;
const SET_WITNESS: &str = "UPDATE reports SET witness = $2 WHERE id IN (SELECT report FROM history WHERE id = $1)";

impl Store {
    /// Signs the end of a trail that has only unsigned records, so that a later change of them shows. They are read
    /// before the lock is taken, because there can be very many.
    pub async fn begin_signing(&self) -> Result<(), Fault> {
        let mut connection = self.reader.acquire().await?;
        if last_signed(&mut connection).await?.is_some() {
            return Ok(());
        }
        let end = read_to_the_end(&mut connection, ChainEnd::default()).await?;
        drop(connection);
        if end == ChainEnd::default() {
            return Ok(());
        }
        let _guard = self.decision_lock.lock().await;
        let (mut transaction, _) = self.lock_database().await?;
        // Another replica may have been quicker.
        let later = audit::page(&mut transaction, &AuditFilter::default(), Cursor::After(end.number - 1)).await?;
        if later.iter().any(|(_, line)| Record::parse(line).is_some_and(|record| record.is_signed())) {
            return Ok(());
        }
        let mut end = read_to_the_end(&mut transaction, end).await?;
        let record = AuditRecord::for_the_server(Timestamp::now(), AuditEvent::SigningBegan);
        self.insert_record(&mut transaction, &mut end, &record).await?;
        Ok(transaction.commit().await?)
    }

    /// The transaction must hold the database lock.
    pub(super) async fn add_to_audit_trail(
        &self,
        transaction: &mut Transaction,
        records: &[&AuditRecord],
    ) -> Result<(), Fault> {
        if records.is_empty() {
            return Ok(());
        }
        let before_last_signed = last_signed(transaction).await?.map_or(0, |number| number - 1);
        let mut end = read_to_the_end(transaction, ChainEnd { number: before_last_signed, digest: None }).await?;
        for record in records {
            self.insert_record(transaction, &mut end, record).await?;
        }
        Ok(())
    }

    async fn insert_record(
        &self,
        transaction: &mut Transaction,
        end: &mut ChainEnd,
        record: &AuditRecord,
    ) -> Result<(), Fault> {
        let key = self.signing_key.as_ref().ok_or_else(|| Fault::broken("only a server can add to the audit trail"))?;
        let (line, witness) = end.append(record, key)?;
        sqlx::query(INSERT)
            .bind(witness.number)
            .bind(record.repo.as_ref().map(|repo| repo.in_lower_case().to_string()).unwrap_or_default())
            .bind(i64::try_from(record.pull.unwrap_or_default()).map_err(Fault::broken)?)
            .bind(<&str>::from(&record.event))
            .bind(record.by.as_ref().map_or("", Login::as_str))
            .bind(line)
            .execute(&mut *transaction)
            .await?;
        if let AuditEvent::ApplyFinished { run, .. } = record.event {
            sqlx::query(SET_WITNESS).bind(run.0).bind(to_json(&witness)?).execute(transaction).await?;
        }
        Ok(())
    }
}

async fn last_signed(connection: &mut Connection) -> Result<Option<i64>, Fault> {
    Ok(sqlx::query_scalar(LAST_SIGNED).fetch_optional(connection).await?)
}

/// A damaged row must not stop the server from recording, so it is passed over. `audit verify` names it.
async fn read_to_the_end(connection: &mut Connection, mut end: ChainEnd) -> Result<ChainEnd, Fault> {
    loop {
        let rows = audit::page(connection, &AuditFilter::default(), Cursor::After(end.number)).await?;
        for (number, line) in &rows {
            let fields = Record::parse(line).map(|record| record.fields).unwrap_or_default();
            end.pass(&Record { number: *number, fields });
        }
        if rows.len() < audit::AUDIT_PAGE {
            return Ok(end);
        }
    }
}
