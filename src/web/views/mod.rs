//! The data behind each HTML template. The templates escape all text, except for the `Markup` that is built here.

mod activity;
mod audit;
mod audit_line;
mod environments;
mod layers;
mod markup;
mod plans;
mod pull;
mod question;
mod root;
mod root_search;
mod run;
mod status;

use askama::{Template, filters::HtmlSafe};
use jiff::Timestamp;

use crate::{
    domain::{
        base::{Repo, SubjectId, SubjectNumber},
        rules::ServerConfig,
    },
    render::{Links, Spelling, count},
};

pub use self::{
    activity::{Activity, ActivityData, QueuePage},
    audit::{AuditPage, AuditQuery},
    audit_line::{AuditLine, ExportFormat},
    environments::EnvironmentsPage,
    markup::{Markup, highlight},
    plans::{PlanList, PlanQuery},
    pull::{PullData, PullPage, answer_to_press},
    question::{QuestionPage, digest_of_effect},
    root::{RootAddress, RootPage},
    root_search::{RootQuery, RootSearch},
    run::{BannerData, LOG_VERSION, LogExcerpt, RunBanner, RunPage},
};

pub const STYLE: &str = include_str!("../static/style.css");
pub const SCRIPT: &str = include_str!("../static/live.js");

/// The data for the header that every page has.
pub struct Layout {
    pub prefix: String,
    /// False on a server without sign-in, where only the pages of one subject open.
    pub has_navigation: bool,
    pub person: Option<String>,
    pub can_sign_out: bool,
    pub form_token: String,
}

#[derive(Template)]
#[template(path = "notice.html", config = "src/web/askama.toml")]
pub struct NoticePage<'a> {
    pub layout: Layout,
    pub title: &'a str,
    pub text: &'a str,
    pub link: Option<Link>,
}

#[derive(Clone, Template)]
#[template(source = r#"<a href="{{ href }}">{{ text }}</a>"#, ext = "html", config = "src/web/askama.toml")]
pub struct Link {
    text: String,
    href: String,
}

impl HtmlSafe for Link {}

impl Link {
    pub fn new(text: impl ToString, href: String) -> Self {
        Self { text: text.to_string(), href }
    }

    fn to_subject(prefix: &str, subject_id: &SubjectId, config: &ServerConfig) -> Self {
        let links = Links { base: prefix.to_owned(), subject_id: subject_id.clone(), token: None };
        Self::new(subject_name(subject_id, config), links.subject_url())
    }

    /// A link that says only `#12`, where the repository is clear.
    fn to_pull(prefix: &str, repo: &Repo, number: u64, config: &ServerConfig) -> Self {
        let id = SubjectId { repo: repo.clone(), number: SubjectNumber::Pull(number) };
        Self { text: Spelling::new(config, repo).pull(number), ..Self::to_subject(prefix, &id, config) }
    }
}

/// Returns `?` and the pairs whose values are not empty, or nothing if there is none.
pub fn query_string(pairs: &[(&str, &str)]) -> String {
    let filled = pairs.iter().filter(|(_, value)| !value.is_empty());
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(filled).finish();
    if query.is_empty() { query } else { format!("?{query}") }
}

/// The words of a search. A text matches if it has all of them, in any order and letter case.
struct SearchWords(Vec<String>);

impl SearchWords {
    fn new(search: &str) -> Self {
        Self(search.split_whitespace().map(str::to_lowercase).collect())
    }

    fn are_all_in(&self, texts: &[&str]) -> bool {
        self.0.is_empty() || {
            let text = texts.join(" ").to_lowercase();
            self.0.iter().all(|word| text.contains(word))
        }
    }
}

fn subject_name(subject_id: &SubjectId, config: &ServerConfig) -> String {
    let repo = config.repo_names.current(&subject_id.repo);
    match subject_id.number {
        SubjectNumber::Pull(number) => format!("{}{}", repo.full_name(), Spelling::new(config, &repo).pull(number)),
        SubjectNumber::ApiRequest(_) => format!("{}, API request", repo.full_name()),
        SubjectNumber::DriftMonitor(_) => format!("{}, drift", repo.full_name()),
    }
}

fn time(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// Says when something began that still goes on. The age is coarse, so that a page does not change with every read.
fn since(at: Timestamp, now: Timestamp) -> String {
    let minutes = usize::try_from(now.duration_since(at).as_mins()).unwrap_or_default();
    let age = match minutes {
        0 => "under a minute".to_owned(),
        1..120 => count(minutes, "minute"),
        120..2880 => count(minutes / 60, "hour"),
        _ => count(minutes / (24 * 60), "day"),
    };
    format!("{} ({age} ago)", at.strftime("%Y-%m-%d %H:%M UTC"))
}
