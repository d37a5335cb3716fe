//! AReaL's allocators. Each returns groups of indices in the original's own order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::Result;
use crate::binpack::even::descending;
use crate::error::ensure;
use crate::length::too_long;

/// The checks that `ffd` and `kk` share. Returns the least number of groups.
fn least_groups(lens: &[u64], capacity: u64, min_groups: usize, divisor: usize) -> Result<usize> {
    let positive = capacity > 0 && min_groups > 0 && divisor > 0;
    ensure!(
        positive,
        InvalidInput,
        "the capacity {capacity}, minimum {min_groups} and divisor {divisor} must be positive"
    );
    if let Some(row) = lens.iter().position(|&len| len > capacity) {
        return Err(too_long(
            row as u64,
            lens[row],
            1,
            "capacity",
            capacity as usize,
        ));
    }
    let least = min_groups.max(divisor);
    ensure!(
        lens.len() >= least,
        TooFewRows,
        "{} rows cannot fill {least} groups",
        lens.len()
    );
    Ok(least)
}

/// `ffd_allocate`: the longest item first, into the group with room that has the fewest items, then the least load.
///
/// # Errors
/// If a setting is 0, a length exceeds the capacity, or there are too few items for the groups.
pub fn ffd(
    lens: &[u64],
    capacity: u64,
    min_groups: usize,
    divisor: usize,
) -> Result<Vec<Vec<usize>>> {
    let mut least = least_groups(lens, capacity, min_groups, divisor)?;
    let order = descending(lens);
    loop {
        let mut groups: Vec<(Vec<usize>, u64)> = Vec::new();
        for &item in &order {
            let may_join = groups.len() >= least;
            let with_room = groups
                .iter_mut()
                .take_while(|_| may_join)
                .filter(|(_, load)| lens[item] <= capacity - load);
            match with_room.min_by_key(|(items, load)| (items.len(), *load)) {
                Some((items, load)) => {
                    items.push(item);
                    *load += lens[item];
                }
                None => groups.push((vec![item], lens[item])),
            }
        }
        if groups.len().is_multiple_of(divisor) {
            return Ok(groups.into_iter().map(|(items, _)| items).collect());
        }
        least = (least + 1).next_multiple_of(divisor);
        ensure!(
            lens.len() >= least,
            TooFewRows,
            "{} rows cannot fill {least} groups, a multiple of {divisor}",
            lens.len()
        );
    }
}

/// A group under construction. The order of the fields is the original's order of comparison.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Set {
    load: u128,
    count: usize,
    items: Vec<usize>,
}

/// `kk_allocate`: Karmarkar and Karp's largest differencing, or [`ffd`] if that overflows a group.
///
/// # Errors
/// As [`ffd`], or where the original would break the divisor or `equal_size`.
pub fn kk(
    lens: &[u64],
    capacity: u64,
    min_groups: usize,
    divisor: usize,
    equal_size: bool,
) -> Result<Vec<Vec<usize>>> {
    let (least, rows) = (
        least_groups(lens, capacity, min_groups, divisor)?,
        lens.len(),
    );
    let needed = lens
        .iter()
        .map(|&len| u128::from(len))
        .sum::<u128>()
        .div_ceil(capacity.into()) as usize;
    let k = needed.max(least).next_multiple_of(divisor).min(rows);
    ensure!(
        k.is_multiple_of(divisor),
        TooFewRows,
        "{rows} rows cannot fill enough groups for a multiple of {divisor}"
    );
    ensure!(
        !equal_size || rows.is_multiple_of(k),
        InvalidInput,
        "{rows} rows do not divide into {k} equal groups"
    );

    // A state is its spread and its sets in falling order. The empty sets at the end are left out.
    let state = |mut sets: Vec<Set>| {
        sets.sort_unstable_by(|a, b| b.cmp(a));
        (
            sets[0].load - sets.get(k - 1).map_or(0, |set| set.load),
            sets,
        )
    };
    let mut order: Vec<usize> = (0..rows).collect();
    order.sort_by_key(|&item| lens[item]);
    let alone = |&item: &usize| Set {
        load: lens[item].into(),
        count: 1,
        items: vec![item],
    };
    let runs = order.chunks(if equal_size { k } else { 1 });
    let mut states: BinaryHeap<_> = runs
        .map(|run| state(run.iter().map(alone).collect()))
        .collect();
    let mut sets = Vec::new();
    while let Some((_, greatest)) = states.pop() {
        sets = greatest;
        let Some((_, next)) = states.pop() else { break };
        let filled = sets.len();
        for (index, set) in next.into_iter().enumerate() {
            match sets[..filled].get_mut(k - 1 - index) {
                Some(target) => {
                    (target.load, target.count) =
                        (target.load + set.load, target.count + set.count);
                    target.items.extend(set.items);
                }
                None => sets.push(set),
            }
        }
        states.push(state(std::mem::take(&mut sets)));
    }
    let heaviest = sets[0].load;
    if heaviest <= capacity.into() {
        return Ok(sets.into_iter().map(|set| set.items).collect());
    }
    ensure!(
        !equal_size,
        InvalidInput,
        "{k} equal groups need {heaviest} tokens, over the capacity of {capacity}"
    );
    ffd(lens, capacity, least, divisor)
}

/// `balanced_greedy_partition`: the longest item first, onto the lightest of `k` equal groups that is not yet full.
///
/// # Errors
/// Unless the number of items is a positive multiple of `k`.
pub fn balanced_greedy(lens: &[u64], k: usize) -> Result<Vec<Vec<usize>>> {
    let rows = lens.len();
    ensure!(rows >= k, TooFewRows, "{rows} rows cannot fill {k} groups");
    ensure!(
        k > 0 && rows.is_multiple_of(k),
        InvalidInput,
        "{rows} rows do not divide into {k} equal groups"
    );
    let mut groups = vec![Vec::new(); k];
    let mut open: BinaryHeap<_> = (0..k).map(|group| Reverse((0, group))).collect();
    for item in descending(lens) {
        let Some(Reverse((load, group))) = open.pop() else {
            break;
        };
        groups[group].push(item);
        if groups[group].len() < rows / k {
            open.push(Reverse((load + u128::from(lens[item]), group)));
        }
    }
    Ok(groups)
}
