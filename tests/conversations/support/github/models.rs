//! The JSON of GitHub's objects, with the fields that GitHub always sends.

use serde_json::{Value, json};

use super::REPOSITORY;

/// The value of each link that the bot has no use for.
const UNUSED_URL: &str = "https://github.test/unused";

/// Adds a `node_id` and a `url` to `fields`, and a `NAME_url` for each name in `links`.
pub fn with_links(mut fields: Value, links: &str) -> Value {
    fields["node_id"] = "node".into();
    fields["url"] = UNUSED_URL.into();
    for name in links.split_whitespace() {
        fields[format!("{name}_url")] = UNUSED_URL.into();
    }
    fields
}

pub fn user(login: &str) -> Value {
    let fields = json!({ "id": 1, "login": login, "type": "User", "site_admin": false, "gravatar_id": null });
    let links =
        "avatar html followers following gists starred subscriptions organizations repos events received_events";
    with_links(fields, links)
}

pub fn repository() -> Value {
    let mut owner = user("acme");
    owner["type"] = "Organization".into();
    let permissions = json!({ "pull": true, "push": true });
    let fields = json!({
        "id": 1, "name": "infra", "full_name": REPOSITORY, "default_branch": "main",
        "owner": owner, "permissions": permissions,
    });
    with_links(fields, "html")
}
