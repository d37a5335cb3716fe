use proptest::prelude::*;
use seq_pack::compat::areal;
use seq_pack::{Balancer, Counting, Counts, ErrorKind, MAX_TOKENS, Plan, Splitter};
use test_support::{assert_refused, seeded};

use crate::fewest_parts;

fn parts(plan: seq_pack::Result<Plan>) -> Vec<Vec<usize>> {
    plan.unwrap().iter().map(<[usize]>::to_vec).collect()
}

fn assert_each_row_once(plan: &Plan) {
    let rows = 0..plan.lens().len();
    assert!(plan.iter().flatten().eq(plan.forward_order()));
    assert!(
        plan.backward_order()
            .iter()
            .map(|&position| plan.forward_order()[position])
            .eq(rows.clone())
    );
    assert_eq!(plan.reorder(rows.clone()).unwrap(), plan.forward_order());
    assert!(plan.deal(rows.clone()).unwrap().iter().eq(plan.iter()));
    assert!(
        plan.restore(plan.forward_order().iter().copied())
            .unwrap()
            .into_iter()
            .eq(rows)
    );
}

fn load(lens: &[usize], padded: bool, align: usize, multiple: usize) -> usize {
    let aligned = lens.iter().map(|len| len.next_multiple_of(align));
    if padded {
        lens.len() * aligned.max().unwrap_or(0)
    } else {
        aligned.sum::<usize>().next_multiple_of(multiple)
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..seeded() })]

    #[test]
    fn a_plan_keeps_every_rule(
        mut lens in prop::collection::vec(0..20usize, 0..80),
        (budget, align, multiple, padded) in (20..90usize, 1..5usize, 1..9usize, any::<bool>()),
        (least, divisor, most, group, fillers) in (0..9usize, 1..4usize, 3..12usize, 1..4usize, any::<bool>()),
    ) {
        lens.truncate(lens.len() / group * group);
        let multiple = if padded { 1 } else { multiple };
        let splitter = Splitter::new(budget).align(align).pad_to_multiple(multiple).max_sequences(most).group_size(group)
            .counting(if padded { Counting::Padded } else { Counting::Packed });
        let result = splitter.clone().min_count(least).count_divisor(divisor).fillers(fillers).plan(&lens);
        if lens.chunks(group).any(|rows| load(rows, padded, align, multiple) > budget) {
            prop_assert_eq!(result.unwrap_err().kind(), ErrorKind::TooLong);
        } else if !fillers && splitter.plan(&lens)?.len().max(least).next_multiple_of(divisor) > lens.len() / group {
            prop_assert_eq!(result.unwrap_err().kind(), ErrorKind::TooFewRows);
        } else {
            let plan = result?;
            assert_each_row_once(&plan);
            prop_assert!(plan.len() >= least && plan.len() % divisor == 0);
            prop_assert_eq!(plan.iter().filter(|rows| !rows.is_empty()).count(), plan.len().min(lens.len() / group));
            for (part, (rows, reported)) in plan.iter().zip(plan.loads()).enumerate() {
                prop_assert!(rows.len() <= most && rows.chunks(group).all(|run| run[0] % group == 0 && run[group - 1] == run[0] + group - 1));
                let real = load(&rows.iter().map(|&row| lens[row]).collect::<Vec<_>>(), padded, align, multiple) as u64;
                prop_assert!(reported <= budget as u64 && (reported == real || real == 0));
                prop_assert!(padded || plan.layout(part)?.total() as u64 == reported);
            }
        }
    }

    #[test]
    fn small_batches_get_the_fewest_possible(
        lens in prop::collection::vec(3..20usize, 0..10),
        budget in 20..40usize,
        most in 2..6usize,
        padded: bool,
    ) {
        let counting = if padded { Counting::Padded } else { Counting::Packed };
        let plan = Splitter::new(budget).max_sequences(most).counting(counting).plan(&lens)?;
        prop_assert_eq!(
            plan.len(),
            fewest_parts(&lens, |part| part.len() <= most && load(part, padded, 1, 1) <= budget)
        );
    }

    #[test]
    fn shards_agree_on_a_count_or_on_an_error(
        shards in prop::collection::vec(prop::collection::vec(-1..42i32, 0..7), 1..4),
        divisor in 1..3usize,
        fillers: bool,
    ) {
        let splitter = Splitter::new(40).count_divisor(divisor).fillers(fillers);
        let gathered: Vec<Counts> = shards.iter().map(|lens| <[u64; 4]>::from(splitter.counts(lens)).into()).collect();
        let together = splitter.plan_shards(&shards);
        for (shard, lens) in shards.iter().enumerate() {
            prop_assert_eq!(
                splitter.plan_gathered(lens, &gathered),
                together.clone().map(|plans| plans[shard].clone())
            );
        }
        if let Ok(plans) = together {
            let most = shards.iter().map(|lens| splitter.clone().fillers(true).plan(lens).unwrap().len()).max();
            prop_assert!(plans.iter().all(|plan| Some(plan.len()) == most));
        }
    }

    #[test]
    fn no_single_trade_improves_a_balance(
        lens in prop::collection::vec(0..500u64, 1..40),
        count in 1..9usize,
        equal: bool,
    ) {
        let plan = Balancer::new(count).equal_counts(equal).fillers(true).plan_by_cost(&lens, |_, len| len * len)?;
        assert_each_row_once(&plan);
        let mut costs: Vec<Vec<u64>> =
            plan.iter().map(|rows| rows.iter().map(|&row| lens[row].pow(2)).collect()).collect();
        prop_assert_eq!(
            (plan.len(), costs.iter().filter(|part| !part.is_empty()).count()),
            (count, count.min(lens.len()))
        );
        prop_assert!(
            !equal || costs.iter().all(|part| (lens.len() / count..=lens.len().div_ceil(count)).contains(&part.len()))
        );
        costs.sort_by_key(|part| part.iter().sum::<u64>());
        let (light, heavy) = (&costs[0], &costs[count - 1]);
        let gap = heavy.iter().sum::<u64>() - light.iter().sum::<u64>();
        let takes = || light.iter().chain((!equal).then_some(&0));
        prop_assert!(!heavy.iter().any(|give| takes().any(|take| give > take && give - take < gap)));
    }
}

