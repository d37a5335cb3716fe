//! Judging one variable's gradient against finite differences.
//!
//! Some elements are *probed*: nudged up and down, with the code run again each time, to measure
//! the slope that the gradient should match. [`differences`](super::differences) says how near is
//! near enough. In a small variable that is every element. In a larger one they are drawn, since
//! any fixed pattern can keep to one column, and [`directions`] covers the rest.
//!
//! # Example
//!
//! The operation is x² on the one `F64` element 3, whose weight is w. The nudge is 3e-6.
//!
//! | | Value |
//! |---|---|
//! | slope above | (6 + 3e-6) w |
//! | slope below | (6 − 3e-6) w |
//! | their middle | 6 w |
//! | error allowed | under 1e-4 w |
//!
//! So a backward pass that gives 6 w agrees, and one that gives 6.03 w does not.

use std::collections::BTreeSet;

use candle_core::DType;
use det_rng::Key;

use super::differences::{Allowance, Precision, Slope};
use super::directions;
use super::prober::Prober;
use crate::candle::compare::index_of;
use crate::{Layout, Result};

/// Free: the most elements of one variable that are drawn. Each costs two runs of the code.
const MAX_PROBES: usize = 48;

/// Free: a longer nudge shows hidden rounding if it leaves at most this share of a miss.
const MAX_MISS_LEFT: f64 = 0.5;

/// What became of one variable's gradient.
pub(super) enum Finding {
    /// It matches slopes that a gradient of 0 would not.
    Right,
    /// It matches, but the slopes are 0 as far as can be told.
    Flat,
    /// No slope could be measured.
    Unmeasured,
    Wrong(Fault),
}

pub(super) struct Fault {
    /// What is wrong, as a sentence with no full stop.
    pub(super) what: String,
    /// Empty, or a sentence on why it may be a false alarm, which starts with a line break.
    pub(super) hint: String,
}

/// An element whose slope could be measured.
struct Probe {
    place: usize,
    slope: Slope,
}

/// Judges the prober's variable. `key` decides which elements are probed, and along what.
pub(super) fn judge(prober: &mut Prober<'_>, key: Key) -> Result<Finding> {
    let layout = prober.subject.layout;
    let mut probes = Vec::new();
    for place in places_to_probe(layout, key.child("probes"))? {
        probes.extend(probe(prober, place)?);
    }
    let at_probes = judge_probes(prober, &probes, &probes)?;

    let is_covered = layout.elem_count() <= MAX_PROBES;
    match at_probes {
        Finding::Wrong(_) => return Ok(at_probes),
        Finding::Right | Finding::Unmeasured if is_covered => return Ok(at_probes),
        _ => {}
    }

    // The suspect is judged after the others. It is often near a kink, and its bend would loosen
    // their allowance.
    let drawn = probes.len();
    if !is_covered && let Some(place) = directions::suspect(prober, key.child("suspect"))? {
        probes.extend(probe(prober, place)?);
    }
    let at_suspect = judge_probes(prober, &probes[drawn..], &probes)?;
    if let Finding::Wrong(_) = at_suspect {
        return Ok(at_suspect);
    }

    let as_a_whole = directions::judge(prober, key.child("directions"))?;
    Ok(match [as_a_whole, at_probes, at_suspect] {
        [Finding::Wrong(fault), ..] => Finding::Wrong(fault),
        [Finding::Right, ..] | [_, Finding::Right, _] | [.., Finding::Right] => Finding::Right,
        _ if probes.is_empty() => Finding::Unmeasured,
        _ => Finding::Flat,
    })
}

/// The places of up to [`MAX_PROBES`] elements. A place that several of them share is listed once.
fn places_to_probe(layout: &Layout, key: Key) -> Result<BTreeSet<usize>> {
    let count = layout.elem_count();
    let drawn = count.min(MAX_PROBES);

    let mut places = BTreeSet::new();
    for element in key.stream().distinct(drawn as u64, count as u64)? {
        let index = index_of(element as usize, layout.shape());
        let axes = index.iter().zip(layout.strides());
        let distance: usize = axes.map(|(coordinate, stride)| coordinate * stride).sum();
        places.insert(layout.offset() + distance);
    }
    Ok(places)
}

/// `None` at a kink, and also where the nudge makes the code fail or give NaN.
fn probe(prober: &mut Prober<'_>, place: usize) -> Result<Option<Probe>> {
    let slope = prober.slope(place, prober.precision.nudge)?;
    Ok(slope.is_smooth().then_some(Probe { place, slope }))
}

/// Judges some `probes`, with an allowance that follows `all` the probes so far.
fn judge_probes(prober: &mut Prober<'_>, probes: &[Probe], all: &[Probe]) -> Result<Finding> {
    let allowance = allowance(prober, all);
    let mut finding = Finding::Unmeasured;
    for probe in probes {
        let found = prober.subject.gradient_at(probe.place);
        // However slight a slope is, it shows that there has to be a gradient.
        let is_lost = prober.subject.gradient.is_none() && probe.slope.is_one_way();

        // A gradient of NaN gives an excess of NaN, which fails both comparisons.
        let excess = allowance.excess(found, probe.slope);
        let mut is_near = excess <= 0.0;
        if !is_near && !is_lost {
            // Only here is it worth two more runs to learn the error of the nudge itself.
            let finer = prober.slope(probe.place, prober.precision.nudge / 2.0)?;
            if !finer.middle().is_finite() {
                // As at the full nudge, this says nothing about the gradient.
                continue;
            }
            is_near = excess <= probe.slope.nudge_error(finer);
        }
        if is_lost || !is_near {
            return Ok(Finding::Wrong(fault(prober, probe)?));
        }

        if allowance.excess(0.0, probe.slope) > 0.0 {
            finding = Finding::Right;
        } else if let Finding::Unmeasured = finding {
            finding = Finding::Flat;
        }
    }
    Ok(finding)
}

