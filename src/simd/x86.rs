//! AVX2 and AVX-512. Their proofs are made only by `Level::available`, which checks the processor.

use std::arch::x86_64::*;
use std::ops::{Add, Div, Mul, Sub};

use super::{Doubles, Floats, Integers, Simd};

pub fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
}

pub fn has_avx512() -> bool {
    has_avx2()
        && is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512vl")
}

macro_rules! enable {
    ($proof:ty, $home:ident: $features:literal) => {
        /// The compiler puts a trait's method in the unit of its `Self`'s module. Without that, every
        /// kernel lands in this module's, which one thread compiles, and again after any edit.
        trait $home {
            #[target_feature(enable = $features)]
            unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R {
                work()
            }
        }

        impl<Home> $home for Home {}

        impl $proof {
            /// Runs `work`, which must be `#[inline(always)]`, with the compiler free to use these
            /// instructions. `Home` is any type from the caller's module.
            #[inline(always)]
            pub fn enable<Home, R>(self, work: impl FnOnce() -> R) -> R {
                // SAFETY: `self` exists, so the processor has the instructions.
                unsafe { <Home as $home>::enabled(work) }
            }
        }
    };
}

enable!(Avx2, Avx2Home: "avx2,fma");
enable!(Avx512, Avx512Home: "avx2,fma,avx512f,avx512dq,avx512bw,avx512vl");

macro_rules! intrinsics {
    ($($($word:ident)+ ($($parameters:tt)*) -> $output:ty = $body:expr;)+) => {$(
        #[inline(always)]
        $($word)+ ($($parameters)*) -> $output {
            // SAFETY: `self` exists, so the processor has the instruction. Pointers come only from
            // the callers of unsafe methods, who vouch for them.
            unsafe { $body }
        }
    )+};
}

macro_rules! operators {
    ($vector:ty: $($operator:ident $name:ident $intrinsic:ident;)+) => {$(
        impl $operator for $vector {
            type Output = Self;
            intrinsics! { fn $name(self, other: Self) -> Self = Self($intrinsic(self.0, other.0)); }
        }
    )+};
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Avx2;
#[derive(Clone, Copy)]
pub struct F32x8(__m256);
#[derive(Clone, Copy)]
pub struct I32x8(__m256i);
#[derive(Clone, Copy)]
pub struct F64x4(__m256d);

operators! { F32x8: Add add _mm256_add_ps; Sub sub _mm256_sub_ps; Mul mul _mm256_mul_ps; Div div _mm256_div_ps; }
operators! { I32x8: Add add _mm256_add_epi32; Sub sub _mm256_sub_epi32; Mul mul _mm256_mullo_epi32; }

impl Floats for F32x8 {
    intrinsics! {
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(_mm256_fmadd_ps(self.0, factor.0, addend.0));
        fn neg_mul_add(self, factor: Self, minuend: Self) -> Self = Self(_mm256_fnmadd_ps(self.0, factor.0, minuend.0));
        fn min(self, other: Self) -> Self = Self(_mm256_min_ps(self.0, other.0));
        fn max(self, other: Self) -> Self = Self(_mm256_max_ps(self.0, other.0));
        fn abs(self) -> Self = Self(_mm256_andnot_ps(_mm256_set1_ps(-0.0), self.0));
        fn sqrt(self) -> Self = Self(_mm256_sqrt_ps(self.0));
        fn floor(self) -> Self = Self(_mm256_floor_ps(self.0));
        fn if_less(self, other: Self, then: Self, otherwise: Self) -> Self =
            Self(_mm256_blendv_ps(otherwise.0, then.0, _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0)));
        fn sum(self) -> f32 = {
            let four = _mm_add_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        };
    }
}

impl Doubles for F64x4 {
    intrinsics! {
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(_mm256_fmadd_pd(self.0, factor.0, addend.0));
        fn neg_mul_add(self, factor: Self, minuend: Self) -> Self = Self(_mm256_fnmadd_pd(self.0, factor.0, minuend.0));
    }
}

impl Integers for I32x8 {
    intrinsics! {
        fn and(self, other: Self) -> Self = Self(_mm256_and_si256(self.0, other.0));
        fn or(self, other: Self) -> Self = Self(_mm256_or_si256(self.0, other.0));
        fn min(self, other: Self) -> Self = Self(_mm256_min_epi32(self.0, other.0));
        fn max(self, other: Self) -> Self = Self(_mm256_max_epi32(self.0, other.0));
        fn shift_right(self, bits: i32) -> Self = Self(_mm256_srav_epi32(self.0, _mm256_set1_epi32(bits)));
    }
}

impl Simd for Avx2 {
    const LANES: usize = 8;
    type Floats = F32x8;
    type Integers = I32x8;
    type Doubles = F64x4;

    intrinsics! {
        fn splat(self, value: f32) -> F32x8 = F32x8(_mm256_set1_ps(value));
        fn splat_double(self, value: f64) -> F64x4 = F64x4(_mm256_set1_pd(value));
        fn splat_integer(self, value: i32) -> I32x8 = I32x8(_mm256_set1_epi32(value));
        fn truncate(self, values: F32x8) -> I32x8 = I32x8(_mm256_cvttps_epi32(values.0));
        fn to_floats(self, values: I32x8) -> F32x8 = F32x8(_mm256_cvtepi32_ps(values.0));
        fn floats_from_bits(self, bits: I32x8) -> F32x8 = F32x8(_mm256_castsi256_ps(bits.0));
        fn bits_of(self, values: F32x8) -> I32x8 = I32x8(_mm256_castps_si256(values.0));
        fn permute(self, window: F32x8, index: I32x8) -> F32x8 = F32x8(_mm256_permutevar8x32_ps(window.0, index.0));
        fn permute_pair(self, low: F32x8, high: F32x8, index: I32x8) -> F32x8 = {
            let in_high = _mm256_castsi256_ps(_mm256_slli_epi32::<28>(index.0));
            F32x8(_mm256_blendv_ps(self.permute(low, index).0, self.permute(high, index).0, in_high))
        };
    }

