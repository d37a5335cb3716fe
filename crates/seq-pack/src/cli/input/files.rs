//! Which files a path stands for, and in what order.
//!
//! The order numbers the rows. So a file is never left out, or taken in, on a hunch: a folder is
//! read only where all that may be data in it is plainly one dataset.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::columns::MAX_NAMES_SHOWN;
use super::fault::{in_file, invalid, unreadable};
use crate::Result;

/// The extensions that a compression adds.
const COMPRESSIONS: [&str; 4] = ["gz", "gzip", "zst", "zstd"];

/// How the names of documents that lie beside a dataset start, in lower case.
const DOCUMENT_PREFIXES: [&str; 4] = ["readme", "license", "licence", "dataset_info"];
/// No document has one of these, so `license_texts.parquet` is data.
const DATA_EXTENSIONS: [&str; 9] = [
    "parquet", "arrow", "arrows", "feather", "idx", "npy", "jsonl", "csv", "tsv",
];
const ASIDE_EXTENSIONS: [&str; 7] = ["md", "py", "crc", "lock", "log", "yaml", "yml"];

/// Words that tell the splits of a dataset apart. `datasets` keeps each step of its work as a
/// `cache` beside the data.
const SPLITS: [&str; 13] = [
    "train",
    "training",
    "test",
    "testing",
    "validation",
    "valid",
    "val",
    "dev",
    "eval",
    "evaluation",
    "holdout",
    "heldout",
    "cache",
];

/// The files to read, in order.
#[derive(Default)]
pub(in crate::cli) struct Files {
    pub(in crate::cli) paths: Vec<PathBuf>,
    /// The entries of folders that were left aside.
    pub(super) skipped: Vec<PathBuf>,
}

/// What `save_to_disk` writes to `state.json`.
#[derive(Deserialize)]
struct State {
    #[serde(rename = "_data_files")]
    data_files: Vec<DataFile>,
    /// Early releases of `datasets` saved a selection of rows as a list of their numbers.
    #[serde(rename = "_indices_data_files", default)]
    indices_files: Option<Vec<DataFile>>,
}

#[derive(Deserialize)]
struct DataFile {
    filename: PathBuf,
}

/// What `save_to_disk` writes to `dataset_dict.json`.
#[derive(Deserialize)]
struct Splits {
    splits: Vec<String>,
}

impl Files {
    pub(in crate::cli) fn list(paths: &[PathBuf]) -> Result<Files> {
        let mut files = Files::default();
        for path in paths {
            if path != Path::new("-") && path.is_dir() {
                files
                    .add_folder(path)
                    .map_err(|error| in_file(path, error))?;
            } else {
                files.paths.push(path.clone());
            }
        }
        Ok(files)
    }

    /// A warning for each file that was left aside although it has the extension of the data.
    pub(super) fn doubts(&self) -> Vec<String> {
        let mut extensions: BTreeSet<String> = self.paths.iter().map(|path| family(path)).collect();
        extensions.remove("");

        let mut doubts = Vec::new();
        for path in &self.skipped {
            if extensions.contains(&extension(path)) {
                doubts.push(format!(
                    "{}: it is skipped for its name, but has the extension of the data; name the \
                     files to read",
                    path.display()
                ));
            }
        }
        doubts.sort();
        doubts
    }

    fn add_folder(&mut self, folder: &Path) -> Result<()> {
        if let Some(Splits { splits }) = read_json(folder, "dataset_dict.json")? {
            return Err(invalid(format!(
                "it holds the splits {splits:?}; name the folder of one"
            )));
        }
        match read_json(folder, "state.json")? {
            Some(state) => self.add_saved_dataset(folder, state),
            None => self.add_plain_folder(folder),
        }
    }

    fn add_saved_dataset(&mut self, folder: &Path, state: State) -> Result<()> {
        if state.indices_files.is_some_and(|files| !files.is_empty()) {
            return Err(invalid(
                "its rows are chosen by an indices mapping; call `flatten_indices()` and save it \
                 again",
            ));
        }
        if state.data_files.is_empty() {
            return Err(invalid("its state.json lists no data files"));
        }
        for file in state.data_files {
            self.paths.push(folder.join(file.filename));
        }
        Ok(())
    }