/// By default it follows the size of the slopes, and of the numbers behind them.
fn allowance(prober: &Prober<'_>, probes: &[Probe]) -> Allowance {
    if let Some(tolerance) = prober.tolerance {
        return Allowance::fixed(tolerance);
    }
    let result = prober.objective.unnudged.values.iter().copied();
    let stored = &prober.subject.stored;
    let values = result.chain(probes.iter().map(|probe| stored[probe.place]));
    let slopes: Vec<Slope> = probes.iter().map(|probe| probe.slope).collect();
    Allowance::scaled(prober.precision, values, &slopes)
}

fn fault(prober: &mut Prober<'_>, probe: &Probe) -> Result<Fault> {
    let subject = prober.subject;
    let mut found = String::from("missing");
    let mut hint = String::new();
    if subject.gradient.is_some() {
        found = subject.gradient_at(probe.place).to_string();
        hint = precision_hint(prober, probe)?;
    }

    let element = element_name(subject.name, subject.layout, probe.place);
    let expected = probe.slope.middle();
    let what =
        format!("the gradient of {element} is {found}, but finite differences give {expected}");
    Ok(Fault { what, hint })
}

/// Such as `x[1, 2]`, for the first element that lies at `place`.
pub(super) fn element_name(name: &str, layout: &Layout, place: usize) -> String {
    let element = layout.places().position(|other| other == place);
    let element = element.expect("only the places of elements are judged");
    format!("{name}{:?}", index_of(element, layout.shape()))
}

/// Says so if a longer nudge bears the gradient out, as it does where the code rounds to a coarser
/// type inside.
fn precision_hint(prober: &mut Prober<'_>, probe: &Probe) -> Result<String> {
    for (dtype, name) in [(DType::F32, "F32"), (DType::BF16, "F16 or BF16")] {
        let coarse = Precision::of(dtype);
        if coarse.nudge > prober.precision.nudge && is_borne_out(prober, probe, coarse)? {
            return Ok(format!(
                "\nhint: a longer step matches this gradient, so the code seems to compute in \
                 lower precision inside, such as {name}; if so, check it with `.step({:e})`",
                coarse.nudge
            ));
        }
    }
    Ok(String::new())
}

/// Whether the gradient at a probe fits the slopes of a `coarse` precision, far better than it
/// fits the probe's own.
fn is_borne_out(prober: &mut Prober<'_>, probe: &Probe, coarse: Precision) -> Result<bool> {
    let found = prober.subject.gradient_at(probe.place);
    let miss = (found - probe.slope.middle()).abs();
    let allowed = (MAX_MISS_LEFT * miss).min(coarse.tolerance * found.abs());

    // The curve across a long nudge may happen to lean towards a wrong gradient. It leans four
    // times as far across twice the nudge, so it cannot fit both.
    let long = prober.slope(probe.place, coarse.nudge)?;
    let longer = prober.slope(probe.place, 2.0 * coarse.nudge)?;
    Ok((found - long.middle()).abs() < allowed && (found - longer.middle()).abs() < allowed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Check, Description, Fuzzer, TensorSpec, Verdict};

    /// A check on the one `F64` element 3.
    fn at_three() -> Result<Check> {
        let x = TensorSpec::new("x", [1])
            .dtype(DType::F64)
            .constructor(|_| Ok(vec![3.0].into()));
        Ok(Fuzzer::new(Key::new(0), Description::new().tensor(x))?.check(1))
    }

    /// The verdict on x² at 3, with a backward pass that gives `6 + error`.
    fn verdict(error: f64) -> Result<Verdict> {
        let report = at_three()?.gradients(|inputs| {
            let x = &inputs["x"];
            let zero_with_slope_one = x.sub(&x.detach())?;
            x.sqr()? + zero_with_slope_one * error
        })?;
        Ok(report.verdict())
    }

    #[test]
    fn the_worked_example() -> Result<()> {
        assert_eq!(verdict(0.0)?, Verdict::Agreed);
        assert_eq!(verdict(1e-4)?, Verdict::Disagreed);
        assert_eq!(verdict(0.03)?, Verdict::Disagreed);
        Ok(())
    }

    #[test]
    fn a_nan_at_either_nudge_passes_the_element_over() -> Result<()> {
        for nudge in [3e-6, 1.5e-6] {
            // The gradient is 1, and the slope 2.
            let report = at_three()?.gradients(|inputs| {
                let x = &inputs["x"];
                let distance = (x.to_vec1::<f64>()?[0] - 3.0).abs();
                let is_hole = (distance - nudge).abs() < 1e-9;
                (x + x.detach())? + if is_hole { f64::NAN } else { 0.0 }
            })?;
            assert_eq!(report.verdict(), Verdict::Skipped, "{report}");
        }
        Ok(())
    }
}
