//! Renders the manual's examples of `values.yaml`.

use super::helm::{CHART, ONE_POD, WITH_POOLS, helm};
use crate::docs::yaml_examples;

#[test]
#[ignore = "run scripts/test-chart"]
fn the_chart_accepts_each_example_of_the_manual() {
    let mut examples = yaml_examples();
    examples.retain(|example| example.file_name() == Some("values.yaml"));
    assert!(!examples.is_empty());
    for example in examples {
        // An example is a whole file, or the part that is added to one.
        let render = |base: &[&str]| helm(&["template", "plangate", CHART], &[base, &[&example.text]].concat()).err();
        let refusals: Option<Vec<_>> = [&[], ONE_POD.0, WITH_POOLS.0].into_iter().map(render).collect();
        assert!(refusals.is_none(), "the chart refuses {}:\n{}", example.place, refusals.unwrap_or_default().concat());
    }
}
