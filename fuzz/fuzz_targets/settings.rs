//! Any numbers as the settings of a packer, a splitter, a balancer and a sampler: an error, or a valid result.

#![no_main]

use dyn_sampler::{Cursor, Key, Sampler, Sizing, Tail};
use seq_pack::{Balancer, Counting, Oversize, Packer, Splitter, Strategy};

/// Mostly small, and otherwise next to a power of two, where the limits are.
fn number(byte: u8) -> usize {
    let Some(large) = byte.checked_sub(192) else {
        return byte.into();
    };
    let bits = [12, 14, 16, 24, 30, 31, 32, 63][usize::from(large / 8)];
    (1usize << bits).saturating_mul(1 + usize::from(large % 8 == 7)) - 1
        + usize::from(large % 8 % 7 % 3)
}

fn assert_each_once(rows: impl Iterator<Item = usize>, len: usize) {
    let mut rows = Vec::from_iter(rows);
    rows.sort_unstable();
    assert!(rows.into_iter().eq(0..len));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&[flags, ref settings @ ..], lens)) = bytes.split_first_chunk::<8>() else {
        return;
    };
    let ([a, b, c, d, e, f, g], lens) = (
        settings.map(number),
        Vec::from_iter(lens.iter().take(40).map(|&len| number(len))),
    );
    let flag = |bit: u8| flags >> bit & 1 == 1;

    let packer = Packer::new(a)
        .align(b)
        .max_sequences(c)
        .oversize(if flag(0) {
            Oversize::Truncate
        } else {
            Oversize::Error
        });
    if let Ok(packing) = packer
        .strategy(if flag(1) && a < 192 {
            Strategy::Tight
        } else {
            Strategy::BestFit
        })
        .pack(&lens)
    {
        assert_each_once(
            packing
                .iter()
                .flat_map(|pack| pack.rows())
                .map(|&row| row as usize),
            lens.len(),
        );
        let size = |&row: &u32| lens[row as usize].min(a / b * b).next_multiple_of(b);
        assert!(
            packing
                .iter()
                .all(|pack| pack.rows().len() <= c
                    && pack.rows().iter().map(size).sum::<usize>() <= a)
        );
        assert!(packing.summary().lower_bound <= packing.summary().packs);
    }

    let splitter = Splitter::new(a)
        .align(b)
        .max_sequences(c)
        .pad_to_multiple(d)
        .min_count(e)
        .count_divisor(f)
        .group_size(g);
    if let Ok(plan) = splitter
        .fillers(flag(2))
        .counting(if flag(3) {
            Counting::Padded
        } else {
            Counting::Packed
        })
        .plan(&lens)
    {
        assert_each_once(plan.iter().take(lens.len()).flatten().copied(), lens.len());
        assert!(plan.len() >= e && plan.len().is_multiple_of(f));
        assert!(
            plan.loads()
                .zip(plan.iter())
                .take(50)
                .all(|(load, rows)| load <= a as u64 && rows.len() <= c)
        );
    }
    if let Ok(plan) = Balancer::new(e)
        .equal_counts(flag(4))
        .fillers(flag(2))
        .plan(&lens)
    {
        assert_each_once(plan.iter().take(lens.len()).flatten().copied(), lens.len());
    }

    let tail = [Tail::Keep, Tail::Drop, Tail::Fill][usize::from(flags >> 6) % 3];
    let builder = Sampler::builder(Key::new(0), a, Sizing::by_feature(lens.clone()))
        .features_per_shard(flag(5))
        .tail(tail);
    if let (Ok(before), Ok(after)) = (builder.clone().shards(b).build(), builder.shards(c).build())
    {
        let epoch = before.epoch(g as u64);
        let Some(step) = epoch.get(epoch.len().saturating_sub(d as u64)) else {
            return;
        };
        let rest = after
            .rest_of_epoch(&Cursor::from_bytes(&step.resume_at().to_bytes()).unwrap())
            .unwrap();
        for step in rest
            .get(rest.len().saturating_sub(1))
            .filter(|_| lens.iter().all(|&size| size < 192))
            .iter()
        {
            assert!(
                step.batch(c - 1)
                    .unwrap()
                    .indices()
                    .iter()
                    .all(|&sample| sample < a)
            );
        }
    }
});
