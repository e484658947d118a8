//! Splits and unquotes the items of a step's `extra_args`.
//!
//! Atlantis passed these items through a shell for years, so its users' files have quotes that the engine never saw.
//! Those quotes are removed. The engine's own quotes, as in `-target=a.b["key"]`, are kept.

/// The flags whose value is `NAME=VALUE`.
const ASSIGNING_FLAGS: [&str; 2] = ["var", "backend-config"];

/// The arguments that the engine gets for one item.
pub fn words(item: &str) -> Vec<String> {
    let is_several = item.starts_with('-') && item.split('=').next().is_some_and(|flag| flag.contains(' '));
    match shlex::split(item) {
        Some(words) if is_several => words,
        _ => vec![without_shell_quotes(item)],
    }
}

/// Removes the quotes around the whole item, around a flag's value, or around the value that a flag assigns.
fn without_shell_quotes(item: &str) -> String {
    let assigns = |flag: &str| !flag.starts_with('-') || ASSIGNING_FLAGS.contains(&flag.trim_start_matches('-'));
    let values = if item.split('=').next().is_some_and(assigns) { 2 } else { 1 };
    let mut starts = [0].into_iter().chain(item.match_indices('=').map(|(at, _)| at + 1).take(values));
    let unquoted = starts.find_map(|start| {
        let (before, value) = item.split_at(start);
        if before.contains(['"', '\'', '{', '[']) {
            return None;
        }
        Some(format!("{before}{}", unquoted(value)?))
    });
    unquoted.unwrap_or_else(|| without_escapes(item))
}

fn unquoted(text: &str) -> Option<String> {
    let quote = text.chars().next().filter(|quote| matches!(quote, '"' | '\''))?;
    if !text.ends_with(quote) {
        return None;
    }
    let [word] = &shlex::split(text)?[..] else { return None };
    Some(word.clone())
}

/// If every quote has a backslash before it, the backslashes were meant for a shell, and the engine would reject them.
fn without_escapes(item: &str) -> String {
    let is_all_escaped = item.matches('"').count() == item.matches("\\\"").count();
    if is_all_escaped { item.replace("\\\"", "\"") } else { item.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_for_a_shell_are_removed() {
        for (item, expected) in [
            (r#"-backend-config="path=x""#, &["-backend-config=path=x"][..]),
            (r#"-backend-config=key="a b""#, &["-backend-config=key=a b"]),
            (r#"-var='tags={"a":"b"}'"#, &[r#"-var=tags={"a":"b"}"#]),
            (r#"-var="list=[\"a\"]""#, &[r#"-var=list=["a"]"#]),
            (r#"-var-file="$WORKSPACE.tfvars""#, &["-var-file=$WORKSPACE.tfvars"]),
            (r#""label=two words""#, &["label=two words"]),
            (r#"label='x'"#, &["label=x"]),
            (r#"-target=a.b[\"key\"]"#, &[r#"-target=a.b["key"]"#]),
            (r#"-var "a=b c""#, &["-var", "a=b c"]),
        ] {
            assert_eq!(words(item), expected, "{item}");
        }
    }

    #[test]
    fn the_engines_own_quotes_stay() {
        for item in [
            r#"-target=a.b["key"]"#,
            r#"-var=tags={a="b"}"#,
            r#"-var=tags={"a":"say \"b\""}"#,
            r#"tags={a="b"}"#,
            "-var=note=it's two words",
            r#"-var=note="a" and "b""#,
            "-var=x=\"",
        ] {
            assert_eq!(words(item), [item]);
        }
    }
}
