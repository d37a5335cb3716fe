//! ChaCha with one block in each vector lane, followed by a transpose into ChaCha's own word order.

use std::arch::x86_64::*;

use crate::chacha::{Batch, Block, rounds};

pub(super) fn has_avx512() -> bool {
    is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512vl")
}

#[target_feature(enable = "avx2")]
pub(super) fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
    work()
}

#[target_feature(enable = "avx512f,avx512dq,avx512bw,avx512vl")]
pub(super) fn with_avx512<R>(work: impl FnOnce() -> R) -> R {
    work()
}

/// Adds the input back, then transposes each four vectors inside their 128-bit quarters. Afterwards quarter `q` of
/// vector `4g + j` holds words `4g..4g + 4` of block `4q + j`.
macro_rules! finish {
    ($x:ident, $start:ident, $add:path, $low32:path, $high32:path, $low64:path, $high64:path) => {
        for g in [0, 4, 8, 12] {
            let (a, b) = ($add($x[g], $start[g]), $add($x[g + 1], $start[g + 1]));
            let (c, d) = (
                $add($x[g + 2], $start[g + 2]),
                $add($x[g + 3], $start[g + 3]),
            );
            let (ab_low, ab_high, cd_low, cd_high) =
                ($low32(a, b), $high32(a, b), $low32(c, d), $high32(c, d));
            $x[g] = $low64(ab_low, cd_low);
            $x[g + 1] = $high64(ab_low, cd_low);
            $x[g + 2] = $low64(ab_high, cd_high);
            $x[g + 3] = $high64(ab_high, cd_high);
        }
    };
}

#[target_feature(enable = "avx512f")]
pub(super) fn chacha_avx512(input: &Block, out: &mut Batch) {
    macro_rules! rotate {
        ($vector:expr, $bits:literal) => {
            _mm512_rol_epi32::<$bits>($vector)
        };
    }
    let mut start = [_mm512_setzero_si512(); 16];
    for (vector, &word) in start.iter_mut().zip(input) {
        *vector = _mm512_set1_epi32(word as i32);
    }
    start[12] = _mm512_add_epi32(
        start[12],
        _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15),
    );
    let mut x = start;
    rounds!(x, _mm512_add_epi32, _mm512_xor_si512, rotate);
    finish!(
        x,
        start,
        _mm512_add_epi32,
        _mm512_unpacklo_epi32,
        _mm512_unpackhi_epi32,
        _mm512_unpacklo_epi64,
        _mm512_unpackhi_epi64
    );
    for j in 0..4 {
        let (even, odd) = (
            |a, b| _mm512_shuffle_i32x4::<0x88>(a, b),
            |a, b| _mm512_shuffle_i32x4::<0xdd>(a, b),
        );
        let (a, b) = (even(x[j], x[4 + j]), even(x[8 + j], x[12 + j]));
        let (c, d) = (odd(x[j], x[4 + j]), odd(x[8 + j], x[12 + j]));
        for (q, block) in [even(a, b), even(c, d), odd(a, b), odd(c, d)]
            .into_iter()
            .enumerate()
        {
            let words = &mut out[16 * (4 * q + j)..][..16];
            // SAFETY: `words` is 64 writable bytes, and this store needs no alignment.
            unsafe { _mm512_storeu_si512(words.as_mut_ptr().cast(), block) };
        }
    }
}

#[target_feature(enable = "avx2")]
pub(super) fn chacha_avx2(input: &Block, out: &mut Batch, wanted: usize) {
    macro_rules! rotate {
        ($vector:expr, $bits:literal) => {{
            let vector = $vector;
            _mm256_or_si256(
                _mm256_slli_epi32::<$bits>(vector),
                _mm256_srli_epi32::<{ 32 - $bits }>(vector),
            )
        }};
    }
    let mut start = [_mm256_setzero_si256(); 16];
    for (vector, &word) in start.iter_mut().zip(input) {
        *vector = _mm256_set1_epi32(word as i32);
    }
    start[12] = _mm256_add_epi32(start[12], _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    for half in out.chunks_exact_mut(128).take(wanted.div_ceil(128)) {
        let mut x = start;
        rounds!(x, _mm256_add_epi32, _mm256_xor_si256, rotate);
        finish!(
            x,
            start,
            _mm256_add_epi32,
            _mm256_unpacklo_epi32,
            _mm256_unpackhi_epi32,
            _mm256_unpacklo_epi64,
            _mm256_unpackhi_epi64
        );
        for j in 0..4 {
            for g in [0, 8] {
                let (a, b) = (x[g + j], x[g + 4 + j]);
                let quarters = [
                    _mm256_permute2x128_si256::<0x20>(a, b),
                    _mm256_permute2x128_si256::<0x31>(a, b),
                ];
                for (q, vector) in quarters.into_iter().enumerate() {
                    let words = &mut half[16 * (4 * q + j) + g..][..8];
                    // SAFETY: `words` is 32 writable bytes, and this store needs no alignment.
                    unsafe { _mm256_storeu_si256(words.as_mut_ptr().cast(), vector) };
                }
            }
        }
        start[12] = _mm256_add_epi32(start[12], _mm256_set1_epi32(8));
    }
}
