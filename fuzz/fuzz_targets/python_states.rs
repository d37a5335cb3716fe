//! States and seeds imported from Python. What is accepted has to draw, and to export a state that
//! it imports again.

#![no_main]

use det_rng::Key;
use det_rng::compat::{Int, numpy, python, torch};

const TORCH_RULES: torch::Rules = torch::Rules::V2_13;

/// Checks a generator whose state is JSON. `$valid` is any generator of that type. This is a macro
/// because the types have methods of the same names, but no trait for them.
macro_rules! check_json_state {
    ($generator:ty, $valid:expr, $bytes:expr) => {
        let valid_json = serde_json::to_vec(&$valid.state()).unwrap();
        for json in [$bytes, &edited(valid_json, $bytes)] {
            let Ok(state) = serde_json::from_slice(json) else {
                continue;
            };
            let Ok(mut rng) = <$generator>::from_state(&state) else {
                continue;
            };

            rng.shuffle(&mut [0; 9]);
            let mut imported_again = <$generator>::from_state(&rng.state()).unwrap();
            assert_eq!(imported_again.random(), rng.random());
        }
    };
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| check(bytes));

fn check(bytes: &[u8]) {
    let valid_torch_state = torch::Generator::new(0, TORCH_RULES).state();
    check_torch_state(bytes);
    check_torch_state(&edited(valid_torch_state, bytes));

    check_json_state!(numpy::Generator, numpy::default_rng(0).unwrap(), bytes);
    check_json_state!(numpy::RandomState, numpy::RandomState::new(0), bytes);
    check_json_state!(python::Random, python::Random::new(0), bytes);

    check_text(&String::from_utf8_lossy(bytes));
}

/// A twister's state is too long to stumble on, so the input also serves as edits to a valid one.
///
/// An edit is four bytes: two for where it starts, one to fill with, and one for how far.
fn edited(mut state: Vec<u8>, edits: &[u8]) -> Vec<u8> {
    let (edits, _incomplete) = edits.as_chunks();
    for &[low, high, filler, reach] in edits {
        let start = usize::from(u16::from_le_bytes([low, high])) % state.len();
        // From one byte to 8,192, which is enough to make every word of a twister zero.
        let len = 1 << (reach % 14);
        let end = state.len().min(start + len);
        state[start..end].fill(filler);
    }
    state
}

fn check_torch_state(state: &[u8]) {
    let Ok(mut rng) = torch::Generator::from_state(state, TORCH_RULES) else {
        return;
    };

    rng.randperm::<u32>(9).unwrap();
    let mut imported_again = torch::Generator::from_state(&rng.state(), rng.rules()).unwrap();
    assert_eq!(imported_again.rand_f64(), rng.rand_f64());
}

/// The text as a version of torch, as a key, and as a seed of any size.
fn check_text(text: &str) {
    _ = torch::Rules::for_version(text);

    if let Ok(key) = text.parse::<Key>() {
        assert_eq!(key.to_string().parse(), Ok(key));
    }

    if let Ok(seed) = text.parse::<Int>() {
        let printed = seed.to_string();
        assert_eq!(
            printed.trim_start_matches(['-', '0']),
            text.trim_start_matches(['-', '+', '0'])
        );
        _ = python::Random::new(seed.clone());
        _ = numpy::default_rng(seed);
    }
}
