//! All five crates with no features: sample, split into micro-batches, save, and resume on another number of shards.
//! `cargo xtask package` builds this same program outside the checkout.

use det_rng::Key;
use dyn_sampler::{Cursor, Sampler, Sizing};
use replica_group::Mesh;
use seq_pack::{Packer, Splitter};
use tensor_fuzz::{DType, Description, Fuzzer, TensorSpec};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let lengths = TensorSpec::new("lens", [500])
        .dtype(DType::U32)
        .values(1.0..200.0);
    let case = Fuzzer::new(Key::new(1), Description::new().tensor(lengths))?.case(0)?;
    let lens = case
        .tensor("lens")?
        .storage()
        .as_slice::<u32>()
        .ok_or("the lengths are u32")?;
    println!(
        "packed all at once: {} packs",
        Packer::new(512).pack(lens)?.len()
    );

    let builder = Sampler::builder(Key::new(42), lens.len(), Sizing::by_feature([4, 8]));
    let (mut saved, mut seen) = (
        builder.clone().build()?.start().to_bytes(),
        vec![0; lens.len()],
    );
    for (shards, most_steps) in [(4, 5), (6, usize::MAX)] {
        let data_parallel = Mesh::new([("dp", 2)])?.along(["dp"])?;
        for step in builder
            .clone()
            .shards(shards)
            .build()?
            .rest_of_epoch(&Cursor::from_bytes(&saved)?)?
            .iter()
            .take(most_steps)
        {
            for rank in data_parallel.ranks() {
                for shard in data_parallel.shards_of(rank, shards)? {
                    let batch = step.batch(shard)?;
                    let plan = Splitter::new(512).plan(&Vec::from_iter(
                        batch.indices().iter().map(|&sample| lens[sample]),
                    ))?;
                    plan.deal(batch.indices())?
                        .into_iter()
                        .flatten()
                        .for_each(|&sample| seen[sample] += 1);
                }
            }
            saved = step.resume_at().to_bytes();
        }
    }
    assert!(seen.iter().all(|&times| times == 1));
    println!(
        "each of {} samples was seen once, on 4 shards and then on 6",
        seen.len()
    );
    Ok(())
}
