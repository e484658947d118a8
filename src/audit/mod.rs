//! What makes the audit trail provable: signing keys, the chain of digests, the check of an export, and receipts.
//! Nothing here does I/O. `docs/reference/audit-records.md` describes the formats, which are public.

mod chain;
mod json;
mod keys;
mod receipt;
mod verify;

pub use self::{
    chain::{ChainEnd, Record},
    keys::{PublicKey, SigningKey},
    receipt::receipt,
    verify::{Expectations, verify},
};

#[cfg(test)]
mod tests;
