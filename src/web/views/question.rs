//! The page that asks before a button does anything, and lists what would be lost.

use askama::Template;

use super::{Layout, Markup, subject_name};
use crate::{
    domain::{
        base::Digest,
        records::{Button, Reply, SubjectState},
        rules::ServerConfig,
    },
    render::{Links, Spelling, markdown::code_list},
    web::buttons::Offer,
};

#[derive(Template)]
#[template(path = "question.html", config = "src/web/askama.toml")]
pub struct QuestionPage {
    layout: Layout,
    links: Links,
    subject: String,
    confirmation: Confirmation,
}

/// A confirmation lists what a button would do. Its form sends the digest back, so a press does only what was listed.
pub struct Confirmation {
    pub button: Button,
    pub effects: Vec<Markup>,
    pub digest: Digest,
}

impl QuestionPage {
    pub fn new(
        layout: Layout,
        links: Links,
        (button, offer): (Button, &Offer),
        subject: &SubjectState,
        config: &ServerConfig,
    ) -> Self {
        let confirmation = Confirmation::new(button, offer, subject, config);
        Self { layout, links, subject: subject_name(&subject.id, config), confirmation }
    }
}

impl Confirmation {
    pub fn new(button: Button, offer: &Offer, subject: &SubjectState, config: &ServerConfig) -> Self {
        let effects = effects(offer, Spelling::new(config, &subject.id.repo));
        Self {
            button,
            effects: effects.iter().map(|effect| Markup::inline(effect)).collect(),
            digest: digest_of_effect(offer, subject),
        }
    }
}

/// The digest changes once a press would not do what the question has listed. Which runs a Cancel stops is left out,
/// because that changes with every plan that ends.
pub fn digest_of_effect(offer: &Offer, subject: &SubjectState) -> Digest {
    let head = subject.header.last_seen.as_ref().map(|pull| &pull.head);
    let effect = match offer {
        Offer::Command(reply) if matches!(**reply, Reply::Cancelled { .. }) => None,
        _ => Some(offer),
    };
    Digest::of([format!("{head:?} {effect:?}")])
}

fn effects(offer: &Offer, spelling: Spelling<'_>) -> Vec<String> {
    let Offer::Command(reply) = offer else {
        return vec![format!(
            "The forge no longer has this {}, so unlocking counts it as closed: its plans are discarded and its holds released.",
            spelling.terms.pull_request
        )];
    };
    let stops = ("It stops the plans, waiting applies and standing requests of", ".");
    let effects = match &**reply {
        Reply::Cancelled { withdrawn, applying, .. } => {
            vec![(stops, code_list(withdrawn)), (("The apply of", " has started, and continues."), code_list(applying))]
        }
        Reply::Unlocked { discarded, released, kept, stopped } => vec![
            (("**It discards the plans** of", ", with their approvals."), code_list(discarded)),
            (
                ("**It releases the hold** on", ". Another apply can then undo what is applied there and not merged."),
                code_list(released),
            ),
            (stops, code_list(stopped)),
            (("The hold on", " stays while its apply runs."), code_list(kept)),
        ],
        Reply::Resumed { groups, .. } => vec![(
            (
                "Applies start again in",
                ". **First make sure** that the interrupted apply no longer runs, and that its state has all its resources.",
            ),
            groups.iter().map(|group| spelling.group(group)).collect::<Vec<_>>().join(", "),
        )],
        _ => Vec::new(),
    };
    effects
        .into_iter()
        .filter(|(_, list)| !list.is_empty())
        .map(|((start, end), list)| format!("{start} {list}{end}"))
        .collect()
}
