//! Checks an export of the trail, one line at a time.

use std::{cmp::Ordering, collections::BTreeMap, fmt, ops::RangeInclusive};

use super::{ChainEnd, PublicKey, Record, chain::BadSignature};
use crate::{domain::records::Witness, render};

/// What the person who checks an export knows apart from it.
#[derive(Default)]
pub struct Expectations {
    pub keys: Vec<PublicKey>,
    /// The records before this number are not checked, and may be missing.
    pub from: Option<i64>,
    /// True if a filter has left records out, so that a gap is no fault.
    pub is_filtered: bool,
    pub witnesses: Vec<Witness>,
}

/// What an export without a fault proves.
#[derive(Debug, PartialEq)]
pub struct Proof {
    first: i64,
    last: Witness,
    count: usize,
    /// How many records came before signing began.
    unsigned: i64,
    /// The first and the last record that each key has signed.
    by_key: BTreeMap<String, RangeInclusive<i64>>,
    is_filtered: bool,
    witnesses: usize,
    /// How many lines `from` has left out.
    unchecked: usize,
}

/// The first fault of an export.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Tampering {
    #[error(
        "line {line}, where record {expected} belongs, is not a numbered record. It was changed or added, unless the file is \
         CSV, has a record on several lines, or is from an older plangate: then export it again as JSON lines"
    )]
    Unreadable { line: usize, expected: i64 },
    #[error("record {number}, on line {line}, {why}")]
    Signature { number: i64, line: usize, why: BadSignature },
    #[error(
        "record {number}, on line {line}, has no signature. It was added, or written by a version of plangate that did not \
         sign. If such a version ran at its time, check the rest with --from and the number of the next signed record"
    )]
    Unsigned { number: i64, line: usize },
    #[error(
        "record {number} was removed: line {line} has record {found}. If the export was made with a filter, give \
         --filtered"
    )]
    Removed { number: i64, line: usize, found: i64 },
    #[error("record {number} was moved: it is on line {line}, after record {after}")]
    Moved { number: i64, line: usize, after: i64 },
    #[error("record {number} was added again, on line {line}")]
    Repeated { number: i64, line: usize },
    #[error(
        "record {0} does not follow the record before it: one of the two was replaced by a record of another trail"
    )]
    OtherTrail(i64),
    #[error("one of the unsigned records 1 to {0} was changed after signing began")]
    UnsignedChanged(i64),
    #[error(
        "record 1 has no signature, although signing did not begin at record {0}: the records before it were changed"
    )]
    Stripped(i64),
    #[error(
        "record {0} has another digest than its witness: the trail was rewritten, or restored from a backup, at or before it"
    )]
    OtherDigest(i64),
    #[error(
        "record {0}, which a witness names, is not among the checked records. It was removed, unless the export is older \
         than the witness, or --from or a filter leaves it out"
    )]
    NotWitnessed(i64),
    #[error(
        "record {number} says that the database had lost record {lost}: the end of the trail was removed or changed. If the \
         database was restored then, check the rest with --from {}", .number.saturating_add(1)
)]
    Lost { number: i64, lost: i64 },
    #[error(
        "the export has no signed record to check. If the filters and --from are right, the server has signed nothing \
         yet: it does so from its first start on"
    )]
    NothingSigned,
}

struct Verifier<'a> {
    expected: &'a Expectations,
    end: ChainEnd,
    proof: Option<Proof>,
    unseen_witnesses: Vec<&'a Witness>,
    unchecked: usize,
}

/// Empty lines are skipped.
pub fn verify(lines: impl Iterator<Item = String>, expected: &Expectations) -> Result<Proof, Tampering> {
    let end = ChainEnd { number: expected.from.map_or(0, |from| from - 1), digest: None };
    let mut verifier =
        Verifier { expected, end, proof: None, unseen_witnesses: expected.witnesses.iter().collect(), unchecked: 0 };
    let mut records = (1..).zip(lines).filter(|(_, text)| !text.trim().is_empty());
    while let Some((line, text)) = records.next() {
        let next = verifier.end.number.saturating_add(1);
        let record = Record::parse(&text);
        // An unreadable line may be the very damage that `from` is meant to pass.
        let is_earlier = |from| from > 1 && record.as_ref().is_none_or(|record| record.number < from);
        if verifier.proof.is_none() && expected.from.is_some_and(is_earlier) {
            verifier.unchecked += 1;
            continue;
        }
        match verifier.check(&record.ok_or(Tampering::Unreadable { line, expected: next })?, line) {
            Err(removed @ Tampering::Removed { number, found, .. }) => {
                let later = records.find(|(_, text)| Record::parse(text).is_some_and(|record| record.number == number));
                return Err(later.map_or(removed, |(line, _)| Tampering::Moved { number, line, after: found }));
            }
            checked => checked?,
        }
    }
    match verifier.unseen_witnesses.first() {
        Some(witness) => Err(Tampering::NotWitnessed(witness.number)),
        None => verifier.proof.ok_or(Tampering::NothingSigned),
    }
}

