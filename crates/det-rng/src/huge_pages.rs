//! Asks Linux for huge pages behind a large buffer, as numpy does.
//!
//! Many systems give them only on request. With pages of 4 KiB, filling a buffer of 400 MB takes
//! 100,000 faults, and nearly every random swap in it has to walk the page tables first.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

/// The usual size of a huge page, which is a multiple of every ordinary page's size.
const HUGE_PAGE_BYTES: usize = 2 << 20;

/// From this size on, glibc as a rule maps a buffer by itself, so the request ends with the buffer
/// and does not linger in the heap. Free.
const LEAST_BYTES: usize = 32 << 20;

/// Asks for huge pages behind `buffer`, if it is large. It changes no result.
pub(crate) fn request<T>(buffer: &mut [MaybeUninit<T>]) {
    let bytes = size_of_val(buffer);
    if bytes < LEAST_BYTES {
        return;
    }

    // Only the huge pages that lie wholly within the buffer.
    let start = buffer.as_mut_ptr().cast::<libc::c_void>();
    let skipped = start.addr().wrapping_neg() % HUGE_PAGE_BYTES;
    let len = (bytes - skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    // A refusal leaves ordinary pages, which serve too, so the result is not needed.
    // SAFETY: the range lies within `buffer`, and this advice changes neither what memory holds nor
    // who may use it.
    unsafe { libc::madvise(start.wrapping_byte_add(skipped), len, libc::MADV_HUGEPAGE) };
}

// The tests for Arm run under qemu, which ignores the request.
#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    /// Whether Linux lists the flag for huge pages on the mapping that holds `address`.
    fn is_requested(address: usize) -> bool {
        let mut is_inside = false;
        for line in std::fs::read_to_string("/proc/self/smaps").unwrap().lines() {
            let mut fields = line.split_whitespace();
            let first = fields.next().unwrap();
            if let Some((start, end)) = first.split_once('-') {
                let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).unwrap());
                is_inside = (start..end).contains(&address);
            } else if is_inside && first == "VmFlags:" {
                return fields.any(|flag| flag == "hg");
            }
        }
        panic!("nothing is mapped at {address:#x}");
    }

    #[test]
    fn a_large_buffer_is_marked_and_keeps_its_contents() {
        let mut buffer = vec![MaybeUninit::new(7u8); LEAST_BYTES];
        request(&mut buffer);

        // SAFETY: every byte was written above.
        assert!(buffer.iter().all(|byte| unsafe { byte.assume_init() } == 7));
        // Linux can be built without huge pages.
        if std::path::Path::new("/sys/kernel/mm/transparent_hugepage").exists() {
            assert!(is_requested(buffer.as_ptr().addr() + LEAST_BYTES / 2));
        }
    }
}
