//! The dissection of the grid, which every frequency and every model shares.
//!
//! Fronts, and the rows of a wavefield, are numbered from the root down, in the order that the
//! backward sweep visits them, so that it streams through memory.

use std::ops::Range;

use super::POINTS;

/// Boxes of at most this many nodes are not cut.
const LEAF: usize = 12;
/// No row, no front or no column.
pub const NONE: u32 = u32::MAX;

/// Ranges of z and of x.
pub type Rectangle = [Range<usize>; 2];

/// A separator or a leaf, whose nodes are the pivots, and the ring of nodes around its whole box.
pub(super) struct Front {
    /// The pivots' rows.
    pub rows: Range<usize>,
    pub ring: usize,
    pub parent: u32,
    /// The first child is the next front.
    pub second_child: u32,
    /// Where its lists start in `Tree::columns` and `Tree::places`.
    list: usize,
    /// Where its part of a factor starts.
    pub offset: usize,
    /// 1 if it is real, and 2 if it is complex.
    pub parts: usize,
}

impl Front {
    pub fn order(&self) -> usize {
        self.rows.len() + self.ring
    }

    pub fn stored(&self) -> usize {
        self.rows.len() * self.order() * self.parts
    }
}

pub struct Tree {
    pub shape: [usize; 2],
    pub(super) fronts: Vec<Front>,
    /// Each node's row, and each row's node.
    pub row_of: Vec<u32>,
    pub node_of: Vec<u32>,
    pub(super) front_of: Vec<u32>,
    /// For each row, the columns of its front that its nine points fall in, if they are not
    /// eliminated before it.
    pub(super) stencil_columns: Vec<[u32; 9]>,
    /// For each column of each front, the row that the backward sweep reads: a spare row past the
    /// grid for a pivot, and its own row for a node of the ring.
    columns: Vec<u32>,
    /// For each column of each front's ring, its column in the parent.
    places: Vec<u32>,
    /// 0, 1, 2, ...: the index of consecutive rows.
    pub(super) counting: Vec<u32>,
    /// The most pivots in a front.
    pub(super) spare_rows: usize,
    /// Real numbers in a factor.
    pub(super) stored: usize,
}

impl Tree {
    /// The matrix's rows must be real for the nodes in `real`.
    pub fn new(shape: [usize; 2], real: &Rectangle) -> Self {
        let nodes = shape[0] * shape[1];
        let mut tree = Self {
            shape,
            fronts: Vec::new(),
            row_of: vec![NONE; nodes],
            node_of: Vec::with_capacity(nodes),
            front_of: Vec::with_capacity(nodes),
            stencil_columns: Vec::with_capacity(nodes),
            columns: Vec::new(),
            places: Vec::new(),
            counting: (0..nodes as u32).collect(),
            spare_rows: 0,
            stored: 0,
        };
        tree.dissect([0..shape[0], 0..shape[1]], real, NONE);
        tree
    }

    pub fn nodes(&self) -> usize {
        self.row_of.len()
    }

    pub fn factor_bytes(&self) -> usize {
        self.stored * size_of::<f32>()
    }

    /// The row of the node this far from `node`, or [`NONE`] outside the grid.
    #[inline]
    pub fn row_beside(&self, node: usize, [dz, dx]: [isize; 2]) -> u32 {
        let [nz, nx] = self.shape;
        let (z, x) = ((node / nx).wrapping_add_signed(dz), (node % nx).wrapping_add_signed(dx));
        if z < nz && x < nx { self.row_of[z * nx + x] } else { NONE }
    }

    pub(super) fn columns(&self, front: &Front) -> &[u32] {
        &self.columns[front.list..][..front.order()]
    }

    pub(super) fn ring(&self, front: &Front) -> &[u32] {
        &self.columns(front)[front.rows.len()..]
    }

    pub(super) fn places(&self, front: &Front) -> &[u32] {
        &self.places[front.list + front.rows.len()..][..front.ring]
    }

