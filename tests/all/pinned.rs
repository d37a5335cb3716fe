//! Orders, plans and cases that can never change. det-rng pins its own draws.

use anyhow::Result;
use det_rng::Key;
use dyn_sampler::{Pool, Sampler, Sizing, Tail};
use seq_pack::{Balancer, Counting, Oversize, Packer, Plan, Splitter};
use sha1::{Digest, Sha1};
use tensor_fuzz::{DType, Description, Fuzzer, Parameter, Special, TensorSpec, Value};

/// The first value, and a hash of all.
fn line<T: std::fmt::Debug>(name: &str, values: impl IntoIterator<Item = T>) -> String {
    let values = Vec::from_iter(values);
    format!("{name}: {:.100} {:02x?}\n", format!("{:?}", values[0]), &Sha1::digest(format!("{values:?}"))[..6])
}

fn samplers(key: Key, lens: &[u32]) -> Result<String> {
    let budget = |counting| Sizing::token_budget(lens, 500, counting);
    let sizings = [
        Sizing::fixed(3),
        Sizing::by_feature([2, 5, 3]),
        budget(dyn_sampler::Counting::Packed),
        budget(dyn_sampler::Counting::Padded),
    ];
    let mut lines = String::new();
    for (sizing, per_shard) in sizings.iter().flat_map(|sizing| [(sizing, false), (sizing, true)]) {
        let builder = Sampler::builder(key, lens.len(), sizing.clone())
            .pool(Pool::weighted([0.5, 0.3, 0.2]))
            .pool(Pool::uniform(9));
        let sampler = builder.shards(3).features_per_shard(per_shard).tail(Tail::Fill).build()?;
        let batches = sampler
            .steps_until(&sampler.start(), 2)?
            .flat_map(|step| [0, 1, 2].map(|shard| (step.batch(shard).unwrap(), step.key())));
        lines += &line(
            "sampler",
            batches.map(|(batch, key)| (batch.indices().to_vec(), batch.features().to_vec(), key.to_string())),
        );
    }
    Ok(lines + &line("sample key", [Sampler::builder(key, 9, Sizing::fixed(1)).build()?.sample_key(1, 2).to_string()]))
}

fn plans(key: Key, lens: &[u32]) -> Result<String> {
    let mut lines = String::new();
    for packer in [Packer::new(128), Packer::new(70).align(4).max_sequences(3).oversize(Oversize::Cut).shuffle(key)] {
        lines += &line("packing", packer.pack(lens)?.iter().map(|pack| pack.rows()));
    }
    let mut stream = Packer::new(128).streaming(20, 50)?;
    let packs = lens.iter().flat_map(|&len| stream.push(len).unwrap());
    lines += &line("streaming", packs.map(|pack| Vec::from_iter(pack.iter().map(|piece| piece.row))));
    let parts = |plan: seq_pack::Result<Plan>| Vec::from_iter(plan.unwrap().iter().map(<[usize]>::to_vec));
    for splitter in [
        Splitter::new(150),
        Splitter::new(700).align(8).count_divisor(4),
        Splitter::new(400).counting(Counting::Padded),
    ] {
        lines += &line("splitter", lens.chunks(40).flat_map(|lens| parts(splitter.plan(lens))));
    }
    for equal in [false, true] {
        lines +=
            &line("balancer", lens.chunks(50).flat_map(|lens| parts(Balancer::new(12).equal_counts(equal).plan(lens))));
    }
    Ok(lines)
}

pub(crate) fn fuzzer() -> Result<Fuzzer> {
    let x = TensorSpec::new("x", ["a", "b", "3"])
        .rank("rank")
        .dtype(Value::alias("dtype"))
        .awkward()
        .probability_broadcastable(0.1);
    let description = Description::new()
        .sizes(["a", "rank"], 0, 3)
        .parameter(Parameter::log_uniform("b", 1, 9).strict(true))
        .parameter(Parameter::log_uniform("rate", 1e-3, 1.0))
        .parameter(Parameter::choice("dtype", [DType::F32, DType::BF16, DType::I64]))
        .constraint("a fits", |p| Ok(p.int("a")? <= p.int("b")?));
    Ok(Fuzzer::new(Key::new(42), description.tensor(x.values(-5.0..5.0).specials(0.1, [Special::Nan, Special::Huge])))?)
}

#[test]
fn every_native_order_plan_and_case() -> Result<()> {
    let (key, mut lens) = (Key::new(42), vec![0u32; 1000]);
    key.integers(0..=100).write(&mut lens)?;
    let cases = fuzzer()?.cases().take(200).map(|case| {
        let case = case.unwrap();
        let (x, layout) = (&case.tensors()[0], case.tensors()[0].layout());
        (
            case.parameters().real("rate").unwrap(),
            layout.shape().to_vec(),
            layout.strides().to_vec(),
            layout.offset(),
            x.storage().to_f64(),
        )
    });
    let group_key = replica_group::Grouping::strided(4, 2, None)?.key_of(1, key)?;
    let lines = samplers(key, &lens)?
        + &plans(key, &lens)?
        + &line("fuzzer", cases)
        + &line("group key", [group_key.to_string()]);
    assert!(lines == include_str!("pinned.txt"), "the values are now:\n{lines}end");
    Ok(())
}
