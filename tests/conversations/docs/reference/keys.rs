//! Turns a JSON Schema into a page with one section for each kind of map.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt::Write,
};

use serde_json::Value;

const MAIN_KEYS: [&str; 4] = ["repos", "environments", "dirs", "projects"];

/// The page and the heading that describe each definition, so that a map which several keys take is described once.
#[derive(Default)]
pub struct Sections(BTreeMap<String, (String, String)>);

/// What a key takes, without the lists and maps of names around it.
#[derive(Default)]
struct Takes<'a> {
    kinds: Vec<&'static str>,
    words: Vec<String>,
    /// The name and the schema of the definition, if the key takes a map with fixed keys.
    map: Option<(&'a str, &'a Value)>,
}

impl Sections {
    pub fn describe(&mut self, page_name: &str, schema: &Value) -> String {
        let mut page = String::new();
        let mut waiting = VecDeque::from([("Top level".to_owned(), schema)]);
        while let Some((heading, map)) = waiting.pop_front() {
            write!(page, "\n## {heading}\n\n").unwrap();
            let mut inner = Vec::new();
            for (key, property, is_required) in keys(map) {
                let description = property["description"].as_str();
                let description = description.unwrap_or_else(|| panic!("{key} in {heading} needs a doc comment"));
                let mut takes = Takes::default();
                takes.add(property, &schema["definitions"]);
                if has_no_effect(property) {
                    takes = Takes::default();
                }
                let mut name = format!("`{key}`");
                if let Some((definition, map)) = takes.map {
                    let (file, section) = self.0.entry(definition.to_owned()).or_insert_with(|| {
                        let section = heading_of(definition, key);
                        inner.push((section.clone(), map));
                        (page_name.to_owned(), section)
                    });
                    let file = if file == page_name { "" } else { file.as_str() };
                    name = format!("[{name}]({file}#{})", section.to_lowercase().replace(' ', "-"));
                }
                let notes = is_required.then_some("required").into_iter().chain(takes.kinds).map(str::to_owned);
                let notes = notes.chain(takes.words).collect::<Vec<_>>().join(", ").replace("list, `", "list of `");
                let notes = if notes.is_empty() { notes } else { format!(" ({notes})") };
                writeln!(page, "- {name}{notes}: {}", description.replace('\n', " ")).unwrap();
            }
            inner.into_iter().rev().for_each(|section| waiting.push_front(section));
        }
        page
    }
}

/// A section is named after its key, unless several keys take that map.
fn heading_of(definition: &str, key: &str) -> String {
    match definition {
        "Credentials" => "Credentials of a phase",
        "ExtraArgs" => "Built-in steps",
        "HookEntry" => "Hooks",
        "RunEntry" => "run and multienv",
        "Stage" => "Stages",
        _ => key,
    }
    .to_owned()
}

/// The keys of a map, with the required and the main ones first. A step is one of several maps that have one key each.
fn keys(map: &Value) -> Vec<(&str, &Value, bool)> {
    let is_required = |key: &str| items(&map["required"]).any(|required| required == key);
    let own = map["properties"].as_object().into_iter().flatten();
    let mut keys: Vec<_> = own.map(|(key, property)| (key.as_str(), property, is_required(key))).collect();
    keys.sort_by_key(|(key, property, is_required)| (!is_required, !MAIN_KEYS.contains(key), has_no_effect(property)));
    keys.extend(items(&map["oneOf"]).filter_map(|choice| Some((choice["required"][0].as_str()?, choice, false))));
    keys
}

fn has_no_effect(property: &Value) -> bool {
    property["description"].as_str().is_some_and(|description| description.starts_with("No effect"))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl<'a> Takes<'a> {
    fn add(&mut self, schema: &'a Value, definitions: &'a Value) {
        if let Some(name) = schema["$ref"].as_str().and_then(|path| path.rsplit('/').next()) {
            match &definitions[name] {
                choices if keys(choices).is_empty() => self.add(choices, definitions),
                map => self.map = Some((name, map)),
            }
        }
        let words = items(&schema["enum"]).chain([&schema["const"]]).filter_map(Value::as_str);
        self.words.extend(words.map(|word| format!("`{word}`")));
        // Text also takes numbers and booleans, so only the first type tells what a key is for.
        self.kinds.extend(match schema["type"].as_str().or(schema["type"][0].as_str()) {
            Some("array") => Some("list"),
            Some("boolean") => Some("boolean"),
            Some("integer" | "number") => Some("number"),
            Some("object") if schema["additionalProperties"].is_object() => Some("map"),
            _ => None,
        });
        let alternatives = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|keyword| items(&schema[keyword]));
        let contents = [&schema["items"], &schema["additionalProperties"]];
        let of_a_step = schema["properties"].as_object().into_iter().flat_map(|properties| properties.values());
        for inner in alternatives.chain(contents).chain(of_a_step).filter(|inner| inner.is_object()) {
            self.add(inner, definitions);
        }
    }
}