#[test]
fn the_total_over_the_budget_is_not_the_count() {
    assert_eq!(Splitter::new(10).plan(&[6; 5]).unwrap().len(), 5);
}

#[test]
fn a_long_row_is_named_and_a_full_one_fits() {
    assert_refused(
        Splitter::new(12).plan(&[4, 13, 3]),
        "row 1 has 13 tokens, over the budget of 12",
    );
    assert_eq!(
        parts(Splitter::new(12).plan(&[4, 12, 3])),
        [vec![0, 2], vec![1]]
    );
    assert_refused(
        Splitter::new(12).group_size(2).plan(&[1, 1, 7, 6]),
        "2 rows from row 2 stay together and need 13",
    );
}

#[test]
fn a_minimum_count_is_met_evenly() {
    let plan = Splitter::new(10).min_count(3).plan(&[2, 2, 3, 3]).unwrap();
    assert!(plan.tokens().eq([4, 3, 3]));
}

#[test]
fn padding_can_be_what_is_counted() {
    assert_eq!(Splitter::new(16).plan(&[8, 2, 2, 2]).unwrap().len(), 1);
    assert_eq!(
        parts(
            Splitter::new(16)
                .counting(Counting::Padded)
                .plan(&[8, 2, 2, 2])
        ),
        [vec![0], vec![1, 2, 3]]
    );
}

#[test]
fn no_part_is_left_empty() {
    let mut sizes: Vec<usize> = parts(Balancer::new(4).plan(&[7; 5]))
        .iter()
        .map(Vec::len)
        .collect();
    sizes.sort_unstable();
    assert_eq!(sizes, [1, 1, 1, 2]);
    assert_eq!(parts(Balancer::new(3).plan(&[0; 3])), [[0], [1], [2]]);
}

#[test]
fn equal_lengths_go_in_a_fixed_order() {
    assert_eq!(
        parts(Splitter::new(10).plan(&[5; 6])),
        [[0, 3], [1, 4], [2, 5]]
    );
}

#[test]
fn the_lightest_part_is_preferred_to_the_one_with_fewest_rows() {
    assert!(
        Splitter::new(99)
            .min_count(2)
            .plan(&[10, 1, 1, 1, 1, 1])
            .unwrap()
            .tokens()
            .eq([10, 5])
    );
    assert_eq!(
        areal::ffd(&[10, 1, 1, 1, 1, 1], 99, 2, 1).unwrap(),
        [[0, 3, 5], [1, 2, 4]]
    );
}

