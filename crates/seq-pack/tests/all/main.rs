//! seq-pack through its public API. AReaL's recorded outputs are replayed by the workspace's tests.

#[cfg(feature = "candle")]
mod attention;
#[cfg(feature = "cli")]
mod command;
mod layout;
#[cfg(feature = "candle")]
mod loss;
mod packer;
mod pinned;
mod plans;
#[cfg(feature = "candle")]
mod round_trips;
#[cfg(feature = "candle")]
mod rows;
mod streaming;
#[cfg(feature = "candle")]
mod tensors;
mod tight;
#[cfg(feature = "cli")]
mod writing;

/// The fewest parts that `lens` can be dealt into, by trying every subset.
fn fewest_parts(lens: &[usize], fits: impl Fn(&[usize]) -> bool) -> usize {
    let members = |set: usize| {
        (0..lens.len())
            .filter(|i| set >> i & 1 == 1)
            .map(|i| lens[i])
            .collect::<Vec<_>>()
    };
    let fitting: Vec<usize> = (1..1 << lens.len())
        .filter(|&set| fits(&members(set)))
        .collect();
    let mut fewest = vec![0];
    for set in 1..1 << lens.len() {
        fewest.push(
            fitting
                .iter()
                .filter(|&&part| part & set == part)
                .map(|part| fewest[set ^ part] + 1)
                .min()
                .unwrap(),
        );
    }
    fewest[fewest.len() - 1]
}
