//! Compiles the CUDA kernels when nvcc is at hand, and translates their argument structs to Rust.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// A cubin for each generation. Later cards of a generation run the first one's code.
const GENERATIONS: &str = "61,70,75,80,90,100,120";
/// The driver compiles this PTX for cards that are newer than every cubin.
const NEWEST_PTX: &str = "90";

fn main() {
    println!("cargo:rerun-if-changed=kernels");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let header = fs::read_to_string("kernels/args.h").expect("kernels/args.h is part of the source");
    fs::write(out.join("args.rs"), translate_structs(&header)).expect("OUT_DIR is writable");
    let image = out.join("kernels.fatbin");
    let nvcc = find_nvcc();
    match &nvcc {
        Some(nvcc) => compile(nvcc, &out, &image),
        None => fs::write(image, []).expect("OUT_DIR is writable"),
    }
    let toolkit = nvcc.as_deref().map_or(0, toolkit_version);
    let facts = format!("const TOOLKIT: i32 = {toolkit};\nconst KERNEL_NAMES: &[&str] = &{:?};\n", kernel_names());
    fs::write(out.join("kernels.rs"), facts).expect("OUT_DIR is writable");
}

/// The `.cu` files in `kernels`.
fn sources() -> Vec<String> {
    let files = fs::read_dir("kernels").expect("kernels/ is part of the source").flatten();
    let mut names: Vec<String> = files.map(|file| file.file_name().to_string_lossy().into_owned()).collect();
    names.retain(|name| name.ends_with(".cu"));
    names.sort();
    names
}

/// Each kernel is declared by a line that starts with `KERNEL(name,` or `KERNEL_FOR(blocks, name,`.
fn kernel_names() -> Vec<String> {
    let mut names = Vec::new();
    for source in sources() {
        let text = fs::read_to_string(Path::new("kernels").join(source)).expect("kernels/ is part of the source");
        for (declaration, arguments) in text.lines().filter_map(|line| line.split_once('(')) {
            let place = ["KERNEL", "KERNEL_FOR"].iter().position(|&name| name == declaration);
            names.extend(place.and_then(|place| arguments.split(", ").nth(place)).map(String::from));
        }
    }
    names
}

/// As the driver counts versions: 12090 for 12.9.
fn toolkit_version(nvcc: &Path) -> i32 {
    let output = Command::new(nvcc).arg("--version").output().expect("nvcc has run before").stdout;
    let output = String::from_utf8_lossy(&output);
    let release = output.split_once("release ").expect("nvcc names its release").1;
    let mut numbers = release.split(['.', ',']).map(|number| number.parse::<i32>().expect("a release is two numbers"));
    [1000, 10].into_iter().zip(&mut numbers).map(|(worth, number)| worth * number).sum()
}

fn variable(name: &str) -> Option<String> {
    println!("cargo:rerun-if-env-changed={name}");
    env::var(name).ok()
}

fn find_nvcc() -> Option<PathBuf> {
    if let Some(chosen) = variable("NVCC") {
        return (chosen != "none").then(|| chosen.into());
    }
    let homes = [variable("CUDA_HOME"), variable("CUDA_PATH")].into_iter().flatten();
    let candidates = homes.map(|home| Path::new(&home).join("bin/nvcc"));
    let mut candidates = candidates.chain(["nvcc".into(), "/usr/local/cuda/bin/nvcc".into()]);
    candidates.find(|nvcc| Command::new(nvcc).arg("--version").output().is_ok())
}

fn compile(nvcc: &Path, out: &Path, image: &Path) {
    let listing = Command::new(nvcc).arg("--list-gpu-code").output();
    let listing = listing.unwrap_or_else(|error| panic!("cannot run {}: {error}", nvcc.display())).stdout;
    let known = String::from_utf8_lossy(&listing);
    let chosen = variable("NISHAN_CUDA_ARCHS");
    let wanted = chosen.as_deref().unwrap_or(GENERATIONS);
    let is_known = |generation: &&str| known.split_whitespace().any(|code| code == format!("sm_{generation}"));
    let generations: Vec<&str> = wanted.split(',').filter(is_known).collect();
    assert!(!generations.is_empty(), "{} builds none of the generations {wanted}", nvcc.display());

    let unit = out.join("kernels.cu");
    let includes: String = sources().iter().map(|name| format!("#include \"{name}\"\n")).collect();
    fs::write(&unit, includes).expect("OUT_DIR is writable");

    let mut command = Command::new(nvcc);
    command.args(["-fatbin", "-O3", "-std=c++17", "-Ikernels", "--threads=0"]);
    // Line numbers help checkers, but nearly triple the size of an image for every generation.
    command.args(chosen.is_some().then_some("-lineinfo"));
    command.args(["-Xfatbin=-compress-all", "-Wno-deprecated-gpu-targets"]).arg(unit).arg("-o").arg(image);
    for &generation in &generations {
        // Hopper's own instructions need the target that runs on Hopper alone.
        let target = if generation == "90" { "90a" } else { generation };
        command.arg(format!("-gencode=arch=compute_{target},code=sm_{target}"));
        if generation == generations[0] || generation == NEWEST_PTX {
            command.arg(format!("-gencode=arch=compute_{generation},code=compute_{generation}"));
        }
    }
    let compiled = command.status().is_ok_and(|status| status.success());
    assert!(compiled, "nvcc failed; set NVCC=none to build for the CPU alone");
}

/// The driver does not check kernel arguments, so both languages take them from one header.
fn translate_structs(header: &str) -> String {
    let mut rust = String::new();
    for line in header.lines().map(|line| line.split("//").next().unwrap_or_default().trim()) {
        if let Some(name) = line.strip_prefix("struct ") {
            writeln!(rust, "#[repr(C)]\n#[derive(Clone, Copy, bytemuck::Zeroable)]\npub struct {name}")
        } else if let Some(constant) = line.strip_prefix("constexpr int ") {
            writeln!(rust, "pub const {}", constant.replace(" =", ": usize ="))
        } else if line == "};" {
            writeln!(rust, "}}")
        } else if let Some((kind, name)) = line.strip_suffix(';').and_then(|field| field.rsplit_once(' ')) {
            let kind = match kind {
                pointer if pointer.ends_with('*') => "u64",
                "int" => "i32",
                "unsigned" => "u32",
                "float" => "f32",
                other => other,
            };
            match name.split_once('[') {
                Some((name, length)) => writeln!(rust, "pub {name}: [{kind}; {length},"),
                None => writeln!(rust, "pub {name}: {kind},"),
            }
        } else {
            Ok(())
        }
        .expect("a string takes any text");
    }
    rust
}
