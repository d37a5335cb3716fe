//! What the command prints about a packing: a report for people, or one JSON object.

use super::input::Lengths;
use crate::Summary;

/// Free: the most ranges of length in the chart, not counting the one over the capacity.
const RANGES: usize = 8;
/// Free: the characters in the chart's longest bar.
const BAR_WIDTH: usize = 30;

/// The report for people, without a line end after its last line. `reading` says what was read.
pub(super) fn text(reading: &str, summary: &Summary, chart: &Chart) -> String {
    let packs = format!(
        "{} of {} tokens",
        grouped(summary.packs),
        grouped(summary.capacity)
    );
    let efficiency = format!("{:.3}%", 100.0 * summary.efficiency());
    let saving = format!(
        "{:.1}% fewer rows than padding each sequence to the capacity",
        100.0 * saving(summary)
    );
    let mut lines = vec![
        figure("read", reading),
        figure("sequences", &grouped(summary.sequences)),
        figure("tokens", &grouped(summary.tokens)),
        figure("packs", &packs),
        figure("efficiency", &efficiency),
        figure("lower bound", &lower_bound(summary)),
        figure("saving", &saving),
    ];

    let oversize_counts = [
        ("cut", summary.cut),
        ("truncated", summary.truncated),
        ("dropped", summary.dropped),
        ("tokens lost", summary.lost_tokens),
    ];
    for (name, count) in oversize_counts {
        if count > 0 {
            lines.push(figure(name, &grouped(count)));
        }
    }

    lines.push("lengths".into());
    lines.extend(chart.lines());
    lines.join("\n")
}

/// The report for programs.
pub(super) fn json(summary: &Summary) -> String {
    let object = serde_json::json!({
        "sequences": summary.sequences,
        "tokens": summary.tokens,
        "packs": summary.packs,
        "lower_bound": summary.lower_bound,
        "capacity": summary.capacity,
        "efficiency": summary.efficiency(),
        "saving": saving(summary),
        "pieces": summary.pieces,
        "cut": summary.cut,
        "truncated": summary.truncated,
        "dropped": summary.dropped,
        "lost_tokens": summary.lost_tokens,
    });
    object.to_string()
}

fn figure(name: &str, value: &str) -> String {
    format!("{name:<13}{value}")
}

fn lower_bound(summary: &Summary) -> String {
    let bound = grouped(summary.lower_bound);
    match summary.packs - summary.lower_bound {
        0 => format!("{bound} packs: this is optimal"),
        gap => format!(
            "{bound} packs: at most {} could still be saved",
            grouped(gap)
        ),
    }
}

/// The share of packs saved against giving each piece a pack of its own, as padding does.
fn saving(summary: &Summary) -> f64 {
    (summary.pieces - summary.packs) as f64 / summary.pieces.max(1) as f64
}

/// The number with commas between its thousands.
pub(super) fn grouped(number: u64) -> String {
    if number < 1000 {
        return number.to_string();
    }
    format!("{},{:03}", grouped(number / 1000), number % 1000)
}

/// A bar chart of the sequences, in equal ranges of length up to the capacity.
///
/// With a capacity of 512 the ranges are 0-64, 65-128 and so on: each ends at a multiple of the
/// width, and the first takes the empty sequences too.
pub(super) struct Chart {
    capacity: usize,
    range_width: usize,
    /// The sequences in each range. A small capacity does not use them all.
    counts: [u64; RANGES],
    over_capacity: u64,
}

impl Chart {
    pub(super) fn new(lengths: &Lengths, capacity: usize) -> Chart {
        let mut chart = Chart {
            capacity,
            range_width: capacity.div_ceil(RANGES),
            counts: [0; RANGES],
            over_capacity: 0,
        };
        match lengths {
            Lengths::Listed(lens) => {
                for &len in lens {
                    chart.add(len, 1);
                }
            }
            Lengths::Counted(histogram) => {
                for &(len, count) in histogram {
                    chart.add(len, count);
                }
            }
        }
        chart
    }

    #[inline]
    fn add(&mut self, len: u32, count: u64) {
        let total = if len as usize > self.capacity {
            &mut self.over_capacity
        } else {
            let range = len.saturating_sub(1) / self.range_width as u32;
            &mut self.counts[range as usize]
        };
        // A histogram's counts can be anything, and the packer has not checked them yet.
        *total = total.saturating_add(count);
    }

    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for range in 0..self.capacity.div_ceil(self.range_width) {
            let shortest = match range {
                0 => 0,
                _ => range * self.range_width + 1,
            };
            let longest = self.capacity.min((range + 1) * self.range_width);
            lines.push(self.line(&format!("{shortest}-{longest}"), self.counts[range]));
        }
        if self.over_capacity > 0 {
            lines.push(self.line(&format!("over {}", self.capacity), self.over_capacity));
        }
        lines
    }

    fn line(&self, label: &str, count: u64) -> String {
        let largest_in_range = self.counts.into_iter().max().unwrap_or(0);
        let largest = largest_in_range.max(self.over_capacity).max(1);

        // Rounded up, so that only an empty range has no bar.
        let bar_len = (BAR_WIDTH as f64 * count as f64 / largest as f64).ceil();
        let bar = "#".repeat(bar_len as usize);
        format!("{label:>14}  {bar:<BAR_WIDTH$}  {}", grouped(count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_are_grouped() {
        assert_eq!(grouped(999), "999");
        assert_eq!(grouped(1000), "1,000");
        assert_eq!(grouped(16_079_052), "16,079,052");
    }

    #[test]
    fn a_range_ends_at_a_multiple_of_the_width() {
        let chart = Chart::new(&Lengths::Listed(vec![0, 64, 65, 512, 513]), 512);
        assert_eq!(chart.counts, [2, 1, 0, 0, 0, 0, 0, 1]);
        assert_eq!(chart.over_capacity, 1);
    }

    #[test]
    fn only_an_empty_range_has_no_bar() {
        let histogram = Lengths::Counted(vec![(1, 3000), (3, 1), (4, 1500)]);
        let expected = [
            "           0-1  ##############################  3,000",
            "           2-2                                  0",
            "           3-3  #                               1",
            "        over 3  ###############                 1,500",
        ];
        assert_eq!(Chart::new(&histogram, 3).lines(), expected);
    }
}