#[test]
fn a_divisor_is_never_broken() {
    assert_refused(
        Splitter::new(5).count_divisor(2).plan(&[5, 5, 5]),
        "3 rows cannot fill 4 micro-batches",
    );
    assert_eq!(
        Splitter::new(5)
            .count_divisor(2)
            .fillers(true)
            .plan(&[5, 5, 5])
            .unwrap()
            .len(),
        4
    );
}

#[test]
fn equal_counts_are_never_given_up() {
    let plan = Balancer::new(2)
        .equal_counts(true)
        .plan(&[9, 1, 1, 2, 1, 1])
        .unwrap();
    assert!(plan.iter().all(|rows| rows.len() == 3) && plan.tokens().eq([11, 4]));
}

#[test]
fn no_shard_fails_alone() {
    let shards = [vec![9, 8, 7], vec![2, 3]];
    let plans = Splitter::new(10)
        .fillers(true)
        .plan_shards(&shards)
        .unwrap();
    assert_eq!(parts(Ok(plans[1].clone())), [vec![0], vec![1], vec![]]);
    assert_eq!(plans[0].len(), 3);
    let gathered = shards.each_ref().map(|lens| Splitter::new(10).counts(lens));
    for lens in &shards {
        assert_refused(
            Splitter::new(10).plan_gathered(lens, &gathered),
            "shard 1: 2 rows cannot fill 3 micro-batches",
        );
    }
    assert_refused(
        Splitter::new(10).plan_gathered(&[1], &[[0; 4].into()]),
        "did not come from",
    );
    assert_refused(
        Splitter::new(10).plan_gathered(&[1], &gathered[..1]),
        "this shard's own",
    );
}

#[test]
fn alignment_and_padding_count_against_the_budget() {
    let splitter = Splitter::new(14).align(4);
    assert_refused(
        splitter.plan(&[13]),
        "row 0 has 13 tokens and needs 16 when aligned to 4, over the budget of 14",
    );
    assert_eq!(
        (
            parts(splitter.plan(&[12])).len(),
            parts(splitter.plan(&[5, 5, 3])).len()
        ),
        (1, 2)
    );
    assert!(
        Splitter::new(256)
            .align(8)
            .plan(&[127, 129])
            .unwrap()
            .loads()
            .eq([128, 136])
    );
    assert!(
        Splitter::new(512)
            .align(2)
            .pad_to_multiple(96)
            .plan(&[10])
            .unwrap()
            .loads()
            .eq([96])
    );
    assert_refused(
        Splitter::new(100).pad_to_multiple(96).plan(&[97]),
        "multiple of 96 leaves 96",
    );
}

#[test]
fn settings_are_checked_and_cost_no_memory() {
    let splitter = || Splitter::new(10);
    for bad in [
        Splitter::new(0),
        splitter().align(0),
        splitter().count_divisor(0),
        splitter().max_sequences(0),
        splitter().group_size(0),
    ] {
        assert_refused(bad.plan(&[1]), "is 0");
    }
    assert_refused(Splitter::new(MAX_TOKENS + 1).plan(&[1]), "over the limit");
    assert_refused(
        splitter().group_size(2).plan(&[1, 2, 3]),
        "3 rows do not divide into groups of 2",
    );
    assert_refused(
        splitter().plan(&[1]).unwrap().reorder([1, 2]),
        "2 items for 1 rows",
    );
    assert_refused(Balancer::new(3).plan(&[1, 2]), "2 rows cannot fill 3 parts");
    assert_refused(
        Balancer::new(1).plan_by_cost(&[1, 2], |_, _| u64::MAX),
        "over 64 bits",
    );
    assert!(splitter().plan(&[0u32; 0]).unwrap().is_empty());
    assert_eq!(
        Splitter::new(MAX_TOKENS)
            .min_count(MAX_TOKENS)
            .fillers(true)
            .plan(&[MAX_TOKENS; 2])
            .unwrap()
            .len(),
        MAX_TOKENS
    );
    assert_eq!(
        Balancer::new(MAX_TOKENS)
            .fillers(true)
            .plan(&[0u32; 0])
            .unwrap()
            .get(7),
        Some(&[][..])
    );
}
