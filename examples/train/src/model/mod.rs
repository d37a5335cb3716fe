//! A small causal transformer on packed sequences.
//!
//! candle's fused layer norm, RMS norm, rotary embedding and last-axis softmax silently give no gradient, so those are
//! built here from plain operations, and the test below checks every variable against finite differences.

use candle_core::{D, Module, Result, Tensor};
use candle_nn::{Embedding, Init, Linear, VarBuilder};
use det_rng::Key;
use seq_pack::{Attention, Layout};

pub(crate) const VOCABULARY: usize = 257;
pub(crate) const CONTEXT: usize = 128;
const WIDTH: usize = 64;
const HEADS: usize = 2;
const HEAD_WIDTH: usize = WIDTH / HEADS;
const LAYERS: usize = 2;
const DROPOUT: f64 = 0.05;

/// What a checkpoint has to match.
pub(crate) fn description() -> String {
    format!("{LAYERS} layers of width {WIDTH}, {HEADS} heads, context {CONTEXT}, dropout {DROPOUT}")
}

pub(crate) struct Model {
    embedding: Embedding,
    blocks: Vec<Block>,
    head: Linear,
    /// `[CONTEXT, HEADS, HEAD_WIDTH]` each, and the `[HEAD_WIDTH, HEAD_WIDTH]` quarter turn of each pair of channels.
    cosines: Tensor,
    sines: Tensor,
    quarter_turn: Tensor,
}

struct Block {
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    up: Linear,
    down: Linear,
}

fn weight(
    builder: &VarBuilder<'_>,
    name: &str,
    shape: (usize, usize),
    stdev: f64,
) -> Result<Tensor> {
    builder.get_with_hints(shape, name, Init::Randn { mean: 0.0, stdev })
}

/// Scales each row to a root mean square of 1.
fn normalise(x: &Tensor) -> Result<Tensor> {
    x.broadcast_mul(
        &(x.sqr()?.mean_keepdim(D::Minus1)? + 1e-5)?
            .sqrt()?
            .recip()?,
    )
}

impl Model {
    pub(crate) fn new(builder: &VarBuilder<'_>) -> Result<Model> {
        let linear = |builder: &VarBuilder<'_>, name, inputs: usize, outputs| {
            weight(
                builder,
                name,
                (outputs, inputs),
                0.5 / (inputs as f64).sqrt(),
            )
            .map(|weight| Linear::new(weight, None))
        };
        let block = |builder: VarBuilder<'_>| {
            let square = |name| linear(&builder, name, WIDTH, WIDTH);
            let (up, down) = (
                linear(&builder, "up", WIDTH, 3 * WIDTH)?,
                linear(&builder, "down", 3 * WIDTH, WIDTH)?,
            );
            Ok(Block {
                query: square("query")?,
                key: square("key")?,
                value: square("value")?,
                output: square("output")?,
                up,
                down,
            })
        };
        let table = |shape: &[usize], entry: &dyn Fn(usize) -> f64| {
            Tensor::from_iter((0..shape.iter().product()).map(entry), builder.device())?
                .reshape(shape)?
                .to_dtype(builder.dtype())
        };
        let angle = |i: usize| {
            (i / WIDTH) as f64 * 200f64.powf(-((i % HEAD_WIDTH / 2 * 2) as f64) / HEAD_WIDTH as f64)
        };
        let turn = |i: usize| {
            if (i / HEAD_WIDTH) ^ 1 == i % HEAD_WIDTH {
                [-1.0, 1.0][i % 2]
            } else {
                0.0
            }
        };
        Ok(Model {
            embedding: Embedding::new(
                weight(builder, "embedding", (VOCABULARY, WIDTH), 0.5)?,
                WIDTH,
            ),
            blocks: (0..LAYERS)
                .map(|layer| block(builder.pp("blocks").pp(layer)))
                .collect::<Result<_>>()?,
            head: linear(builder, "head", WIDTH, VOCABULARY)?,
            cosines: table(&[CONTEXT, HEADS, HEAD_WIDTH], &|i| angle(i).cos())?,
            sines: table(&[CONTEXT, HEADS, HEAD_WIDTH], &|i| angle(i).sin())?,
            quarter_turn: table(&[HEAD_WIDTH, HEAD_WIDTH], &turn)?,
        })
    }

    /// `[T, VOCABULARY]` logits of each next token, for `[T]` tokens. With a key, dropout is drawn from it.
    pub(crate) fn forward(
        &self,
        tokens: &Tensor,
        layout: &Layout,
        dropout: Option<Key>,
    ) -> Result<Tensor> {
        let positions = Tensor::new(layout.positions()?, tokens.device())?;
        let (cosines, sines) = (
            self.cosines.index_select(&positions, 0)?,
            self.sines.index_select(&positions, 0)?,
        );
        let heads = |x: Tensor| x.reshape(cosines.shape());
        let rotate = |x: Tensor| {
            heads(x.reshape(((), HEAD_WIDTH))?.matmul(&self.quarter_turn)?)? * &sines
                + (heads(x)? * &cosines)?
        };

        let mut x = self.embedding.forward(tokens)?;
        for (layer, block) in self.blocks.iter().enumerate() {
            let drop = |branch: &str, y: Tensor| match dropout {
                Some(key) => {
                    &y * key.child(layer).child(branch).dropout(DROPOUT).tensor(
                        y.shape(),
                        y.dtype(),
                        y.device(),
                    )?
                }
                None => Ok(y),
            };
            let y = normalise(&x)?;
            let (queries, keys) = (
                rotate(block.query.forward(&y)?)?,
                rotate(block.key.forward(&y)?)?,
            );
            let attended = Attention::causal().apply(
                &queries,
                &keys,
                &heads(block.value.forward(&y)?)?,
                layout,
            )?;
            x = (&x
                + drop(
                    "attention",
                    block.output.forward(&attended.reshape(x.shape())?)?,
                )?)?;
            x = (&x
                + drop(
                    "feed-forward",
                    block
                        .down
                        .forward(&block.up.forward(&normalise(&x)?)?.relu()?)?,
                )?)?;
        }
        self.head.forward(&normalise(&x)?)
    }
}

