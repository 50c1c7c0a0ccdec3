//! The keys that webhooks are signed with.

use aws_lc_rs::{constant_time, hmac, signature};

/// The most Ed25519 signatures that are tried, since each one hashes the whole body again.
const MOST_ASYMMETRIC_SIGNATURES: usize = 16;

/// Why a configured secret cannot be used. No message shows the secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidSecret {
    /// Anyone could sign with an empty key.
    #[error("the secret is empty")]
    Empty,
    /// The provider's secrets are base64, and this is not.
    #[error("the secret is not base64; copy it whole from the provider, with or without \"whsec_\"")]
    NotBase64,
    /// An Ed25519 public key has 32 bytes.
    #[error("a \"whpk_\" public key must hold 32 bytes")]
    BadPublicKey,
    /// The receiver has no business holding it.
    #[error("this is the sender's private key; use its \"whpk_\" public key")]
    PrivateKey,
    /// A public key only verifies.
    #[error("a public key cannot sign what is forwarded; set `forward_secret` to a \"whsec_\" secret")]
    CannotSign,
}

/// A shared secret.
#[derive(Clone, Debug)]
pub struct SigningKey {
    sha256: Box<hmac::Key>,
    sha1: Box<hmac::Key>,
}

impl SigningKey {
    /// A key of these bytes.
    pub fn new(bytes: &[u8]) -> Result<Self, InvalidSecret> {
        let key = |algorithm| Box::new(hmac::Key::new(algorithm, bytes));
        let keys = || Self { sha256: key(hmac::HMAC_SHA256), sha1: key(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY) };
        (!bytes.is_empty()).then(keys).ok_or(InvalidSecret::Empty)
    }

    /// The HMAC-SHA256 of `preamble` followed by `body`.
    pub fn sign(&self, preamble: &[u8], body: &[u8]) -> impl AsRef<[u8]> + use<> {
        let mut context = hmac::Context::with_key(&self.sha256);
        context.update(preamble);
        context.update(body);
        context.sign()
    }

    /// The HMAC-SHA1 of `body`. It is written for old handlers, and never trusted.
    pub(super) fn sign_sha1(&self, body: &[u8]) -> impl AsRef<[u8]> + use<> {
        hmac::sign(&self.sha1, body)
    }
}

/// Something to verify signatures with.
#[derive(Clone, Debug)]
pub enum Secret {
    /// A secret that the sender has too.
    Shared(SigningKey),
    /// The sender's Ed25519 public key.
    Public([u8; 32]),
}

impl Secret {
    /// The key to sign with.
    pub fn into_signing_key(self) -> Result<SigningKey, InvalidSecret> {
        match self {
            Self::Shared(key) => Ok(key),
            Self::Public(_) => Err(InvalidSecret::CannotSign),
        }
    }

    pub(super) fn verifies(&self, signed: &super::providers::Signed, body: &[u8]) -> bool {
        match self {
            Self::Shared(key) => {
                let expected = key.sign(&signed.preamble, body);
                let matches = |given: &Vec<u8>| {
                    constant_time::verify_slices_are_equal(expected.as_ref(), given).is_ok()
                };
                signed.hmacs.iter().any(matches)
            }
            Self::Public(key) => {
                let key = signature::UnparsedPublicKey::new(&signature::ED25519, key);
                let content = [&signed.preamble, body].concat();
                let mut given = signed.ed25519.iter().take(MOST_ASYMMETRIC_SIGNATURES);
                given.any(|given| key.verify(&content, given).is_ok())
            }
        }
    }
}
