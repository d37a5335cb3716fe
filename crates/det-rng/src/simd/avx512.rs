//! ChaCha in AVX-512, a whole tile at a time. The [parent module](super) explains the method.

use std::arch::x86_64::{_mm512_add_epi32 as add, _mm512_xor_si512 as xor, *};

use crate::chacha::{BLOCK_WORDS, Block, COUNTER_WORD, Tile, TileInput, mix};

/// Whether the processor has every extension that [`run`] enables.
pub(super) fn is_detected() -> bool {
    is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512vl")
}

/// Runs `work`. Whatever is inlined into this function may use AVX-512.
#[target_feature(enable = "avx512f,avx512dq,avx512bw,avx512vl")]
pub(super) fn run<R>(work: impl FnOnce() -> R) -> R {
    work()
}

macro_rules! rotate {
    ($vector:expr, $bits:literal) => {
        _mm512_rol_epi32::<$bits>($vector)
    };
}

/// Writes a whole tile.
#[target_feature(enable = "avx512f")]
pub(super) fn write_tile(input: &TileInput, tile: &mut Tile) {
    let inputs = in_lanes(input.shared(), input.low_counter(0));
    let mut state = in_lanes(input.head_start(), input.low_counter(0));
    later_rounds!(state);
    // As for a single block, the input is added back.
    for word in 0..BLOCK_WORDS {
        state[word] = add(state[word], inputs[word]);
    }

    // The transpose's first stage, on four groups of four vectors. The second is done while
    // storing.
    let (groups, _) = state.as_chunks_mut::<4>();
    for group in groups.iter_mut() {
        *group = transpose_words(*group);
    }

    // Segment `s` of `groups[g][b]` holds words `4g..4g + 4` of block `4s + b`. So that segment of
    // all four groups is the whole block.
    let (blocks, _) = tile.as_chunks_mut::<BLOCK_WORDS>();
    for b in 0..4 {
        let vectors = transpose_segments([groups[0][b], groups[1][b], groups[2][b], groups[3][b]]);
        for (segment, vector) in vectors.into_iter().enumerate() {
            store(&mut blocks[4 * segment + b], vector);
        }
    }
}

/// `words` in every lane, with counters that count up from `low_counter`.
#[inline]
#[target_feature(enable = "avx512f")]
fn in_lanes(words: &Block, low_counter: u32) -> [__m512i; BLOCK_WORDS] {
    let mut vectors = [_mm512_setzero_si512(); BLOCK_WORDS];
    for (vector, &word) in vectors.iter_mut().zip(words) {
        // The intrinsics take `i32`, and the cast keeps the bits.
        *vector = _mm512_set1_epi32(word as i32);
    }
    // A tile starts at a multiple of 16, so the counter's low half never carries.
    let lane_numbers = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    vectors[COUNTER_WORD] = add(_mm512_set1_epi32(low_counter as i32), lane_numbers);
    vectors
}

/// In each segment, word `i` of vector `j` becomes word `j` of vector `i`.
#[inline]
#[target_feature(enable = "avx512f")]
fn transpose_words([p, q, r, s]: [__m512i; 4]) -> [__m512i; 4] {
    let pq_low = _mm512_unpacklo_epi32(p, q); // p0 q0 p1 q1
    let pq_high = _mm512_unpackhi_epi32(p, q); // p2 q2 p3 q3
    let rs_low = _mm512_unpacklo_epi32(r, s); // r0 s0 r1 s1
    let rs_high = _mm512_unpackhi_epi32(r, s); // r2 s2 r3 s3
    [
        _mm512_unpacklo_epi64(pq_low, rs_low),   // p0 q0 r0 s0
        _mm512_unpackhi_epi64(pq_low, rs_low),   // p1 q1 r1 s1
        _mm512_unpacklo_epi64(pq_high, rs_high), // p2 q2 r2 s2
        _mm512_unpackhi_epi64(pq_high, rs_high), // p3 q3 r3 s3
    ]
}

/// Segment `i` of vector `j` becomes segment `j` of vector `i`.
#[inline]
#[target_feature(enable = "avx512f")]
fn transpose_segments([p, q, r, s]: [__m512i; 4]) -> [__m512i; 4] {
    // Each two bits, from the right, pick a segment: twice from one vector, twice from the other.
    const EVEN: i32 = 0b10_00_10_00;
    const ODD: i32 = 0b11_01_11_01;

    let pq_even = _mm512_shuffle_i32x4::<EVEN>(p, q); // p0 p2 q0 q2
    let rs_even = _mm512_shuffle_i32x4::<EVEN>(r, s); // r0 r2 s0 s2
    let pq_odd = _mm512_shuffle_i32x4::<ODD>(p, q); // p1 p3 q1 q3
    let rs_odd = _mm512_shuffle_i32x4::<ODD>(r, s); // r1 r3 s1 s3
    [
        _mm512_shuffle_i32x4::<EVEN>(pq_even, rs_even), // p0 q0 r0 s0
        _mm512_shuffle_i32x4::<EVEN>(pq_odd, rs_odd),   // p1 q1 r1 s1
        _mm512_shuffle_i32x4::<ODD>(pq_even, rs_even),  // p2 q2 r2 s2
        _mm512_shuffle_i32x4::<ODD>(pq_odd, rs_odd),    // p3 q3 r3 s3
    ]
}

#[inline]
#[target_feature(enable = "avx512f")]
fn store(block: &mut Block, vector: __m512i) {
    // SAFETY: a block is 64 writable bytes, and this store needs no alignment.
    unsafe { _mm512_storeu_si512(block.as_mut_ptr().cast(), vector) };
}
