//! Measuring memory, from Linux's report on the resident size of a process.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::python::Python;

/// The most memory that a process held during some work, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Peak {
    /// With the program and its inputs.
    pub(crate) whole: f64,
    /// Beyond what it held when the work began.
    pub(crate) rise: f64,
}

/// The peak of this process during `work`. Memory that earlier work has freed would be used again
/// unseen, so call this from a [`Benchmark::Memory`](crate::benchmark::Benchmark::Memory).
pub(crate) fn peak<T>(work: impl FnOnce() -> Result<T>) -> Result<Peak> {
    const NEEDS_LINUX: &str = "memory is measured only on Linux";
    // This makes Linux forget the peak so far.
    std::fs::write("/proc/self/clear_refs", "5").context(NEEDS_LINUX)?;
    let before = status_bytes("VmRSS:").context(NEEDS_LINUX)?;
    let _result = work()?;
    let whole = status_bytes("VmHWM:").context(NEEDS_LINUX)?;
    Ok(Peak {
        whole,
        rise: whole - before,
    })
}

/// The peak of the Python job that `request` names, unless the peers are absent.
pub(crate) fn peer_peak(python: &mut Python, mut request: Value) -> Result<Option<Peak>> {
    request["memory"] = true.into();
    Ok(python.ask(&request)?.and_then(|answer| answer.peak))
}

/// A size from Linux's report on this process, whose lines are like `VmHWM:    1234 kB`.
pub(crate) fn status_bytes(field: &str) -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let (_, rest) = status.split_once(field)?;
    let kibibytes: f64 = rest.split_whitespace().next()?.parse().ok()?;
    Some(1024.0 * kibibytes)
}

/// Both sides' peaks in words.
pub(crate) fn compare(ours: Peak, peer: Option<Peak>) -> String {
    match peer {
        Some(peer) => format!("ours {}; the peer {}", describe(ours), describe(peer)),
        None => format!("ours {}", describe(ours)),
    }
}

fn describe(peak: Peak) -> String {
    let rise = peak.rise / 1e6;
    let whole = peak.whole / 1e6;
    format!("rises by {rise:.0} MB, to {whole:.0} MB")
}
