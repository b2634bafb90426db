//! The op tests on the CPU alone. `tools/cross-check` runs them under emulation, where the kernels
//! would take too long.

#[allow(dead_code, reason = "the helpers for the GPU are not used here")]
#[path = "engine/devices.rs"]
mod all_devices;
#[path = "engine/ops/mod.rs"]
mod ops;

mod devices {
    use nishan::device::Device;

    pub use crate::all_devices::*;

    pub fn on_every_device(test: impl Fn(&Device)) {
        test(&cpu(1));
        test(&cpu(5));
    }
}

#[test]
#[cfg(target_arch = "aarch64")]
fn the_vectors_are_neon() {
    assert!(nishan::device::Cpu::default().level().as_neon().is_some());
}
