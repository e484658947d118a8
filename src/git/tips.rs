//! Asking a forge where its branches are, in one request of git's protocol. The `git` program would take two requests
//! and a new connection.

use std::{collections::BTreeMap, time::Duration};

use http::header::CONTENT_TYPE;
use secrecy::ExposeSecret;

use crate::domain::{
    base::{Branch, Sha},
    pull::Remote,
};

const DEADLINE: Duration = Duration::from_secs(10);

/// The commit of each of `branches`. Returns `None` unless the forge has all of them and speaks version 2 of the protocol.
pub async fn fetch(client: &reqwest::Client, remote: &Remote, branches: &[&Branch]) -> Option<BTreeMap<Branch, Sha>> {
    let packet = |line: String| format!("{:04x}{line}\n", line.len() + 5);
    let prefixes: String = branches.iter().map(|name| packet(format!("ref-prefix refs/heads/{name}"))).collect();
    let request = client.post(format!("{}/git-upload-pack", remote.url)).timeout(DEADLINE);
    let request = request.basic_auth(remote.login.user, Some(remote.login.token.expose_secret()));
    let request =
        request.header("git-protocol", "version=2").header(CONTENT_TYPE, "application/x-git-upload-pack-request");
    let answer =
        request.body(format!("{}0001{prefixes}0000", packet("command=ls-refs".to_owned()))).send().await.ok()?;
    let answer = answer.error_for_status().ok()?.text().await.ok()?;
    let tips = find(answer.lines().filter_map(|packet| packet.get(4..)?.split_once(' ')), branches);
    branches.iter().all(|branch| tips.contains_key(*branch)).then_some(tips)
}

/// Finds the commits of `branches` in `listed`, which has pairs of a commit and a ref.
pub fn find<'a>(listed: impl Iterator<Item = (&'a str, &'a str)>, branches: &[&Branch]) -> BTreeMap<Branch, Sha> {
    let tip = |(commit, name): (&str, &str)| {
        let branch = branches.iter().find(|branch| name.strip_prefix("refs/heads/") == Some(branch.as_str()))?;
        Some(((*branch).clone(), commit.parse().ok()?))
    };
    listed.filter_map(tip).collect()
}
