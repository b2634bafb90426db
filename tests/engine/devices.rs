//! The devices that tests run on, and how their results are compared.

use std::fs::{self, File};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use fearless_simd::Level;
use libloading::Library;
use nishan::device::{Cpu, Device, Gpu, Image, KERNELS};
use parking_lot::{Mutex, MutexGuard};

/// Whether the compiled kernels have a driver to run on. Otherwise their sources run in the host
/// harness.
pub fn has_card() -> bool {
    let has_driver = ["/dev/nvidiactl", "/dev/dxg"]
        .iter()
        .any(|node| Path::new(node).exists());
    !KERNELS.is_empty() && (has_driver || std::env::var_os("PTXSIM").is_some())
}

/// The folder that holds the host harness as `libcuda.so`.
pub static HARNESS: LazyLock<PathBuf> = LazyLock::new(|| {
    let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("host-cuda");
    fs::create_dir_all(&out).unwrap();
    let lock = File::create(out.join("lock")).unwrap();
    lock.lock().unwrap();
    let mut make = Command::new("make");
    make.args([
        "-sj2",
        "-C",
        concat!(env!("CARGO_MANIFEST_DIR"), "/tools/host-cuda"),
    ])
    .arg(format!("OUT={}", out.display()));
    assert!(
        make.status()
            .expect("the kernel tests need make and a C++ compiler")
            .success()
    );
    out
});

pub const HARNESS_IMAGE: Image = Image {
    bytes: b"the harness has the kernels built in",
    toolkit: 12_090,
};

// SAFETY: the library is our own. Once it is loaded, cudarc finds it by name.
static LIBRARY: LazyLock<Library> =
    LazyLock::new(|| unsafe { Library::new(HARNESS.join("libcuda.so")) }.unwrap());

static GPU: LazyLock<Mutex<Device>> = LazyLock::new(|| {
    if has_card() {
        return Mutex::new(Device::Gpu(Gpu::open(0, KERNELS).unwrap()));
    }
    LazyLock::force(&LIBRARY);
    Mutex::new(Device::Gpu(Gpu::open(0, HARNESS_IMAGE).unwrap()))
});

fn harness_variable<T>(name: &str) -> *mut T {
    // SAFETY: the symbols are variables, whose types `tools/host-cuda/driver.cpp` gives.
    *unsafe { LIBRARY.get::<*mut T>(name.as_bytes()) }.unwrap()
}

/// One of the harness's counters. The caller holds [`gpu`].
pub fn harness_value<T: Copy>(name: &str) -> T {
    // SAFETY: whoever writes it holds the GPU too.
    unsafe { harness_variable::<T>(name).read() }
}

/// Changes how the harness behaves, until it is dropped. The caller holds [`gpu`] for longer.
pub struct Override<T: Copy> {
    variable: *mut T,
    usual: T,
}

impl<T: Copy> Override<T> {
    pub fn new(name: &str, value: T) -> Override<T> {
        let variable = harness_variable::<T>(name);
        // SAFETY: whoever reads it holds the GPU too.
        let usual = unsafe { variable.replace(value) };
        Override { variable, usual }
    }
}

impl<T: Copy> Drop for Override<T> {
    fn drop(&mut self) {
        // SAFETY: as in `new`.
        unsafe { self.variable.write(self.usual) };
    }
}

/// The GPU, for one test at a time.
pub fn gpu() -> MutexGuard<'static, Device> {
    GPU.lock()
}

pub fn cpu(threads: usize) -> Device {
    Device::Cpu(Cpu::new(NonZero::new(threads)).unwrap())
}

/// Runs `test` on each vector width of this CPU, on several threads, and on the GPU.
pub fn on_every_device(test: impl Fn(&Device)) {
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_mut))]
    let mut levels = vec![Level::baseline()];
    #[cfg(target_arch = "x86_64")]
    levels.extend(Level::new().as_avx2().map(Level::Avx2));
    for level in levels {
        test(&Device::Cpu(Cpu::default().with_level(level)));
    }
    test(&cpu(1));
    test(&cpu(5));
    if cfg!(target_os = "linux") || has_card() {
        test(&gpu());
    }
}

/// Fails on NaN, and on a difference above `tolerance` times the largest expected magnitude (at
/// least 0.01).
#[track_caller]
pub fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32, what: &str) {
    assert_eq!(actual.len(), expected.len(), "{what}: lengths");
    let allowed = tolerance
        * expected
            .iter()
            .fold(0.01, |largest: f32, x| largest.max(x.abs()));
    for (i, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
        assert!(
            approx::abs_diff_eq!(actual, expected, epsilon = allowed),
            "{what}[{i}] is {actual}, not {expected}"
        );
    }
}

#[test]
#[should_panic(expected = "is NaN")]
fn comparison_fails_on_nan() {
    assert_close(&[f32::NAN], &[0.0], 1e9, "x");
}
