//! Packs and plans that can never change. `pinned.txt` has the start of each, and a hash of the whole.

use seq_pack::{Balancer, Counting, Key, Oversize, Packer, Plan, Result, Splitter};
use test_support::pinned_line;

fn lens(most: i64) -> Result<Vec<u32>> {
    let mut lens = vec![0; 2000];
    Key::new(42).integers(0..=most).write(&mut lens)?;
    Ok(lens)
}

#[test]
fn every_default_packing_and_plan() -> Result<()> {
    let (short, long, mut lines) = (lens(100)?, lens(1 << 20)?, String::new());
    let cutting = Packer::new(70)
        .align(4)
        .max_sequences(3)
        .oversize(Oversize::Cut);
    for (name, packer, lens) in [
        ("plain", Packer::new(128), &short),
        ("long", Packer::new(3 << 19), &long),
        ("cut", cutting, &short),
    ] {
        lines += &pinned_line(
            &format!("{name} packing"),
            packer.pack(lens)?.iter().map(|pack| pack.rows()),
        );
        lines += &pinned_line(
            "shuffled",
            packer
                .clone()
                .shuffle_with(Key::new(1))
                .pack(lens)?
                .iter()
                .map(|pack| pack.rows()),
        );
        let mut stream = packer.streaming(60, 100)?;
        let mut packs = Vec::from_iter(lens.iter().flat_map(|&len| stream.push(len).unwrap()));
        packs.extend(stream.flush());
        lines += &pinned_line(
            "streamed",
            packs
                .iter()
                .map(|pack| Vec::from_iter(pack.iter().map(|piece| piece.row))),
        );
    }

    let parts = |plan: Result<Plan>| Vec::from_iter(plan.unwrap().iter().map(<[usize]>::to_vec));
    let batches = || {
        [20, 40, 64, 200, 2000]
            .into_iter()
            .flat_map(|rows| short.chunks_exact(rows).take(25))
    };
    for (name, splitter) in [
        ("tight splitter", Splitter::new(150)),
        (
            "aligned splitter",
            Splitter::new(700).align(8).count_divisor(4),
        ),
        (
            "grouped splitter",
            Splitter::new(300)
                .group_size(2)
                .max_sequences(6)
                .pad_to_multiple(64)
                .min_count(9),
        ),
        (
            "padded splitter",
            Splitter::new(400).counting(Counting::Padded).min_count(9),
        ),
    ] {
        lines += &pinned_line(name, batches().flat_map(|lens| parts(splitter.plan(lens))));
    }
    for equal in [false, true] {
        let balancer = Balancer::new(12).equal_counts(equal);
        lines += &pinned_line(
            "balancer",
            batches().flat_map(|lens| parts(balancer.plan(lens))),
        );
        lines += &pinned_line(
            "by cost",
            batches().flat_map(|lens| parts(balancer.plan_by_cost(lens, |_, len| len * len))),
        );
        // So many parts that the bound on the work ends the search.
        lines += &pinned_line(
            "many parts",
            parts(Balancer::new(400).equal_counts(equal).plan(&long)),
        );
    }
    assert!(
        lines == include_str!("pinned.txt"),
        "the values are now:\n{lines}end"
    );
    Ok(())
}
