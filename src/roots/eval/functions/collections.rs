//! The functions on lists, sets and maps.

use std::{collections::BTreeSet, rc::Rc};

use crate::roots::eval::{Fields, MAX_VALUE_SIZE, Value};

/// The engines refuse a longer `range`.
const MAX_RANGE_LEN: usize = 1024;

/// Calls a function whose cost does not grow with the collection. Returns `None` for any other function, and if the
/// result is unknown.
pub fn pick(name: &str, args: &[Value]) -> Option<Value> {
    Some(match (name, args) {
        ("lookup", [map, key]) => map.field(&key.known_text()?),
        ("lookup", [map, key, default]) => match map.field(&key.known_text()?) {
            Value::Error => default.clone(),
            Value::Unknown => Value::any_of([Value::Unknown, default.clone()]),
            found => found.with_untaken([default.clone()]),
        },
        ("element", [list, at]) => list.items()?[at.as_index()?.checked_rem(list.items()?.len())?].clone(),
        ("one", [list]) => list.items()?.first().cloned().unwrap_or(Value::Null),
        ("length", [Value::Text(_)]) => Value::Number(args[0].known_text()?.chars().count() as f64),
        // A set's unknown items may turn out to be equal.
        ("length", [set @ Value::Set(_)]) if !set.is_known() => return None,
        ("length", [value]) => Value::Number(value.items().map(<[_]>::len).or(value.fields().map(<[_]>::len))? as f64),
        ("tomap", [map]) => map.clone(),
        _ => return None,
    })
}

/// Calls any other function on collections. Returns `None` if the function or its result is unknown.
pub fn call(name: &str, args: &[Value]) -> Option<Value> {
    let lists = || args.iter().map(Value::items).collect::<Option<Vec<_>>>();
    let numbers = || args.iter().map(Value::as_number).collect::<Option<Vec<_>>>();
    Some(match (name, args) {
        ("merge", _) => merge(args),
        ("keys", [map]) => Value::list(map.fields()?.iter().map(|(name, _)| Value::Text(name.clone()))),
        ("values", [map]) => Value::list(map.fields()?.iter().map(|(_, value)| value.clone())),
        ("zipmap", [keys, values]) => Value::map(texts(keys)?.into_iter().zip(values.items()?.iter().cloned())),
        ("tolist", [list]) => Value::list(list.items()?.to_vec()),
        ("toset", [list]) => Value::set(list.items()?.to_vec()),
        ("concat", _) => Value::list(lists()?.concat()),
        ("setunion", _) => Value::set(lists()?.concat()),
        ("setsubtract", [all, others]) => {
            let others: BTreeSet<_> = texts(others)?.into_iter().collect();
            Value::set(texts(all)?.into_iter().filter(|text| !others.contains(text)).map(Value::Text))
        }
        ("setproduct", _) => product(&lists()?)?,
        ("flatten", [list]) => Value::list(flatten(list.items()?)?),
        ("reverse", [list]) => Value::list(list.items()?.iter().rev().cloned()),
        ("slice", [list, from, to]) => Value::list(list.items()?.get(from.as_index()?..to.as_index()?)?.to_vec()),
        ("sort", [list]) => {
            let mut texts = texts(list)?;
            texts.sort();
            Value::list(texts.into_iter().map(Value::Text))
        }
        ("distinct", [list]) => {
            let mut seen = BTreeSet::new();
            Value::list(texts(list)?.into_iter().filter(|text| seen.insert(text.clone())).map(Value::Text))
        }
        ("compact", [list]) => {
            let set = Value::list(list.items()?.iter().filter(|item| *item.decided() != Value::Null).cloned());
            Value::list(texts(&set)?.into_iter().filter(|text| !text.is_empty()).map(Value::Text))
        }
        ("contains", [list, needle]) => Value::Bool(index_of(list, needle)? != Value::Error),
        ("index", [list, needle]) => index_of(list, needle)?,
        ("alltrue", [list]) => Value::Bool(!flags(list)?.contains(&false)),
        ("anytrue", [list]) => Value::Bool(flags(list)?.contains(&true)),
        ("min", _) => Value::Number(numbers()?.into_iter().reduce(f64::min)?),
        ("max", _) => Value::Number(numbers()?.into_iter().reduce(f64::max)?),
        ("range", _) => range(&numbers()?)?,
        ("csvdecode", [text]) => rows(&text.known_text()?).ok()?,
        _ => return None,
    })
}

fn texts(list: &Value) -> Option<Vec<Rc<str>>> {
    list.items()?.iter().map(Value::known_text).collect()
}

fn flags(list: &Value) -> Option<Vec<bool>> {
    list.items()?.iter().map(Value::as_bool).collect()
}

/// The index of `needle`, or `Error` if the list lacks it. Returns `None` if an unknown item could be equal to it.
fn index_of(list: &Value, needle: &Value) -> Option<Value> {
    for (at, item) in list.items()?.iter().enumerate() {
        if item.equals(needle)? {
            return Some(Value::Number(at as f64));
        }
    }
    Some(Value::Error)
}

/// A map that is not wholly known may replace any field before it, and add others.
pub fn merge(maps: &[Value]) -> Value {
    let mut fields = Fields::new();
    let mut is_partial = false;
    for map in maps.iter().filter(|map| **map != Value::Null) {
        if map.fields().is_none() {
            is_partial = true;
            fields.values_mut().for_each(|value| *value = Value::any_of([value.clone(), Value::Unknown]));
        }
        fields.extend(map.known_fields().map(|(name, value)| (name.clone(), value.clone())));
    }
    if is_partial { Value::partial_map(fields) } else { Value::map(fields) }
}

fn flatten(items: &[Value]) -> Option<Vec<Value>> {
    let flat = |item: &Value| match (item.decided(), item.items()) {
        (Value::Unknown, _) => None,
        (_, Some(inner)) => flatten(inner),
        (_, None) => Some(vec![item.clone()]),
    };
    Some(items.iter().map(flat).collect::<Option<Vec<_>>>()?.concat())
}

fn product(lists: &[&[Value]]) -> Option<Value> {
    if lists.iter().fold(lists.len(), |size, list| size.saturating_mul(list.len().max(1))) > MAX_VALUE_SIZE {
        return None;
    }
    let combinations = lists.iter().fold(vec![Vec::new()], |starts, list| {
        let extended =
            |start: Vec<Value>| list.iter().map(move |item| [&start[..], std::slice::from_ref(item)].concat());
        starts.into_iter().flat_map(extended).collect()
    });
    Some(Value::list(combinations.into_iter().map(Value::list)))
}

fn range(numbers: &[f64]) -> Option<Value> {
    let (start, limit, step) = match *numbers {
        [limit] => (0.0, limit, limit.signum()),
        [start, limit] => (start, limit, (limit - start).signum()),
        [start, limit, step] => (start, limit, step),
        _ => return None,
    };
    let count = ((limit - start) / step).ceil() as usize;
    (count <= MAX_RANGE_LEN).then(|| Value::list((0..count).map(|at| Value::Number(start + step * at as f64))))
}

fn rows(text: &str) -> csv::Result<Value> {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let names: Vec<Rc<str>> = reader.headers()?.iter().map(Rc::from).collect();
    let row = |record: csv::StringRecord| Value::map(names.iter().cloned().zip(record.iter().map(Value::text)));
    Ok(Value::list(reader.records().map(|record| record.map(row)).collect::<csv::Result<Vec<_>>>()?))
}
