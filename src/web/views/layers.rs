//! The diagram of a pull request's roots: a column for each layer, and an arrow from each root to the roots built on
//! it.

use std::collections::{BTreeMap, BTreeSet};

use crate::domain::terraform::{Root, RootId};

pub const WIDTH: usize = 192;
pub const HEIGHT: usize = 52;
const GAP: (usize, usize) = (36, 14);
/// When there is only one layer, its roots are spread over this many columns.
const COLUMNS_OF_ONE_LAYER: usize = 5;

pub struct Diagram {
    pub size: (usize, usize),
    /// Each root's top left corner.
    pub places: BTreeMap<RootId, (usize, usize)>,
    /// The arrows, as SVG paths.
    pub arrows: Vec<String>,
}

/// Places the roots. A root with a greater `depth` goes further right.
pub fn lay_out(roots: &[&Root], depth: impl Fn(&Root) -> usize) -> Diagram {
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
        (root.id.clone(), (1 + column * (WIDTH + if is_flat { GAP.1 } else { GAP.0 }), 1 + *row * (HEIGHT + GAP.1)))
    };
    let places: BTreeMap<_, _> = in_order.iter().enumerate().map(&mut place).collect();
    let mut arrows = Vec::new();
    for root in roots {
        let lower_roots = below(root);
        let implied: BTreeSet<_> = lower_roots.iter().flat_map(|lower| &lower.below).collect();
        let is_direct = |lower: &Root| layers[&lower.id] < layers[&root.id] && !implied.contains(&lower.id);
        for lower in below(root).into_iter().filter(|lower| is_direct(lower)) {
            let ((left, top), (right, bottom)) = (places[&lower.id], places[&root.id]);
            let (left, top) = (left + WIDTH, top + HEIGHT / 2);
            let bottom = bottom + HEIGHT / 2;
            let middle = right - GAP.0 / 2;
            arrows.push(format!("M{left} {top}C{middle} {top} {middle} {bottom} {} {bottom}", right - 2));
        }
    }
    let size =
        places.values().fold((0, 0), |(width, height), (x, y)| (width.max(x + WIDTH + 1), height.max(y + HEIGHT + 1)));
    Diagram { size, places, arrows }
}
