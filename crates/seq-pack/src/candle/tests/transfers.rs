//! How often the devices' path would cross the bus.

use candle_core::{DType, Tensor, Var};

use crate::candle::device::traffic::{DOWNLOADS, UPLOADS};
use crate::tensors::{CPU, field_of_each};
use crate::{Attention, Layout, Loss, Result, Rows, Splitter};

#[derive(Debug, PartialEq)]
struct Transfers {
    uploads: usize,
    /// Each is a wait for the device.
    downloads: usize,
}

/// The transfers of a forward pass, and of the backward pass from its output.
#[track_caller]
fn assert_transfers(uploads: usize, downloads: usize, forward: impl Fn() -> Result<Tensor>) {
    UPLOADS.set(0);
    DOWNLOADS.set(0);
    forward().unwrap().sum_all().unwrap().backward().unwrap();
    let found = Transfers {
        uploads: UPLOADS.get(),
        downloads: DOWNLOADS.get(),
    };
    assert_eq!(found, Transfers { uploads, downloads });
}

#[test]
fn attention_uploads_once_however_many_blocks_it_has() -> Result<()> {
    let layout = Layout::new(&[400, 150, 40, 3])?;
    let input = Var::ones((layout.total(), 2, 4), DType::F32, CPU)?;
    let attention = Attention::causal().window(99);
    assert_transfers(1, 0, || attention.apply(&input, &input, &input, &layout));
    Ok(())
}

#[test]
fn all_the_parts_of_a_field_share_an_upload_each_way() -> Result<()> {
    let lens: Vec<usize> = (1..40).collect();
    let field = Var::ones(lens.iter().sum::<usize>(), DType::F32, CPU)?;
    let rows = Rows::new(&lens)?.per_token("x", &field, 0)?;
    let plan = Splitter::new(80).plan(&lens)?;
    assert_transfers(2, 1, || {
        Ok(Tensor::cat(&field_of_each(&rows.pack(&plan)?, "x"), 0)?)
    });
    // A sample is one run, which needs no indices.
    assert_transfers(0, 1, || Ok(Tensor::cat(&rows.samples("x")?, 0)?));
    Ok(())
}

#[test]
fn a_loss_waits_once_however_many_fields_it_reads() -> Result<()> {
    let rows = Rows::from_lists("ids", &[[1u32, 0, 2]; 2], 0, CPU)?
        .per_token_from_lists("answer", &[[0f32, 1., 1.]; 2], 0)?
        .per_token_from_lists("labels", &[[1i64, 0, -100]; 2], 0)?;
    let logits = Var::ones((6, 3), DType::F32, CPU)?;
    let head = Var::ones((3, 3), DType::F32, CPU)?;

    let marked = Loss::by_sequence().only("answer").ignoring("labels", -100);
    for loss in [Loss::by_token(), marked] {
        // The uploads are the weights and the indices.
        assert_transfers(2, 1, || loss.cross_entropy(&logits, &rows, "ids", 4));
        assert_transfers(2, 1, || {
            loss.head_cross_entropy(&logits, &head, &rows, "ids", 4)
        });
        assert_transfers(1, 1, || loss.log_probs(&logits, &rows, "ids"));
    }
    assert_transfers(1, 0, || Loss::by_sequence().weights(&rows, 2));
    Ok(())
}
