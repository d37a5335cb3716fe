//! Every kind of saved state: its golden file, and each way of being broken.

use std::fmt::Display;
use std::path::Path;

use anyhow::Result;
use det_rng::compat::{energon::SystemRng, torch::Rules};
use det_rng::frame::Format;
use det_rng::{ErrorKind, Key, Stream};
use dyn_sampler::{Cursor, Sampler, Sizing};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use replica_group::{Grouping, Mesh};
use seq_pack::{Oversize, Packer, StreamPacker};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tensor_fuzz::{Description, Fuzzer, TensorSpec};

fn sampler() -> Sampler {
    Sampler::builder(Key::new(42), 1000, Sizing::by_feature([2, 5]))
        .shards(3)
        .build()
        .unwrap()
}

/// A frame whose checksums are right, whatever it holds.
fn framed(kind: &'static str, version: u16, body: &[u8]) -> Vec<u8> {
    struct Raw<'a>(&'a [u8]);
    impl Serialize for Raw<'_> {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            use serde::ser::SerializeTuple;
            let mut tuple = serializer.serialize_tuple(self.0.len())?;
            self.0
                .iter()
                .try_for_each(|byte| tuple.serialize_element(byte))?;
            tuple.end()
        }
    }
    Format::new(kind, version).write(&Raw(body)).unwrap()
}

fn golden(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("golden/{name}.bin"))).unwrap()
}

fn body(frame: &[u8]) -> &[u8] {
    &frame[22..frame.len() - 4]
}

/// `name` is the golden file's: the kind, its version, and perhaps a variant.
fn check<T: Serialize + DeserializeOwned, E: Display>(
    name: &'static str,
    value: T,
    save: fn(&T) -> Vec<u8>,
    load: fn(&[u8]) -> Result<T, E>,
) {
    let (bytes, kind) = (golden(name), name.split('.').next().unwrap());
    let refusal = |bytes: &[u8]| load(bytes).err().expect("it should be refused").to_string();
    assert_eq!(
        (save(&value), load(&bytes).ok().as_ref().map(save)),
        (bytes.clone(), Some(bytes.clone())),
        "{name}"
    );

    // Inside somebody else's checkpoint it is the same frame.
    let text = serde_json::to_string(&value).unwrap();
    assert!(
        text.starts_with("\"534d5354")
            && text.len() == 2 * bytes.len() + 2
            && save(&serde_json::from_str(&text).unwrap()) == bytes
    );
    let binary = postcard::to_allocvec(&value).unwrap();
    assert!(binary.ends_with(&bytes) && save(&postcard::from_bytes(&binary).unwrap()) == bytes);

    assert!(
        (0..bytes.len()).all(|len| refusal(&bytes[..len]).contains("is truncated")),
        "{name}"
    );
    let mut flipped = bytes.clone();
    for bit in 0..8 * bytes.len() {
        flipped[bit / 8] ^= 1 << (bit % 8);
        assert!(
            refusal(&flipped).contains("fails its checksum"),
            "{name}, bit {bit}"
        );
        flipped[bit / 8] ^= 1 << (bit % 8);
    }
    assert!(refusal(&[&bytes[..], &[0]].concat()).contains("followed by 1 trailing bytes"));
    assert!(
        refusal(&framed("other", 1, body(&bytes))).contains(&format!(
            "expected a saved {kind}, but this is a saved other"
        ))
    );
    assert!(refusal(&framed(kind, 2, body(&bytes))).contains("version 2, from a later release"));
    assert!(refusal(&framed(kind, 1, &[body(&bytes), &[0]].concat())).contains("1 unread bytes"));
    assert!(refusal(b"{\"step\": 1}").contains("is not a saved"));
}

