//! Detects a webhook that is sent again, however much later and with whichever headers.

use super::{Delivery, Transaction};
use crate::{domain::base::Digest, fault::Fault};

/// Records the webhook permanently. Returns `false` if it was already recorded.
///
/// The signature covers only the body, so the body reveals a replay with other headers. The delivery id reveals a
/// comment that two of the forge's webhooks report with different bodies.
pub(super) async fn record(transaction: &mut Transaction, delivery: &Delivery, body: &Digest) -> Result<bool, Fault> {
    // The body goes first, so that replays under ever new delivery ids add no rows.
    for id in [body.as_str(), &delivery.0] {
        let insert = sqlx::query("INSERT INTO seen_webhooks (id) VALUES ($1) ON CONFLICT (id) DO NOTHING");
        if insert.bind(id).execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
    }
    Ok(true)
}
