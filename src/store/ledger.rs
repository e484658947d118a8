//! Runs a pure change on the queue and a docket: lock, load, decide, and store what differs.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use sqlx::AnyConnection;

use super::{
    Delivery, Store, Transaction, Work, differences, effects, from_json, inbox, outbox, queue, servers, to_json,
    visits::wake, workflows::StepCipher,
};
use crate::{
    domain::{
        board::{Board, Effect},
        desk::Desk,
        docket::{Docket, Entry},
        ids::{ReportId, Serial},
        names::{CommentId, PullId},
        queue::{Queue, ServerId},
    },
    fault::Fault,
};

/// What a change is the answer to. It is ticked off in the same transaction.
#[derive(Clone, Copy, Debug)]
pub enum Receipt<'a> {
    None,
    Event(&'a Delivery),
    /// The event is kept for an operator to look at.
    SetAside(&'a Delivery),
    /// The change stands only if this server has not been heard from again.
    Silence(&'a ServerId),
    Comment {
        report: ReportId,
        /// `None` for a call of the API, whose answer takes the comment's place.
        comment: Option<CommentId>,
        revision: i64,
    },
}

impl Store {
    pub async fn with_board<T>(&self, change: impl FnOnce(&mut Board) -> T) -> Result<T, Fault> {
        let _turn = self.deciding.lock().await;
        let (transaction, before, mut board) = self.lock().await?;
        let result = change(&mut board);
        self.commit(transaction, &before, board, false).await?;
        Ok(result)
    }

    pub async fn with_desk<T>(
        &self,
        pull: &PullId,
        receipt: Receipt<'_>,
        change: impl FnOnce(&mut Desk) -> T,
    ) -> Result<T, Fault> {
        let _turn = self.deciding.lock().await;
        let (mut transaction, queue, board) = self.lock().await?;
        match receipt {
            Receipt::None => {}
            Receipt::Silence(server) => servers::confirm_gone(&mut transaction, server).await?,
            Receipt::Event(delivery) => inbox::close(&mut transaction, delivery, "handled").await?,
            Receipt::SetAside(delivery) => inbox::close(&mut transaction, delivery, "set_aside").await?,
            Receipt::Comment { report, comment, revision } => {
                outbox::mark_delivered(&mut transaction, report, comment, revision).await?;
            }
        }
        let docket = load_docket(&mut transaction, &self.cipher, pull).await?;
        let mut desk = Desk { docket: docket.clone(), board };
        let result = change(&mut desk);
        let has_changed = desk.docket != docket;
        if has_changed {
            wake(&mut transaction, &pull.to_string(), desk.board.now).await?;
            save_docket(&mut transaction, &self.cipher, &docket, &desk.docket, desk.board.now).await?;
        }
        self.commit(transaction, &queue, desk.board, has_changed).await?;
        Ok(result)
    }

    /// Makes every later id greater than `floor`. Returns whether the counter was behind.
    pub async fn raise_counter(&self, floor: Serial) -> Result<bool, Fault> {
        let update = sqlx::query("UPDATE counter SET serial = $1 WHERE serial < $1");
        Ok(update.bind(floor.0).execute(&mut *self.write().await?).await?.rows_affected() > 0)
    }

    pub async fn docket(&self, pull: &PullId) -> Result<Docket, Fault> {
        load_docket(&mut *self.reader.acquire().await?, &self.cipher, pull).await
    }

    pub async fn queue(&self) -> Result<Arc<Queue>, Fault> {
        self.queue.current(&mut *self.moment().await?, &self.cipher).await
    }

    /// The docket and the queue at one moment.
    pub async fn snapshot(&self, pull: &PullId) -> Result<(Docket, Arc<Queue>), Fault> {
        let mut moment = self.moment().await?;
        Ok((load_docket(&mut moment, &self.cipher, pull).await?, self.queue.current(&mut moment, &self.cipher).await?))
    }

    /// Whether nothing more will happen to it by itself.
    pub async fn is_at_rest(&self, pull: &PullId) -> Result<bool, Fault> {
        let mut moment = self.moment().await?;
        let select = sqlx::query("SELECT id FROM pulls WHERE id = $1 AND due_at IS NOT NULL");
        let is_due = select.bind(pull.to_string()).fetch_optional(&mut *moment).await?.is_some();
        Ok(!is_due && self.queue.current(&mut moment, &self.cipher).await?.runs_of(pull).next().is_none())
    }

    async fn moment(&self) -> Result<Transaction, Fault> {
        let mut transaction = self.reader.begin().await?;
        if transaction.backend_name() == "PostgreSQL" {
            sqlx::query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ").execute(&mut *transaction).await?;
        }
        Ok(transaction)
    }

    async fn lock(&self) -> Result<(Transaction, Arc<Queue>, Board), Fault> {
        let mut transaction = self.begin().await?;
        let lock = sqlx::query_scalar("UPDATE counter SET serial = serial RETURNING serial");
        let serial = Serial(lock.fetch_one(&mut *transaction).await?);
        let queue = self.queue.current(&mut transaction, &self.cipher).await?;
        let board = Board::open(self.policy.clone(), Timestamp::now(), Queue::clone(&queue), serial);
        Ok((transaction, queue, board))
    }

    async fn commit(
        &self,
        mut transaction: Transaction,
        before: &Queue,
        board: Board,
        docket_has_changed: bool,
    ) -> Result<(), Fault> {
        let now = board.now;
        let closed = board.close();
        sqlx::query("UPDATE counter SET serial = $1").bind(closed.serial.0).execute(&mut *transaction).await?;
        let queue_has_changed = closed.queue != *before;
        let version = if queue_has_changed {
            Some(queue::save(&mut transaction, &self.cipher, before, &closed.queue).await?)
        } else {
            None
        };
        for effect in &closed.effects {
            effects::store(&mut transaction, effect, now).await?;
        }
        let called_for = closed.effects.iter().filter_map(|effect| match effect {
            Effect::Deliver { .. } | Effect::Revisit(_) | Effect::Scan(..) | Effect::Outdate(_) => Some(Work::Visits),
            Effect::Errand(_) => Some(Work::Errands),
            _ => None,
        });
        let changed = [(queue_has_changed, Work::Runs), (docket_has_changed, Work::Visits)];
        let news: BTreeSet<_> =
            called_for.chain(changed.into_iter().filter_map(|(has, work)| has.then_some(work))).collect();
        let news = Vec::from_iter(news);
        // If the commit fails, no database has this version.
        if let Some(version) = version {
            self.queue.keep(version, closed.queue);
        }
        self.commit_and_wake(transaction, &news).await
    }
}

async fn load_docket(connection: &mut AnyConnection, cipher: &StepCipher, pull: &PullId) -> Result<Docket, Fault> {
    let mut docket = Docket::new(pull.clone());
    let select = sqlx::query_scalar::<_, String>("SELECT cover FROM pulls WHERE id = $1 AND cover IS NOT NULL");
    if let Some(cover) = select.bind(pull.to_string()).fetch_optional(&mut *connection).await? {
        docket.cover = from_json(&cover)?;
    }
    let select = sqlx::query_scalar::<_, String>("SELECT record FROM entries WHERE pull = $1");
    for record in select.bind(pull.to_string()).fetch_all(connection).await? {
        let mut entry: Entry = from_json(&record)?;
        cipher.decrypt(&mut entry.root);
        docket.entries.insert(entry.root.id.clone(), entry);
    }
    Ok(docket)
}

async fn save_docket(
    connection: &mut AnyConnection,
    cipher: &StepCipher,
    before: &Docket,
    after: &Docket,
    now: Timestamp,
) -> Result<(), Fault> {
    const UPSERT: &str = "INSERT INTO entries (pull, root, record) VALUES ($1, $2, $3)
        ON CONFLICT (pull, root) DO UPDATE SET record = $3";
    let pull = after.pull.to_string();
    if after.cover != before.cover {
        let update = sqlx::query("UPDATE pulls SET cover = $2, ended_at = $3 WHERE id = $1");
        update
            .bind(&pull)
            .bind(to_json(&after.cover)?)
            .bind(after.has_ended().then_some(now.as_millisecond()))
            .execute(&mut *connection)
            .await?;
    }
    if after.pull.is_a_watch() {
        let upsert = sqlx::query(
            "INSERT INTO watches (pull, thread) VALUES ($1, NULLIF($2, ''))
             ON CONFLICT (pull) DO UPDATE SET thread = excluded.thread",
        );
        upsert.bind(&pull).bind(after.thread().map(String::from).unwrap_or_default()).execute(&mut *connection).await?;
    }
    for (root, entry) in differences(&before.entries, &after.entries) {
        let write = match entry.cloned() {
            Some(mut entry) => {
                cipher.encrypt(&mut entry.root)?;
                sqlx::query(UPSERT).bind(&pull).bind(to_json(root)?).bind(to_json(&entry)?)
            }
            None => sqlx::query("DELETE FROM entries WHERE pull = $1 AND root = $2").bind(&pull).bind(to_json(root)?),
        };
        write.execute(&mut *connection).await?;
    }
    Ok(())
}
