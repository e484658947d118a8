//! The bot with its web pages on a private copy of the demo's repository, and the pull requests that the tests look at.

use fantoccini::Locator;

use super::chromium::{Browser, free_port};
use crate::{
    demo::repository::{self, set},
    support::{Files, Gitea, PullRequest, World, eventually, file, required_env, run_page},
};

pub const UPGRADE_TITLE: &str = "Upgrade the orders database";
/// Selects the bot's comments on Gitea's page of a pull request.
pub const BOT_COMMENTS: &str = ".comment:has(a.author[href$='/bot'])";
const STORAGE: &str = "live/prod/data/storage.tf";

pub type Pull<'a> = PullRequest<'a, Gitea>;

pub enum SignIn {
    /// Through Gitea's OAuth2.
    Forge,
    /// With Gitea as the OIDC provider, which lets in only those who have this `CLAIM=VALUE`.
    Oidc(&'static str),
    Off,
}

pub struct Site {
    pub browser: Browser,
    pub world: World<Gitea>,
    pub url: String,
    pub gitea_url: String,
}

/// A change to `live/prod/data` that adds, changes, replaces and destroys resources.
pub fn storage_upgrade() -> Files {
    file(STORAGE, include_str!("roots/storage-after.tf"))
}

impl Site {
    pub fn start(sign_in: SignIn) -> Self {
        Self::start_on(Gitea::new_repository(), sign_in)
    }

    /// `maintainer` is the admin of the pages.
    pub fn start_on(gitea: Gitea, sign_in: SignIn) -> Self {
        gitea.make_private();
        let gitea_url = required_env("PLANGATE_TEST_GITEA_URL");
        // Gitea and the bot must both know the address of the pages before the bot starts.
        let port = free_port();
        let url = format!("http://127.0.0.1:{port}");

        let mut builder = World::builder().repos(include_str!("repos.yaml"));
        builder = builder.flag(format!("--port={port}")).flag(format!("--atlantis-url={url}"));
        if !matches!(sign_in, SignIn::Off) {
            let [id, secret] = gitea.add_application(&format!("{url}/auth/callback"));
            builder = builder.flag(format!("--web-client-id={id}")).env("PLANGATE_WEB_CLIENT_SECRET", &secret);
            builder = builder.flag("--web-admins=maintainer");
        }
        if let SignIn::Oidc(claim) = sign_in {
            builder = builder.flag(format!("--web-oidc-issuer={gitea_url}")).flag(format!("--web-oidc-allow={claim}"));
            builder = builder.flag("--web-oidc-login-claim=preferred_username");
        }
        let world = repository::start(builder, gitea, file(STORAGE, include_str!("roots/storage-before.tf")));
        Self { browser: Browser::start(), world, url, gitea_url }
    }

    /// `author` opens a pull request, and its plans succeed.
    #[track_caller]
    pub fn open(&self, title: &str, files: Files) -> Pull<'_> {
        let pr = self.world.open_as("author", title, files);
        pr.assert_success("plan");
        pr.checked();
        pr
    }

    /// A pull request with five roots in two environments, and every kind of change.
    pub fn open_upgrade(&self) -> Pull<'_> {
        let files = storage_upgrade()
            .and(set("live/stage/network", "zones", "3"))
            .and(set("live/stage/data", "storage_gb", "50"))
            .and(set("live/stage/app", "replicas", "4"))
            .and(set("live/prod/app", "replicas", "4"));
        self.open(UPGRADE_TITLE, files)
    }

    /// A pull request with HTML and Markdown in its title and in its plan.
    pub fn open_markup(&self) -> Pull<'_> {
        let files = file("live/dev/network/banner.tf", include_str!("roots/markup.tf"));
        self.open("Show a banner <img src=x onerror=window.hasRun=1>", files)
    }

    /// A pull request whose apply has started, and waits halfway for [`Self::finish_migration`].
    pub fn start_migration(&self) -> Pull<'_> {
        let files = file("live/dev/app/migration.tf", include_str!("roots/migration.tf"));
        let pr = self.open("Migrate the shop's tables", files);
        pr.approved_by("reviewer");
        pr.comment("author", "/apply");
        eventually("the apply starts", || pr.status("apply").is_some_and(|status| status.contains("Applying")));
        pr
    }

    pub fn finish_migration(&self, pr: &Pull) {
        std::fs::write(self.world.path("go-on"), "").unwrap();
        pr.assert_success("apply");
        pr.reply();
    }

    /// Returns a pull request that is applied and holds `live/dev/app`, and the address of the apply's page.
    pub fn apply_migration(&self) -> (Pull<'_>, String) {
        let pr = self.start_migration();
        self.finish_migration(&pr);
        let run = run_page(&pr.comment_number(1));
        (pr, self.page(&run))
    }

    /// Makes something for every kind of page to show, and returns each page's name and address.
    pub fn one_of_each_page(&self) -> Vec<(&'static str, String)> {
        let (upgrade, markup, (applied, run)) = (self.open_upgrade(), self.open_markup(), self.apply_migration());
        let failure = set("live/stage/network", "zones", "3").and(set("live/stage/app", "replicas", "var.replicas"));
        let failure = self.world.open_as("author", "Make the replicas a setting", failure);
        failure.planned();
        let waiting = self.open("Run more replicas in dev", set("live/dev/app", "replicas", "3"));
        waiting.approved_by("reviewer");
        waiting.comment("author", "/apply");
        waiting.wait_for_progress("holds");
        waiting.read_all();
        let root = format!("/roots/127.0.0.1/{}/infra?dir=live/dev/app", self.world.forge.organization());
        vec![
            ("environments", self.page("/")),
            ("queue", self.page("/queue")),
            ("root", self.page(&root)),
            ("pull-request", self.pull_page(upgrade.number)),
            ("markup", self.pull_page(markup.number)),
            ("failure", self.pull_page(failure.number)),
            ("waiting", self.pull_page(waiting.number)),
            ("question", self.pull_page(applied.number).replace("/pulls/", "/confirm/") + "?command=unlock"),
            ("run", run),
            ("audit", self.page("/audit")),
            ("not-found", self.page("/nope")),
        ]
    }

    /// Asks for `url` in a browser without cookies, and goes through Gitea's pages. Returns whether Gitea asked for consent.
    #[track_caller]
    pub fn sign_in(&self, login: &str, url: &str) -> bool {
        let browser = &self.browser;
        browser.clear_cookies();
        browser.visit(url);
        self.assert_at_gitea_login();
        browser.fill_in("#user_name", login);
        browser.fill_in("#password", &Gitea::password());
        browser.submit();
        let asks_for_consent = browser.url().starts_with(&format!("{}/login/oauth/authorize", self.gitea_url));
        if asks_for_consent {
            browser.click(Locator::Id("authorize-app"));
        }
        browser.assert_at(&self.page("/"));
        asks_for_consent
    }

    #[track_caller]
    pub fn assert_at_gitea_login(&self) {
        self.browser.assert_at(&format!("{}/user/login", self.gitea_url));
    }

    pub fn page(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }

    pub fn pull_page(&self, number: u64) -> String {
        self.page(&format!("/pulls/127.0.0.1/{}/infra/{number}", self.world.forge.organization()))
    }

    pub fn gitea_pull_page(&self, number: u64) -> String {
        format!("{}/pulls/{number}", self.world.forge.repository_url())
    }
}
