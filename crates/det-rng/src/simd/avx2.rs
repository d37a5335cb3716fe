//! ChaCha in AVX2, eight blocks at a time. The [parent module](super) explains the method.

use std::arch::x86_64::*;

use crate::chacha::{BLOCK_WORDS, Block, COUNTER_WORD, Tile, rounds};

/// The words in a vector, and so the blocks that are computed together: half a tile.
const LANES: usize = 8;

pub(super) fn is_detected() -> bool {
    is_x86_feature_detected!("avx2")
}

/// Runs `work`. Whatever is inlined into this function may use AVX2.
#[target_feature(enable = "avx2")]
pub(super) fn run<R>(work: impl FnOnce() -> R) -> R {
    work()
}

/// AVX2 has no rotation, so this joins two shifts.
macro_rules! rotate {
    ($vector:expr, $bits:literal) => {{
        let vector = $vector;
        let shifted = _mm256_slli_epi32::<$bits>(vector);
        let wrapped = _mm256_srli_epi32::<{ 32 - $bits }>(vector);
        _mm256_or_si256(shifted, wrapped)
    }};
}

/// Writes the first half of the tile that starts at `input`, and the second if `wanted` reaches it.
#[target_feature(enable = "avx2")]
pub(super) fn write_tile(input: &Block, tile: &mut Tile, wanted: usize) {
    const HALF_WORDS: usize = LANES * BLOCK_WORDS;

    // Every lane starts with the same input. The intrinsics take `i32`, and the cast keeps the
    // bits.
    let mut inputs = [_mm256_setzero_si256(); BLOCK_WORDS];
    for (vector, &word) in inputs.iter_mut().zip(input) {
        *vector = _mm256_set1_epi32(word as i32);
    }
    // A tile starts at a multiple of 16, so the counter's low half never carries.
    let lane_numbers = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    inputs[COUNTER_WORD] = _mm256_add_epi32(inputs[COUNTER_WORD], lane_numbers);

    let wanted_halves = wanted.div_ceil(HALF_WORDS);
    for half in tile.chunks_exact_mut(HALF_WORDS).take(wanted_halves) {
        let mut state = inputs;
        rounds!(state, _mm256_add_epi32, _mm256_xor_si256, rotate);
        // As for a single block, the input is added back.
        for word in 0..BLOCK_WORDS {
            state[word] = _mm256_add_epi32(state[word], inputs[word]);
        }

        // The transpose's first stage, on four groups of four vectors. The second is done while
        // storing.
        let (groups, _) = state.as_chunks_mut::<4>();
        for group in groups.iter_mut() {
            *group = transpose_words(*group);
        }

        // `groups[g][b]` holds words `4g..4g + 4` of block `b` in its low segment, and of block
        // `b + 4` in its high one. So two groups give eight words of each.
        for block in 0..4 {
            for group in [0, 2] {
                let [low, high] =
                    transpose_segments(groups[group][block], groups[group + 1][block]);
                let first_word = 4 * group;
                store(&mut half[block * BLOCK_WORDS + first_word..], low);
                store(&mut half[(block + 4) * BLOCK_WORDS + first_word..], high);
            }
        }

        // The second half is the next eight blocks.
        let blocks_done = _mm256_set1_epi32(LANES as i32);
        inputs[COUNTER_WORD] = _mm256_add_epi32(inputs[COUNTER_WORD], blocks_done);
    }
}

/// In each segment, word `i` of vector `j` becomes word `j` of vector `i`.
#[inline]
#[target_feature(enable = "avx2")]
fn transpose_words([p, q, r, s]: [__m256i; 4]) -> [__m256i; 4] {
    let pq_low = _mm256_unpacklo_epi32(p, q); // p0 q0 p1 q1
    let pq_high = _mm256_unpackhi_epi32(p, q); // p2 q2 p3 q3
    let rs_low = _mm256_unpacklo_epi32(r, s); // r0 s0 r1 s1
    let rs_high = _mm256_unpackhi_epi32(r, s); // r2 s2 r3 s3
    [
        _mm256_unpacklo_epi64(pq_low, rs_low),   // p0 q0 r0 s0
        _mm256_unpackhi_epi64(pq_low, rs_low),   // p1 q1 r1 s1
        _mm256_unpacklo_epi64(pq_high, rs_high), // p2 q2 r2 s2
        _mm256_unpackhi_epi64(pq_high, rs_high), // p3 q3 r3 s3
    ]
}

/// The low segments of both vectors, and their high segments.
#[inline]
#[target_feature(enable = "avx2")]
fn transpose_segments(p: __m256i, q: __m256i) -> [__m256i; 2] {
    // Each hexadecimal digit, from the right, picks a segment: 0 and 1 of `p`, 2 and 3 of `q`.
    const LOW_SEGMENTS: i32 = 0x20;
    const HIGH_SEGMENTS: i32 = 0x31;
    [
        _mm256_permute2x128_si256::<LOW_SEGMENTS>(p, q),
        _mm256_permute2x128_si256::<HIGH_SEGMENTS>(p, q),
    ]
}

/// Writes `vector` to the front of `words`.
#[inline]
#[target_feature(enable = "avx2")]
fn store(words: &mut [u32], vector: __m256i) {
    let words = &mut words[..LANES];
    // SAFETY: `words` is 32 writable bytes, and this store needs no alignment.
    unsafe { _mm256_storeu_si256(words.as_mut_ptr().cast(), vector) };
}
