//! seq-pack: packing whole datasets, beside the `seqpacker` crate and Python's `lightbinpack`.

use std::ops::Range;

use anyhow::{Result, ensure};
use det_rng::Key;
use seq_pack::{Packer, Packing, Strategy};
use seqpacker::PackStrategy::{self, FirstFitDecreasing, OptimizedBestFitDecreasing};
use serde_json::json;

use crate::benchmark::{Benchmark, Setup};
use crate::check::is_permutation;
use crate::data::{Dataset, LogNormal, OPENCHAT, SQUAD, WIKIPEDIA};
use crate::timing::{Times, alternate, time};

pub(super) const BENCHMARKS: &[Benchmark] = &[
    Benchmark::Timed {
        name: "pack_16m",
        peer: "seqpacker OBFD",
        target: 15.0,
        run: |setup| race_on_wikipedia(setup, None, Strategy::BestFit),
    },
    Benchmark::Timed {
        name: "pack_light",
        peer: "lightbinpack OBFD",
        target: 20.0,
        run: race_lightbinpack,
    },
    Benchmark::Timed {
        name: "pack_1m",
        peer: "seqpacker OBFD",
        target: 15.0,
        run: |setup| race_on_wikipedia(setup, Some(1_000_000), Strategy::BestFit),
    },
    Benchmark::Timed {
        name: "pack_1k",
        peer: "seqpacker OBFD",
        target: 1.5,
        run: |setup| race_on_wikipedia(setup, Some(1000), Strategy::BestFit),
    },
    Benchmark::Timed {
        name: "pack_long",
        peer: "seqpacker, faster of OBFD and FFD",
        target: 6.0,
        run: |_| race_on_long_sequences(),
    },
    Benchmark::Timed {
        name: "pack_tight",
        peer: "seqpacker OBFD",
        target: 10.0,
        run: |setup| race_on_wikipedia(setup, None, Strategy::Tight),
    },
    Benchmark::Figures {
        name: "quality_wikipedia",
        run: |setup| count_packs(setup, &WIKIPEDIA),
    },
    Benchmark::Figures {
        name: "quality_capped",
        run: count_capped_packs,
    },
    Benchmark::Figures {
        name: "quality_squad",
        run: |setup| count_packs(setup, &SQUAD),
    },
    Benchmark::Figures {
        name: "quality_openchat",
        run: |setup| count_packs(setup, &OPENCHAT),
    },
    Benchmark::Figures {
        name: "quality_triplets",
        run: |_| triplets(),
    },
    Benchmark::Figures {
        name: "quality_streaming",
        run: streaming,
    },
];

/// Free: a small input is packed again and again, up to about this many rows, so that a timing is
/// not too short to measure.
const ROWS_PER_TIMING: u32 = 200_000;
/// Free: above this many rows the peer takes seconds, so there are fewer rounds.
const MANY_ROWS: usize = 2_000_000;
/// Free: the packs that [`triplets`] cuts up.
const TRIPLETS: usize = 20_000;
/// Free: the most rows of a dataset that [`streaming`] takes.
const STREAMED_ROWS: usize = 1_000_000;

/// Rows to pack.
#[derive(Clone, Copy)]
struct Problem<'a> {
    lens: &'a [usize],
    capacity: usize,
}

impl Problem<'_> {
    /// Our seconds, and our packing.
    fn solve(self, strategy: Strategy, repeats: u32) -> Result<(f64, Packing)> {
        let (seconds, packing) = time(repeats, || {
            Packer::new(self.capacity)
                .strategy(strategy)
                .pack(self.lens)
        });
        let packing = packing?;
        self.check_packing(&packing)?;
        Ok((seconds, packing))
    }

    fn check_packing(self, packing: &Packing) -> Result<()> {
        let packs = packing
            .iter()
            .map(|pack| pack.rows().iter().map(|&row| row as usize));
        self.check(packs)
    }

    /// The peer's seconds, and its number of packs.
    fn solve_by_peer(self, strategy: PackStrategy, repeats: u32) -> Result<(f64, usize)> {
        let (seconds, solution) = time(repeats, || {
            seqpacker::Packer::new(self.capacity)
                .with_strategy(strategy)
                .pack_lengths(self.lens)
        });
        let solution = solution?;
        let packs = solution
            .packs
            .iter()
            .map(|pack| pack.sequences.iter().map(|sequence| sequence.id));
        self.check(packs)?;
        Ok((seconds, solution.packs.len()))
    }

    /// Checks that `packs`, each given as its rows, hold every row once and keep to the capacity.
    fn check(self, packs: impl Iterator<Item = impl Iterator<Item = usize>> + Clone) -> Result<()> {
        // This comes first, since it also shows that every row below is in range.
        ensure!(
            is_permutation(packs.clone().flatten(), self.lens.len()),
            "a row is missing or repeated"
        );
        for pack in packs {
            let tokens: usize = pack.map(|row| self.lens[row]).sum();
            ensure!(tokens <= self.capacity, "a pack is over the capacity");
        }
        Ok(())
    }
}

