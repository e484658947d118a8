//! The diagram of a pull request's roots: a column for each layer, and an arrow from each root to the roots built on
//! it.

use std::collections::{BTreeMap, BTreeSet};

use super::status::{self, Color};
use crate::domain::{
    records::RootEntry,
    terraform::{Root, RootId},
};

pub const WIDTH: usize = 192;
/// A box is this high without its status, and grows by a line's height for each line of that.
const BASE_HEIGHT: usize = 34;
const LINE_HEIGHT: usize = 18;
const MAX_NAME_CHARACTERS: usize = 23;
const MAX_LINE_CHARACTERS: usize = 25;
const GAP: (usize, usize) = (36, 14);
/// A picture of one root tells nothing, and one of more than this many cannot be read.
const MAX_ROOTS: usize = 60;
/// When there is only one layer, its roots are spread over this many columns.
const COLUMNS_OF_ONE_LAYER: usize = 5;

pub struct Diagram {
    pub size: (usize, usize),
    pub box_height: usize,
    pub boxes: Vec<RootBox>,
    /// The arrows, as SVG paths.
    pub arrows: Vec<String>,
}

pub struct RootBox {
    /// The top left corner.
    pub place: (usize, usize),
    pub name: String,
    pub short_name: String,
    pub href: String,
    pub(super) color: Color,
    pub lines: Vec<String>,
}

/// Places the roots. A root with a greater `depth` goes further right.
pub fn lay_out(
    entries: &[&RootEntry],
    depth: impl Fn(&RootEntry) -> usize,
    url_of: impl Fn(&str) -> String,
) -> Option<Diagram> {
    if !(2..=MAX_ROOTS).contains(&entries.len()) {
        return None;
    }
    let lines = |entry: &RootEntry| wrapped(&status::of_entry(entry).1);
    let box_height = BASE_HEIGHT + LINE_HEIGHT * entries.iter().map(|entry| lines(entry).len()).max()?;
    let depths: BTreeMap<_, _> = entries.iter().map(|entry| (&entry.root.id, depth(entry))).collect();
    let roots: Vec<_> = entries.iter().map(|entry| &entry.root).collect();
    let (places, arrows) = arrange(&roots, |root| depths[&root.id], box_height);
    let size = places
        .values()
        .fold((0, 0), |(width, height), (x, y)| (width.max(x + WIDTH + 1), height.max(y + box_height + 1)));
    let boxes = entries.iter().map(|entry| {
        let (name, color) = (entry.root.id.to_string(), status::of_entry(entry).0);
        RootBox {
            place: places[&entry.root.id],
            short_name: shortened(&name),
            href: url_of(&name),
            lines: lines(entry),
            name,
            color,
        }
    });
    Some(Diagram { size, box_height, boxes: boxes.collect(), arrows })
}

/// Breaks a list of counts into lines that fit a box.
fn wrapped(counts: &str) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for count in counts.split_inclusive(", ") {
        match lines.last_mut() {
            Some(line) if line.len() + count.trim_end().len() <= MAX_LINE_CHARACTERS => *line += count,
            _ => lines.push(count.to_owned()),
        }
    }
    lines
}

/// Shortens a long name from the start, because the end of a path tells roots apart best.
fn shortened(name: &str) -> String {
    let excess = name.chars().count().saturating_sub(MAX_NAME_CHARACTERS);
    if excess == 0 { name.to_owned() } else { format!("…{}", name.chars().skip(excess + 1).collect::<String>()) }
}

/// Returns each root's top left corner, and the arrows.
fn arrange(
    roots: &[&Root],
    depth: impl Fn(&Root) -> usize,
    height: usize,
) -> (BTreeMap<RootId, (usize, usize)>, Vec<String>) {
    let by_id: BTreeMap<_, _> = roots.iter().map(|root| (&root.id, *root)).collect();
    let below = |root: &Root| root.below.iter().filter_map(|id| by_id.get(id).copied()).collect::<Vec<_>>();
    // `below` is transitive, so a root has more entries there than any root that it is built on.
    let mut in_order = roots.to_vec();
    in_order.sort_by_cached_key(|root| (depth(root), root.order, below(root).len()));
    let mut layers = BTreeMap::<&RootId, usize>::new();
    let mut first_free_layer = 0;
    for group in in_order.chunk_by(|one, other| (depth(one), one.order) == (depth(other), other.order)) {
        for root in group {
            let layer = below(root)
                .iter()
                .filter_map(|lower| layers.get(&lower.id))
                .map(|layer| layer + 1)
                .fold(first_free_layer, usize::max);
            layers.insert(&root.id, layer);
        }
        first_free_layer = layers.values().max().map_or(0, |layer| layer + 1);
    }

    let mut last_rows = BTreeMap::<usize, usize>::new();
    let is_flat = first_free_layer <= 1;
    let mut place = |(index, root): (usize, &&Root)| {
        let column = if is_flat { index % COLUMNS_OF_ONE_LAYER } else { layers[&root.id] };
        let row = last_rows.entry(column).and_modify(|row| *row += 1).or_default();
        (root.id.clone(), (1 + column * (WIDTH + if is_flat { GAP.1 } else { GAP.0 }), 1 + *row * (height + GAP.1)))
    };
    let places: BTreeMap<_, _> = in_order.iter().enumerate().map(&mut place).collect();
    let mut arrows = Vec::new();
    for root in roots {
        let lower_roots = below(root);
        let implied: BTreeSet<_> = lower_roots.iter().flat_map(|lower| &lower.below).collect();
        let is_direct = |lower: &Root| layers[&lower.id] < layers[&root.id] && !implied.contains(&lower.id);
        for lower in lower_roots.iter().filter(|lower| is_direct(lower)) {
            let ((left, top), (right, bottom)) = (places[&lower.id], places[&root.id]);
            let (left, top) = (left + WIDTH, top + height / 2);
            let bottom = bottom + height / 2;
            let middle = right - GAP.0 / 2;
            arrows.push(format!("M{left} {top}C{middle} {top} {middle} {bottom} {} {bottom}", right - 2));
        }
    }
    (places, arrows)
}
