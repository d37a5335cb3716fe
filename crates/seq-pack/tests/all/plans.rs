//! The plans of a splitter and of a balancer.

use proptest::prelude::{ProptestConfig, prop, prop_assert, prop_assert_eq, proptest};
use seq_pack::compat::areal;
use seq_pack::{Balancer, Counting, Counts, ErrorKind, MAX_TOKENS, Plan, Result, Splitter};
use test_support::{assert_refused, seeded};

use crate::common::fewest_parts;

const COUNTINGS: [Counting; 2] = [Counting::Packed, Counting::Padded];

fn parts(plan: &Plan) -> Vec<&[usize]> {
    plan.iter().collect()
}

/// The number of parts that are not fillers.
fn filled_parts(plan: &Plan) -> usize {
    plan.iter().filter(|rows| !rows.is_empty()).count()
}

/// Checks that every way of asking a plan for its order gives one permutation of the rows.
#[track_caller]
fn assert_each_row_once(plan: &Plan) {
    let rows: Vec<usize> = (0..plan.lens().len()).collect();
    let forward = plan.forward_order();
    let backward = plan.backward_order();

    let there_and_back: Vec<usize> = backward.iter().map(|&position| forward[position]).collect();
    assert_eq!(there_and_back, rows);
    assert_eq!(parts(plan).concat(), forward);
    assert_eq!(plan.reorder(rows.clone()).unwrap(), forward);
    assert_eq!(plan.deal(rows.clone()).unwrap(), parts(plan));
    assert_eq!(plan.restore(forward.to_vec()).unwrap(), rows);
}

/// What rows of these lengths take from a budget together.
fn load(lens: &[usize], counting: Counting, align: usize, multiple: usize) -> usize {
    let aligned = lens.iter().map(|len| len.next_multiple_of(align));
    if counting == Counting::Padded {
        lens.len() * aligned.max().unwrap_or(0)
    } else {
        aligned.sum::<usize>().next_multiple_of(multiple)
    }
}

/// Whether rising `rows` are just one of the batch's groups.
fn is_whole_group(rows: &[usize], group_size: usize) -> bool {
    rows[0].is_multiple_of(group_size) && rows[group_size - 1] == rows[0] + group_size - 1
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..seeded() })]

    #[test]
    fn a_plan_keeps_every_rule(
        mut lens in prop::collection::vec(0..20usize, 0..80),
        budget in 20..90usize,
        align in 1..5usize,
        multiple in 1..9usize,
        counting in prop::sample::select(&COUNTINGS[..]),
        min_count in 0..9usize,
        divisor in 1..4usize,
        max_sequences in 3..12usize,
        group_size in 1..4usize,
        fillers: bool,
    ) {
        let groups = lens.len() / group_size;
        lens.truncate(groups * group_size);
        let multiple = if counting == Counting::Padded { 1 } else { multiple };

        let any_count = Splitter::new(budget)
            .counting(counting)
            .align(align)
            .pad_to_multiple(multiple)
            .max_sequences(max_sequences)
            .group_size(group_size);
        let splitter = any_count.clone().min_count(min_count).count_divisor(divisor);
        let result = splitter.fillers(fillers).plan(&lens);

        if lens.chunks(group_size).any(|group| load(group, counting, align, multiple) > budget) {
            prop_assert_eq!(result.unwrap_err().kind(), ErrorKind::TooLong);
            return Ok(());
        }
        let fewest = any_count.plan(&lens)?.len();
        if !fillers && fewest.max(min_count).next_multiple_of(divisor) > groups {
            prop_assert_eq!(result.unwrap_err().kind(), ErrorKind::TooFewRows);
            return Ok(());
        }

        let plan = result?;
        assert_each_row_once(&plan);
        prop_assert!(plan.len() >= min_count);
        prop_assert!(plan.len().is_multiple_of(divisor));
        prop_assert_eq!(filled_parts(&plan), plan.len().min(groups));

        for (part, (rows, reported)) in plan.iter().zip(plan.loads()).enumerate() {
            prop_assert!(rows.len() <= max_sequences);
            prop_assert!(rows.chunks(group_size).all(|run| is_whole_group(run, group_size)));
            prop_assert!(reported <= budget as u64);

            // A part with no tokens may still report a little padding.
            let part_lens: Vec<usize> = rows.iter().map(|&row| lens[row]).collect();
            let real = load(&part_lens, counting, align, multiple) as u64;
            prop_assert!(reported == real || real == 0);
            if counting == Counting::Packed {
                prop_assert_eq!(plan.layout(part)?.total() as u64, reported);
            }
        }
    }

    #[test]
    fn small_batches_get_the_fewest_possible(
        lens in prop::collection::vec(3..20usize, 0..10),
        budget in 20..40usize,
        max_sequences in 2..6usize,
        counting in prop::sample::select(&COUNTINGS[..]),
    ) {
        let splitter = Splitter::new(budget).max_sequences(max_sequences).counting(counting);
        let optimum = fewest_parts(&lens, |part| {
            part.len() <= max_sequences && load(part, counting, 1, 1) <= budget
        });
        prop_assert_eq!(splitter.plan(&lens)?.len(), optimum);
    }

    #[test]
    fn shards_agree_on_a_count_or_on_an_error(
        shards in prop::collection::vec(prop::collection::vec(-1..42i32, 0..7), 1..4),
        divisor in 1..3usize,
        fillers: bool,
    ) {
        let splitter = Splitter::new(40).count_divisor(divisor).fillers(fillers);
        let mut gathered = Vec::new();
        for lens in &shards {
            let sent: [u64; 4] = splitter.counts(lens).into();
            gathered.push(Counts::from(sent));
        }

        let together = splitter.plan_shards(&shards);
        for (shard, lens) in shards.iter().enumerate() {
            let expected = together.clone().map(|plans| plans[shard].clone());
            prop_assert_eq!(splitter.plan_gathered(lens, &gathered), expected);
        }

        if let Ok(plans) = together {
            let alone = splitter.fillers(true);
            let mut neediest = 0;
            for lens in &shards {
                neediest = neediest.max(alone.plan(lens)?.len());
            }
            prop_assert!(plans.iter().all(|plan| plan.len() == neediest));
        }
    }

    #[test]
    fn no_single_trade_improves_a_balance(
        lens in prop::collection::vec(0..500u64, 1..40),
        count in 1..9usize,
        equal_counts: bool,
    ) {
        let balancer = Balancer::new(count).equal_counts(equal_counts).fillers(true);
        let plan = balancer.plan_by_cost(&lens, |_, len| len * len)?;
        assert_each_row_once(&plan);
        prop_assert_eq!(plan.len(), count);
        prop_assert_eq!(filled_parts(&plan), count.min(lens.len()));
        if equal_counts {
            let sizes = lens.len() / count..=lens.len().div_ceil(count);
            prop_assert!(plan.iter().all(|rows| sizes.contains(&rows.len())));
        }

        let mut costs: Vec<Vec<u64>> = Vec::new();
        for rows in plan.iter() {
            costs.push(rows.iter().map(|&row| lens[row].pow(2)).collect());
        }
        costs.sort_by_key(|part| part.iter().sum::<u64>());
        let lightest = &costs[0];
        let heaviest = &costs[count - 1];
        let gap = heaviest.iter().sum::<u64>() - lightest.iter().sum::<u64>();

        // Where the counts may differ, a row can also be given for nothing.
        let mut to_take = lightest.clone();
        if !equal_counts {
            to_take.push(0);
        }
        for give in heaviest {
            for take in &to_take {
                prop_assert!(give <= take || give - take >= gap);
            }
        }
    }
}

