//! Works out each person's latest verdict on a merge request: when it was given, and on which head.
//!
//! GitLab's approval names no commit and survives a push. Who approves comes from the list of approvals. The time comes
//! from that list too since GitLab 18.4, and before that from a system note. The head is the one that the merge request
//! had at that time.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::{api::User, notes::Note};
use crate::domain::{
    base::{Login, Sha},
    pull::{Review, Verdict},
};

/// GitLab writes an approval's system note in the background, and is taken to need no longer than this.
pub const MAX_NOTE_DELAY: SignedDuration = SignedDuration::from_mins(5);
const REMOVAL: &str = "removed review request for ";

#[derive(Deserialize)]
pub struct Approval {
    pub user: User,
    pub approved_at: Option<Timestamp>,
}

#[derive(Deserialize)]
pub struct Reviewer {
    user: User,
    state: String,
}

/// A head that the merge request has had since `created_at`.
#[derive(Deserialize)]
pub struct Version {
    head_commit_sha: Option<Sha>,
    created_at: Timestamp,
}

/// What GitLab says about a merge request's reviews.
pub struct ReviewHistory {
    pub author: Login,
    pub approvals: Vec<Approval>,
    pub reviewers: Vec<Reviewer>,
    /// Oldest first.
    pub system_notes: Vec<Note>,
    /// Newest first.
    pub versions: Vec<Version>,
    /// When the bot has written or edited its notes. It writes none while an approval lacks its system note.
    pub bot_writes: Vec<Timestamp>,
}

fn verdict_of(note: &Note) -> Option<Verdict> {
    match note.body.as_str() {
        "approved this merge request" => Some(Verdict::Approved),
        "unapproved this merge request" => Some(Verdict::Dismissed),
        "requested changes" => Some(Verdict::ChangesRequested),
        _ => None,
    }
}

/// A person's verdicts with their times, newest first.
fn noted_verdicts<'a>(system_notes: &'a [Note], by: &'a Login) -> impl Iterator<Item = (Verdict, Timestamp)> + 'a {
    let own = system_notes.iter().rev().filter(move |note| note.author.username == *by);
    own.filter_map(|note| Some((verdict_of(note)?, note.created_at)))
}

/// Whether the approval of `login` may have been removed with this note. Asking for a new review does that, and not every
/// version says so.
fn removes_approval(note: &Note, login: &Login) -> bool {
    let asks_for_review = note.body.starts_with("requested review from ") && note.author.username != *login;
    let named = note.body.split_once(REMOVAL).map_or(note.body.as_str(), |(asked, _)| asked);
    (asks_for_review || note.body.starts_with("reset approvals from ")) && mentions(named, login)
}

fn mentions(text: &str, login: &Login) -> bool {
    text.split([' ', ','])
        .any(|word| word.strip_prefix('@').is_some_and(|name| name.eq_ignore_ascii_case(login.as_str())))
}

impl Approval {
    /// Whether nothing tells the approval's time yet.
    pub fn awaits_its_note(&self, system_notes: &[Note]) -> bool {
        let by = &self.user.username;
        let since = system_notes.iter().rposition(|note| removes_approval(note, by)).unwrap_or_default();
        let latest = noted_verdicts(&system_notes[since..], by).next();
        self.approved_at.is_none() && !matches!(latest, Some((Verdict::Approved, _)))
    }
}

