//! Talking to model servers. A key leaves this module only in a request's headers.

mod allowance;
mod caller_model;
mod catalog;
mod chain;
mod credentials;
mod endpoint;
mod http_model;
mod lent_model;
mod model;
mod params;
mod probe;
mod sse;
mod transport;

pub(crate) use caller_model::{CallerModel, is_hosted_service, listed_window_at};
pub(crate) use chain::Chain;
pub use chain::ModelUsage;
pub(crate) use endpoint::USER_AGENT;
pub(crate) use http_model::{HttpModel, Models, NO_MODEL_WINDOW, Window};
pub(crate) use lent_model::{AgentModel, Channels, ModelReply, OpenChannel, Poll, Polled};
pub(crate) use model::Model;
pub(crate) use sse::event_data;
pub(crate) use transport::read_capped;
