//! Saved state of every kind. What loads has to be usable, and to survive being saved again.
//!
//! Nearly every mutation breaks a checksum, and would get no further. So the input is tried as it
//! comes, and then its body is tried in a sound frame of each kind.

#![no_main]

use std::fs;
use std::path::Component;
use std::sync::LazyLock;

use det_rng::compat::energon::SystemRng;
use det_rng::{Key, Stream};
use dyn_sampler::{Cursor, Files, Mixture, Sampler, Sizing, Tail};
use replica_group::{Grouping, Mesh};
use seq_pack::StreamPacker;
use tempfile::TempDir;
use tensor_fuzz::{Description, Fuzzer, TensorSpec};
use train_state::{Folder, Settings};

const KINDS: [&str; 8] = [
    "key", "stream", "sys-rng", "cursor", "packer", "grouping", "mesh", "case",
];

/// The bytes of a frame before its body. `det_rng::frame` lists them.
const HEADER_LEN: usize = 22;
/// The bytes of a frame after its body.
const CHECKSUM_LEN: usize = 4;
/// Where a frame's version lies.
const VERSION_AT: usize = 12;

const SHARDS: usize = 3;

/// The fuzzer that is given replay tokens.
static FUZZER: LazyLock<Fuzzer> = LazyLock::new(small_fuzzer);

/// The samplers that are given cursors: one for each way of sizing a batch.
static SAMPLERS: LazyLock<[Sampler; 6]> = LazyLock::new(samplers);

/// Where manifests and receipts are tried, since both are read only beside their files.
static CHECKPOINTS: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

fn small_fuzzer() -> Fuzzer {
    let tensor = TensorSpec::new("x", ["n", "n"])
        .rank("rank")
        .awkward()
        .probability_broadcastable(0.5);
    let description = Description::new()
        .sizes(["n", "rank"], 0..=2)
        .tensor(tensor);
    Fuzzer::new(Key::new(0), description).unwrap()
}

fn samplers() -> [Sampler; 6] {
    let lens = Vec::from_iter(0..50);
    [
        sampler(9, Sizing::fixed(4)),
        sampler(1 << 63, Sizing::by_feature([1, 7])),
        sampler(50, Sizing::padded_budget(&lens, 99)),
        sampler(1 << 63, Sizing::ramp([(0, 1), (9, 7), (1 << 62, 2)])),
        sampler(50, Sizing::padded_tokens(&lens, 99)),
        mixture_sampler(Sizing::packed_tokens(&lens, 99)),
    ]
}

fn mixture_sampler(sizing: Sizing) -> Sampler {
    let mixture = Mixture::by_repeats()
        .source_in_files("files", Files::new(&[5; 8], 3).unwrap(), 1.5)
        .source("whole", 10, 2.0);
    let builder = Sampler::over_mixture(Key::new(0), mixture, sizing);
    builder.shards(SHARDS).tail(Tail::Fill).build().unwrap()
}

fn sampler(samples: usize, sizing: Sizing) -> Sampler {
    Sampler::builder(Key::new(0), samples, sizing)
        .shards(SHARDS)
        .tail(Tail::Fill)
        .build()
        .unwrap()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| check(bytes));

fn check(bytes: &[u8]) {
    load_as_every_type(bytes);

    let Some(body) = body_of(bytes) else {
        return;
    };
    for kind in KINDS {
        load_as_every_type(&framed(kind, 1, body));
    }
    load_as_every_type(&framed("cursor", 2, body));
    for sampler in &*SAMPLERS {
        resume_at(sampler, body);
    }

    // These go to the disk, which is too slow for the bodies of every other kind.
    if bytes.starts_with(b"SMSTmanifest") {
        use_manifest(bytes);
        use_manifest(&framed("manifest", 1, body));
    } else if bytes.starts_with(b"SMSTreceipt") {
        use_receipt(bytes);
        use_receipt(&framed("receipt", 1, body));
    }
}

fn body_of(frame: &[u8]) -> Option<&[u8]> {
    let end = frame.len().checked_sub(CHECKSUM_LEN)?;
    frame.get(HEADER_LEN..end)
}

/// A frame around any bytes.
fn framed(kind: &str, version: u16, body: &[u8]) -> Vec<u8> {
    let mut frame = format!("SMST{kind:\0<8}").into_bytes();
    frame.extend(version.to_le_bytes());
    frame.extend((body.len() as u32).to_le_bytes());
    frame.extend(crc32fast::hash(&frame).to_le_bytes());

    frame.extend(body);
    frame.extend(crc32fast::hash(body).to_le_bytes());
    frame
}

/// The value in `bytes`, if they load. Saving it, loading that and saving again must change
/// nothing.
fn load<T, E: std::fmt::Debug>(
    bytes: &[u8],
    from_bytes: fn(&[u8]) -> Result<T, E>,
    to_bytes: fn(&T) -> Vec<u8>,
) -> Option<T> {
    let value = from_bytes(bytes).ok()?;
    let saved = to_bytes(&value);
    let loaded_again = from_bytes(&saved).unwrap();
    assert_eq!(to_bytes(&loaded_again), saved);
    Some(value)
}