impl ReviewHistory {
    /// One review for each person who has ever given a verdict, oldest first.
    pub fn reviews(&self, now: Timestamp) -> Vec<Review> {
        let noted = self.system_notes.iter().filter(|note| verdict_of(note).is_some()).map(|note| &note.author);
        let listed = self.approvals.iter().map(|one| &one.user).chain(self.reviewers.iter().map(|one| &one.user));
        let people: BTreeSet<_> = noted.chain(listed).map(|user| &user.username).collect();
        let approvals: BTreeMap<_, _> = self.approvals.iter().map(|one| (&one.user.username, one)).collect();
        let review = |by: &Login| {
            let noted = noted_verdicts(&self.system_notes, by).next();
            let (verdict, at, commit) = match (self.requested_changes_at(by, now), approvals.get(by)) {
                (Some(at), _) => (Verdict::ChangesRequested, at, None),
                (None, Some(approval)) => {
                    let (at, commit) = self.time_and_head(approval);
                    (Verdict::Approved, at, commit)
                }
                (None, None) => (Verdict::Dismissed, noted?.1, None),
            };
            Some(Review { by: by.clone(), verdict, commit, at, environment: None })
        };
        let mut reviews: Vec<_> = people.into_iter().filter_map(review).collect();
        reviews.sort_by_key(|review| review.at);
        reviews
    }

    /// The author can reset a reviewer's state by asking for a new review, so the system note counts as well. It stands
    /// until the reviewer approves, or someone other than the author removes them as a reviewer.
    fn requested_changes_at(&self, by: &Login, now: Timestamp) -> Option<Timestamp> {
        let is_stated = self.reviewers.iter().any(|one| one.user.username == *by && one.state == "requested_changes");
        let Some((Verdict::ChangesRequested, at)) = noted_verdicts(&self.system_notes, by).next() else {
            return is_stated.then_some(now);
        };
        // Requesting changes removes an approval, so one that is there now is later.
        let has_approved = self.approvals.iter().any(|one| one.user.username == *by);
        let removes_them = |note: &Note| {
            let removed = note.body.split_once(REMOVAL).map_or("", |(_, removed)| removed);
            let is_about_reviewers = note.body.starts_with(REMOVAL) || note.body.starts_with("requested review from ");
            is_about_reviewers && mentions(removed, by)
        };
        let mut later =
            self.system_notes.iter().filter(|note| note.created_at >= at && note.author.username != self.author);
        (is_stated || !(has_approved || later.any(removes_them))).then_some(at)
    }

    /// The head is `None` if the merge request may have had another when the approval was given.
    fn time_and_head(&self, approval: &Approval) -> (Timestamp, Option<Sha>) {
        if let Some(at) = approval.approved_at {
            return (at, self.only_head_between(at, at));
        }
        let mut verdicts = noted_verdicts(&self.system_notes, &approval.user.username);
        let Some((_, noted_at)) = verdicts.next().filter(|_| !approval.awaits_its_note(&self.system_notes)) else {
            return (Timestamp::UNIX_EPOCH, None);
        };
        let known_absent =
            self.bot_writes.iter().copied().chain(verdicts.map(|(_, at)| at)).filter(|at| *at < noted_at);
        let earliest = known_absent.fold(noted_at.saturating_sub(MAX_NOTE_DELAY).unwrap_or(noted_at), Timestamp::max);
        (noted_at, self.only_head_between(earliest, noted_at))
    }