    fn add_plain_folder(&mut self, folder: &Path) -> Result<()> {
        let mut files = Vec::new();
        let mut subfolders = Vec::new();
        for entry in fs::read_dir(folder).map_err(unreadable)? {
            let path = entry.map_err(unreadable)?.path();
            if is_aside(&path) {
                self.skipped.push(path);
            } else if path.is_dir() {
                subfolders.push(path);
            } else {
                files.push(path);
            }
        }
        alphanumeric_sort::sort_path_slice(&mut files);
        alphanumeric_sort::sort_path_slice(&mut subfolders);

        match (&files[..], &subfolders[..]) {
            ([], []) => return Err(invalid("the folder has no data files")),
            // The Hub keeps the data in a folder of its own, beside the README.
            ([], [only]) => {
                return self
                    .add_folder(only)
                    .map_err(|error| in_file(Path::new(&name(only)), error));
            }
            (_, []) => {}
            _ => {
                let names: Vec<String> =
                    subfolders.iter().take(MAX_NAMES_SHOWN).map(name).collect();
                return Err(invalid(format!(
                    "it holds the folders {names:?}; name one, or the files to read"
                )));
            }
        }

        check_one_dataset(&files)?;
        check_no_copies(&files)?;
        self.paths.extend(files);
        Ok(())
    }
}

/// The file `name` of `folder`, if there is one.
fn read_json<T: DeserializeOwned>(folder: &Path, name: &str) -> Result<Option<T>> {
    let path = folder.join(name);
    if !path.exists() {
        return Ok(None);
    }
    let file = File::open(path).map_err(|cause| invalid(format!("{name}: {cause}")))?;
    serde_json::from_reader(BufReader::new(file))
        .map(Some)
        .map_err(|cause| {
            invalid(format!(
                "{name} is not as `save_to_disk` writes it: {cause}"
            ))
        })
}

