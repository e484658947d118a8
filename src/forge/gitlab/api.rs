//! Requests to GitLab's REST API, its routes and its paging.

use http::{Method, StatusCode};
use secrecy::SecretString;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    domain::{
        base::{Login, Repo, SubjectId},
        pull::Account,
    },
    fault::Fault,
    forge::client::{HttpClient, MAX_PAGES, Response, get_request, json_request, url_encode},
};

pub struct Api {
    pub http: HttpClient,
    pub token: SecretString,
}

#[derive(Clone, Deserialize)]
pub struct User {
    pub id: u64,
    pub username: Login,
}

impl Api {
    pub fn new(client: &reqwest::Client, account: &Account, token: SecretString) -> Self {
        Self { http: HttpClient::new(client, &format!("{}/api/v4", account.base_url())), token }
    }

    pub async fn get(&self, route: &str) -> Result<Response, Fault> {
        self.get_if_changed(route, None).await
    }

    /// The answer has the status 304 if it would be the same as when it had `etag`.
    pub async fn get_if_changed(&self, route: &str, etag: Option<&str>) -> Result<Response, Fault> {
        self.http.send(get_request(route, etag)?, &self.token).await?.authorized()
    }

    pub async fn send(&self, method: Method, route: &str, body: &Value) -> Result<Response, Fault> {
        self.send_allowing_401(method, route, body).await?.authorized()
    }

    /// Like [`Self::send`], for a route at which 401 means that the bot's role is too low.
    pub async fn send_allowing_401(&self, method: Method, route: &str, body: &Value) -> Result<Response, Fault> {
        self.http.send(json_request(method, route, body)?, &self.token).await
    }

    pub async fn list<T: DeserializeOwned>(&self, route: &str) -> Result<Vec<T>, Fault> {
        self.list_from(route, self.get_page(route, 1).await?).await
    }

    /// Like [`Self::list`], but `None` if the bot's role does not let it see the list.
    pub async fn list_if_allowed<T: DeserializeOwned>(&self, route: &str) -> Result<Option<Vec<T>>, Fault> {
        let first = self.get_page(route, 1).await?;
        if first.status == StatusCode::FORBIDDEN { Ok(None) } else { self.list_from(route, first).await.map(Some) }
    }

    async fn get_page(&self, route: &str, page: usize) -> Result<Response, Fault> {
        let separator = if route.contains('?') { '&' } else { '?' };
        self.get(&format!("{route}{separator}per_page=100&page={page}")).await
    }

    /// Only the headers tell where a list ends, because GitLab drops what the bot may not see after it has cut the pages.
    async fn list_from<T: DeserializeOwned>(&self, route: &str, mut page: Response) -> Result<Vec<T>, Fault> {
        let mut all = Vec::new();
        for next_page in 2..=MAX_PAGES {
            all.extend(page.json::<Vec<T>>()?);
            if !page.has_next_page() {
                return Ok(all);
            }
            page = self.get_page(route, next_page).await?;
        }
        Err(Fault::Broken(format!("GitLab lists more than {MAX_PAGES} pages at {route}")))
    }
}

pub fn project_route(repo: &Repo) -> String {
    format!("/projects/{}", url_encode(repo.full_name()))
}

pub fn merge_request_route(id: &SubjectId) -> String {
    format!("{}/merge_requests/{}", project_route(&id.repo), id.number)
}
