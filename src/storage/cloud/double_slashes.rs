//! Keys with two slashes in a row, which other writers leave and `object_store` cannot name.
//!
//! Its paths have a mark between the two. The mark is taken out of requests, and put into replies.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datafusion::common::{Result, internal_datafusion_err};
use http::Method;
use itertools::Itertools;
use md5::{Digest, Md5};
use object_store::client::HttpRequest;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::http::Reply;
use crate::storage::location::EMPTY_PART;

/// The elements that hold a key, or the start of one.
const KEY_TAGS: [&str; 2] = ["Key>", "Prefix>"];

pub(super) fn restore(request: &mut HttpRequest) -> Result<()> {
    let (uri, mark) = (request.uri().to_string(), utf8_percent_encode(EMPTY_PART, NON_ALPHANUMERIC).to_string());
    if uri.contains(&mark) {
        *request.uri_mut() = uri.replace(&mark, "").parse().map_err(|error| internal_datafusion_err!("{error}"))?;
    }
    let keys = request.body().as_bytes().filter(|_| deletes_many(request)).map(|keys| String::from_utf8_lossy(keys));
    if let Some(keys) = keys.filter(|keys| keys.contains(EMPTY_PART)).map(|keys| keys.replace(EMPTY_PART, "")) {
        let digest = BASE64_STANDARD.encode(Md5::digest(&keys)).parse();
        let headers = request.headers_mut();
        headers.insert("content-md5", digest.map_err(|error| internal_datafusion_err!("{error}"))?);
        headers.remove("x-amz-checksum-sha256");
        headers.remove("x-amz-content-sha256");
        *request.body_mut() = keys.into();
    }
    Ok(())
}

pub(super) fn mark(request: &HttpRequest, reply: Reply) -> Reply {
    let is_listing = request.uri().query().is_some_and(|query| query.contains("list-type=2"));
    if !is_listing && !deletes_many(request) {
        return reply;
    }
    let marked = format!("/{EMPTY_PART}/");
    reply.map(|body| {
        let xml = String::from_utf8_lossy(&body);
        let mut pieces = xml.split('<').map(|piece| match KEY_TAGS.iter().any(|tag| piece.starts_with(tag)) {
            // Twice, for three slashes.
            true => piece.replace("//", &marked).replace("//", &marked),
            false => piece.into(),
        });
        pieces.join("<").into()
    })
}

/// Whether it is S3's `DeleteObjects`, whose keys are in its body.
pub(super) fn deletes_many(request: &HttpRequest) -> bool {
    request.method() == Method::POST && request.uri().query() == Some("delete")
}