    intrinsics! {
        unsafe fn read(self, source: *const f32) -> F32x8 = F32x8(_mm256_loadu_ps(source));
        unsafe fn write(self, target: *mut f32, values: F32x8) -> () = _mm256_storeu_ps(target, values.0);
        unsafe fn read_doubles(self, source: *const f64) -> F64x4 = F64x4(_mm256_loadu_pd(source));
        unsafe fn write_doubles(self, target: *mut f64, values: F64x4) -> () = _mm256_storeu_pd(target, values.0);
        unsafe fn gather(self, source: *const f32, index: I32x8) -> F32x8 = F32x8(_mm256_i32gather_ps::<4>(source, index.0));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Avx512;
#[derive(Clone, Copy)]
pub struct F32x16(__m512);
#[derive(Clone, Copy)]
pub struct I32x16(__m512i);
#[derive(Clone, Copy)]
pub struct F64x8(__m512d);

operators! { F32x16: Add add _mm512_add_ps; Sub sub _mm512_sub_ps; Mul mul _mm512_mul_ps; Div div _mm512_div_ps; }
operators! { I32x16: Add add _mm512_add_epi32; Sub sub _mm512_sub_epi32; Mul mul _mm512_mullo_epi32; }

impl Floats for F32x16 {
    intrinsics! {
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(_mm512_fmadd_ps(self.0, factor.0, addend.0));
        fn neg_mul_add(self, factor: Self, minuend: Self) -> Self = Self(_mm512_fnmadd_ps(self.0, factor.0, minuend.0));
        fn min(self, other: Self) -> Self = Self(_mm512_min_ps(self.0, other.0));
        fn max(self, other: Self) -> Self = Self(_mm512_max_ps(self.0, other.0));
        fn abs(self) -> Self = Self(_mm512_andnot_ps(_mm512_set1_ps(-0.0), self.0));
        fn sqrt(self) -> Self = Self(_mm512_sqrt_ps(self.0));
        fn floor(self) -> Self = Self(_mm512_roundscale_ps::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(self.0));
        fn if_less(self, other: Self, then: Self, otherwise: Self) -> Self =
            Self(_mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0), otherwise.0, then.0));
        fn sum(self) -> f32 = _mm512_reduce_add_ps(self.0);
    }
}

impl Doubles for F64x8 {
    intrinsics! {
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(_mm512_fmadd_pd(self.0, factor.0, addend.0));
        fn neg_mul_add(self, factor: Self, minuend: Self) -> Self = Self(_mm512_fnmadd_pd(self.0, factor.0, minuend.0));
    }
}

impl Integers for I32x16 {
    intrinsics! {
        fn and(self, other: Self) -> Self = Self(_mm512_and_si512(self.0, other.0));
        fn or(self, other: Self) -> Self = Self(_mm512_or_si512(self.0, other.0));
        fn min(self, other: Self) -> Self = Self(_mm512_min_epi32(self.0, other.0));
        fn max(self, other: Self) -> Self = Self(_mm512_max_epi32(self.0, other.0));
        fn shift_right(self, bits: i32) -> Self = Self(_mm512_srav_epi32(self.0, _mm512_set1_epi32(bits)));
    }
}

impl Simd for Avx512 {
    const LANES: usize = 16;
    type Floats = F32x16;
    type Integers = I32x16;
    type Doubles = F64x8;

    intrinsics! {
        fn splat(self, value: f32) -> F32x16 = F32x16(_mm512_set1_ps(value));
        fn splat_double(self, value: f64) -> F64x8 = F64x8(_mm512_set1_pd(value));
        fn splat_integer(self, value: i32) -> I32x16 = I32x16(_mm512_set1_epi32(value));
        fn truncate(self, values: F32x16) -> I32x16 = I32x16(_mm512_cvttps_epi32(values.0));
        fn to_floats(self, values: I32x16) -> F32x16 = F32x16(_mm512_cvtepi32_ps(values.0));
        fn floats_from_bits(self, bits: I32x16) -> F32x16 = F32x16(_mm512_castsi512_ps(bits.0));
        fn bits_of(self, values: F32x16) -> I32x16 = I32x16(_mm512_castps_si512(values.0));
        fn permute(self, window: F32x16, index: I32x16) -> F32x16 = F32x16(_mm512_permutexvar_ps(index.0, window.0));
        fn permute_pair(self, low: F32x16, high: F32x16, index: I32x16) -> F32x16 =
            F32x16(_mm512_permutex2var_ps(low.0, index.0, high.0));
    }

    intrinsics! {
        unsafe fn read(self, source: *const f32) -> F32x16 = F32x16(_mm512_loadu_ps(source));
        unsafe fn write(self, target: *mut f32, values: F32x16) -> () = _mm512_storeu_ps(target, values.0);
        unsafe fn read_doubles(self, source: *const f64) -> F64x8 = F64x8(_mm512_loadu_pd(source));
        unsafe fn write_doubles(self, target: *mut f64, values: F64x8) -> () = _mm512_storeu_pd(target, values.0);
        unsafe fn gather(self, source: *const f32, index: I32x16) -> F32x16 = F32x16(_mm512_i32gather_ps::<4>(index.0, source));
    }
}