#[cfg(test)]
mod tests {
    use candle_core::{DType, Device};
    use det_rng::Variables;
    use seq_pack::{Loss, Rows};

    use super::*;

    /// The weighted loss of these sequences, packed together with alignment.
    fn loss_of(model: &Model, sequences: &[Vec<u32>], dropout: Option<Key>) -> Result<Tensor> {
        let rows = Rows::from_lists("tokens", sequences, 0, &Device::Cpu)?;
        let micro = rows.pack_as(Layout::new(rows.lens())?.align(4)?)?;
        let logits = model.forward(micro.field("tokens")?, micro.layout(), dropout)?;
        Ok(Loss::by_token().cross_entropy(&logits, &micro, "tokens", 32)?)
    }

    fn fixture() -> Result<(Variables, Model, Vec<Vec<u32>>)> {
        let variables = Variables::new(Key::new(0));
        let model = Model::new(&variables.builder(DType::F64, &Device::Cpu))?;
        Ok((
            variables,
            model,
            ["to be", "or not", "that is the"]
                .map(|text| text.bytes().map(u32::from).collect())
                .into(),
        ))
    }

    #[test]
    fn gradients_match_finite_differences() -> Result<()> {
        let (variables, model, sequences) = fixture()?;
        let loss = || loss_of(&model, &sequences, Some(Key::new(1)));
        let gradients = loss()?.backward()?;
        for (name, variable) in variables.by_name() {
            let (start, direction) = (
                variable.copy()?,
                Key::new(2)
                    .normal(0.0, 1.0)
                    .tensor(variable.shape(), DType::F64, &Device::Cpu)?,
            );
            let at = |distance: f64| {
                variable
                    .set(&(&start + (&direction * distance)?)?)
                    .and_then(|()| loss()?.to_scalar::<f64>())
            };
            let expected = (at(1e-7)? - at(-1e-7)?) / 2e-7;
            at(0.0)?;
            let found = (gradients.get(&variable).expect("no gradient") * &direction)?
                .sum_all()?
                .to_scalar::<f64>()?;
            assert!(
                expected.abs() > 1e-4 && (found - expected).abs() < 1e-6,
                "{name}: {found}, not {expected}"
            );
        }
        Ok(())
    }

    #[test]
    fn packed_sequences_give_the_loss_and_gradients_of_each_alone() -> Result<()> {
        let (variables, model, sequences) = fixture()?;
        let alone: Vec<Tensor> = sequences
            .chunks(1)
            .map(|sequence| loss_of(&model, sequence, None))
            .collect::<Result<_>>()?;
        let difference =
            (loss_of(&model, &sequences, None)? - Tensor::stack(&alone, 0)?.sum_all()?)?;
        let gradients = difference.backward()?;
        for tensor in variables
            .by_name()
            .values()
            .map(|variable| gradients.get(variable).unwrap())
            .chain([&difference])
        {
            assert!(tensor.abs()?.sum_all()?.to_scalar::<f64>()? < 1e-10);
        }
        Ok(())
    }
}
