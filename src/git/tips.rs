//! Asking a forge where its branches are, in one request of git's protocol. The `git` program would take two requests
//! and a new connection.

use std::time::Duration;

use http::header::CONTENT_TYPE;
use secrecy::ExposeSecret;

use crate::domain::{base::Sha, pull::Remote};

const DEADLINE: Duration = Duration::from_secs(10);

/// The commit of each of `refs`. Returns `None` unless the forge has all of them and speaks version 2 of the protocol.
pub async fn fetch<const N: usize>(client: &reqwest::Client, remote: &Remote, refs: &[String; N]) -> Option<[Sha; N]> {
    let packet = |line: String| format!("{:04x}{line}\n", line.len() + 5);
    let prefixes: String = refs.iter().map(|name| packet(format!("ref-prefix {name}"))).collect();
    let request = client.post(format!("{}/git-upload-pack", remote.url)).timeout(DEADLINE);
    let request = request.basic_auth(remote.login.user, Some(remote.login.token.expose_secret()));
    let request =
        request.header("git-protocol", "version=2").header(CONTENT_TYPE, "application/x-git-upload-pack-request");
    let answer =
        request.body(format!("{}0001{prefixes}0000", packet("command=ls-refs".to_owned()))).send().await.ok()?;
    let answer = answer.error_for_status().ok()?.text().await.ok()?;
    find(answer.lines().filter_map(|packet| packet.get(4..)?.split_once(' ')), refs)
}

/// Finds the commit of each of `refs` in `listed`, which has pairs of a commit and a ref.
pub fn find<'a, const N: usize>(
    listed: impl Iterator<Item = (&'a str, &'a str)> + Clone,
    refs: &[String; N],
) -> Option<[Sha; N]> {
    let commits = refs.iter().map(|wanted| listed.clone().find(|(_, name)| name == wanted)?.0.parse().ok());
    commits.collect::<Option<Vec<Sha>>>()?.try_into().ok()
}
