//! A headless Chromium, driven over WebDriver. Every method blocks, so that test bodies need no `await`.

use std::{
    net::{TcpListener, TcpStream},
    process::{Child, Stdio},
};

use fantoccini::{
    Client, ClientBuilder, Locator,
    actions::{InputSource, KeyAction, KeyActions},
    elements::Element,
    key::Key,
    wd::WebDriverCompatibleCommand,
};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use url::Url;

use crate::support::{eventually, isolated};

const FLAGS: [&str; 10] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
    // With these two flags Chromium reaches nothing but loopback, whatever a page or the browser itself asks for.
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];
const MAX_TAB_PRESSES: usize = 60;

pub struct Browser {
    client: Client,
    runtime: Runtime,
    _driver: Chromedriver,
}

struct Chromedriver {
    process: Child,
    port: u16,
    home: TempDir,
}

/// A WebDriver command that only chromedriver has: its path below the session, and its body.
#[derive(Debug)]
struct VendorCommand(&'static str, Value);

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Browser {
    pub fn start() -> Self {
        let driver = Chromedriver::start();
        let mut flags = FLAGS.map(str::to_owned).to_vec();
        flags.push(format!("--user-data-dir={}/profile", driver.home.path().display()));
        if rustix::process::geteuid().is_root() {
            flags.push("--no-sandbox".to_owned());
        }
        let capabilities = json!({
            "goog:chromeOptions": { "binary": which::which("chromium").expect("no chromium on PATH"), "args": flags },
            "goog:loggingPrefs": { "browser": "SEVERE" },
            "timeouts": { "implicit": 10_000, "pageLoad": 60_000 },
            "unhandledPromptBehavior": "dismiss and notify",
        });

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(serde_json::from_value(capabilities).unwrap());
        let client = runtime.block_on(builder.connect(&format!("http://127.0.0.1:{}", driver.port))).unwrap();
        let browser = Self { client, runtime, _driver: driver };
        browser.set_screen(1280, 800, 1.0);
        browser
    }

    pub fn set_screen(&self, width: u32, height: u32, pixel_ratio: f64) {
        let screen =
            json!({ "width": width, "height": height, "deviceScaleFactor": pixel_ratio, "mobile": width < 600 });
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
    }

    /// `scheme` is `light` or `dark`.
    pub fn set_color_scheme(&self, scheme: &str) {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        self.devtools("Emulation.setEmulatedMedia", json!({ "features": features }));
    }

    pub fn clear_cookies(&self) {
        self.devtools("Network.clearBrowserCookies", json!({}));
    }

    #[track_caller]
    pub fn visit(&self, url: &str) {
        self.runtime.block_on(self.client.goto(url)).unwrap();
    }

    pub fn url(&self) -> String {
        self.runtime.block_on(self.client.current_url()).unwrap().into()
    }

    /// Clicks a link or a button, and waits for the page that it leads to.
    #[track_caller]
    pub fn click(&self, locator: Locator) {
        let element = self.find(locator);
        self.mark_page();
        self.runtime.block_on(element.click()).unwrap();
        self.wait_for_next_page();
    }

    #[track_caller]
    pub fn click_button(&self, label: &str) {
        self.click(Locator::XPath(&format!("//button[starts-with(normalize-space(), '{label}')]")));
    }

    #[track_caller]
    pub fn fill_in(&self, selector: &str, text: &str) {
        let field = self.find(Locator::Css(selector));
        self.runtime.block_on(field.clear()).unwrap();
        self.runtime.block_on(field.send_keys(text)).unwrap();
    }

    #[track_caller]
    pub fn select(&self, selector: &str, label: &str) {
        self.runtime.block_on(self.find(Locator::Css(selector)).select_by_label(label)).unwrap();
    }

    /// Types wherever the focus is.
    pub fn press(&self, keys: &str) {
        let mut actions = KeyActions::new("keyboard".to_owned());
        for value in keys.chars() {
            actions = actions.then(KeyAction::Down { value }).then(KeyAction::Up { value });
        }
        self.runtime.block_on(self.client.perform_actions(actions)).unwrap();
    }

    /// Presses Enter, and waits for the page that it leads to.
    #[track_caller]
    pub fn submit(&self) {
        self.mark_page();
        self.press(&Key::Enter);
        self.wait_for_next_page();
    }

    /// Moves the focus with the Tab key alone, to an element that matches `selector` and contains `text`.
    #[track_caller]
    pub fn tab_to(&self, selector: &str, text: &str) {
        let has_focus = format!(
            "document.activeElement.matches({}) && document.activeElement.textContent.includes({})",
            json!(selector),
            json!(text)
        );
        for _ in 0..MAX_TAB_PRESSES {
            self.press(&Key::Tab);
            if self.evaluate(&has_focus) == true {
                let outline = self.evaluate("getComputedStyle(document.activeElement).outlineStyle");
                assert_ne!(outline, "none", "the focus on {selector} {text} does not show");
                return;
            }
        }
        panic!("the Tab key does not reach {selector} {text}");
    }

    /// The mark lasts until the browser loads a page.
    pub fn mark_page(&self) {
        self.evaluate("window.isMarked = true");
    }

    pub fn is_page_marked(&self) -> bool {
        self.evaluate("window.isMarked") == true
    }

    /// The value of a JavaScript expression. A promise is awaited.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.runtime.block_on(self.client.execute(&format!("return ({expression})"), Vec::new())).unwrap()
    }

    #[track_caller]
    pub fn evaluate_to_string(&self, expression: &str) -> String {
        serde_json::from_value(self.evaluate(expression)).unwrap()
    }

    /// The text of every element that matches, including the parts that are folded away.
    pub fn text(&self, selector: &str) -> String {
        let elements = format!("[...document.querySelectorAll({})]", json!(selector));
        self.evaluate_to_string(&format!(r"{elements}.map(element => element.textContent).join('\n')"))
    }

    /// The text that a person sees in the first element that matches.
    pub fn visible_text(&self, selector: &str) -> String {
        self.evaluate_to_string(&format!(
            "(found => found?.checkVisibility() ? found.innerText : '')(document.querySelector({}))",
            json!(selector)
        ))
    }

    pub fn go_back(&self) {
        self.runtime.block_on(self.client.back()).unwrap();
    }

    /// Fetches `url` with the cookies of the open page, and follows no redirect.
    pub fn download(&self, url: &str) -> String {
        self.evaluate_to_string(&format!("fetch({}, {{redirect: 'manual'}}).then(answer => answer.text())", json!(url)))
    }

    /// The HTTP status that the open page came with.
    pub fn status(&self) -> u64 {
        self.evaluate("performance.getEntriesByType('navigation')[0].responseStatus").as_u64().unwrap()
    }

    /// The console's errors since the last call.
    pub fn take_console_errors(&self) -> Vec<Value> {
        serde_json::from_value(self.issue(VendorCommand("se/log", json!({ "type": "browser" })))).unwrap()
    }

    /// Sends a command of the DevTools protocol, for what WebDriver has no command for.
    pub fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.issue(VendorCommand("goog/cdp/execute", json!({ "cmd": command, "params": parameters })))
    }

    #[track_caller]
    pub fn assert_at(&self, prefix: &str) {
        assert!(self.url().starts_with(prefix), "the browser is not at {prefix}");
    }

    #[track_caller]
    pub fn assert_text(&self, selector: &str, expected: &[&str]) {
        let text = self.text(selector);
        for words in expected {
            assert!(text.contains(words), "{selector} does not say {words:?}");
        }
    }

    /// Fails also if there is no text to look at.
    #[track_caller]
    pub fn assert_no_text(&self, selector: &str, forbidden: &[&str]) {
        let text = self.text(selector);
        assert!(!text.is_empty(), "there is no {selector}");
        for words in forbidden {
            assert!(!text.contains(words), "{selector} says {words:?}");
        }
    }

    #[track_caller]
    pub fn assert_no_element(&self, selector: &str) {
        let found = self.evaluate(&format!("document.querySelector({})?.outerHTML", json!(selector)));
        assert!(found.is_null(), "there is a {selector}: {found}");
    }

    /// chromedriver waits for the element to appear.
    #[track_caller]
    fn find(&self, locator: Locator) -> Element {
        self.runtime.block_on(self.client.find(locator)).unwrap()
    }

    #[track_caller]
    fn wait_for_next_page(&self) {
        eventually("the next page loads", || {
            self.evaluate("!window.isMarked && document.readyState == 'complete'") == true
        });
    }

    fn issue(&self, command: VendorCommand) -> Value {
        self.runtime.block_on(self.client.issue_cmd(command)).unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let script = r"return location.href + '\n' + document.body.innerText.slice(0, 3000)";
            if let Ok(Value::String(page)) = self.runtime.block_on(self.client.execute(script, Vec::new())) {
                eprintln!("The browser shows {page}");
            }
        }
        // Only closing the session ends Chromium, which would outlive a killed chromedriver.
        _ = self.runtime.block_on(self.client.clone().close());
    }
}

impl Chromedriver {
    fn start() -> Self {
        let home = TempDir::new().unwrap();
        let port = free_port();
        let mut command = isolated("chromedriver", home.path());
        command.arg(format!("--port={port}")).stdout(Stdio::null());
        let driver = Self { process: command.spawn().expect("no chromedriver on PATH"), port, home };
        eventually("chromedriver listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        driver
    }
}

impl Drop for Chromedriver {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

impl WebDriverCompatibleCommand for VendorCommand {
    fn endpoint(&self, base: &Url, session: Option<&str>) -> Result<Url, url::ParseError> {
        base.join(&format!("session/{}/{}", session.unwrap(), self.0))
    }

    fn method_and_body(&self, _url: &Url) -> (http::Method, Option<String>) {
        (http::Method::POST, Some(self.1.to_string()))
    }
}
