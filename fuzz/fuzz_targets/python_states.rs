//! States and seeds imported from Python. What is accepted has to draw, and to export what it imports again.

#![no_main]

use det_rng::Key;
use det_rng::compat::{Int, numpy, python, torch};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // A twister's state is too long to stumble on, so the input also serves as edits to a valid one.
    let edited = |mut state: Vec<u8>| {
        for &[low, high, byte, run] in bytes.as_chunks().0 {
            let at = usize::from(u16::from_le_bytes([low, high])) % state.len();
            state[at..]
                .iter_mut()
                .take(1 << (run % 14))
                .for_each(|old| *old = byte);
        }
        state
    };
    for state in [
        bytes.to_vec(),
        edited(torch::Generator::new(0, torch::Rules::V2_13).state()),
    ] {
        if let Ok(mut rng) = torch::Generator::from_state(&state, torch::Rules::V2_13) {
            rng.randperm::<u32>(9).unwrap();
            assert_eq!(
                torch::Generator::from_state(&rng.state(), rng.rules())
                    .unwrap()
                    .rand_f64(),
                rng.rand_f64()
            );
        }
    }

    macro_rules! import {
        ($type:ty, $valid:expr) => {
            for json in [
                bytes.to_vec(),
                edited(serde_json::to_vec(&$valid.state()).unwrap()),
            ] {
                if let Some(mut rng) = serde_json::from_slice(&json)
                    .ok()
                    .and_then(|state| <$type>::from_state(&state).ok())
                {
                    rng.shuffle(&mut [0; 9]);
                    assert_eq!(
                        <$type>::from_state(&rng.state()).unwrap().random(),
                        rng.random()
                    );
                }
            }
        };
    }
    import!(numpy::Generator, numpy::default_rng(0).unwrap());
    import!(numpy::RandomState, numpy::RandomState::new(0));
    import!(python::Random, python::Random::new(0));

    let text = String::from_utf8_lossy(bytes);
    _ = torch::Rules::for_version(&text);
    _ = text
        .parse::<Key>()
        .map(|key| assert_eq!(key.to_string().parse(), Ok(key)));
    if let Ok(seed) = text.parse::<Int>() {
        assert_eq!(
            seed.to_string().trim_start_matches(['-', '0']),
            text.trim_start_matches(['-', '+', '0'])
        );
        _ = (python::Random::new(seed.clone()), numpy::default_rng(seed));
    }
});
