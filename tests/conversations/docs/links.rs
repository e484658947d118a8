//! Checks that the manual's relative links lead to files and headings that exist.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, LinkType, Tag, TagEnd};

use super::pages::{Page, pages};

/// The anchors that GitHub gives the page's headings. It numbers a heading that is repeated.
fn anchors(page: &Page) -> BTreeSet<String> {
    let (mut anchors, mut heading) = (BTreeSet::new(), String::new());
    for (event, _) in page.events() {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading.push_str(&text),
            Event::End(TagEnd::Heading(_)) => {
                let anchor = heading.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
                let anchor = anchor.replace(' ', "-");
                let mut candidates = [anchor.clone()].into_iter().chain((1..).map(|count| format!("{anchor}-{count}")));
                anchors.insert(candidates.find(|candidate| !anchors.contains(candidate)).unwrap());
            }
            _ => {}
        }
    }
    anchors
}

fn resolves(link: &str, from: &Page) -> bool {
    let link = percent_decode_str(link).decode_utf8_lossy();
    let (file, anchor) = link.split_once('#').map_or((&*link, None), |(file, anchor)| (file, Some(anchor)));
    let target = if file.is_empty() { from.path.clone() } else { from.path.parent().unwrap().join(file) };
    target.exists() && anchor.is_none_or(|anchor| target.is_file() && anchors(&Page::read(&target)).contains(anchor))
}

#[test]
fn every_relative_link_resolves() {
    let mut broken = Vec::new();
    for page in pages() {
        for (event, offset) in page.events() {
            if let Event::Start(Tag::Link { dest_url, link_type, .. } | Tag::Image { dest_url, link_type, .. }) = event
                && link_type != LinkType::Email
                && url::Url::parse(&dest_url).is_err()
                && !resolves(&dest_url, &page)
            {
                broken.push(format!("{}: {dest_url}", page.place(offset)));
            }
        }
    }
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
}
