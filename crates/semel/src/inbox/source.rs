//! Senders of webhooks.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, header};
use semel_core::inbox::providers::{self, Provider, ProviderName as Preset};
use semel_core::inbox::{
    Event, InvalidPointer, InvalidSecret, MergeRule, OrderRule, Refusal, State, Verifier, Version,
};
use semel_core::{Timestamp, headers};
use semel_store::inbox::NewEvent;

/// One sender of webhooks. Event ids are unique within it.
#[derive(Clone, Debug)]
pub struct Source {
    pub(super) name: Arc<str>,
    verifier: Verifier,
    order: Option<(OrderRule, MergeRule)>,
}

/// What an authentic request turned out to be.
pub(super) enum Received {
    Event { event: Box<NewEvent>, empty_answer: bool },
    Handshake(String),
}

/// Why a source cannot be made. No message shows a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidSource {
    /// Nothing could be verified.
    #[error("a source needs at least one secret")]
    NoSecret,
    /// A secret does not have the provider's form.
    #[error(transparent)]
    Secret(#[from] InvalidSecret),
    /// A JSON pointer is malformed.
    #[error(transparent)]
    Pointer(#[from] InvalidPointer),
    /// There is nothing to tell entities apart by.
    #[error("an order needs at least one pointer to the entity")]
    NoEntity,
    /// [`Preset::Hmac`] says too little.
    #[error("an HMAC source needs settings; pass an `Hmac` to `Source::custom`")]
    NeedsSettings,
}

impl Source {
    /// A source for a known provider, ordered as that provider's events are. Any of `secrets` may
    /// have signed an event, so that they can be rotated.
    ///
    /// ```
    /// use semel::inbox::{Preset, Source};
    ///
    /// let stripe = Source::preset("stripe", Preset::Stripe, ["whsec_new", "whsec_old"])?;
    /// let shop = Source::preset("shop", Preset::StandardWebhooks, ["whsec_c2VjcmV0"])?
    ///     .order_by(["/data/order_id"], "/timestamp")?;
    /// assert!(Source::preset("open", Preset::GitHub, [""]).is_err());
    /// # Ok::<(), semel::inbox::InvalidSource>(())
    /// ```
    pub fn preset(
        name: &str,
        preset: Preset,
        secrets: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Self, InvalidSource> {
        Self::verified_by(name, providers::preset(preset).ok_or(InvalidSource::NeedsSettings)?, secrets)
    }

    /// A source for any other sender: an [`Hmac`](super::Hmac), or a [`Provider`] of your own.
    pub fn custom(
        name: &str,
        provider: impl Provider + 'static,
        secrets: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Self, InvalidSource> {
        Self::verified_by(name, Arc::new(provider), secrets)
    }

    fn verified_by(
        name: &str,
        provider: Arc<dyn Provider>,
        secrets: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Self, InvalidSource> {
        let secrets = secrets.into_iter().map(|secret| provider.secret(secret.as_ref()));
        let secrets = secrets.collect::<Result<Vec<_>, _>>()?;
        if secrets.is_empty() {
            return Err(InvalidSource::NoSecret);
        }
        let verifier = Verifier { provider, secrets, tolerance: Verifier::DEFAULT_TOLERANCE };
        Ok(Self::new(name, verifier, Some(OrderRule::default())))
    }

    /// How far a signature's timestamp may be from the clock: 5 minutes by default.
    #[must_use]
    pub fn tolerance(mut self, tolerance: Duration) -> Self {
        self.verifier.tolerance = tolerance;
        self
    }

    /// Says, with JSON pointers, what an event is about and when it happened. Events of one entity
    /// are not handled together, and due ones go oldest first.
    pub fn order_by<'p>(
        self,
        entity: impl IntoIterator<Item = &'p str>,
        time: &str,
    ) -> Result<Self, InvalidSource> {
        let entity = entity.into_iter().map(str::parse).collect::<Result<Vec<_>, _>>()?;
        if entity.is_empty() {
            return Err(InvalidSource::NoEntity);
        }
        let order = OrderRule { entity: Some(entity), time: Some(time.parse()?), merge: None };
        Ok(Self::new(&self.name, self.verifier, Some(order)))
    }

    /// Lets any events be handled together, whatever they are about.
    #[must_use]
    pub fn unordered(self) -> Self {
        Self { order: None, ..self }
    }

    /// A source whose events are ordered by `order`, or not at all.
    pub fn new(name: &str, verifier: Verifier, order: Option<OrderRule>) -> Self {
        let order = order.map(|order| {
            let merge = order.merge_rule(&*verifier.provider);
            (order, merge)
        });
        Self { name: name.into(), verifier, order }
    }

    /// Its name.
    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    /// Its scheme and secrets.
    pub fn verifier(&self) -> &Verifier {
        &self.verifier
    }

    /// How its events are combined into a state.
    pub fn merge_rule(&self) -> Option<&MergeRule> {
        self.order.as_ref().map(|(_, merge)| merge)
    }

    pub(super) fn examine(&self, mut headers: HeaderMap, body: Bytes) -> Result<Received, Refusal> {
        // First, so that nothing that the signature depends on can be taken away afterwards.
        headers::remove_hop_by_hop(&mut headers);
        for name in [header::HOST, header::CONTENT_LENGTH, header::EXPECT, header::ACCEPT_ENCODING] {
            headers.remove(name);
        }
        let (event, provider) = (Event::new(&headers, &body), &*self.verifier.provider);
        let valid_for = self.verifier.verify(&event, Timestamp::now())?;
        if let Some(answer) = provider.handshake(&event) {
            return Ok(Received::Handshake(answer));
        }
        let event_id = provider.event_id(&event);
        let position = self.order.as_ref().and_then(|(order, _)| order.position(provider, &event));
        let state = position.as_ref().zip(self.merge_rule()).and_then(|(position, merge)| {
            let (json, version) = (event.json()?, Version::new(position.time, event_id.as_deref(), &body));
            let text =
                if json.as_ptr() == body.as_ptr() { body.clone() } else { Bytes::from(json.to_owned()) };
            Some((State::of_event(version, json, merge), text))
        });
        let source = Arc::clone(&self.name);
        let empty_answer = provider.wants_empty_answer(&event);
        let event = Box::new(NewEvent { source, event_id, valid_for, headers, body, position, state });
        Ok(Received::Event { event, empty_answer })
    }
}
