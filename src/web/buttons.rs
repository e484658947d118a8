//! Works out which buttons a person can use now, and what each would do.

use jiff::Timestamp;
use strum::VariantArray;

use super::{access::Requester, answers::ForgeQuery};
use crate::{
    app::App,
    domain::{
        base::{Approver, Login, SubjectId},
        decide::ButtonPreview,
        pull::{self, ReviewFacts, TeamNames},
        records::{Button, Queue, Reply, SubjectState},
        rules::Rules,
    },
    fault::Fault,
};

/// What pressing a button would do.
#[derive(Debug)]
pub enum Offer {
    /// The command would get this reply.
    Command(Box<Reply>),
    /// The forge no longer has the pull request, so an admin's Unlock ends all that it has here.
    CloseMissingPull,
}

/// Returns nothing for someone without a login on the forge.
pub async fn offers(
    requester: &Requester,
    subject: &SubjectState,
    queue: &Queue,
) -> Result<Vec<(Button, Offer)>, Fault> {
    let (app, id) = (&*requester.app, &subject.id);
    let config = app.config.current();
    let preview = ButtonPreview { subject, queue, config: &config, now: Timestamp::now() };
    let Some(login) = requester.login().filter(|_| preview.has_anything_to_change()) else { return Ok(Vec::new()) };
    let answers = &app.web.answers;
    if requester.is_admin().await? && answers.get(login, ForgeQuery::IsGone(id.clone()), is_gone(app, id)).await? {
        let is_open = subject.header.last_seen.as_ref().is_some_and(|pull| !pull.has_ended());
        return Ok(Vec::from_iter(is_open.then_some((Button::Unlock, Offer::CloseMissingPull))));
    }

    let facts = rights_of(app, login, id, &queue.rules_guarding(subject, &config)).await?;
    let mut offers = Vec::new();
    for button in Button::VARIANTS {
        let (Some(reply), name) = (preview.press(*button, login, &facts), button.command().name()) else { continue };
        if let Some(permission) = name.permission() {
            let ask = app.inbox.authorizer.passes_the_allowlist(&id.repo, login, permission);
            if !answers.get(login, ForgeQuery::PassesTheAllowlist(id.repo.clone(), name.word()), ask).await? {
                continue;
            }
        }
        offers.push((*button, Offer::Command(reply.into())));
    }
    Ok(offers)
}

/// Reads the person's access, and which of the teams that approve under `rules` they are in.
async fn rights_of(app: &App, login: &Login, id: &SubjectId, rules: &[Rules]) -> Result<ReviewFacts, Fault> {
    let (forge, answers, mut facts) = (app.forges.of(&id.repo)?, &app.web.answers, ReviewFacts::default());
    let ask = async { forge.access(&id.repo, login).await.map(|access| access == pull::Access::Write) };
    if !answers.get(login, ForgeQuery::CanWrite(id.repo.clone()), ask).await? {
        return Ok(facts);
    }
    facts.access.insert(login.clone(), pull::Access::Write);
    let may_be_a_team = |approver: &&Approver| {
        matches!(approver, Approver::Team(_)) || forge.account().kind.team_names == TeamNames::WholePath
    };
    for team in rules.iter().flat_map(Rules::approvers).filter(may_be_a_team).map(Approver::as_team) {
        let query = ForgeQuery::IsMember(id.repo.host().to_owned(), team.clone());
        if answers.get(login, query, forge.is_member(&team, login)).await? {
            facts.memberships.insert((team, login.clone()));
        }
    }
    Ok(facts)
}

/// Whether the server or the forge refuses the pull request, so that no command on it could be handled.
async fn is_gone(app: &App, id: &SubjectId) -> Result<bool, Fault> {
    if id.number.pull_number().is_none() {
        return Ok(false);
    }
    if !app.config.current().serves(&id.repo) {
        return Ok(true);
    }
    match async { app.forges.of(&id.repo)?.pull(id).await }.await {
        Ok(_) => Ok(false),
        Err(Fault::Broken(_)) => Ok(true),
        Err(outage) => Err(outage),
    }
}