fn name(path: impl AsRef<Path>) -> String {
    let name = path.as_ref().file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// The extension that tells a file's format, in lower case: `csv` for `a.CSV.gz`.
pub(super) fn extension(path: &Path) -> String {
    let name = name(path).to_lowercase();
    let mut extensions = name.split('.').skip(1).collect::<Vec<_>>();
    extensions.pop_if(|last| COMPRESSIONS.contains(last));
    extensions.pop().unwrap_or_default().to_owned()
}

/// Whether an entry of a folder is known to hold no lengths.
fn is_aside(path: &Path) -> bool {
    let name = name(path).to_lowercase();
    let extension = extension(path);
    let is_megatron_tokens = extension == "bin" && path.with_extension("idx").exists();
    let is_document = DOCUMENT_PREFIXES
        .iter()
        .any(|prefix| name.starts_with(prefix))
        && !DATA_EXTENSIONS.contains(&extension.as_str())
        && !path.is_dir();
    // Hadoop and Spark mark their own files with an underscore, as in `_SUCCESS`.
    name.starts_with(['.', '_'])
        || is_document
        || is_megatron_tokens
        || ASIDE_EXTENSIONS.contains(&extension.as_str())
}

fn check_one_dataset(files: &[PathBuf]) -> Result<()> {
    if let Some(other) = files.iter().find(|file| family(file) != family(&files[0])) {
        return Err(invalid(format!(
            "it holds files of several kinds, such as {:?} and {:?}; name the files to read",
            name(&files[0]),
            name(other)
        )));
    }

    let names: Vec<String> = files.iter().map(name).collect();
    let shards: Vec<Shard> = names.iter().filter_map(|name| Shard::parse(name)).collect();
    let mut splits: BTreeSet<&str> = shards.iter().map(|shard| shard.split).collect();
    if splits.len() < 2 {
        splits = names.iter().filter_map(|name| split_word(name)).collect();
    }
    if splits.len() > 1 {
        let splits: Vec<&str> = splits.into_iter().take(MAX_NAMES_SHOWN).collect();
        return Err(invalid(format!(
            "it holds the splits {splits:?}; name the files of one"
        )));
    }

    // A download that broke off would otherwise renumber the rows after the gap.
    if let Some(shard) = shards.iter().find(|shard| shard.total != files.len()) {
        return Err(invalid(format!(
            "it holds {} files, whose names say that there are {}; name the files to read",
            files.len(),
            shard.total
        )));
    }
    let mut pairs = shards.windows(2);
    if let Some([earlier, later]) = pairs.find(|pair| pair[0].number.abs_diff(pair[1].number) != 1)
    {
        return Err(invalid(format!(
            "shard {} is followed by shard {}; name the files to read",
            earlier.number, later.number
        )));
    }
    Ok(())
}

/// Refuses a file beside its compressed form, or beside a copy that a browser or a desktop made.
fn check_no_copies(files: &[PathBuf]) -> Result<()> {
    let names: BTreeSet<String> = files.iter().map(name).collect();
    let mut plain_names = BTreeMap::new();
    for name in &names {
        let plain = match name.rsplit_once('.') {
            Some((plain, last)) if COMPRESSIONS.contains(&last.to_lowercase().as_str()) => plain,
            _ => name,
        };
        let original = original_name(name).and_then(|original| names.get(&original));
        if let Some(other) = plain_names.insert(plain, name).or(original) {
            return Err(invalid(format!(
                "{name:?} may be a copy of {other:?}; name the files to read"
            )));
        }
    }
    Ok(())
}

/// `a.txt` for `a (1).txt`, `a (copy).txt`, `a copy 2.txt` or `a - Copy.txt`.
fn original_name(name: &str) -> Option<String> {
    let marks = [" - Copy", " copy", " (", "("];
    let (stem, rest) = marks.iter().find_map(|mark| name.rsplit_once(mark))?;
    let (mark, extensions) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
    let is_copy = mark == "copy)" || !mark.contains(char::is_alphabetic);
    is_copy.then(|| format!("{stem}{extensions}"))
}

/// What the files of one dataset share: their extension, unless that only numbers them.
fn family(path: &Path) -> String {
    let extension = extension(path);
    if extension.starts_with(|character: char| character.is_ascii_digit()) {
        return String::new();
    }
    extension
}

fn split_word(name: &str) -> Option<&'static str> {
    for word in name.split(|character: char| !character.is_alphabetic()) {
        if let Some(split) = SPLITS.iter().find(|split| word.eq_ignore_ascii_case(split)) {
            return Some(split);
        }
    }
    None
}

/// What a name such as `train-00002-of-00008.parquet` says.
#[derive(Debug, PartialEq)]
struct Shard<'a> {
    split: &'a str,
    number: usize,
    total: usize,
}

impl Shard<'_> {
    fn parse(name: &str) -> Option<Shard<'_>> {
        let (before, after) = name.rsplit_once("-of-").or(name.rsplit_once("_of_"))?;
        let split = before.trim_end_matches(|character: char| character.is_ascii_digit());
        let mut numbers = after.split(|character: char| !character.is_ascii_digit());
        Some(Shard {
            split: split.trim_end_matches(['-', '_', '.']),
            number: before[split.len()..].parse().ok()?,
            total: numbers.next()?.parse().ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compression_hides_no_extension() {
        for (name, expected) in [("a.b.CSV.gz", "csv"), ("a.zst", ""), ("csv", "")] {
            assert_eq!(extension(Path::new(name)), expected);
        }
    }

    #[test]
    fn a_shard_names_its_split_its_number_and_its_total() {
        let expected = Shard {
            split: "c4-train",
            number: 7,
            total: 1024,
        };
        assert_eq!(
            Shard::parse("c4-train.00007-of-01024.json.gz"),
            Some(expected)
        );
        assert_eq!(Shard::parse("best-of-3.csv"), None);
    }
}
