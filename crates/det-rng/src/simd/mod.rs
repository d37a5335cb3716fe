//! Vector instructions, chosen at run time, and prefetch. All of the crate's `unsafe` is in this module.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod x86;

use crate::chacha::{self, Batch, Block};

/// An instruction set that this processor has. Only [`Isa::available`] makes one.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Isa(Level);

#[derive(Debug, Clone, Copy)]
enum Level {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Isa {
    /// The fastest first.
    pub(crate) fn available() -> impl Iterator<Item = Isa> {
        let levels = [
            #[cfg(target_arch = "x86_64")]
            (Level::Avx512, x86::has_avx512()),
            #[cfg(target_arch = "x86_64")]
            (Level::Avx2, is_x86_feature_detected!("avx2")),
            (Level::Portable, true),
        ];
        levels
            .into_iter()
            .filter_map(|(level, present)| present.then_some(Isa(level)))
    }

    pub(crate) fn best() -> Isa {
        Self::available().next().unwrap_or(Isa(Level::Portable))
    }

    /// Runs safe code compiled for this instruction set. Mark `work`, and what it calls, `#[inline(always)]`.
    #[inline(always)]
    pub(crate) fn run<R>(self, work: impl FnOnce() -> R) -> R {
        match self.0 {
            Level::Portable => work(),
            // SAFETY: `available` detected AVX2.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { x86::with_avx2(work) },
            // SAFETY: `available` detected each AVX-512 extension that the function enables.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { x86::with_avx512(work) },
        }
    }

    /// The same words as [`chacha::batch`]: at least the first `wanted`, and as many more as come free.
    #[inline]
    pub(crate) fn chacha(self, input: &Block, out: &mut Batch, wanted: usize) {
        match self.0 {
            Level::Portable => chacha::batch(input, out, wanted),
            // SAFETY: `available` detected AVX2.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { x86::chacha_avx2(input, out, wanted) },
            // SAFETY: `available` detected AVX-512F.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { x86::chacha_avx512(input, out) },
        }
    }
}

/// Hints that `items[index]` will be needed soon. It changes no result, whatever the index.
#[inline(always)]
pub(crate) fn prefetch<T>(items: &[T], index: usize) {
    let address = items.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults or changes memory.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chacha::{BATCH_WORDS, Domain};

    #[test]
    fn every_kernel_matches_the_safe_path() {
        for counter in [0, 16, (1 << 32) - 16, 1 << 32, (1 << 60) - 16] {
            let input = chacha::input(crate::Key::new(counter).words(), counter, 7, Domain::Fill);
            let mut expected = [0; BATCH_WORDS];
            chacha::batch(&input, &mut expected, BATCH_WORDS);
            for isa in Isa::available() {
                for wanted in [1, 17, 128, 129, BATCH_WORDS] {
                    let mut words = [0; BATCH_WORDS];
                    isa.chacha(&input, &mut words, wanted);
                    assert_eq!(
                        words[..wanted],
                        expected[..wanted],
                        "{isa:?} at block {counter}"
                    );
                }
            }
        }
    }
}
