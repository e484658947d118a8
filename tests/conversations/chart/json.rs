//! Looks up fields in Kubernetes objects.

use serde_json::Value;

/// The values at a path with dots, such as `spec.ports.*.name`, in which `*` stands for each item of a list.
/// Fields that are missing or null are left out.
pub fn select<'v>(root: &'v Value, path: &str) -> Vec<&'v Value> {
    let mut found = vec![root];
    for step in path.split('.') {
        found = match (step, step.parse::<usize>()) {
            ("*", _) => found.into_iter().filter_map(Value::as_array).flatten().collect(),
            (_, Ok(index)) => found.into_iter().map(|list| &list[index]).collect(),
            (key, Err(_)) => found.into_iter().map(|map| &map[key]).collect(),
        };
    }
    found.retain(|value| !value.is_null());
    found
}

/// A string without its quotes, or any other value as JSON.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// What [`select`] finds, each as [`text`].
pub fn texts(root: &Value, path: &str) -> Vec<String> {
    select(root, path).into_iter().map(text).collect()
}

/// The item of `list` that has this `name`, as ports, volumes and variables do.
#[track_caller]
pub fn named<'v>(list: &'v Value, name: &str) -> &'v Value {
    let found = select(list, "*").into_iter().find(|item| item["name"] == name);
    found.unwrap_or_else(|| panic!("nothing is named {name} in {list}"))
}