#[test]
fn the_total_over_the_budget_is_not_the_count() -> Result<()> {
    assert_eq!(Splitter::new(10).plan(&[6; 5])?.len(), 5);
    Ok(())
}

#[test]
fn a_long_row_is_named_and_a_full_one_fits() -> Result<()> {
    let splitter = Splitter::new(12);
    assert_eq!(parts(&splitter.plan(&[4, 12, 3])?), [vec![0, 2], vec![1]]);
    assert_refused(
        splitter.plan(&[4, 13, 3]),
        "row 1 has 13 tokens, over the budget of 12",
    );
    assert_refused(
        splitter.group_size(2).plan(&[1, 1, 7, 6]),
        "the 2 rows from row 2 stay together and need 13 tokens, over the budget of 12",
    );
    Ok(())
}

#[test]
fn a_minimum_count_is_met_evenly() -> Result<()> {
    let plan = Splitter::new(10).min_count(3).plan(&[2, 2, 3, 3])?;
    assert!(plan.tokens().eq([4, 3, 3]));
    Ok(())
}

#[test]
fn padding_can_be_what_is_counted() -> Result<()> {
    let lens = [8, 2, 2, 2];
    assert_eq!(Splitter::new(16).plan(&lens)?.len(), 1);

    let padded = Splitter::new(16).counting(Counting::Padded).plan(&lens)?;
    assert_eq!(parts(&padded), [vec![0], vec![1, 2, 3]]);
    Ok(())
}

#[test]
fn no_part_is_left_empty() -> Result<()> {
    let plan = Balancer::new(4).plan(&[7; 5])?;
    let mut sizes: Vec<usize> = plan.iter().map(<[usize]>::len).collect();
    sizes.sort_unstable();
    assert_eq!(sizes, [1, 1, 1, 2]);

    let empty_rows = Balancer::new(3).plan(&[0; 3])?;
    assert_eq!(parts(&empty_rows), [[0], [1], [2]]);
    Ok(())
}

#[test]
fn equal_lengths_go_in_a_fixed_order() -> Result<()> {
    let plan = Splitter::new(10).plan(&[5; 6])?;
    assert_eq!(parts(&plan), [[0, 3], [1, 4], [2, 5]]);
    Ok(())
}

