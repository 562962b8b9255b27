//! Bounds on the solution, and entries that keep their initial value.

use crate::field::{Field, Grid};
use crate::parallel::threads;
use crate::physics::SolutionSettings;
use crate::simd::{update, vectorised};
use crate::{Real, Result, require};

pub struct Bounds<T> {
    pub lower: f64,
    pub upper: f64,
    /// The value of each fixed unknown, and NaN where it is free.
    pub fixed: Option<Field<T>>,
}

impl<T> Default for Bounds<T> {
    fn default() -> Self {
        Self { lower: f64::NEG_INFINITY, upper: f64::INFINITY, fixed: None }
    }
}

/// The part of [`Bounds`] that threads can share.
#[derive(Clone, Copy)]
pub(super) struct Limits<'a, T> {
    lower: T,
    upper: T,
    fixed: Option<&'a [T]>,
    pub penalised: usize,
}

impl<T: Real> Limits<'_, T> {
    /// Projects the entries from `start` on.
    #[inline(always)]
    pub fn project(self, start: usize, values: &mut [T]) {
        let len = values.len().min(self.penalised.saturating_sub(start));
        let values = &mut values[..len];
        if self.lower.is_finite() || self.upper.is_finite() {
            update(values, [], move |value, []| value.at_least(self.lower).at_most(self.upper));
        }
        if let Some(fixed) = self.fixed.and_then(|fixed| fixed.get(start..)) {
            update(values, [fixed], |value, [fixed]| if fixed.is_nan() { value } else { fixed });
        }
    }
}

impl<T: Real> Bounds<T> {
    /// `solution.lower` and `solution.upper`, with no entry fixed.
    pub fn read(solution: &SolutionSettings, grid: &Grid) -> Result<Self> {
        let (lower, upper) = (solution.lower.unwrap_or(f64::NEG_INFINITY), solution.upper.unwrap_or(f64::INFINITY));
        let bounds = Self { lower, upper, fixed: None };
        require!(grid.components == 1 || !bounds.any(), at "solution", "a complex solution cannot have bounds");
        Ok(bounds)
    }

    pub fn any(&self) -> bool {
        self.lower.is_finite() || self.upper.is_finite() || self.fixed.is_some()
    }

    pub(super) fn limits(&self, grid: &Grid) -> Limits<'_, T> {
        Limits {
            lower: T::of(self.lower),
            upper: T::of(self.upper),
            fixed: self.fixed.as_ref().map(Field::local),
            penalised: grid.penalised(),
        }
    }

    pub fn project(&self, x: &mut Field<T>) {
        let limits = self.limits(x.grid());
        threads::each_chunk(x.local_mut(), |start, chunk| {
            vectorised(
                #[inline(always)]
                || limits.project(start, chunk),
            );
        });
    }

    /// Sets `free` to 0 where an entry is fixed, or on a bound that descent would cross; else to 1.
    pub fn mark_free(&self, x: &Field<T>, gradient: &Field<T>, free: &mut Field<T>) {
        let Limits { lower, upper, fixed, penalised } = self.limits(x.grid());
        free.update([x, gradient], move |_, [x, g]| {
            if (x <= lower && g > T::zero()) || (x >= upper && g < T::zero()) { T::zero() } else { T::one() }
        });
        let (bounded, rest) = free.local_mut().split_at_mut(penalised);
        rest.fill(T::one());
        if let Some(fixed) = fixed {
            update(bounded, [fixed], |free, [fixed]| if fixed.is_nan() { free } else { T::zero() });
        }
    }
}
