//! Orders that can never change. `pinned.txt` has the start of each, and a hash of the whole.

use dyn_sampler::{Key, Pool, Result, Sampler, Sizing, Tail};
use test_support::pinned_line;

use crate::batches;

#[test]
fn every_native_order() -> Result<()> {
    let (key, mut lens, mut lines) = (Key::new(42), vec![0u32; 1000], String::new());
    key.integers(0..=100).write(&mut lens)?;
    let sizings = [
        ("fixed", Sizing::fixed(3)),
        ("by feature", Sizing::by_feature([2, 5, 3])),
        (
            "by a large pool",
            Sizing::by_feature_fn(|value| 1 + value % 4).of_feature(1),
        ),
        ("packed", Sizing::packed_budget(&lens, 500)),
        ("padded", Sizing::padded_budget(&lens, 500)),
    ];
    for (name, sizing) in sizings {
        let builder = Sampler::builder(key, lens.len(), sizing)
            .pool(Pool::weighted([0.5, 0.3, 0.2]))
            .pool(Pool::uniform(90));
        let cursor = builder
            .clone()
            .shards(2)
            .build()?
            .epoch(0)
            .get(7)
            .unwrap()
            .resume_at();
        for (variant, builder) in [
            ("filled", builder.clone().tail(Tail::Fill)),
            (
                "features for each shard",
                builder.clone().features_per_shard(true).tail(Tail::Fill),
            ),
            (
                "unshuffled",
                builder.clone().shuffle(false).tail(Tail::Drop),
            ),
            ("resumed from 2 shards", builder),
        ] {
            let sampler = builder.shards(7).build()?;
            let start = if variant.starts_with("resumed") {
                cursor.clone()
            } else {
                sampler.start()
            };
            let all = sampler
                .steps_until(&start, 2)?
                .flat_map(|step| batches(&step, 7));
            lines += &pinned_line(
                &format!("{name}, {variant}"),
                all.map(|batch| (batch.indices().to_vec(), batch.features().to_vec())),
            );
        }
    }
    let vast = Sampler::builder(key, 1 << 63, Sizing::by_feature([2, 5, 3]))
        .shards(64)
        .build()?;
    let step = vast.epoch(9).get(1 << 50).unwrap();
    lines += &pinned_line("far into a vast epoch", step.batch(63)?.indices());
    lines += &pinned_line(
        "step and sample keys",
        [step.key(), vast.sample_key(1, 2)].map(|key| key.to_string()),
    );
    assert!(
        lines == include_str!("pinned.txt"),
        "the values are now:\n{lines}end"
    );
    Ok(())
}