/// Races on the first `rows` of Wikipedia, or on all of it.
fn race_on_wikipedia(setup: &Setup, rows: Option<usize>, strategy: Strategy) -> Result<Times> {
    let lens = setup.data.lens(&WIKIPEDIA)?;
    let problem = Problem {
        lens: &lens[..rows.unwrap_or(lens.len())],
        capacity: WIKIPEDIA.capacity,
    };
    race(problem, strategy, &[OptimizedBestFitDecreasing])
}

fn race_on_long_sequences() -> Result<Times> {
    const CAPACITY: usize = 131_072;
    let distribution = LogNormal {
        count: 1_000_000,
        median: 4000.0,
        sigma: 1.2,
    };
    let problem = Problem {
        lens: &distribution.lens(1..=CAPACITY)?,
        capacity: CAPACITY,
    };
    let peers = [OptimizedBestFitDecreasing, FirstFitDecreasing];
    race(problem, Strategy::BestFit, &peers)
}

/// Races ours against whichever of `peers` is fastest in each round.
fn race(problem: Problem<'_>, strategy: Strategy, peers: &[PackStrategy]) -> Result<Times> {
    let rows = problem.lens.len();
    let repeats = (ROWS_PER_TIMING / rows as u32).max(1);
    let rounds = if rows > MANY_ROWS { 3 } else { 11 };

    alternate(rounds, || {
        let (ours, packing) = problem.solve(strategy, repeats)?;
        let mut fastest_peer = f64::INFINITY;
        for &peer in peers {
            let (seconds, peer_packs) = problem.solve_by_peer(peer, repeats)?;
            fastest_peer = fastest_peer.min(seconds);

            // First fit is another algorithm, which may need fewer packs on some input.
            if peer == OptimizedBestFitDecreasing {
                let packs = packing.len();
                ensure!(packs <= peer_packs, "{packs} packs against {peer_packs}");
            }
        }
        Ok(Times::both(ours, fastest_peer))
    })
}

/// Races on all of Wikipedia, which the peer reads from a file before it is timed.
fn race_lightbinpack(setup: &mut Setup) -> Result<Times> {
    const ROUNDS: usize = 3;
    let problem = Problem {
        lens: &setup.data.lens(&WIKIPEDIA)?,
        capacity: WIKIPEDIA.capacity,
    };
    let file = tempfile::NamedTempFile::new()?;
    let words = problem.lens.iter().map(|&len| (len as u32).to_le_bytes());
    std::fs::write(&file, Vec::from_iter(words).as_flattened())?;
    let request = json!({
        "job": "lightbinpack",
        "path": file.path(),
        "capacity": problem.capacity,
    });

    alternate(ROUNDS, || {
        let (ours, packing) = problem.solve(Strategy::BestFit, 1)?;
        let Some(answer) = setup.python.ask(&request)? else {
            return Ok(Times::without_peer(ours));
        };

        let (peer_packs, is_valid): (usize, bool) = serde_json::from_value(answer.result)?;
        ensure!(is_valid, "the peer lost a row, or passed the capacity");
        let packs = packing.len();
        ensure!(packs <= peer_packs, "{packs} packs against {peer_packs}");
        Ok(Times::both(ours, answer.seconds))
    })
}

/// The packs that the peer and each of our strategies need for a dataset.
fn count_packs(setup: &Setup, dataset: &Dataset) -> Result<String> {
    let problem = Problem {
        lens: &setup.data.lens(dataset)?,
        capacity: dataset.capacity,
    };
    let (_, peer_packs) = problem.solve_by_peer(OptimizedBestFitDecreasing, 1)?;
    let (_, default) = problem.solve(Strategy::BestFit, 1)?;
    let default_packs = default.len();
    // Freed, so that the one timing that is reported does not depend on it.
    drop(default);
    let (seconds, tight) = problem.solve(Strategy::Tight, 1)?;

    let label = setup.data.label(dataset);
    let tight_packs = tight.len();
    let lower_bound = tight.summary().lower_bound;
    Ok(format!(
        "{label}: seqpacker {peer_packs} packs, default {default_packs}, \
         tight {tight_packs} (in {seconds:.2} s), lower bound {lower_bound}"
    ))
}

