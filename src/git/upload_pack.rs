//! Asking a forge where its branches are, and for a few new commits, in one round trip of git's protocol each. The `git`
//! program would take two round trips and a new connection. Whatever does not succeed here is left to that program.

use std::{collections::BTreeMap, time::Duration};

use http::header::CONTENT_TYPE;
use secrecy::ExposeSecret;

use crate::domain::{
    base::{Branch, Sha},
    pull::Remote,
};

const DEADLINE: Duration = Duration::from_secs(10);
/// A larger download is left to git, which streams it to disk. One round trip would save little of its time.
const MAX_ANSWER_BYTES: usize = 256 << 10;
/// A packet starts with its length, in four hexadecimal digits that count themselves too.
const LENGTH_DIGITS: usize = 4;
/// The first byte of a packet that has a part of the pack. The others have progress or an error.
const PACK_CHANNEL: u8 = 1;

/// The commit of each of `branches`. Returns `None` unless the forge has all of them and speaks version 2 of the protocol.
pub async fn tips(client: &reqwest::Client, remote: &Remote, branches: &[&Branch]) -> Option<BTreeMap<Branch, Sha>> {
    let prefixes = branches.iter().map(|name| format!("ref-prefix refs/heads/{name}"));
    let answer = request(client, remote, "ls-refs", prefixes.collect()).await?;
    let lines = packets(&answer).filter_map(|packet| str::from_utf8(packet).ok()?.trim_end().split_once(' '));
    let tips = find_tips(lines, branches);
    branches.iter().all(|branch| tips.contains_key(*branch)).then_some(tips)
}

/// A pack with what the `wanted` commits add to the `known` ones, if that is little.
pub async fn small_pack(client: &reqwest::Client, remote: &Remote, wanted: &[&Sha], known: &[Sha]) -> Option<Vec<u8>> {
    let wants = wanted.iter().map(|commit| format!("want {commit}"));
    let haves = known.iter().map(|commit| format!("have {commit}"));
    let arguments = wants.chain(haves).chain(["no-progress", "done"].map(str::to_owned));
    // Git asks for the forge's protocol version before it asks for a pack. Here both requests are sent at once.
    let offer = send(client.get(format!("{}/info/refs?service=git-upload-pack", remote.url)), remote);
    let (offer, answer) = tokio::join!(offer, request(client, remote, "fetch", arguments.collect()));
    let (offer, answer) = offer.zip(answer)?;
    if !packets(&offer).any(|packet| packet.trim_ascii_end() == b"version 2") {
        return None;
    }
    let parts = packets(&answer).skip_while(|packet| *packet != b"packfile\n");
    let pack: Vec<_> = parts.filter_map(|packet| packet.strip_prefix(&[PACK_CHANNEL])).flatten().copied().collect();
    (!pack.is_empty()).then_some(pack)
}

async fn request(client: &reqwest::Client, remote: &Remote, command: &str, arguments: Vec<String>) -> Option<Vec<u8>> {
    let packet = |line: String| format!("{:04x}{line}\n", LENGTH_DIGITS + line.len() + 1);
    let arguments: String = arguments.into_iter().map(packet).collect();
    let request = client.post(format!("{}/git-upload-pack", remote.url));
    let request = request.header(CONTENT_TYPE, "application/x-git-upload-pack-request");
    send(request.body(format!("{}0001{arguments}0000", packet(format!("command={command}")))), remote).await
}

async fn send(request: reqwest::RequestBuilder, remote: &Remote) -> Option<Vec<u8>> {
    let request = request.basic_auth(remote.login.user, Some(remote.login.token.expose_secret()));
    let request = request.header("git-protocol", "version=2").timeout(DEADLINE);
    let mut response = request.send().await.ok()?.error_for_status().ok()?;
    let mut answer = Vec::new();
    while let Some(chunk) = response.chunk().await.ok()? {
        answer.extend(chunk);
        if answer.len() > MAX_ANSWER_BYTES {
            return None;
        }
    }
    Some(answer)
}

/// The content of each packet, up to the first that is malformed. The separators between sections are empty.
fn packets(mut answer: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = usize::from_str_radix(str::from_utf8(answer.get(..LENGTH_DIGITS)?).ok()?, 16).ok()?;
        answer.split_off(..length.max(LENGTH_DIGITS))?.get(LENGTH_DIGITS..)
    })
}

/// Finds the commits of `branches` in `listed`, which has pairs of a commit and a ref.
pub fn find_tips<'a>(listed: impl Iterator<Item = (&'a str, &'a str)>, branches: &[&Branch]) -> BTreeMap<Branch, Sha> {
    let tip = |(commit, name): (&str, &str)| {
        let branch = branches.iter().find(|branch| name.strip_prefix("refs/heads/") == Some(branch.as_str()))?;
        Some(((*branch).clone(), commit.parse().ok()?))
    };
    listed.filter_map(tip).collect()
}
