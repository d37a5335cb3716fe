//! Packs and plans that can never change. `pinned.txt` has the start of each, and a hash of the
//! whole.

use seq_pack::{Balancer, Counting, Key, Oversize, Packer, Packing, Plan, Result, Splitter};
use test_support::pinned_line;

#[test]
fn every_default_packing_and_plan() -> Result<()> {
    let short = lens_up_to(100)?;
    let long = lens_up_to(1 << 20)?;
    let mut lines = String::new();

    let cutting = Packer::new(70)
        .align(4)
        .max_sequences(3)
        .oversize(Oversize::Cut);
    lines += &packer_lines("plain", &Packer::new(128), &short)?;
    lines += &packer_lines("long", &Packer::new(3 << 19), &long)?;
    lines += &packer_lines("cut", &cutting, &short)?;

    let aligned = Splitter::new(700).align(8).count_divisor(4);
    let grouped = Splitter::new(300)
        .group_size(2)
        .max_sequences(6)
        .pad_to_multiple(64)
        .min_count(9);
    let padded = Splitter::new(400).counting(Counting::Padded).min_count(9);
    for (name, splitter) in [
        ("tight splitter", Splitter::new(150)),
        ("aligned splitter", aligned),
        ("grouped splitter", grouped),
        ("padded splitter", padded),
    ] {
        lines += &plans_line(name, &short, |batch| splitter.plan(batch))?;
    }

    for equal_counts in [false, true] {
        let balancer = Balancer::new(12).equal_counts(equal_counts);
        lines += &plans_line("balancer", &short, |batch| balancer.plan(batch))?;
        lines += &plans_line("by cost", &short, |batch| {
            balancer.plan_by_cost(batch, |_, len| len * len)
        })?;

        // So many parts that the bound on the work ends the search.
        let plan = Balancer::new(400).equal_counts(equal_counts).plan(&long)?;
        lines += &pinned_line("many parts", plan.iter());
    }

    assert!(
        lines == include_str!("pinned.txt"),
        "the values are now:\n{lines}end"
    );
    Ok(())
}

fn lens_up_to(longest: i64) -> Result<Vec<u32>> {
    let mut lens = vec![0; 2000];
    Key::new(42).integers(0..=longest).write(&mut lens)?;
    Ok(lens)
}

/// A line each for the plain, the shuffled and the streamed packs.
fn packer_lines(name: &str, packer: &Packer, lens: &[u32]) -> Result<String> {
    let shuffling = packer.clone().shuffle_with(Key::new(1));
    let lines = [
        packing_line(&format!("{name} packing"), &packer.pack(lens)?),
        packing_line("shuffled", &shuffling.pack(lens)?),
        stream_line(packer, lens)?,
    ];
    Ok(lines.concat())
}

fn packing_line(name: &str, packing: &Packing) -> String {
    pinned_line(name, packing.iter().map(|pack| pack.rows()))
}

fn stream_line(packer: &Packer, lens: &[u32]) -> Result<String> {
    let mut stream = packer.streaming(60, 100)?;
    let mut packs = Vec::new();
    for &len in lens {
        packs.extend(stream.push(len)?);
    }
    packs.extend(stream.flush());

    let mut rows: Vec<Vec<u64>> = Vec::new();
    for pack in packs {
        rows.push(pack.iter().map(|piece| piece.row).collect());
    }
    Ok(pinned_line("streamed", rows))
}

/// One line for the parts of many batches, of several sizes, that are cut from `lens`.
fn plans_line(name: &str, lens: &[u32], plan: impl Fn(&[u32]) -> Result<Plan>) -> Result<String> {
    let mut parts = Vec::new();
    for rows in [20, 40, 64, 200, 2000] {
        for batch in lens.chunks_exact(rows).take(25) {
            parts.extend(plan(batch)?.iter().map(<[usize]>::to_vec));
        }
    }
    Ok(pinned_line(name, parts))
}
