//! Adds signed records to the audit trail. That happens under the database lock and in the transaction of what they
//! record, so replicas share one chain and a crash leaves no gap.

use jiff::Timestamp;

use super::{Connection, Cursor, Store, Transaction, audit, repo_key, to_json};
use crate::{
    audit::{ChainEnd, Record},
    domain::{
        base::Login,
        records::{AuditEvent, AuditFilter, AuditRecord, Witness},
    },
    fault::Fault,
};

const INSERT: &str =
    "INSERT INTO audit (id, repo, number, event, login, root, record) VALUES ($1, $2, $3, $4, $5, $6, $7)";
const LAST_SIGNED: &str = r#"SELECT id FROM audit WHERE record LIKE '%,"signature":"%' ORDER BY id DESC LIMIT 1"#;
const SET_WITNESS: &str = "UPDATE reports SET witness = $2 WHERE id IN (SELECT report FROM history WHERE id = $1)";

impl Store {
    /// Adds a record if the end of the trail has been lost. If the trail has only unsigned records, this signs its end,
    /// so that a later change of them shows. They are read before the lock is taken, because there can be very many.
    pub async fn check_audit_trail(&self) -> Result<(), Fault> {
        let mut connection = self.reader.acquire().await?;
        let unsigned_end = match last_signed(&mut connection).await? {
            Some(_) => ChainEnd::default(),
            None => read_to_the_end(&mut connection, ChainEnd::default()).await?,
        };
        drop(connection);

        let _guard = self.decision_lock.lock().await;
        let (mut transaction, _) = self.lock_database().await?;
        let mut records = Vec::from_iter(self.loss_record(&mut transaction).await?);
        // Another replica may have begun signing meanwhile, also before the last record was read.
        let later =
            audit::page(&mut transaction, &AuditFilter::default(), Cursor::After(unsigned_end.number - 1)).await?;
        let is_signed = |(_, line): &(i64, String)| Record::parse(line).is_some_and(|record| record.is_signed());
        let end = if unsigned_end.number > 0 && !later.iter().any(is_signed) {
            records.insert(0, AuditRecord::for_the_server(Timestamp::now(), AuditEvent::SigningBegan));
            read_to_the_end(&mut transaction, unsigned_end).await?
        } else if records.is_empty() {
            return Ok(());
        } else {
            read_from_last_signed(&mut transaction).await?
        };
        let witness = self.insert_records(&mut transaction, end, records.iter().collect()).await?;
        transaction.commit().await?;
        self.remember_witness(witness);
        Ok(())
    }

    /// The transaction must hold the database lock. Once it is committed, pass the result to [`Self::remember_witness`].
    pub(super) async fn add_to_audit_trail(
        &self,
        transaction: &mut Transaction,
        records: &[&AuditRecord],
    ) -> Result<Option<Witness>, Fault> {
        if records.is_empty() {
            return Ok(None);
        }
        let (loss, end) = (self.loss_record(transaction).await?, read_from_last_signed(transaction).await?);
        self.insert_records(transaction, end, loss.iter().chain(records.iter().copied()).collect()).await
    }

    pub(super) fn remember_witness(&self, committed: Option<Witness>) {
        if let Some(witness) = committed {
            self.last_witness.set(witness);
        }
    }

    /// Returns a `RecordsLost` record if the database lacks the last record that this server has written.
    async fn loss_record(&self, transaction: &mut Transaction) -> Result<Option<AuditRecord>, Fault> {
        let Some(witness) = self.last_witness.get() else { return Ok(None) };
        let select = sqlx::query_scalar::<_, String>("SELECT record FROM audit WHERE id = $1").bind(witness.number);
        let stored = select.fetch_optional(transaction).await?.and_then(|line| Record::parse(&line));
        if stored.is_some_and(|record| record.field("digest") == witness.digest.as_str()) {
            return Ok(None);
        }
        tracing::error!(%witness, "the database has lost audit records: unless it was restored, find out who can write to it");
        Ok(Some(AuditRecord::for_the_server(Timestamp::now(), AuditEvent::RecordsLost { witness })))
    }

    /// Returns the last record's witness.
    async fn insert_records(
        &self,
        transaction: &mut Transaction,
        mut end: ChainEnd,
        records: Vec<&AuditRecord>,
    ) -> Result<Option<Witness>, Fault> {
        let mut last = None;
        for record in records {
            last = Some(self.insert_record(transaction, &mut end, record).await?);
        }
        Ok(last)
    }

    async fn insert_record(
        &self,
        transaction: &mut Transaction,
        end: &mut ChainEnd,
        record: &AuditRecord,
    ) -> Result<Witness, Fault> {
        let key = self.signing_key.as_ref().ok_or_else(|| Fault::broken("only a server can add to the audit trail"))?;
        let (line, witness) = end.append(record, key)?;
        sqlx::query(INSERT)
            .bind(witness.number)
            .bind(record.repo.as_ref().map(repo_key).unwrap_or_default())
            .bind(i64::try_from(record.pull.unwrap_or_default()).map_err(Fault::broken)?)
            .bind(<&str>::from(&record.event))
            .bind(record.by.as_ref().map_or("", Login::as_str))
            .bind(to_json(&record.root)?)
            .bind(line)
            .execute(&mut *transaction)
            .await?;
        if let AuditEvent::ApplyFinished { run, .. } = record.event {
            sqlx::query(SET_WITNESS).bind(run.0).bind(to_json(&witness)?).execute(transaction).await?;
        }
        Ok(witness)
    }
}

async fn last_signed(connection: &mut Connection) -> Result<Option<i64>, Fault> {
    Ok(sqlx::query_scalar(LAST_SIGNED).fetch_optional(connection).await?)
}

async fn read_from_last_signed(connection: &mut Connection) -> Result<ChainEnd, Fault> {
    let before = last_signed(connection).await?.map_or(0, |number| number - 1);
    read_to_the_end(connection, ChainEnd { number: before, digest: None }).await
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
