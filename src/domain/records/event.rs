//! The events in the inbox. An event is only a hint: its handler asks the forge what is true now.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ScanRequest;
use crate::domain::{
    base::{CommentId, Login, Sha},
    command::{BotName, CancelScope, Command, CommandName, Selector, command_line},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// A pull request that is not from a fork was opened, with this head commit.
    Opened(Sha),
    /// The pull request may have been closed, merged, reopened or given another base.
    Changed,
    /// This person has reviewed, dismissed a review, or edited or deleted what may have been their `/approve`.
    Reviewed(Login),
    /// plangate itself asks to read the subject again, in case a webhook was lost or work has become due.
    #[serde(rename = "revisit")]
    Resync,
    Pushed(Push),
    Commented(Comment),
    ButtonPressed {
        by: Login,
        button: Button,
    },
    Scan(ScanRequest),
    /// The forge's merge queue has made this commit of the pull request, and waits for statuses on it.
    EnteredMergeQueue(Sha),
    /// The merge queue has merged or dropped this commit.
    LeftMergeQueue(Sha),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Push {
    pub head: Sha,
    pub by: Login,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comment {
    pub id: CommentId,
    pub by: Login,
    /// When the comment was written, by the forge's clock.
    pub at: Timestamp,
    pub body: String,
    /// Set only in an event of format 1, which stored the press of a button as a comment.
    pub button: Option<CommandName>,
    /// True if this is the text of a review, which cannot be looked up by `id` as a comment can.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_review: bool,
    /// The commit that the review is for, if the forge names one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reviewed_commit: Option<Sha>,
}

/// A button of the web pages. Pressing one is subject to the same rules as commenting its command.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum Button {
    Cancel,
    Unlock,
    Resume,
}

impl Button {
    pub fn command(self) -> Command {
        match self {
            Self::Cancel => Command::Cancel(CancelScope::Waiting),
            Self::Unlock => Command::Unlock(Selector::default()),
            Self::Resume => Command::Resume,
        }
    }
}

impl Event {
    /// The event as the inbox stores it. A comment is cut down to its command, and one without a command is dropped.
    pub fn for_inbox(self, bot_name: &BotName) -> Option<Self> {
        match self {
            Self::Commented(comment) => match command_line(&comment.body, bot_name) {
                Some(line) => Some(Self::Commented(Comment { body: line.to_owned(), ..comment })),
                None => comment.is_review.then_some(Self::Reviewed(comment.by)),
            },
            other => Some(other),
        }
    }

    /// Whether the bot trusts what the event itself says: who gave a command, or who pushed. Such an event must count
    /// only once. Every other event only makes the bot ask the forge.
    pub fn must_not_be_replayed(&self) -> bool {
        match self {
            Self::Commented(_) | Self::ButtonPressed { .. } | Self::Pushed(_) => true,
            Self::Opened(_) | Self::Changed | Self::Reviewed(_) | Self::Resync | Self::Scan(_) => false,
            // Replaying one of these only copies the pull request's true statuses to one more commit, or stops doing
            // so.
            Self::EnteredMergeQueue(_) | Self::LeftMergeQueue(_) => false,
        }
    }

    /// The person who wrote the comment or pressed the button.
    pub fn sender(&self) -> Option<&Login> {
        match self {
            Self::Commented(Comment { by, .. }) | Self::ButtonPressed { by, .. } => Some(by),
            _ => None,
        }
    }

    /// The person who has pushed `head`, if this event is that push.
    pub fn pusher_of(&self, head: &Sha) -> Option<&Login> {
        match self {
            Self::Pushed(push) if push.head == *head => Some(&push.by),
            _ => None,
        }
    }

    /// The command of the button that was pressed, if this event comes from the web pages.
    pub fn button(&self) -> Option<CommandName> {
        match self {
            Self::ButtonPressed { button, .. } => Some(button.command().name()),
            _ => self.comment()?.button,
        }
    }

    pub fn is_review(&self) -> bool {
        matches!(self, Self::Reviewed(_) | Self::Commented(Comment { is_review: true, .. }))
    }

    pub fn comment(&self) -> Option<&Comment> {
        match self {
            Self::Commented(comment) => Some(comment),
            _ => None,
        }
    }
}
