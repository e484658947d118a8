//! The choices of `plangate init`. Each comes from its flag, or else from a question, or else is the default.

use std::{
    io::{self, IsTerminal, Write},
    num::NonZeroUsize,
};

use anyhow::{anyhow, ensure};

use crate::{
    config::{EnvironmentChoices, ListedApprover},
    domain::{
        base::{EnvName, Repo},
        rules::{ApplyTrigger, ProposedEnvironment, usual_order},
    },
};

/// These flags are text, because each is checked like the answer to its question, once the environments are known.
#[derive(clap::Args)]
pub struct ChoiceFlags {
    /// The environments that a change passes in turn, as in dev,stage,prod, or none [default: by their names]
    #[arg(long, value_name = "NAMES")]
    order: Option<String>,
    /// The environments to protect besides prod
    #[arg(long, value_name = "NAMES")]
    protect: Option<String>,
    /// Who may approve in protected environments, as in @acme/sre [default: anyone with write access]
    #[arg(long, value_name = "PEOPLE")]
    approvers: Option<String>,
    /// How many of them must approve [default: 1]
    #[arg(long, value_name = "N")]
    approvals: Option<String>,
    /// When changes are applied: comment, after_merge or on_merge [default: comment]
    #[arg(long, value_name = "WHEN")]
    apply: Option<String>,
}

pub enum Questions {
    Asked,
    Skipped,
}

impl Questions {
    pub fn new(takes_defaults: bool) -> Self {
        if !takes_defaults && io::stdin().is_terminal() { Self::Asked } else { Self::Skipped }
    }

    pub fn confirm(&self, question: &str) -> anyhow::Result<bool> {
        self.ask(question, "no", |answer| match answer.to_lowercase().as_str() {
            "y" | "yes" => Ok(true),
            "n" | "no" => Ok(false),
            _ => Err("write yes or no".to_owned()),
        })
    }

    /// Asks which repository the rules are for. Returns `None` for all repositories.
    pub fn repository(&self, origin: Option<Repo>) -> anyhow::Result<Option<Repo>> {
        let default = origin.as_ref().map_or("all", Repo::as_str);
        self.ask("Which repository are the rules for, as host/owner/name, or all?", default, |answer| match answer {
            "all" => Ok(None),
            _ => answer.parse::<Repo>().map(Some).map_err(|error| error.to_string()),
        })
    }

    pub fn choices(&self, flags: &ChoiceFlags, proposed: &[ProposedEnvironment]) -> anyhow::Result<EnvironmentChoices> {
        let found: Vec<_> = proposed.iter().map(|environment| environment.name.clone()).collect();
        if matches!(self, Self::Asked) && !found.is_empty() {
            writeln!(io::stderr(), "Environments found: {}.", joined(&found))?;
        }
        let only_if = |is_relevant: bool| if is_relevant { self } else { &Self::Skipped };
        let names = |answer: &str| environment_names(answer, &found);
        let usual = usual_order(proposed);
        let order = only_if(found.len() > 1).choose(
            ("order", &flags.order),
            "In which order must a change pass them, or none?",
            &joined(if usual.len() > 1 { &usual[..] } else { &[] }),
            names,
        )?;
        let mut protected: Vec<_> = found.iter().filter(|name| name.is_prod()).cloned().collect();
        protected.extend(only_if(protected.is_empty() && !found.is_empty()).choose(
            ("protect", &flags.protect),
            "None is named prod. Which should be protected, so that it always needs an approval?",
            "none",
            names,
        )?);
        ensure!(
            !protected.is_empty() || (flags.approvers.is_none() && flags.approvals.is_none()),
            "--approvers and --approvals are for protected environments, and there is none: name one with --protect"
        );
        let approvers = only_if(!protected.is_empty()).choose(
            ("approvers", &flags.approvers),
            &format!("Who may approve in {}: logins and @org/teams, or anyone with write access?", joined(&protected)),
            "anyone",
            approvers,
        )?;
        let approvals = only_if(!protected.is_empty()).choose(
            ("approvals", &flags.approvals),
            "How many of them must approve?",
            "1",
            |answer| approvals(answer, &approvers),
        )?;
        let trigger = only_if(!found.is_empty()).choose(
            ("apply", &flags.apply),
            "Apply on an /apply comment, only after_merge, or by itself on_merge?",
            "comment",
            trigger,
        )?;
        Ok(EnvironmentChoices { order, protected, approvers, approvals, trigger })
    }

    fn choose<T>(
        &self,
        (flag, given): (&str, &Option<String>),
        question: &str,
        default: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> anyhow::Result<T> {
        match given {
            Some(text) => parse(text).map_err(|problem| anyhow!("--{flag}: {problem}")),
            None => self.ask(question, default, parse),
        }
    }

    fn ask<T>(&self, question: &str, default: &str, parse: impl Fn(&str) -> Result<T, String>) -> anyhow::Result<T> {
        if matches!(self, Self::Skipped) {
            return parse(default).map_err(anyhow::Error::msg);
        }
        loop {
            write!(io::stderr(), "{question} [{default}] ")?;
            let mut line = String::new();
            let length = io::stdin().read_line(&mut line)?;
            ensure!(length > 0, "the input ended, so nothing was written: give --yes to take the defaults");
            match parse(Some(line.trim()).filter(|answer| !answer.is_empty()).unwrap_or(default)) {
                Ok(answer) => return Ok(answer),
                Err(problem) => writeln!(io::stderr(), "  {problem}")?,
            }
        }
    }
}

fn joined(names: &[EnvName]) -> String {
    if names.is_empty() { "none".to_owned() } else { names.iter().map(EnvName::as_str).collect::<Vec<_>>().join(", ") }
}

/// The items of a list with commas or spaces. The answer `nothing` stands for the empty list.
fn items<'a>(answer: &'a str, nothing: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let list = if answer.eq_ignore_ascii_case(nothing) { "" } else { answer };
    list.split([',', ' ']).filter(|item| !item.is_empty())
}

fn environment_names(answer: &str, found: &[EnvName]) -> Result<Vec<EnvName>, String> {
    let mut names = Vec::new();
    for item in items(answer, "none") {
        let name = found.iter().find(|name| item.parse().is_ok_and(|typed| name.is(&typed)));
        let name = name.ok_or_else(|| format!("{item} is no environment here: choose among {}", joined(found)))?;
        if names.contains(name) {
            return Err(format!("{item} is there twice: name each environment once"));
        }
        names.push(name.clone());
    }
    Ok(names)
}

fn approvers(answer: &str) -> Result<Vec<ListedApprover>, String> {
    items(answer, "anyone")
        .map(|item| ListedApprover::try_from(item.to_owned()).map_err(|error| error.to_string()))
        .collect()
}

fn approvals(answer: &str, approvers: &[ListedApprover]) -> Result<NonZeroUsize, String> {
    let count: NonZeroUsize = answer.parse().map_err(|_| "write a number, 1 or more")?;
    match ListedApprover::most_approvals(approvers) {
        Some(most) if count.get() > most => {
            Err(format!("only {most} may approve: ask for no more approvals than that"))
        }
        _ => Ok(count),
    }
}

fn trigger(answer: &str) -> Result<ApplyTrigger, String> {
    let word = answer.to_lowercase().replace(['-', ' '], "_");
    serde_json::from_value(word.into()).map_err(|_| "write comment, after_merge or on_merge".to_owned())
}
