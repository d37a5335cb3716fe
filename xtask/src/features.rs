//! Checks that no two of the usual commands would build candle with different features.
//!
//! The package `feature-union` says why that matters, and is where to mend a difference.

use std::collections::BTreeSet;

use crate::Result;
use crate::shell::{Run, cargo};
use crate::workspace::{self, CRATES};

pub(crate) fn check_candle_is_built_once() -> Result {
    // The widest build has every feature that any other has.
    let widest = candle_and_below(&workspace::everything(true))?;

    for build in usual_builds() {
        let narrower = candle_and_below(&build)?;
        let Some(different) = narrower.difference(&widest).next() else {
            continue;
        };
        let (package, features) = different.split_once(" [").unwrap_or((different, ""));
        let wanted = widest.iter().filter(|line| line.starts_with(package));
        let wanted: Vec<&str> = wanted.map(String::as_str).collect();
        let message = format!(
            "`{build}` would build candle again: it has {package} [{features}, but the whole \
             workspace has {}. Ask for the missing features in xtask/feature-union/Cargo.toml",
            wanted.join(" and ")
        );
        return Err(message.into());
    }
    Ok(())
}

/// `cargo tree`'s options for each build that has candle in it.
fn usual_builds() -> Vec<String> {
    let mut builds = vec![workspace::everything(false)];
    for program in ["hunt", "recipes", "samestep-benches", "train"] {
        builds.push(format!("--edges no-dev --package {program}"));
    }
    builds.push("--edges no-dev --package fine-tune --features hub".to_string());
    // One crate's tests.
    for published in CRATES {
        builds.push(format!("--package {} --features candle", published.name));
    }
    builds
}

/// A line, with its features, for candle-core and for each package that goes into it.
fn candle_and_below(build: &str) -> Result<BTreeSet<String>> {
    let mut command = cargo(&format!("tree --locked --no-dedupe --prefix depth {build}"));
    let tree = command.args(["--format", " {p} [{f}]"]).read()?;
    let lines = subtree(&tree, "candle-core")?;
    if lines.is_empty() {
        return Err(format!("`{build}` has no candle-core in it").into());
    }
    Ok(lines)
}

/// The first entry for `package` in a tree whose lines start with their depth, and all below it.
fn subtree(tree: &str, package: &str) -> Result<BTreeSet<String>> {
    let mut lines = BTreeSet::new();
    let mut top = None;
    for line in tree.lines() {
        let Some((depth, entry)) = line.split_once(' ') else {
            continue;
        };
        let depth: usize = depth.parse()?;
        match top {
            None if entry.split(' ').next() == Some(package) => top = Some(depth),
            None => continue,
            Some(top) if depth <= top => break,
            Some(_) => {}
        }
        lines.insert(entry.to_string());
    }
    Ok(lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subtree_ends_at_its_next_sibling() {
        let tree = "0 train v1 []\n1 ab v1 []\n1 a v1 [x]\n2 b v2 []\n3 c v3 [y]\n1 d v4 []\n";
        let lines = Vec::from_iter(subtree(tree, "a").unwrap());
        assert_eq!(lines, ["a v1 [x]", "b v2 []", "c v3 [y]"]);
    }
}
