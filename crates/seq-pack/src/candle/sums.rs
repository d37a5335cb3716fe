//! Adding up the places of a tensor by group.
//!
//! On the host that is `index_add`. On a device one thread would add all the places in turn, so
//! they are added in rounds. A round lays each group's terms out in lines of one width, padded with
//! zeros, and sums every line at once. The lines' sums are the next round's terms:
//!
//! ```text
//! groups    1 2 3 4 5     6     7     none
//! round 1   1 2 3 4       5 0 0 0     6 0 0 0     7 0 0 0     0 0 0 0
//! round 2   10 5          6 0         7 0         0 0
//! sums      15            6           7           0
//! ```
//!
//! The width is at most twice the mean size of a group. So the padding stays in proportion to the
//! terms, and groups of similar size take one round. The order of a sum follows from the groups
//! alone.

use candle_core::{DType, Tensor};

use super::copy::trailing_axes;
use super::device::{self, NO_PLACE};
use crate::Result;

/// A new `[groups, ...]` tensor in `dtype`: the sum of the `values` at each group's places.
///
/// The values are contiguous and not empty. A place whose group is `groups` is left out.
pub(super) fn sum_by_group(
    values: &Tensor,
    group_of_place: &[i64],
    groups: usize,
    dtype: DType,
) -> Result<Tensor> {
    let dims = [&[groups], trailing_axes(values)].concat();
    if groups == 0 {
        return Ok(Tensor::zeros(dims, dtype, values.device())?);
    }
    if !device::is_host(values.device()) {
        return Ok(in_rounds(values, group_of_place, groups, dtype)?.reshape(dims)?);
    }

    // What is left out is added to one more group, which is dropped with any NaN that it has got.
    let indices = Tensor::new(group_of_place, values.device())?;
    let zeros = Tensor::zeros([&[groups + 1], &dims[1..]].concat(), dtype, values.device())?;
    let sums = zeros.index_add(&indices, &values.to_dtype(dtype)?, 0)?;
    Ok(sums.narrow(0, 0, groups)?.force_contiguous()?)
}

/// `[groups, elements]`, with the trailing axes joined into one.
fn in_rounds(
    values: &Tensor,
    group_of_place: &[i64],
    groups: usize,
    dtype: DType,
) -> Result<Tensor> {
    let mut terms = values.reshape((group_of_place.len(), ()))?;
    let elements = terms.dim(1)?;

    // The places of each group's terms.
    let mut members = vec![Vec::new(); groups];
    for (place, &group) in group_of_place.iter().enumerate() {
        if let Some(members) = members.get_mut(group as usize) {
            members.push(place as u32);
        }
    }

    loop {
        let width = line_width(&members);
        let indices = lay_out(&mut members, width);
        let lines = indices.len() / width;
        let dims = [lines, width, elements];
        device::check_size(&dims, terms.device(), "the sum's padded terms")?;

        let indices = device::upload(indices, &[lines * width], terms.device())?;
        terms = terms.index_select(&indices, 0)?;
        terms = terms.to_dtype(dtype)?;
        terms = terms.reshape(&dims)?.sum(1)?;
        if lines == groups {
            return Ok(terms);
        }
    }
}

/// At least 2 while any group has several terms, so that every round shortens it.
fn line_width(members: &[Vec<u32>]) -> usize {
    let terms: usize = members.iter().map(Vec::len).sum();
    let largest = members.iter().map(Vec::len).max().unwrap_or(0);
    largest.min(2 * terms.div_ceil(members.len())).max(1)
}

/// The terms in whole lines of `width`. Each group is left with the numbers of its lines, of which
/// even an empty group has one.
fn lay_out(members: &mut [Vec<u32>], width: usize) -> Vec<u32> {
    let mut indices = Vec::new();
    for group in members {
        let first_line = indices.len() / width;
        let end_line = first_line + group.len().div_ceil(width).max(1);
        indices.append(group);
        indices.resize(end_line * width, NO_PLACE);
        group.extend(first_line as u32..end_line as u32);
    }
    indices
}

#[cfg(test)]
mod tests {
    use candle_core::Device;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_worked_example_takes_two_rounds() {
        let mut members = [vec![1, 2, 3, 4, 5], vec![6], vec![7], vec![]];
        assert_eq!(line_width(&members), 4);
        assert_eq!(lay_out(&mut members, 4).len(), 20);
        assert_eq!(members, [vec![0, 1], vec![2], vec![3], vec![4]]);
        assert_eq!(line_width(&members), 2);
    }

    proptest! {
        #![proptest_config(test_support::seeded())]

        /// One group is far larger than the rest, so there are several rounds.
        #[test]
        fn rounds_give_the_sums_of_a_plain_loop(
            group_of_place in prop::collection::vec(prop_oneof![Just(3), 0..=40i64], 1..99),
        ) {
            let mut expected = vec![[0.0; 2]; 41];
            for (place, &group) in group_of_place.iter().enumerate() {
                expected[group as usize][0] += (2 * place) as f64;
                expected[group as usize][1] += (2 * place + 1) as f64;
            }

            let values = Tensor::arange(0, 2 * group_of_place.len() as u32, &Device::Cpu)?;
            let sums = sum_by_group(&values.reshape(((), 2))?, &group_of_place, 40, DType::F64)?;
            prop_assert_eq!(sums.to_vec2::<f64>()?, &expected[..40]);
        }
    }
}
