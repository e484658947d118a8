//! Signing in to the pages without a real browser.

use std::collections::BTreeMap;

use http::Request;
use url::{Url, form_urlencoded};

use super::{Answer, Forge, World, send};

/// A minimal browser, which keeps cookies and follows no redirects.
#[derive(Default)]
pub struct Browser(pub BTreeMap<String, String>);

impl Browser {
    pub fn send(&mut self, method: &str, url: &str, form: &BTreeMap<String, String>) -> Answer {
        let cookies: Vec<_> = self.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let request = Request::builder().method(method).uri(url).header("cookie", cookies.join("; "));
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let answer = send(request.header("content-type", "application/x-www-form-urlencoded"), form.into());
        let set = answer.headers.get_all("set-cookie").iter().map(|value| value.to_str().unwrap().parse().unwrap());
        self.0.extend(set.map(|cookie: cookie::Cookie| (cookie.name().to_owned(), cookie.value().to_owned())));
        answer
    }

    pub fn get(&mut self, url: &str) -> Answer {
        self.send("GET", url, &BTreeMap::new())
    }

    /// Returns the URL that the bot redirects a signed-out visitor to, and that URL's query.
    pub fn begin_sign_in(&mut self, world: &World<impl Forge>) -> (String, BTreeMap<String, String>) {
        let entrance = location(&self.get(&world.bot().url()));
        let query = Url::parse(&entrance).unwrap().query_pairs().into_owned().collect();
        (entrance, query)
    }
}

#[track_caller]
pub fn location(answer: &Answer) -> String {
    answer.headers.get("location").unwrap_or_else(|| panic!("no redirect: {answer}")).to_str().unwrap().to_owned()
}
