//! A pull request, with methods for what people do on it and for reading the bot's replies.

use std::{cell::RefCell, collections::BTreeSet};

use super::{Files, Forge, Merge, Reply, Webhook, WorkingCopy, bot, forge::Verdict, github::GitHub, wait::poll};

/// The test must read each of the bot's comments, so that a stray or repeated comment fails the test.
pub struct PullRequest<'w, F: Forge = GitHub> {
    forge: &'w F,
    copy: &'w WorkingCopy,
    pub number: u64,
    pub(super) branch: String,
    read: RefCell<BTreeSet<u64>>,
}

impl<'w, F: Forge> PullRequest<'w, F> {
    pub fn new(forge: &'w F, copy: &'w WorkingCopy, number: u64, branch: String) -> Self {
        Self { forge, copy, number, branch, read: RefCell::default() }
    }

    /// Comments, and waits for the answer.
    #[track_caller]
    pub fn says(&self, login: &str, text: &str) -> Reply {
        self.comment(login, text);
        self.reply()
    }

    /// Returns the comment's id.
    pub fn comment(&self, login: &str, text: &str) -> u64 {
        self.forge.comment(self.number, login, text)
    }

    /// Returns the review's id.
    pub fn approved_by(&self, login: &str) -> u64 {
        self.forge.review(self.number, login, Verdict::Approve)
    }

    /// Returns the review's id.
    pub fn changes_requested_by(&self, login: &str) -> u64 {
        self.forge.review(self.number, login, Verdict::RequestChanges)
    }

    pub fn close(&self) {
        self.forge.close(self.number);
    }

    pub fn dismiss(&self, review: u64) {
        self.forge.dismiss(self.number, review);
    }

    pub fn push(&self, login: &str, files: Files) {
        self.copy.push(self.forge, login, &self.branch, &files);
    }

    /// Forces the branch back to an earlier commit.
    pub fn push_again(&self, login: &str, commit: &str) {
        self.copy.git(&["switch", &self.branch]);
        self.copy.git(&["reset", "--hard", commit]);
        self.copy.git(&["push", "--force", &self.forge.remote(login), &self.branch]);
        self.forge.pushed(login, &self.branch, commit);
    }

    /// The bot's next comment, once it is finished.
    #[track_caller]
    pub fn reply(&self) -> Reply {
        self.next_containing("")
    }

    /// The bot's next comment with plans, once it is finished.
    #[track_caller]
    pub fn planned(&self) -> Reply {
        self.next_containing("### Plan for")
    }

    /// The bot's next comment with plans, once its checks have ended too.
    #[track_caller]
    pub fn checked(&self) -> Reply {
        let is_done = |reply: &Reply| reply.is_finished() && !reply.is_being_checked();
        let find =
            || self.unread().into_iter().find(|(_, reply)| reply.in_full().contains("### Plan for") && is_done(reply));
        // Scanners can take longer than one deadline on a busy machine.
        assert!((0..3).any(|_| poll(find).is_some()), "the checks have not ended. Unread:\n{}", self.unread_text());
        self.planned()
    }

    /// Like [`Self::says`], for use while an earlier comment of the bot is unfinished. Only the answer contains
    /// `words`.
    #[track_caller]
    pub fn says_meanwhile(&self, login: &str, text: &str, words: &str) -> Reply {
        self.comment(login, text);
        self.next_containing(words)
    }

    /// Waits until the bot's next comment, finished or not, contains `words`.
    #[track_caller]
    pub fn wait_for_progress(&self, words: &str) -> Reply {
        let next = || self.unread().into_iter().next().filter(|(_, reply)| reply.in_full().contains(words));
        let Some((_, reply)) = poll(next) else {
            panic!("the bot has not said {words:?}. Unread:\n{}", self.unread_text());
        };
        reply
    }

    /// Asserts that the bot has no reply pending, by asking for `/help`. A pull request's events are handled in order,
    /// so a reply to anything earlier would come before the help.
    #[track_caller]
    pub fn assert_silence(&self) {
        self.says("maintainer", "/help").assert_contains("### Commands");
    }

    /// Waits until the head's `plangate/STAGE` is `expected`, written as `STATE: DESCRIPTION`.
    #[track_caller]
    pub fn assert_status(&self, stage: &str, expected: &str) {
        let head = self.head();
        poll(|| self.status_of(&head, stage).filter(|status| status == expected));
        assert_eq!(self.status_of(&head, stage).as_deref(), Some(expected));
    }

    /// Waits until the head's `plangate/STAGE` is a success, whatever its description.
    #[track_caller]
    pub fn assert_success(&self, stage: &str) {
        let head = self.head();
        let found = poll(|| self.status_of(&head, stage).filter(|status| status.starts_with("success")));
        assert!(found.is_some(), "plangate/{stage} is {:?}. Unread:\n{}", self.status(stage), self.unread_text());
    }

    /// The current text of one of the bot's comments, whether or not the test has read it. `index` starts at 0.
    pub fn comment_number(&self, index: usize) -> Reply {
        self.bots_comments().swap_remove(index)
    }

