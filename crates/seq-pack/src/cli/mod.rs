//! The `seq-pack` command: lengths in, a report and a plan out.

mod input;
mod output;
mod report;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use crate::{Key, MAX_TOKENS, Oversize, Packer, Strategy};
use clap::builder::RangedU64ValueParser;
use clap::{CommandFactory, Parser, ValueEnum};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use input::{Lengths, Reading};
use output::Destination;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Packs sequences into as few packs of one capacity as it can, given their lengths.
#[derive(Parser)]
#[command(name = "seq-pack", version)]
struct Options {
    /// The lengths: one on a line, CSV or TSV, a length,count histogram, JSON, JSON Lines or .npy; - for standard input
    file: PathBuf,
    /// The tokens in one pack
    #[arg(long, value_name = "N", value_parser = positive())]
    capacity: usize,
    /// How hard to try
    #[arg(long, value_enum, default_value = "best-fit")]
    strategy: StrategyName,
    /// Write the packs here as JSON Lines of row numbers, from 0; - for standard output
    #[arg(long, value_name = "PLAN")]
    output: Option<PathBuf>,
    /// Print one JSON object in place of the report
    #[arg(long)]
    json: bool,
    /// The most sequences in one pack
    #[arg(long, value_name = "N", value_parser = positive())]
    max_sequences: Option<usize>,
    /// Count each length as the next multiple of this
    #[arg(long, value_name = "N", value_parser = positive(), default_value_t = 1)]
    align: usize,
    /// What to do with a sequence over the capacity
    #[arg(long, value_enum, default_value = "error")]
    oversize: OversizeName,
    /// Shuffle the packs of the plan with this seed; otherwise the longest sequences come first
    #[arg(long, value_name = "SEED", requires = "output")]
    shuffle: Option<u64>,
    /// The column or JSON field that holds the lengths; a column may be given by its number, from 1
    #[arg(long, visible_alias = "field", value_name = "NAME")]
    column: Option<String>,
    /// The column or field that says how many sequences have each length
    #[arg(long, value_name = "NAME")]
    count_column: Option<String>,
    /// Take each row as one sequence, although there is a column named like a count
    #[arg(long, conflicts_with = "count_column")]
    no_counts: bool,
    /// The decimal mark, for numbers such as 1,200 or 1.200; the other mark then groups thousands
    #[arg(long, value_name = "MARK", value_parser = [".", ","])]
    decimal: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum StrategyName {
    /// Best-fit decreasing: the same packs in every release
    BestFit,
    /// Usually within a pack or two of the optimum, in a few seconds at most
    Tight,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum OversizeName {
    /// Stop, naming its line
    Error,
    /// Cut it into pieces
    Cut,
    /// Keep as much of its start as fits
    Truncate,
    /// Leave it out
    Drop,
}

fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=MAX_TOKENS as u64)
}

/// Runs the command.
pub fn main() -> ExitCode {
    let options = Options::parse();
    if options.align > options.capacity {
        let message = format!(
            "no sequence aligned to {} fits --capacity {}",
            options.align, options.capacity
        );
        Options::command()
            .error(clap::error::ErrorKind::ArgumentConflict, message)
            .exit();
    }
    match run(&options) {
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) =>
        {
            let _ = writeln!(io::stderr(), "error: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Shown on a terminal only, and gone when it is dropped.
fn progress(message: &'static str, len: Option<u64>) -> ProgressBar {
    let (bar, template) = len.map_or(
        (ProgressBar::new_spinner(), "{msg} {spinner} {elapsed}"),
        |len| (ProgressBar::new(len), "{msg} {wide_bar} {percent}%"),
    );
    let bar = bar
        .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
        .with_message(message);
    bar.enable_steady_tick(Duration::from_millis(200));
    bar.with_finish(ProgressFinish::AndClear)
}

fn read(path: &Path, reading: &Reading) -> Result<Lengths> {
    if path == Path::new("-") {
        let lengths = input::read(
            progress("reading", None).wrap_read(io::stdin().lock()),
            "",
            reading,
        );
        return Ok(lengths.map_err(|error| format!("standard input: {error}"))?);
    }
    let extension = path
        .extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let lengths = File::open(path)
        .map_err(|cause| cause.to_string())
        .and_then(|file| {
            let len = file
                .metadata()
                .ok()
                .filter(|file| file.is_file())
                .map(|file| file.len());
            input::read(
                progress("reading", len).wrap_read(file),
                &extension,
                reading,
            )
        });
    Ok(lengths.map_err(|error| format!("{}: {error}", path.display()))?)
}

fn run(options: &Options) -> Result<()> {
    let destination = options
        .output
        .as_deref()
        .map(|path| Destination::open(path, &options.file))
        .transpose()?;
    let reading = Reading {
        column: options.column.clone(),
        count_column: options.count_column.clone(),
        no_counts: options.no_counts,
        decimal: options
            .decimal
            .as_ref()
            .and_then(|mark| mark.chars().next()),
        limit: (options.oversize == OversizeName::Error)
            .then_some((options.capacity, options.align)),
    };
    let lengths = read(&options.file, &reading)?;

    let strategy = match options.strategy {
        StrategyName::BestFit => Strategy::BestFit,
        StrategyName::Tight => Strategy::Tight,
    };
    let oversize = match options.oversize {
        OversizeName::Error => Oversize::Error,
        OversizeName::Cut => Oversize::Cut,
        OversizeName::Truncate => Oversize::Truncate,
        OversizeName::Drop => Oversize::Drop,
    };
    let packer = Packer::new(options.capacity)
        .strategy(strategy)
        .align(options.align)
        .oversize(oversize);
    let packer = packer.max_sequences(options.max_sequences.unwrap_or(usize::MAX));

    let (packing_bar, histogram) = (
        progress("packing", None),
        report::Histogram::of(&lengths, options.capacity),
    );
    let plan_on_stdout = matches!(destination, Some(Destination::Stdout));
    let summary = match (lengths, destination) {
        (Lengths::Counted(counts), None) => *packer.pack_histogram(&counts)?.summary(),
        (lengths, destination) => {
            let packing = options
                .shuffle
                .map(Key::new)
                .into_iter()
                .fold(packer, Packer::shuffle_with)
                .pack(&lengths.expand()?)?;
            packing_bar.finish_and_clear();
            destination.map_or(Ok(()), |destination| {
                destination.write(&packing, &progress("writing", Some(packing.len() as u64)))
            })?;
            *packing.summary()
        }
    };
    drop(packing_bar);
    let text = if options.json {
        report::json(&summary)
    } else {
        report::text(&summary, &histogram)
    };
    let written = if plan_on_stdout {
        writeln!(io::stderr(), "{text}")
    } else {
        writeln!(io::stdout(), "{text}")
    };
    Ok(written.map_err(|cause| output::failure("the report", cause))?)
}
