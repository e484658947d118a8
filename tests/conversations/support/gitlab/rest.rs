//! The routes that the bot, the engine and a person who signs in call.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Json,
    body::Bytes,
    extract::State,
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{
    PROJECT, PROJECT_ID, STATE_TOKEN, Site, TOKEN,
    records::{Pipeline, Records, USERS, merged, user},
};
use crate::support::{bot, git_http};

/// Pages are short, so that every list of some length has several.
const PAGE_SIZE: usize = 5;

/// A status and a body.
type Answer = (u16, Value);

struct Call<'a> {
    login: &'a str,
    method: &'a str,
    query: &'a BTreeMap<String, String>,
    body: Value,
}

fn refusal(status: u16, message: &str) -> Answer {
    (status, json!({ "message": message }))
}

fn found(value: Option<Value>) -> Answer {
    value.map_or_else(|| refusal(404, "404 Not found"), |value| (200, value))
}

pub async fn serve(State(site): State<Arc<Site>>, request: Parts, body: Bytes) -> Response {
    let decode = |segment| percent_decode_str(segment).decode_utf8_lossy().into_owned();
    let segments: Vec<String> = request.uri.path().split('/').skip(1).map(decode).collect();
    let form = |bytes| url::form_urlencoded::parse(bytes).into_owned().collect::<BTreeMap<_, _>>();
    let query = form(request.uri.query().unwrap_or_default().as_bytes());
    let password = git_http::basic_login(&request).split_once(':').map(|(_, password)| password.to_owned());
    let (status, mut answer) = match segments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        // The code of a sign-in is the person's login.
        ["gitlab", "oauth", "token"] => {
            (200, json!({ "access_token": format!("oauth-{}", form(&body)["code"]), "expires_in": 7200 }))
        }
        ["gitlab", "api", "v4", "projects", _, "terraform", "state", name, ref rest @ ..] => {
            if password.as_deref() != Some(STATE_TOKEN) {
                return StatusCode::UNAUTHORIZED.into_response();
            }
            return serve_state(&mut site.records(), name, (request.method.as_str(), rest), &body);
        }
        ["gitlab", "api", "v4", ref route @ ..] => {
            let token = request
                .headers
                .get(header::AUTHORIZATION)
                .and_then(|given| given.to_str().ok()?.strip_prefix("Bearer "));
            match token.and_then(|token| if token == TOKEN { Some(bot::LOGIN) } else { token.strip_prefix("oauth-") }) {
                Some(login) => {
                    let body = serde_json::from_slice(&body).unwrap_or_default();
                    serve_api(
                        &mut site.records(),
                        route,
                        &Call { login, method: request.method.as_str(), query: &query, body },
                    )
                }
                None => refusal(401, "401 Unauthorized"),
            }
        }
        _ if password.as_deref() == Some(TOKEN) => return git_http::serve(&site.folder, &request, &body).await,
        _ => return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"GitLab\"")]).into_response(),
    };
    let mut next = None;
    if let Some(items) = answer.as_array_mut() {
        let page: usize = query.get("page").map_or(1, |page| page.parse().unwrap());
        next =
            (items.len() > page * PAGE_SIZE).then(|| [(header::LINK, format!("<?page={}>; rel=\"next\"", page + 1))]);
        *items = items.drain(..).skip((page - 1) * PAGE_SIZE).take(PAGE_SIZE).collect();
    }
    (StatusCode::from_u16(status).unwrap(), next, Json(answer)).into_response()
}

fn is_the_project(name: &str) -> bool {
    name.eq_ignore_ascii_case(PROJECT) || name == PROJECT_ID.to_string()
}

fn serve_state(records: &mut Records, name: &str, route: (&str, &[&str]), body: &[u8]) -> Response {
    let state = records.states.entry(name.to_owned()).or_default();
    match (route, &state.lock) {
        (("GET", []), _) => return state.content.clone().ok_or(StatusCode::NOT_FOUND).into_response(),
        (("POST", []), _) => state.content = Some(String::from_utf8(body.to_vec()).unwrap()),
        (("POST", ["lock"]), Some(lock)) => return (StatusCode::CONFLICT, Json(lock)).into_response(),
        (("POST", ["lock"]), None) => state.lock = serde_json::from_slice(body).ok(),
        (("DELETE", ["lock"]), _) => state.lock = None,
        _ => return StatusCode::METHOD_NOT_ALLOWED.into_response(),
    }
    StatusCode::OK.into_response()
}