    fn only_head_between(&self, from: Timestamp, until: Timestamp) -> Option<Sha> {
        let so_far = self.versions.iter().filter(|version| version.created_at <= until);
        let at_the_start = so_far.clone().find(|version| version.created_at <= from);
        let versions = so_far.filter(|version| version.created_at > from).chain(at_the_start);
        let mut heads: BTreeSet<_> = versions.map(|version| version.head_commit_sha.clone()).collect();
        heads.pop_first().filter(|_| heads.is_empty())?
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::base::CommentId;

    /// Plays `steps`, each a second and what happened then, and returns the review of `ada` as text.
    fn review_after(steps: &[(i64, &str)]) -> String {
        let user = |name: &str| User { id: 1, username: name.parse().unwrap() };
        let mut history = ReviewHistory {
            author: user("author").username,
            approvals: Vec::new(),
            reviewers: Vec::new(),
            system_notes: Vec::new(),
            versions: Vec::new(),
            bot_writes: Vec::new(),
        };
        for (second, step) in steps {
            let at = Timestamp::from_second(*second).unwrap();
            match step.split_once(": ").unwrap() {
                ("push", digit) => history
                    .versions
                    .insert(0, Version { head_commit_sha: digit.repeat(40).parse().ok(), created_at: at }),
                ("approval", how) => {
                    history.approvals.push(Approval { user: user("ada"), approved_at: (how == "dated").then_some(at) })
                }
                ("state", state) => history.reviewers.push(Reviewer { user: user("ada"), state: state.into() }),
                ("bot", _) => history.bot_writes.push(at),
                (by, body) => history.system_notes.push(Note {
                    id: CommentId(1),
                    author: user(by),
                    body: body.into(),
                    system: true,
                    created_at: at,
                    updated_at: at,
                }),
            }
        }
        let review = history.reviews(Timestamp::from_second(9999).unwrap()).pop().unwrap();
        format!(
            "{:?} at {} on {}",
            review.verdict,
            review.at.as_second(),
            review.commit.as_ref().map_or("?", |sha| &sha.as_str()[..1])
        )
    }

    const APPROVED: &str = "ada: approved this merge request";
    const OBJECTED: &str = "ada: requested changes";

    #[test]
    fn an_approval_is_for_the_head_of_its_time() {
        let dated = [(1, "push: a"), (5, "approval: dated"), (6, "push: b"), (7, APPROVED)];
        assert_eq!(review_after(&dated), "Approved at 5 on a");
        let noted = [(1, "push: a"), (5, "approval: undated"), (5, APPROVED), (6, "push: b")];
        assert_eq!(review_after(&noted), "Approved at 5 on a");
    }

    #[test]
    fn a_late_note_does_not_move_an_approval_to_the_next_head() {
        let start = [(1, "push: a"), (5, "approval: undated"), (6, "push: b")];
        for (rest, expected) in [
            (&[][..], "Approved at 0 on ?"),
            (&[(8, APPROVED)], "Approved at 8 on ?"),
            (&[(7, "bot: plan"), (8, APPROVED)], "Approved at 8 on b"),
            (&[(7, "ada: unapproved this merge request"), (8, APPROVED)], "Approved at 8 on b"),
            (&[(400, APPROVED)], "Approved at 400 on b"),
        ] {
            assert_eq!(review_after(&[&start, rest].concat()), expected, "{rest:?}");
        }
    }

    #[test]
    fn the_note_of_a_removed_approval_does_not_date_the_next() {
        for removal in [
            "author: requested review from @ada",
            "author: requested review from @ada and removed approval",
            "bob: reset approvals from @eve and @ada by pushing to the branch",
        ] {
            let steps = [(1, "push: a"), (2, APPROVED), (3, removal), (4, "approval: undated")];
            assert_eq!(review_after(&steps), "Approved at 0 on ?", "{removal}");
        }
    }

    #[test]
    fn an_approval_that_was_reset_without_a_note_is_gone() {
        assert_eq!(review_after(&[(1, "push: a"), (5, APPROVED)]), "Dismissed at 5 on ?");
    }

    #[test]
    fn the_author_cannot_end_a_request_for_changes() {
        for (step, expected) in [
            ("author: requested review from @ada", "ChangesRequested at 5 on ?"),
            ("author: removed review request for @ada", "ChangesRequested at 5 on ?"),
            ("bob: removed review request for @adam", "ChangesRequested at 5 on ?"),
            ("bob: changed title to removed review request for @ada", "ChangesRequested at 5 on ?"),
            ("bob: requested review from @ada and removed review request for @eve", "ChangesRequested at 5 on ?"),
            ("bob: removed review request for @eve, @Ada, and @joe", "Dismissed at 5 on ?"),
            ("approval: dated", "Approved at 6 on a"),
        ] {
            assert_eq!(review_after(&[(1, "push: a"), (5, OBJECTED), (6, step)]), expected, "{step}");
        }
        assert_eq!(review_after(&[(5, "state: requested_changes")]), "ChangesRequested at 9999 on ?");
    }
}
