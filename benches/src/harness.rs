//! Timing and reporting.

use std::hint::black_box;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};
use sha1::{Digest, Sha1};

use crate::python::Python;

pub(crate) struct Bench {
    pub(crate) python: Option<Python>,
    pub(crate) data: Option<PathBuf>,
}

pub(crate) struct Row {
    pub(crate) name: &'static str,
    work: Work,
}

enum Work {
    Timed {
        peer: &'static str,
        target: f64,
        run: fn(&mut Bench) -> Result<Times>,
    },
    Quality(fn(&mut Bench) -> Result<String>),
}

/// Median seconds. A Python peer has none without `--peers`.
pub(crate) struct Times {
    ours: f64,
    peer: Option<f64>,
}

impl Row {
    pub(crate) const fn timed(
        name: &'static str,
        peer: &'static str,
        target: f64,
        run: fn(&mut Bench) -> Result<Times>,
    ) -> Row {
        Row {
            name,
            work: Work::Timed { peer, target, run },
        }
    }

    /// Figures that have no peer.
    pub(crate) const fn quality(name: &'static str, run: fn(&mut Bench) -> Result<String>) -> Row {
        Row {
            name,
            work: Work::Quality(run),
        }
    }

    /// Runs the row and prints its line. A timed row also gives its JSON.
    pub(crate) fn report(&self, bench: &mut Bench) -> Result<Option<Value>> {
        let name = self.name;
        match self.work {
            Work::Quality(run) => {
                println!("{name:<20}{}", run(bench)?);
                Ok(None)
            }
            Work::Timed {
                peer: peer_name,
                target,
                run,
            } => {
                let Times { ours, peer } = run(bench)?;
                let ratio = peer.map(|peer| peer / ours);
                let remark = ratio.map_or(" (needs --peers)", |ratio| {
                    if ratio < target { " (MISSED)" } else { "" }
                });
                println!(
                    "{name:<20}{:>11}{:>11}{:>9}{target:>7}×  {peer_name}{remark}",
                    duration(ours),
                    peer.map_or("-".into(), duration),
                    ratio.map_or("-".into(), |ratio| format!("{ratio:.2}×")),
                );
                Ok(Some(
                    json!({ "name": name, "ours": ours, "peer": peer, "ratio": ratio }),
                ))
            }
        }
    }
}

pub(crate) fn duration(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{:.2} µs", seconds * 1e6),
        ..1.0 => format!("{:.2} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}

/// The mean seconds of `repeats` calls, and the last result. Dropping that one is not timed.
pub(crate) fn time<T>(repeats: u32, mut work: impl FnMut() -> T) -> (f64, T) {
    // glibc tidies freed memory at the next large allocation. One side must not pay for what the other freed.
    drop(black_box(Vec::<u8>::with_capacity(1 << 16)));
    let start = Instant::now();
    (1..repeats).for_each(|_| drop(black_box(work())));
    let result = black_box(work());
    (start.elapsed().as_secs_f64() / f64::from(repeats), result)
}

/// The medians of `rounds` rounds, each of which times ours and then the peer, and checks both results.
pub(crate) fn alternate(
    rounds: usize,
    mut round: impl FnMut() -> Result<(f64, Option<f64>)>,
) -> Result<Times> {
    let (ours, peer): (Vec<f64>, Vec<Option<f64>>) =
        (0..rounds).map(|_| round()).collect::<Result<_>>()?;
    Ok(Times {
        ours: median(ours),
        peer: peer.into_iter().collect::<Option<_>>().map(median),
    })
}

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// SHA-1 of little-endian words, as `peers.py` computes it.
pub(crate) fn digest(values: &[u32]) -> String {
    let mut hasher = Sha1::new();
    for piece in values.chunks(4096) {
        hasher.update(
            piece
                .iter()
                .flat_map(|value| value.to_le_bytes())
                .collect::<Vec<u8>>(),
        );
    }
    hasher
        .finalize()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// Whether `values` are `0..len` in some order.
pub(crate) fn is_permutation(values: impl IntoIterator<Item = usize>, len: usize) -> bool {
    let mut seen = vec![false; len];
    values
        .into_iter()
        .all(|value| value < len && !std::mem::replace(&mut seen[value], true))
        && !seen.contains(&false)
}