    /// Waits until the latest plan comment contains `words`.
    #[track_caller]
    pub fn wait_for_top(&self, words: &str) -> Reply {
        let latest = || self.bots_comments().into_iter().rfind(|reply| reply.in_full().contains("### Plan for"));
        poll(|| latest().filter(|reply| reply.in_full().contains(words)));
        let reply = latest().unwrap();
        reply.assert_contains(words);
        reply
    }

    /// Returns all of the bot's comments, and counts them as read.
    pub fn read_all(&self) -> Vec<Reply> {
        self.read.borrow_mut().extend(self.forge.comments(self.number).iter().map(|comment| comment.id));
        self.bots_comments()
    }

    fn bots_comments(&self) -> Vec<Reply> {
        let own = self.forge.comments(self.number).into_iter().filter(|comment| comment.by == bot::LOGIN);
        own.map(|comment| Reply(comment.body)).collect()
    }

    pub fn status(&self, stage: &str) -> Option<String> {
        self.status_of(&self.head(), stage)
    }

    fn status_of(&self, commit: &str, stage: &str) -> Option<String> {
        let mut statuses = self.forge.statuses(commit).into_iter();
        let status = statuses.find(|status| status.context == format!("plangate/{stage}"))?;
        Some(format!("{}: {}", status.state, status.description))
    }

    pub fn head(&self) -> String {
        self.copy.tip(&self.branch)
    }

    #[track_caller]
    fn next_containing(&self, words: &str) -> Reply {
        let next = || self.unread().into_iter().find(|(_, reply)| reply.in_full().contains(words));
        let Some((id, reply)) = poll(|| next().filter(|(_, reply)| reply.is_finished())) else {
            panic!("the bot has not finished the comment. Unread:\n{}", self.unread_text());
        };
        self.read.borrow_mut().insert(id);
        reply
    }

    fn unread(&self) -> Vec<(u64, Reply)> {
        let comments = self.forge.comments(self.number).into_iter();
        let unread = comments.filter(|comment| comment.by == bot::LOGIN && !self.read.borrow().contains(&comment.id));
        unread.map(|comment| (comment.id, Reply(comment.body))).collect()
    }

    fn unread_text(&self) -> String {
        self.unread().iter().map(|(_, reply)| format!("{reply}\n")).collect()
    }
}

impl PullRequest<'_> {
    pub fn delete_comment(&self, id: u64) {
        self.forge.delete_comment(self.number, id);
    }

    /// Pushes while the API still reports the old head, as it does for a moment after any push.
    pub fn push_unnoticed(&self, login: &str, files: Files) {
        self.copy.commit(&self.branch, &files);
        self.copy.git(&["push", &self.forge.remote(login), &self.branch]);
    }

    /// Pushes a commit whose committer is `author`, and returns the push's webhook for the test to deliver.
    pub fn push_with_late_webhook(&self, login: &str, files: Files) -> Webhook {
        self.forge.without_webhooks(|| self.push(login, files));
        self.forge.set_committer(self.head(), "author");
        self.forge.last_webhook()
    }

    /// Another program sets a status on the head.
    pub fn report_check(&self, name: &str, state: &str) {
        self.forge.report_check(&self.head(), name, state);
    }

    /// A check run, such as a job of GitHub Actions, ends on the head.
    pub fn finish_check_run(&self, name: &str, conclusion: &'static str) {
        self.forge.finish_check_run(self.head(), name, conclusion);
    }

    /// Sets whether a review's conversation is left unresolved.
    pub fn set_open_thread(&self, is_open: bool) {
        self.forge.change(self.number, "edited", |pull| pull.has_open_thread = is_open);
    }

    /// Sends the merge queue's webhook about a `commit` that it has made from this pull request.
    pub fn merge_group(&self, action: &str, commit: &str) {
        self.forge.announce_merge_group(self.number, action, commit);
    }

    /// The merge method, if the bot has merged this pull request.
    pub fn merged_by_the_bot(&self) -> Option<String> {
        self.forge.bots_merge_method(self.number)
    }

    pub fn retitle(&self) {
        self.forge.change(self.number, "edited", |_| {});
    }

    pub fn set_labels(&self, labels: &[&str]) {
        let action = if labels.is_empty() { "unlabeled" } else { "labeled" };
        self.forge.change(self.number, action, |pull| pull.labels = labels.iter().map(ToString::to_string).collect());
    }

    pub fn mark_ready(&self) {
        self.forge.change(self.number, "ready_for_review", |pull| pull.is_draft = false);
    }

    pub fn retarget(&self, base: &str) {
        self.forge.change(self.number, "edited", |pull| pull.base = base.to_owned());
    }

    /// Merges the pull request into `main`.
    pub fn merge(&self, how: Merge) {
        let Self { copy, forge, .. } = self;
        let commit = how.perform(copy, &self.branch);
        copy.git(&["push", &forge.remote("maintainer"), "main"]);
        forge.change(self.number, "closed", |pull| (pull.is_closed, pull.merge_commit) = (true, Some(commit)));
    }
}

impl<F: Forge> Drop for PullRequest<'_, F> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.unread_text(), "", "the bot said more than the test has read");
        }
    }
}