    /// The column of `front` that holds `row`.
    fn column_of(&self, front: &Front, row: u32) -> u32 {
        if front.rows.contains(&(row as usize)) {
            return row - front.rows.start as u32;
        }
        let order = |&row: &u32| elimination_order(&self.front_of, row);
        let found = self.ring(front).binary_search_by_key(&order(&row), order);
        found.map_or(NONE, |place| (front.rows.len() + place) as u32)
    }

    fn dissect(&mut self, region: Rectangle, real: &Rectangle, parent: u32) {
        let (index, first_row, [nz, nx]) = (self.fronts.len(), self.node_of.len(), self.shape);
        let cut = cut(&region, real);
        let part = |axis: usize, range: Range<usize>| {
            let mut part = region.clone();
            part[axis] = range;
            part
        };
        let [pivot_z, pivot_x] = cut.map_or(region.clone(), |(axis, at)| part(axis, at..at + 1));
        for node in pivot_z.flat_map(|z| pivot_x.clone().map(move |x| z * nx + x)) {
            self.row_of[node] = self.node_of.len() as u32;
            self.node_of.push(node as u32);
            self.front_of.push(index as u32);
        }
        let (rows, list) = (first_row..self.node_of.len(), self.columns.len());
        self.columns.extend((nz * nx..).take(rows.len()).map(|spare| spare as u32));
        let [around_z, around_x] =
            [0, 1].map(|i| region[i].start.saturating_sub(1)..self.shape[i].min(region[i].end + 1));
        for z in around_z {
            let step = if region[0].contains(&z) { around_x.len().max(2) - 1 } else { 1 };
            let outside = around_x.clone().step_by(step).filter(|x| !(region[0].contains(&z) && region[1].contains(x)));
            self.columns.extend(outside.map(|x| self.row_of[z * nx + x]));
        }
        let front_of = &self.front_of;
        self.columns[list + rows.len()..].sort_unstable_by_key(|&row| elimination_order(front_of, row));
        let is_real = (0..2).all(|axis| real[axis].start <= region[axis].start && region[axis].end <= real[axis].end);
        let front = Front {
            ring: self.columns.len() - list - rows.len(),
            rows,
            parent,
            second_child: NONE,
            list,
            offset: self.stored,
            parts: if is_real { 1 } else { 2 },
        };
        self.places.resize(list + front.rows.len(), NONE);
        for column in list + front.rows.len()..self.columns.len() {
            self.places.push(self.column_of(&self.fronts[parent as usize], self.columns[column]));
        }
        for row in front.rows.clone() {
            self.stencil_columns.push(POINTS.map(|step| match self.row_beside(self.node_of[row] as usize, step) {
                NONE => NONE,
                other => self.column_of(&front, other),
            }));
        }
        self.stored += front.stored();
        self.spare_rows = self.spare_rows.max(front.rows.len());
        self.fronts.push(front);
        if let Some((axis, at)) = cut {
            self.dissect(part(axis, region[axis].start..at), real, index as u32);
            self.fronts[index].second_child = self.fronts.len() as u32;
            self.dissect(part(axis, at + 1..region[axis].end), real, index as u32);
        }
    }
}

/// Later fronts are eliminated first. Every front has its columns in this order, so a child's
/// upper triangle adds to its parent's upper triangle.
fn elimination_order(front_of: &[u32], row: u32) -> (u32, u32) {
    (!front_of[row as usize], row)
}

/// The axis to cut and where: the middle of the longer side, or the edge of the real part if that
/// is near, which makes more fronts real.
fn cut(region: &Rectangle, real: &Rectangle) -> Option<(usize, usize)> {
    let axis = usize::from(region[1].len() >= region[0].len());
    let (start, len) = (region[axis].start, region[axis].len());
    let near = start + 1 + len / 4..start + len - 1 - len / 4;
    let edge = [real[axis].start.wrapping_sub(1), real[axis].end].into_iter().find(|edge| near.contains(edge));
    (region[0].len() * region[1].len() > LEAF).then(|| (axis, edge.unwrap_or(start + len / 2)))
}
