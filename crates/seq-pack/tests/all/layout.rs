use seq_pack::compat::areal::PaddedBatch;
use seq_pack::{Layout, MAX_TOKENS, Result};
use test_support::assert_refused;

#[test]
fn aligning_adds_no_row() -> Result<()> {
    assert_eq!(
        Layout::new(&[14010])?.align(1)?.cu_seqlens_padded(),
        [0, 14010]
    );
    let layout = Layout::new(&[7, 130])?.align(8)?;
    assert_eq!(
        (layout.cu_seqlens_padded(), layout.cu_seqlens()),
        (vec![0, 8, 144], vec![0, 7, 137])
    );
    assert_eq!(
        (layout.max_seqlen_padded(), layout.max_seqlen()),
        (136, 130)
    );
    Ok(())
}

#[test]
fn padding_the_total_adds_no_row() -> Result<()> {
    let layout = Layout::new(&[5, 6])?.pad_to(16)?;
    assert_eq!(
        (layout.lens(), layout.cu_seqlens(), layout.total()),
        (&[5, 6][..], vec![0, 5, 11], 16)
    );
    assert_eq!(layout, Layout::new(&[5, 6])?.pad_to_multiple(8)?);
    Ok(())
}

#[test]
fn spare_offset_slots_repeat_the_end() -> Result<()> {
    assert_eq!(Layout::new(&[3, 2])?.cu_seqlens_in(5)?, [0, 3, 5, 5, 5]);
    assert_eq!(
        Layout::new(&[3, 2])?.align(4)?.cu_seqlens_padded_in(4)?,
        [0, 4, 8, 8]
    );
    assert_refused(
        Layout::new(&[3, 2])?.cu_seqlens_in(2),
        "3 offsets do not fit 2 slots",
    );
    Ok(())
}

#[test]
fn values_for_each_place() -> Result<()> {
    let layout = Layout::new(&[3, 0, 1])?.align(2)?;
    assert_eq!(layout.positions()?, [0, 1, 2, 0, 0, 0]);
    assert_eq!(
        Layout::new(&[5, 6])?.align(6)?.zigzag(3)?.places(1)?,
        [1..2, 4..5, 7..8, 10..11]
    );
    assert_eq!(layout.segment_ids()?, [1, 1, 1, 0, 3, 0]);
    assert_eq!(layout.loss_mask()?, [1, 1, 0, 0, 0, 0]);
    assert_refused(layout.clone().align(2), "align once, and first");
    assert_eq!(
        layout.sample_values(&layout.pack_values(b"abcd", b'.')?)?,
        [&b"abc"[..], b"", b"d"]
    );
    assert_refused(layout.pack_values(b"abc", 0), "3 values for 4 tokens");
    assert_refused(layout.zigzag(2), "sequence 2 takes 2 places");
    let filler = Layout::new(&[0u32; 0])?.pad_to(4)?;
    assert_eq!(
        (filler.cu_seqlens(), filler.cu_seqlens_padded()),
        (vec![0, 0], vec![0, 4])
    );
    Ok(())
}

#[test]
fn offsets_stay_within_31_bits() -> Result<()> {
    assert_eq!(
        Layout::new(&[MAX_TOKENS - 1, 1])?.cu_seqlens()[2],
        i32::MAX as u32
    );
    assert_refused(Layout::new(&[MAX_TOKENS, 1]), "2147483648 tokens");
    assert_refused(Layout::new(&[MAX_TOKENS])?.align(2), "2147483648 tokens");
    assert_refused(Layout::new(&[7])?.pad_to(6), "cannot pad 7 tokens to 6");
    Ok(())
}

#[test]
fn areal_numbers_each_gap_on_all_three_channels() -> Result<()> {
    let positions = PaddedBatch::pad(&[1, 2], 0, Some(4))?.position_ids_3d(&[[7, 8, 9]; 3])?;
    assert_eq!(
        positions[..10]
            .iter()
            .map(|triple| triple[2])
            .collect::<Vec<_>>(),
        [9, 0, 1, 2, 9, 9, 0, 1, 0, 1]
    );
    assert_eq!(positions[255], [247; 3]);
    Ok(())
}
