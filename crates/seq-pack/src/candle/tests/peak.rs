//! The memory that the devices' path holds, under an allocator that counts.

use candle_core::{DType, Tensor, Var};
use peak_alloc::PeakAlloc;

use crate::candle::device::BLOCK_ELEMENTS;
use crate::tensors::{CPU, field_of_each};
use crate::{Attention, Layout, Loss, Result, Rows, Splitter};

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

/// The memory beyond the inputs, in sizes of one tensor.
#[derive(Debug)]
struct Memory {
    /// After the forward pass: the outputs, and all that the graph keeps.
    kept: f64,
    /// The most during the forward pass.
    forward: f64,
    /// The most during both passes. To add a gradient to its store, candle takes three of its size.
    both: f64,
}

impl Memory {
    fn of(unit: &Tensor, forward: impl Fn() -> Result<Vec<Tensor>>) -> Result<Memory> {
        // The first matrix product takes scratch memory that it never gives back.
        backward(&forward()?)?;

        ALLOCATOR.reset_peak_usage();
        let before = ALLOCATOR.current_usage();
        let outputs = forward()?;
        let kept = ALLOCATOR.current_usage();
        let forward = ALLOCATOR.peak_usage();
        backward(&outputs)?;

        let bytes = unit.elem_count() * unit.dtype().size_in_bytes();
        let [kept, forward, both] = [kept, forward, ALLOCATOR.peak_usage()]
            .map(|usage| usage.saturating_sub(before) as f64 / bytes as f64);
        Ok(Memory {
            kept,
            forward,
            both,
        })
    }

    #[track_caller]
    fn assert_within(&self, what: &str, [kept, forward, both]: [f64; 3]) {
        println!("{what}: {self:.2?}");
        let is_within = self.kept <= kept && self.forward <= forward && self.both <= both;
        assert!(is_within, "{what}: {self:.2?}");
        // Any gradient takes this much, so the allocator does count.
        assert!(self.both > 0.01, "{what}: {self:.2?}");
    }
}

fn backward(outputs: &[Tensor]) -> Result<()> {
    let mut sums = Vec::new();
    for output in outputs {
        sums.push(output.sum_all()?);
    }
    Tensor::stack(&sums, 0)?.sum_all()?.backward()?;
    Ok(())
}

#[test]
fn memory_stays_within_what_is_stated() -> Result<()> {
    let name = "candle::tests::peak::memory_stays_within_what_is_stated";
    test_support::in_own_process(name, || {
        gathers()?;
        attention()?;
        losses()
    })
}

fn gathers() -> Result<()> {
    let lens: Vec<usize> = (32..96).collect();
    let field = Var::ones((lens.iter().sum(), 256), DType::F32, CPU)?;
    let rows = Rows::new(&lens)?.per_token("x", &field, 0)?;
    let plan = Splitter::new(256).plan(&lens)?;

    let pack = Memory::of(&field, || Ok(field_of_each(&rows.pack(&plan)?, "x")))?;
    pack.assert_within("pack", [1.1, 1.1, 4.1]);
    let samples = Memory::of(&field, || rows.samples("x"))?;
    samples.assert_within("samples", [1.1, 1.1, 4.1]);
    let shift = Memory::of(&field, || Ok(vec![rows.next_tokens("x", 0)?]))?;
    shift.assert_within("next_tokens", [1.1, 1.1, 5.1]);

    let parts = field_of_each(&rows.pack(&plan)?, "x");
    let unpack = Memory::of(&field, || Ok(vec![rows.unpack(&plan, &parts, 0)?]))?;
    unpack.assert_within("unpack", [1.1, 2.1, 4.1]);
    let samples = rows.samples("x")?;
    let join = Memory::of(&field, || {
        Ok(vec![
            Rows::from_samples("x", &samples, 0)?.field("x")?.clone(),
        ])
    })?;
    join.assert_within("from_samples", [1.1, 1.1, 4.1]);
    Ok(())
}

fn attention() -> Result<()> {
    // A long sequence's scores would take 32 and 64 times as much as its queries, and their blocks
    // are as large as the queries.
    for (lens, dtype, bounds) in [
        (&[512][..], DType::F32, [1.3, 6.6, 12.2]),
        (&[1024], DType::F32, [1.3, 6.6, 12.2]),
        (&[700, 200, 90, 30, 3, 1], DType::F32, [1.3, 6.6, 12.2]),
        // Its copies in `F32` last only as long as a pass.
        (&[1024], DType::BF16, [1.5, 13.2, 22.5]),
    ] {
        let layout = Layout::new(lens)?;
        let queries = Var::ones((layout.total(), 8, 16), dtype, CPU)?;
        let keys = Var::ones((layout.total(), 2, 16), dtype, CPU)?;
        assert!(queries.elem_count() >= BLOCK_ELEMENTS);
        let memory = Memory::of(&queries, || {
            Ok(vec![
                Attention::causal().apply(&queries, &keys, &keys, &layout)?,
            ])
        })?;
        memory.assert_within(&format!("attention on {lens:?} in {dtype:?}"), bounds);
    }
    Ok(())
}

fn losses() -> Result<()> {
    const PLACES: usize = 512;
    const VOCABULARY: usize = 8192;
    let rows = Rows::from_lists("ids", &[[7u32; PLACES / 2]; 2], 0, CPU)?;
    let loss = Loss::by_token();
    let total = loss.count(&rows)?;

    for dtype in [DType::F32, DType::BF16] {
        let logits = Var::ones((PLACES, VOCABULARY), dtype, CPU)?;
        let memory = Memory::of(&logits, || {
            Ok(vec![loss.cross_entropy(&logits, &rows, "ids", total)?])
        })?;
        memory.assert_within(&format!("cross_entropy in {dtype:?}"), [0.02, 0.1, 3.1]);

        // These are in sizes of the logits too, which are never all made.
        let hidden = Var::ones((PLACES, 16), dtype, CPU)?;
        let head = Var::ones((VOCABULARY, 16), dtype, CPU)?;
        let memory = Memory::of(&logits, || {
            Ok(vec![
                loss.head_cross_entropy(&hidden, &head, &rows, "ids", total)?,
            ])
        })?;
        memory.assert_within(&format!("the head's loss in {dtype:?}"), [0.02, 0.1, 0.2]);
    }
    Ok(())
}
