//! ChaCha8, the one source of native random words.
//!
//! It is written here because every use needs random access to single blocks, and because sixteen blocks at a time
//! in AVX-512 are several times faster than `rand_chacha`, which the tests compare it with.

pub(crate) const BLOCK_WORDS: usize = 16;
/// The words that one call of a vector kernel makes.
pub(crate) const BATCH_WORDS: usize = 16 * BLOCK_WORDS;

pub(crate) type Block = [u32; BLOCK_WORDS];
pub(crate) type Batch = [u32; BATCH_WORDS];

/// What a block is for. It is the last word of the input, so no two uses of one key ever share a block.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Domain {
    Stream = 0,
    Fill = 1,
    FillRetry = 2,
    Permutation = 3,
    Seed = 4,
    Number = 5,
    NegativeNumber = 6,
    LabelLength = 7,
    LabelText = 8,
}

/// ChaCha's input: constants, key, a 64-bit counter, and `extra` and the domain as the nonce.
pub(crate) fn input(key: &[u32; 8], counter: u64, extra: u32, domain: Domain) -> Block {
    let mut state = [0; BLOCK_WORDS];
    state[..4].copy_from_slice(&[0x6170_7865, 0x3320_646e, 0x7962_2d32, 0x6b20_6574]);
    state[4..12].copy_from_slice(key);
    state[12..].copy_from_slice(&[counter as u32, (counter >> 32) as u32, extra, domain as u32]);
    state
}

/// The eight rounds on sixteen words, or on sixteen vectors of words.
macro_rules! rounds {
    ($x:ident, $add:path, $xor:path, $rotate:ident) => {
        for _ in 0..4 {
            $crate::chacha::rounds!(@quarters $x, $add, $xor, $rotate,
                [0 4 8 12] [1 5 9 13] [2 6 10 14] [3 7 11 15] [0 5 10 15] [1 6 11 12] [2 7 8 13] [3 4 9 14]);
        }
    };
    (@quarters $x:ident, $add:path, $xor:path, $rotate:ident, $([$a:tt $b:tt $c:tt $d:tt])*) => {$(
        $x[$a] = $add($x[$a], $x[$b]);
        $x[$d] = $rotate!($xor($x[$d], $x[$a]), 16);
        $x[$c] = $add($x[$c], $x[$d]);
        $x[$b] = $rotate!($xor($x[$b], $x[$c]), 12);
        $x[$a] = $add($x[$a], $x[$b]);
        $x[$d] = $rotate!($xor($x[$d], $x[$a]), 8);
        $x[$c] = $add($x[$c], $x[$d]);
        $x[$b] = $rotate!($xor($x[$b], $x[$c]), 7);
    )*};
}
pub(crate) use rounds;

#[inline]
pub(crate) fn block(input: &Block) -> Block {
    macro_rules! rotate {
        ($word:expr, $bits:literal) => {
            $word.rotate_left($bits)
        };
    }
    let mut x = *input;
    rounds!(x, u32::wrapping_add, std::ops::BitXor::bitxor, rotate);
    std::array::from_fn(|i| x[i].wrapping_add(input[i]))
}

/// The first `wanted` words of sixteen blocks. The counter is a multiple of 16, so it never carries inside a batch.
pub(crate) fn batch(input: &Block, out: &mut Batch, wanted: usize) {
    let mut input = *input;
    for words in out
        .chunks_exact_mut(BLOCK_WORDS)
        .take(wanted.div_ceil(BLOCK_WORDS))
    {
        words.copy_from_slice(&block(&input));
        input[12] = input[12].wrapping_add(1);
    }
}

/// Two words as one number, the first being the low half.
#[inline(always)]
pub(crate) fn join(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Test case 1 of draft-strombergson-chacha-test-vectors: 256-bit zero key, zero nonce, 8 rounds.
    #[test]
    fn published_vector() {
        let bytes = block(&input(&[0; 8], 0, 0, Domain::Stream)).map(u32::to_le_bytes);
        assert_eq!(
            hex::encode(&bytes.as_flattened()[..32]),
            "3e00ef2f895f40d67f5bb8e81f09a5a12c840ec3ce9a7f3b181be188ef711a1e"
        );
    }
}
