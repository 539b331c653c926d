//! Reading a body that its sender compressed.

use std::io::Read;

use axum::http::HeaderMap;
use axum::http::header::CONTENT_ENCODING;
use bytes::Bytes;

use crate::base::{Error, Result};

const BROTLI_BUFFER_BYTES: usize = 4096;

pub fn decode(headers: &HeaderMap, body: &Bytes, max_bytes: usize) -> Result<Bytes> {
    let invalid =
        |cause: std::io::Error| Error::input(format!("its body is not in the encoding that it names: {cause}"));
    let decoder: Box<dyn Read> = match headers.get(CONTENT_ENCODING).map(|name| name.as_bytes()) {
        None | Some(b"identity") => return Ok(body.clone()),
        Some(b"gzip") => Box::new(flate2::read::MultiGzDecoder::new(&**body)),
        Some(b"deflate") => Box::new(flate2::read::ZlibDecoder::new(&**body)),
        Some(b"br") => Box::new(brotli_decompressor::Decompressor::new(&**body, BROTLI_BUFFER_BYTES)),
        Some(b"zstd") => Box::new(zstd::Decoder::new(&**body).map_err(invalid)?),
        Some(_) => return Err(Error::input("its encoding is none of gzip, deflate, br and zstd")),
    };
    let mut decoded = Vec::new();
    decoder.take(max_bytes as u64 + 1).read_to_end(&mut decoded).map_err(invalid)?;
    if decoded.len() > max_bytes {
        let limit = indicatif::HumanBytes(max_bytes as u64);
        return Err(Error::input(format!("its body unpacks to over {limit} (--max-body)")));
    }
    Ok(decoded.into())
}