fn serve_api(records: &mut Records, route: &[&str], call: &Call<'_>) -> Answer {
    let login_of = |id: &str| USERS[id.parse::<usize>().unwrap()];
    let member = |login, role| merged(user(login), &json!({ "access_level": role }));
    match *route {
        ["version"] => (200, json!({ "version": records.version })),
        ["user"] => (200, user(call.login)),
        ["users"] => {
            (200, USERS.iter().filter(|login| call.query["username"] == **login).map(|login| user(login)).collect())
        }
        ["personal_access_tokens", "self"] => (200, records.token.clone()),
        ["groups", group, "members", id] => {
            let is_member =
                records.groups.get(group).is_some_and(|members| members.iter().any(|known| known == login_of(id)));
            found(is_member.then(|| member(login_of(id), 30)))
        }
        ["projects"] => (200, json!([records.project_json()])),
        ["projects", project, "members", "all", id] if is_the_project(project) => {
            found(records.roles.get(login_of(id)).map(|role| member(login_of(id), *role)))
        }
        ["projects", project, ref rest @ ..] if is_the_project(project) => serve_project(records, rest, call),
        _ => found(None),
    }
}

fn serve_project(records: &mut Records, route: &[&str], call: &Call<'_>) -> Answer {
    let role = records.roles[call.login];
    let forbidden = || refusal(403, "403 Forbidden");
    match (call.method, route) {
        ("GET", []) => (200, records.project_json()),
        ("GET", ["repository", "branches"]) if role < 20 => forbidden(),
        ("GET", ["repository", "branches"]) => (200, json!([{ "name": "main" }])),
        ("GET", ["hooks"]) if role < 40 => forbidden(),
        ("GET", ["hooks"]) => (200, json!(records.hooks)),
        ("GET", ["freeze_periods"]) => records.freezes.as_ref().map_or_else(forbidden, |freezes| (200, json!(freezes))),
        ("GET", ["repository", "commits", sha]) => {
            (200, json!({ "parent_ids": records.git(&["rev-parse", &format!("{sha}^@")]).lines().collect::<Vec<_>>() }))
        }
        ("GET", ["repository", "commits", sha, "statuses"]) => {
            let pipelines = records.pipelines.iter().filter(|one| one.sha == *sha);
            (200, pipelines.flat_map(|one| one.jobs.values().cloned()).collect())
        }
        ("POST", ["statuses", sha]) => post_status(records, sha, call),
        (_, [kind @ ("merge_requests" | "issues"), iid, "notes", rest @ ..]) => {
            serve_notes(records, (kind, iid.parse().unwrap()), rest, call)
        }
        ("GET", ["merge_requests"]) => {
            let mut all: Vec<_> = records.merge_requests.iter().map(|one| one.fields.clone()).collect();
            all.sort_by_key(|one| std::cmp::Reverse(one["updated_at"].to_string()));
            (200, all.into())
        }
        (_, ["merge_requests", iid, rest @ ..]) => serve_merge_request(records, iid.parse().unwrap(), rest, call),
        ("GET", ["issues"]) => (200, records.issues.iter().filter(|one| one["state"] == "opened").cloned().collect()),
        ("POST", ["issues"]) => {
            let iid = records.issues.len() + 1;
            records
                .issues
                .push(json!({ "iid": iid, "web_url": format!("http://gitlab.test/{PROJECT}/-/issues/{iid}") }));
            write_issue(records, iid, call)
        }
        ("PUT", ["issues", iid]) => write_issue(records, iid.parse().unwrap(), call),
        _ => found(None),
    }
}

fn write_issue(records: &mut Records, iid: usize, call: &Call<'_>) -> Answer {
    let description = records.interpret(call.login, call.body["description"].as_str().unwrap());
    let issue = &mut records.issues[iid - 1];
    issue["description"] = description.into();
    issue["state"] = if call.body["state_event"] == "close" { "closed" } else { "opened" }.into();
    (200, issue.clone())
}

