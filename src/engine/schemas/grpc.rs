//! gRPC calls with one request and one response, whose messages stay bytes.

use anyhow::{Context, bail};
use bytes::Bytes;
use h2::{client::SendRequest, server::SendResponse};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, header::CONTENT_TYPE};

const GRPC: &str = "application/grpc";
const STATUS: HeaderName = HeaderName::from_static("grpc-status");
const OK: &str = "0";
const UNIMPLEMENTED: &str = "12";
/// A message comes after one byte that says whether it is compressed, and four with its length.
const PREFIX_BYTES: usize = 5;
/// The engines accept no larger message.
const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// Calls `method` with an empty message. Returns `None` if the server lacks that method.
pub async fn call(client: &SendRequest<Bytes>, method: &str) -> anyhow::Result<Option<Bytes>> {
    let request = Request::post(format!("http://localhost/{method}")).header(CONTENT_TYPE, GRPC);
    let (response, mut sending) =
        client.clone().ready().await?.send_request(request.header("te", "trailers").body(())?, false)?;
    sending.send_data(prefix(&[])?, true)?;
    let (head, mut body) = response.await?.into_parts();
    let mut received = Vec::new();
    while let Some(chunk) = body.data().await.transpose()? {
        body.flow_control().release_capacity(chunk.len())?;
        received.extend(chunk);
        anyhow::ensure!(received.len() <= MAX_MESSAGE_BYTES, "the answer to {method} is too large");
    }
    // An error comes with no body, and has its status among the headers.
    let trailers = body.trailers().await?.unwrap_or(head.headers);
    match trailers.get(STATUS).context("the answer has no status")?.to_str()? {
        OK if received.len() >= PREFIX_BYTES => Ok(Some(Bytes::from(received).slice(PREFIX_BYTES..))),
        UNIMPLEMENTED => Ok(None),
        status => bail!("{method} has ended with status {status} and no message"),
    }
}

/// Sends `message`, or says that there is no such method.
pub fn answer(mut responder: SendResponse<Bytes>, message: Option<&Bytes>) -> anyhow::Result<()> {
    let head = Response::builder().header(CONTENT_TYPE, GRPC);
    let Some(message) = message else {
        return Ok(responder.send_response(head.header(STATUS, UNIMPLEMENTED).body(())?, true).map(drop)?);
    };
    let mut sending = responder.send_response(head.body(())?, false)?;
    sending.send_data(prefix(message)?, false)?;
    sending.send_data(message.clone(), false)?;
    Ok(sending.send_trailers(HeaderMap::from_iter([(STATUS, HeaderValue::from_static(OK))]))?)
}

fn prefix(message: &[u8]) -> anyhow::Result<Bytes> {
    Ok([&[0][..], &u32::try_from(message.len())?.to_be_bytes()].concat().into())
}
