//! Requests to Gitea's REST API, and its paging.

use http::{Method, StatusCode};
use secrecy::SecretString;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    domain::pull::Account,
    fault::Fault,
    forge::client::{HttpClient, MAX_PAGES, Response, get_request, json_request, number_header},
};

pub struct Api {
    pub http: HttpClient,
    pub token: SecretString,
}

impl Api {
    pub fn new(client: &reqwest::Client, account: &Account, token: SecretString) -> Self {
        Self { http: HttpClient::new(client, &format!("{}/api/v1", account.base_url())), token }
    }

    pub async fn get(&self, route: &str) -> Result<Response, Fault> {
        self.http.send(get_request(route, None)?, &self.token).await?.authorized()
    }

    pub async fn send(&self, method: Method, route: &str, body: Value) -> Result<Response, Fault> {
        self.http.send(json_request(method, route, &body)?, &self.token).await?.authorized()
    }

    /// Reads pages until Gitea's headers say that there are no more.
    pub async fn list<T: DeserializeOwned>(&self, route: &str) -> Result<Vec<T>, Fault> {
        self.list_from(route, self.get_page(route, 1).await?).await
    }

    /// Like `list`, but the result is empty if Gitea has no such list or does not show it to the bot.
    pub async fn list_if_visible<T: DeserializeOwned>(&self, route: &str) -> Result<Vec<T>, Fault> {
        let first = self.get_page(route, 1).await?;
        match first.status {
            StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => Ok(Vec::new()),
            _ => self.list_from(route, first).await,
        }
    }

    async fn get_page(&self, route: &str, page: usize) -> Result<Response, Fault> {
        self.get(&format!("{route}?limit=50&page={page}")).await
    }

    async fn list_from<T: DeserializeOwned>(&self, route: &str, mut page: Response) -> Result<Vec<T>, Fault> {
        let mut all = Vec::new();
        for next_page in 2..=MAX_PAGES {
            let items: Vec<T> = page.json()?;
            let was_empty = items.is_empty();
            all.extend(items);

            let total = number_header(&page.headers, "x-total-count").unwrap_or(0);
            if was_empty || !(page.has_next_page() || total > all.len() as u64) {
                return Ok(all);
            }
            page = self.get_page(route, next_page).await?;
        }
        Err(Fault::Broken(format!("Gitea lists more than {MAX_PAGES} pages at {route}")))
    }
}
