//! Compiles the CUDA kernels when nvcc is at hand, and translates their argument structs to Rust.

use std::collections::BTreeMap;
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
    let sources = sources();
    let arguments: String = sources
        .iter()
        .map(|source| translate_arguments(&source.text))
        .collect();
    fs::write(out.join("args.rs"), arguments).expect("OUT_DIR is writable");
    let image = out.join("kernels.fatbin");
    let nvcc = find_nvcc();
    match &nvcc {
        Some(nvcc) => compile(nvcc, &sources, &out, &image),
        None => fs::write(image, []).expect("OUT_DIR is writable"),
    }
    let toolkit = nvcc.as_deref().map_or(0, toolkit_version);
    fs::write(out.join("toolkit.rs"), toolkit.to_string()).expect("OUT_DIR is writable");
    fs::write(out.join("kernels.rs"), list_kernels(&sources)).expect("OUT_DIR is writable");
}

/// A file in `kernels`.
struct Source {
    name: String,
    text: String,
}

fn sources() -> Vec<Source> {
    let files = fs::read_dir("kernels")
        .expect("kernels/ is part of the source")
        .flatten();
    let read = |file: fs::DirEntry| Source {
        name: file.file_name().to_string_lossy().into_owned(),
        text: fs::read_to_string(file.path()).expect("the kernels are text"),
    };
    let mut sources: Vec<Source> = files.map(read).collect();
    sources.sort_by(|one, other| one.name.cmp(&other.name));
    sources
}

/// A constant for each kernel, whose type names its arguments. A kernel is declared by a line that
/// starts with `KERNEL(name, threads, Args)` or `KERNEL_FOR(blocks, name, threads, Args)`.
fn list_kernels(sources: &[Source]) -> String {
    let mut by_arguments: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for line in sources.iter().flat_map(|source| source.text.lines()) {
        let Some(declaration) = line
            .strip_prefix("KERNEL(")
            .or(line.strip_prefix("KERNEL_FOR("))
        else {
            continue;
        };
        let fields: Vec<&str> = declaration
            .split(')')
            .next()
            .unwrap_or_default()
            .split(", ")
            .collect();
        let [.., name, _threads, arguments] = fields[..] else {
            panic!("cannot read the kernel {line}")
        };
        by_arguments.entry(arguments).or_default().push(name);
    }
    let all: Vec<_> = by_arguments.values().flatten().collect();
    let mut rust = format!("pub(super) const NAMES: &[&str] = &{all:?};\n");
    for (arguments, names) in &by_arguments {
        rust += &format!(
            "impl Arguments for args::{arguments} {{ const KERNELS: &[&str] = &{names:?}; }}\n"
        );
        for name in names {
            rust += &format!(
                "pub const {}: Kernel<args::{arguments}> = Kernel::new({name:?});\n",
                name.to_uppercase()
            );
        }
    }
    rust
}

/// As the driver counts versions: 12090 for 12.9.
fn toolkit_version(nvcc: &Path) -> i32 {
    let output = Command::new(nvcc)
        .arg("--version")
        .output()
        .expect("nvcc has run before")
        .stdout;
    let output = String::from_utf8_lossy(&output);
    let release = output
        .split_once("release ")
        .expect("nvcc names its release")
        .1;
    let mut numbers = release
        .split(['.', ','])
        .map(|number| number.parse::<i32>().expect("a release is two numbers"));
    [1000, 10]
        .into_iter()
        .zip(&mut numbers)
        .map(|(worth, number)| worth * number)
        .sum()
}

fn variable(name: &str) -> Option<String> {
    println!("cargo:rerun-if-env-changed={name}");
    env::var(name).ok()
}

fn find_nvcc() -> Option<PathBuf> {
    if let Some(chosen) = variable("NVCC") {
        return (chosen != "none").then(|| chosen.into());
    }
    let homes = [variable("CUDA_HOME"), variable("CUDA_PATH")]
        .into_iter()
        .flatten();
    let candidates = homes.map(|home| Path::new(&home).join("bin/nvcc"));
    let mut candidates = candidates.chain(["nvcc".into(), "/usr/local/cuda/bin/nvcc".into()]);
    candidates.find(|nvcc| Command::new(nvcc).arg("--version").output().is_ok())
}

fn compile(nvcc: &Path, sources: &[Source], out: &Path, image: &Path) {
    let listing = Command::new(nvcc).arg("--list-gpu-code").output();
    let listing = listing
        .unwrap_or_else(|error| panic!("cannot run {}: {error}", nvcc.display()))
        .stdout;
    let known = String::from_utf8_lossy(&listing);
    let chosen = variable("NISHAN_CUDA_ARCHS");
    let wanted = chosen.as_deref().unwrap_or(GENERATIONS);
    let is_known = |generation: &&str| {
        known
            .split_whitespace()
            .any(|code| code == format!("sm_{generation}"))
    };
    let generations: Vec<&str> = wanted.split(',').filter(is_known).collect();
    assert!(
        !generations.is_empty(),
        "{} builds none of the generations {wanted}",
        nvcc.display()
    );

    let unit = out.join("kernels.cu");
    let units = sources.iter().filter(|source| source.name.ends_with(".cu"));
    let includes: String = units
        .map(|source| format!("#include \"{}\"\n", source.name))
        .collect();
    fs::write(&unit, includes).expect("OUT_DIR is writable");

    let mut command = Command::new(nvcc);
    command.args(["-fatbin", "-O3", "-std=c++17", "-Ikernels", "--threads=0"]);
    // Line numbers help checkers, but nearly triple the size of an image for every generation.
    command.args(chosen.is_some().then_some("-lineinfo"));
    command
        .args(["-Xfatbin=-compress-all", "-Wno-deprecated-gpu-targets"])
        .arg(unit)
        .arg("-o")
        .arg(image);
    for &generation in &generations {
        command.arg(format!(
            "-gencode=arch=compute_{generation},code=sm_{generation}"
        ));
        if generation == generations[0] || generation == NEWEST_PTX {
            command.arg(format!(
                "-gencode=arch=compute_{generation},code=compute_{generation}"
            ));
        }
    }
    let compiled = command.status().is_ok_and(|status| status.success());
    assert!(
        compiled,
        "nvcc failed; set NVCC=none to build for the CPU alone"
    );
}

/// The driver does not check kernel arguments, so both languages take them from one declaration.
fn translate_arguments(source: &str) -> String {
    let lines = source
        .lines()
        .skip_while(|&line| line != "inline namespace arguments {");
    let lines = lines.take_while(|&line| line != "}  // namespace arguments");
    let mut rust = String::new();
    for line in lines.map(|line| line.split("//").next().unwrap_or_default().trim()) {
        if let Some(name) = line.strip_prefix("struct ") {
            writeln!(
                rust,
                "#[repr(C)]\n#[derive(Clone, Copy, bytemuck::Zeroable)]\npub struct {name}"
            )
        } else if let Some(constant) = line.strip_prefix("constexpr int ") {
            writeln!(rust, "pub const {}", constant.replace(" =", ": usize ="))
        } else if line == "};" {
            writeln!(rust, "}}")
        } else if let Some((kind, name)) = line
            .strip_suffix(';')
            .and_then(|field| field.rsplit_once(' '))
        {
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
