//! Reads flags and variables in a step's arguments, without running a shell.

pub fn flag_values(args: &[String], flag: &str) -> Vec<String> {
    let mut words = args.iter();
    let mut found = Vec::new();
    while let Some(word) = words.next() {
        found.extend(flag_value(word, flag, &mut words).map(str::to_owned));
    }
    found
}

/// If `word` is `flag`, returns its value: the text after the `=`, or else the next word of `rest`.
pub fn flag_value<'a>(word: &'a str, flag: &str, rest: &mut impl Iterator<Item = &'a String>) -> Option<&'a str> {
    match word.strip_prefix('-')?.trim_start_matches('-').strip_prefix(flag)? {
        "" => rest.next().map(String::as_str),
        attached => attached.strip_prefix('='),
    }
}

/// Replaces `$NAME` and `${NAME}`, and does no other shell expansion. Returns `None` if `value` does not know a name.
pub fn expand_variables(text: &str, value: impl Fn(&str) -> Option<String>) -> Option<String> {
    let mut pieces = text.split('$');
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len());
        match piece.strip_prefix('{').and_then(|rest| rest.split_once('}')).unwrap_or(piece.split_at(end)) {
            ("", _) => expanded.extend(["$", piece]),
            (name, rest) => expanded.extend([value(name)?.as_str(), rest]),
        }
    }
    Some(expanded)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_variables_are_expanded() {
        let value = |name: &str| (name == "A").then(|| "x y".to_owned());
        assert_eq!(expand_variables("$A/${A}b $(A) 5$ *", value).unwrap(), "x y/x yb $(A) 5$ *");
        assert_eq!(expand_variables("$B", value), None);
    }
}
