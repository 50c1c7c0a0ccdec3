//! The rules for received webhooks.

mod order;
mod presets;
mod signatures;
mod state;
mod times;
mod vectors;

use std::sync::Arc;

use http::HeaderMap;
use proptest::test_runner::{Config, RngSeed};
use semel_core::Word;
use semel_core::inbox::Verifier;
use semel_core::inbox::providers::{self, Provider, ProviderName};

fn preset(name: &str) -> Arc<dyn Provider> {
    providers::preset(ProviderName::from_word(name).unwrap()).unwrap()
}

fn verifier(provider: Arc<dyn Provider>, secret: &str) -> Verifier {
    let secrets = vec![provider.secret(secret).unwrap()];
    Verifier { provider, secrets, tolerance: Verifier::DEFAULT_TOLERANCE }
}

fn headers<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> HeaderMap {
    pairs.into_iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