#[test]
fn the_lightest_part_is_preferred_to_the_one_with_fewest_rows() -> Result<()> {
    let lens = [10, 1, 1, 1, 1, 1];
    let plan = Splitter::new(99).min_count(2).plan(&lens)?;
    assert!(plan.tokens().eq([10, 5]));

    // AReaL prefers the other.
    assert_eq!(areal::ffd(&lens, 99, 2, 1)?, [[0, 3, 5], [1, 2, 4]]);
    Ok(())
}

#[test]
fn a_divisor_is_never_broken() -> Result<()> {
    let lens = [5, 5, 5];
    let splitter = Splitter::new(5).count_divisor(2);
    assert_refused(splitter.plan(&lens), "3 rows cannot fill 4 micro-batches");
    assert_eq!(splitter.fillers(true).plan(&lens)?.len(), 4);
    Ok(())
}

#[test]
fn equal_counts_are_never_given_up() -> Result<()> {
    let balancer = Balancer::new(2).equal_counts(true);
    let plan = balancer.plan(&[9, 1, 1, 2, 1, 1])?;
    assert!(plan.iter().all(|rows| rows.len() == 3));
    assert!(plan.tokens().eq([11, 4]));
    Ok(())
}

#[test]
fn no_shard_fails_alone() -> Result<()> {
    let shards = [vec![9, 8, 7], vec![2, 3]];
    let plans = Splitter::new(10).fillers(true).plan_shards(&shards)?;
    assert_eq!(plans[0].len(), 3);
    assert_eq!(parts(&plans[1]), [vec![0], vec![1], vec![]]);

    let splitter = Splitter::new(10);
    let gathered = shards.each_ref().map(|lens| splitter.counts(lens));
    for lens in &shards {
        assert_refused(
            splitter.plan_gathered(lens, &gathered),
            "shard 1: 2 rows cannot fill 3 micro-batches",
        );
    }
    Ok(())
}

#[test]
fn counts_that_were_not_gathered_are_refused() {
    let splitter = Splitter::new(10);
    let unfilled = Counts::from([0; 4]);
    assert_refused(
        splitter.plan_gathered(&[1], &[unfilled]),
        "did not come from",
    );

    let another_shard = splitter.counts(&[9, 8, 7]);
    assert_refused(
        splitter.plan_gathered(&[1], &[another_shard]),
        "this shard's own",
    );
}

#[test]
fn alignment_counts_against_the_budget() -> Result<()> {
    let splitter = Splitter::new(14).align(4);
    assert_eq!(splitter.plan(&[12])?.len(), 1);
    assert_eq!(splitter.plan(&[5, 5, 3])?.len(), 2);
    assert_refused(
        splitter.plan(&[13]),
        "row 0 has 13 tokens and needs 16 when aligned to 4, over the budget of 14",
    );

    let plan = Splitter::new(256).align(8).plan(&[127, 129])?;
    assert!(plan.loads().eq([128, 136]));
    Ok(())
}

#[test]
fn padding_counts_against_the_budget() -> Result<()> {
    let splitter = Splitter::new(512).align(2).pad_to_multiple(96);
    assert!(splitter.plan(&[10])?.loads().eq([96]));
    assert_refused(
        Splitter::new(100).pad_to_multiple(96).plan(&[97]),
        "multiple of 96 leaves 96",
    );
    Ok(())
}

#[test]
fn settings_and_input_are_checked() -> Result<()> {
    for splitter in [
        Splitter::new(0),
        Splitter::new(10).align(0),
        Splitter::new(10).count_divisor(0),
        Splitter::new(10).max_sequences(0),
        Splitter::new(10).group_size(0),
    ] {
        assert_refused(splitter.plan(&[1]), "is 0");
    }
    assert_refused(Splitter::new(MAX_TOKENS + 1).plan(&[1]), "over the limit");
    assert_refused(
        Splitter::new(10).group_size(2).plan(&[1, 2, 3]),
        "3 rows do not divide into groups of 2",
    );

    let plan = Splitter::new(10).plan(&[1])?;
    assert_refused(plan.reorder([1, 2]), "2 items for 1 rows");

    assert_refused(Balancer::new(3).plan(&[1, 2]), "2 rows cannot fill 3 parts");
    assert_refused(
        Balancer::new(1).plan_by_cost(&[1, 2], |_, _| u64::MAX),
        "over 64 bits",
    );
    Ok(())
}

#[test]
fn large_settings_cost_no_memory() -> Result<()> {
    let no_rows = [0u32; 0];
    assert!(Splitter::new(10).plan(&no_rows)?.is_empty());

    let splitter = Splitter::new(MAX_TOKENS).min_count(MAX_TOKENS);
    let plan = splitter.fillers(true).plan(&[MAX_TOKENS; 2])?;
    assert_eq!(plan.len(), MAX_TOKENS);

    let plan = Balancer::new(MAX_TOKENS).fillers(true).plan(&no_rows)?;
    assert_eq!(plan.get(7), Some(&[][..]));
    Ok(())
}
