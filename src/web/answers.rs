//! Remembers what the forge has said about people. An open page is read again every few seconds, and must not use up
//! the bot's rate limit.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use crate::{
    domain::base::{Login, Repo, SubjectId, Team},
    system::sync::lock,
};

const CACHE_TIME: Duration = Duration::from_secs(60);
/// Anyone on the forge can sign in, so the answer that they cannot read a repository is kept for longer.
const NON_READER_CACHE_TIME: Duration = Duration::from_secs(600);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum ForgeQuery {
    CanRead(Repo),
    CanWrite(Repo),
    /// The first field is the forge's host.
    IsMember(String, Team),
    /// The second field is the command's word.
    PassesTheAllowlist(Repo, &'static str),
    IsGone(SubjectId),
}

/// Each answer is kept with the time at which it expires.
#[derive(Default)]
pub struct AnswerCache(Mutex<HashMap<(Login, ForgeQuery), (bool, Instant)>>);

impl AnswerCache {
    /// Awaits `ask` only if the answer is not known.
    pub async fn get<E>(
        &self,
        login: &Login,
        query: ForgeQuery,
        ask: impl Future<Output = Result<bool, E>>,
    ) -> Result<bool, E> {
        let key = (login.clone(), query);
        let known = lock(&self.0).get(&key).copied();
        if let Some((answer, _)) = known.filter(|(_, expires)| Instant::now() < *expires) {
            return Ok(answer);
        }
        let answer = ask.await?;
        let lifetime =
            if matches!(key.1, ForgeQuery::CanRead(_)) && !answer { NON_READER_CACHE_TIME } else { CACHE_TIME };
        let (mut answers, now) = (lock(&self.0), Instant::now());
        answers.retain(|_, (_, expires)| now < *expires);
        answers.insert(key, (answer, now + lifetime));
        Ok(answer)
    }

    /// Call this before a person changes anything, because only reading may be allowed by a remembered answer.
    pub fn forget_rights_of(&self, login: &Login) {
        lock(&self.0).retain(|(own, query), _| own != login || matches!(query, ForgeQuery::CanRead(_)));
    }
}