/// The packs that each strategy needs for Wikipedia, where the capacity and the limit on sequences
/// both bind. The peer has no such limit.
fn count_capped_packs(setup: &mut Setup) -> Result<String> {
    const CAPACITY: usize = 16_384;
    const MAX_SEQUENCES: usize = 64;
    let lens = setup.data.lens(&WIKIPEDIA)?;
    let problem = Problem {
        lens: &lens,
        capacity: CAPACITY,
    };

    let label = setup.data.label(&WIKIPEDIA);
    let mut text = format!("{label}, capacity {CAPACITY}, at most {MAX_SEQUENCES} sequences");
    for (name, strategy) in [("default", Strategy::BestFit), ("tight", Strategy::Tight)] {
        let packer = Packer::new(CAPACITY)
            .max_sequences(MAX_SEQUENCES)
            .strategy(strategy);
        let (seconds, packing) = time(1, || packer.pack(&lens));
        let packing = packing?;
        problem.check_packing(&packing)?;
        ensure!(
            packing
                .iter()
                .all(|pack| pack.rows().len() <= MAX_SEQUENCES),
            "a pack has too many sequences"
        );

        let packs = packing.len();
        let lower_bound = packing.summary().lower_bound;
        text +=
            &format!("\n{name:>26} {packs} packs (in {seconds:.2} s), lower bound {lower_bound}");
    }
    Ok(text)
}

/// Packs rows that come from cutting full packs into three, so that the optimum is known.
fn triplets() -> Result<String> {
    let mut text = format!("optimum {TRIPLETS}; default and tight packs");
    for capacity in [1000, 2048, 4096, 8192, 131_072] {
        // Between a quarter and a half, best fit pairs the longest rows and leaves room that no
        // third one fits.
        let hard = capacity / 4 + 1..capacity / 2;
        for (name, allowed) in [("any", 1..capacity), ("hard", hard)] {
            let problem = Problem {
                lens: &cut_into_triplets(capacity, allowed)?,
                capacity,
            };
            let (_, default) = problem.solve(Strategy::BestFit, 1)?;
            let (seconds, tight) = problem.solve(Strategy::Tight, 1)?;
            text += &format!(
                "\n{capacity:>26} {name:<4} {} {} (in {seconds:.2} s)",
                default.len(),
                tight.len()
            );
        }
    }
    Ok(text)
}

/// [`TRIPLETS`] sets of three `allowed` lengths that sum to the capacity.
fn cut_into_triplets(capacity: usize, allowed: Range<usize>) -> Result<Vec<usize>> {
    let mut stream = Key::new(1).stream();
    let mut lens = Vec::new();
    // Two lengths are drawn, and the third is what is left of the capacity. If that is not allowed,
    // all three are thrown away.
    while lens.len() < 3 * TRIPLETS {
        let first = stream.integer(allowed.clone())?;
        let second = stream.integer(allowed.clone())?;
        if let Some(third) = capacity.checked_sub(first + second)
            && allowed.contains(&third)
        {
            lens.extend([first, second, third]);
        }
    }
    Ok(lens)
}

/// What the streaming packer loses by seeing only a buffer of rows at a time.
fn streaming(setup: &mut Setup) -> Result<String> {
    let mut text = String::from(
        "efficiency with buffers of 10, 100, 1,000 and 10,000 (waits of 4 times that), \
         then not streamed",
    );
    for dataset in [&WIKIPEDIA, &SQUAD, &OPENCHAT] {
        let mut lens = setup.data.lens(dataset)?;
        lens.truncate(STREAMED_ROWS);
        let problem = Problem {
            lens: &lens,
            capacity: dataset.capacity,
        };

        text += &format!("\n{:>29}", setup.data.label(dataset));
        for buffer in [10, 100, 1000, 10_000] {
            text += &format!(" {:.2}%", 100.0 * streamed_efficiency(problem, buffer)?);
        }
        let not_streamed = Packer::new(dataset.capacity).pack(&lens)?;
        text += &format!(" {:.2}%", 100.0 * not_streamed.summary().efficiency());
    }
    Ok(text)
}

fn streamed_efficiency(problem: Problem<'_>, buffer: usize) -> Result<f64> {
    let longest_wait = 4 * buffer as u64;
    let mut packer = Packer::new(problem.capacity).streaming(buffer, longest_wait)?;
    let mut packs = Vec::new();
    for &len in problem.lens {
        packs.extend(packer.push(len)?);
    }
    packs.extend(packer.flush());

    // No length is over the capacity, so each piece is a whole row.
    let rows = packs
        .iter()
        .map(|pack| pack.iter().map(|piece| piece.row as usize));
    problem.check(rows)?;
    Ok(packer.summary().efficiency())
}
