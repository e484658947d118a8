//! The OpenPGP keys that may sign the list of an engine release's checksums, and the check of such a signature.
//!
//! A key's expiry is not checked. HashiCorp signed releases that are still in use with a subkey that has since expired,
//! and comparing with the signature's own date would protect nothing, because the signer chooses that date.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use pgp::{
    composed::{Deserializable, DetachedSignature, SignedPublicKey, SignedPublicSubKey},
    packet::{Signature, SignatureType},
    types::{Fingerprint, KeyDetails},
};

use crate::domain::terraform::Distribution;

/// HashiCorp publishes this key at <https://www.hashicorp.com/.well-known/pgp-key.txt>.
const HASHICORP_KEY: &[u8] = include_bytes!("keys/hashicorp.asc");
/// OpenTofu publishes this key at <https://get.opentofu.org/opentofu.asc>.
const OPENTOFU_KEY: &[u8] = include_bytes!("keys/opentofu.asc");
const END_OF_ARMORED_KEY: &str = "-----END PGP PUBLIC KEY BLOCK-----";
/// MD5, SHA-1 and the other digests that are shorter than SHA-256 are too weak for a signature.
const SHORTEST_DIGEST_BYTES: usize = 32;

pub struct SigningKeys {
    /// The keys from `--tf-download-key-files`, which count for both distributions.
    configured: Vec<SignedPublicKey>,
}

impl SigningKeys {
    pub fn load(files: &[PathBuf]) -> anyhow::Result<Self> {
        let mut configured = Vec::new();
        for file in files {
            configured.extend(read_key_file(file).with_context(|| {
                format!(
                    "cannot use {} from --tf-download-key-files; name a file that `gpg --export --armor KEY` wrote",
                    file.display()
                )
            })?);
        }
        Ok(Self { configured })
    }

    /// Succeeds if `signature_file` holds a signature of `content` by the distribution's maker or a configured key.
    /// The error continues a sentence that starts with the signature file's name.
    pub(super) fn verify(
        &self,
        distribution: Distribution,
        content: &[u8],
        signature_file: &[u8],
    ) -> anyhow::Result<()> {
        let makers = parse_keys(match distribution {
            Distribution::Terraform => HASHICORP_KEY,
            Distribution::OpenTofu => OPENTOFU_KEY,
        })?;
        let trusted: Vec<_> = makers.iter().chain(&self.configured).collect();
        let signatures = DetachedSignature::from_reader_many(signature_file).into_iter().flat_map(|(all, _)| all);
        let mut verdict = Err(anyhow!("is not an OpenPGP signature"));
        for detached in signatures.map_while(Result::ok) {
            verdict = verdict.or_else(|_| verify_signature(&detached.signature, content, &trusted));
        }
        verdict
    }
}

fn verify_signature(signature: &Signature, content: &[u8], trusted: &[&SignedPublicKey]) -> anyhow::Result<()> {
    let digest_bytes = signature.hash_alg().and_then(|digest| digest.digest_size());
    ensure!(digest_bytes >= Some(SHORTEST_DIGEST_BYTES), "uses a digest that is weaker than SHA-256");

    // A configured copy of a built-in key may carry a revocation that the built-in copy lacks.
    let revoked: Vec<_> = trusted.iter().flat_map(|key| revoked_fingerprints(key)).collect();
    for key in trusted {
        let primary = &key.primary_key;
        let subkey = key.public_subkeys.iter().find(|subkey| is_issuer(signature, subkey) && may_sign(subkey, key));
        let (signer, outcome) = match subkey {
            Some(subkey) => (subkey.fingerprint(), signature.verify(subkey, content)),
            None if is_issuer(signature, primary) => (primary.fingerprint(), signature.verify(primary, content)),
            None => continue,
        };
        let is_revoked = revoked.contains(&signer) || revoked.contains(&primary.fingerprint());
        ensure!(!is_revoked, "was made with the key {signer:X}, which is revoked");
        ensure!(outcome.is_ok(), "does not match the checksums, so one of the two files was changed after signing");
        return Ok(());
    }
    bail!("was made with the key {}, which this server does not trust", issuer_name(signature))
}

fn is_issuer(signature: &Signature, key: &impl KeyDetails) -> bool {
    signature.issuer_fingerprint().contains(&&key.fingerprint())
        || signature.issuer_key_id().contains(&&key.legacy_key_id())
}

fn issuer_name(signature: &Signature) -> String {
    let fingerprint = signature.issuer_fingerprint().first().map(hex::encode_upper);
    fingerprint.or_else(|| signature.issuer_key_id().first().map(hex::encode_upper)).unwrap_or("(unnamed)".to_owned())
}

/// Anyone can append a subkey to a published key, so a subkey counts only if the primary key has signed it.
fn may_sign(subkey: &SignedPublicSubKey, key: &SignedPublicKey) -> bool {
    subkey.signatures.iter().any(|binding| binding.key_flags().sign())
        && subkey.verify_bindings(&key.primary_key).is_ok()
}

fn revoked_fingerprints(key: &SignedPublicKey) -> impl Iterator<Item = Fingerprint> {
    let primary = (!key.details.revocation_signatures.is_empty()).then(|| key.fingerprint());
    let subkeys = key.public_subkeys.iter().filter(|subkey| {
        subkey.signatures.iter().any(|signature| signature.typ() == Some(SignatureType::SubkeyRevocation))
    });
    primary.into_iter().chain(subkeys.map(KeyDetails::fingerprint))
}

fn read_key_file(file: &Path) -> anyhow::Result<Vec<SignedPublicKey>> {
    // The library's errors describe packets, and can quote the file, which may be a secret that was named by mistake.
    let keys = parse_keys(&std::fs::read(file)?).unwrap_or_default();
    ensure!(!keys.is_empty(), "the file is not a list of public OpenPGP keys");
    Ok(keys)
}

/// Reads binary or armored keys. The library stops after one armored block, and a file may have several.
fn parse_keys(file: &[u8]) -> pgp::errors::Result<Vec<SignedPublicKey>> {
    let Ok(text) = str::from_utf8(file) else {
        return SignedPublicKey::from_reader_many(file)?.0.collect();
    };
    let mut keys = Vec::new();
    for block in text.split_inclusive(END_OF_ARMORED_KEY).filter(|block| block.ends_with(END_OF_ARMORED_KEY)) {
        for key in SignedPublicKey::from_string_many(block)?.0 {
            keys.push(key?);
        }
    }
    Ok(keys)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_keys_are_intact_and_have_the_fingerprints_that_their_makers_publish() {
        for (file, fingerprint) in [
            (HASHICORP_KEY, "C874011F0AB405110D02105534365D9472D7468F"),
            (OPENTOFU_KEY, "E3E6E43D84CB852EADB0051D0C0AF313E5FD9F80"),
        ] {
            let keys = parse_keys(file).unwrap();
            assert_eq!(keys.iter().map(|key| format!("{:X}", key.fingerprint())).collect::<Vec<_>>(), [fingerprint]);
            keys[0].verify_bindings().unwrap();
        }
    }
}
