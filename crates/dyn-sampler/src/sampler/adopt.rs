//! Going on from a cursor that was saved under another sizing.
//!
//! The order knows nothing of the sizes, so another sizing can go on from the same prefix of it. It
//! starts its own sequence of draws from the beginning. The step's index is kept, so that no step's
//! key is used twice.
//!
//! Two kinds of cursor stand for more than a prefix. A budget that sorts whole epochs has an order
//! of its own, which nothing else can continue. A budget that keeps the order leaves a chunk open,
//! which another such budget can finish, since it has the lengths to cut it the old way again.

use crate::Result;
use crate::cursor::Cursor;
use crate::error::ensure;
use crate::position::{EarlierCut, MAX_EARLIER_CUTS, OpenChunk, Position};
use crate::saved::Identity;
use crate::settings::Settings;

/// The sampler's own cursor for the samples that `cursor` has left.
pub(super) fn adopt(settings: &Settings, cursor: &Cursor) -> Result<Cursor> {
    let identity = settings.identity_at(cursor.settled());
    identity.check_same_order(&cursor.identity, cursor.settled())?;

    // Nothing about the batches has changed, or only their features.
    let same_sizes = identity.sizing == cursor.identity.sizing
        && identity.sizing_details == cursor.identity.sizing_details
        && identity.epoch_len == cursor.identity.epoch_len;
    if identity == cursor.identity || (same_sizes && identity.sizing.has_lens()) {
        return Ok(settings.cursor(cursor.position, cursor.chunk.clone()));
    }

    for sizing in [cursor.identity.sizing, identity.sizing] {
        ensure!(
            cursor.position.seen == 0 || !sizing.sorts_epochs(),
            Mismatch,
            "the cursor is within an epoch, but {sizing} sorts whole epochs, so a run can change \
             to or from it only between them"
        );
    }

    let chunk = match &cursor.chunk {
        Some(chunk) => Some(take_over(chunk, cursor, &identity)?),
        None => None,
    };
    Ok(settings.cursor(moved(cursor, identity.epoch_len), chunk))
}

/// The cursor's point of the order, in epochs of `epoch_len` and with no draws behind it.
fn moved(cursor: &Cursor, epoch_len: u64) -> Position {
    let mut position = Position {
        draws: 0,
        ..cursor.position
    };
    // Only a mixture gets here with another length, and its epochs are never empty.
    if epoch_len != cursor.identity.epoch_len {
        position.epoch = cursor.position() / epoch_len;
        position.seen = cursor.position() % epoch_len;
        // In another epoch, only this index is sure to lie past those that have been used.
        if position.epoch != cursor.position.epoch || position.step > position.seen {
            position.step = position.seen;
        }
    }
    position
}

/// The cursor's open chunk, for the sampler of this identity to finish.
fn take_over(chunk: &OpenChunk, cursor: &Cursor, identity: &Identity) -> Result<OpenChunk> {
    let can_cut_again = identity.sizing.limits().is_some()
        && identity.sizing_details == cursor.identity.sizing_details
        && identity.epoch_len == cursor.identity.epoch_len;
    ensure!(
        can_cut_again,
        Mismatch,
        "the cursor is within a chunk that was cut into {}, so only `packed_tokens` or \
         `padded_tokens` with the same lengths and epochs can adopt it. Any sizing can adopt a \
         cursor at the start of an epoch",
        cursor.identity.sizing
    );

    let mut chunk = chunk.clone();
    // A cursor that was adopted and never trained on has no batches of its own to remember.
    if let Some(limits) = cursor.identity.sizing.limits()
        && cursor.position.draws > 0
    {
        let batches = cursor.position.draws;
        chunk.earlier.push(EarlierCut { limits, batches });
    }
    ensure!(
        chunk.earlier.len() <= MAX_EARLIER_CUTS,
        TooLarge,
        "the budget has changed {MAX_EARLIER_CUTS} times within the cursor's chunk, which is the \
         limit; train on to position {} first",
        cursor.settled()
    );
    Ok(chunk)
}
