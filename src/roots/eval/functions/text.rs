//! The functions on strings.

use std::rc::Rc;

use regex::{Captures, Regex, RegexBuilder};

use crate::roots::eval::{MAX_VALUE_SIZE, UNKNOWN, Value};

/// No function makes a longer text, whatever its arguments repeat.
const MAX_TEXT_LEN: usize = 16 * MAX_VALUE_SIZE;
const MAX_REGEX_SIZE: usize = 1 << 20;

/// Calls a function on strings. Returns `None` for any other function, and if the result is unknown.
pub fn call(name: &str, args: &[Value]) -> Option<Value> {
    let text = |at: usize| args.get(at)?.known_text();
    let test = |holds: fn(&str, &str) -> bool| Some(Value::Bool(holds(&text(0)?, &text(1)?)));
    let result = match (name, args) {
        ("tostring", [Value::Null]) => return Some(Value::Null),
        ("tostring" | "pathexpand", [value]) => value.partial_text()?.to_string(),
        ("trimspace", [value]) => value.partial_text()?.trim().to_owned(),
        ("chomp", [value]) => value.partial_text()?.trim_end_matches(['\r', '\n']).to_owned(),
        ("format", [pattern, values @ ..]) => format(&pattern.partial_text()?, values)?,
        ("formatlist", [pattern, values @ ..]) => return format_each(&pattern.partial_text()?, values),
        ("join", [separator, lists @ ..]) => join(&separator.partial_text()?, lists)?,
        ("lower", [_]) => text(0)?.to_lowercase(),
        ("upper", [_]) => text(0)?.to_uppercase(),
        ("trim", [_, _]) => text(1).and_then(|cut| Some(text(0)?.trim_matches(|c| cut.contains(c)).to_owned()))?,
        ("trimprefix", [_, _]) => text(0)?.strip_prefix(&*text(1)?).unwrap_or(&text(0)?).to_owned(),
        ("trimsuffix", [_, _]) => text(0)?.strip_suffix(&*text(1)?).unwrap_or(&text(0)?).to_owned(),
        ("basename", [_]) => basename(&text(0)?).to_owned(),
        ("dirname", [_]) => dirname(&text(0)?),
        ("replace", [_, _, _]) => replace(&text(0)?, &text(1)?, &text(2)?)?,
        ("substr", [_, offset, length]) => substring(&text(0)?, offset.as_number()?, length.as_number()?),
        ("split", [_, _]) => return split(&text(0)?, &text(1)?),
        ("startswith", [_, _]) => return test(|text, part| text.starts_with(part)),
        ("endswith", [_, _]) => return test(|text, part| text.ends_with(part)),
        ("strcontains", [_, _]) => return test(|text, part| text.contains(part)),
        ("regex", [_, _]) => return Some(matches(&text(0)?, &text(1)?, 1)?.pop().unwrap_or(Value::Error)),
        ("regexall", [_, _]) => return matches(&text(0)?, &text(1)?, MAX_VALUE_SIZE).map(Value::list),
        ("tonumber", [value]) => return value.as_number().map(Value::Number),
        ("tobool", [value]) => return value.as_bool().map(Value::Bool),
        _ => return None,
    };
    Some(Value::text(result))
}

fn split(separator: &str, text: &str) -> Option<Value> {
    let has_room = !separator.is_empty() && text.matches(separator).count() < MAX_VALUE_SIZE;
    has_room.then(|| Value::list(text.split(separator).map(Value::text)))
}

fn join(separator: &str, lists: &[Value]) -> Option<String> {
    let lists: Vec<_> = lists.iter().map(Value::items).collect::<Option<_>>()?;
    let parts: Vec<_> = lists.into_iter().flatten().map(Value::interpolated).collect();
    (parts.len().saturating_mul(separator.len()) < MAX_TEXT_LEN).then(|| parts.join(separator))
}

