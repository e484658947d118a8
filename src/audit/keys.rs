//! The Ed25519 keys that sign the audit trail and receipts.

use std::sync::Arc;

use aws_lc_rs::{
    encoding::AsDer,
    signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey},
};
use sigstore_types::dsse::pae;

use crate::{artifacts::Key, domain::base::Digest, fault::Fault};

const ID_CHARACTERS: usize = 16;

#[derive(Clone)]
pub struct SigningKey {
    pair: Arc<Ed25519KeyPair>,
    pub public: PublicKey,
}

#[derive(Clone)]
pub struct PublicKey {
    /// The start of the SHA-256 digest of the key's DER form.
    pub id: String,
    der: Vec<u8>,
}

impl SigningKey {
    /// The key is derived from the artifact key, which every replica has already and the database never has.
    pub fn derive(artifact_key: &Key) -> Result<Self, Fault> {
        let pair = Ed25519KeyPair::from_seed_unchecked(&artifact_key.audit_seed()).map_err(Fault::broken)?;
        let der = pair.public_key().as_der().map_err(Fault::broken)?;
        Ok(Self { public: PublicKey::from_der(der.as_ref()), pair: pair.into() })
    }

    /// The type is signed with the payload, as DSSE prescribes, so that a record cannot pass for a receipt.
    pub(super) fn sign(&self, payload_type: &str, payload: &[u8]) -> Vec<u8> {
        self.pair.sign(&pae(payload_type, payload)).as_ref().to_vec()
    }
}

impl PublicKey {
    /// Returns every public key in `text`, or `None` if it has none or is not PEM.
    pub fn all_in_pem(text: &str) -> Option<Vec<Self>> {
        let blocks = pem::parse_many(text).ok()?;
        let keys = blocks.iter().filter(|block| block.tag() == "PUBLIC KEY");
        let keys: Vec<_> = keys.map(|block| Self::from_der(block.contents())).collect();
        (!keys.is_empty()).then_some(keys)
    }

    pub fn to_pem(&self) -> String {
        let block = pem::Pem::new("PUBLIC KEY", self.der.clone());
        pem::encode_config(&block, pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF))
    }

    pub(super) fn has_signed(&self, payload_type: &str, payload: &[u8], signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&ED25519, &self.der).verify(&pae(payload_type, payload), signature).is_ok()
    }

    fn from_der(der: &[u8]) -> Self {
        Self { id: Digest::of_file(der).as_str()[..ID_CHARACTERS].to_owned(), der: der.to_vec() }
    }
}
