//! Adds an entry to the text of a `repos.yaml`. It edits the text, so that comments and anchors stay as they are.

use std::{collections::BTreeSet, num::NonZeroUsize};

use anyhow::{Context, bail};
use regex::Regex;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::{ListedApprover, ParsedRepos, atlantis_yaml::Permissions, parse_repos, yaml};
use crate::domain::{
    base::{EnvName, Repo},
    rules::{ApplyTrigger, Member, ProposedEnvironment},
    terraform::{CustomStep, Step},
};

/// A shorter secret, such as the password `atlantis`, would be found in any file by chance.
const SHORTEST_SECRET: usize = 12;

/// The text of a valid `repos.yaml`.
pub struct ReposDraft(String);

/// What a person chooses for the proposed environments.
pub struct EnvironmentChoices {
    /// Each of these is `after` the one before it.
    pub order: Vec<EnvName>,
    pub protected: Vec<EnvName>,
    /// The approvers and the approvals are those of the protected environments.
    pub approvers: Vec<ListedApprover>,
    pub approvals: NonZeroUsize,
    pub trigger: ApplyTrigger,
}

impl ReposDraft {
    pub fn empty() -> Self {
        Self("# plangate's rules. Keep this file on the server, and start that with --repo-config.\n".to_owned())
    }

    /// Takes an existing file, unless a copy of it would spread one of `secrets` or something that looks like one.
    pub fn copy_of(name: &str, bytes: &[u8], secrets: &[SecretString]) -> anyhow::Result<Self> {
        let text = yaml::text(name, bytes)?;
        let secrets = secrets.iter().map(ExposeSecret::expose_secret).filter(|text| text.len() >= SHORTEST_SECRET);
        let password_in_url = Regex::new(r"://[^\s/:@]+:[^\s/@$`{]+@")?;
        let has_secret = |line: &str| password_in_url.is_match(line) || secrets.clone().any(|text| line.contains(text));
        let remedy = "which init does not copy: set it in the server's environment, and take it out of the file";
        if let Some(index) = text.lines().position(has_secret) {
            bail!("{name}:{}: this line has a secret, {remedy}", index + 1);
        }
        if let Some(variable) = secret_variable(&parse_repos(name, bytes)?)? {
            bail!("{name}: an env step gives {variable} a value that seems to be a secret, {remedy}");
        }
        Ok(Self(match serde_json::from_str::<Value>(&text) {
            Ok(json) if json.as_object().is_some_and(|keys| !keys.is_empty()) => serde_saphyr::to_string(&json)?,
            Ok(_) => String::new(),
            Err(_) => format!("{}\n", text.trim_end_matches('\n')),
        }))
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn parse(&self) -> anyhow::Result<ParsedRepos> {
        parse_repos("the new repos.yaml", self.0.as_bytes())
    }

    /// Makes `entry` the first of `repos`. Later entries override earlier ones, so each existing rule still holds.
    pub fn with_entry(&self, entry: &NewEntry) -> anyhow::Result<Self> {
        let text = &self.0;
        let lines = |indent: &str| entry.0.iter().map(|line| format!("{indent}{line}\n")).collect::<String>();
        let list = Regex::new(
            r#"(?m)(?:^ *|[{,] *)["']?repos["']? *: *(?:&\S+ *)?(?:(?<flow>\[)|(?:#.*)?\n(?:\s*#.*\n|\s*\n)*(?<item> *- *)?)"#,
        )?;
        // A workflow may be named `repos` too, and is then indented further.
        let (at, addition) = match list.captures_iter(text).min_by_key(|found| found.get_match().as_str().find("repos"))
        {
            None => (text.len(), format!("repos:\n{}", lines(""))),
            Some(found) => {
                let key = found.get_match();
                let next_line = key.start() + key.as_str().find('\n').map_or(0, |end| end + 1);
                match (found.name("flow"), found.name("item")) {
                    (Some(_), _) => (key.end(), format!("{}, ", serde_saphyr::from_str::<Value>(&lines(""))?[0])),
                    (_, Some(item)) => (next_line, lines(item.as_str().split('-').next().unwrap_or_default())),
                    (None, None) => (next_line, lines("  ")),
                }
            }
        };
        let draft = Self([&text[..at], &addition, &text[at..]].concat());
        let entries = self.parse()?.repos.len() + 1;
        draft.parse().is_ok_and(|parsed| parsed.repos.len() == entries).then_some(draft).context(
            "cannot add an entry to the existing repos.yaml: write its `repos:` on a line of its own, with a \
             `-` before each entry",
        )
    }
}

fn secret_variable(rules: &ParsedRepos) -> anyhow::Result<Option<String>> {
    let secret_name = Regex::new(r"(?i)(^TF_TOKEN_|(TOKEN|SECRET|PASSWORD|(API|ACCESS|PRIVATE|SECRET)_?KEY)$)")?;
    let stages =
        rules.workflows.values().flat_map(|one| [&one.plan, &one.apply, &one.import, &one.state_rm, &one.policy_check]);
    Ok(stages.flatten().find_map(|step| match step {
        Step::Custom(CustomStep::SetVariable { name, value }) if !value.is_empty() && !value.starts_with('$') => {
            secret_name.is_match(name).then(|| name.clone())
        }
        _ => None,
    }))
}

/// The lines of one entry of `repos`.
pub struct NewEntry(Vec<String>);

impl NewEntry {
    /// Without a repository, the entry is for all of them.
    pub fn new(repo: Option<&Repo>, permissions: &Permissions) -> Self {
        let mut lines = vec![format!("- id: {}", repo.map_or("/.*/".to_owned(), scalar))];
        if !permissions.overrides.is_empty() {
            lines.push(format!("  allowed_overrides: {}", list(&permissions.overrides)));
        }
        if permissions.custom_workflows {
            lines.push("  allow_custom_workflows: true".to_owned());
        }
        Self(lines)
    }

