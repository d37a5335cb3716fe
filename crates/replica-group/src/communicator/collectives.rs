//! The usual collectives on slices, and splitting.
//!
//! Each one checks that the ranks agree, and only then its own arguments, so that all ranks fail or
//! none does. The values then travel in chunks, which keeps MPI's 32-bit counts from overflowing
//! and the scratch memory small however long the buffers are.

use super::agreement::{begin, hash, prepare_and_begin};
use super::member::Member;
use crate::error::ensure;
use crate::memory::check_room;
use crate::{Element, Grouping, Reduce, Result};

/// The elements in one call to the transport. Free.
const CHUNK_LEN: usize = 1 << 20;

/// The elements of each rank in one call, where its buffer has a share for every rank.
fn chunk_len_per_rank(member: &Member) -> usize {
    (CHUNK_LEN / member.size).max(1)
}

fn zeros<T: Element>(len: u64) -> Result<Vec<T>> {
    check_room(len, size_of::<T>())?;
    // That many values fit in memory, so `len` fits a `usize`.
    Ok(vec![T::default(); len as usize])
}

pub(super) fn barrier(member: &Member) -> Result<()> {
    // No rank gets past this until it has heard from all the others.
    begin(member, "a barrier")
}

pub(super) fn agree(member: &Member, what: &str, fingerprint: &[u8]) -> Result<()> {
    begin(member, format_args!("{what} {:016x}", hash(fingerprint)))
}

/// This rank as a member of its group, or alone if it has none.
pub(super) fn split(member: &Member, grouping: &Grouping) -> Result<Member> {
    // Equal groupings give equal bytes, so the ranks may have made theirs in different ways.
    agree(member, "the grouping to split by", &grouping.to_bytes())?;
    let size = member.size;
    ensure!(
        !grouping.is_for_fewer_than(size),
        Mismatch,
        "a communicator of {size} ranks cannot be split as {grouping}; \
         to leave the other ranks out, use `split_subset`"
    );
    join_group(member, grouping)
}

/// This rank as a member of its group, if it has one.
pub(super) fn split_subset(member: &Member, grouping: &Grouping) -> Result<Option<Member>> {
    agree(member, "the subset to split by", &grouping.to_bytes())?;
    // A transport's split needs every rank, so those that are left out take part too.
    let in_group = join_group(member, grouping)?;
    if grouping.group_of(member.rank).is_err() {
        return Ok(None);
    }
    Ok(Some(in_group))
}

/// Splits by a grouping that the ranks have agreed on.
fn join_group(member: &Member, grouping: &Grouping) -> Result<Member> {
    let size = member.size;
    ensure!(
        grouping.lies_within(size),
        Mismatch,
        "a communicator of {size} ranks cannot be split as {grouping}"
    );

    match &member.link {
        Some(link) => Ok(Member::over(link.split(grouping)?)),
        None => Ok(Member::alone()),
    }
}

pub(crate) fn broadcast<T: Element>(member: &Member, root: usize, values: &mut [T]) -> Result<()> {
    let len = values.len();
    let size = member.size;
    begin(
        member,
        format_args!("a broadcast of {len} {} from rank {root}", T::NAME),
    )?;
    ensure!(
        root < size,
        InvalidInput,
        "there is no rank {root} among {size} to broadcast from"
    );
    let Some(link) = &member.link else {
        return Ok(());
    };

    for chunk in values.chunks_mut(CHUNK_LEN) {
        link.broadcast(root, chunk)?;
    }
    Ok(())
}

pub(crate) fn all_gather<T: Element>(member: &Member, values: &[T]) -> Result<Vec<T>> {
    let len = values.len();
    // The result is allocated before the ranks agree, so that all hear of one that has no memory.
    let mut all = prepare_and_begin(
        member,
        || zeros((len as u64).saturating_mul(member.size as u64)),
        |_| format!("an all-gather of {len} {}", T::NAME),
    )?;
    let Some(link) = &member.link else {
        all.copy_from_slice(values);
        return Ok(all);
    };

    let chunk_len = chunk_len_per_rank(member);
    let mut gathered = Vec::new();
    // If `len` is 0 there is no chunk, so `chunks_mut(len)` below cannot panic.
    for (index, own_chunk) in values.chunks(chunk_len).enumerate() {
        gathered.resize(own_chunk.len() * member.size, T::default());
        link.all_gather(own_chunk, &mut gathered)?;

        // The ranks' chunks arrive side by side, but belong `len` apart.
        let start = index * chunk_len;
        for (share, chunk) in all.chunks_mut(len).zip(gathered.chunks(own_chunk.len())) {
            share[start..][..chunk.len()].copy_from_slice(chunk);
        }
    }
    Ok(all)
}

pub(crate) fn all_reduce<T: Element>(
    member: &Member,
    values: &mut [T],
    reduce: Reduce,
) -> Result<()> {
    let len = values.len();
    begin(
        member,
        format_args!("an all-reduce ({reduce:?}) of {len} {}", T::NAME),
    )?;
    let Some(link) = &member.link else {
        return Ok(());
    };

    // The transport reads one buffer and writes another.
    let mut own_chunk = Vec::new();
    for chunk in values.chunks_mut(CHUNK_LEN) {
        chunk.clone_into(&mut own_chunk);
        link.all_reduce(&own_chunk, chunk, reduce)?;
    }
    Ok(())
}

pub(crate) fn reduce_scatter<T: Element>(
    member: &Member,
    values: &[T],
    reduce: Reduce,
) -> Result<Vec<T>> {
    let len = values.len();
    let size = member.size;
    let share_len = len / size;
    let mut own_share = prepare_and_begin(
        member,
        || zeros(share_len as u64),
        |_| format!("a reduce-scatter ({reduce:?}) of {len} {}", T::NAME),
    )?;
    ensure!(
        len.is_multiple_of(size),
        InvalidInput,
        "{len} values cannot be scattered evenly over {size} ranks"
    );
    let Some(link) = &member.link else {
        own_share.copy_from_slice(values);
        return Ok(own_share);
    };

    let chunk_len = chunk_len_per_rank(member);
    let mut outgoing = Vec::new();
    // If `share_len` is 0 there is no chunk, so `chunks(share_len)` below cannot panic.
    for (index, own_chunk) in own_share.chunks_mut(chunk_len).enumerate() {
        // The ranks' chunks lie `share_len` apart, but are sent side by side.
        let start = index * chunk_len;
        outgoing.clear();
        for share in values.chunks(share_len) {
            outgoing.extend_from_slice(&share[start..][..own_chunk.len()]);
        }
        link.reduce_scatter(&outgoing, own_chunk, reduce)?;
    }
    Ok(own_share)
}
