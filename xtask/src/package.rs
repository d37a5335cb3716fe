//! Builds the five `.crate` files, and uses them, and a git URL, as somebody outside the checkout would.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::shell::{CRATES, Run, cargo, root, target};
use crate::{Result, mpirun};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(crate) fn run() -> Result {
    // A fresh folder each time: cargo would reuse an earlier run's siblings, which have the same version.
    let outside = std::env::temp_dir().join(format!("samestep-package-{}", std::process::id()));
    fs::create_dir(&outside)?;
    let result = check(&outside);
    fs::remove_dir_all(&outside)?;
    result
}

fn check(outside: &Path) -> Result {
    let (packaged, kept) = (outside.join("target"), target().join("package"));
    let packages = CRATES
        .map(|(name, _)| format!("--package {name}"))
        .join(" ");
    cargo(&format!("package --locked --allow-dirty {packages}"))
        .env("CARGO_TARGET_DIR", &packaged)
        .run()?;
    fs::create_dir_all(&kept)?;
    for (name, _) in CRATES {
        let file = format!("{name}-{VERSION}.crate");
        fs::copy(packaged.join("package").join(&file), kept.join(&file))?;
        Command::new("tar")
            .arg("xzf")
            .arg(kept.join(&file))
            .current_dir(outside)
            .run()?;
    }
    let unpacked = |name: &str| outside.join(format!("{name}-{VERSION}"));
    let patch = format!("patch.crates-io.det-rng.path = {:?}", unpacked("det-rng"));
    let in_outside = |arguments: &str| {
        let mut command = cargo(arguments);
        command
            .current_dir(outside)
            .env("CARGO_TARGET_DIR", &packaged);
        command
    };

    // From its own file, each crate alone: with no features, and with each that this machine can build.
    let has_mpi = mpirun::words(1)
        .inspect_err(|cause| eprintln!("Leaving out the mpi feature: {cause}"))
        .is_ok();
    for (name, features) in CRATES {
        for part in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            unpacked(name)
                .join(part)
                .is_file()
                .then_some(())
                .ok_or(format!("{name} is packaged without {part}"))?;
        }
        for feature in [""]
            .iter()
            .chain(features)
            .filter(|&&feature| has_mpi || feature != "mpi")
        {
            in_outside("clippy --quiet")
                .args([
                    "--config",
                    &patch,
                    "--features",
                    feature,
                    "--",
                    "--deny",
                    "warnings",
                ])
                .current_dir(unpacked(name))
                .run()?;
        }
    }

    // A repository of the working tree as it stands, so that a checkout with no history will do.
    let repository = outside.join("repository");
    let git = |arguments: &str| {
        let mut command = Command::new("git");
        command
            .arg("--git-dir")
            .arg(repository.join(".git"))
            .arg("--work-tree")
            .arg(root())
            .current_dir(root())
            .args(arguments.split(' '))
            .run()
    };
    Command::new("git")
        .args(["init", "--quiet"])
        .arg(&repository)
        .run()?;
    git("add --all")?;
    git(
        "-c user.name=package -c user.email=package@localhost -c commit.gpgsign=false commit --quiet --message package",
    )?;
    let url = format!("file://{}", repository.display());

    for from_git in [false, true] {
        let source = |name| {
            if from_git {
                format!("git = {url:?}")
            } else {
                format!("path = {:?}", unpacked(name))
            }
        };
        let (project, patches) = (
            outside.join(format!("user-{from_git}")),
            if from_git {
                vec![]
            } else {
                vec!["--config", &patch]
            },
        );
        let dependencies = CRATES
            .map(|(name, _)| format!("{name} = {{ {} }}\n", source(name)))
            .concat();
        fs::create_dir_all(project.join("src"))?;
        fs::write(
            project.join("Cargo.toml"),
            format!(
                "[package]\nname = \"user\"\nedition = \"2024\"\n\n[dependencies]\n{dependencies}"
            ),
        )?;
        fs::copy(
            root().join("examples/recipes/sample_pack_resume.rs"),
            project.join("src/main.rs"),
        )?;
        in_outside("run --quiet")
            .args(&patches)
            .current_dir(&project)
            .run()?;

        let origin = if from_git {
            ["--git".into(), url.clone(), "seq-pack".into()].to_vec()
        } else {
            vec!["--path".into(), unpacked("seq-pack").display().to_string()]
        };
        in_outside("install --quiet --debug --features cli")
            .args(origin)
            .args(&patches)
            .arg("--root")
            .arg(&project)
            .run()?;
        fs::write(project.join("lengths.txt"), "7\n2\n5\n3\n3\n")?;
        let report = Command::new(project.join("bin/seq-pack"))
            .args(["lengths.txt", "--capacity", "10", "--json"])
            .current_dir(&project)
            .read()?;
        report
            .contains("\"packs\":2,")
            .then_some(())
            .ok_or(format!("the installed command printed {report}"))?;
    }
    eprintln!("The five packages are in {}.", kept.display());
    Ok(())
}
