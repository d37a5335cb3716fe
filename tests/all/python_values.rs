//! The values that the Python package has to give too.
//!
//! This test holds the crates to `bindings/python/tests/rust_values.txt`, and
//! `test_rust_values.py` beside that file holds the package to it. So neither needs the other's
//! tools. Each line has a name, the first few numbers, their count and a checksum of them all.

use det_rng::half::f16;
use det_rng::{Key, Permutation};
use dyn_sampler::{Files, Mixture, Pool, Sampler, SamplerBuilder, Sizing, Tail, Windows};
use seq_pack::{Balancer, Counting, Oversize, Packer, Plan, Splitter, Strategy};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const SAMPLES: usize = 300;
const SHARDS: usize = 3;

fn line(name: &str, numbers: &[u64]) -> String {
    let mut checksum: u64 = 0;
    for &number in numbers {
        checksum = checksum.wrapping_mul(1_000_003).wrapping_add(number);
    }
    let start = &numbers[..4];
    format!("{name}: {start:?} {} {checksum}\n", numbers.len())
}

/// Appends a list, and then its length, so that the ends of lists count too.
fn add(numbers: &mut Vec<u64>, list: impl IntoIterator<Item = usize>) {
    let before = numbers.len();
    numbers.extend(list.into_iter().map(|number| number as u64));
    numbers.push((numbers.len() - before) as u64);
}

fn add_bytes(numbers: &mut Vec<u64>, bytes: Vec<u8>) {
    add(numbers, bytes.into_iter().map(usize::from));
}

fn lengths() -> Vec<usize> {
    (0..SAMPLES).map(|row| row * row % 97).collect()
}

fn key_lines() -> Result<String> {
    let key = Key::new(42).child("données").child(-3).child(u64::MAX);
    let mut lines = line(
        "key",
        &Vec::from_iter(key.to_bytes().into_iter().map(u64::from)),
    );

    let fills = [
        ("uniform", key.uniform(-1.0, 2.0)),
        ("normal", key.normal(1.0, 2.0)),
        (
            "truncated_normal",
            key.truncated_normal(1.0, 2.0, -0.5, 3.0),
        ),
        ("integers", key.integers(3..99)),
        ("bernoulli", key.bernoulli(0.3)),
        ("dropout", key.dropout(0.1)),
    ];
    for (name, fill) in fills {
        let mut halves = [f16::ZERO; 100];
        let mut doubles = [0f64; 100];
        // Long enough to be shared among threads.
        let mut singles = vec![0f32; 600_000];
        fill.write(&mut halves)?;
        fill.write(&mut doubles)?;
        fill.write_from(1 << 40, &mut singles)?;

        let mut bits = Vec::from(halves.map(|half| u64::from(half.to_bits())));
        bits.extend(doubles.map(f64::to_bits));
        bits.extend(singles.iter().map(|single| u64::from(single.to_bits())));
        lines += &line(name, &bits);
    }

    let order = Permutation::new(key, 1_000_000_000_000)?;
    lines += &line("permutation", &Vec::from_iter(order.range(5..500)?));
    Ok(lines)
}

/// All that the first steps give, which reach into a second epoch where there is one.
fn sampler_line(name: &str, builder: SamplerBuilder) -> Result<String> {
    let sampler = builder.shards(SHARDS).build()?;
    let mut numbers = Vec::new();
    for step in sampler.steps(&sampler.start())?.take(60) {
        for shard in 0..SHARDS {
            let batch = step.batch(shard)?;
            add(&mut numbers, batch.indices().to_vec());
            add(&mut numbers, batch.real().to_vec());
            add(&mut numbers, batch.features().to_vec());
            add(&mut numbers, batch.sources());
            add(&mut numbers, batch.samples().map(|it| it.index_in_source));
            add(&mut numbers, batch.samples().map(|it| it.pass as usize));
            let files = step.files(shard)?.into_iter();
            add(&mut numbers, files.flat_map(|id| [id.source, id.file]));
            for sample in batch.samples() {
                add_bytes(&mut numbers, step.key_of(sample).to_bytes());
            }
        }
        add_bytes(&mut numbers, step.key().to_bytes());
        add_bytes(&mut numbers, step.resume_at().to_bytes());
    }
    Ok(line(name, &numbers))
}

