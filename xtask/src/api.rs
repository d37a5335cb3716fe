//! A listing of each crate's public API, read from rustdoc's pages, so that no change to it goes unnoticed.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::shell::{CRATES, Run, cargo, root, target};
use crate::{Result, ci};

/// What follows these is the same for every type, or comes from another crate.
const BLANKET_SECTIONS: [&str; 2] = [
    "<h2 id=\"blanket-implementations\"",
    "<h2 id=\"deref-methods",
];
const AUTO_TRAITS_SHOWN: [&str; 2] = ["Send for", "Sync for"];

pub(crate) fn run(write: bool) -> Result {
    // Pages of items that are gone would linger.
    CRATES.iter().for_each(|(name, _)| {
        _ = fs::remove_dir_all(target().join("doc").join(name.replace('-', "_")))
    });
    cargo(&format!(
        "doc --locked --workspace --no-deps --lib {}",
        ci::features(true)
    ))
    .env("RUSTDOCFLAGS", "--deny warnings")
    .run()?;
    let mut changes = Vec::new();
    for (name, features) in CRATES {
        let mut lines = BTreeSet::from_iter(
            features
                .iter()
                .chain(&["cuda"])
                .map(|feature| format!("feature {feature}")),
        );
        let module = name.replace('-', "_");
        list(&target().join("doc").join(&module), &module, &mut lines)?;
        let path = root().join("docs/api").join(format!("{name}.txt"));
        if write {
            fs::write(
                &path,
                lines
                    .iter()
                    .map(|line| format!("{line}\n"))
                    .collect::<String>(),
            )?;
        }
        let listed: BTreeSet<String> = fs::read_to_string(&path)?
            .lines()
            .map(String::from)
            .collect();
        changes.extend(
            listed
                .difference(&lines)
                .map(|line| format!("- {line}"))
                .chain(lines.difference(&listed).map(|line| format!("+ {line}"))),
        );
    }
    let advice = "a `-` line breaks users; for `+` lines alone, run `cargo xtask api --write`";
    if changes.is_empty() {
        Ok(())
    } else {
        Err(format!(
            "the public API has changed:\n{}\n{advice}",
            changes.join("\n")
        )
        .into())
    }
}

fn list(folder: &Path, module: &str, lines: &mut BTreeSet<String>) -> Result {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if path.is_dir() {
            list(&path, &format!("{module}::{name}"), lines)?;
        } else if let [_, item, "html"] = name.split('.').collect::<Vec<_>>()[..] {
            lines.extend(
                declarations(&fs::read_to_string(&path)?)
                    .into_iter()
                    .map(|text| format!("{module}::{item}: {text}")),
            );
        } else if name == "index.html" {
            let page = fs::read_to_string(&path)?;
            lines.extend(
                between(&page, "<code>pub use ", "</code>")
                    .map(|text| format!("{module}: pub use {}", plain(text))),
            );
        }
    }
    Ok(())
}

/// The item itself, its own methods, and the traits that it implements.
fn declarations(page: &str) -> Vec<String> {
    let page = BLANKET_SECTIONS.iter().fold(page, |page, section| {
        page.split(section).next().unwrap_or(page)
    });
    let (page, auto_traits) = page
        .split_once("<h2 id=\"synthetic-implementations\"")
        .unwrap_or((page, ""));
    let headers = |page, level| between(page, level, "</h").map(plain).collect::<Vec<_>>();
    let mut found: Vec<String> = between(page, "<pre class=\"rust item-decl\">", "</pre>")
        .map(plain)
        .collect();
    found.extend(
        headers(page, "<h3 class=\"code-header\">")
            .into_iter()
            .filter(|text| text.contains(" for ")),
    );
    found.extend(
        headers(page, "<h4 class=\"code-header\">")
            .into_iter()
            .filter(|text| text.starts_with("pub ") || text.starts_with("type ")),
    );
    found.extend(
        headers(auto_traits, "<h3 class=\"code-header\">")
            .into_iter()
            .filter(|text| AUTO_TRAITS_SHOWN.iter().any(|name| text.contains(name))),
    );
    found
}

fn between<'a>(text: &'a str, start: &'a str, end: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(start)
        .skip(1)
        .filter_map(move |rest| rest.split(end).next())
}

/// Without tags, on one line.
fn plain(html: &str) -> String {
    let spaced = html.replace("<div", " <div");
    let text: String = spaced
        .split('<')
        .enumerate()
        .map(|(i, part)| {
            if i == 0 {
                part
            } else {
                part.split_once('>').map_or("", |(_, text)| text)
            }
        })
        .collect();
    let text = [
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&#39;", "'"),
        ("&quot;", "\""),
        ("&amp;", "&"),
        ("ⓘ", ""),
    ]
    .iter()
    .fold(text, |text, (from, to)| text.replace(from, to));
    text.split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .replace("( ", "(")
        .replace(", )", ")")
}