impl Verifier<'_> {
    fn check(&mut self, record: &Record, line: usize) -> Result<(), Tampering> {
        let (Expectations { keys, from, is_filtered, .. }, number) = (self.expected, record.number);

        // Only the next signature can fix an unsigned record, and it does so only in a trail that is whole.
        let may_be_unsigned = self.proof.is_none() && from.is_none() && !is_filtered;
        let signed = match record.check_signature(keys) {
            Ok(signed) => Some(signed),
            Err(BadSignature::Missing) if may_be_unsigned => None,
            Err(BadSignature::Missing) => return Err(Tampering::Unsigned { number, line }),
            Err(why) => return Err(Tampering::Signature { number, line, why }),
        };
        let is_next = self.check_number(number, line)?;
        if let Some((key, digest)) = signed {
            let knows_previous = is_next && (self.end.digest.is_some() || number == 1);
            if knows_previous && !record.follows(&self.end) {
                let is_first = self.proof.is_none() && number > 1;
                return Err(if is_first {
                    Tampering::UnsignedChanged(number - 1)
                } else {
                    Tampering::OtherTrail(number)
                });
            }
            if may_be_unsigned && number > 1 && record.field("event") != "signing_began" {
                return Err(Tampering::Stripped(number));
            }
            if record.field("event") == "records_lost" {
                return Err(Tampering::Lost {
                    number,
                    lost: record.field("witness")["number"].as_i64().unwrap_or_default(),
                });
            }
            self.accept(Witness { number, digest }, key, if may_be_unsigned { number - 1 } else { 0 })?;
        }
        self.end.pass(record);
        Ok(())
    }

    /// Returns whether the record comes right after the last one.
    fn check_number(&self, number: i64, line: usize) -> Result<bool, Tampering> {
        let (last, is_filtered) = (self.end.number, self.expected.is_filtered);
        match number.cmp(&last) {
            Ordering::Greater if is_filtered || number - 1 == last => Ok(number - 1 == last),
            Ordering::Greater => Err(Tampering::Removed { number: last + 1, line, found: number }),
            Ordering::Less if is_filtered => Err(Tampering::Moved { number, line, after: last }),
            Ordering::Less | Ordering::Equal => Err(Tampering::Repeated { number, line }),
        }
    }

    fn accept(&mut self, record: Witness, key: &PublicKey, unsigned: i64) -> Result<(), Tampering> {
        let number = record.number;
        self.unseen_witnesses.retain(|witness| **witness != record);
        if self.unseen_witnesses.iter().any(|witness| witness.number == number) {
            return Err(Tampering::OtherDigest(number));
        }
        let proof = self.proof.get_or_insert_with(|| Proof {
            first: number,
            last: record.clone(),
            count: 0,
            unsigned,
            by_key: BTreeMap::new(),
            is_filtered: self.expected.is_filtered,
            witnesses: self.expected.witnesses.len(),
            unchecked: self.unchecked,
        });
        let signed = proof.by_key.entry(key.id.clone()).or_insert(number..=number);
        (*signed, proof.last, proof.count) = (*signed.start()..=number, record, proof.count + 1);
        Ok(())
    }
}

impl fmt::Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { first, last, count, unsigned, by_key, is_filtered, witnesses, unchecked } = self;
        let end = last.number;
        if *is_filtered {
            writeln!(
                f,
                "Verified: {count} of the records {first} to {end} are here, as they were signed and in order."
            )?;
            writeln!(f, "A filtered export cannot show that nothing was removed from it.")?;
        } else {
            writeln!(f, "Verified: records {first} to {end} are complete, in order, and as they were signed.")?;
        }
        if *unsigned > 0 {
            writeln!(
                f,
                "Records 1 to {unsigned} were written before signing began, so the proof starts at record {first}. They \
                 have not changed since that record was signed."
            )?;
        }
        if *unchecked > 0 {
            writeln!(f, "Not checked: {} before record {first}.", render::count(*unchecked, "line"))?;
        }
        for (id, signed) in by_key {
            writeln!(f, "Key {id} has signed from record {} to record {}.", signed.start(), signed.end())?;
        }
        match witnesses {
            0 => writeln!(f, "The last record is {last}. Only a --witness can show whether later ones were cut off."),
            _ => writeln!(f, "The last record is {last}, and every witness fits."),
        }
    }
}