    pub fn with_environments(mut self, proposed: &[ProposedEnvironment], choices: &EnvironmentChoices) -> Self {
        self.0.extend((!proposed.is_empty()).then(|| "  environments:".to_owned()));
        for environment in proposed {
            self.0.push(format!("  - name: {}", scalar(&environment.name)));
            self.0.extend(settings(environment, choices).into_iter().map(|(key, value)| format!("    {key}: {value}")));
        }
        self
    }
}

fn settings(
    ProposedEnvironment { name, members }: &ProposedEnvironment,
    choices: &EnvironmentChoices,
) -> Vec<(&'static str, String)> {
    let (mut dirs, mut workspaces, mut projects) = (Vec::new(), Vec::new(), Vec::new());
    for member in members {
        match member {
            Member::Tree(dir) => dirs.push(format!("{}/**", globset::escape(dir.as_str()))),
            Member::Dir(dir) => dirs.push(globset::escape(dir.as_str())),
            Member::Workspace(workspace) => workspaces.push(workspace.to_string()),
            Member::Project(project) => projects.push(globset::escape(project)),
        }
    }
    let is_protected = choices.protected.iter().any(|protected| protected.is(name));
    let approvers = choices.approvers.iter().filter(|_| is_protected).map(ToString::to_string).collect();
    let after = choices.order.windows(2).filter(|pair| pair[1].is(name)).map(|pair| pair[0].to_string()).collect();
    let listed = |items: Vec<String>| (!items.is_empty()).then(|| list(items));
    let trigger = match choices.trigger {
        ApplyTrigger::Comment => None,
        ApplyTrigger::AfterMerge => Some("after_merge"),
        ApplyTrigger::OnMerge => Some("on_merge"),
    };
    [
        ("dirs", listed(dirs)),
        ("workspaces", listed(workspaces)),
        ("projects", listed(projects)),
        ("protected", is_protected.then(|| true.to_string())),
        ("approvals", is_protected.then(|| choices.approvals.to_string())),
        ("approvers", listed(approvers)),
        ("after", listed(after)),
        ("apply", trigger.map(str::to_owned)),
    ]
    .into_iter()
    .filter_map(|(key, value)| Some((key, value?)))
    .collect()
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    format!("[{}]", items.into_iter().map(scalar).collect::<Vec<_>>().join(", "))
}

/// Quotes the text, unless every YAML parser would read it as that text.
fn scalar(text: impl ToString) -> String {
    let text = text.to_string();
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "._/-".contains(c))
        && text.starts_with(char::is_alphabetic)
        && serde_saphyr::from_str::<Value>(&text).is_ok_and(|read| read.is_string());
    if is_plain { text } else { Value::from(text).to_string() }
}

/// The keys that a valid file uses, at any depth.
pub fn keys_in(bytes: &[u8]) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    let mut values: Vec<Value> = yaml::parse("", bytes).into_iter().collect();
    while let Some(value) = values.pop() {
        match value {
            Value::Array(items) => values.extend(items),
            Value::Object(entries) => {
                keys.extend(entries.keys().cloned());
                values.extend(entries.into_values());
            }
            _ => {}
        }
    }
    keys
}
