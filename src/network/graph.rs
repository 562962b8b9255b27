//! Reverse-mode differentiation.
//!
//! A value keeps what it was made from only if it depends on something tracked, so a network that
//! is merely applied frees each layer as it goes. Second derivatives come from writing a gradient
//! out as a network, and differentiating that.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Tensor;
use super::operator::Projection;

/// Takes the gradient in a value, and the value, and passes gradients on to what it was made from.
type Pull = Box<dyn Fn(Tensor, &Tensor, &mut Sweep<'_>)>;

struct Node {
    /// Later than that of everything that it was made from.
    birth: u64,
    value: Tensor,
    is_tracked: bool,
    pull: Option<Pull>,
}

/// A tensor that remembers how it was made.
#[derive(Clone)]
pub struct Var(Rc<Node>);

impl Var {
    fn node(value: Tensor, is_tracked: bool, pull: Option<Pull>) -> Self {
        static BIRTHS: AtomicU64 = AtomicU64::new(0);
        Self(Rc::new(Node { birth: BIRTHS.fetch_add(1, Ordering::Relaxed), value, is_tracked, pull }))
    }

    /// A value made from nothing. If it `is_tracked`, a [`Sweep`] finds the gradient in it.
    pub fn leaf(value: Tensor, is_tracked: bool) -> Self {
        Self::node(value, is_tracked, None)
    }

    pub fn constant(value: Tensor) -> Self {
        Self::leaf(value, false)
    }

    /// A value made from `sources`, which `pull` is handed again in the sweep back.
    pub(super) fn derived<const N: usize>(
        value: Tensor,
        sources: [&Self; N],
        pull: impl Fn(Tensor, &Tensor, &[Self; N], &mut Sweep<'_>) + 'static,
    ) -> Self {
        if !sources.iter().any(|source| source.0.is_tracked) {
            return Self::constant(value);
        }
        let sources = sources.map(Self::clone);
        Self::node(value, true, Some(Box::new(move |gradient, value, sweep| pull(gradient, value, &sources, sweep))))
    }

    pub fn tensor(&self) -> Tensor {
        self.0.value.clone()
    }
}

impl Deref for Var {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        &self.0.value
    }
}

/// Gradients on their way back through a graph.
#[derive(Default)]
pub struct Sweep<'a> {
    pending: BTreeMap<u64, (Var, Tensor)>,
    /// The forward model, if the graph went through one.
    pub(super) projection: Option<&'a mut dyn Projection>,
}

/// The gradient in each tracked leaf that a sweep reached.
pub struct Gradients(BTreeMap<u64, Tensor>);

impl Gradients {
    pub fn take(&mut self, leaf: &Var) -> Option<Tensor> {
        self.0.remove(&leaf.0.birth)
    }
}

impl<'a> Sweep<'a> {
    pub fn through(projection: &'a mut dyn Projection) -> Self {
        Self { pending: BTreeMap::new(), projection: Some(projection) }
    }

    /// Adds to the gradient in `var`. `gradient` is only called if anything depends on it.
    pub fn add(&mut self, var: &Var, gradient: impl FnOnce() -> Tensor) {
        if var.0.is_tracked {
            self.add_tensor(var, gradient());
        }
    }

    fn add_tensor(&mut self, var: &Var, gradient: Tensor) {
        let sum = match self.pending.remove(&var.0.birth) {
            Some((_, earlier)) => gradient.plus(1.0, &earlier),
            None => gradient,
        };
        self.pending.insert(var.0.birth, (var.clone(), sum));
    }

    /// Carries the gradients back to the leaves, the youngest value's first.
    pub fn finish(mut self) -> Gradients {
        let mut leaves = BTreeMap::new();
        while let Some((birth, (var, gradient))) = self.pending.pop_last() {
            match &var.0.pull {
                Some(pull) => pull(gradient, &var, &mut self),
                None => drop(leaves.insert(birth, gradient)),
            }
        }
        Gradients(leaves)
    }
}
