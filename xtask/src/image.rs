//! Builds container images as archives, with no registry.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::{self, Run};
use crate::{cargo, setup, vm};

const SIZE_LIMIT: u64 = 25_000_000;

/// `cargo xtask image`
pub fn release() -> Result<()> {
    setup::install(&[setup::BUILD, setup::IMAGE])?;
    let built = cargo::build(&["build", "--workspace", "--release"])?;
    let archive = cargo::target()?.join("podsonde-image.tar");
    podsonde(built.executable("podsonde")?, &archive)?;
    let size = fs::metadata(&archive)?.len();
    println!("{} holds localhost/podsonde:latest ({:.1} MB)", archive.display(), size as f64 / 1e6);
    ensure!(size < SIZE_LIMIT, "the image must stay under {SIZE_LIMIT} bytes");
    Ok(())
}

/// The shipped image, around `binary`.
pub fn podsonde(binary: &Path, archive: &Path) -> Result<()> {
    let headers =
        Command::new("readelf").args(["--program-headers", "--wide"]).arg(binary).read()?;
    ensure!(
        !headers.contains("INTERP"),
        "{} is not static, and the image has no libraries; unset RUSTFLAGS, which overrides .cargo/config.toml",
        binary.display()
    );
    build("deploy/Containerfile", "podsonde", archive, |context| {
        for licence in ["LICENSE-APACHE", "LICENSE-MIT"] {
            fs::copy(cargo::root().join(licence), context.join(licence))?;
        }
        Command::new("strip").arg(binary).arg("-o").arg(context.join("podsonde")).run()?;
        // The collector runs as another user, whatever the builder's umask was.
        Command::new("chmod").args(["-R", "a+rX"]).arg(context).run()
    })
}

/// The image that the cluster tier's own pods run.
pub fn idle(archive: &Path) -> Result<()> {
    build("tests/cluster/idle.Containerfile", "idle", archive, |context| {
        fs::copy(vm::busybox()?, context.join("busybox"))?;
        Ok(())
    })
}

fn build(
    containerfile: &str,
    name: &str,
    archive: &Path,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let scratch = std::env::temp_dir().join(format!("podsonde-image-{}", std::process::id()));
    fs::create_dir(&scratch).with_context(|| format!("cannot create {}", scratch.display()))?;
    let outcome = fill_and_build(&scratch, containerfile, name, fill)
        .and_then(|built| Ok(fs::copy(built, archive).map(drop)?));
    process::as_root(Command::new("rm").arg("-rf").arg(&scratch))?.run()?;
    outcome
}

/// All of buildah's state stays in `scratch`, apart from the machine's own images.
fn fill_and_build(
    scratch: &Path,
    containerfile: &str,
    name: &str,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let [context, archive] = ["context", "image.tar"].map(|name| scratch.join(name));
    fs::create_dir(&context)?;
    fill(&context)?;
    let mut buildah = Command::new("buildah");
    buildah.arg("--root").arg(scratch.join("storage")).arg("--runroot").arg(scratch.join("run"));
    buildah.args([
        "--storage-driver=vfs",
        "build",
        "--quiet",
        "--isolation=chroot",
        "--pull-never",
        "--timestamp=0",
    ]);
    buildah
        .arg("--cni-config-dir")
        .arg(scratch)
        .arg("--file")
        .arg(cargo::root().join(containerfile));
    buildah
        .arg(format!("--tag=docker-archive:{}:localhost/{name}:latest", archive.display()))
        .arg(context);
    process::as_root(&buildah)?.read()?;
    Ok(archive)
}
