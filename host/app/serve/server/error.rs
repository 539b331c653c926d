//! Errors as JSON.

use axum::Json;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use recap_core::{Error, ErrorKind, Fallback};
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
pub struct ErrorBody {
    error: ApiError,
}

#[derive(Serialize, JsonSchema)]
pub struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    kind: &'static str,
    message: String,
    fallback: Option<Fallback>,
}

impl ApiError {
    pub fn new(status: StatusCode, kind: &'static str, message: impl Into<String>) -> Self {
        Self { status, kind, message: message.into(), fallback: None }
    }

    pub fn busy(cause: String) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "busy", format!("{cause}. Try again"))
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        // A provider's failure is not a 5xx, or a load balancer would blame the replica and try the next.
        let (status, kind) = match error.kind() {
            ErrorKind::Input => (StatusCode::BAD_REQUEST, "bad-request"),
            ErrorKind::Plugin => (StatusCode::UNPROCESSABLE_ENTITY, "provider-failed"),
            ErrorKind::Model => (StatusCode::BAD_GATEWAY, "model-failed"),
            ErrorKind::Busy => (StatusCode::SERVICE_UNAVAILABLE, "busy"),
            ErrorKind::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "too-large"),
            ErrorKind::NotFound => (StatusCode::NOT_FOUND, "not-found"),
            ErrorKind::Timeout => (StatusCode::GATEWAY_TIMEOUT, "timeout"),
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
        };
        Self { fallback: error.fallback().cloned(), ..Self::new(status, kind, error.to_string()) }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = self.status;
        let mut response = (status, Json(ErrorBody { error: self })).into_response();
        match status {
            StatusCode::UNAUTHORIZED => {
                response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
            }
            StatusCode::SERVICE_UNAVAILABLE => response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(1)),
            _ => None,
        };
        response
    }
}
