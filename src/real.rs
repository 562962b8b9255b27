//! The two precisions that solvers run in.

use std::fmt::{Debug, Display};

use num_complex::{Complex32, Complex64};
use num_traits::{Float, NumAssign};

pub trait Real: Float + NumAssign + Default + Debug + Display + Send + Sync + bytemuck::Pod + hdf5::H5Type {
    /// Rounds to this precision.
    fn of(value: f64) -> Self;
    /// Widens to double precision.
    fn wide(self) -> f64;

    /// The larger of two numbers, in one instruction. A NaN in `self` is kept, so divergence shows.
    #[inline(always)]
    fn at_least(self, floor: Self) -> Self {
        if self < floor { floor } else { self }
    }

    /// The smaller of two numbers; see [`Real::at_least`].
    #[inline(always)]
    fn at_most(self, ceiling: Self) -> Self {
        if self > ceiling { ceiling } else { self }
    }
}

impl Real for f32 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn wide(self) -> f64 {
        self.into()
    }
}

impl Real for f64 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn wide(self) -> f64 {
        self
    }
}

/// Rounds a complex number to single precision.
pub fn narrow(value: Complex64) -> Complex32 {
    Complex32::new(value.re as f32, value.im as f32)
}

pub fn widen(value: Complex32) -> Complex64 {
    Complex64::new(value.re.into(), value.im.into())
}
