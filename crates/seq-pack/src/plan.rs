//! Which rows go together, and the way back.

use crate::error::ensure;
use crate::{Counting, Layout, Result};

/// A batch's rows dealt into parts: the micro-batches of a [`Splitter`](crate::Splitter), or the parts of a
/// [`Balancer`](crate::Balancer). Rows rise within a part, parts are in the order of their first rows, and fillers come
/// last.
///
/// ```
/// let plan = seq_pack::Splitter::new(9).plan(&[2, 3, 6, 7])?;
/// assert!(plan.iter().eq([[0, 3], [1, 2]]));
/// let rewards = plan.reorder([10, 20, 30, 40])?;
/// assert_eq!(rewards, [10, 40, 20, 30]);
/// assert_eq!(plan.restore(rewards)?, [10, 20, 30, 40]);
/// # Ok::<(), seq_pack::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Plan {
    lens: Vec<usize>,
    forward: Vec<usize>,
    backward: Vec<usize>,
    /// Where each part that has rows starts in `forward`, and then its length. Fillers take no memory.
    offsets: Vec<usize>,
    count: usize,
    padding: Padding,
}

/// How a plan's parts are padded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Padding {
    pub(crate) counting: Counting,
    pub(crate) align: usize,
    pub(crate) multiple: usize,
    /// The least total. It keeps a filler from being an empty tensor, which no model runs on.
    pub(crate) least: usize,
}

impl Padding {
    pub(crate) const NONE: Padding = Padding {
        counting: Counting::Packed,
        align: 1,
        multiple: 1,
        least: 1,
    };
}

impl Plan {
    /// `parts` holds each row once. Fillers are added up to `count`.
    pub(crate) fn new(
        lens: Vec<usize>,
        mut parts: Vec<Vec<usize>>,
        count: usize,
        padding: Padding,
    ) -> Plan {
        parts.retain(|part| !part.is_empty());
        parts.iter_mut().for_each(|part| part.sort_unstable());
        parts.sort_unstable_by_key(|part| part[0]);
        let mut offsets = vec![0];
        parts
            .iter()
            .for_each(|part| offsets.push(offsets[offsets.len() - 1] + part.len()));
        let forward = parts.concat();
        let mut backward = vec![0; forward.len()];
        forward
            .iter()
            .enumerate()
            .for_each(|(position, &row)| backward[row] = position);
        Plan {
            lens,
            forward,
            backward,
            offsets,
            count,
            padding,
        }
    }

    /// The number of parts, fillers included.
    pub fn len(&self) -> usize {
        self.count
    }

    /// Whether there are no parts, as for a batch with no rows.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The rows of a part; none for a filler. `None` past the last part.
    pub fn get(&self, part: usize) -> Option<&[usize]> {
        (part < self.count).then(|| self.rows(part))
    }

    /// The rows of each part.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[usize]> + Clone {
        (0..self.count).map(|part| self.rows(part))
    }

    /// The lengths that were planned, in the batch's own order.
    pub fn lens(&self) -> &[usize] {
        &self.lens
    }

    /// The real tokens of each part.
    pub fn tokens(&self) -> impl ExactSizeIterator<Item = u64> {
        self.iter()
            .map(|rows| rows.iter().map(|&row| self.lens[row] as u64).sum())
    }

    /// What each part takes from the budget, with alignment and padding.
    pub fn loads(&self) -> impl ExactSizeIterator<Item = u64> {
        let Padding {
            counting,
            align,
            multiple,
            least,
        } = self.padding;
        self.iter().map(move |rows| match counting {
            Counting::Padded => rows.len().max(1) as u64 * self.width(rows) as u64,
            Counting::Packed => {
                let aligned: u64 = rows
                    .iter()
                    .map(|&row| self.lens[row].next_multiple_of(align) as u64)
                    .sum();
                aligned.max(least as u64).next_multiple_of(multiple as u64)
            }
        })
    }

    /// The layout of a part when packed, with the splitter's alignment and padding.
    ///
    /// # Errors
    /// If there is no such part, or it holds over [`MAX_TOKENS`](crate::MAX_TOKENS), as a balancer's can.
    pub fn layout(&self, part: usize) -> Result<Layout> {
        ensure!(
            part < self.count,
            InvalidInput,
            "there is no part {part} among {}",
            self.count
        );
        let lens: Vec<usize> = self.rows(part).iter().map(|&row| self.lens[row]).collect();
        let layout = Layout::new(&lens)?.align(self.padding.align)?;
        let total = layout.total().max(self.padding.least);
        layout.pad_to(total)?.pad_to_multiple(self.padding.multiple)
    }

    /// The parts' rows joined: for each new position, the row that it came from.
    pub fn forward_order(&self) -> &[usize] {
        &self.forward
    }

    /// The inverse of [`Plan::forward_order`]: for each row, its new position.
    pub fn backward_order(&self) -> &[usize] {
        &self.backward
    }

    /// Puts one item for each row into the plan's order.
    ///
    /// # Errors
    /// Unless there is one item for each row.
    pub fn reorder<T>(&self, items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
        permute(items, &self.forward)
    }

    /// Deals one item for each row into the parts, for what cannot be a tensor, such as a row's images.
    ///
    /// # Errors
    /// As [`Plan::reorder`].
    pub fn deal<T>(&self, items: impl IntoIterator<Item = T>) -> Result<Vec<Vec<T>>> {
        let mut parts = crate::memory::reserve(self.count as u64)?;
        let mut ordered = self.reorder(items)?.into_iter();
        parts.extend(
            self.iter()
                .map(|rows| ordered.by_ref().take(rows.len()).collect()),
        );
        Ok(parts)
    }

    /// Puts one item for each row, in the plan's order, back into the batch's.
    ///
    /// # Errors
    /// As [`Plan::reorder`].
    pub fn restore<T>(&self, items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
        permute(items, &self.backward)
    }

    /// The width of a part when padded: its longest row, aligned.
    pub(crate) fn width(&self, rows: &[usize]) -> usize {
        let longest = rows.iter().map(|&row| self.lens[row]).max();
        longest.unwrap_or(1).next_multiple_of(self.padding.align)
    }

    fn rows(&self, part: usize) -> &[usize] {
        self.offsets
            .get(part..part + 2)
            .map_or(&[], |ends| &self.forward[ends[0]..ends[1]])
    }
}

fn permute<T>(items: impl IntoIterator<Item = T>, order: &[usize]) -> Result<Vec<T>> {
    let mut items: Vec<Option<T>> = items.into_iter().map(Some).collect();
    ensure!(
        items.len() == order.len(),
        Mismatch,
        "there are {} items for {} rows",
        items.len(),
        order.len()
    );
    Ok(order
        .iter()
        .filter_map(|&index| items[index].take())
        .collect())
}
