use proptest::proptest;

use super::*;
use crate::domain::samples;

fn value_of(code: &str) -> Option<String> {
    let document = parse(&format!("a = {code}\nafter = 1\n"));
    assert!(document.is_complete && document.body.attribute("after").is_some(), "{code}");
    document.body.attribute("a")?.as_text().map(str::to_owned)
}

#[test]
fn strings_and_heredocs_give_their_text() {
    for (code, text) in [
        (r#""a\n\"b\" \u00e9 $${x} %%{y} $ % $$""#, "a\n\"b\" é ${x} %{y} $ % $$"),
        ("<<EOT\n  a \\n \"b\"\nEOT", "  a \\n \"b\"\n"),
        ("<<EOT\n  EOT", ""),
        ("<<-END\n    BEGIN\n      RETURN 1;\n\n    END;\n  END", "BEGIN\n  RETURN 1;\n\nEND;\n"),
        ("<<EOF\nEOF2\ncat <<EOF\nEOF ", "EOF2\ncat <<EOF\n"),
    ] {
        assert_eq!(value_of(code).as_deref(), Some(text), "{code}");
    }
}

#[test]
fn all_that_the_engines_accept_is_read() {
    for code in [
        "{ team = 1, team = 2 }",
        "{\n a : 1 # why\n (b) = 2,\n \"c\" = 3\n 4 = 5\n null = 6\n format = 7\n}",
        "[for k, v in var.x : \"${k}\" if v != null]",
        "{\n for x in y :\n x.a => x...\n if x\n}",
        "a.0.1.b[*].c.*.d[\n0\n]",
        "provider::aws::arn_parse(\n a,\n b...\n)",
        "-1.5e3 + !a * (b\n - c) % 2 >= 1 && d || e == f ? g : h ? i : j",
        "\"${\n a ? \"}\" : \"${b}\"\n}\"",
        "\"%{ if a ~} b %{~ else }c%{ endif }%{ for d in e }${d}%{ endfor }\"",
        "f(<<A\n${<<B\nA\nB\n}\nA\n, 1)",
        "größe /* a\nb */ + 1 // c",
        "99999999999999999999999999999",
    ] {
        value_of(code);
    }
}

#[test]
fn operators_bind_by_precedence() {
    assert_eq!(parse_expression("a * b + c == d || e"), parse_expression("(((a * b) + c) == d) || e"));
    assert_eq!(parse_expression("a || b == c + d * e"), parse_expression("a || (b == (c + (d * e)))"));
}

#[test]
fn a_broken_block_leaves_the_others_readable() {
    let document = parse("module \"a\" {}\nresource \"b\" {{{\n  x = 1\n}\nmodule \"c\" {}\n");
    let names: Vec<_> = document.body.blocks.iter().map(|block| block.label(0)).collect();
    assert_eq!((names, document.is_complete), (vec!["a", "c"], false));
}

#[test]
fn deep_nesting_is_unreadable_and_a_long_chain_is_not() {
    for opening in ["(", "[", "{a=", "!", "-", "\"${", "a?b:", "f("] {
        assert!(!parse(&format!("x = {}", opening.repeat(100_000))).is_complete, "{opening}");
    }
    assert!(parse(&format!("x = a{}{}", ".b".repeat(100_000), " + 1".repeat(100_000))).is_complete);
}

#[test]
fn json_gives_the_same_as_the_native_syntax() {
    let native = "module \"a\" {\n source = \"./${var.x}\"\n}\nmodule \"b\" {}\ninclude {\n path = \"p\"\n}\n";
    let json =
        r#"{"module": {"a": [{"//": "why", "source": "./${var.x}"}]}, "module": {"b": {}}, "include": {"path": "p"}}"#;
    assert_eq!(json::parse_code(json), parse(native));
}

proptest! {
    #![proptest_config(samples::seeded())]

    #[test]
    fn appended_text_never_hides_earlier_items(text in r#"(a|é|1|\.|=|"|\\|\\u|\$\{|%\{|~|\}|\{|\[|\(|<<-?a|\n| |for |if |/\*){0,40}"#) {
        assert_eq!(parse(&format!("first {{}}\n{text}")).body.blocks[0].kind.as_ref(), "first");
    }
}
