//! Several files, folders of them, and compressed files.

use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use seq_pack::Result;
use seq_pack::cli::{ReadOptions, read_files, read_lengths};
use tempfile::TempDir;
use test_support::assert_refused;

use crate::command::{assert_failed, command, text};

/// A folder with each of the `files`, given as its path and its text.
fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn lens(files: &[(&str, &str)]) -> Result<Vec<u32>> {
    let options = ReadOptions::new().strict();
    read_files([folder(files).path()], &options)?
        .lengths
        .expand()
}

#[test]
fn rows_are_numbered_on_in_the_order_given() {
    let folder = folder(&[("a.csv", "length,count\n2,2\n"), ("b.json", "[9, 5]")]);
    let arguments = "b.json a.csv --capacity 9 --output -";
    let output = command(folder.path(), arguments).output().unwrap();
    assert_eq!(text(&output.stdout), "[0]\n[1,2,3]\n");
    assert!(text(&output.stderr).starts_with("read         2 files of JSON"));
}

#[test]
fn the_plan_replaces_none_of_the_files() {
    let folder = folder(&[("data/a.txt", "5\n"), ("data/b.txt", "7\n")]);
    let arguments = "data --capacity 9 --output data/b.txt";
    let output = command(folder.path(), arguments).output().unwrap();
    assert_failed(&output, "is the input");
}

#[test]
fn a_folder_is_read_in_natural_order() {
    let files = [
        ("README.md", "512"),
        ("data/_SUCCESS", ""),
        ("data/part-10.txt", "3"),
        ("data/part-2.txt", "2"),
        ("data/part-1.txt", "1"),
    ];
    assert_eq!(lens(&files).unwrap(), [1, 2, 3]);
}

#[test]
fn a_saved_dataset_is_read_in_the_order_of_its_state() {
    let state = r#"{"_data_files": [{"filename": "b"}, {"filename": "a"}]}"#;
    let files = [
        ("state.json", state),
        ("a", "1"),
        ("b", "2"),
        ("stale", "3"),
    ];
    assert_eq!(lens(&files).unwrap(), [2, 1]);
    assert_refused(lens(&files[..2]), "b: ");
}

