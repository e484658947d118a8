//! A person on the web pages, who has signed in with GitHub.

use std::{cell::RefCell, collections::BTreeMap};

use regex::Regex;
use url::Url;

use super::{Answer, Browser, World, location};

/// What the bot is told its address is. A [`Visitor`] sends the requests to where the bot really listens.
pub const PAGES_URL: &str = "https://plangate.test";

pub struct Visitor<'w> {
    world: &'w World,
    pub browser: RefCell<Browser>,
}

impl<'w> Visitor<'w> {
    pub fn sign_in(world: &'w World, login: &str) -> Self {
        let mut browser = Browser::default();
        world.forge.sign_in(login);
        let entrance = browser.begin_sign_in(world).0;
        let callback = Url::parse(&location(&browser.get(&entrance))).unwrap();
        location(&browser.get(&format!("{}/auth/callback?{}", world.bot().url(), callback.query().unwrap())));
        Self { world, browser: browser.into() }
    }

    pub fn get(&self, route: &str) -> Answer {
        self.browser.borrow_mut().get(&format!("{}{route}", self.world.bot().url()))
    }

    /// The text of a page that must open.
    #[track_caller]
    pub fn read(&self, route: &str) -> PageText {
        let answer = self.get(route);
        assert_eq!(answer.status, 200, "{route}: {answer}");
        PageText::of(&answer)
    }

    /// Posts to `route` the hidden fields of `page`, and `button`.
    pub fn submit(&self, page: &Answer, route: &str, button: (&str, &str)) -> Answer {
        let hidden = Regex::new(r#"type="hidden" name="(\w+)" value="([^"]*)""#).unwrap();
        let fields = hidden.captures_iter(&page.body).map(|field| (field[1].to_owned(), field[2].to_owned()));
        let form: BTreeMap<_, _> = fields.chain([(button.0.to_owned(), button.1.to_owned())]).collect();
        self.browser.borrow_mut().send("POST", &format!("{}{route}", self.world.bot().url()), &form)
    }

    /// Presses a button on the page of a pull request, answers its question with yes, and returns the page again.
    #[track_caller]
    pub fn press(&self, route: &str, command: &str) -> PageText {
        let question = self.get(&format!("{}?command={command}", route.replace("/pulls/", "/confirm/")));
        self.read(&location(&self.submit(&question, route, ("command", command))))
    }

    /// The commands of the buttons on the page of a pull request.
    pub fn buttons(&self, route: &str) -> String {
        let button = Regex::new(r#"<button name="command" value="(\w+)""#).unwrap();
        button.captures_iter(&self.get(route).body).map(|found| found[1].to_owned()).collect::<Vec<_>>().join(" ")
    }
}

/// What a page says, without its markup and with single spaces.
pub struct PageText(pub String);

impl PageText {
    pub fn of(answer: &Answer) -> Self {
        let inline = Regex::new(r"</?(code|strong|a)\b[^>]*>").unwrap().replace_all(&answer.body, "");
        let text = Regex::new(r"<[^>]*>").unwrap().replace_all(&inline, " ").replace("&#39;", "'");
        Self(text.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    #[track_caller]
    pub fn assert_says(&self, expected: &[&str]) -> &Self {
        expected.iter().for_each(|words| assert!(self.0.contains(words), "{words:?} is not in: {}", self.0));
        self
    }

    #[track_caller]
    pub fn assert_lacks(&self, forbidden: &[&str]) -> &Self {
        forbidden.iter().for_each(|words| assert!(!self.0.contains(words), "{words:?} is in: {}", self.0));
        self
    }
}

/// The route of a pull request's page.
pub fn pull_page(number: u64) -> String {
    format!("/pulls/127.0.0.1/acme/infra/{number}")
}

/// The route of the first run that a comment links to.
pub fn run_page(comment: &super::Reply) -> String {
    Regex::new(r"/runs/\d+").unwrap().find(comment.in_full()).unwrap().as_str().to_owned()
}