/// A verb with flags, other than the zeros of `%02d`, gives an unknown part.
fn format(pattern: &str, values: &[Value]) -> Option<String> {
    let mut result = String::new();
    let mut rest = pattern;
    let mut next = 0;
    while result.len() < MAX_TEXT_LEN
        && let Some((before, verb)) = rest.split_once('%')
    {
        let end = verb.find(|c: char| c.is_ascii_alphabetic() || c == '%')?;
        let flags = &verb[..end];
        let letter = &verb[end..=end];
        result += before;
        rest = &verb[end + 1..];
        if letter == "%" {
            result += "%";
            continue;
        }
        let (flags, position) = flags.split_once('[').unwrap_or((flags, ""));
        next = position.trim_end_matches(']').parse().unwrap_or(next + 1);
        let value = values.get(usize::checked_sub(next, 1)?)?.interpolated();
        let zeros = flags.strip_prefix('0').and_then(|width| width.parse::<u8>().ok()).zip(value.parse::<u64>().ok());
        match (flags, letter, zeros) {
            ("", "s" | "d" | "v", _) => result += &value,
            (_, "d", Some((width, number))) => result += &format!("{number:0width$}", width = width.into()),
            _ => result += UNKNOWN,
        }
    }
    (result.len() < MAX_TEXT_LEN).then(|| result + rest)
}

fn format_each(pattern: &str, values: &[Value]) -> Option<Value> {
    let length = values.iter().find_map(Value::items).map_or(1, <[Value]>::len);
    let pick =
        |at: usize| values.iter().map(move |value| value.items().map_or(Some(value), |items| items.get(at)).cloned());
    let mut result = Vec::new();
    let mut bytes = 0;
    for at in 0..length {
        let text = format(pattern, &pick(at).collect::<Option<Vec<_>>>()?)?;
        bytes = Some(bytes + text.len()).filter(|bytes| *bytes < MAX_TEXT_LEN)?;
        result.push(Value::text(text));
    }
    values.iter().all(|value| *value.decided() != Value::Unknown).then(|| Value::list(result))
}

fn basename(path: &str) -> &str {
    match path.trim_end_matches('/').rsplit('/').next() {
        Some(name) if !name.is_empty() => name,
        _ if path.is_empty() => ".",
        _ => "/",
    }
}

/// The engine also cleans the result of `.` and `..`.
fn dirname(path: &str) -> String {
    let mut kept = Vec::new();
    for segment in path.rsplit_once('/').map_or("", |(dir, _)| dir).split('/') {
        match segment {
            "" | "." => {}
            ".." if kept.last().is_some_and(|last| *last != "..") => _ = kept.pop(),
            name => kept.push(name),
        }
    }
    match (path.starts_with('/'), kept.join("/")) {
        (true, relative) => format!("/{relative}"),
        (false, relative) if relative.is_empty() => ".".to_owned(),
        (false, relative) => relative,
    }
}

/// A search text between two slashes is a regex.
fn replace(text: &str, needle: &str, replacement: &str) -> Option<String> {
    if (text.len() + 1).saturating_mul(replacement.len()) > MAX_TEXT_LEN {
        return None;
    }
    Some(match needle.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) {
        Some(pattern) => regex(pattern)?.replace_all(text, replacement).into_owned(),
        None => text.replace(needle, replacement),
    })
}

/// A negative offset counts from the end, and a negative length takes the rest.
fn substring(text: &str, offset: f64, length: f64) -> String {
    let start = if offset < 0.0 { text.chars().count() as f64 + offset } else { offset };
    text.chars().skip(start as usize).take(if length < 0.0 { usize::MAX } else { length as usize }).collect()
}

fn regex(pattern: &str) -> Option<Regex> {
    RegexBuilder::new(pattern).size_limit(MAX_REGEX_SIZE).build().ok()
}

/// Each match is its text, the list of its groups, or the map of its named groups.
fn matches(pattern: &str, text: &str, max_matches: usize) -> Option<Vec<Value>> {
    let regex = regex(pattern)?;
    let value = |found: Captures<'_>| {
        let mut groups = found.iter().map(|group| group.map_or(Value::Null, |group| Value::text(group.as_str())));
        match regex.capture_names().nth(1) {
            None => groups.next().unwrap_or(Value::Null),
            Some(None) => Value::list(groups.skip(1)),
            Some(Some(_)) => Value::map(regex.capture_names().flatten().map(Rc::from).zip(groups.skip(1))),
        }
    };
    Some(regex.captures_iter(text).take(max_matches / regex.captures_len() + 1).take(max_matches).map(value).collect())
}