#[test]
fn a_folder_that_is_not_one_dataset_is_refused() {
    let splits = r#"["test", "train"]"#;
    let listed = format!(r#"{{"splits": {splits}}}"#);
    assert_refused(lens(&[("dataset_dict.json", &listed)]), splits);
    assert_refused(lens(&[("train/a.txt", "1"), ("test/a.txt", "1")]), splits);
    assert_refused(lens(&[("train.txt", "1"), ("test.txt", "1")]), splits);

    assert_refused(lens(&[]), "no data files");
    assert_refused(lens(&[("a.txt", "1"), ("a.csv", "1")]), "several kinds");
    let shards = [("a-0-of-3.txt", "1"), ("a-2-of-3.txt", "1")];
    assert_refused(lens(&shards), "names say that there are 3");
}

#[test]
fn no_data_is_skipped_silently() {
    let files = [
        ("LICENSE.txt", "512"),
        ("_SUCCESS", ""),
        ("a.csv", "1"),
        ("license_texts.csv", "2"),
        ("readmes.csv", "3"),
    ];
    assert_eq!(lens(&files).unwrap(), [1, 2, 3]);

    for name in ["_00.txt", ".00.txt", "readmes.txt"] {
        let expected = format!("{name}: it is skipped");
        assert_refused(lens(&[("a.txt", "1"), (name, "2")]), &expected);
    }
    assert_refused(lens(&[("a/0", "1"), ("licenses/0", "2")]), "the folders");
}

#[test]
fn splits_copies_and_gaps_are_refused_however_they_are_named() {
    let cases = [
        ("training.txt", "validation.txt", "the splits"),
        ("train.txt", "holdout.txt", "the splits"),
        ("a.txt", "a.txt.gz", "may be a copy"),
        ("a.txt.zst", "a.txt.gz", "may be a copy"),
        ("a.txt", "a (1).txt", "may be a copy"),
        ("a.txt", "a copy 2.txt", "may be a copy"),
        ("a.txt", "a - Copy.txt", "may be a copy"),
        ("a_1_of_3.txt", "a_3_of_3.txt", "there are 3"),
        ("a-0-of-2.txt", "a-2-of-2.txt", "followed by shard 2"),
        ("a-0-of-2.txt", "a-0-of-2 (1).txt", "followed by shard 0"),
    ];
    for (first, second, expected) in cases {
        assert_refused(lens(&[(first, "1"), (second, "2")]), expected);
    }

    let distinct = [
        ("a (1).txt", "a (2).txt"),
        ("a (old).txt", "a.txt"),
        ("a.txt", "b.txt.gz"),
        ("a_1_of_2.txt", "a_2_of_2.txt"),
    ];
    for (first, second) in distinct {
        assert_eq!(lens(&[(first, "1"), (second, "2")]).unwrap(), [1, 2]);
    }
}

#[cfg(unix)]
#[test]
fn a_snapshot_of_the_hub_is_read_by_the_names_of_its_links() {
    let cache = folder(&[("blobs/f", "1"), ("blobs/e", "2"), ("blobs/d", "512")]);
    let snapshot = cache.path().join("snapshot");
    fs::create_dir_all(snapshot.join("data")).unwrap();
    let links = [
        ("../../blobs/f", "data/train-00000-of-00002.txt"),
        ("../../blobs/e", "data/train-00001-of-00002.txt"),
        ("../blobs/d", "README.md"),
    ];
    for (blob, name) in links {
        std::os::unix::fs::symlink(blob, snapshot.join(name)).unwrap();
    }
    let options = ReadOptions::new().strict();
    let contents = read_files([&snapshot], &options).unwrap();
    assert_eq!(contents.lengths.expand().unwrap(), [1, 2]);

    fs::remove_file(cache.path().join("blobs/e")).unwrap();
    assert_refused(read_files([&snapshot], &options), "00001-of-00002.txt: ");
}

#[test]
fn files_may_name_different_lengths() {
    let files = [
        ("a", "length\n1"),
        ("b", "2"),
        ("c", "NumTokens\n3"),
        ("d", "prompt_len\n4"),
    ];
    assert_eq!(lens(&files[..3]).unwrap(), [1, 2, 3]);
    assert_refused(
        lens(&files),
        r#"d: the length is "prompt_len" here, but "length""#,
    );
}

#[test]
fn a_shard_of_no_bytes_may_be_a_failed_write() {
    let files = [("a.jsonl", r#"{"length": 1}"#), ("b.jsonl", "")];
    assert_refused(lens(&files), "b.jsonl: it is empty");
}

#[test]
fn a_fault_names_its_file() {
    assert_refused(lens(&[("a.txt", "1"), ("b.txt", "1\n-1")]), "b.txt: line 2");
}

#[test]
fn a_null_at_the_end_of_a_file_would_renumber_the_next() {
    let ends_blank = "length\n5\n\n";
    assert_eq!(lens(&[("a", "7"), ("b", ends_blank)]).unwrap(), [7, 5]);
    assert_refused(
        lens(&[("a", ends_blank), ("b", "7")]),
        "a: line 3: it is blank",
    );
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

#[test]
fn a_compressed_file_is_read_whole_or_refused() {
    let options = ReadOptions::new();
    for compress in [gzip, zstd] {
        let first = compress(b"length\n5\n7\n");
        let joined = [&first[..], &compress(b"9\n")].concat();
        let contents = read_lengths(&joined[..], &options).unwrap();
        assert_eq!(contents.lengths.expand().unwrap(), [5, 7, 9]);

        // Before this many bytes, not even the compression shows.
        let magic_len = 4;
        for len in magic_len..first.len() {
            assert_refused(read_lengths(&first[..len], &options), "truncated");
        }
    }
}
