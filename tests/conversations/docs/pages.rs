//! The manual's pages. They are read when a test runs, so that editing one needs no build.

use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use walkdir::WalkDir;

pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Page {
    pub path: PathBuf,
    text: String,
}

pub struct YamlExample {
    /// The page and the line, as in `docs/tutorial.md:12`.
    pub place: String,
    pub text: String,
}

impl Page {
    pub fn read(path: &Path) -> Self {
        Self { path: path.to_owned(), text: std::fs::read_to_string(path).unwrap() }
    }

    /// Each Markdown event, with the offset at which it starts.
    pub fn events(&self) -> impl Iterator<Item = (Event<'_>, usize)> {
        Parser::new_ext(&self.text, Options::ENABLE_TABLES).into_offset_iter().map(|(event, at)| (event, at.start))
    }

    pub fn place(&self, offset: usize) -> String {
        let line = self.text[..offset].matches('\n').count() + 1;
        format!("{}:{line}", self.path.strip_prefix(CHECKOUT).unwrap().display())
    }
}

impl YamlExample {
    /// The file that a comment on the first line names, as in `# repos.yaml`.
    pub fn file_name(&self) -> Option<&str> {
        let path = self.text.lines().next()?.strip_prefix("# ")?.split_whitespace().next()?;
        let name = path.trim_end_matches([',', ':']).rsplit('/').next()?;
        (name.ends_with(".yaml") || name.ends_with(".yml")).then_some(name)
    }
}

pub fn pages() -> Vec<Page> {
    let tops = ["README.md", "atlantis-compat.md", "docs"].map(|top| Path::new(CHECKOUT).join(top));
    let files = tops.iter().flat_map(|top| WalkDir::new(top).sort_by_file_name()).map(Result::unwrap);
    let pages = files.filter(|file| file.path().extension().is_some_and(|extension| extension == "md"));
    pages.map(|file| Page::read(file.path())).collect()
}

pub fn yaml_examples() -> Vec<YamlExample> {
    let mut examples = Vec::new();
    for page in pages() {
        let mut open = None;
        for (event, offset) in page.events() {
            match event {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info)))
                    if matches!(info.split_whitespace().next(), Some("yaml" | "yml")) =>
                {
                    open = Some(YamlExample { place: page.place(offset), text: String::new() });
                }
                Event::Text(text) => open.iter_mut().for_each(|example| example.text.push_str(&text)),
                Event::End(TagEnd::CodeBlock) => examples.extend(open.take()),
                _ => {}
            }
        }
    }
    examples
}