fn load_as_every_type(bytes: &[u8]) {
    _ = load(bytes, Key::from_bytes, Key::to_bytes);

    if let Some(cursor) = load(bytes, Cursor::from_bytes, Cursor::to_bytes) {
        _ = cursor.samples_left();
    }
    if let Some(mut stream) = load(bytes, Stream::from_bytes, Stream::to_bytes) {
        _ = stream.standard_normal::<f64>();
    }
    if let Some(mut rng) = load(bytes, SystemRng::from_bytes, SystemRng::to_bytes) {
        _ = rng.torch.rand_f32();
        _ = rng.numpy.random();
        _ = rng.python.random();
    }
    if let Some(packer) = load(bytes, StreamPacker::from_bytes, StreamPacker::to_bytes) {
        use_packer(packer);
    }
    if let Some(mesh) = load(bytes, Mesh::from_bytes, Mesh::to_bytes) {
        use_mesh(&mesh);
    }
    if let Some(grouping) = load(bytes, Grouping::from_bytes, Grouping::to_bytes) {
        use_grouping(&grouping);
    }

    // A replay token is a frame in hexadecimal.
    if bytes.starts_with(b"SMSTcase")
        && let Ok(case) = FUZZER.replay(&hex::encode(bytes))
    {
        case.to_contiguous().unwrap();
    }
}

fn use_packer(mut packer: StreamPacker) {
    let flushed = packer.clone().flush().concat();
    assert_eq!(flushed.len(), packer.waiting().len());

    for len in 0..9 {
        _ = packer.push(len);
    }
    assert!(packer.summary().efficiency() >= 0.0);
    StreamPacker::from_bytes(&packer.to_bytes()).unwrap();
}

/// Takes every other axis at the last rank, saves and loads that, and groups along its first axis.
fn use_mesh(mesh: &Mesh) {
    let last_coordinates: Vec<usize> = mesh.axes().map(|(_, size)| size - 1).collect();
    let last_rank = mesh.rank_at(&last_coordinates).unwrap();
    let every_other_axis = mesh.axes().step_by(2).map(|(name, _)| name);
    let submesh = mesh.submesh(last_rank, every_other_axis).unwrap();

    let loaded = Mesh::from_bytes(&submesh.to_bytes()).unwrap();
    let first_axis = submesh.axes().take(1).map(|(name, _)| name);
    use_grouping(&loaded.along(first_axis).unwrap());
}

fn use_grouping(grouping: &Grouping) {
    // A group can have millions of ranks, and a few of them will do.
    let last_group = grouping.num_groups() - 1;
    for rank in grouping.members(last_group).unwrap().take(9) {
        assert_eq!(grouping.group_of(rank), Ok(last_group));
    }
    assert_eq!(grouping.transpose().group_size(), grouping.num_groups());
}

/// No file of a checkpoint lies outside it. The step is that of the golden manifest.
fn use_manifest(bytes: &[u8]) {
    let folder = Folder::new(CHECKPOINTS.path().join("manifests"));
    let path = folder.path().join("step-8");
    fs::create_dir_all(&path).unwrap();
    fs::write(path.join("manifest"), bytes).unwrap();

    let Ok(checkpoint) = folder.peek(8) else {
        return;
    };
    checkpoint.check_settings(checkpoint.settings()).unwrap();
    for name in checkpoint.files() {
        let file = checkpoint.file(name).unwrap();
        assert!(file.starts_with(&path));
        assert!(!file.components().any(|part| part == Component::ParentDir));
        assert!(checkpoint.verify(name).is_err(), "there is no such file");
    }
}

/// No receipt makes a checkpoint that lacks a file. The step is that of the golden receipt.
fn use_receipt(bytes: &[u8]) {
    let folder = Folder::new(CHECKPOINTS.path().join("receipts"));
    let mut draft = folder.lock().unwrap().begin(50).unwrap();
    if draft.add_receipt(bytes).is_ok() && draft.commit(&Settings::new()).is_ok() {
        folder.load(50).unwrap();
    }
}

/// Resumes at any position, behind the sampler's own fingerprints. A fuzzer would never guess
/// those.
fn resume_at(sampler: &Sampler, position: &[u8]) {
    // Epoch 1 has a past, which a mixture's fingerprints cover.
    let own_cursor = sampler.start_of(1).to_bytes();
    let version = own_cursor[VERSION_AT];
    // Its body ends in four counters of a byte each, and in version 2 a byte that says "no chunk".
    let position_len = if version == 1 { 4 } else { 5 };
    let own_body = body_of(&own_cursor).unwrap();
    let fingerprints = &own_body[..own_body.len() - position_len];
    let forged = framed("cursor", version.into(), &[fingerprints, position].concat());

    let Ok(cursor) = Cursor::from_bytes(&forged) else {
        return;
    };
    let Ok(steps) = sampler.steps(&cursor) else {
        return;
    };
    for step in steps.take(3) {
        step.batch(SHARDS - 1).unwrap();

        let next_cursor = Cursor::from_bytes(&step.resume_at().to_bytes()).unwrap();
        _ = sampler.steps(&next_cursor).unwrap().next();
    }
}
