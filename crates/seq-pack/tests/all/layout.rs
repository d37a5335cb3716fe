//! Layouts as plain integers, without tensors.

use seq_pack::compat::areal::PaddedBatch;
use seq_pack::{Layout, MAX_TOKENS, Result};
use test_support::assert_refused;

#[test]
fn aligning_adds_no_row() -> Result<()> {
    let single = Layout::new(&[14010])?.align(1)?;
    assert_eq!(single.cu_seqlens_padded(), [0, 14010]);

    let layout = Layout::new(&[7, 130])?.align(8)?;
    assert_eq!(layout.cu_seqlens(), [0, 7, 137]);
    assert_eq!(layout.cu_seqlens_padded(), [0, 8, 144]);
    assert_eq!(layout.max_seqlen(), 130);
    assert_eq!(layout.max_seqlen_padded(), 136);
    assert_refused(layout.align(2), "align once, and first");
    Ok(())
}

#[test]
fn padding_the_total_adds_no_row() -> Result<()> {
    let layout = Layout::new(&[5, 6])?.pad_to(16)?;
    assert_eq!(layout.lens(), [5, 6]);
    assert_eq!(layout.cu_seqlens(), [0, 5, 11]);
    assert_eq!(layout.total(), 16);
    assert_eq!(layout, Layout::new(&[5, 6])?.pad_to_multiple(8)?);
    Ok(())
}

#[test]
fn a_filler_reports_one_empty_sequence() -> Result<()> {
    let filler = Layout::new(&[0u32; 0])?.pad_to(4)?;
    assert_eq!(filler.cu_seqlens(), [0, 0]);
    assert_eq!(filler.cu_seqlens_padded(), [0, 4]);
    Ok(())
}

#[test]
fn spare_offset_slots_repeat_the_end() -> Result<()> {
    let layout = Layout::new(&[3, 2])?;
    assert_eq!(layout.cu_seqlens_in(5)?, [0, 3, 5, 5, 5]);
    assert_refused(layout.cu_seqlens_in(2), "3 offsets do not fit 2 slots");
    assert_eq!(layout.align(4)?.cu_seqlens_padded_in(4)?, [0, 4, 8, 8]);
    Ok(())
}

#[test]
fn values_for_each_place() -> Result<()> {
    let layout = Layout::new(&[3, 0, 1])?.align(2)?;
    assert_eq!(layout.positions()?, [0, 1, 2, 0, 0, 0]);
    assert_eq!(layout.segment_ids()?, [1, 1, 1, 0, 3, 0]);
    assert_eq!(layout.loss_mask()?, [1, 1, 0, 0, 0, 0]);

    let packed = layout.pack_values(b"abcd", b'.')?;
    assert_eq!(packed, b"abc.d.");
    assert_eq!(layout.sample_values(&packed)?, [&b"abc"[..], b"", b"d"]);
    assert_refused(layout.pack_values(b"abc", 0), "3 values for 4 tokens");
    Ok(())
}

#[test]
fn zigzag_cuts_each_sequence_with_its_padding() -> Result<()> {
    let zigzag = Layout::new(&[5, 6])?.align(6)?.zigzag(3)?;
    assert_eq!(zigzag.places(1)?, [1..2, 4..5, 7..8, 10..11]);

    let aligned_too_little = Layout::new(&[3, 0, 1])?.align(2)?;
    assert_refused(aligned_too_little.zigzag(2), "sequence 2 takes 2 places");
    Ok(())
}

#[test]
fn offsets_stay_within_31_bits() -> Result<()> {
    let at_the_limit = Layout::new(&[MAX_TOKENS - 1, 1])?;
    assert_eq!(at_the_limit.cu_seqlens()[2], i32::MAX as u32);

    assert_refused(Layout::new(&[MAX_TOKENS, 1]), "2147483648 tokens");
    assert_refused(Layout::new(&[MAX_TOKENS])?.align(2), "2147483648 tokens");
    assert_refused(Layout::new(&[7])?.pad_to(6), "cannot pad 7 tokens to 6");
    Ok(())
}

#[test]
fn areal_numbers_each_gap_on_all_three_channels() -> Result<()> {
    // Two sequences of 4 places each, and then a dummy of 248.
    let batch = PaddedBatch::pad(&[1, 2], 0, Some(4))?;
    let positions = batch.position_ids_3d(&[[7, 8, 9]; 3])?;

    let last_channel: Vec<i64> = positions.iter().map(|triple| triple[2]).collect();
    assert_eq!(last_channel[..10], [9, 0, 1, 2, 9, 9, 0, 1, 0, 1]);
    assert_eq!(positions[255], [247; 3]);
    Ok(())
}