#[test]
fn golden_files_load_and_broken_ones_are_refused_each_in_its_own_words() -> Result<()> {
    let mut stream = Key::new(42).stream();
    stream.seek(1_000_000);
    let mut system = SystemRng::new(42, Rules::V2_7);
    system.torch.rand_f32();
    let mut packer = Packer::new(16)
        .align(2)
        .max_sequences(5)
        .oversize(Oversize::Cut)
        .streaming(4, 9)?;
    [5, 40, 0, 9, 7]
        .into_iter()
        .try_for_each(|len| packer.push(len).map(drop))?;
    let mesh = Mesh::new([("pp", 2), ("dp", 3), ("tp", 4)])?.submesh(5, ["pp", "tp"])?;

    check("key.v1", Key::new(42), Key::to_bytes, Key::from_bytes);
    check("stream.v1", stream, Stream::to_bytes, Stream::from_bytes);
    check(
        "sys-rng.v1",
        system,
        SystemRng::to_bytes,
        SystemRng::from_bytes,
    );
    check(
        "cursor.v1",
        sampler().epoch(3).get(20).unwrap().resume_at(),
        Cursor::to_bytes,
        Cursor::from_bytes,
    );
    check(
        "packer.v1",
        packer,
        StreamPacker::to_bytes,
        StreamPacker::from_bytes,
    );
    check(
        "grouping.v1.regular",
        mesh.along(["pp"])?,
        Grouping::to_bytes,
        Grouping::from_bytes,
    );
    check(
        "grouping.v1.listed",
        Grouping::from_assignment(4, &[0, 1, 1, 0])?,
        Grouping::to_bytes,
        Grouping::from_bytes,
    );
    check("mesh.v1", mesh, Mesh::to_bytes, Mesh::from_bytes);

    let description = Description::new()
        .sizes(["n"], 1..=9)
        .tensor(TensorSpec::new("x", ["n", "3"]).awkward());
    let fuzzer = Fuzzer::new(Key::new(42), description)?;
    assert_eq!(
        fuzzer
            .replay(&std::fs::read_to_string("golden/case.v1.txt")?)?
            .to_rust(),
        fuzzer.case(7)?.to_rust()
    );
    Ok(())
}

#[test]
fn a_length_field_allocates_nothing() {
    // A list that claims 2^62 entries.
    let claim = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x3f];
    assert_eq!(
        SystemRng::from_bytes(&framed("sys-rng", 1, &[&[0], &claim[..]].concat()))
            .unwrap_err()
            .kind(),
        ErrorKind::Damaged
    );
    assert!(Grouping::from_bytes(&framed("grouping", 1, &[&[0], &claim[..]].concat())).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    /// The checksums stop accidents. A body that was altered and framed again has to be refused, or else be usable.
    #[test]
    fn a_forged_body_is_refused_or_works(
        edits in prop::collection::vec((any::<usize>(), prop_oneof![0..9u8, any::<u8>()]), 1..3),
    ) {
        let forged = |name: &'static str| {
            let mut body = body(&golden(name)).to_vec();
            let len = body.len();
            edits.iter().for_each(|&(at, byte)| body[at % len] = byte);
            framed(name.split('.').next().unwrap(), 1, &body)
        };
        if let Ok(epoch) = Cursor::from_bytes(&forged("cursor.v1")).and_then(|cursor| sampler().rest_of_epoch(&cursor))
        {
            prop_assert!(
                epoch
                    .iter()
                    .all(|step| step.batch(2).is_ok_and(|batch| batch.indices().iter().all(|&sample| sample < 1000)))
            );
        }
        if let Ok(mut packer) = StreamPacker::from_bytes(&forged("packer.v1")) {
            let waiting = packer.waiting().len();
            prop_assert_eq!(packer.flush().concat().len(), waiting);
            prop_assert!(packer.summary().efficiency() >= 0.0);
        }
        let from_mesh =
            Mesh::from_bytes(&forged("mesh.v1")).and_then(|mesh| mesh.along(mesh.axes().take(1).map(|(name, _)| name)));
        for grouping in [
            from_mesh,
            Grouping::from_bytes(&forged("grouping.v1.regular")),
            Grouping::from_bytes(&forged("grouping.v1.listed")),
        ]
        .into_iter()
        .flatten()
        {
            prop_assert!(
                grouping
                    .groups()
                    .enumerate()
                    .all(|(group, ranks)| ranks.iter().all(|&rank| grouping.group_of(rank) == Ok(group)))
            );
        }
    }
}