fn sampler_lines() -> Result<String> {
    let key = Key::new(7);
    let lens = lengths();
    let fixed = Sizing::fixed(7);
    let sizings = [
        ("fixed", fixed.clone()),
        ("ramp", Sizing::ramp([(0, 2), (100, 9)])),
        ("by feature", Sizing::by_feature([2, 9, 4])),
        ("by value", Sizing::by_feature_map([(8, 2), (3, 9)])),
        ("packed", Sizing::packed_tokens(&lens, 200).max_samples(5)),
        ("padded", Sizing::padded_tokens(&lens, 200)),
        ("packed and sorted", Sizing::packed_budget(&lens, 200)),
        ("padded and sorted", Sizing::padded_budget(&lens, 200)),
    ];
    let mut lines = String::new();
    for (name, sizing) in sizings {
        lines += &sampler_line(name, Sampler::builder(key, SAMPLES, sizing))?;
    }

    let plain = Sampler::builder(key, SAMPLES, fixed.clone());
    lines += &sampler_line("filled", plain.clone().tail(Tail::Fill))?;
    lines += &sampler_line("dropped", plain.tail(Tail::Drop).shuffle(false))?;
    let pooled = Sampler::builder(key, SAMPLES, Sizing::by_feature([3, 8]).of_feature(1))
        .pool(Pool::uniform(50))
        .pool(Pool::weighted([0.25, 0.75]).values([4, 2]))
        .features_per_shard(true);
    lines += &sampler_line("pools", pooled)?;

    let files = Files::new(&[40, 0, 25, 60, 35, 40], 2)?;
    let in_order = files.clone().shuffle_within(false);
    lines += &sampler_line("files", Sampler::over_files(key, in_order, fixed.clone()))?;

    let by_weights = Mixture::by_weights()
        .source_in_files("web", files, 7.0)
        .source("code", 100, 3.0)
        .then_at(500, [("code", 1.0)]);
    let by_repeats = Mixture::by_repeats()
        .source("b", 40, 2.5)
        .source("a", 90, 0.5);
    let mixtures = [
        ("by weights", by_weights.clone()),
        ("in epochs", by_weights.epoch_len(400)),
        ("by repeats", by_repeats.clone()),
        ("endless", by_repeats.endless()),
    ];
    for (name, mixture) in mixtures {
        lines += &sampler_line(name, Sampler::over_mixture(key, mixture, fixed.clone()))?;
    }
    Ok(lines)
}

fn window_line() -> Result<String> {
    let offsets: Vec<usize> = (0..100).map(|document| document * document).collect();
    let windows = Windows::new(Key::new(7), offsets, 128)?;
    let windows = windows.overlap(true)?.drop_last(true);
    let mut numbers = Vec::new();
    for index in 0..windows.len() {
        let spans = windows.get(3, index)?.into_iter();
        let triples = spans.flat_map(|span| [span.document, span.tokens.start, span.tokens.end]);
        add(&mut numbers, triples);
    }
    Ok(line("windows", &numbers))
}

fn packing_line(name: &str, packer: Packer, lens: &[usize]) -> Result<String> {
    let mut numbers = Vec::new();
    for pack in packer.pack(lens)?.iter() {
        let mut triples = Vec::new();
        for piece in pack.pieces() {
            let row = piece.row as usize;
            let range = piece.range.unwrap_or(0..lens[row]);
            triples.extend([row, range.start, range.len()]);
        }
        add(&mut numbers, triples);
    }
    Ok(line(name, &numbers))
}

fn packing_lines() -> Result<String> {
    let lens = lengths();
    let cut = Packer::new(40).oversize(Oversize::Cut).align(4);
    let packers = [
        ("best fit", Packer::new(128)),
        ("shuffled", cut.clone().shuffle_with(Key::new(7))),
        ("truncated", Packer::new(64).oversize(Oversize::Truncate)),
        (
            "few",
            Packer::new(64).oversize(Oversize::Drop).max_sequences(2),
        ),
    ];
    let mut lines = String::new();
    for (name, packer) in packers {
        lines += &packing_line(name, packer, &lens)?;
    }
    // A later release may pack more tightly, but not these.
    let tight = Packer::new(10).strategy(Strategy::Tight);
    lines += &packing_line("tight", tight, &[4, 4, 3, 3, 3, 3])?;

    let mut packer = cut.max_sequences(3).streaming(8, 20)?;
    let mut numbers = Vec::new();
    for len in lens {
        for pack in packer.push(len)? {
            add(&mut numbers, pack.iter().map(|piece| piece.row as usize));
        }
        add_bytes(&mut numbers, packer.to_bytes());
    }
    Ok(lines + &line("streamed", &numbers))
}

fn plan_line(name: &str, plan: &Plan) -> Result<String> {
    let mut numbers = Vec::new();
    for (part, rows) in plan.iter().enumerate() {
        add(&mut numbers, rows.to_vec());
        let offsets = plan.layout(part)?.cu_seqlens_padded();
        add(&mut numbers, offsets.iter().map(|&offset| offset as usize));
    }
    numbers.extend(plan.loads());
    Ok(line(name, &numbers))
}

fn plan_lines() -> Result<String> {
    let lens = lengths();
    let splitter = Splitter::new(512);
    let splitters = [
        ("split", splitter.clone()),
        ("aligned", splitter.clone().align(8).pad_to_multiple(64)),
        ("split padded", splitter.clone().counting(Counting::Padded)),
        ("grouped", splitter.clone().group_size(3).max_sequences(9)),
        (
            "counted",
            splitter.min_count(299).count_divisor(7).fillers(true),
        ),
    ];
    let mut lines = String::new();
    for (name, splitter) in splitters {
        lines += &plan_line(name, &splitter.plan(&lens)?)?;
    }
    lines += &plan_line("balanced", &Balancer::new(7).plan(&lens)?)?;
    let equal = Balancer::new(7).equal_counts(true);
    lines += &plan_line("by cost", &equal.plan_by_cost(&lens, |_, len| len * len)?)?;
    Ok(lines)
}

#[test]
fn the_file_has_the_values_of_the_crates() -> Result {
    let lines = [
        key_lines()?,
        sampler_lines()?,
        window_line()?,
        packing_lines()?,
        plan_lines()?,
    ]
    .concat();
    assert!(
        lines == include_str!("../../bindings/python/tests/rust_values.txt"),
        "the values are now:\n{lines}end"
    );
    Ok(())
}
