//! Sequence lengths: real ones from `--data`, or else log-normal stand-ins of the same count and capacity.

use anyhow::{Context, Result};
use det_rng::Key;

use crate::harness::Bench;

pub(crate) struct DataSet {
    pub(crate) name: &'static str,
    pub(crate) capacity: usize,
    file: &'static str,
    /// The stand-in's count, median and σ.
    synthetic: (usize, f64, f64),
}

pub(crate) const WIKIPEDIA: DataSet = DataSet {
    name: "Wikipedia",
    capacity: 512,
    file: "wikipedia_bert_512.csv",
    synthetic: (16_279_552, 200.0, 0.9),
};
pub(crate) const SQUAD: DataSet = DataSet {
    name: "SQuAD",
    capacity: 384,
    file: "squad_1_1_384.csv",
    synthetic: (88_641, 160.0, 0.35),
};
pub(crate) const OPENCHAT: DataSet = DataSet {
    name: "OpenChat",
    capacity: 2048,
    file: "openchat_v1_2048.txt",
    synthetic: (6144, 2048.0, 0.9),
};

pub(crate) fn log_normal(
    count: usize,
    median: f64,
    sigma: f64,
    least: usize,
    most: usize,
) -> Result<Vec<usize>> {
    let mut logs = vec![0f64; count];
    Key::new(0)
        .child("lengths")
        .normal(median.ln(), sigma)
        .write(&mut logs)?;
    Ok(logs
        .iter()
        .map(|log| (log.exp() as usize).clamp(least, most))
        .collect())
}

impl Bench {
    /// A list of lengths in its own order, or a `length,count` histogram expanded and shuffled.
    pub(crate) fn lens(&self, set: &DataSet) -> Result<Vec<usize>> {
        let Some(path) = self.data.as_ref().map(|folder| folder.join(set.file)) else {
            let (count, median, sigma) = set.synthetic;
            return log_normal(count, median, sigma, 1, set.capacity);
        };
        let text = std::fs::read_to_string(&path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        let (mut lens, is_histogram) = (Vec::new(), text.starts_with("length,count"));
        for line in text.lines().skip(is_histogram.into()) {
            let (len, count) = line.split_once(',').unwrap_or((line, "1"));
            let number = |text: &str| {
                text.parse::<usize>()
                    .with_context(|| format!("{line:?} in {}", path.display()))
            };
            lens.extend(std::iter::repeat_n(number(len)?, number(count)?));
        }
        if is_histogram {
            Key::new(0).stream().shuffle(&mut lens);
        }
        Ok(lens)
    }

    pub(crate) fn label(&self, set: &DataSet) -> String {
        format!(
            "{}{}",
            if self.data.is_some() {
                ""
            } else {
                "synthetic "
            },
            set.name
        )
    }
}
