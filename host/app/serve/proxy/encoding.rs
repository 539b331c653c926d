//! Reading a body that its sender compressed.

use std::borrow::Cow;
use std::io::{self, Read};

use axum::http::HeaderMap;
use axum::http::header::CONTENT_ENCODING;
use bytes::Bytes;
use recap_core::{Error, ErrorKind, Result};

const BROTLI_BUFFER_BYTES: usize = 4096;

/// The size that a compressed body unpacks to, found without taking that much memory.
pub fn unpacked_size(headers: &HeaderMap, body: &[u8], max_bytes: usize) -> Result<Option<usize>> {
    let Some(decoder) = decoder(headers, body)? else { return Ok(None) };
    let size = io::copy(&mut decoder.take(max_bytes as u64 + 1), &mut io::sink()).map_err(invalid)?;
    if size > max_bytes as u64 {
        let limit = indicatif::HumanBytes(max_bytes as u64);
        return Err(Error::new(ErrorKind::TooLarge, format!("the body unpacks to over {limit} (--max-body)")));
    }
    Ok(Some(size as usize))
}

/// Decompresses up to `max_bytes` of a body. An uncompressed body is returned as it is.
pub fn unpack(headers: &HeaderMap, body: &Bytes, max_bytes: usize) -> Result<Bytes> {
    let Some(decoder) = decoder(headers, body)? else { return Ok(body.clone()) };
    let mut unpacked = Vec::new();
    decoder.take(max_bytes as u64).read_to_end(&mut unpacked).map_err(invalid)?;
    Ok(unpacked.into())
}

/// Decompresses as much as it can of a body that has only partly arrived.
pub fn unpack_start<'a>(headers: &HeaderMap, start: &'a [u8], max_bytes: usize) -> Cow<'a, [u8]> {
    let Ok(Some(decoder)) = decoder(headers, start) else { return start.into() };
    let mut unpacked = Vec::new();
    let _ = decoder.take(max_bytes as u64).read_to_end(&mut unpacked);
    unpacked.into()
}

fn decoder<'a>(headers: &HeaderMap, body: &'a [u8]) -> Result<Option<Box<dyn Read + 'a>>> {
    Ok(Some(match headers.get(CONTENT_ENCODING).map(|name| name.as_bytes()) {
        None | Some(b"identity") => return Ok(None),
        Some(b"gzip") => Box::new(flate2::read::MultiGzDecoder::new(body)),
        Some(b"deflate") => Box::new(flate2::read::ZlibDecoder::new(body)),
        Some(b"br") => Box::new(brotli_decompressor::Decompressor::new(body, BROTLI_BUFFER_BYTES)),
        Some(b"zstd") => Box::new(zstd::Decoder::new(body).map_err(invalid)?),
        Some(_) => return Err(Error::input("its encoding is none of gzip, deflate, br and zstd")),
    }))
}

fn invalid(cause: io::Error) -> Error {
    Error::input(format!("its body is not in the encoding that it names: {cause}"))
}
