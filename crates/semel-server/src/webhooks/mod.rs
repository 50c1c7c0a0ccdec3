//! Outbound webhooks.
//!
//! An *event* is stored once, with the exact bytes that will be sent. Fan-out gives it a *delivery*
//! for each *endpoint* that subscribes to its type, and each delivery a job in that endpoint's lane.
//!
//! Pausing an endpoint pauses its lane, which is all that holding events takes. Deleting one leaves
//! its jobs to end by themselves, without a call, so that it costs the same whatever its backlog.
//!
//! Whatever changes an endpoint's jobs locks the lane first, and then the endpoint or its
//! deliveries, as a worker's turn does.

mod deliver;
mod deliveries;
mod endpoint;
mod endpoints;
mod events;
mod fan_out;
mod history;
mod outbound;
mod prune;
mod secrets;
mod trial;

pub(crate) use deliver::Deliverer;
pub(crate) use endpoint::delete_endpoints;
pub(crate) use fan_out::{Event, FanOut, publish};
use http::Method;
pub(crate) use outbound::Outbound;
pub(crate) use prune::{prune_finished, prune_held};

use crate::api::Routes;

pub(crate) fn endpoint_routes(routes: Routes) -> Routes {
    routes
        .write(Method::POST, "/v1/webhooks", endpoints::create)
        .read("/v1/webhooks", endpoints::list)
        .read("/v1/webhooks/{id}", endpoints::show)
        .write(Method::PATCH, "/v1/webhooks/{id}", endpoints::update)
        .write(Method::DELETE, "/v1/webhooks/{id}", endpoints::delete)
        .write(Method::POST, "/v1/webhooks/{id}/rotate-secret", endpoints::rotate_secret)
        .calling("/v1/webhooks/{id}/test", trial::send)
        .read("/v1/webhooks/{id}/attempts", history::attempts)
        .write(Method::POST, "/v1/webhooks/{id}/replay", history::replay)
}

pub(crate) fn event_routes(routes: Routes) -> Routes {
    routes
        .largest_body(|limits| limits.published_event)
        .write(Method::POST, "/v1/events", events::create)
        .read("/v1/events", events::list)
        .read("/v1/events/{id}", events::show)
        .write(Method::POST, "/v1/events/{id}/deliveries/{delivery}/resend", events::resend)
}