fn serve_merge_request(records: &mut Records, iid: u64, route: &[&str], call: &Call<'_>) -> Answer {
    let described = records.merge_request_json(iid);
    match (call.method, route) {
        ("GET", []) => (200, described),
        ("GET", ["versions"]) => (200, json!(records.merge_request(iid).versions)),
        ("GET", ["reviewers"]) => {
            let objector = |login: &String| json!({ "user": user(login), "state": "requested_changes" });
            (200, records.merge_request(iid).objectors.iter().map(objector).collect())
        }
        ("GET", ["approvals"]) => {
            let is_dated = records.version >= "18.4";
            let approval = |(login, at, _): &(String, _, u64)| json!({ "user": user(login), "approved_at": is_dated.then_some(at) });
            (
                200,
                json!({ "approved": true, "approved_by": records.merge_request(iid).approvals.iter().map(approval).collect::<Value>() }),
            )
        }
        ("GET", ["pipelines"]) => {
            let is_its = |one: &&Pipeline| {
                described["source_branch"] == one.reference || one.reference.contains(&format!("/{iid}/"))
            };
            (200, records.pipelines.iter().rev().filter(is_its).map(Pipeline::to_json).collect())
        }
        ("PUT", ["merge"]) if records.roles[call.login] < 40 => refusal(401, "401 Unauthorized"),
        ("PUT", ["merge"]) if described["detailed_merge_status"] != "mergeable" => {
            refusal(405, "405 Method Not Allowed")
        }
        ("PUT", ["merge"]) if call.body["sha"] != described["sha"] => {
            refusal(409, "SHA does not match HEAD of source branch")
        }
        ("PUT", ["merge"]) if records.project["squash_option"] == "always" && call.body["squash"] != true => {
            refusal(422, "Branch cannot be merged")
        }
        ("PUT", ["merge"]) => {
            records.merge(iid, call.body["squash"] == true);
            (200, records.merge_request_json(iid))
        }
        _ => found(None),
    }
}

fn serve_notes(records: &mut Records, thread: (&str, u64), route: &[&str], call: &Call<'_>) -> Answer {
    let text = call.body["body"].as_str().map(|text| records.interpret(call.login, text));
    let now = records.now();
    let mut notes =
        records.notes.iter_mut().filter(|((kind, iid), _)| (kind.as_str(), *iid) == thread).map(|(_, note)| note);
    match (route, text) {
        ([], None) => {
            let wants_system = call.query["activity_filter"] == "only_activity";
            (200, notes.filter(|note| note["system"] == wants_system).map(|note| note.clone()).collect())
        }
        ([], Some(text)) => (201, records.add_note(thread, call.login, &text, false)),
        ([id, ..], text) => found(notes.find(|note| note["id"] == id.parse::<u64>().unwrap()).map(|note| {
            if let Some(text) = text {
                (note["body"], note["updated_at"]) = (text.into(), json!(now));
            }
            note.clone()
        })),
    }
}

fn post_status(records: &mut Records, sha: &str, Call { body, login, .. }: &Call<'_>) -> Answer {
    let matches = |one: &Pipeline| {
        one.sha == sha
            && body.get("ref").is_none_or(|name| *name == one.reference)
            && body.get("pipeline_id").is_none_or(|id| *id == one.id)
    };
    let pipeline = match (records.pipelines.iter().rposition(matches), body["ref"].as_str()) {
        (Some(index), _) => &mut records.pipelines[index],
        (None, Some(reference)) => records.add_pipeline(sha, reference, "external"),
        (None, None) => return found(None),
    };
    let name = body["name"].as_str().unwrap();
    if body["state"] == "pending" && pipeline.jobs.get(name).is_some_and(|job| job["status"] == "pending") {
        return refusal(400, "Cannot transition status via :enqueue from :pending");
    }
    let job =
        merged(body.clone(), &json!({ "status": body["state"], "pipeline_id": pipeline.id, "author": user(login) }));
    pipeline.jobs.insert(name.to_owned(), job.clone());
    (201, job)
}
