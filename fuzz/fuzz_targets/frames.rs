//! Saved state of every kind, as it comes and with its checksums made right. What loads has to be usable.

#![no_main]

use std::sync::LazyLock;

use det_rng::compat::energon::SystemRng;
use det_rng::{Key, Stream};
use dyn_sampler::{Cursor, Sampler, Sizing, Tail};
use replica_group::{Grouping, Mesh};
use seq_pack::StreamPacker;
use tensor_fuzz::{Description, Fuzzer, TensorSpec};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    load(bytes);
    if let Some(body) = bytes.get(22..bytes.len().saturating_sub(4)) {
        KINDS.iter().for_each(|kind| load(&framed(kind, body)));
        resume(body);
    }
});

const KINDS: [&str; 8] = [
    "key", "stream", "sys-rng", "cursor", "packer", "grouping", "mesh", "case",
];

static FUZZER: LazyLock<Fuzzer> = LazyLock::new(|| {
    let x = TensorSpec::new("x", ["n", "n"])
        .rank("rank")
        .awkward()
        .probability_broadcastable(0.5);
    Fuzzer::new(
        Key::new(0),
        Description::new().sizes(["n", "rank"], 0..=2).tensor(x),
    )
    .unwrap()
});

static SAMPLERS: LazyLock<Vec<Sampler>> = LazyLock::new(|| {
    let budget = Sizing::padded_budget(&Vec::from_iter(0..50), 99);
    let sizings = [
        (9, Sizing::fixed(4)),
        (1 << 63, Sizing::by_feature([1, 7])),
        (50, budget),
    ];
    let build = |(len, sizing)| {
        Sampler::builder(Key::new(0), len, sizing)
            .shards(3)
            .tail(Tail::Fill)
            .build()
            .unwrap()
    };
    sizings.map(build).into()
});

fn framed(kind: &str, body: &[u8]) -> Vec<u8> {
    let checksum = |bytes| crc32fast::hash(bytes).to_le_bytes();
    let header = [
        format!("SMST{kind:\0<8}\x01\0").as_bytes(),
        &(body.len() as u32).to_le_bytes(),
    ]
    .concat();
    [&header[..], &checksum(&header), body, &checksum(body)].concat()
}

/// The value if it loads, once it is known to survive being saved again.
macro_rules! loaded {
    ($type:ty, $bytes:expr) => {
        <$type>::from_bytes($bytes).inspect(|value| {
            assert_eq!(
                <$type>::from_bytes(&value.to_bytes()).unwrap().to_bytes(),
                value.to_bytes()
            );
        })
    };
}

fn load(bytes: &[u8]) {
    _ = loaded!(Key, bytes);
    _ = loaded!(Cursor, bytes).map(|cursor| cursor.samples_left());
    _ = loaded!(Stream, bytes).map(|mut stream| stream.standard_normal::<f64>());
    _ = loaded!(SystemRng, bytes).map(|mut rng| {
        (
            rng.torch.rand_f32(),
            rng.numpy.random(),
            rng.python.random(),
        )
    });
    if let Ok(mut packer) = loaded!(StreamPacker, bytes) {
        let waiting = packer.waiting().len();
        assert_eq!(packer.clone().flush().concat().len(), waiting);
        (0..9).for_each(|len| _ = packer.push(len));
        assert!(packer.summary().efficiency() >= 0.0);
        StreamPacker::from_bytes(&packer.to_bytes()).unwrap();
    }
    let from_mesh = loaded!(Mesh, bytes).map(|mesh| {
        let last = mesh
            .rank_at(&Vec::from_iter(mesh.axes().map(|(_, size)| size - 1)))
            .unwrap();
        let part = mesh
            .submesh(last, mesh.axes().step_by(2).map(|(name, _)| name))
            .unwrap();
        Mesh::from_bytes(&part.to_bytes())
            .unwrap()
            .along(part.axes().take(1).map(|(name, _)| name))
            .unwrap()
    });
    for grouping in [from_mesh, loaded!(Grouping, bytes)].into_iter().flatten() {
        let last = grouping.num_groups() - 1;
        assert!(
            grouping
                .members(last)
                .unwrap()
                .take(9)
                .all(|rank| grouping.group_of(rank) == Ok(last))
        );
        assert_eq!(grouping.transpose().group_size(), grouping.num_groups());
    }
    if bytes.starts_with(b"SMSTcase")
        && let Ok(case) = FUZZER.replay(
            &bytes
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect::<String>(),
        )
    {
        case.to_contiguous().unwrap();
    }
}

/// Any position behind a sampler's own fingerprints, which a fuzzer would never guess.
fn resume(position: &[u8]) {
    for sampler in &*SAMPLERS {
        let start = sampler.start().to_bytes();
        let forged = framed("cursor", &[&start[22..start.len() - 8], position].concat());
        for step in Cursor::from_bytes(&forged)
            .and_then(|cursor| sampler.steps(&cursor))
            .into_iter()
            .flatten()
            .take(3)
        {
            step.batch(2).unwrap();
            sampler
                .steps(&Cursor::from_bytes(&step.resume_at().to_bytes()).unwrap())
                .unwrap()
                .next();
        }
    }
}
