//! The Python generators' states, quirks and refusals.

use det_rng::ErrorKind;
use det_rng::compat::Int;
use det_rng::compat::energon::{self, Arg, SystemRng, TieRule, Worker, WorkerRng};
use det_rng::compat::numpy::{self, RandomState, SeedSequence};
use det_rng::compat::python::Random;
use det_rng::compat::torch::{self, Rules};
use det_rng::frame::Format;
use proptest::prelude::*;
use sha1::{Digest, Sha1};
use test_support::{assert_refused, seeded};

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn big_integers_print_as_they_parse(text in "-?[1-9][0-9]{0,80}", small: i128) {
        prop_assert_eq!(text.parse::<Int>()?.to_string(), text);
        prop_assert_eq!(small.to_string().parse::<Int>()?, Int::from(small));
        prop_assert_eq!(Int::from(small).to_u128(), u128::try_from(small).ok());
    }

    /// `randint` makes the shuffle's masked draws one at a time.
    #[test]
    fn a_shuffle_in_bursts_equals_one_swap_at_a_time(seed: u32, n in 0..3000usize) {
        let mut slow = RandomState::new(seed);
        let mut expected: Vec<usize> = (0..n).collect();
        for i in (1..n).rev() {
            expected.swap(i, slow.randint(0..=i as i64)? as usize);
        }

        let mut fast = RandomState::new(seed);
        prop_assert_eq!(fast.permutation::<usize>(n as u64)?, expected);
        prop_assert_eq!(fast, slow);
    }
}

#[test]
#[ignore = "takes 1 GB of memory; run with --release"]
fn large_randperms_match_torch() {
    let expected = [
        (214_748_363, "e4f59a9e7dbd6eadd4b69116e680af73263b4956"),
        (214_748_364, "d79c0e8577ae3d162cda330d70b977b4e1e801ed"),
    ];
    for (n, digest) in expected {
        let mut generator = torch::Generator::new(7, Rules::V2_13);
        let mut hasher = Sha1::new();
        for value in generator.randperm::<u32>(n).unwrap() {
            hasher.update(value.to_le_bytes());
        }
        assert_eq!(hex::encode(hasher.finalize()), digest);
    }
}

#[test]
fn states_travel_as_pythons_json() {
    // json.dumps(numpy.random.default_rng(42).bit_generator.state)
    let text = r#"{
        "bit_generator": "PCG64",
        "state": {
            "state": 274674114334540486603088602300644985544,
            "inc": 332724090758049132448979897138935081983
        },
        "has_uint32": 0,
        "uinteger": 0
    }"#;
    let imported = numpy::Generator::from_state(&serde_json::from_str(text).unwrap()).unwrap();
    assert_eq!(imported.state(), numpy::default_rng(42).unwrap().state());
    assert_eq!(
        serde_json::to_string(&imported.state()).unwrap(),
        text.split_whitespace().collect::<String>()
    );
}

#[test]
fn a_pcg64_increment_is_kept_whole_or_refused() {
    let mut state = numpy::default_rng(0).unwrap().state();
    for odd in [1, 3, (1 << 127) + 1, u128::MAX] {
        state.state.inc = odd;
        assert_eq!(numpy::Generator::from_state(&state).unwrap().state(), state);

        state.state.inc = odd - 1;
        assert_refused(numpy::Generator::from_state(&state), "always odd");
    }
}

#[test]
fn cached_normals_are_carried_through() {
    let (name, key, position, ..) = RandomState::new(1).state();
    let mut numpy = RandomState::from_state(&(name, key, position, 1, 0.5)).unwrap();
    numpy.random();
    let (.., has_gauss, cached_gaussian) = numpy.state();
    assert_eq!(has_gauss, 1);
    assert_eq!(cached_gaussian, 0.5);

    let (version, numbers, _) = Random::new(1).state();
    let mut python = Random::from_state(&(version, numbers, Some(0.25))).unwrap();
    python.random();
    let (.., gauss_next) = python.state();
    assert_eq!(gauss_next, Some(0.25));

    let mut bytes = torch::Generator::new(1, Rules::V2_13).state();
    bytes[5024..].fill(1);
    let mut torch = torch::Generator::from_state(&bytes, Rules::V2_13).unwrap();
    assert_eq!(torch.state(), bytes);
    torch.rand_f32();
    assert_eq!(torch.state()[5016..], bytes[5016..]);
}

#[test]
fn spawning_counts_on() {
    let mut rng = numpy::default_rng(5).unwrap();
    rng.spawn(2).unwrap();
    let third = SeedSequence::new([5]).unwrap().with_spawn_key([2]).unwrap();
    assert_eq!(rng.spawn(1).unwrap(), [numpy::Generator::new(third)]);
    assert_eq!(rng.state(), numpy::default_rng(5).unwrap().state());

    let mut imported = numpy::Generator::from_state(&rng.state()).unwrap();
    assert_refused(imported.spawn(1), "no seed to spawn from");
}

#[test]
fn only_the_older_tie_rule_picks_a_zero_weight() {
    // After this many draws, the next is exactly zero.
    let mut generator = torch::Generator::new(1, Rules::V2_13);
    for _ in 0..2_753_120 {
        generator.rand_f32();
    }

    for (ties, expected) in [(TieRule::V7_4_0, 0), (TieRule::V7_4_1, 1)] {
        let mut rng = WorkerRng::new(0, Rules::V2_13, ties);
        rng.restore_state(Some(&generator.state())).unwrap();
        assert_eq!(rng.choice_weighted(&[0, 1], &[0.0, 1.0]), Ok(&expected));
    }
}

