//! What the command prints.

use crate::Summary;

use super::input::Lengths;

const BINS: usize = 8;

/// The sequences in equal ranges of length up to the capacity, and then those over it.
pub(crate) struct Histogram {
    capacity: usize,
    width: usize,
    counts: [u64; BINS + 1],
}

impl Histogram {
    pub(crate) fn of(lengths: &Lengths, capacity: usize) -> Histogram {
        let (width, mut counts) = (capacity.div_ceil(BINS), [0u64; BINS + 1]);
        let mut add = |len: u32, count| {
            let bin = if len as usize > capacity {
                BINS
            } else {
                (len.saturating_sub(1) / width as u32) as usize
            };
            counts[bin] = counts[bin].saturating_add(count);
        };
        match lengths {
            Lengths::Listed(lens) => lens.iter().for_each(|&len| add(len, 1)),
            Lengths::Counted(counts) => counts.iter().for_each(|&(len, count)| add(len, count)),
        }
        Histogram {
            capacity,
            width,
            counts,
        }
    }

    fn lines(&self) -> impl Iterator<Item = String> {
        let most = self.counts.into_iter().max().unwrap_or(0).max(1);
        (0..self.capacity.div_ceil(self.width))
            .chain((self.counts[BINS] > 0).then_some(BINS))
            .map(move |bin| {
                let range = match bin {
                    BINS => format!("over {}", self.capacity),
                    _ => format!(
                        "{}-{}",
                        bin * self.width + bin.min(1),
                        self.capacity.min((bin + 1) * self.width)
                    ),
                };
                let bar =
                    "#".repeat((30.0 * self.counts[bin] as f64 / most as f64).ceil() as usize);
                format!("{range:>14}  {bar:<30}  {}", grouped(self.counts[bin]))
            })
    }
}

fn grouped(number: u64) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped(number / 1000), number % 1000)
    }
}

/// The share of rows saved against padding each sequence to the capacity.
fn saving(summary: &Summary) -> f64 {
    (summary.pieces - summary.packs) as f64 / summary.pieces.max(1) as f64
}

pub(crate) fn text(summary: &Summary, histogram: &Histogram) -> String {
    let gap = match summary.packs - summary.lower_bound {
        0 => "this is optimal".into(),
        gap => format!("at most {} could still be saved", grouped(gap)),
    };
    let mut figures = vec![
        ("sequences", grouped(summary.sequences)),
        ("tokens", grouped(summary.tokens)),
        (
            "packs",
            format!(
                "{} of {} tokens",
                grouped(summary.packs),
                grouped(summary.capacity)
            ),
        ),
        (
            "efficiency",
            format!("{:.3}%", 100.0 * summary.efficiency()),
        ),
        (
            "lower bound",
            format!("{} packs: {gap}", grouped(summary.lower_bound)),
        ),
        (
            "saving",
            format!(
                "{:.1}% fewer rows than padding each sequence to the capacity",
                100.0 * saving(summary)
            ),
        ),
    ];
    let losses = [
        ("cut", summary.cut),
        ("truncated", summary.truncated),
        ("dropped", summary.dropped),
        ("tokens lost", summary.lost_tokens),
    ];
    figures.extend(
        losses
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .map(|(name, count)| (name, grouped(count))),
    );
    let figures = figures
        .into_iter()
        .map(|(name, value)| format!("{name:<13}{value}"));
    figures
        .chain(["lengths".into()])
        .chain(histogram.lines())
        .collect::<Vec<_>>()
        .join("\n")
}

pub(crate) fn json(summary: &Summary) -> String {
    let Summary {
        capacity,
        sequences,
        tokens,
        packs,
        lower_bound,
        cut,
        truncated,
        dropped,
        lost_tokens,
        pieces,
        ..
    } = *summary;
    let object = serde_json::json!({
        "sequences": sequences, "tokens": tokens, "packs": packs, "lower_bound": lower_bound, "capacity": capacity,
        "efficiency": summary.efficiency(), "saving": saving(summary), "pieces": pieces,
        "cut": cut, "truncated": truncated, "dropped": dropped, "lost_tokens": lost_tokens,
    });
    object.to_string()
}
