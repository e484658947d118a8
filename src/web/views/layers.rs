//! A pull request's roots as a picture: a column for each layer, and an arrow from each root to those built on it.

use std::collections::{BTreeMap, BTreeSet};

use crate::domain::terraform::{Root, RootId};

pub const WIDTH: usize = 192;
pub const HEIGHT: usize = 52;
const GAP: (usize, usize) = (36, 14);
/// Roots that build on none stand side by side, in this many columns.
const COLUMNS_OF_ONE_LAYER: usize = 5;

pub struct Diagram {
    pub size: (usize, usize),
    /// Each root's top left corner.
    pub places: BTreeMap<RootId, (usize, usize)>,
    /// As SVG paths.
    pub arrows: Vec<String>,
}

/// Roots of a higher `stage` stand further right.
pub fn lay_out(roots: &[&Root], stage: impl Fn(&Root) -> usize) -> Diagram {
    let by_id: BTreeMap<_, _> = roots.iter().map(|root| (&root.id, *root)).collect();
    let below = |root: &Root| root.below.iter().filter_map(|id| by_id.get(id).copied()).collect::<Vec<_>>();
    // `below` reaches to any depth, so a root has more there than any that it is built on.
    let mut in_order = roots.to_vec();
    in_order.sort_by_cached_key(|root| (stage(root), root.order, below(root).len()));
    let (mut layers, mut floor) = (BTreeMap::<&RootId, usize>::new(), 0);
    for group in in_order.chunk_by(|one, other| (stage(one), one.order) == (stage(other), other.order)) {
        for root in group {
            let layer = below(root)
                .iter()
                .filter_map(|lower| layers.get(&lower.id))
                .map(|layer| layer + 1)
                .fold(floor, usize::max);
            layers.insert(&root.id, layer);
        }
        floor = layers.values().max().map_or(0, |layer| layer + 1);
    }

    let (mut filled, is_flat) = (BTreeMap::<usize, usize>::new(), floor <= 1);
    let mut place = |(index, root): (usize, &&Root)| {
        let column = if is_flat { index % COLUMNS_OF_ONE_LAYER } else { layers[&root.id] };
        let row = filled.entry(column).and_modify(|row| *row += 1).or_default();
        (root.id.clone(), (1 + column * (WIDTH + if is_flat { GAP.1 } else { GAP.0 }), 1 + *row * (HEIGHT + GAP.1)))
    };
    let places: BTreeMap<_, _> = in_order.iter().enumerate().map(&mut place).collect();
    let mut arrows = Vec::new();
    for root in roots {
        let lower_ones = below(root);
        let implied: BTreeSet<_> = lower_ones.iter().flat_map(|lower| &lower.below).collect();
        let is_next_to = |lower: &Root| layers[&lower.id] < layers[&root.id] && !implied.contains(&lower.id);
        for lower in below(root).into_iter().filter(|lower| is_next_to(lower)) {
            let ((left, top), (right, bottom)) = (places[&lower.id], places[&root.id]);
            let (left, top, bottom, middle) = (left + WIDTH, top + HEIGHT / 2, bottom + HEIGHT / 2, right - GAP.0 / 2);
            arrows.push(format!("M{left} {top}C{middle} {top} {middle} {bottom} {} {bottom}", right - 2));
        }
    }
    let size =
        places.values().fold((0, 0), |(width, height), (x, y)| (width.max(x + WIDTH + 1), height.max(y + HEIGHT + 1)));
    Diagram { size, places, arrows }
}