#[test]
fn energon_workers_draw_restore_and_rotate() {
    let fresh = WorkerRng::new(9, Rules::V2_13, TieRule::V7_4_1);
    let mut rng = fresh.clone();
    assert_eq!(rng.choice(&["only"]), Ok(&"only"));
    assert_ne!(rng, fresh, "a choice of one draws");
    rng.restore_state(None).unwrap();
    assert_eq!(rng, fresh);

    let rotated = Worker::new(1, 2, 4, 3).unwrap().with_restore_offset(2);
    assert_eq!(rotated.global_worker_id(), 5);
}

#[test]
fn a_system_rng_is_seeded_saved_and_fingerprinted() {
    let mut system = SystemRng::from_args(&[1.into(), "a".into()], Rules::V2_6).unwrap();
    let seed = energon::seed_from_args(&["1|a".into()]).unwrap();
    assert_eq!(system.numpy, RandomState::new(seed));
    assert_eq!(system.python, Random::new(seed));

    let saved = SystemRng::from_bytes(&system.to_bytes()).unwrap();
    assert_eq!(saved, system);
    assert_eq!(saved.to_string(), system.to_string());

    system.numpy.random();
    assert_ne!(saved.to_string(), system.to_string());
}

#[test]
fn torch_versions_name_their_rules() {
    let known = [
        ("2.5.1", Rules::V2_5),
        ("2.6", Rules::V2_6),
        ("2.6.0a0+git1234567", Rules::V2_6),
        ("2.7+cpu", Rules::V2_7),
        ("2.7.0", Rules::V2_7),
        ("2.7.0+rocm6.3", Rules::V2_7),
        ("2.7.0.post100", Rules::V2_7),
        ("2.7.1a0+git1234567", Rules::V2_7),
        ("2.9.1+cpu.cxx11.abi", Rules::V2_7),
        ("2.10.0+cu128", Rules::V2_7),
        ("2.11.0+cu130", Rules::V2_7),
        ("2.11.0.dev20251201+cpu", Rules::V2_7),
        ("2.12", Rules::V2_13),
        ("2.12.1", Rules::V2_13),
        ("2.12.1+cu132", Rules::V2_13),
        ("2.16.0+cpu", Rules::V2_13),
    ];
    for (version, rules) in known {
        assert_eq!(Rules::for_version(version), Ok(rules), "{version}");
    }

    let on_either_side = ["2.7.0a0+git1234567", "2.12.0.dev20260301+cpu", "2.12.0"];
    let others = ["2.4.1", "2.17.0", "2.12.", "3.0", "2", "", "two"];
    for version in on_either_side.into_iter().chain(others) {
        assert_refused(Rules::for_version(version), "not known");
    }
}

#[test]
fn an_impossible_state_in_a_sound_frame_is_damage() {
    let rng = SystemRng::new(0, Rules::V2_5);
    let cut_short = (vec![0u8; 8], rng.numpy.state(), rng.python.state());
    let mut past_the_end = (rng.torch.state(), rng.numpy.state(), rng.python.state());
    let mut all_zeros = past_the_end.clone();
    past_the_end.1.2 = 625;
    all_zeros.2.1.fill(0);

    for (states, cause) in [
        (cut_short, "not 8"),
        (past_the_end, "position 625"),
        (all_zeros, "all zeros"),
    ] {
        let bytes = Format::new("sys-rng", 1).write(&(0u8, states)).unwrap();
        let error = SystemRng::from_bytes(&bytes).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Damaged, "{error}");
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn numpy_refuses_nonsense_and_draws_nothing() {
    let mut rng = numpy::default_rng(0).unwrap();
    assert_refused(numpy::default_rng(-1), "-1");
    assert_refused(rng.choice_with_p(&[0.5, 0.500_001], 1), "sum to 1.00000");
    assert_refused(rng.uniform(0.0, f64::INFINITY), "finite");
    assert_refused(rng.permutation::<u8>(257), "257 values does not fit u8");
    assert_eq!(
        rng.permutation::<u64>(1 << 60).unwrap_err().kind(),
        ErrorKind::TooLarge
    );
    assert_eq!(rng, numpy::default_rng(0).unwrap());
}

#[test]
fn impossible_states_are_refused() {
    assert_refused(Random::from_state(&(3, vec![0; 625], None)), "all zeros");
    assert_refused(
        Random::from_state(&(3, vec![625; 625], None)),
        "position 625",
    );
    assert_refused(
        RandomState::from_state(&("MT19937".into(), vec![1; 5], 0, 0, 0.0)),
        "not 5",
    );
    assert_refused(
        torch::Generator::from_state(&[0; 5048], Rules::V2_13),
        "not 5048",
    );
    for (at, byte, expected) in [
        (8, 0, "`left` is 0"),
        (12, 0, "not seeded"),
        (18, 1, "`next`"),
        (30, 1, "32 bits"),
    ] {
        let mut state = torch::Generator::new(0, Rules::V2_13).state();
        state[at] = byte;
        assert_refused(torch::Generator::from_state(&state, Rules::V2_13), expected);
    }
}

#[test]
fn energon_refuses_nonsense() {
    let mut worker = WorkerRng::new(0, Rules::V2_13, TieRule::V7_4_1);
    assert_eq!(worker.choice_idx(&[0.0]), Ok(0));
    assert_eq!(worker.choice_idx(&[0.0, 1e-39]), Ok(1));
    assert_refused(worker.choice_idx(&[0.0, 0.0]), "zero");
    assert_refused(worker.choice_idx(&[f32::MAX, f32::MAX]), "sum to inf");
    assert_refused(worker.randbelow(0), "not 0");
    assert_refused(worker.rand_pop(&mut Vec::<u8>::new()), "empty");
    assert_refused(Worker::new(2, 2, 1, 0), "rank 2");
    assert_refused(energon::seed_text(&[Arg::List(vec!["é".into()])]), "ASCII");
}
