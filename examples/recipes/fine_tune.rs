//! Fine-tunes a tiny attention model on prompts and answers, in packed micro-batches. Only the answers are learnt, and
//! neither the loss nor its gradient depends on the micro-batch budget.

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device, Tensor};
use candle_nn::{AdamW, Embedding, Linear, Module, Optimizer, VarBuilder, embedding, linear};
use det_rng::{Key, Variables};
use seq_pack::{Attention, Layout, Loss, Packed, Rows, Splitter};

/// Every prompt ends alike, so the model has to look back to answer.
const PAIRS: [(&str, &str); 4] = [
    ("cat?", "mew."),
    ("a dog?", "woof."),
    ("the owl?", "hoo."),
    ("bee?", "bz."),
];
const ALPHABET: &str = " .?abcdefghlmotwz";
const WIDTH: usize = 16;

struct Model {
    tokens: Embedding,
    positions: Embedding,
    qkv: Linear,
    head: Linear,
}

impl Model {
    fn new(builder: VarBuilder) -> Result<Model> {
        Ok(Model {
            tokens: embedding(ALPHABET.len(), WIDTH, builder.pp("tokens"))?,
            positions: embedding(16, WIDTH, builder.pp("positions"))?,
            qkv: linear(WIDTH, 3 * WIDTH, builder.pp("qkv"))?,
            head: linear(WIDTH, ALPHABET.len(), builder.pp("head"))?,
        })
    }

    /// The logits, as `[T, alphabet]`.
    fn forward(&self, micro: &Packed) -> Result<Tensor> {
        let x = (self.tokens.forward(micro.field("ids")?)?
            + self.positions.forward(&micro.rows().positions()?)?)?;
        let qkv = self
            .qkv
            .forward(&x)?
            .reshape(((), 6, WIDTH / 2))?
            .chunk(3, 1)?; // two heads each
        let seen = Attention::causal().apply(&qkv[0], &qkv[1], &qkv[2], micro.layout())?;
        Ok(self.head.forward(&(x + seen.flatten_from(1)?)?)?)
    }

    /// The mean loss over the targets of `loss`, added up from micro-batches of at most `budget` tokens. A large model
    /// would call `backward` on each term and add the gradients, to free each micro-batch's activations.
    fn loss(&self, rows: &Rows, loss: &Loss, budget: usize) -> Result<Tensor> {
        let total = loss.count(rows)?;
        let mut terms = Vec::new();
        for micro in rows.pack(&Splitter::new(budget).plan(rows.lens())?)? {
            terms.push(loss.cross_entropy(&self.forward(&micro)?, &micro, "ids", total)?);
        }
        Ok(Tensor::stack(&terms, 0)?.sum_all()?)
    }

    /// Continues `prompt` greedily, up to a full stop.
    fn answer(&self, prompt: &str) -> Result<String> {
        let mut text = prompt.to_owned();
        while !text.ends_with('.') && text.len() < 16 {
            let rows = Rows::from_lists("ids", &[encode(&text)?], 0, &Device::Cpu)?;
            let logits = self.forward(&rows.pack_as(Layout::new(rows.lens())?)?)?;
            let id = logits.get(text.len() - 1)?.argmax(0)?.to_scalar::<u32>()?;
            text.push(ALPHABET.as_bytes()[id as usize].into());
        }
        Ok(text.split_off(prompt.len()))
    }
}

fn encode(text: &str) -> Result<Vec<u32>> {
    text.chars()
        .map(|letter| Ok(ALPHABET.find(letter).context("not in the alphabet")? as u32))
        .collect()
}

fn main() -> Result<()> {
    let device = Device::Cpu;
    let (mut ids, mut is_answer) = (Vec::new(), Vec::new());
    for (prompt, answer) in PAIRS {
        ids.push(encode(&format!("{prompt}{answer}"))?);
        is_answer.push([vec![0u8; prompt.len()], vec![1; answer.len()]].concat());
    }
    let rows = Rows::from_lists("ids", &ids, 0, &device)?.per_token_from_lists(
        "is_answer",
        &is_answer,
        0,
    )?;
    let answers = Loss::by_token().only("is_answer");
    ensure!(
        answers.count(&rows)? as usize
            == PAIRS.iter().map(|(_, answer)| answer.len()).sum::<usize>()
    );

    let variables = Variables::new(Key::new(42));
    let model = Model::new(variables.builder(DType::F32, &device))?;

    // One micro-batch or several: the same loss and gradient, up to the order of addition.
    let measure = |budget| -> Result<(f32, Tensor)> {
        let loss = model.loss(&rows, &answers, budget)?;
        Ok((
            loss.to_scalar()?,
            loss.backward()?
                .remove(model.qkv.weight())
                .context("no gradient")?,
        ))
    };
    let (whole, whole_gradient) = measure(64)?;
    for budget in [12, 20] {
        let (loss, gradient) = measure(budget)?;
        let gap = (gradient - &whole_gradient)?
            .abs()?
            .max_all()?
            .to_scalar::<f32>()?;
        println!("budget {budget}: loss {loss} against {whole}, gradients within {gap:e}");
        ensure!(
            (loss - whole).abs() < 1e-5 && gap < 1e-5,
            "the budget changed the loss or its gradient"
        );
    }

    let mut optimiser = AdamW::new_lr(variables.by_name().into_values().collect(), 0.03)?;
    for _ in 0..40 {
        optimiser.backward_step(&model.loss(&rows, &answers, 20)?)?;
    }

    let on_answers = model.loss(&rows, &answers, 20)?.to_scalar::<f32>()?;
    let on_all = model
        .loss(&rows, &Loss::by_token(), 20)?
        .to_scalar::<f32>()?;
    println!("loss {on_answers:.4} on the answers, {on_all:.4} with the prompts");
    ensure!(
        on_answers < 0.05 && on_all > 1.0,
        "the answers alone should be learnt"
    );
    for (prompt, expected) in PAIRS {
        let answer = model.answer(prompt)?;
        println!("{prompt} {answer}");
        ensure!(answer == expected, "expected {expected}");
    }
    Ok(())
}
