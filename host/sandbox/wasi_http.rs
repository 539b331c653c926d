//! The `wasi:http` import. It opens no connection: each request goes to the caller, which has the grant.

use futures_util::{StreamExt, TryStreamExt};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi_http::p2::bindings::http::types::{HostOutgoingRequest, Method, OutgoingRequest};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpCtxView, WasiHttpHooks, WasiHttpView};

use super::capabilities::{CapabilityError, HttpRequest};
use super::channel::HostChannel;
use super::guest::{Guest, MAX_HTTP_PART_BYTES};

/// The version that wasmtime defines. Guests that import an older one are linked to it.
const TYPES: &str = "wasi:http/types@0.2.12";

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http, hooks: &mut self.channel, table: &mut self.handles }
    }
}

type Pending<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

impl WasiHttpHooks for HostChannel {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(Response<WasiBody>, Pending<()>)> {
        let (channel, (head, body)) = (self.clone(), request.into_parts());
        let body =
            body.into_data_stream().map_err(|_| CapabilityError::Other("the request's body was not finished".into()));
        let request =
            HttpRequest { method: head.method, url: head.uri.to_string(), headers: head.headers, body: body.boxed() };
        Box::new(async move {
            let answer = channel.send(request).await.map_err(|error| match error {
                CapabilityError::Denied(_) => Error::HttpRequestDenied,
                CapabilityError::LimitReached(text)
                | CapabilityError::TooLarge(text)
                | CapabilityError::Other(text) => Error::InternalError(Some(text)),
            })?;
            let mut response = Response::new(Full::new(answer.body).map_err(Error::from).boxed_unsync());
            (*response.status_mut(), *response.headers_mut()) = (answer.status, answer.headers);
            Ok((response, Box::new(async { Ok(()) }) as Pending<()>))
        })
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        MAX_HTTP_PART_BYTES
    }
}

pub fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    type Store<'a> = StoreContextMut<'a, Guest>;
    type Setting<T> = (Resource<OutgoingRequest>, T);

    wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)?;
    // These two methods are replaced, because wasmtime's versions accept text of any length.
    let mut types = linker.allow_shadowing(true).instance(TYPES)?;
    types.func_wrap(
        "[method]outgoing-request.set-method",
        |mut store: Store, (request, method): Setting<Method>| {
            let fits = !matches!(&method, Method::Other(name) if name.len() > MAX_HTTP_PART_BYTES);
            Ok((if fits { store.data_mut().http().set_method(request, method)? } else { Err(()) },))
        },
    )?;
    types.func_wrap(
        "[method]outgoing-request.set-authority",
        |mut store: Store, (request, authority): Setting<Option<String>>| {
            let fits = authority.as_ref().is_none_or(|text| text.len() <= MAX_HTTP_PART_BYTES);
            Ok((if fits { store.data_mut().http().set_authority(request, authority)? } else { Err(()) },))
        },
    )
}
