//! Who has which role in a project, and who is in which group.

use http::StatusCode;
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use serde::Deserialize;

use super::api::{Api, User, project_route};
use crate::{
    domain::{
        base::{Login, Repo, Team},
        pull::Access,
    },
    fault::Fault,
    forge::client::url_encode,
};

pub const DEVELOPER: u8 = 30;
pub const MAINTAINER: u8 = 40;

#[derive(Deserialize)]
struct Member {
    access_level: u8,
    /// The state of the user's account.
    state: String,
    /// This is `awaiting` until an owner has admitted the member. Only Enterprise Edition has it.
    membership_state: Option<String>,
    expires_at: Option<Date>,
}

#[derive(Deserialize)]
struct Sharing {
    #[serde(default)]
    shared_with_groups: Vec<InvitedGroup>,
}

#[derive(Deserialize)]
struct InvitedGroup {
    group_full_path: String,
}

impl Member {
    /// GitLab lists an expired member until a job has removed them.
    fn is_active(&self) -> bool {
        let today = TimeZone::UTC.to_datetime(Timestamp::now()).date();
        self.state == "active"
            && self.membership_state.as_ref().is_none_or(|state| state == "active")
            && self.expires_at.is_none_or(|expiry| expiry > today)
    }
}

async fn find_user(api: &Api, login: &Login) -> Result<Option<User>, Fault> {
    let found: Vec<User> = api.get(&format!("/users?username={}", url_encode(login.as_str()))).await?.json()?;
    Ok(found.into_iter().find(|user| user.username == *login))
}

/// The user's highest role, from the project, the groups above it and the groups that it has invited. 0 stands for none.
pub async fn role(api: &Api, repo: &Repo, user: &User) -> Result<u8, Fault> {
    let member = api.get(&format!("{}/members/all/{}", project_route(repo), user.id)).await?.json_if_found()?;
    Ok(member.filter(Member::is_active).map_or(0, |member| member.access_level))
}

pub async fn access(api: &Api, repo: &Repo, login: &Login) -> Result<Access, Fault> {
    Ok(match find_user(api, login).await? {
        Some(user) if role(api, repo, &user).await? >= DEVELOPER => Access::Write,
        _ => Access::NoWrite,
    })
}

pub async fn is_member(api: &Api, group: &Team, login: &Login) -> Result<bool, Fault> {
    match find_user(api, login).await? {
        Some(user) => is_direct_member(api, group, &user).await,
        None => Ok(false),
    }
}

/// Everyone in a group inherits the membership of its subgroups, so only a direct member counts.
async fn is_direct_member(api: &Api, group: &Team, user: &User) -> Result<bool, Fault> {
    let response = api.get(&format!("/groups/{}/members/{}", url_encode(group.path()), user.id)).await?;
    Ok(response.status != StatusCode::FORBIDDEN
        && response.json_if_found::<Member>()?.is_some_and(|member| member.is_active()))
}

/// GitLab tells only an administrator all groups of a person. So this looks at the groups above the project, and at
/// those that it has invited.
pub async fn groups_of(api: &Api, repo: &Repo, login: &Login) -> Result<Vec<Team>, Fault> {
    let Some(user) = find_user(api, login).await? else { return Ok(Vec::new()) };
    let Sharing { shared_with_groups } = api.get(&project_route(repo)).await?.json()?;
    let path = repo.full_name();
    let mut groups: Vec<_> = path.match_indices('/').map(|(end, _)| Team::at_path(&path[..end])).collect();
    groups.extend(shared_with_groups.iter().map(|group| Team::at_path(&group.group_full_path)));
    let mut own = Vec::new();
    for group in groups {
        if is_direct_member(api, &group, &user).await? {
            own.push(group);
        }
    }
    Ok(own)
}
